use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeBounds;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::StateList;

/// A sorted map for a key's state, of which each checkpoint stores only the entries that changed.
///
/// Use it in place of a `BTreeMap` or `HashMap` that may grow large, anywhere in a
/// [`Process::State`](crate::Process::State). Elsewhere, and inside an entry of another, it serializes whole, as a
/// sequence of pairs.
#[derive(Clone)]
pub struct StateMap<K, V> {
    /// In no order, so that a change moves at most one other.
    entries: StateList<(K, V)>,
    positions: BTreeMap<K, usize>,
}

impl<K: Ord + Clone, V> StateMap<K, V> {
    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether it has this key.
    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.positions.contains_key(key)
    }

    /// A key's value.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(*self.positions.get(key)?).map(|(_, value)| value)
    }

    /// A key's value, which the next checkpoint then stores again.
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.entries.get_mut(*self.positions.get(key)?).map(|(_, value)| value)
    }

    /// [`get_mut`](Self::get_mut), after adding the default if the key is new.
    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        let position = *self.positions.entry(key).or_insert_with_key(|key| {
            self.entries.push((key.clone(), V::default()));
            self.entries.len() - 1
        });
        &mut self.entries.get_mut(position).expect("every position has its entry").1
    }

    /// Sets a key's value, and returns the one that it had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let position = *self.positions.entry(key.clone()).or_insert(self.entries.len());
        match self.entries.get_mut(position) {
            Some((_, old)) => return Some(std::mem::replace(old, value)),
            None => self.entries.push((key, value)),
        }
        None
    }

    /// Removes a key, and returns its value.
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let position = self.positions.remove(key)?;
        self.take(position).map(|(_, value)| value)
    }

    /// The entry with the least key.
    pub fn first(&self) -> Option<(&K, &V)> {
        self.iter().next()
    }

    /// Removes the entry with the least key.
    pub fn pop_first(&mut self) -> Option<(K, V)> {
        let (_, position) = self.positions.pop_first()?;
        self.take(position)
    }

    /// The entries, in the order of their keys.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.range(..)
    }

    /// The entries whose keys are in a range, in order.
    pub fn range(&self, keys: impl RangeBounds<K>) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.positions.range(keys).filter_map(|(key, &position)| Some((key, &self.entries.get(position)?.1)))
    }

    /// Keeps the entries for which `keep` is true.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        let gone: Vec<_> = self.iter().filter(|(key, value)| !keep(key, value)).map(|(key, _)| key.clone()).collect();
        gone.iter().for_each(|key| drop(self.remove(key)));
    }

    /// Removes every entry.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// Removes the entry at a position, and fills the gap with the last.
    fn take(&mut self, position: usize) -> Option<(K, V)> {
        let last = self.entries.pop_back()?;
        let Some(gap) = self.entries.get_mut(position) else { return Some(last) };
        *self.positions.get_mut(&last.0)? = position;
        Some(std::mem::replace(gap, last))
    }
}

impl<K, V> Default for StateMap<K, V> {
    fn default() -> Self {
        Self { entries: StateList::default(), positions: BTreeMap::new() }
    }
}

impl<K: Ord + Clone, V> FromIterator<(K, V)> for StateMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        entries.into_iter().for_each(|(key, value)| drop(map.insert(key, value)));
        map
    }
}

impl<K: Serialize, V: Serialize> Serialize for StateMap<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.entries.serialize(serializer)
    }
}

impl<'de, K: DeserializeOwned + Ord + Clone, V: DeserializeOwned> Deserialize<'de> for StateMap<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = StateList::<(K, V)>::deserialize(deserializer)?;
        let positions: BTreeMap<_, _> = entries.iter().map(|(key, _)| key.clone()).zip(0..).collect();
        if positions.len() < entries.len() {
            return Err(de::Error::custom("a map has one key twice"));
        }
        Ok(Self { entries, positions })
    }
}

impl<K: Ord + Clone, V: PartialEq> PartialEq for StateMap<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<K: Ord + Clone + fmt::Debug, V: fmt::Debug> fmt::Debug for StateMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
