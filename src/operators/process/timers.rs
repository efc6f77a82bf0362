//! Timers are stored with their keys. A queue, rebuilt on restore, only says where to look next.

use std::collections::{BTreeMap, BTreeSet};

use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sluiceway_connector::Timestamp;

/// Marks a free place in a [`TimerSet`]. No timer is that early, because it would be due at once.
const FREE: Timestamp = Timestamp::MIN;

/// One key's timers on one clock. Most keys have few, which lie in the key's own slot and cost no cache miss.
pub(super) struct TimerSet {
    /// In no order.
    few: [Timestamp; 2],
    #[expect(clippy::box_collection, reason = "it keeps every key's slot small")]
    more: Option<Box<BTreeSet<Timestamp>>>,
}

impl TimerSet {
    #[inline]
    pub(super) fn contains(&self, time: Timestamp) -> bool {
        self.place_of(time).is_some() || self.more.as_ref().is_some_and(|more| more.contains(&time))
    }

    /// Says whether it is new.
    #[inline]
    pub(super) fn insert(&mut self, time: Timestamp) -> bool {
        if self.contains(time) {
            return false;
        }
        match self.place_of(FREE) {
            Some(place) => self.few[place] = time,
            None => drop(self.more.get_or_insert_default().insert(time)),
        }
        true
    }

    #[inline]
    pub(super) fn remove(&mut self, time: Timestamp) {
        match self.place_of(time) {
            Some(place) => self.few[place] = FREE,
            None => drop(self.more.take_if(|more| more.remove(&time) && more.is_empty())),
        }
    }

    /// In no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = Timestamp> {
        let more = self.more.iter().flat_map(|more| more.iter());
        self.few.iter().filter(|&&time| time != FREE).chain(more).copied()
    }

    /// By a mask, because a branch for each place would be mispredicted.
    #[inline]
    fn place_of(&self, time: Timestamp) -> Option<usize> {
        let matches = self.few.iter().rev().fold(0_u8, |mask, &other| mask << 1 | u8::from(other == time));
        (matches != 0).then(|| matches.trailing_zeros() as usize)
    }
}

impl Default for TimerSet {
    fn default() -> Self {
        Self { few: [FREE; 2], more: None }
    }
}

impl Serialize for TimerSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let len = self.iter().count();
        let mut sequence = serializer.serialize_seq(Some(len))?;
        self.iter().try_for_each(|time| sequence.serialize_element(&time))?;
        sequence.end()
    }
}

impl<'de> Deserialize<'de> for TimerSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut timers = Self::default();
        for time in Vec::deserialize(deserializer)? {
            timers.insert(time);
        }
        Ok(timers)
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

    /// The hashes of the earliest time.
    #[inline]
    pub(super) fn next_hashes(&self) -> &[u64] {
        self.due.first_key_value().map_or(&[], |(_, hashes)| hashes)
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
