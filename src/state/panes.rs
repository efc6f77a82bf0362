//! Partial aggregates, by the windows that they count in and then by key.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Result, codec};

use super::map::{KeyMap, Marks, Slot};
use super::spill::{Bucket, Disk, Row, Scale, Store, pairs};
use super::{Changes, Table, check_key};
use crate::{Data, Key};

/// However small the budget, a slice of a window may have this many entries.
const LEAST_ROOM: usize = 16;

/// A range of windows, by number. Records that count in exactly these share a pane.
///
/// This covers any slide, and a record that is late for its earlier windows simply has a shorter span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Span {
    pub(crate) first: i64,
    pub(crate) last: i64,
}

pub(crate) struct PaneTable<K, A, E> {
    panes: HashMap<Span, Pane<K, A>>,
    /// The panes whose first window has not fired. Only these still get records.
    waiting: BTreeSet<Span>,
    /// The others, as (last, first).
    entered: BTreeSet<(i64, i64)>,
    entered_entries: usize,
    /// The memory of the last pane to go, for the next to come.
    spare: KeyMap<K, A>,
    /// When a window, given by number, has fired.
    expiry: E,
    /// The entries in memory.
    items: usize,
    spilled: Option<Spilled>,
}

/// Entries on the disk, by pane and hash. A hash that is in memory too is newer there.
struct Spilled {
    store: Box<Store>,
    /// How many belong to panes that have not left.
    entries: usize,
    /// The last window that has fired.
    fired: i64,
    /// How many entries of a window may be in memory together.
    room: usize,
    hashes: RangeInclusive<u64>,
}

/// Panes are in the order in which they leave.
fn row_key(span: Span, hash: u64) -> [u8; 24] {
    let [last, first] = [span.last, span.first].map(|number| (number ^ i64::MIN).to_be_bytes());
    let mut key = [0; 24];
    key.copy_from_slice([last, first, hash.to_be_bytes()].as_flattened());
    key
}

fn row_expiry(key: &[u8], _: &[u8]) -> i64 {
    key.first_chunk().map_or(i64::MIN, |&last| i64::from_be_bytes(last) ^ i64::MIN)
}

struct Pane<K, A> {
    map: KeyMap<K, A>,
    changed: Marks,
    /// How many of its entries the store has, and how many of those only the store.
    spilled: usize,
    away: usize,
}

impl<K, A> Pane<K, A> {
    fn of(map: KeyMap<K, A>) -> Self {
        Self { map, changed: Marks::default(), spilled: 0, away: 0 }
    }

    fn len(&self) -> usize {
        self.map.len() + self.away
    }
}

impl<K, A, E> PaneTable<K, A, E> {
    pub(crate) fn new(expiry: E) -> Self {
        let (panes, waiting, entered, spare) = Default::default();
        Self { panes, waiting, entered, entered_entries: 0, spare, expiry, items: 0, spilled: None }
    }

    /// Adds an input to a key's entry, which must have been [recalled](Self::recall).
    #[inline]
    pub(crate) fn update<I>(
        &mut self,
        (span, hash, key): (Span, u64, K),
        input: I,
        start: impl Fn(I) -> A,
        add: impl Fn(&mut A, I),
    ) where
        K: Key,
    {
        let pane = self.pane(span);
        match pane.map.position(hash, &key) {
            Some(position) => {
                add(pane.map.at(position).1, input);
                pane.changed.set(position);
            }
            None => {
                pane.changed.set(pane.map.push(hash, key, start(input)));
                self.items += 1;
            }
        }
    }

    #[inline]
    fn pane(&mut self, span: Span) -> &mut Pane<K, A> {
        self.panes.entry(span).or_insert_with(|| {
            self.waiting.insert(span);
            Pane::of(std::mem::take(&mut self.spare))
        })
    }

    /// How many entries a pane has, in memory or not.
    pub(crate) fn len(&self, span: Span) -> usize {
        self.panes[&span].len()
    }

    /// Those in memory.
    pub(crate) fn get(&self, span: Span) -> &KeyMap<K, A> {
        &self.panes[&span].map
    }

    /// In order of their first windows.
    pub(crate) fn waiting(&self) -> impl Iterator<Item = Span> {
        self.waiting.iter().copied()
    }

    /// In order of their last windows, which is the order of time.
    pub(crate) fn entered(&self) -> impl DoubleEndedIterator<Item = Span> + ExactSizeIterator {
        self.entered.iter().map(|&(last, first)| Span { first, last })
    }

    pub(crate) fn entered_entries(&self) -> usize {
        self.entered_entries
    }

    /// The next pane that counts in `window` and has counted in none before.
    pub(crate) fn enter(&mut self, window: i64) -> Option<Span> {
        let span = self.waiting.first().copied().filter(|span| span.first <= window)?;
        self.waiting.pop_first();
        self.entered.insert((span.last, span.first));
        self.entered_entries += self.len(span);
        Some(span)
    }

    /// Removes the panes that count in no window after `window`, showing each first. It says whether there were any.
    pub(crate) fn leave(&mut self, window: i64, mut leaving: impl FnMut(&KeyMap<K, A>)) -> bool {
        let before = self.entered.len();
        while let Some(&(last, first)) = self.entered.first().filter(|&&(last, _)| last <= window) {
            self.entered.pop_first();
            if let Some(Pane { mut map, spilled, away, .. }) = self.panes.remove(&Span { first, last }) {
                leaving(&map);
                self.entered_entries -= map.len() + away;
                self.items -= map.len();
                if let Some(store) = &mut self.spilled {
                    (store.entries, store.fired) = (store.entries - spilled, window);
                }
                // A sparse pane would pass its memory on for ever.
                if map.is_well_filled() {
                    map.clear();
                    self.spare = map;
                }
            }
        }
        self.entered.len() < before
    }
}

fn decode_into<K: Key, A: Data>(map: &mut KeyMap<K, A>, store: &Store, hash: u64, bucket: &[u8]) -> Result<()> {
    for (key, state) in pairs(bucket) {
        let entry = codec::decode(key).and_then(|key| Ok((key, codec::decode(state)?)));
        let (key, state) = entry.map_err(|cause| store.scratch().unreadable(cause))?;
        map.push(hash, key, state);
    }
    Ok(())
}

impl Spilled {
    /// Adds a pane's entries in a range of hashes to `map`, apart from the hashes that it has.
    fn read<K: Key, A: Data>(&self, span: Span, hashes: &RangeInclusive<u64>, map: &mut KeyMap<K, A>) -> Result<()> {
        let [start, end] = [hashes.start(), hashes.end()].map(|&hash| row_key(span, hash));
        let is_alone = map.len() == 0;
        self.store.scan(&start[..]..=&end[..], &mut |key, bucket| {
            let hash = key.last_chunk().copied().map_or(0, u64::from_be_bytes);
            if is_alone || !map.has_hash(hash) {
                decode_into(map, &self.store, hash, bucket)?;
            }
            Ok(true)
        })
    }
}

impl<K: Key, A: Data + Clone, E> PaneTable<K, A, E> {
    pub(crate) fn has_spilled(&self) -> bool {
        self.spilled.is_some()
    }

    /// Brings a pane's entries with this hash back from the disk.
    pub(crate) fn recall(&mut self, span: Span, hash: u64) -> Result<()> {
        if let (Some(Spilled { store, .. }), Some(pane)) = (&self.spilled, self.panes.get_mut(&span))
            && pane.away > 0
            && !pane.map.has_hash(hash)
            && let Some(bucket) = store.get(&row_key(span, hash))?
        {
            let before = pane.map.len();
            decode_into(&mut pane.map, store, hash, bucket.as_ref())?;
            pane.away -= pane.map.len() - before;
            self.items += pane.map.len() - before;
        }
        Ok(())
    }

    /// Brings the entered panes back from the disk. If they would not fit, it returns ranges of hashes that do.
    pub(crate) fn recall_entered(&mut self) -> Result<Option<Vec<RangeInclusive<u64>>>> {
        let Some(spilled) = &self.spilled else { return Ok(None) };
        for &(last, first) in &self.entered {
            let span = Span { first, last };
            let Some(pane) = self.panes.get_mut(&span).filter(|pane| pane.away > 0) else { continue };
            if self.entered_entries > spilled.room {
                let (start, end) = spilled.hashes.clone().into_inner();
                let width = (end - start) / self.entered_entries.div_ceil(spilled.room) as u64 + 1;
                let starts =
                    std::iter::successors(Some(start), |from| from.checked_add(width).filter(|&from| from <= end));
                return Ok(Some(starts.map(|from| from..=from.saturating_add(width - 1)).collect()));
            }
            pane.map.reserve(pane.away);
            spilled.read(span, &spilled.hashes, &mut pane.map)?;
            self.items += std::mem::take(&mut pane.away);
        }
        Ok(None)
    }

    /// A copy of the entered panes' entries in a range of hashes.
    pub(crate) fn slice(&self, hashes: &RangeInclusive<u64>) -> Result<PaneTable<K, A, ()>> {
        let mut slice = PaneTable::new(());
        for span in self.entered() {
            let (pane, mut map) = (&self.panes[&span], KeyMap::default());
            for Slot { hash, key, value } in pane.map.slots().iter().filter(|slot| hashes.contains(&slot.hash)) {
                map.push(*hash, key.clone(), value.clone());
            }
            if let Some(spilled) = self.spilled.as_ref().filter(|_| pane.away > 0) {
                spilled.read(span, hashes, &mut map)?;
            }
            slice.entered_entries += map.len();
            slice.entered.insert((span.last, span.first));
            slice.panes.insert(span, Pane::of(map));
        }
        Ok(slice)
    }

    /// Frees the disk of the panes that have left.
    pub(crate) fn tend(&mut self) -> Result<()> {
        self.spilled.take_if(|spilled| spilled.entries == 0);
        self.spilled.as_mut().map_or(Ok(()), |spilled| spilled.store.tend(spilled.entries, spilled.fired))
    }
}

impl<K: Key, A: Data, E: Fn(i64) -> i64> Table for PaneTable<K, A, E> {
    fn restore(&mut self, entry: Entry<'_>) -> Result<()> {
        let (first, last, key) = codec::decode(entry.key)?;
        let (key, value) = (check_key(key, entry.hash)?, codec::decode_whole(entry.value.unwrap_or_default())?);
        let map = &mut self.pane(Span { first, last }).map;
        let before = map.len();
        self.items += usize::from(map.insert(entry.hash, key, value) == before);
        Ok(())
    }

    fn save(&mut self, changes: &mut Changes) -> Result<u64> {
        let mut live = 0;
        for (span, pane) in &mut self.panes {
            live += pane.len() as u64;
            let mut expires = None;
            for slot in pane.changed.drain().map(|position| &pane.map.slots()[position]) {
                let expires = *expires.get_or_insert_with(|| (self.expiry)(span.last));
                changes.put(slot.hash, expires, &(span.first, span.last, &slot.key), &slot.value)?;
            }
        }
        Ok(live)
    }

    fn items(&self) -> usize {
        self.items
    }

    fn weigh(&self, scale: &mut Scale) {
        self.panes.values().for_each(|pane| pane.map.weigh(scale));
        // A sliding window's totals are made of these, and may be as large.
        self.entered().filter(|span| span.first < span.last).for_each(|span| self.get(span).weigh(scale));
    }

    fn spill(&mut self, disk: &Disk) -> Result<()> {
        let (mut store, mut entries, fired) = match self.spilled.take() {
            Some(Spilled { store, entries, fired, .. }) => (Some(store), entries, fired),
            None => (None, 0, i64::MIN),
        };
        let mut panes: Vec<_> = self.panes.iter_mut().filter(|(_, pane)| pane.map.len() > 0).collect();
        panes.sort_unstable_by_key(|(span, _)| (span.last, span.first));
        let mut rows = panes.into_iter().flat_map(|(&span, pane)| {
            entries += pane.len() - pane.spilled;
            let emptied = Pane { spilled: pane.len(), away: pane.len(), ..Pane::of(KeyMap::default()) };
            into_rows(span, std::mem::replace(pane, emptied).map)
        });
        Store::of(&mut store, disk, row_expiry)?.write(&mut rows)?;
        let (room, hashes) = ((disk.ledger.budget.tables / 3 / disk.item_bytes).max(LEAST_ROOM), disk.hashes.clone());
        self.spilled = store.map(|store| Spilled { store, entries, fired, room, hashes });
        (self.items, self.spare) = Default::default();
        Ok(())
    }
}

fn into_rows<K: Key, A: Data>(span: Span, map: KeyMap<K, A>) -> impl Iterator<Item = Result<Row>> {
    let (mut order, mut bucket) = (map.by_hash().into_iter().peekable(), Bucket::default());
    std::iter::from_fn(move || {
        let &(hash, _) = order.peek()?;
        let encoded =
            std::iter::from_fn(|| order.next_if(|&(other, _)| other == hash)).try_for_each(|(_, position)| {
                let slot = &map.slots()[position];
                bucket.encode(&slot.key).and_then(|()| bucket.encode(&slot.value))
            });
        Some(encoded.map(|()| Row::new(&row_key(span, hash), &mut bucket)))
    })
}
