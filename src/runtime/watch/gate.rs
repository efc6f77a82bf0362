//! How long the job waits for something outside it.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use sluiceway_connector::{Commit, Destination, Error, Publisher, Result, SinkContext, Support, Writer};

use super::Stopwatch;

/// Times the calls to an output, or to the store of checkpoints.
#[derive(Default)]
pub(crate) struct Gate(Mutex<Passage>);

#[derive(Clone, Default)]
pub(crate) struct Passage {
    /// It goes on through the pause between a failed call and the next.
    pub(crate) waiting: Stopwatch,
    /// Of the last call.
    pub(crate) failure: Option<Error>,
}

impl Gate {
    pub(crate) fn pass<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.lock().waiting.run_if(true);
        let outcome = call();
        self.settle(outcome.as_ref().err());
        outcome
    }

    pub(super) fn settle(&self, failure: Option<&Error>) {
        let mut passage = self.0.lock();
        passage.waiting.run_if(failure.is_some());
        passage.failure = failure.cloned();
    }

    pub(crate) fn passage(&self) -> Passage {
        self.0.lock().clone()
    }
}

/// A destination or its publisher, for the commit protocol, which calls them itself.
pub(crate) struct Gated<T>(pub(crate) T, pub(crate) Arc<Gate>);

impl Destination for Gated<Arc<dyn Destination>> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn identity(&self) -> String {
        self.0.identity()
    }

    fn path(&self) -> Option<PathBuf> {
        self.0.path()
    }

    fn prepare(&self, cx: &SinkContext) -> Result<Support> {
        self.0.prepare(cx)
    }

    fn writer(&self, cx: &SinkContext) -> Result<Box<dyn Writer>> {
        self.0.writer(cx)
    }

    /// An open that succeeds does not end the wait, as the commit that follows may fail as it did before.
    fn publisher(&self, cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        self.1.0.lock().waiting.run_if(true);
        let publisher = self.0.publisher(cx).inspect_err(|error| self.1.settle(Some(error)))?;
        Ok(Box::new(Gated(publisher, Arc::clone(&self.1))))
    }
}

impl Publisher for Gated<Box<dyn Publisher>> {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        self.1.pass(|| self.0.publish(commit))
    }
}
