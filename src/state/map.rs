//! The hash map under every keyed table.

use hashbrown::HashTable;
use serde::Serialize;

use super::key::spread;
use super::spill::Scale;

/// How many keys ahead to [`prefetch`](KeyMap::prefetch), so that a slot has arrived by its turn.
pub(crate) const LOOKAHEAD: usize = 16;

/// A map whose keys come with their hashes, and whose entries lie side by side so that scanning them is quick.
pub(crate) struct KeyMap<K, V> {
    index: HashTable<u32>,
    slots: Vec<Slot<K, V>>,
}

pub(crate) struct Slot<K, V> {
    pub(crate) hash: u64,
    pub(crate) key: K,
    pub(crate) value: V,
}

impl<K, V> KeyMap<K, V> {
    #[inline]
    pub(crate) fn slots(&self) -> &[Slot<K, V>] {
        &self.slots
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub(crate) fn at(&mut self, position: usize) -> (&K, &mut V) {
        let slot = &mut self.slots[position];
        (&slot.key, &mut slot.value)
    }

    /// The position of the slot with this hash that `is_it` accepts.
    #[inline]
    pub(crate) fn find(&self, hash: u64, is_it: impl Fn(&Slot<K, V>) -> bool) -> Option<usize> {
        let matches = |&position: &u32| {
            let slot = &self.slots[position as usize];
            slot.hash == hash && is_it(slot)
        };
        self.index.find(spread(hash), matches).map(|&position| position as usize)
    }

    /// Whether any key has this hash.
    pub(crate) fn has_hash(&self, hash: u64) -> bool {
        self.find(hash, |_| true).is_some()
    }

    /// Every slot's hash and position, in order.
    pub(super) fn by_hash(&self) -> Vec<(u64, usize)> {
        let mut order: Vec<_> = self.slots.iter().map(|slot| slot.hash).zip(0..).collect();
        order.sort_unstable_by_key(|&(hash, _)| hash);
        order
    }

    /// Starts to load the slot that most likely has this hash, and does not wait for it.
    #[inline]
    pub(crate) fn prefetch(&self, hash: u64) {
        if let Some(&position) = self.index.find(spread(hash), |_| true) {
            self.prefetch_at(position as usize);
        }
    }

    #[inline]
    pub(crate) fn prefetch_at(&self, position: usize) {
        prefetch(&self.slots[position]);
    }

    /// Adds a key that is not there, and returns its position.
    #[inline]
    pub(crate) fn push(&mut self, hash: u64, key: K, value: V) -> usize {
        let Self { index, slots } = self;
        let position = u32::try_from(slots.len()).expect("a worker holds fewer than 2³² keys in one table");
        index.insert_unique(spread(hash), position, |&other| spread(slots[other as usize].hash));
        slots.push(Slot { hash, key, value });
        position as usize
    }

    /// Removes a slot, and moves the last one into its position.
    #[inline]
    pub(crate) fn swap_remove(&mut self, position: usize) -> Slot<K, V> {
        let removed = self.slots.swap_remove(position);
        if let Ok(entry) = self.index.find_entry(spread(removed.hash), |&other| other as usize == position) {
            entry.remove();
        }
        if let Some(moved) = self.slots.get(position)
            && let Some(index) = self.index.find_mut(spread(moved.hash), |&other| other as usize == self.slots.len())
        {
            *index = position as u32;
        }
        removed
    }

    /// Drops the slots that `keep` refuses. The rest stay in order.
    pub(crate) fn retain(&mut self, keep: impl FnMut(&mut Slot<K, V>) -> bool) {
        let before = self.slots.len();
        self.slots.retain_mut(keep);
        if self.slots.len() < before {
            let Self { index, slots } = self;
            slots.shrink_to(4 * slots.len());
            *index = HashTable::with_capacity(slots.len());
            for (slot, position) in slots.iter().zip(0..) {
                index.insert_unique(spread(slot.hash), position, |&other| spread(slots[other as usize].hash));
            }
        }
    }

    pub(crate) fn reserve(&mut self, more: usize) {
        self.index.reserve(more, |&other| spread(self.slots[other as usize].hash));
        self.slots.reserve_exact(more);
    }

    pub(crate) fn is_well_filled(&self) -> bool {
        self.slots.len() >= self.slots.capacity() / 4
    }

    pub(crate) fn clear(&mut self) {
        self.index.clear();
        self.slots.clear();
    }
}

impl<K: Serialize, V: Serialize> KeyMap<K, V> {
    pub(super) fn weigh(&self, scale: &mut Scale) {
        scale.add(self.index.allocation_size() + self.slots.capacity() * size_of::<Slot<K, V>>());
        scale.add_heap(&self.slots, |slot, heap| {
            heap.of(&slot.key);
            heap.of(&slot.value);
        });
    }
}

impl<K: PartialEq, V> KeyMap<K, V> {
    #[inline]
    pub(crate) fn position(&self, hash: u64, key: &K) -> Option<usize> {
        self.find(hash, |slot| slot.key == *key)
    }

    /// Adds each of another map's values to the same key's here.
    #[inline]
    pub(crate) fn merge_from<O>(&mut self, other: &KeyMap<K, O>, start: impl Fn(&O) -> V, merge: impl Fn(&mut V, &O))
    where
        K: Clone,
    {
        for Slot { hash, key, value } in &other.slots {
            match self.position(*hash, key) {
                Some(position) => merge(&mut self.slots[position].value, value),
                None => drop(self.push(*hash, key.clone(), start(value))),
            }
        }
    }

    /// Sets a key's value, and returns its position.
    pub(crate) fn insert(&mut self, hash: u64, key: K, value: V) -> usize {
        match self.position(hash, &key) {
            Some(position) => {
                self.slots[position].value = value;
                position
            }
            None => self.push(hash, key, value),
        }
    }
}

impl<K, V> Default for KeyMap<K, V> {
    fn default() -> Self {
        Self { index: HashTable::new(), slots: Vec::new() }
    }
}

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "a plain read would wait for the memory")]
#[inline]
fn prefetch<T>(value: &T) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

    let size = size_of::<T>().min(256);
    for offset in (0..size).step_by(64).chain([size - 1]) {
        // SAFETY: every x86-64 processor has the instruction, and it accesses no memory as far as a program can tell.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast::<i8>().wrapping_add(offset)) }
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch<T>(_: &T) {}

/// A set of positions in a [`KeyMap`], at a bit each.
#[derive(Default)]
pub(crate) struct Marks(Vec<u64>);

impl Marks {
    #[inline]
    pub(crate) fn set(&mut self, position: usize) {
        if position / 64 >= self.0.len() {
            self.0.resize(position / 64 + 1, 0);
        }
        self.0[position / 64] |= 1 << (position % 64);
    }

    pub(crate) fn put(&mut self, position: usize, is_in: bool) {
        self.set(position);
        self.0[position / 64] ^= u64::from(!is_in) << (position % 64);
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub(crate) fn contains(&self, position: usize) -> bool {
        self.0.get(position / 64).is_some_and(|word| word >> (position % 64) & 1 == 1)
    }

    /// Takes the positions out, in order.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = usize> {
        self.0.drain(..).enumerate().flat_map(|(nth, word)| {
            let rest = std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)));
            rest.take_while(|&word| word != 0).map(move |word| nth * 64 + word.trailing_zeros() as usize)
        })
    }
}
