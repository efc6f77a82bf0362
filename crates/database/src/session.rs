//! What the sink and the lookup ask of a server.

use std::time::Duration;

use sluiceway_connector::{Error, Result};
use tokio::runtime::{Builder, Runtime};

use crate::dialect::TableName;
use crate::load::Batch;
use crate::table::Table;

/// One connection, used from one thread.
pub(crate) trait Session: Send {
    /// The table's definition, or `None` if it does not exist. One that cannot roll back is an error.
    fn describe(&mut self, name: &TableName) -> Result<Option<Table>, Failure>;

    /// Runs a statement that has no parameters.
    fn execute(&mut self, sql: &str) -> Result<(), Failure>;

    /// Runs a statement that gives at most one `BIGINT`.
    fn query(&mut self, sql: &str, parameters: &[&str]) -> Result<Option<i64>, Failure>;

    /// Runs a statement that gives at most one text.
    fn query_text(&mut self, sql: &str, parameters: &[&str]) -> Result<Option<String>, Failure>;

    /// Inserts, upserts or deletes the rows, within the caller's transaction.
    fn apply(&mut self, table: &Table, batch: Batch<'_>) -> Result<(), Failure>;
}

pub(crate) enum Failure {
    /// The server objects to some row, as for a constraint. The connection is still usable.
    Refused(String),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(cause) => Self::lasting(cause),
            Failure::Other(error) => error,
        }
    }
}

/// Runs a client's futures on the calling thread, each within a time limit.
pub(crate) struct Driver {
    runtime: Runtime,
    timeout: Duration,
}

impl Driver {
    const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

    pub(crate) fn new(timeout: Duration) -> Result<Self> {
        Ok(Self { runtime: Builder::new_current_thread().enable_all().build().map_err(Error::lasting)?, timeout })
    }

    pub(crate) fn connect<T>(&self, connecting: impl Future<Output = Result<T>>) -> Result<T> {
        self.within(Self::CONNECT_TIMEOUT, connecting)?
    }

    pub(crate) fn run<T, E: Into<Failure>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, Failure> {
        self.within(self.timeout, work)?.map_err(Into::into)
    }

    fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T> {
        let outcome = self.runtime.block_on(async { tokio::time::timeout(limit, work).await });
        outcome.map_err(|_| Error::passing(format_args!("the server did not answer within {limit:?}")))
    }
}
