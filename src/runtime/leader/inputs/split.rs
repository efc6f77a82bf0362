//! What the leader knows of one split.

use std::time::{Duration, Instant};

use sluiceway_connector::{Split, Timestamp};

use crate::runtime::leader::reader::AnyRead;
use crate::runtime::round::SplitStatus;
use crate::runtime::stamp::SplitId;

pub(super) struct SplitState {
    pub(super) split: Split,
    pub(super) status: SplitStatus,
    /// Whether the job gives its records event times.
    pub(super) timed: bool,
    /// As of the last finished round.
    pub(super) watermark: Timestamp,
    /// The number of the last read that gave records, or 0.
    pub(super) last_read: u64,
    chunks_in_flight: usize,
    /// How far its last chunks each moved the watermark.
    stride: Duration,
    caught_up_since: Option<Instant>,
}

/// The smallest is read first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Priority {
    /// Where the watermark should stand once the chunks in flight are done.
    pub(super) expected_watermark: Timestamp,
    chunks_in_flight: usize,
    pub(super) id: SplitId,
}

impl SplitState {
    pub(super) fn new(split: Split) -> Self {
        Self {
            split,
            status: SplitStatus::Active,
            timed: false,
            watermark: Timestamp::MIN,
            last_read: 0,
            chunks_in_flight: 0,
            stride: Duration::ZERO,
            caught_up_since: None,
        }
    }

    pub(super) fn priority(&self, id: SplitId) -> Priority {
        let expected_watermark = self.watermark + self.stride.saturating_mul(self.chunks_in_flight as u32);
        Priority { expected_watermark, chunks_in_flight: self.chunks_in_flight, id }
    }

    pub(super) fn was_read(&mut self, read: u64, chunks: usize) {
        self.last_read = read;
        self.chunks_in_flight += chunks;
    }

    pub(super) fn chunk_finished(&mut self) {
        self.chunks_in_flight -= 1;
    }

    /// Notes the watermark after so many more chunks, and says whether it moved.
    pub(super) fn reached(&mut self, watermark: Timestamp, chunks: usize) -> bool {
        if self.watermark > Timestamp::MIN && chunks > 0 {
            self.stride = Duration::from_millis(watermark.millis().abs_diff(self.watermark.millis()) / chunks as u64);
        }
        self.timed = true;
        std::mem::replace(&mut self.watermark, watermark) < watermark
    }

    /// Takes in how a read ended, and returns the new status if that changed.
    ///
    /// Only a read can make a split idle, so it never becomes so because the job was too busy to look.
    pub(super) fn observe(
        &mut self,
        last: &AnyRead,
        had_records: bool,
        now: Instant,
        idle_timeout: Option<Duration>,
    ) -> Option<SplitStatus> {
        let caught_up = matches!(last, AnyRead::CaughtUp);
        self.caught_up_since = caught_up.then(|| self.caught_up_since.filter(|_| !had_records).unwrap_or(now));
        let quiet_for = self.caught_up_since.map(|since| now - since).filter(|_| !had_records);
        let status = match (last, quiet_for.zip(idle_timeout)) {
            (AnyRead::End, _) => SplitStatus::Ended,
            (_, Some((quiet_for, timeout))) if quiet_for >= timeout => SplitStatus::Idle,
            _ => SplitStatus::Active,
        };
        (std::mem::replace(&mut self.status, status) != status).then_some(status)
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.caught_up_since.is_some()
    }

    pub(super) fn idle_at(&self, idle_timeout: Option<Duration>) -> Option<Instant> {
        self.caught_up_since.filter(|_| self.status == SplitStatus::Active)?.checked_add(idle_timeout?)
    }
}
