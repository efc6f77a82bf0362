//! When a table must move to the disk.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::store::Caches;
use super::{Budget, Scale};
use crate::Settings;
use crate::state::Table;

/// What it may cost to weigh one value: in the cache, and in a large table's sample.
const STEP: [Duration; 2] = [Duration::from_nanos(10), Duration::from_nanos(100)];

/// What one worker's tables hold. Keys are spread evenly, so workers need not tell each other, and spill together.
pub(crate) struct Ledger {
    pub(crate) budget: Budget,
    bytes: Cell<usize>,
    /// How many tables hold anything.
    pub(super) holders: Cell<usize>,
    pub(super) caches: OnceCell<Caches>,
}

impl Ledger {
    pub(crate) fn new(settings: &Settings) -> Rc<Self> {
        let (bytes, holders, caches) = Default::default();
        Rc::new(Self { budget: Budget::of(settings), bytes, holders, caches })
    }
}

/// One table's line in the ledger.
#[derive(Default)]
pub(crate) struct Account {
    bytes: usize,
    /// What the last weighing found, from which later sizes are scaled.
    weighed_items: usize,
    item_bytes: usize,
    weigh_again: Option<Instant>,
    /// What came back in the round after the last spill. No spill can free that for long.
    working_set: usize,
}

impl Account {
    /// Enters the table's size, and says whether it must spill.
    pub(crate) fn is_overdrawn(&mut self, ledger: &Ledger, table: &dyn Table) -> bool {
        let (items, allowed) = (table.items(), ledger.budget.tables);
        if items > 0 && (items > 2 * self.weighed_items || self.weigh_again.is_none_or(|then| then <= Instant::now())) {
            let (started, mut scale) = (Instant::now(), Scale::of(items));
            table.weigh(&mut scale);
            let cost = started.elapsed().clamp(STEP[0] * scale.steps(), STEP[1] * scale.steps());
            (self.weighed_items, self.item_bytes) = (items, scale.bytes().div_ceil(items).max(1));
            // Values grow in place, but no faster than they are weighed. So with room to spare, that can be rare.
            let patience = (8 * allowed / (ledger.bytes.get() + scale.bytes()).max(1)).clamp(8, 512);
            self.weigh_again = Some(Instant::now() + cost.saturating_mul(patience as u32));
        }
        self.enter(ledger, items * self.item_bytes);
        self.working_set = self.working_set.min(self.bytes);
        ledger.bytes.get() > allowed
            && self.bytes > allowed / ledger.holders.get()
            && (allowed == 0 || self.bytes > self.working_set + self.working_set / 4)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// What an item takes on average.
    pub(crate) fn item_bytes(&self) -> usize {
        self.item_bytes
    }

    pub(crate) fn has_spilled(&mut self, ledger: &Ledger) {
        self.enter(ledger, 0);
        *self = Self { working_set: usize::MAX, ..Self::default() };
    }

    fn enter(&mut self, ledger: &Ledger, bytes: usize) {
        ledger.bytes.set(ledger.bytes.get() + bytes - self.bytes);
        ledger.holders.set(ledger.holders.get() + usize::from(bytes > 0) - usize::from(self.bytes > 0));
        self.bytes = bytes;
    }
}
