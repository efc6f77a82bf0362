//! Where workers get their rounds.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use sluiceway_connector::Result;

use crate::runtime::round::Round;

/// The leader, or in another process the queues that its plans are put in.
pub(crate) trait Rounds: Send + Sync {
    /// For the worker of that number in this process.
    fn next_round(&self, thread: usize) -> Result<Result<Arc<Round>, Wait>>;
}

/// No round is ready. The worker will be woken when that may have changed, or should look again at this time.
pub(crate) struct Wait {
    pub(crate) until: Option<Instant>,
}

/// By thread, the rounds that it has yet to start.
pub(crate) struct Queues(Vec<Mutex<VecDeque<Arc<Round>>>>);

impl Queues {
    pub(crate) fn new(threads: usize) -> Self {
        Self((0..threads).map(|_| Mutex::default()).collect())
    }

    pub(crate) fn push(&self, round: &Arc<Round>) {
        self.0.iter().for_each(|queue| queue.lock().push_back(Arc::clone(round)));
    }

    pub(super) fn len(&self, thread: usize) -> usize {
        self.0[thread].lock().len()
    }

    pub(super) fn pop(&self, thread: usize, until: Option<Instant>) -> Result<Arc<Round>, Wait> {
        self.0[thread].lock().pop_front().ok_or(Wait { until })
    }
}

impl Rounds for Queues {
    fn next_round(&self, thread: usize) -> Result<Result<Arc<Round>, Wait>> {
        Ok(self.pop(thread, None))
    }
}
