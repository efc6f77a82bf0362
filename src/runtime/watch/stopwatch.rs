use std::time::{Duration, Instant};

/// Adds up the time for which something holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stopwatch {
    before: Duration,
    since: Option<Instant>,
}

impl Stopwatch {
    pub(crate) fn run_if(&mut self, holds: bool) {
        match (holds, self.since) {
            (true, None) => self.since = Some(Instant::now()),
            (false, Some(_)) => *self = Self { before: self.total(), since: None },
            _ => {}
        }
    }

    /// Since it last began to hold, or zero if it does not.
    pub(crate) fn lap(&self) -> Duration {
        self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(crate) fn total(&self) -> Duration {
        self.total_at(Instant::now())
    }

    /// A copy goes on running, so one that was taken earlier is asked for that instant.
    pub(crate) fn total_at(&self, instant: Instant) -> Duration {
        self.before + self.since.map_or(Duration::ZERO, |since| instant.saturating_duration_since(since))
    }
}
