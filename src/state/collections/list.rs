use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque, vec_deque};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;

use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use sluiceway_connector::Result;

use super::Reference;
use super::shelf::Saving;

/// A list no longer than this is stored within its key's state, where it costs less.
const SHORT: usize = 8;

/// A list or queue for a key's state, of which each checkpoint stores only the entries that changed.
///
/// Use it in place of a `Vec` or `VecDeque` that may grow long, anywhere in a [`Process::State`](crate::Process::State).
/// Elsewhere, and inside an entry of another, it serializes whole, as a sequence.
pub struct StateList<T> {
    entries: VecDeque<T>,
    stored: RefCell<Option<Box<Stored>>>,
}

/// How a list differs from what the last checkpoint holds. Entries keep their numbers while others come and go.
struct Stored {
    id: u64,
    /// The number of the first entry.
    first: u64,
    /// The entries from this number on are new.
    new: u64,
    /// The earlier ones that may have changed.
    changed: BTreeSet<u64>,
}

impl Stored {
    fn matching(list: &Reference) -> Box<Self> {
        Box::new(Self { id: list.id, first: list.numbers.start, new: list.numbers.end, changed: BTreeSet::new() })
    }
}

impl<T> StateList<T> {
    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entry at a position, counted from the front.
    pub fn get(&self, position: usize) -> Option<&T> {
        self.entries.get(position)
    }

    /// The entry at a position, which the next checkpoint then stores again.
    pub fn get_mut(&mut self, position: usize) -> Option<&mut T> {
        let entry = self.entries.get_mut(position)?;
        if let Some(stored) = self.stored.get_mut()
            && stored.first + (position as u64) < stored.new
        {
            stored.changed.insert(stored.first + position as u64);
        }
        Some(entry)
    }

    /// The oldest entry.
    pub fn front(&self) -> Option<&T> {
        self.entries.front()
    }

    /// The newest entry.
    pub fn back(&self) -> Option<&T> {
        self.entries.back()
    }

    /// The entries, from the front.
    pub fn iter(&self) -> vec_deque::Iter<'_, T> {
        self.entries.iter()
    }

    /// Adds an entry at the back.
    #[inline]
    pub fn push(&mut self, entry: T) {
        self.entries.push_back(entry);
    }

    /// Removes the oldest entry.
    pub fn pop_front(&mut self) -> Option<T> {
        let entry = self.entries.pop_front()?;
        if let Some(stored) = self.stored.get_mut() {
            stored.first += 1;
        }
        Some(entry)
    }

    /// Removes the newest entry.
    pub fn pop_back(&mut self) -> Option<T> {
        let entry = self.entries.pop_back()?;
        self.rewrite_from(self.len());
        Some(entry)
    }

    /// Keeps the entries for which `keep` is true. Those behind the first to go are stored again.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        let (mut unmoved, mut any_gone) = (0, false);
        self.entries.retain(|entry| {
            let stays = keep(entry);
            any_gone |= !stays;
            unmoved += usize::from(!any_gone);
            stays
        });
        self.rewrite_from(unmoved);
    }

    /// Removes every entry.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    fn rewrite_from(&mut self, position: usize) {
        if let Some(stored) = self.stored.get_mut() {
            stored.new = stored.new.min(stored.first + position as u64);
        }
    }
}

/// Not from `fastrand`, which a user's function on the same thread may have seeded.
fn fresh_id() -> u64 {
    RandomState::new().hash_one(())
}

impl<T: Serialize> StateList<T> {
    fn save(&self, saving: &mut Saving) -> Option<Result<Reference>> {
        let known = self.stored.take().filter(|stored| saving.knows(stored.id));
        // A reference on the disk says that checkpoints have the list.
        if saving.whole && known.is_none() {
            return None;
        }
        let Stored { id, first, new, changed } =
            *known.unwrap_or_else(|| Stored::matching(&Reference { id: fresh_id(), numbers: 0..0 }));
        let list = Reference { id, numbers: first..first + self.len() as u64 };
        let new = if saving.whole { first } else { new.max(first) };
        let numbers = changed.range(first..new).copied().chain(new..list.numbers.end);
        let saved = saving.put(&list, numbers.map(|number| (number, &self.entries[(number - first) as usize])));
        self.stored.replace(Some(Stored::matching(&list)));
        Some(saved.map(|()| list))
    }
}

impl<T: Serialize> Serialize for StateList<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.len() > SHORT).then(|| Saving::with(|saving| self.save(saving))?).flatten() {
            Some(list) => serializer.serialize_bytes(&list.map_err(ser::Error::custom)?.to_bytes()),
            None => serializer.collect_seq(&self.entries),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for StateList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm(PhantomData))
    }
}

struct EitherForm<T>(PhantomData<T>);

impl<'de, T: DeserializeOwned> Visitor<'de> for EitherForm<T> {
    type Value = StateList<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| entries.next_element().transpose()).collect()
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        let list = Reference::from_bytes(bytes).ok_or_else(|| E::invalid_type(de::Unexpected::Bytes(bytes), &self))?;
        Ok(StateList { entries: list.load().map_err(E::custom)?.into(), stored: Some(Stored::matching(&list)).into() })
    }
}

impl<T> Default for StateList<T> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl<T> FromIterator<T> for StateList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        Self { entries: entries.into_iter().collect(), stored: RefCell::default() }
    }
}

impl<T> Extend<T> for StateList<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, entries: I) {
        self.entries.extend(entries);
    }
}

impl<T> IntoIterator for StateList<T> {
    type Item = T;
    type IntoIter = vec_deque::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a StateList<T> {
    type Item = &'a T;
    type IntoIter = vec_deque::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Clone> Clone for StateList<T> {
    fn clone(&self) -> Self {
        self.iter().cloned().collect()
    }
}

impl<T: PartialEq> PartialEq for StateList<T> {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

impl<T: fmt::Debug> fmt::Debug for StateList<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.fmt(f)
    }
}
