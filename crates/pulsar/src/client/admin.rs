//! What only the HTTP API can tell. The binary protocol shows deduplication only to a producer that has published.

use std::time::Duration;

use serde_json::Value;
use sluiceway_connector::{Error, Result};
use ureq::Agent;
use ureq::tls::{Certificate, TlsConfig};
use url::Url;

use super::tls;
use crate::PulsarTopic;

pub(crate) struct Admin {
    agent: Agent,
    base: Url,
    token: Option<String>,
}

impl Admin {
    /// The API at `url`, or else on the usual port of the service's host.
    pub(crate) fn new(topic: &PulsarTopic, url: Option<&str>) -> Result<Self> {
        let (host, tls) = (&topic.service.host, topic.service.tls);
        let usual = if tls { format!("https://{host}:8443") } else { format!("http://{host}:8080") };
        let plain = |url: &Url| matches!(url.scheme(), "http" | "https") && url.authority().find('@').is_none();
        let base = Url::parse(url.unwrap_or(&usual)).ok().filter(plain);
        let base = base.ok_or_else(|| Error::lasting("`admin` must be http://HOST:PORT or https://HOST:PORT"))?;
        // Any program may be on a guessed port, so it gets the token only with a certificate for the broker's name.
        let token = topic.token.as_ref().filter(|_| tls || url.is_some()).map(|token| token.read()).transpose()?;
        let authorities = if base.scheme() == "https" { tls::authorities(topic.ca.as_deref())? } else { Vec::new() };
        let roots = authorities.iter().map(|der| Certificate::from_der(der).to_owned());
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(tls::provider()).root_certs(roots.into());
        let config = Agent::config_builder().tls_config(tls.build()).proxy(None).max_redirects(0);
        Ok(Self { agent: config.timeout_global(Some(Duration::from_secs(5))).build().into(), base, token })
    }

    /// Whether the partition drops repeated messages. A producer that is open on it proves that this is its cluster.
    pub(crate) fn deduplicates(&self, partition: &str, open_producer: &str) -> Result<bool> {
        let stats = self.get(partition, "stats")?;
        let mut publishers = stats["publishers"].as_array().into_iter().flatten();
        if !publishers.any(|publisher| publisher["producerName"] == open_producer) {
            return Err(self.failure("it belongs to another cluster"));
        }
        Ok(stats["deduplicationStatus"] == "Enabled")
    }

    /// The topic's own limit, if it has one and this login may see it.
    pub(crate) fn max_message_size(&self, topic: &str) -> Option<usize> {
        self.get(topic, "maxMessageSize").ok()?.as_u64()?.try_into().ok().filter(|&size| size > 0)
    }

    fn get(&self, topic: &str, resource: &str) -> Result<Value> {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            let topic = topic.split('/').skip(2);
            path.pop_if_empty().extend(["admin", "v2", "persistent"]).extend(topic).push(resource);
        }
        // Brokers redirect to the topic's owner, which needs the token too.
        for _ in 0..5 {
            let mut request = self.agent.get(url.as_str());
            if let Some(token) = &self.token {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let mut response = request.call().map_err(|cause| self.failure(cause))?;
            let Some(location) = response.headers().get("Location") else {
                let body = response.body_mut().read_to_vec().map_err(|cause| self.failure(cause))?;
                return serde_json::from_slice(&body).map_err(|_| self.failure("its answer is not JSON"));
            };
            let next = location.to_str().ok().and_then(|location| url.join(location).ok());
            url = next.filter(|next| next.scheme() == url.scheme()).ok_or_else(|| self.failure("a bad redirect"))?;
        }
        Err(self.failure("too many redirects"))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::passing(format_args!("the admin API at {}: {cause}", self.base.origin().ascii_serialization()))
    }
}
