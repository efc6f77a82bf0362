//! A step's access to checkpoints and to the disk.

use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_checkpoint::{Restored, Segment, StepSnapshot, TableChanges};
use sluiceway_connector::{Error, Result, Timestamp, codec};

use super::key::{self, KEY_GROUPS};
use super::spill::{Account, Disk, Scratch, Spool};
use super::{Changes, Table, changes};
use crate::runtime::round::Turn;
use crate::runtime::snapshot;
use crate::runtime::worker::Site;

/// What is known of a step's table from round to round.
#[derive(Default)]
pub(crate) struct Keeping {
    account: Account,
    /// What it saved before spilling, for the next checkpoint.
    changes: Option<Changes>,
    has_spilled: bool,
}

const TABLE: &str = "state";

/// Each step has one table, and one small value that is the same on every worker.
impl Site {
    pub(crate) fn restore_value<V: Serialize + DeserializeOwned>(&self) -> Result<Option<V>> {
        let Some(restored) = self.restored() else { return Ok(None) };
        let stored = snapshot::stored(&restored, &self.description().role).filter(|stored| !stored.value.is_empty());
        stored.map(|stored| codec::decode_whole(&stored.value)).transpose().map_err(|error| self.unfit(&error))
    }

    /// Fills the table with this worker's share of the checkpoint being restored.
    ///
    /// It goes by key group. A group is then whole before any of it spills, and the disk is never searched.
    pub(crate) fn restore_table(&self, table: &mut dyn Table) -> Result<()> {
        let is_stored = |restored: &Restored| snapshot::stored(restored, &self.description().role).is_some();
        let Some(restored) = self.restored().filter(|restored| is_stored(restored)) else { return Ok(()) };
        for group in self.entries_by_group(&restored)?.into_iter().filter(|group| !group.is_empty()) {
            group.replay(&mut |entry| table.restore(entry).map_err(|error| self.unfit(&error)))?;
            table.finish_restoring().map_err(|error| self.unfit(&error))?;
            self.keep_within_budget(table)?;
        }
        Ok(())
    }

    fn entries_by_group(&self, restored: &Restored) -> Result<Vec<Segment>> {
        let mut groups: Vec<_> = (0..KEY_GROUPS).map(|_| Segment::default()).collect();
        let (mut spool, mut held) = (Spool::new(self.scratch()), 0);
        restored.replay(self.name(), TABLE, key::owned_hashes(self.worker(), self.workers()), &mut |entry| {
            groups[usize::from(key::group(entry.hash))].push(entry);
            held += changes::size(&entry);
            // Nothing else is in transit yet.
            if held > 4 * self.ledger().budget.transit {
                held = 0;
                groups.iter_mut().try_for_each(|group| spool.park(group))?;
            }
            Ok(())
        })?;
        Ok(groups)
    }

    /// Saves the value, if the round takes a checkpoint.
    pub(crate) fn save_value(&self, turn: &Turn, value: &impl Serialize) -> Result<()> {
        if turn.round.saves_state() && self.worker() == 0 {
            let value = codec::encode(value).map_err(|error| self.unsaved(&error))?;
            turn.report().snapshots.entry(self.name().to_owned()).or_default().value = value;
        }
        Ok(())
    }

    /// Ends the table's round: saves its changes if the round takes a checkpoint, and spills it if it is too large.
    ///
    /// Entries that expire by `watermark` need no deletion.
    pub(crate) fn save_table(&self, turn: &Turn, table: &mut dyn Table, watermark: Timestamp) -> Result<()> {
        if turn.round.saves_state() {
            let (changes, live) = self.changes_of(table)?;
            let segments = vec![changes.into_segment()];
            let changes = TableChanges { segments, live, expired_through: watermark.millis() };
            let mut report = turn.report();
            let snapshot: &mut StepSnapshot = report.snapshots.entry(self.name().to_owned()).or_default();
            snapshot.tables.insert(TABLE.to_owned(), changes);
        }
        if turn.round.last.is_none() {
            self.keep_within_budget(table)?;
        }
        self.meter().inspect(|meter| meter.state_takes(self.step, self.keeping.borrow().account.bytes()));
        Ok(())
    }

    /// All since the last checkpoint, and how many entries the table has.
    fn changes_of(&self, table: &mut dyn Table) -> Result<(Changes, u64)> {
        let earlier = self.keeping.borrow_mut().changes.take();
        let mut changes =
            earlier.unwrap_or_else(|| Changes::new(Spool::new(self.scratch()), self.ledger().budget.transit));
        let live = table.save(&mut changes).map_err(|error| self.unsaved(&error))?;
        changes.check().map(|()| (changes, live))
    }

    fn keep_within_budget(&self, table: &mut dyn Table) -> Result<()> {
        if !self.keeping.borrow_mut().account.is_overdrawn(self.ledger(), table) {
            return Ok(());
        }
        let has_checkpoints = self.settings().checkpoints.is_some();
        let changes = has_checkpoints.then(|| self.changes_of(table)).transpose()?.map(|(changes, _)| changes);
        let Keeping { account, changes: kept, has_spilled } = &mut *self.keeping.borrow_mut();
        let (name, scratch, item_bytes) = (self.name(), self.scratch(), account.item_bytes());
        if !std::mem::replace(has_spilled, true) && self.worker() == 0 {
            tracing::info!("the state of `{name}` has outgrown --memory, and spills to {}", scratch.root.display());
        }
        tracing::debug!(items = table.items(), item_bytes, "`{name}` spills");
        let hashes = key::owned_hashes(self.worker(), self.workers());
        table.spill(&Disk { ledger: Rc::clone(self.ledger()), scratch, hashes, has_checkpoints, item_bytes })?;
        account.has_spilled(self.ledger());
        *kept = changes;
        Ok(())
    }

    fn scratch(&self) -> Scratch {
        Scratch::new(self.settings(), self.name())
    }

    fn unfit(&self, cause: &Error) -> Error {
        let name = self.name();
        Error::lasting(format_args!(
            "the state of `{name}` no longer fits its types: {cause}; change them back (new fields must be optional), \
             or give the step a new name and pass --drop-state '{name}'"
        ))
    }

    fn unsaved(&self, cause: &Error) -> Error {
        self.scratch().unwritable(cause)
    }
}
