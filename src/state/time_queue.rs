//! Records that wait for the watermark, to leave in order of their times.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::vec::IntoIter;

use serde::{Serialize, Serializer};
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Result, Timestamp, codec};

use super::{Changes, Table, key};
use crate::Data;
use crate::runtime::stamp::{Order, SplitId, Stamp, Stamped, just_before};

/// Sorted runs, one for each batch. Nearly ordered input then costs a copy and no search, and a run is saved once.
pub(crate) struct TimeQueue<T> {
    runs: BinaryHeap<Run<T>>,
    len: usize,
    /// Everything up to this time has left.
    released: Timestamp,
    /// Runs are numbered from a random start, which keeps their keys apart across workers and restarts.
    first_id: u128,
    pushed: u64,
    saved: u64,
}

struct Run<T> {
    head: SortKey,
    records: IntoIter<Stamped<T>>,
    capacity: usize,
    /// Its place among the runs pushed, unless it was restored.
    number: Option<u64>,
}

type SortKey = (Timestamp, SplitId, u64, u32);

#[inline]
fn sort_key(Stamp { time, order }: &Stamp) -> SortKey {
    (*time, order.split, order.index, order.branch)
}

impl<T> TimeQueue<T> {
    pub(crate) fn new(released: Timestamp) -> Self {
        Self { runs: BinaryHeap::new(), len: 0, released, first_id: fastrand::u128(..), pushed: 0, saved: 0 }
    }

    pub(crate) fn released(&self) -> Timestamp {
        self.released
    }

    pub(crate) fn earliest(&self) -> Option<Timestamp> {
        self.runs.peek().map(|run| run.head.0)
    }

    pub(crate) fn push(&mut self, mut records: Vec<Stamped<T>>) {
        records.sort_by_key(|(stamp, _)| sort_key(stamp));
        self.add_run(records, Some(self.pushed));
        self.pushed += 1;
    }

    fn add_run(&mut self, records: Vec<Stamped<T>>, number: Option<u64>) {
        if let Some((stamp, _)) = records.first() {
            self.len += records.len();
            let (head, capacity) = (sort_key(stamp), records.capacity());
            self.runs.push(Run { head, records: records.into_iter(), capacity, number });
        }
    }

    /// The latest time up to `limit` that releases no more than `budget` records, or else the earliest there is.
    pub(crate) fn affordable(&self, limit: Timestamp, budget: usize) -> Timestamp {
        let fits = |time: i64| {
            let runs = self.runs.iter().filter(|run| run.head.0.millis() <= time);
            let due = runs.map(|run| run.records.as_slice().partition_point(|(stamp, _)| stamp.time.millis() <= time));
            due.sum::<usize>() <= budget
        };
        if self.len <= budget || fits(limit.millis()) {
            return limit;
        }
        // Galloping, because the answer is near the earliest time and the limit may be the end of time.
        let (mut time, mut step) = (self.earliest().unwrap_or(limit).millis(), 1_i64);
        while fits(time.saturating_add(step)) {
            (time, step) = (time + step, step.saturating_mul(2));
        }
        Timestamp::from_millis(time)
    }

    /// The records up to `watermark` in order, each stamped as the first of its time that the watermark has passed.
    pub(crate) fn release(&mut self, watermark: Timestamp) -> Vec<Stamped<T>> {
        let mut out = Vec::new();
        self.released = self.released.max(watermark);
        while self.earliest().is_some_and(|time| time <= watermark) {
            let Some(mut run) = self.runs.pop() else { break };
            // One run stays out of the heap, and takes turns with whichever is next.
            loop {
                let rival = self.runs.peek_mut().filter(|rival| rival.head.0 <= watermark);
                let due = |(stamp, _): &&Stamped<T>| match &rival {
                    Some(rival) => sort_key(stamp) <= rival.head,
                    None => stamp.time <= watermark,
                };
                let count = run.records.as_slice().iter().take_while(due).count();
                out.extend(run.records.by_ref().take(count).map(|(Stamp { time, order }, record)| {
                    (Stamp { time, order: Order { watermark: just_before(time), ..order } }, record)
                }));
                let Some((stamp, _)) = run.records.as_slice().first() else { break };
                run.head = sort_key(stamp);
                match rival {
                    Some(mut rival) => run = std::mem::replace(&mut *rival, run.shrunk()),
                    None => {
                        drop::<Option<PeekMut<'_, _>>>(rival);
                        self.runs.push(run.shrunk());
                        break;
                    }
                }
            }
        }
        self.len -= out.len();
        out
    }
}

impl<T> Run<T> {
    /// So that one record far in the future does not hold the memory of its whole batch.
    fn shrunk(self) -> Self {
        if self.records.len() >= self.capacity / 8 {
            return self;
        }
        let mut records = Vec::with_capacity(self.records.len());
        records.extend(self.records);
        Self { capacity: records.len(), records: records.into_iter(), ..self }
    }
}

/// The earliest head is the greatest, as the heap wants it.
impl<T> Ord for Run<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.head.cmp(&self.head)
    }
}

impl<T> PartialOrd for Run<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Run<T> {
    fn eq(&self, other: &Self) -> bool {
        self.head == other.head
    }
}

impl<T> Eq for Run<T> {}

impl<T: Serialize> Serialize for Run<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.records.as_slice().iter().map(|(stamp, record)| (sort_key(stamp), record)))
    }
}

impl<T: Data> Table for TimeQueue<T> {
    fn restore(&mut self, entry: Entry<'_>) -> Result<()> {
        let stored: Vec<(SortKey, T)> = codec::decode_whole(entry.value.unwrap_or_default())?;
        let waiting = stored.into_iter().filter(|((time, ..), _)| *time > self.released);
        let records = waiting.map(|((time, split, index, branch), record)| {
            (Stamp { time, order: Order { watermark: Timestamp::MIN, split, index, branch } }, record)
        });
        self.add_run(records.collect(), None);
        Ok(())
    }

    fn save(&mut self, changes: &mut Changes) -> Result<u64> {
        for run in &self.runs {
            if let (Some(number), Some((last, _))) = (run.number, run.records.as_slice().last())
                && number >= self.saved
            {
                let id = self.first_id.wrapping_add(number.into());
                changes.put(key::hash(&id), last.time.millis(), &id, run)?;
            }
        }
        self.saved = self.pushed;
        Ok(self.runs.len() as u64)
    }
}
