//! Which of a job's workers a process runs.

use std::ops::Range;

use sluiceway_connector::Share;

#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub(crate) share: Share,
    /// In each process.
    pub(crate) threads: usize,
}

impl Seat {
    pub(crate) fn alone(threads: usize) -> Self {
        Self { share: Share::WHOLE, threads }
    }

    pub(crate) fn leads(self) -> bool {
        self.share.process == 0
    }

    /// In the whole job.
    pub(crate) fn workers(self) -> usize {
        self.share.processes * self.threads
    }

    /// The workers of this process.
    pub(crate) fn local(self) -> Range<usize> {
        self.share.process * self.threads..(self.share.process + 1) * self.threads
    }
}
