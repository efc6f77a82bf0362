//! What the protocol takes from the machine, apart from the store, so that a simulation can stand in for it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use sluiceway_connector::{Backoff, Error, ErrorKind, Result};

/// Sizes that bound memory. None of them is part of the format.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// A block ends with the entry that reaches this size.
    pub(crate) block_bytes: usize,
    /// A data object ends with the block that reaches this size.
    pub(crate) object_bytes: u64,
    /// Less than this is not worth a block, an object or a compaction of its own.
    pub(crate) small_bytes: usize,
    /// How much a compaction sorts in memory.
    pub(crate) sort_bytes: usize,
    /// How many runs make a merge worthwhile, and how many it reads at once.
    pub(crate) fan_in: usize,
}

impl Limits {
    pub(crate) const DEFAULT: Self =
        Self { block_bytes: 1 << 20, object_bytes: 16 << 20, small_bytes: 128 << 10, sort_bytes: 16 << 20, fan_in: 16 };

    /// A commit holds an object. Each of two compactions holds one too, twice what it sorts, and a block of each run.
    pub(crate) fn within(memory: usize) -> Self {
        let part = (memory / 7).clamp(Self::DEFAULT.block_bytes, Self::DEFAULT.sort_bytes);
        // Smaller blocks would make the manifest, which lists them all, too long.
        let block_bytes = (part / Self::DEFAULT.fan_in).max(Self::DEFAULT.block_bytes / 4);
        Self { block_bytes, object_bytes: part as u64, sort_bytes: part, ..Self::DEFAULT }
    }
}

pub(crate) trait Host: Send + Sync {
    fn limits(&self) -> Limits;
    fn random(&self) -> Result<u64>;
    fn sleep(&self, pause: Duration);
    /// Runs `work` beside the caller, sooner or later.
    fn spawn(&self, work: Box<dyn FnOnce() + Send>) -> Result<()>;
}

impl dyn Host {
    /// Tries again after each passing fault, until `give_up` says otherwise.
    pub(crate) fn retry<T>(&self, give_up: &dyn Fn() -> bool, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut backoff = Backoff::default();
        loop {
            match attempt() {
                Err(error) if error.kind() == ErrorKind::Passing && !give_up() => {
                    let pause = backoff.next_pause();
                    tracing::warn!("{error}; trying again in {pause:?}");
                    self.sleep(pause);
                }
                result => return result,
            }
        }
    }
}

pub(crate) struct Machine(pub(crate) Limits);

impl Host for Machine {
    fn limits(&self) -> Limits {
        self.0
    }

    fn random(&self) -> Result<u64> {
        getrandom::u64().map_err(|error| Error::lasting(error).at("cannot draw a random id"))
    }

    fn sleep(&self, pause: Duration) {
        std::thread::sleep(pause);
    }

    fn spawn(&self, work: Box<dyn FnOnce() + Send>) -> Result<()> {
        let thread = std::thread::Builder::new().name("checkpoint-upkeep".into()).spawn(work);
        thread.map(drop).map_err(|error| Error::lasting(error).at("cannot start a thread"))
    }
}

/// Work in the background. Dropping it waits for work that has begun, and cancels work that has not.
pub(crate) struct Task<T>(Arc<Mutex<Progress<T>>>);

enum Progress<T> {
    Unfinished,
    Finished(Result<T>),
    Abandoned,
}

impl<T: Send + 'static> Task<T> {
    pub(crate) fn spawn(host: &dyn Host, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        let shared = Arc::new(Mutex::new(Progress::Unfinished));
        let task = Self(shared.clone());
        host.spawn(Box::new(move || {
            // The lock is held throughout, which is what makes a drop wait.
            if let Ok(mut progress) = shared.lock()
                && matches!(*progress, Progress::Unfinished)
            {
                *progress = Progress::Finished(work());
            }
        }))?;
        Ok(task)
    }

    /// Its result, once, if it has finished.
    pub(crate) fn poll(&mut self) -> Option<Result<T>> {
        if self.0.is_poisoned() {
            return Some(Err(Error::lasting("the upkeep of checkpoints panicked")));
        }
        let mut progress = self.0.try_lock().ok()?;
        match std::mem::replace(&mut *progress, Progress::Unfinished) {
            Progress::Finished(result) => Some(result),
            Progress::Unfinished | Progress::Abandoned => None,
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if let Ok(mut progress) = self.0.lock() {
            *progress = Progress::Abandoned;
        }
    }
}
