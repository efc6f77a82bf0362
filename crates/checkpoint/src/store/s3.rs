use std::sync::{Arc, LazyLock};
use std::time::Duration;

use object_store::RetryConfig;
use object_store::aws::AmazonS3Builder;
use object_store::client::SpawnedReqwestConnector;
use object_store::path::Path;
use sluiceway_connector::{Error, Result};
use tokio::runtime::{Builder, Runtime};

use super::{Store, one_line};

/// Drives the connections. It is never dropped, as that would panic inside a caller's own runtime.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("checkpoint-s3").enable_all().build());

impl Store {
    /// The objects under `BUCKET/PATH`.
    pub(crate) fn s3(client: AmazonS3Builder, address: &str) -> Result<Self> {
        let (bucket, path) = address.split_once('/').unwrap_or((address, ""));
        if bucket.is_empty()
            || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
            || path.contains('?')
        {
            // The text is not repeated, as it may hold a password.
            return Err(Error::lasting(
                "an S3 location is s3://BUCKET/PATH; give keys, region and endpoint in the AWS_* environment variables",
            ));
        }
        let name = format!("s3://{}", address.trim_end_matches('/'));
        let failed = |error: &dyn std::error::Error| Error::lasting(one_line(error)).at(&name);
        let runtime = RUNTIME.as_ref().map_err(|error| failed(error))?.handle();
        // Longer outages are waited out by the caller, which can say so and can be stopped.
        let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() };
        let client = client
            .with_bucket_name(bucket)
            .with_retry(retry)
            .with_http_connector(SpawnedReqwestConnector::new(runtime.clone()));
        let objects = Arc::new(client.build().map_err(|error| failed(&error))?);
        let prefix = Path::parse(path).map_err(|error| failed(&error))?;
        Ok(Self { prefix, runtime: Some(runtime), ..Self::new(objects, name) })
    }
}
