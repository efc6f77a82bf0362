//! One value for each key.

use std::borrow::Cow;
use std::collections::BTreeMap;

use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Result, codec};

use super::collections::Shelf;
use super::map::{KeyMap, LOOKAHEAD, Marks, Slot};
use super::spill::{Bucket, Disk, Row, Scale, Store, pairs};
use super::{Changes, NEVER, Table, check_key, key};
use crate::{Data, Key};

/// Below this many keys, sweeping frees too little to be worth it.
const MIN_SWEEP: usize = 4096;
/// Restored entries are looked up so many at a time, so that their cache misses overlap.
const RESTORE_BATCH: usize = 64;
/// How many spilled keys a round checks for expiry, which is about as many as it has records.
const FORGET_STRIDE: usize = 4096;

/// A key that is absent has the default value, and a value that has gone back to the default takes no room for long.
pub(crate) struct KeyedTable<K, V> {
    map: KeyMap<K, V>,
    changed: Marks,
    /// The slots that checkpoints know, and that must be deleted from them in the end.
    stored: Marks,
    /// How the default value encodes.
    blank: Vec<u8>,
    sweep_at: usize,
    shelf: Shelf<K>,
    arriving: Vec<Slot<K, Restored<V>>>,
    /// By position, restored values that did not decode by themselves, as those with long lists do not.
    postponed: BTreeMap<usize, Vec<u8>>,
    spilled: Spilled,
}

/// A stored value, a deletion, or the bytes of a value that must be postponed.
type Restored<V> = Result<Option<V>, Vec<u8>>;

/// The keys on the disk, by hash. A hash that is in memory too is newer there.
#[derive(Default)]
struct Spilled {
    store: Option<Box<Store>>,
    /// How many keys are only there.
    keys: usize,
    /// The slots that came from there, and that must replace or delete their rows in the end.
    recalled: Marks,
    /// Whether checkpoints know every key there.
    are_stored: bool,
    /// The hash at which a search for expired keys goes on, and whether another must follow.
    search: Option<(u64, bool)>,
}

impl<K: Key, V: Data + Default> KeyedTable<K, V> {
    pub(crate) fn new() -> Self {
        let mut blank = Vec::new();
        // If it cannot be encoded then nothing matches it, and the first checkpoint says why.
        let _ = key::encode(&V::default(), &mut blank);
        let (map, changed, stored, arriving, postponed, spilled) = Default::default();
        Self { map, changed, stored, blank, sweep_at: MIN_SWEEP, shelf: Shelf::new(), arriving, postponed, spilled }
    }

    /// Brings the keys with these hashes back from the disk. Whatever a round will touch must be named here first.
    pub(crate) fn recall(&mut self, hashes: &mut dyn Iterator<Item = u64>) -> Result<()> {
        if self.spilled.keys == 0 {
            return Ok(());
        }
        for hash in hashes {
            if let Some(store) = self.spilled.store.as_ref().filter(|_| !self.map.has_hash(hash))
                && let Some(bucket) = store.get(&hash.to_be_bytes())?
            {
                self.take_in(hash, bucket.as_ref())?;
            }
        }
        Ok(())
    }

    fn take_in(&mut self, hash: u64, bucket: &[u8]) -> Result<()> {
        let Spilled { store: Some(store), keys, recalled, are_stored, .. } = &mut self.spilled else { return Ok(()) };
        for (key, value) in pairs(bucket) {
            let entry = self.shelf.recall(hash, key, value).map_err(|cause| store.scratch().unreadable(cause))?;
            if let Some((key, value)) = entry {
                let position = self.map.push(hash, key, value);
                recalled.set(position);
                self.stored.put(position, *are_stored);
                *keys -= 1;
            }
        }
        Ok(())
    }

    /// Puts the restored entries in their places.
    fn settle(&mut self) {
        self.arriving.iter().for_each(|slot| self.map.prefetch(slot.hash));
        for Slot { hash, key, value } in self.arriving.drain(..) {
            let position = self.map.insert(hash, key, V::default());
            self.stored.put(position, !matches!(value, Ok(None)));
            self.postponed.remove(&position);
            match value {
                Ok(value) => *self.map.at(position).1 = value.unwrap_or_default(),
                Err(bytes) => drop(self.postponed.insert(position, bytes)),
            }
        }
    }

    /// Frees the disk of what has come back from it.
    pub(crate) fn tend(&mut self) -> Result<()> {
        match &mut self.spilled {
            Spilled { store: None, .. } => {}
            Spilled { keys: 0, .. } => self.spilled = Spilled::default(),
            Spilled { store: Some(store), keys, .. } => store.tend(*keys + self.map.len(), i64::MIN)?,
        }
        Ok(())
    }

    /// The position of the key, for [`change`](Self::change). It is valid until the next sweep.
    #[inline]
    pub(crate) fn locate(&mut self, hash: u64, key: Cow<'_, K>) -> usize {
        self.map.position(hash, &key).unwrap_or_else(|| self.map.push(hash, key.into_owned(), V::default()))
    }

    #[inline]
    pub(crate) fn change(&mut self, position: usize) -> (&K, &mut V) {
        self.changed.set(position);
        self.map.at(position)
    }

    #[inline]
    pub(crate) fn map(&self) -> &KeyMap<K, V> {
        &self.map
    }

    /// Lets `forget` reset any values in memory, and frees those for which it says that it did.
    pub(crate) fn forget(&mut self, forget: impl Fn(&mut V) -> bool) {
        for position in 0..self.map.len() {
            if forget(self.map.at(position).1) {
                self.changed.set(position);
            }
        }
        self.sweep_at = MIN_SWEEP;
        self.sweep();
        self.spilled.search = Some(self.spilled.search.map_or((0, false), |(next, _)| (next, true)));
    }

    /// Takes the last [`forget`](Self::forget) a little further over the disk.
    pub(crate) fn forget_spilled(&mut self, forget: impl Fn(&mut V) -> bool) -> Result<()> {
        let (Some((start, again)), Some(store)) = (self.spilled.search.take(), &self.spilled.store) else {
            return Ok(());
        };
        let (mut expired, mut rows, mut next) = (Vec::new(), 0, None);
        store.scan(&start.to_be_bytes()[..]..=&[u8::MAX; 8][..], &mut |hash, bucket| {
            let hash = u64::from_be_bytes(hash.try_into().unwrap_or_default());
            // A shelf of its own, as most are only looked at.
            let mut shelf = Shelf::<K>::new();
            for (key, value) in pairs(bucket).filter(|_| !self.map.has_hash(hash)) {
                let entry = shelf.recall(hash, key, value).map_err(|cause| store.scratch().unreadable(cause))?;
                if entry.is_some_and(|(_, mut value)| forget(&mut value)) {
                    expired.push((hash, bucket.to_vec()));
                    break;
                }
            }
            rows += 1 + bucket.len() / 256;
            next = hash.checked_add(1).filter(|_| rows >= FORGET_STRIDE);
            Ok(next.is_none())
        })?;
        self.spilled.search = next.map(|next| (next, again)).or(again.then_some((0, false)));
        let first = self.map.len();
        expired.into_iter().try_for_each(|(hash, bucket)| self.take_in(hash, &bucket))?;
        for position in first..self.map.len() {
            self.changed.put(position, forget(self.map.at(position).1));
        }
        Ok(())
    }

    /// Frees the keys with default values, each time the table has doubled.
    ///
    /// Until then a key that comes back finds its slot, and whatever its value has allocated, ready for use.
    pub(crate) fn sweep(&mut self) {
        if self.map.len() < self.sweep_at {
            return;
        }
        let (changed, stored) = (std::mem::take(&mut self.changed), std::mem::take(&mut self.stored));
        let (recalled, mut from, mut to) = (std::mem::take(&mut self.spilled.recalled), 0, 0);
        self.map.retain(|slot| {
            let (is_changed, is_stored) = (changed.contains(from), stored.contains(from));
            // One that is stored stays until a checkpoint has recorded its deletion, and one recalled until a spill has.
            let keep = is_stored || recalled.contains(from) || !key::encodes_as(&slot.value, &self.blank);
            if keep && is_changed {
                self.changed.set(to);
            }
            if is_stored {
                self.stored.set(to);
            }
            if recalled.contains(from) {
                self.spilled.recalled.set(to);
            }
            from += 1;
            to += usize::from(keep);
            keep
        });
        self.sweep_at = MIN_SWEEP.max(2 * self.map.len());
    }
}

impl<K: Key, V: Data + Default> Table for KeyedTable<K, V> {
    fn restore(&mut self, entry: Entry<'_>) -> Result<()> {
        if self.shelf.restore(&entry) {
            return Ok(());
        }
        let key = check_key(codec::decode(entry.key)?, entry.hash)?;
        let value = entry.value.map(|bytes| codec::decode_whole(bytes).map_err(|_| bytes.to_vec())).transpose();
        self.arriving.push(Slot { hash: entry.hash, key, value });
        if self.arriving.len() == RESTORE_BATCH {
            self.settle();
        }
        Ok(())
    }

    fn finish_restoring(&mut self) -> Result<()> {
        self.settle();
        self.sweep_at = MIN_SWEEP.max(2 * self.map.len());
        for (position, bytes) in std::mem::take(&mut self.postponed) {
            let slot = &self.map.slots()[position];
            *self.map.at(position).1 = self.shelf.decode(slot.hash, &slot.key, &bytes)?;
        }
        Ok(())
    }

    fn save(&mut self, changes: &mut Changes) -> Result<u64> {
        let changed: Vec<_> = self.changed.drain().collect();
        let states = changed.iter().enumerate().filter_map(|(nth, &position)| {
            changed.get(nth + LOOKAHEAD).inspect(|&&soon| self.map.prefetch_at(soon));
            let slot = &self.map.slots()[position];
            let (is_blank, was_stored) = (key::encodes_as(&slot.value, &self.blank), self.stored.contains(position));
            self.stored.put(position, !is_blank);
            (!is_blank || was_stored).then_some((slot.hash, &slot.key, (!is_blank).then_some(&slot.value)))
        });
        Ok(self.shelf.save(changes, states)? + self.stored.count() + self.spilled.keys as u64)
    }

    fn items(&self) -> usize {
        self.map.len()
    }

    fn weigh(&self, scale: &mut Scale) {
        self.map.weigh(scale);
    }

    fn spill(&mut self, disk: &Disk) -> Result<()> {
        let (map, recalled) = (std::mem::take(&mut self.map), std::mem::take(&mut self.spilled.recalled));
        let (order, mut bucket) = (map.by_hash(), Bucket::default());
        let mut row = |same: &[(u64, usize)]| {
            let mut is_needed = false;
            for &(hash, position) in same {
                let slot = &map.slots()[position];
                let is_blank = key::encodes_as(&slot.value, &self.blank);
                if !is_blank {
                    self.shelf.spill(hash, &slot.key, &slot.value, &mut bucket)?;
                    self.spilled.keys += 1;
                }
                is_needed |= !is_blank || recalled.contains(position);
            }
            Ok(is_needed.then(|| Row::new(&same[0].0.to_be_bytes(), &mut bucket)))
        };
        let mut rows = order.chunk_by(|a, b| a.0 == b.0).filter_map(|same| row(same).transpose()).peekable();
        if rows.peek().is_some() {
            Store::of(&mut self.spilled.store, disk, |_, _| NEVER)?.write(&mut rows)?;
        }
        self.shelf.has_spilled();
        (self.changed, self.stored) = Default::default();
        (self.sweep_at, self.spilled.are_stored) = (MIN_SWEEP, disk.has_checkpoints);
        Ok(())
    }
}
