//! The keys that have been seen, for deduplication.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::black_box;

use hashbrown::HashTable;
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Error, Result, Timestamp};

use super::key::{self, KEY_GROUPS, spread};
use super::log::{Address, Log};
use super::spill::{Bucket, Disk, Row, Scale, Store, pairs};
use super::{Changes, Table};

/// How many keys [`SeenTable::warm`] takes at a time.
pub(crate) const WARM_KEYS: usize = 128;

/// How long a kept copy makes others duplicates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lease {
    /// A copy with this time or later is new.
    pub(crate) renews: Timestamp,
    /// Once the watermark has reached this, any copy is new.
    pub(crate) lapses: Timestamp,
}

impl Lease {
    pub(crate) const FOR_EVER: Self = Self { renews: Timestamp::MAX, lapses: Timestamp::MAX };
    const BYTES: usize = 16;

    fn to_bytes(self) -> [u8; Self::BYTES] {
        let [renews, lapses] = [self.renews, self.lapses].map(|time| time.millis() as u64);
        (u128::from(renews) | u128::from(lapses) << 64).to_le_bytes()
    }

    /// No bytes stand for a lease for ever.
    fn from_bytes(bytes: &[u8]) -> Self {
        bytes.try_into().map(u128::from_le_bytes).map_or(Self::FOR_EVER, |both| Self {
            renews: Timestamp::from_millis(both as i64),
            lapses: Timestamp::from_millis((both >> 64) as i64),
        })
    }
}

/// Encoded keys, end to end in a log for each key group. That costs no allocation for a key, lets the tables grow a
/// little at a time, and makes a checkpoint a copy of the logs' tails.
pub(crate) struct SeenTable {
    groups: Vec<Group>,
    /// The size of each key's lease: none without a time to live.
    lease_bytes: usize,
    /// The keys that have spilled, with their leases. One in memory is newer.
    store: Option<Box<Store>>,
    /// How many of those may not have lapsed.
    spilled: usize,
    /// The same in lots, each with a time by which all of it has.
    lapsing: BinaryHeap<Reverse<(Timestamp, usize)>>,
}

const LOT_KEYS: usize = 1024;

#[derive(Default)]
struct Group {
    /// The low half of each key's hash, which is enough within a group, and its newest entry.
    index: HashTable<(u32, Address)>,
    /// Each entry is a key and its lease.
    log: Log,
    /// Checkpoints have the entries before this.
    saved: Address,
    entries: usize,
    entries_after_sweep: usize,
}

#[inline]
fn slot(short_hash: u32) -> u64 {
    spread(short_hash.into()).rotate_left(32)
}

/// A key's row in the store: as much of its hash as the index knows.
fn row_key(group: u8, short_hash: u32) -> [u8; 5] {
    let [a, b, c, d] = short_hash.to_be_bytes();
    [group, a, b, c, d]
}

fn row_expiry(_: &[u8], bucket: &[u8]) -> i64 {
    pairs(bucket).map(|(_, lease)| Lease::from_bytes(lease).lapses.millis()).max().unwrap_or(i64::MIN)
}

impl Group {
    /// Takes the key out of the index and says that it was there, or gives `None` if its lease `holds`.
    #[inline]
    fn release(
        &mut self,
        short_hash: u32,
        key: &[u8],
        lease_bytes: usize,
        holds: impl Fn(Lease) -> bool,
    ) -> Option<bool> {
        let entry = |address| key_and_lease(self.log.get(address), lease_bytes);
        let is_key = |&(other, address): &_| other == short_hash && entry(address).0 == key;
        match self.index.find_entry(slot(short_hash), is_key) {
            Ok(found) if holds(Lease::from_bytes(entry(found.get().1).1)) => None,
            found => Some(found.map(|found| found.remove()).is_ok()),
        }
    }

    /// Whether the key is in its row of the store with a lease that `holds`. If not, it is about to be added here, and
    /// later to replace the row, so the row's other keys come here too.
    fn finds_in(&mut self, store: &Store, hash: u64, key: &[u8], holds: &dyn Fn(Lease) -> bool) -> Result<bool> {
        let short_hash = hash as u32;
        let Some(bucket) = store.get(&row_key(key::group(hash), short_hash))? else { return Ok(false) };
        if pairs(bucket.as_ref()).any(|(other, lease)| other == key && holds(Lease::from_bytes(lease))) {
            return Ok(true);
        }
        for (other, lease) in pairs(bucket.as_ref()).filter(|&(other, _)| other != key) {
            if self.release(short_hash, other, lease.len(), |_| true).is_some() {
                self.add(short_hash, [other, lease])?;
            }
        }
        Ok(false)
    }

    fn into_rows(self, group: u8, lease_bytes: usize) -> Vec<Result<Row>> {
        let (mut index, mut bucket) = (Vec::from_iter(self.index), Bucket::default());
        index.sort_unstable_by_key(|&(short_hash, _)| short_hash);
        let rows = index.chunk_by(|a, b| a.0 == b.0).map(|same| {
            for &(_, address) in same {
                let (key, lease) = key_and_lease(self.log.get(address), lease_bytes);
                bucket.push(key);
                bucket.push(lease);
            }
            Ok(Row::new(&row_key(group, same[0].0), &mut bucket))
        });
        rows.collect()
    }

    fn add(&mut self, short_hash: u32, parts: [&[u8]; 2]) -> Result<()> {
        let address = self.log.push(parts).ok_or_else(too_many_keys)?;
        self.index.insert_unique(slot(short_hash), (short_hash, address), |&(other, _)| slot(other));
        self.entries += 1;
        Ok(())
    }
}

fn too_many_keys() -> Error {
    Error::lasting("deduplication can hold at most 1 TiB of keys")
}

#[inline]
fn key_and_lease(entry: &[u8], lease_bytes: usize) -> (&[u8], &[u8]) {
    entry.split_at(entry.len() - lease_bytes)
}

impl SeenTable {
    pub(crate) fn new(has_leases: bool) -> Self {
        let lease_bytes = if has_leases { Lease::BYTES } else { 0 };
        let groups = (0..KEY_GROUPS).map(|_| Group::default()).collect();
        Self { groups, lease_bytes, store: None, spilled: 0, lapsing: BinaryHeap::new() }
    }

    /// The hash under which an encoded key is routed and stored.
    #[inline]
    pub(crate) fn hash(key: &[u8]) -> u64 {
        xxhash_rust::xxh3::xxh3_64(key)
    }

    /// Loads what looking up these keys, given by hash and length, will need. Done apart, their cache misses overlap.
    pub(crate) fn warm(&self, keys: impl Iterator<Item = (u64, usize)>) {
        let mut entries = [&[0][..]; WARM_KEYS];
        for (entry, (hash, length)) in entries.iter_mut().zip(keys) {
            let group = &self.groups[usize::from(key::group(hash))];
            if let Some(&(_, address)) = group.index.find(slot(hash as u32), |_| true) {
                *entry = group.log.around(address, length);
            }
        }
        black_box(entries.iter().fold(0, |sum, entry| sum ^ entry[0] ^ entry[entry.len() - 1]));
    }

    /// Records the key with this lease and returns true, unless it is there with one that `holds`.
    #[inline]
    pub(crate) fn claim(&mut self, hash: u64, key: &[u8], lease: Lease, holds: impl Fn(Lease) -> bool) -> Result<bool> {
        let (group, short_hash) = (&mut self.groups[usize::from(key::group(hash))], hash as u32);
        let Some(was_in_memory) = group.release(short_hash, key, self.lease_bytes, &holds) else { return Ok(false) };
        if let Some(store) = &self.store
            && !was_in_memory
            && group.finds_in(store, hash, key, &holds)?
        {
            return Ok(false);
        }
        group.add(short_hash, [key, &lease.to_bytes()[..self.lease_bytes]]).map(|()| true)
    }

    /// Frees lapsed and replaced entries, in each group whose log has doubled.
    pub(crate) fn sweep(&mut self, watermark: Timestamp) -> Result<()> {
        for group in self.groups.iter_mut().filter(|group| group.entries > 2 * group.entries_after_sweep + 8) {
            let Group { index, log, saved, .. } = std::mem::take(group);
            let mut newest: Vec<_> = index.into_iter().collect();
            newest.sort_unstable_by_key(|&(_, address)| address);
            for (short_hash, address) in newest {
                let (key, lease) = key_and_lease(log.get(address), self.lease_bytes);
                if Lease::from_bytes(lease).lapses > watermark {
                    group.add(short_hash, [key, lease])?;
                    if address < saved {
                        group.saved = group.log.end();
                    }
                }
            }
            group.entries_after_sweep = group.entries;
        }
        Ok(())
    }

    /// Frees the disk of keys that have lapsed by `watermark`.
    pub(crate) fn tend(&mut self, watermark: Timestamp) -> Result<()> {
        while let Some(&Reverse((_, keys))) = self.lapsing.peek().filter(|Reverse((lapses, _))| *lapses <= watermark) {
            self.lapsing.pop();
            self.spilled -= keys;
        }
        self.store.take_if(|_| self.spilled == 0);
        self.store.as_mut().map_or(Ok(()), |store| store.tend(self.spilled, watermark.millis()))
    }

    fn note_lapses(&mut self) {
        let entries =
            self.groups.iter().flat_map(|group| group.index.iter().map(|&(_, address)| group.log.get(address)));
        let leases = entries.map(|entry| Lease::from_bytes(key_and_lease(entry, self.lease_bytes).1));
        let mut lapses: Vec<_> = leases.map(|lease| lease.lapses).collect();
        lapses.sort_unstable();
        self.lapsing.extend(lapses.chunks(LOT_KEYS).map(|lot| Reverse((lot[lot.len() - 1], lot.len()))));
    }
}

impl Table for SeenTable {
    fn restore(&mut self, entry: Entry<'_>) -> Result<()> {
        let (group, short_hash) = (&mut self.groups[usize::from(key::group(entry.hash))], entry.hash as u32);
        let lease = Lease::from_bytes(entry.value.unwrap_or_default()).to_bytes();
        group.release(short_hash, entry.key, self.lease_bytes, |_| false);
        group.add(short_hash, [entry.key, &lease[..self.lease_bytes]])?;
        group.saved = group.log.end();
        Ok(())
    }

    fn save(&mut self, changes: &mut Changes) -> Result<u64> {
        for group in &mut self.groups {
            for entry in group.log.since(group.saved) {
                let (key, lease) = key_and_lease(entry, self.lease_bytes);
                let expires = Lease::from_bytes(lease).lapses.millis();
                changes.put_encoded(Entry { hash: Self::hash(key), expires, key, value: Some(lease) });
            }
            group.saved = group.log.end();
        }
        Ok((self.items() + self.spilled) as u64)
    }

    fn items(&self) -> usize {
        self.groups.iter().map(|group| group.index.len()).sum()
    }

    fn weigh(&self, scale: &mut Scale) {
        self.groups.iter().for_each(|group| scale.add(group.index.allocation_size() + group.log.bytes()));
    }

    fn spill(&mut self, disk: &Disk) -> Result<()> {
        self.spilled += self.items();
        if self.lease_bytes > 0 {
            self.note_lapses();
        }
        let groups = self.groups.iter_mut().map(std::mem::take).zip(0..=u8::MAX);
        let mut rows = groups.flat_map(|(group, number)| group.into_rows(number, self.lease_bytes));
        Store::of(&mut self.store, disk, row_expiry)?.write(&mut rows)
    }
}
