//! One round: what the leader asks of the workers, and what they report back.

use std::any::Any;
use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sluiceway_checkpoint::{Segment, StepSnapshot};
use sluiceway_connector::{RawChunk, Timestamp};

use super::stamp::{Order, Origin, SplitId, Stamp};
use super::watch::Measures;
use crate::summary::Counts;

pub(crate) struct Round {
    /// Counts from the start of the attempt.
    pub(crate) number: u64,
    /// The wall clock, read once so that all workers agree. It never goes back.
    pub(crate) now: Timestamp,
    /// Each split's chunks are in order.
    pub(crate) chunks: Vec<Assignment>,
    /// The splits that this process saw appear or change.
    pub(crate) changes: Vec<(SplitId, SplitStatus)>,
    /// Which sources have ended, by number.
    pub(crate) ended: Vec<bool>,
    /// If a checkpoint is taken as this round finishes, the sources' part of it.
    pub(crate) checkpoint: Option<CheckpointStart>,
    /// Why no round follows, if none does.
    pub(crate) last: Option<Ending>,
    pub(crate) reports: Mutex<Vec<Report>>,
}

impl Round {
    /// Whether steps must save their state. A job that has finished needs none.
    pub(crate) fn saves_state(&self) -> bool {
        self.checkpoint.is_some() && self.last != Some(Ending::Finished)
    }

    /// The bytes that these records were read from, as far as they are in this round's chunks.
    pub(crate) fn originals(&self, wanted: &BTreeSet<Origin>) -> Originals {
        let mut found = Vec::new();
        for &Assignment { split, ref raw, .. } in &self.chunks {
            if wanted.range((split, 0)..=(split, u64::MAX)).next().is_some() {
                raw.originals(&mut |index, bytes| {
                    found.extend(wanted.get(&(split, index)).map(|&it| (it, bytes.to_vec().into())))
                });
            }
        }
        found
    }
}

/// Records as they were read.
pub(crate) type Originals = Vec<(Origin, ByteBuf)>;

/// A chunk, and the worker that decodes it.
pub(crate) struct Assignment {
    pub(crate) worker: usize,
    pub(crate) split: SplitId,
    pub(crate) raw: Arc<dyn RawChunk>,
    /// The same chunk, as an `Arc<dyn Chunk<T>>`.
    pub(crate) typed: Box<dyn Any + Send + Sync>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum SplitStatus {
    Active,
    Idle,
    Ended,
}

pub(crate) struct CheckpointStart {
    pub(crate) number: u64,
    /// By source.
    pub(crate) positions: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Ending {
    /// The input has ended and every result is out.
    Finished,
    /// The job was asked to stop.
    Stopped,
}

/// One worker's share of a round.
pub(crate) struct Turn {
    pub(crate) round: Arc<Round>,
    report: RefCell<Report>,
}

impl Turn {
    pub(crate) fn new(round: Arc<Round>) -> Self {
        Self { round, report: RefCell::default() }
    }

    pub(crate) fn report(&self) -> RefMut<'_, Report> {
        self.report.borrow_mut()
    }

    /// Sets aside a bad record. `content` stands in for its original bytes where those are no longer at hand.
    #[cold]
    pub(crate) fn reject(&self, stamp: &Stamp, cause: impl Display, content: Option<Vec<u8>>) {
        self.report().bad.push(BadRecord { order: stamp.order, cause: cause.to_string(), content });
    }

    /// Asks for a round once the wall clock has reached `time`.
    pub(crate) fn wake_at(&self, time: Timestamp) {
        let wake_at = &mut self.report().feedback.wake_at;
        *wake_at = Some(wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}

/// All that a worker did in a round, as far as it concerns others.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) counts: Counts,
    /// For each outlet that got records, its number and whatever its step packed for it.
    #[serde(skip)]
    pub(crate) deliveries: Vec<(usize, Box<dyn Any + Send>)>,
    pub(crate) bad: Vec<BadRecord>,
    /// Each with the watermark that it fell behind.
    pub(crate) late: Vec<(Stamp, Timestamp)>,
    /// About a record, for the log.
    pub(crate) warnings: Vec<(Order, String)>,
    pub(crate) snapshots: BTreeMap<String, StepSnapshot>,
    pub(crate) feedback: Feedback,
    /// If the job is watched.
    pub(crate) measures: Option<Measures>,
}

impl Report {
    pub(crate) fn segments(&mut self) -> impl Iterator<Item = &mut Segment> {
        self.snapshots.values_mut().flat_map(|step| step.tables.values_mut()).flat_map(|table| &mut table.segments)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct BadRecord {
    pub(crate) order: Order,
    pub(crate) cause: String,
    pub(crate) content: Option<Vec<u8>>,
}

/// What the leader needs to plan later rounds.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Feedback {
    /// A step has results due that did not fit in this round.
    pub(crate) backlog: bool,
    /// A step has async calls under way, so the job cannot finish.
    pub(crate) awaits_calls: bool,
    /// So many records wait for those calls that reading must pause.
    pub(crate) saturated: bool,
    pub(crate) wake_at: Option<Timestamp>,
    /// The splits whose watermark may have moved.
    pub(crate) watermarks: Vec<(SplitId, Timestamp)>,
}
