//! One value for each key.

use std::borrow::Cow;
use std::collections::BTreeMap;

use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Result, codec};

use super::collections::Shelf;
use super::map::{KeyMap, Marks};
use super::{Changes, Table, check_key, key};
use crate::{Data, Key};

/// Below this many keys, sweeping frees too little to be worth it.
const MIN_SWEEP: usize = 4096;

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
    /// By position, restored values that did not decode by themselves, as those with long lists do not.
    postponed: BTreeMap<usize, Vec<u8>>,
}

impl<K: Key, V: Data + Default> KeyedTable<K, V> {
    pub(crate) fn new() -> Self {
        let mut blank = Vec::new();
        // If it cannot be encoded then nothing matches it, and the first checkpoint says why.
        let _ = key::encode(&V::default(), &mut blank);
        let (map, changed, stored, postponed) = Default::default();
        Self { map, changed, stored, blank, sweep_at: MIN_SWEEP, shelf: Shelf::new(), postponed }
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

    /// Lets `forget` reset any values, and frees those for which it says that it did.
    pub(crate) fn forget(&mut self, forget: impl Fn(&mut V) -> bool) {
        for position in 0..self.map.len() {
            if forget(self.map.at(position).1) {
                self.changed.set(position);
            }
        }
        self.sweep_at = MIN_SWEEP;
        self.sweep();
    }

    /// Frees the keys with default values, each time the table has doubled.
    ///
    /// Until then a key that comes back finds its slot, and whatever its value has allocated, ready for use.
    pub(crate) fn sweep(&mut self) {
        if self.map.len() < self.sweep_at {
            return;
        }
        let (changed, stored) = (std::mem::take(&mut self.changed), std::mem::take(&mut self.stored));
        let (mut from, mut to) = (0, 0);
        self.map.retain(|slot| {
            let (is_changed, is_stored) = (changed.contains(from), stored.contains(from));
            // One that is stored stays until a checkpoint has recorded its deletion.
            let keep = is_stored || !key::encodes_as(&slot.value, &self.blank);
            if keep && is_changed {
                self.changed.set(to);
            }
            if is_stored {
                self.stored.set(to);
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
        let position = self.map.insert(entry.hash, key, V::default());
        self.stored.put(position, entry.value.is_some());
        self.postponed.remove(&position);
        match value {
            Ok(value) => *self.map.at(position).1 = value.unwrap_or_default(),
            Err(bytes) => drop(self.postponed.insert(position, bytes)),
        }
        Ok(())
    }

    fn finish_restoring(&mut self) -> Result<()> {
        self.sweep_at = MIN_SWEEP.max(2 * self.map.len());
        for (position, bytes) in std::mem::take(&mut self.postponed) {
            let slot = &self.map.slots()[position];
            *self.map.at(position).1 = self.shelf.decode(slot.hash, &slot.key, &bytes)?;
        }
        Ok(())
    }

    fn save(&mut self, changes: &mut Changes) -> Result<u64> {
        let states = self.changed.drain().filter_map(|position| {
            let slot = &self.map.slots()[position];
            let (is_blank, was_stored) = (key::encodes_as(&slot.value, &self.blank), self.stored.contains(position));
            self.stored.put(position, !is_blank);
            (!is_blank || was_stored).then_some((slot.hash, &slot.key, (!is_blank).then_some(&slot.value)))
        });
        Ok(self.shelf.save(changes, states)? + self.stored.count())
    }
}
