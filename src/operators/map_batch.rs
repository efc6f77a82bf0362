//! A step that sees many records at once, for work that is quicker in bulk.

use std::fmt::Display;
use std::ops::Range;

use sluiceway_connector::Timestamp;

use crate::Stream;
use crate::runtime::round::Turn;
use crate::runtime::stamp::{Stamp, Stamped};

/// Takes what [`Stream::map_batch`] makes of a batch. Each record is known by its position in that batch.
pub struct Results<'a, U> {
    turn: &'a Turn,
    stamps: Vec<Stamp>,
    out: Vec<Stamped<U>>,
    /// The position of the latest result, and how many records have had a result or been rejected.
    latest: Option<usize>,
    answered: usize,
}

impl<U> Results<'_, U> {
    /// Adds a result of the record at `position`.
    ///
    /// # Panics
    /// If a later record has already had one.
    #[inline]
    pub fn emit(&mut self, position: usize, result: U) {
        assert!(self.latest <= Some(position), "results must be in the order of their records");
        self.answered += usize::from(self.latest.replace(position) != Some(position));
        self.out.push((self.stamps[position], result));
    }

    /// Makes the record at `position` a bad one.
    pub fn reject(&mut self, position: usize, cause: impl Display) {
        self.answered += 1;
        self.turn.reject(&self.stamps[position], cause, None);
    }

    /// The time of the record at `position`, if it has one.
    #[inline]
    pub fn time(&self, position: usize) -> Option<Timestamp> {
        self.stamps[position].event_time()
    }

    /// The positions, from `first` on, of the records that stem from the same input record or timer as that one.
    ///
    /// Straight after a keyed step, all of one key's results with one cause are among them.
    #[inline]
    pub fn with_one_cause(&self, first: usize) -> Range<usize> {
        let cause = |stamp: &Stamp| (stamp.order.watermark, stamp.order.origin());
        let rest = &self.stamps[first..];
        first..first + rest.iter().take_while(|stamp| cause(stamp) == cause(&rest[0])).count()
    }
}

impl<T: Send + 'static> Stream<T> {
    /// [`try_flat_map`](Self::try_flat_map) over a batch of records at a time, as for vectorized code.
    ///
    /// Where batches are cut depends on the run, so a record's results should not depend on the others.
    pub fn map_batch<U: Send + 'static>(
        self,
        map: impl Fn(Vec<T>, &mut Results<'_, U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        self.batches("map_batch", move |turn, records| {
            if records.is_empty() {
                return Vec::new();
            }
            let (stamps, records): (Vec<_>, Vec<_>) = records.into_iter().unzip();
            let out = Vec::with_capacity(records.len());
            let mut results = Results { turn, stamps, out, latest: None, answered: 0 };
            map(records, &mut results);
            turn.report().counts.filtered += results.stamps.len().saturating_sub(results.answered) as u64;
            results.out
        })
    }
}
