//! Panes on the disk.
//!
//! Most panes are complete when they spill, and are next read when their window closes. So a pane spills to
//! pages, which are cheap. A record that comes after all brings its page back, and from then on the pane spills to rows
//! of the store, which come back one at a time.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use sluiceway_connector::{Result, codec};

use super::{Pane, PaneTable, Span};
use crate::state::map::{KeyMap, Slot};
use crate::state::spill::{Bucket, Disk, Page, Row, Spool, Store, pairs};
use crate::{Data, Key};

/// However small the budget, a slice of a window may have this many entries.
const LEAST_ROOM: usize = 16;

/// A table's side of the disk.
pub(super) struct Spilled {
    spool: Spool,
    /// By pane and hash. A hash that is in memory too is newer there.
    store: Option<Box<Store>>,
    /// How many entries of the store belong to panes that have not left.
    stored: usize,
    /// The last window that has fired.
    fired: i64,
    /// How many entries of a window may be in memory together.
    room: usize,
    hashes: RangeInclusive<u64>,
}

/// A pane's side of the disk.
#[derive(Default)]
pub(super) struct Away {
    /// How many entries are not in memory.
    pub(super) entries: usize,
    /// By last hash, each with its first. No hash between those is in memory or in the store.
    pages: BTreeMap<u64, (u64, Page)>,
    /// How many entries those have.
    paged: usize,
    /// How many entries the store has, whether or not they have come back.
    stored: usize,
    /// Whether a record has come for it since it first spilled.
    is_revisited: bool,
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

fn read_row<K: Key, A: Data>(store: &Store, hash: u64, bucket: &[u8], map: &mut KeyMap<K, A>) -> Result<()> {
    for (key, state) in pairs(bucket) {
        let entry = codec::decode(key).and_then(|key| Ok((key, codec::decode(state)?)));
        let (key, state) = entry.map_err(|cause| store.scratch().unreadable(cause))?;
        map.push(hash, key, state);
    }
    Ok(())
}

fn read_page<K: Key, A: Data>(page: &Page, hashes: &RangeInclusive<u64>, map: &mut KeyMap<K, A>) -> Result<()> {
    for (hash, key, state) in page.items::<(u64, K, A)>()?.into_iter().filter(|(hash, ..)| hashes.contains(hash)) {
        map.push(hash, key, state);
    }
    Ok(())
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

impl Away {
    fn write_pages<K: Key, A: Data>(&mut self, map: &KeyMap<K, A>, spool: &mut Spool, length: usize) -> Result<()> {
        let entry = |&(hash, position): &(u64, usize)| (hash, &map.slots()[position].key, &map.slots()[position].value);
        let mut rest = &map.by_hash()[..];
        while let Some(&(last, _)) = rest[..length.min(rest.len())].last() {
            let page;
            (page, rest) = rest.split_at(rest.partition_point(|&(hash, _)| hash <= last));
            self.pages.insert(last, (page[0].0, spool.put(&Vec::from_iter(page.iter().map(entry)))?));
        }
        self.paged += map.len();
        Ok(())
    }
}

impl Spilled {
    pub(super) fn has_left(&mut self, pane: &Away, window: i64) {
        (self.stored, self.fired) = (self.stored - pane.stored, window);
    }

    /// Adds a pane's entries in a range of hashes to `map`, which has those that are in memory.
    fn read<K: Key, A: Data>(
        &self,
        (span, away): (Span, &Away),
        hashes: &RangeInclusive<u64>,
        map: &mut KeyMap<K, A>,
    ) -> Result<()> {
        if let Some(store) = self.store.as_ref().filter(|_| away.entries > away.paged) {
            let [start, end] = [hashes.start(), hashes.end()].map(|&hash| row_key(span, hash));
            store.scan(&start[..]..=&end[..], &mut |key, bucket| {
                let hash = key.last_chunk().copied().map_or(0, u64::from_be_bytes);
                if !map.has_hash(hash) {
                    read_row(store, hash, bucket, map)?;
                }
                Ok(true)
            })?;
        }
        let mut pages = away.pages.range(hashes.start()..).take_while(|(_, (first, _))| first <= hashes.end());
        pages.try_for_each(|(_, (_, page))| read_page(page, hashes, map))
    }

    /// Ranges of hashes, in each of which so many entries have few enough to fit.
    fn slices(&self, entries: usize) -> Vec<RangeInclusive<u64>> {
        let (start, end) = self.hashes.clone().into_inner();
        // A slice is held twice: by pane, and as totals.
        let width = (end - start) / (2 * entries).div_ceil(self.room) as u64 + 1;
        let starts = std::iter::successors(Some(start), |from| from.checked_add(width).filter(|&from| from <= end));
        starts.map(|from| from..=from.saturating_add(width - 1)).collect()
    }
}

impl<K: Key, A: Data, E> PaneTable<K, A, E> {
    pub(crate) fn has_spilled(&self) -> bool {
        self.spilled.is_some()
    }

    pub(super) fn move_to(&mut self, disk: &Disk) -> Result<()> {
        let spilled = self.spilled.get_or_insert_with(|| {
            let (spool, hashes) = (Spool::new(disk.scratch.clone()), disk.hashes.clone());
            Spilled { spool, store: None, stored: 0, fired: i64::MIN, room: 0, hashes }
        });
        // A little more than its share, because slices are far slower and pages leave the cache unused.
        spilled.room = (disk.ledger.budget.tables / 4 * 5 / disk.item_bytes).max(LEAST_ROOM);
        // Every record of a round may bring back a page.
        let page_length = (spilled.room / 2048).clamp(4, 4096);
        let mut for_store = Vec::new();
        for (&span, Pane { map, changed, away }) in self.panes.iter_mut().filter(|(_, pane)| pane.map.len() > 0) {
            let map = std::mem::take(map);
            (*changed, away.entries) = (Default::default(), away.entries + map.len());
            if away.is_revisited {
                spilled.stored += away.entries - away.paged - away.stored;
                away.stored = away.entries - away.paged;
                for_store.push((span, map));
            } else {
                away.write_pages(&map, &mut spilled.spool, page_length)?;
            }
        }
        (self.items, self.spare) = Default::default();
        if for_store.is_empty() {
            return Ok(());
        }
        for_store.sort_unstable_by_key(|(span, _)| (span.last, span.first));
        let mut rows = for_store.into_iter().flat_map(|(span, map)| into_rows(span, map));
        Store::of(&mut spilled.store, disk, row_expiry)?.write(&mut rows)
    }

    /// Brings a pane's entries with this hash back from the disk.
    pub(crate) fn recall(&mut self, span: Span, hash: u64) -> Result<()> {
        let Some(Pane { map, away, .. }) = self.panes.get_mut(&span) else { return Ok(()) };
        if away.entries == 0 || map.has_hash(hash) {
            return Ok(());
        }
        away.is_revisited = true;
        let before = map.len();
        if let Some((&last, (first, page))) = away.pages.range(hash..).next().filter(|(_, (first, _))| *first <= hash) {
            read_page(page, &(*first..=last), map)?;
            away.pages.remove(&last);
            away.paged -= map.len() - before;
        } else if let Some(Spilled { store: Some(store), .. }) =
            self.spilled.as_ref().filter(|_| away.entries > away.paged)
            && let Some(bucket) = store.get(&row_key(span, hash))?
        {
            read_row(store, hash, bucket.as_ref(), map)?;
        }
        away.entries -= map.len() - before;
        self.items += map.len() - before;
        Ok(())
    }

    /// Brings the entered panes back from the disk. If they would not fit, it returns ranges of hashes that do.
    pub(crate) fn recall_entered(&mut self) -> Result<Option<Vec<RangeInclusive<u64>>>> {
        let Some(spilled) = &self.spilled else { return Ok(None) };
        for span in self.entered.iter().map(|&(last, first)| Span { first, last }) {
            let pane = self.panes.get_mut(&span).filter(|pane| pane.away.entries > 0);
            let Some(Pane { map, away, .. }) = pane else { continue };
            if self.entered_entries > spilled.room {
                return Ok(Some(spilled.slices(self.entered_entries)));
            }
            map.reserve(away.entries);
            spilled.read((span, away), &spilled.hashes, map)?;
            self.items += away.entries;
            *away = Away { stored: away.stored, is_revisited: away.stored > 0, ..Away::default() };
        }
        Ok(None)
    }

    /// A copy of the entered panes' entries in a range of hashes.
    pub(crate) fn slice(&self, hashes: &RangeInclusive<u64>) -> Result<PaneTable<K, A, ()>>
    where
        A: Clone,
    {
        let mut slice = PaneTable::new(());
        for span in self.entered() {
            let (pane, mut map) = (&self.panes[&span], KeyMap::default());
            for Slot { hash, key, value } in pane.map.slots().iter().filter(|slot| hashes.contains(&slot.hash)) {
                map.push(*hash, key.clone(), value.clone());
            }
            self.spilled.iter().try_for_each(|spilled| spilled.read((span, &pane.away), hashes, &mut map))?;
            slice.entered_entries += map.len();
            slice.entered.insert((span.last, span.first));
            slice.panes.insert(span, Pane::of(map));
        }
        Ok(slice)
    }

    /// Frees the store of the panes that have left.
    pub(crate) fn tend(&mut self) -> Result<()> {
        let Some(Spilled { store, stored, fired, .. }) = &mut self.spilled else { return Ok(()) };
        store.take_if(|_| *stored == 0);
        store.as_mut().map_or(Ok(()), |store| store.tend(*stored, *fired))
    }
}
