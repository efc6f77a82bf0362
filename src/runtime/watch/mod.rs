//! What a running job notes about itself, for whoever watches it. A job that no one watches skips the costly parts.

mod board;
mod gate;
mod meter;
mod stopwatch;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway_connector::Timestamp;

pub(crate) use self::board::{Board, Facts, Stored};
pub(crate) use self::gate::{Gate, Gated, Passage};
pub(crate) use self::meter::{Activity, KeyLabel, Measures, Meter};
pub(crate) use self::stopwatch::Stopwatch;
use super::round::SplitStatus;

/// How often a follower sends its [`Pulse`].
pub(crate) const PULSE: Duration = Duration::from_millis(500);

/// What only a process itself can tell. It does not wait for a round, which may be the very thing that is stuck.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Pulse {
    pub(crate) inputs: InputView,
    /// The step that a worker has been in for longest.
    pub(crate) occupied: Option<(usize, Duration)>,
    pub(crate) is_restoring: bool,
}

/// The splits that a process reads.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct InputView {
    /// Those furthest behind, where there are many.
    pub(crate) splits: Vec<SplitView>,
    /// Of all of them.
    pub(crate) left: Left,
    /// Whether some cannot tell how much they have left.
    pub(crate) is_partial: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SplitView {
    pub(crate) name: String,
    pub(crate) source: usize,
    pub(crate) status: SplitStatus,
    /// Whether its records interleave with other splits' as they arrive.
    pub(crate) is_live: bool,
    pub(crate) is_caught_up: bool,
    /// If the job gives its records event times.
    pub(crate) watermark: Option<Timestamp>,
    pub(crate) left: Left,
}

/// What is still to be read. A file counts in bytes, and a partition in records.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Left {
    pub(crate) bytes: u64,
    pub(crate) records: u64,
}

impl std::iter::Sum for Left {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            bytes: sum.bytes.saturating_add(part.bytes),
            records: sum.records.saturating_add(part.records),
        })
    }
}

/// What the leader knows of the rounds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flow {
    /// For how long in all the input has had more than the job could take.
    pub(crate) held_back: Duration,
    /// Whether reading pauses for async calls.
    pub(crate) awaits_calls: bool,
    /// Whether it pauses for results that are due.
    pub(crate) drains: bool,
    pub(crate) next_checkpoint_in: Option<Duration>,
}
