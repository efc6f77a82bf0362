//! The tables in which steps keep all their state.
//!
//! A table tracks what has changed since the last checkpoint, and stores each entry under the hash of its key. So a
//! checkpoint holds only changes, and any number of workers can each restore their own range of hashes.

pub(crate) mod bloom;
pub(crate) mod collections;
pub(crate) mod key;
pub(crate) mod keyed;
mod log;
pub(crate) mod map;
pub(crate) mod outline;
pub(crate) mod panes;
pub(crate) mod queue;
pub(crate) mod seen;
pub(crate) mod time_queue;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_checkpoint::{Entry, Segment, StepSnapshot, TableChanges};
use sluiceway_connector::{Error, Result, Timestamp, codec};

use crate::runtime::round::Turn;
use crate::runtime::snapshot;
use crate::runtime::worker::Site;

/// The expiry of an entry that stays until it is deleted.
pub(crate) const NEVER: i64 = i64::MAX;

pub(crate) trait Table {
    /// Takes in an entry of the checkpoint being restored. Later entries of a key replace earlier ones.
    fn restore(&mut self, entry: Entry<'_>) -> Result<()>;

    /// Every entry has been taken in.
    fn finish_restoring(&mut self) -> Result<()> {
        Ok(())
    }

    /// Writes what has changed since it was last asked, and returns how many entries it holds.
    fn save(&mut self, changes: &mut Changes) -> Result<u64>;
}

/// A table's changes, as it writes them.
#[derive(Default)]
pub(crate) struct Changes {
    segment: Segment,
    buffer: Vec<u8>,
}

impl Changes {
    pub(crate) fn put(&mut self, hash: u64, expires: i64, key: &impl Serialize, value: &impl Serialize) -> Result<()> {
        self.buffer.clear();
        codec::encode_into(key, &mut self.buffer)?;
        let key_length = self.buffer.len();
        codec::encode_into(value, &mut self.buffer)?;
        let (key, value) = self.buffer.split_at(key_length);
        self.segment.push(Entry { hash, expires, key, value: Some(value) });
        Ok(())
    }

    pub(crate) fn delete(&mut self, hash: u64, key: &impl Serialize) -> Result<()> {
        self.buffer.clear();
        codec::encode_into(key, &mut self.buffer)?;
        self.segment.push(Entry { hash, expires: NEVER, key: &self.buffer, value: None });
        Ok(())
    }

    #[inline]
    pub(crate) fn put_encoded(&mut self, entry: Entry<'_>) {
        self.segment.push(entry);
    }
}

/// A stored key, which must still hash as it did, or it would never be found again.
pub(crate) fn check_key<K: Serialize>(key: K, stored_hash: u64) -> Result<K> {
    if key::hash(&key) == stored_hash { Ok(key) } else { Err(Error::lasting("its key has another type")) }
}

const TABLE: &str = "state";

/// A step's access to checkpoints. Each has one table, and one small value that is the same on every worker.
impl Site {
    pub(crate) fn restore_value<V: Serialize + DeserializeOwned>(&self) -> Result<Option<V>> {
        let Some(restored) = self.restored() else { return Ok(None) };
        let stored = snapshot::stored(&restored, &self.description().role).filter(|stored| !stored.value.is_empty());
        stored.map(|stored| codec::decode_whole(&stored.value)).transpose().map_err(|error| self.unfit(&error))
    }

    /// Fills the table with this worker's share of the checkpoint being restored.
    pub(crate) fn restore_table(&self, table: &mut impl Table) -> Result<()> {
        match self.restored() {
            Some(restored) if snapshot::stored(&restored, &self.description().role).is_some() => {
                let hashes = key::owned_hashes(self.worker(), self.workers());
                restored.replay(self.name(), TABLE, hashes, &mut |entry| {
                    table.restore(entry).map_err(|error| self.unfit(&error))
                })?;
                table.finish_restoring().map_err(|error| self.unfit(&error))
            }
            _ => Ok(()),
        }
    }

    /// Saves the value, if the round takes a checkpoint.
    pub(crate) fn save_value(&self, turn: &Turn, value: &impl Serialize) -> Result<()> {
        if turn.round.saves_state() && self.worker() == 0 {
            let value = codec::encode(value).map_err(|error| self.unsaved(&error))?;
            turn.report().snapshots.entry(self.name().to_owned()).or_default().value = value;
        }
        Ok(())
    }

    /// Saves the table's changes, if the round takes a checkpoint. Entries that expire by `watermark` need no deletion.
    pub(crate) fn save_table(&self, turn: &Turn, table: &mut impl Table, watermark: Timestamp) -> Result<()> {
        if turn.round.saves_state() {
            let mut changes = Changes::default();
            let live = table.save(&mut changes).map_err(|error| self.unsaved(&error))?;
            let changes = TableChanges { segments: vec![changes.segment], live, expired_through: watermark.millis() };
            let mut report = turn.report();
            let snapshot: &mut StepSnapshot = report.snapshots.entry(self.name().to_owned()).or_default();
            snapshot.tables.insert(TABLE.to_owned(), changes);
        }
        Ok(())
    }

    fn unfit(&self, cause: &Error) -> Error {
        let name = self.name();
        Error::lasting(format_args!(
            "the state of `{name}` no longer fits its types: {cause}; change them back (new fields must be optional), \
             or give the step a new name and pass --drop-state '{name}'"
        ))
    }

    fn unsaved(&self, cause: &Error) -> Error {
        Error::lasting(format_args!("the state of `{}` cannot be saved: {cause}", self.name()))
    }
}
