//! A keyed table's record of the lists that it stores by entry.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Error, Output, Result, codec};

use crate::Key;
use crate::state::map::KeyMap;
use crate::state::spill::Bucket;
use crate::state::{Changes, NEVER, key};

/// Starts the stored key of a list's entry. MessagePack never uses this byte, so no other key starts with it.
const MARK: u8 = 0xC1;

/// The mark, the list's id and the entry's number.
type EntryKey = [u8; 17];

pub(crate) fn is_list_entry(key: &[u8]) -> bool {
    key.first() == Some(&MARK)
}

thread_local! {
    static SAVING: RefCell<Saving> = RefCell::default();
    static RESTORING: RefCell<Option<Restoring>> = const { RefCell::new(None) };
}

/// Stands in for a list within its key's stored state.
#[derive(Clone)]
pub(crate) struct Reference {
    pub(super) id: u64,
    pub(super) numbers: Range<u64>,
}

impl Reference {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        [self.id, self.numbers.start, self.numbers.end].map(u64::to_be_bytes).concat()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&[id, start, end], []) = bytes.as_chunks() else { return None };
        Some(Self { id: u64::from_be_bytes(id), numbers: u64::from_be_bytes(start)..u64::from_be_bytes(end) })
    }

    /// Those of its entries.
    pub(crate) fn keys(&self) -> impl Iterator<Item = EntryKey> {
        self.numbers.clone().map(|number| self.key(number))
    }

    fn key(&self, number: u64) -> EntryKey {
        let mut key = [MARK; _];
        key[1..].copy_from_slice(&((u128::from(self.id) << 64) | u128::from(number)).to_be_bytes());
        key
    }

    /// The entries, if a table is being restored.
    pub(super) fn load<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        RESTORING.with_borrow_mut(|restoring| {
            let restoring = restoring.as_mut().ok_or_else(|| Error::lasting("the list is stored elsewhere"))?;
            // A state may be decoded twice.
            if restoring.met.iter().all(|list| list.id != self.id) {
                restoring.met.push(self.clone());
            }
            let entries = self.keys().map(|key| restoring.entries.get(&key));
            entries
                .map(|entry| codec::decode(&entry.ok_or_else(|| Error::lasting("a list lacks an entry"))?.1))
                .collect()
        })
    }
}

/// The lists of the key being saved.
#[derive(Default)]
pub(super) struct Saving {
    /// Whether a state is being written now, and not serialized for some other reason.
    active: bool,
    /// Whether it is written for the disk, which takes every entry and not only those that changed.
    pub(super) whole: bool,
    before: Vec<Reference>,
    after: Vec<Reference>,
    entries: Output,
}

impl Saving {
    /// Runs `save` if a table is saving. Within it none is, so a list inside an entry is stored with that entry.
    pub(super) fn with<R>(save: impl FnOnce(&mut Self) -> R) -> Option<R> {
        SAVING.with(|saving| saving.try_borrow_mut().ok().filter(|saving| saving.active).map(|mut it| save(&mut it)))
    }

    /// Whether the last checkpoint holds this list, and for this key.
    pub(super) fn knows(&self, id: u64) -> bool {
        self.before.iter().any(|list| list.id == id)
    }

    pub(super) fn put<'a, T: Serialize + 'a>(
        &mut self,
        list: &Reference,
        changed: impl IntoIterator<Item = (u64, &'a T)>,
    ) -> Result<()> {
        self.after.push(list.clone());
        changed.into_iter().try_for_each(|(number, entry)| {
            self.entries.push_with(&list.key(number), |out| codec::encode_into(entry, out))
        })
    }
}

#[derive(Default)]
struct Restoring {
    /// With their hashes.
    entries: HashMap<EntryKey, (u64, Vec<u8>)>,
    met: Vec<Reference>,
}

pub(crate) struct Shelf<K> {
    /// What checkpoints hold, for the keys that have long lists.
    lists: KeyMap<K, Vec<Reference>>,
    /// Restored entries that no list has claimed. Any that remain belonged to a field that the job has dropped.
    unclaimed: Restoring,
    /// The entries that precede a key in its row on the disk.
    recalled: Restoring,
    /// How many entries the lists of spilled keys have.
    spilled_entries: u64,
    buffer: Vec<u8>,
}

fn entries(lists: &[Reference]) -> u64 {
    lists.iter().map(|list| list.numbers.end - list.numbers.start).sum()
}

impl Restoring {
    /// Decodes a state, and takes out the entries of its lists.
    fn decode<V>(&mut self, decode: impl FnOnce() -> Result<V>) -> Result<(V, Vec<Reference>)> {
        RESTORING.set(Some(std::mem::take(self)));
        let state = decode();
        *self = RESTORING.take().unwrap_or_default();
        let lists = std::mem::take(&mut self.met);
        for list in &lists {
            list.numbers.clone().for_each(|number| drop(self.entries.remove(&list.key(number))));
        }
        Ok((state?, lists))
    }
}

impl<K: Key> Shelf<K> {
    pub(crate) fn new() -> Self {
        let (lists, unclaimed, recalled) = Default::default();
        Self { lists, unclaimed, recalled, spilled_entries: 0, buffer: Vec::new() }
    }

    /// Says whether it is an entry of a list.
    pub(crate) fn restore(&mut self, entry: &Entry<'_>) -> bool {
        let Ok(key @ [MARK, ..]) = EntryKey::try_from(entry.key) else { return false };
        match entry.value {
            Some(value) => self.unclaimed.entries.insert(key, (entry.hash, value.to_vec())),
            None => self.unclaimed.entries.remove(&key),
        };
        true
    }

    /// Decodes a key's state together with its lists, once every entry has been restored.
    pub(crate) fn decode<V: Serialize + DeserializeOwned>(&mut self, hash: u64, key: &K, state: &[u8]) -> Result<V> {
        let (state, lists) = self.unclaimed.decode(|| codec::decode_whole(state))?;
        self.lists.push(hash, key.clone(), lists);
        Ok(state)
    }

    /// Writes a key for the disk, after the entries of its lists. They keep their ids and numbers, so that checkpoints
    /// need not store them again when they come back.
    pub(crate) fn spill(&mut self, hash: u64, key: &K, state: &impl Serialize, bucket: &mut Bucket) -> Result<()> {
        let before = self.lists.position(hash, key).map(|position| std::mem::take(self.lists.at(position).1));
        let mut own = std::mem::take(&mut self.buffer);
        own.clear();
        SAVING.set(Saving { active: true, whole: true, before: before.unwrap_or_default(), ..Saving::default() });
        let encoded = codec::encode_into(state, &mut own);
        let saving = SAVING.take();
        for entry in saving.entries.iter() {
            bucket.push(entry.key);
            bucket.push(entry.value);
        }
        self.spilled_entries += entries(&saving.after);
        encoded.and_then(|()| bucket.encode(key))?;
        bucket.push(&own);
        self.buffer = own;
        Ok(())
    }

    /// Every key has left memory.
    pub(crate) fn has_spilled(&mut self) {
        (self.lists, self.buffer) = Default::default();
    }

    /// Reads back a pair that [`spill`](Self::spill) wrote, and returns it unless it is an entry of a list.
    pub(crate) fn recall<V: DeserializeOwned>(
        &mut self,
        hash: u64,
        key: &[u8],
        value: &[u8],
    ) -> Result<Option<(K, V)>> {
        if let Ok(key @ [MARK, ..]) = EntryKey::try_from(key) {
            self.recalled.entries.insert(key, (hash, value.to_vec()));
            return Ok(None);
        }
        let key: K = codec::decode(key)?;
        if self.recalled.entries.is_empty() {
            return Ok(Some((key, codec::decode(value)?)));
        }
        let (state, lists) = std::mem::take(&mut self.recalled).decode(|| codec::decode(value))?;
        self.spilled_entries = self.spilled_entries.saturating_sub(entries(&lists));
        self.lists.push(hash, key.clone(), lists);
        Ok(Some((key, state)))
    }

    /// Saves keys' states, where `None` deletes the key. Returns how many entries all lists have.
    pub(crate) fn save<'a, V: Serialize + 'a>(
        &mut self,
        changes: &mut Changes,
        mut states: impl Iterator<Item = (u64, &'a K, Option<&'a V>)>,
    ) -> Result<u64> {
        for (key, (hash, _)) in std::mem::take(&mut self.unclaimed.entries) {
            changes.put_encoded(Entry { hash, expires: NEVER, key: &key, value: None });
        }
        SAVING.with(|saving| {
            states.try_for_each(|(hash, key, state)| self.save_key(saving, changes, hash, key, state))
        })?;
        Ok(self.lists.slots().iter().map(|slot| entries(&slot.value)).sum::<u64>() + self.spilled_entries)
    }

    #[inline]
    fn save_key(
        &mut self,
        saving: &RefCell<Saving>,
        changes: &mut Changes,
        hash: u64,
        key: &K,
        state: Option<&impl Serialize>,
    ) -> Result<()> {
        if let Some(position) = self.lists.position(hash, key) {
            saving.borrow_mut().before = self.lists.swap_remove(position).value;
        }
        saving.borrow_mut().active = true;
        let saved = match state {
            Some(state) => changes.put(hash, NEVER, key, state),
            None => changes.delete(hash, key),
        };
        let mut saving = saving.borrow_mut();
        saving.active = false;
        if !saving.before.is_empty() || !saving.after.is_empty() {
            self.save_lists(changes, hash, key, std::mem::take(&mut saving));
        }
        saved
    }

    #[cold]
    fn save_lists(&mut self, changes: &mut Changes, hash: u64, key: &K, saving: Saving) {
        let Saving { before, after, entries, .. } = saving;
        // Entries stay in their key's group, and are spread over it like keys.
        let group = key::first_hash(key::group(hash).into());
        let mut write = |key: &[u8], value: Option<&[u8]>| {
            let hash = group | (xxhash_rust::xxh3::xxh3_64(key) >> 8);
            changes.put_encoded(Entry { hash, expires: NEVER, key, value });
        };
        entries.iter().for_each(|entry| write(entry.key, Some(entry.value)));
        for list in &before {
            let Range { start, end } = list.numbers;
            let kept = after.iter().find(|now| now.id == list.id).map_or(end..end, |now| now.numbers.clone());
            (start..kept.start.min(end)).chain(kept.end..end).for_each(|number| write(&list.key(number), None));
        }
        if !after.is_empty() {
            self.lists.push(hash, key.clone(), after);
        }
    }
}
