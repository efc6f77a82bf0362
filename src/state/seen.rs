//! The keys that have been seen, for deduplication.

use std::hint::black_box;

use hashbrown::HashTable;
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Error, Result, Timestamp};

use super::key::{self, KEY_GROUPS, spread};
use super::log::{Address, Log};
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
}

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

impl Group {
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
        Self { groups: (0..KEY_GROUPS).map(|_| Group::default()).collect(), lease_bytes }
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
        let entry = |address| key_and_lease(group.log.get(address), self.lease_bytes);
        let is_key = |&(other, address): &_| other == short_hash && entry(address).0 == key;
        if let Ok(found) = group.index.find_entry(slot(short_hash), is_key) {
            if holds(Lease::from_bytes(entry(found.get().1).1)) {
                return Ok(false);
            }
            found.remove();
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
}

impl Table for SeenTable {
    fn restore(&mut self, entry: Entry<'_>) -> Result<()> {
        self.claim(entry.hash, entry.key, Lease::from_bytes(entry.value.unwrap_or_default()), |_| false)?;
        let group = &mut self.groups[usize::from(key::group(entry.hash))];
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
        Ok(self.groups.iter().map(|group| group.index.len() as u64).sum())
    }
}
