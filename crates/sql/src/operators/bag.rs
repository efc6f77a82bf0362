//! Rows in a key's state that can be found by their values.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use serde::{Deserialize, Serialize};
use sluiceway::StateList;

use crate::value::{Row, Value};

/// So few entries are quicker to go through than to index.
const FEW: usize = 8;

/// Rows, each with a `V`. A checkpoint stores only the entries that changed. Their order depends on nothing but the
/// calls, and a bag in which no row is ever looked for never pays for an index.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent, bound(deserialize = "V: serde::de::DeserializeOwned"))]
pub(crate) struct Bag<V> {
    entries: StateList<(Row, V)>,
    #[serde(skip)]
    index: Option<Box<Index>>,
}

#[derive(Clone, Default)]
struct Index {
    hasher: DefaultHashBuilder,
    /// Half of each row's hash, so that growing reads no row, and its position.
    positions: HashTable<(u32, u32)>,
    /// The integers that were last found alone in a row, each in the place that its low bits give. Streams repeat
    /// themselves, and this stays in the cache where the table and the rows do not.
    recent: Vec<Option<u32>>,
}

/// The most places that `recent` has, in a bag that is large enough to have any.
const RECENT: usize = 2048;

impl Index {
    #[inline]
    fn hash(&self, row: &Row) -> u32 {
        self.hasher.hash_one(row.bytes()) as u32
    }

    #[inline]
    fn add(&mut self, row: &Row, position: usize) {
        let hash = self.hash(row);
        self.positions.insert_unique(spread(hash), (hash, position as u32), |&(hash, _)| spread(hash));
    }

    fn forget(&mut self, row: &Row, position: usize) {
        self.recent = Vec::new();
        _ = self
            .positions
            .find_entry(spread(self.hash(row)), |entry| entry.1 == position as u32)
            .map(|entry| entry.remove());
    }
}

#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<V> Default for Bag<V> {
    fn default() -> Self {
        Self { entries: StateList::default(), index: None }
    }
}

impl<V> Bag<V> {
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &(Row, V)> + ExactSizeIterator {
        self.entries.iter()
    }

    #[inline]
    pub(crate) fn get(&self, position: usize) -> &(Row, V) {
        self.entries.get(position).expect("the position is in the bag")
    }

    #[inline]
    pub(crate) fn value_mut(&mut self, position: usize) -> &mut V {
        &mut self.entries.get_mut(position).expect("the position is in the bag").1
    }

    #[inline]
    pub(crate) fn position(&mut self, row: &Row) -> Option<usize> {
        if self.len() <= FEW {
            return self.entries.iter().position(|entry| entry.0 == *row);
        }
        let entries = &self.entries;
        let index = self.index.get_or_insert_with(|| {
            let mut index = Box::<Index>::default();
            entries.iter().enumerate().for_each(|(position, (row, _))| index.add(row, position));
            index
        });
        let hash = index.hash(row);
        let is_it =
            |entry: &(u32, u32)| entry.0 == hash && entries.get(entry.1 as usize).is_some_and(|it| it.0 == *row);
        index.positions.find(spread(hash), is_it).map(|entry| entry.1 as usize)
    }

    /// Whether a row holds this value and no other.
    #[inline]
    pub(crate) fn has_value(&mut self, value: Value<'_>) -> bool {
        let number = if let Value::Int(number) = value { u32::try_from(number).ok() } else { None };
        let place = number.map_or(0, |number| number as usize % RECENT);
        if number.is_some() && self.index.as_ref().is_some_and(|index| index.recent.get(place) == Some(&number)) {
            return true;
        }
        let is_there = self.position(&Row::of([value])).is_some();
        if let Some(index) = self.index.as_mut().filter(|index| is_there && index.positions.len() > RECENT) {
            index.recent.resize(RECENT, None);
            index.recent[place] = number;
        }
        is_there
    }

    /// The row must be new, if rows are ever looked for.
    #[inline]
    pub(crate) fn push(&mut self, row: Row, value: V) {
        self.index.iter_mut().for_each(|index| index.add(&row, self.entries.len()));
        self.entries.push((row, value));
    }

    /// The last entry takes its place.
    pub(crate) fn remove(&mut self, position: usize) {
        let Some(last) = self.entries.pop_back() else { return };
        let end = self.entries.len();
        self.index.iter_mut().for_each(|index| index.forget(&last.0, end));
        if let Some(gap) = self.entries.get_mut(position) {
            if let Some(index) = &mut self.index {
                index.forget(&gap.0, position);
                index.add(&last.0, position);
            }
            *gap = last;
        }
    }
}

impl Bag<i64> {
    /// Counts a row so many times more, or less. It says whether the row has thereby come or gone.
    #[inline]
    pub(crate) fn count(&mut self, row: &Row, times: i64) -> bool {
        match self.position(row) {
            Some(position) if self.get(position).1 + times > 0 => {
                *self.value_mut(position) += times;
                return false;
            }
            Some(position) => self.remove(position),
            None if times > 0 => self.push(row.clone(), times),
            None => return false,
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_large_bag_knows_its_values_as_a_set_does() {
        let (mut rng, mut bag, mut model) = (fastrand::Rng::with_seed(1), Bag::default(), BTreeMap::new());
        for step in 0..60_000 {
            let number = rng.i64(-9..4 * RECENT as i64) + (i64::from(step % 7 == 0) << 32);
            assert_eq!(bag.has_value(Value::Int(number)), model.contains_key(&number));
            if model.insert(number, ()).is_none() {
                bag.count(&Row::of([Value::Int(number)]), 1);
            } else if step % 1000 == 0 {
                bag.count(&Row::of([Value::Int(number)]), -1);
                model.remove(&number);
                assert!(!bag.has_value(Value::Int(number)));
            }
        }
    }

    #[test]
    fn counts_as_a_map_does() {
        let (mut rng, mut bag, mut model) = (fastrand::Rng::with_seed(1), Bag::default(), BTreeMap::new());
        for step in 0..20_000 {
            // The bag grows and shrinks past the size at which it is indexed.
            let (number, times) = (rng.i64(0..24), if rng.usize(..10) < 1 + step / 500 % 2 * 5 { 1 } else { -1 });
            let before = model.remove(&number).unwrap_or(0);
            model.extend((before + times > 0).then_some((number, before + times)));
            assert_eq!(bag.count(&Row::of([Value::Int(number)]), times), (before > 0) != (before + times > 0));
            assert_eq!(bag.iter().map(|(row, count)| (row.get(0).int(), *count)).collect::<BTreeMap<_, _>>(), model);
        }
    }
}
