//! Partial aggregates, by the windows that they count in and then by key.

mod spilled;

use std::collections::BTreeSet;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Result, codec};

use self::spilled::{Away, Spilled};
use super::map::{KeyMap, Marks};
use super::spill::{Disk, Scale};
use super::{Changes, Table, check_key};
use crate::{Data, Key};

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

struct Pane<K, A> {
    map: KeyMap<K, A>,
    changed: Marks,
    away: Away,
}

impl<K, A> Pane<K, A> {
    fn of(map: KeyMap<K, A>) -> Self {
        Self { map, changed: Marks::default(), away: Away::default() }
    }

    fn len(&self) -> usize {
        self.map.len() + self.away.entries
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
            if let Some(Pane { mut map, away, .. }) = self.panes.remove(&Span { first, last }) {
                leaving(&map);
                self.entered_entries -= map.len() + away.entries;
                self.items -= map.len();
                self.spilled.iter_mut().for_each(|spilled| spilled.has_left(&away, window));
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
        self.move_to(disk)
    }
}
