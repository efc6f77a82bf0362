//! Timers are stored with their keys. A queue, rebuilt on restore, only says where to look next.

use std::collections::{BTreeMap, BTreeSet};

use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sluiceway_connector::Timestamp;

/// One key's timers on one clock. Most keys have at most one, which needs no allocation.
pub(super) struct TimerSet {
    /// The least time stands for none: a timer is never that early, because it would be due at once.
    first: Timestamp,
    #[expect(clippy::box_collection, reason = "it keeps every key's slot small")]
    later: Option<Box<BTreeSet<Timestamp>>>,
}

impl TimerSet {
    #[inline]
    fn first(&self) -> Option<Timestamp> {
        (self.first > Timestamp::MIN).then_some(self.first)
    }

    #[inline]
    pub(super) fn contains(&self, time: Timestamp) -> bool {
        time == self.first || (time > self.first && self.later.as_ref().is_some_and(|later| later.contains(&time)))
    }

    /// Says whether it is new.
    #[inline]
    pub(super) fn insert(&mut self, time: Timestamp) -> bool {
        match self.first() {
            None => self.first = time,
            Some(first) if first == time => return false,
            Some(first) => {
                self.first = first.min(time);
                return self.later.get_or_insert_default().insert(first.max(time));
            }
        }
        true
    }

    #[inline]
    pub(super) fn remove(&mut self, time: Timestamp) {
        if time == self.first {
            self.first = self.later.as_mut().and_then(|later| later.pop_first()).unwrap_or(Timestamp::MIN);
        } else if let Some(later) = &mut self.later {
            later.remove(&time);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Timestamp> {
        self.first().into_iter().chain(self.later.iter().flat_map(|later| later.iter().copied()))
    }
}

impl Default for TimerSet {
    fn default() -> Self {
        Self { first: Timestamp::MIN, later: None }
    }
}

impl Serialize for TimerSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let len = usize::from(self.first().is_some()) + self.later.as_ref().map_or(0, |later| later.len());
        let mut sequence = serializer.serialize_seq(Some(len))?;
        self.iter().try_for_each(|time| sequence.serialize_element(&time))?;
        sequence.end()
    }
}

impl<'de> Deserialize<'de> for TimerSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut later = BTreeSet::deserialize(deserializer)?;
        let first = later.pop_first().unwrap_or(Timestamp::MIN);
        Ok(Self { first, later: (!later.is_empty()).then(|| Box::new(later)) })
    }
}

/// The hashes of the keys that had a timer set, by time. One that was cancelled is found to be gone when it is due.
#[derive(Default)]
pub(super) struct TimerQueue {
    due: BTreeMap<Timestamp, Vec<u64>>,
    /// Kept beside the map because every record asks for it.
    earliest: Option<Timestamp>,
    spare: Vec<u64>,
    len: usize,
}

impl TimerQueue {
    #[inline]
    pub(super) fn push(&mut self, time: Timestamp, hash: u64) {
        self.len += 1;
        // Timers are mostly set a fixed while after records that come in order.
        match self.due.last_entry() {
            Some(last) if *last.key() == time => last.into_mut().push(hash),
            _ => {
                self.earliest = Some(self.earliest.map_or(time, |earliest| earliest.min(time)));
                self.due.entry(time).or_insert_with(|| std::mem::take(&mut self.spare)).push(hash);
            }
        }
    }

    #[inline]
    pub(super) fn earliest(&self) -> Option<Timestamp> {
        self.earliest
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The earliest time up to `limit`, with its hashes in order. Give them back by [`recycle`](Self::recycle).
    #[inline]
    pub(super) fn pop(&mut self, limit: Timestamp) -> Option<(Timestamp, Vec<u64>)> {
        self.earliest.filter(|&earliest| earliest <= limit)?;
        let (time, mut hashes) = self.due.pop_first()?;
        self.earliest = self.due.keys().next().copied();
        self.len -= hashes.len();
        hashes.sort_unstable();
        Some((time, hashes))
    }

    pub(super) fn recycle(&mut self, mut hashes: Vec<u64>) {
        if hashes.capacity() <= 64 {
            hashes.clear();
            self.spare = hashes;
        }
    }

    /// The time by which about `budget` timers are due, or `limit` if that is sooner.
    pub(super) fn affordable(&self, limit: Timestamp, budget: usize) -> Timestamp {
        let mut due = 0;
        let mut times = self.due.range(..=limit);
        let over_budget = times.find(|(_, hashes)| {
            due += hashes.len();
            due >= budget
        });
        over_budget.map_or(limit, |(&time, _)| time)
    }
}
