//! A small client for one topic, on Pulsar's binary protocol.
//!
//! Its consumers and producers last as long as their connection, and report its end. What to do then, and from where
//! to go on, is for the source and the sink to decide.

mod admin;
mod batch;
mod cluster;
mod connection;
mod consumer;
mod entry;
mod producer;
mod protobuf;
mod tls;
mod wire;

use std::time::{Duration, Instant};

use sluiceway_connector::{Backoff, Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};

pub(crate) use admin::Admin;
pub use batch::{Batch, Numbering};
pub use cluster::{Cluster, Partitions};
pub use connection::Event;
pub use consumer::{Consumer, Standing, Subscription};
pub use entry::{Entry, EntryId};
pub use producer::Producer;

/// The thread that does a client's networking. Dropping it ends every task, and so closes every connection.
pub struct Network(Option<Runtime>);

impl Network {
    pub fn start() -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("pulsar").enable_all().build();
        Ok(Self(Some(runtime.map_err(Error::lasting)?)))
    }

    /// Waits for the future on the calling thread.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.runtime().block_on(future)
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.runtime().spawn(task);
    }

    fn runtime(&self) -> &Runtime {
        self.0.as_ref().expect("only a drop takes the runtime")
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // A plain drop would wait for any name lookup that is under way.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// How long an open keeps trying. It outlasts the 5 s that a broker takes to evict a producer that has frozen.
pub(crate) const OPEN_PATIENCE: Duration = Duration::from_secs(8);

/// Paces the tries at something that keeps failing.
pub(crate) struct Retry {
    backoff: Backoff,
    since: Instant,
    patience: Duration,
    warnings: u32,
}

impl Retry {
    const WARN_EVERY: Duration = Duration::from_secs(10);

    pub(crate) fn within(patience: Duration) -> Self {
        Self { backoff: Backoff::default(), since: Instant::now(), patience, warnings: 0 }
    }

    pub(crate) fn forever() -> Self {
        Self::within(Duration::MAX)
    }

    /// Pauses before the next try, or gives the error back if there should be none.
    pub(crate) async fn after(&mut self, error: Error, partition: &str) -> Result<()> {
        let waited = self.since.elapsed();
        if error.kind() != ErrorKind::Passing || waited >= self.patience {
            return Err(error);
        }
        // A topic that moves between brokers is away for a moment, which is no news.
        if waited > Self::WARN_EVERY * self.warnings + Duration::from_secs(1) {
            self.warnings += 1;
            tracing::warn!("{partition}: {error}; trying again");
        }
        tokio::time::sleep(self.backoff.next_pause()).await;
        Ok(())
    }

    /// Repeats the attempt until it succeeds or should not be tried again.
    pub(crate) async fn run<T, F>(&mut self, partition: &str, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(error) => self.after(error, partition).await?,
            }
        }
    }
}
