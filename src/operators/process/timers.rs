//! Timers are stored with their keys. A queue, rebuilt on restore, only says where to look next.

use std::collections::{BTreeMap, BTreeSet};

use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sluiceway_connector::{Result, Timestamp};

use crate::state::spill::{Agenda, Disk, Scale};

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
    /// Only [`recall`](Self::recall) brings these within reach of [`pop`](Self::pop).
    spilled: Agenda,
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

    pub(super) fn earliest(&self) -> Option<Timestamp> {
        self.spilled.earliest(self.earliest)
    }

    pub(super) fn len(&self) -> usize {
        self.len + self.spilled.len()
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
        let (limit, mut due) = (self.spilled.affordable(limit, budget), 0);
        let mut times = self.due.range(..=limit);
        let over_budget = times.find(|(_, hashes)| {
            due += hashes.len();
            due >= budget
        });
        over_budget.map_or(limit, |(&time, _)| time)
    }

    /// Brings the timers up to `limit` back from the disk.
    pub(super) fn recall(&mut self, limit: Timestamp) -> Result<()> {
        while let Some(page) = self.spilled.take(limit)? {
            page.into_iter().for_each(|(time, hash)| self.push(time, hash));
        }
        Ok(())
    }

    /// The hashes in memory that are due by `limit`.
    pub(super) fn due_by(&self, limit: Timestamp) -> impl Iterator<Item = u64> {
        self.due.range(..=limit).flat_map(|(_, hashes)| hashes).copied()
    }

    pub(super) fn items(&self) -> usize {
        self.len
    }

    pub(super) fn weigh(&self, scale: &mut Scale) {
        // A time has its place in a node of the tree, and a list with room for four.
        scale.add(self.due.len() * 96 + self.len * 12);
    }

    pub(super) fn spill(&mut self, disk: &Disk) -> Result<()> {
        (self.earliest, self.len) = (None, 0);
        let times = std::mem::take(&mut self.due).into_iter();
        let mut timers = times.flat_map(|(time, hashes)| hashes.into_iter().map(move |hash| (time, hash))).peekable();
        while timers.peek().is_some() {
            let page: Vec<_> = timers.by_ref().take(Agenda::page_items(disk)).collect();
            self.spilled.put(disk, &page, |&(time, _)| time)?;
        }
        Ok(())
    }
}
