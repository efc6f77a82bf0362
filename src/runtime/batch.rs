//! What one edge of the graph carries in one round, on one worker.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use sluiceway_connector::Timestamp;

use super::round::Turn;
use super::stamp::{Stamp, Stamped};

pub(crate) struct Batch<T> {
    pub(crate) header: Header,
    /// Sorted by their stamps' order.
    pub(crate) records: Vec<Stamped<T>>,
}

/// Everything in a batch but the records.
#[derive(Clone)]
pub(crate) struct Header {
    /// The worker has finished the round once no header holds this.
    pub(crate) turn: Rc<Turn>,
    /// Where the edge stands after this round. All workers reach the same value, so none needs to send it.
    pub(crate) progress: Progress,
}

impl Header {
    pub(crate) fn with<T>(self, records: Vec<Stamped<T>>) -> Batch<T> {
        Batch { header: self, records }
    }

    /// The same round, for a step that has got only as far as `watermark`.
    pub(crate) fn reached(mut self, watermark: Timestamp) -> Self {
        self.progress = Progress { watermark, idle: self.progress.idle && watermark >= self.progress.watermark };
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Event time is complete up to and including this. It is the maximum once the edge has ended.
    pub(crate) watermark: Timestamp,
    /// Whether the edge has no say in event time for now, being quiet or having no event time at all.
    pub(crate) idle: bool,
}

impl Progress {
    pub(crate) const UNTIMED: Self = Self { watermark: Timestamp::MIN, idle: true };
    pub(crate) const ENDED: Self = Self { watermark: Timestamp::MAX, idle: false };

    pub(crate) fn has_ended(self) -> bool {
        self.watermark == Timestamp::MAX
    }

    /// The progress of two inputs together: that of the slowest that still has a say.
    pub(crate) fn and(self, other: Self) -> Self {
        match (self, other) {
            (ended, rest) | (rest, ended) if ended.has_ended() => rest,
            (a, b) if a.idle && b.idle => Self { watermark: a.watermark.max(b.watermark), idle: true },
            (idle, active) | (active, idle) if idle.idle => active,
            (a, b) => Self { watermark: a.watermark.min(b.watermark), idle: false },
        }
    }

    /// The edge's watermark just before a record of this round: its split's, unless another split is further behind.
    #[inline]
    pub(crate) fn before(self, stamp: &Stamp) -> Timestamp {
        stamp.order.watermark.min(self.watermark)
    }
}
