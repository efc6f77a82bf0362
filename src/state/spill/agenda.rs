//! Items that wait on the disk for their time.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_connector::{Result, Timestamp};

use super::{Disk, Page, Spool};

/// Each spill is a sorted run of pages, and a page comes back when its first item is due. That merges the runs, with
/// one page of each in memory.
#[derive(Default)]
pub(crate) struct Agenda {
    spool: Option<Spool>,
    /// By first time and number, each with how many items it has.
    pages: BTreeMap<(Timestamp, u64), (Page, usize)>,
    written: u64,
    len: usize,
}

impl Agenda {
    /// Adds items, which are in the order of their times.
    pub(crate) fn put<T: Serialize>(&mut self, disk: &Disk, items: &[T], time: impl Fn(&T) -> Timestamp) -> Result<()> {
        let spool = self.spool.get_or_insert_with(|| Spool::new(disk.scratch.clone()));
        for items in items.chunks(Self::page_items(disk)) {
            self.pages.insert((time(&items[0]), self.written), (spool.put(items)?, items.len()));
            (self.written, self.len) = (self.written + 1, self.len + items.len());
        }
        Ok(())
    }

    /// So few that some hundreds of runs can be merged at once.
    pub(crate) fn page_items(disk: &Disk) -> usize {
        (disk.ledger.budget.tables / 512 / disk.item_bytes).clamp(4, 4096)
    }

    /// The next page with anything due by `limit`.
    pub(crate) fn take<T: DeserializeOwned>(&mut self, limit: Timestamp) -> Result<Option<Vec<T>>> {
        let Some(due) = self.pages.first_entry().filter(|page| page.key().0 <= limit) else { return Ok(None) };
        let (page, items) = due.remove();
        self.len -= items;
        page.items().map(Some)
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The earlier of its first time and another.
    pub(crate) fn earliest(&self, other: Option<Timestamp>) -> Option<Timestamp> {
        self.pages.keys().next().map(|&(time, _)| time).into_iter().chain(other).min()
    }

    /// The time by which about `budget` items have come back, or `limit` if that is sooner.
    pub(crate) fn affordable(&self, limit: Timestamp, budget: usize) -> Timestamp {
        let mut due = 0;
        let over_budget = self.pages.range(..=(limit, u64::MAX)).find(|(_, (_, items))| {
            due += items;
            due >= budget
        });
        over_budget.map_or(limit, |(&(time, _), _)| time)
    }
}
