//! When to take a checkpoint.

use std::time::{Duration, Instant};

use crate::Settings;
use crate::state::spill::Budget;

/// Output that waits for a checkpoint is held in memory. This much, or less under a small budget, pauses the sources
/// until the checkpoint before it is out of the way. A quarter of that brings the checkpoint forward.
const PAUSE_BYTES: usize = 32 << 20;
/// A job with nothing new still checkpoints this often, which keeps brokers from forgetting its progress.
const QUIET_INTERVAL: Duration = Duration::from_secs(600);

pub(crate) struct Schedule {
    interval: Duration,
    pause_bytes: usize,
    next_number: u64,
    last_start: Instant,
    running: usize,
    /// Whether anything has happened since the last one.
    changed: bool,
    /// Whether enough output waits to make one worthwhile now.
    urgent: bool,
}

impl Schedule {
    pub(crate) fn new(settings: &Settings, next_number: u64) -> Self {
        let (interval, pause_bytes) = (settings.checkpoint_interval, PAUSE_BYTES.min(Budget::of(settings).output));
        Self {
            interval,
            pause_bytes,
            next_number,
            last_start: Instant::now(),
            running: 0,
            changed: false,
            urgent: false,
        }
    }

    /// The number of the checkpoint that the round being planned takes, if it takes one.
    pub(super) fn start(&mut self, now: Instant, moves: bool, wanted: bool, last: bool) -> Option<u64> {
        self.changed |= moves;
        self.urgent |= wanted && self.changed;
        if !last && self.deadline().is_none_or(|deadline| deadline > now) {
            return None;
        }
        (self.last_start, self.changed, self.urgent) = (now, false, false);
        self.running += 1;
        self.next_number += 1;
        Some(self.next_number - 1)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let wait = match self {
            Self { running: 1.., .. } => return None,
            Self { urgent: true, .. } => Duration::ZERO,
            Self { changed: true, .. } => self.interval,
            _ => self.interval.max(QUIET_INTERVAL),
        };
        self.last_start.checked_add(wait)
    }

    /// Notes how much output waits, and says whether reading must pause.
    pub(super) fn holds(&mut self, pending_output: usize) -> bool {
        self.urgent = pending_output >= self.pause_bytes / 4;
        pending_output >= self.pause_bytes
    }

    pub(super) fn note_change(&mut self) {
        self.changed = true;
    }

    pub(super) fn completed(&mut self) {
        self.running -= 1;
    }
}
