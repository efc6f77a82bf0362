//! Fresh topics, queues and tables, filled and read back with each service's own client.
//!
//! Jobs reach them through a proxy, and the tests directly.

mod database;
mod file;
mod kafka;
mod pulsar;
mod rabbitmq;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use sluiceway_conformance::Proxy;
use tokio::runtime::Runtime;

pub(crate) use self::database::{MYSQL, POSTGRES, Table};
pub(crate) use self::file::GrowingFile;
pub(crate) use self::kafka::Kafka;
pub(crate) use self::pulsar::Pulsar;
pub(crate) use self::rabbitmq::RabbitMq;

pub(crate) const PARTITIONS: usize = 3;

pub(crate) trait Input {
    /// The flags that make a job read it without end.
    fn flags(&self) -> String;

    /// Deals the records to the partitions in turn, starting with the first.
    fn append(&self, records: &[String]);
}

pub(crate) trait Output {
    fn uri(&self) -> String;

    /// All that has been published, as JSON.
    fn rows(&self) -> Vec<String>;

    /// A number that grows when more is published.
    fn progress(&self) -> usize {
        self.rows().len()
    }

    /// Lets the next commit reach the server, and cuts the connection in place of its reply.
    fn lose_next_reply(&self);

    fn proxy(&self) -> &Proxy;
}

/// Tests restart servers, so each has its servers to itself. One that needs a broker and a database takes the broker
/// first.
fn take_turn(server: &'static Mutex<()>) -> MutexGuard<'static, ()> {
    server.lock().unwrap_or_else(PoisonError::into_inner)
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(work)
}
