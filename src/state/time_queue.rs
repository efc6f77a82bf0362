//! Records that wait for the watermark, to leave in order of their times.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::vec::IntoIter;

use serde::{Serialize, Serializer};
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Result, Timestamp, codec};

use super::spill::{Agenda, Disk, Scale};
use super::{Changes, Table, key};
use crate::Data;
use crate::runtime::stamp::{Order, SplitId, Stamp, Stamped, just_before};

/// Sorted runs, one for each batch. Nearly ordered input then costs a copy and no search, and a run is saved once.
pub(crate) struct TimeQueue<T> {
    runs: BinaryHeap<Run<T>>,
    /// The records in those.
    len: usize,
    spilled: Agenda,
    /// Everything up to this time has left.
    released: Timestamp,
    /// Runs are numbered from a random start, which keeps their keys apart across workers and restarts.
    first_id: u128,
    pushed: u64,
    saved: u64,
    /// How many runs and records have been pushed or restored, which tells about how many runs checkpoints hold.
    totals: (u64, u64),
}

struct Run<T> {
    head: SortKey,
    records: IntoIter<Stamped<T>>,
    capacity: usize,
    /// Its place among the runs pushed, unless it was restored.
    number: Option<u64>,
}

pub(crate) type SortKey = (Timestamp, SplitId, u64, u32);

#[inline]
pub(crate) fn sort_key(Stamp { time, order }: &Stamp) -> SortKey {
    (*time, order.split, order.index, order.branch)
}

/// A record as checkpoints and the disk hold it.
type Stored<T> = (SortKey, T);

impl<T: Data> TimeQueue<T> {
    pub(crate) fn new(released: Timestamp) -> Self {
        let (runs, spilled, totals) = Default::default();
        Self { runs, len: 0, spilled, released, first_id: fastrand::u128(..), pushed: 0, saved: 0, totals }
    }

    pub(crate) fn released(&self) -> Timestamp {
        self.released
    }

    pub(crate) fn earliest(&self) -> Option<Timestamp> {
        self.spilled.earliest(self.earliest_in_memory())
    }

    fn earliest_in_memory(&self) -> Option<Timestamp> {
        self.runs.peek().map(|run| run.head.0)
    }

    pub(crate) fn push(&mut self, mut records: Vec<Stamped<T>>) {
        records.sort_by_key(|(stamp, _)| sort_key(stamp));
        self.count(records.len());
        self.add_run(records, Some(self.pushed));
        self.pushed += 1;
    }

    fn count(&mut self, records: usize) {
        self.totals = (self.totals.0 + u64::from(records > 0), self.totals.1 + records as u64);
    }

    fn add_stored(&mut self, stored: Vec<Stored<T>>) {
        let records = stored.into_iter().map(|((time, split, index, branch), record)| {
            (Stamp { time, order: Order { watermark: Timestamp::MIN, split, index, branch } }, record)
        });
        self.add_run(records.collect(), None);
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
        self.affordable_in_memory(self.spilled.affordable(limit, budget), budget)
    }

    fn affordable_in_memory(&self, limit: Timestamp, budget: usize) -> Timestamp {
        let fits = |time: i64| {
            let runs = self.runs.iter().filter(|run| run.head.0.millis() <= time);
            let due = runs.map(|run| run.records.as_slice().partition_point(|(stamp, _)| stamp.time.millis() <= time));
            due.sum::<usize>() <= budget
        };
        if self.len <= budget || fits(limit.millis()) {
            return limit;
        }
        // Galloping, because the answer is near the earliest time and the limit may be the end of time.
        let (mut time, mut step) = (self.earliest_in_memory().unwrap_or(limit).millis(), 1_i64);
        while fits(time.saturating_add(step)) {
            (time, step) = (time + step, step.saturating_mul(2));
        }
        Timestamp::from_millis(time)
    }

    /// The records up to `watermark` in order, each stamped as the first of its time that the watermark has passed.
    pub(crate) fn release(&mut self, watermark: Timestamp) -> Result<Vec<Stamped<T>>> {
        self.released = self.released.max(watermark);
        while let Some(page) = self.spilled.take(watermark)? {
            self.add_stored(page);
        }
        Ok(self.take(watermark))
    }

    fn take(&mut self, watermark: Timestamp) -> Vec<Stamped<T>> {
        let mut out = Vec::new();
        while self.earliest_in_memory().is_some_and(|time| time <= watermark) {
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
        let mut stored: Vec<Stored<T>> = codec::decode_whole(entry.value.unwrap_or_default())?;
        stored.retain(|((time, ..), _)| *time > self.released);
        self.count(stored.len());
        self.add_stored(stored);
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
        let (runs, records) = self.totals;
        Ok(self.runs.len() as u64 + (self.spilled.len() as u64).div_ceil((records / runs.max(1)).max(1)))
    }

    fn items(&self) -> usize {
        self.len
    }

    fn weigh(&self, scale: &mut Scale) {
        for run in &self.runs {
            scale.add(size_of::<Run<T>>() + run.capacity * size_of::<Stamped<T>>());
            scale.add_heap(run.records.as_slice(), |(_, record), heap| heap.of(record));
        }
    }

    fn spill(&mut self, disk: &Disk) -> Result<()> {
        // A few pages at a time, so that merging takes no second copy.
        while self.len > 0 {
            let records = self.take(self.affordable_in_memory(Timestamp::MAX, 16 * Agenda::page_items(disk)));
            let stored: Vec<Stored<_>> = records.iter().map(|(stamp, record)| (sort_key(stamp), record)).collect();
            self.spilled.put(disk, &stored, |((time, ..), _)| *time)?;
        }
        Ok(())
    }
}
