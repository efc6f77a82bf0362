//! A key's open windows or waiting records.

use std::collections::VecDeque;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A queue whose first item needs no allocation, as most keys have no more than one.
pub(crate) struct Queue<T> {
    /// Absent only if the queue is empty.
    first: Option<T>,
    rest: VecDeque<T>,
}

impl<T> Queue<T> {
    #[inline]
    pub(crate) fn front(&self) -> Option<&T> {
        self.first.as_ref()
    }

    #[inline]
    pub(crate) fn back(&self) -> Option<&T> {
        self.rest.back().or(self.front())
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        if index == 0 { self.first.as_mut() } else { self.rest.get_mut(index - 1) }
    }

    /// The items from `index` on, which must be no more than the length.
    #[inline]
    pub(crate) fn iter_from(&mut self, index: usize) -> impl Iterator<Item = &mut T> {
        self.first.as_mut().filter(|_| index == 0).into_iter().chain(self.rest.range_mut(index.saturating_sub(1)..))
    }

    /// See [`slice::partition_point`].
    #[inline]
    pub(crate) fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        if self.first.as_ref().is_some_and(&is_before) { 1 + self.rest.partition_point(is_before) } else { 0 }
    }

    #[inline]
    pub(crate) fn push_back(&mut self, item: T) {
        if self.first.is_none() { self.first = Some(item) } else { self.rest.push_back(item) }
    }

    #[inline]
    pub(crate) fn insert(&mut self, index: usize, item: T) {
        if index > 0 {
            self.rest.insert(index - 1, item);
        } else if let Some(second) = self.first.replace(item) {
            self.rest.push_front(second);
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, index: usize) -> Option<T> {
        if index > 0 { self.rest.remove(index - 1) } else { std::mem::replace(&mut self.first, self.rest.pop_front()) }
    }

    /// Removes the item at `index`, if there is one and `goes` accepts it.
    #[inline]
    pub(crate) fn remove_if(&mut self, index: usize, goes: impl FnOnce(&T) -> bool) -> Option<T> {
        if goes(self.get_mut(index)?) { self.remove(index) } else { None }
    }
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { first: None, rest: VecDeque::new() }
    }
}

impl<T: Serialize> Serialize for Queue<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.first.iter().chain(&self.rest))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Queue<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut rest = VecDeque::deserialize(deserializer)?;
        Ok(Self { first: rest.pop_front(), rest })
    }
}
