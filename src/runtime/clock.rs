//! The wall clock that rounds read, which a test can hold in its hand.

use std::sync::Arc;
use std::thread::Thread;

use parking_lot::Mutex;
use sluiceway_connector::Timestamp;

use super::control::{Control, Stopper};

#[derive(Clone, Debug, Default)]
pub(crate) struct WallClock(Option<Arc<Mutex<Manual>>>);

#[derive(Debug)]
struct Manual {
    now: Timestamp,
    /// Who waits for the job to run out of things to do.
    waiting: Option<Thread>,
}

impl WallClock {
    pub(crate) fn manual(now: Timestamp) -> Self {
        Self(Some(Arc::new(Mutex::new(Manual { now, waiting: None }))))
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.0.as_ref().map_or_else(Timestamp::now, |manual| manual.lock().now)
    }

    /// Sets a manual clock, and has this thread unparked once the job has caught up with it and with its input.
    pub(crate) fn set(&self, now: Timestamp, job: &Stopper) {
        if let Some(mut manual) = self.0.as_deref().map(Mutex::lock) {
            *manual = Manual { now, waiting: Some(std::thread::current()) };
            job.wake_job();
        }
    }

    pub(crate) fn job_has_caught_up(&self) -> bool {
        self.0.as_ref().is_none_or(|manual| manual.lock().waiting.is_none())
    }

    /// The leader found nothing to do as of `now`.
    pub(crate) fn job_rests(&self, now: Timestamp, control: &Control) {
        let Some(mut manual) = self.0.as_deref().map(Mutex::lock) else { return };
        if manual.now > now {
            control.wake_watcher();
        } else if let Some(waiting) = manual.waiting.take_if(|_| !control.has_news()) {
            waiting.unpark();
        }
    }
}
