//! The keys that have been seen, for deduplication.

use hashbrown::HashTable;
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Error, Result, Timestamp};

use super::key::{self, KEY_GROUPS, spread};
use super::{Changes, NEVER, Table};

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

    /// Nothing stands for ever.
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
    /// Each key's short hash, and where its newest entry starts in the log.
    index: HashTable<(u32, u32)>,
    /// Entries of a key's length, the key and its lease.
    log: Vec<u8>,
    saved: usize,
    /// How long the log was after its last sweep.
    swept: usize,
}

/// Half of a hash is enough for the index of one group, and halves its size.
#[inline]
fn short(hash: u64) -> u32 {
    hash as u32
}

#[inline]
fn slot(short: u32) -> u64 {
    spread(short.into()).rotate_left(32)
}

/// The key and lease of the entry at `offset`.
#[inline]
fn entry_at(log: &[u8], offset: usize, lease_bytes: usize) -> (&[u8], &[u8]) {
    let (length, rest) = log[offset..].split_first_chunk().expect("the index points at whole entries");
    let (key, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
    (key, &rest[..lease_bytes])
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

    /// Starts to load what looking this hash up will need. Doing so for many at once overlaps their cache misses.
    #[inline]
    pub(crate) fn warm(&self, hash: u64) -> u8 {
        let group = &self.groups[usize::from(key::group(hash))];
        let found = group.index.find(slot(short(hash)), |_| true);
        found.map_or(0, |&(_, offset)| group.log[offset as usize])
    }

    /// Records the key with this lease and returns true, unless it is there with one that `holds`.
    #[inline]
    pub(crate) fn claim(&mut self, hash: u64, key: &[u8], lease: Lease, holds: impl Fn(Lease) -> bool) -> Result<bool> {
        let (Group { index, log, .. }, short) = (&mut self.groups[usize::from(key::group(hash))], short(hash));
        let entry = |offset: u32| entry_at(log, offset as usize, self.lease_bytes);
        let end = u32::try_from(log.len()).map_err(|_| Error::lasting("deduplication has over 1 TiB of keys"))?;
        match index.find_mut(slot(short), |&(other, offset)| other == short && entry(offset).0 == key) {
            Some((_, offset)) if holds(Lease::from_bytes(entry(*offset).1)) => return Ok(false),
            Some((_, offset)) => *offset = end,
            None => drop(index.insert_unique(slot(short), (short, end), |&(other, _)| slot(other))),
        }
        log.extend_from_slice(&(key.len() as u32).to_le_bytes());
        log.extend_from_slice(key);
        log.extend_from_slice(&lease.to_bytes()[..self.lease_bytes]);
        Ok(true)
    }

    /// Frees lapsed and replaced entries, in each group whose log has doubled.
    pub(crate) fn sweep(&mut self, watermark: Timestamp) {
        let lease_bytes = self.lease_bytes;
        for group in self.groups.iter_mut().filter(|group| lease_bytes > 0 && group.log.len() > 2 * group.swept + 256) {
            let mut newest: Vec<_> = std::mem::take(&mut group.index).into_iter().collect();
            newest.sort_unstable_by_key(|&(_, offset)| offset);
            let (old, saved) = (std::mem::take(&mut group.log), std::mem::take(&mut group.saved));
            for (short, offset) in newest {
                let (key, lease) = entry_at(&old, offset as usize, lease_bytes);
                if Lease::from_bytes(lease).lapses > watermark {
                    group.index.insert_unique(slot(short), (short, group.log.len() as u32), |&(other, _)| slot(other));
                    group.log.extend_from_slice(&old[offset as usize..][..4 + key.len() + lease_bytes]);
                    if (offset as usize) < saved {
                        group.saved = group.log.len();
                    }
                }
            }
            group.swept = group.log.len();
        }
    }
}

impl Table for SeenTable {
    fn restore(&mut self, entry: Entry<'_>) -> Result<()> {
        self.claim(entry.hash, entry.key, Lease::from_bytes(entry.value.unwrap_or_default()), |_| false)?;
        let group = &mut self.groups[usize::from(key::group(entry.hash))];
        group.saved = group.log.len();
        Ok(())
    }

    fn save(&mut self, changes: &mut Changes) -> Result<u64> {
        for group in &mut self.groups {
            while group.saved < group.log.len() {
                let (key, lease) = entry_at(&group.log, group.saved, self.lease_bytes);
                let expires = if lease.is_empty() { NEVER } else { Lease::from_bytes(lease).lapses.millis() };
                changes.put_encoded(Entry { hash: Self::hash(key), expires, key, value: Some(lease) });
                group.saved += 4 + key.len() + lease.len();
            }
        }
        Ok(self.groups.iter().map(|group| group.index.len() as u64).sum())
    }
}
