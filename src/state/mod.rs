//! The tables in which steps keep all their state.
//!
//! A table tracks what has changed since the last checkpoint, and stores each entry under the hash of its key. So a
//! checkpoint holds only changes, and any number of workers can each restore their own range of hashes.
//! A table that outgrows its part of the memory [spills](spill).

pub(crate) mod bloom;
mod changes;
pub(crate) mod collections;
pub(crate) mod key;
pub(crate) mod keyed;
mod log;
pub(crate) mod map;
pub(crate) mod outline;
pub(crate) mod panes;
pub(crate) mod queue;
pub(crate) mod seen;
mod site;
pub(crate) mod spill;
pub(crate) mod time_queue;

use serde::Serialize;
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Error, Result};

pub(crate) use self::changes::Changes;
pub(crate) use self::site::Keeping;
use self::spill::{Disk, Scale};

/// The expiry of an entry that stays until it is deleted.
pub(crate) const NEVER: i64 = i64::MAX;

pub(crate) trait Table {
    /// Takes in an entry of the checkpoint being restored. Later entries of a key replace earlier ones.
    fn restore(&mut self, entry: Entry<'_>) -> Result<()>;

    /// Every entry of some key groups has been taken in. Other groups may follow, and the table may spill in between.
    fn finish_restoring(&mut self) -> Result<()> {
        Ok(())
    }

    /// Writes what has changed since it was last asked, and returns how many entries it holds.
    fn save(&mut self, changes: &mut Changes) -> Result<u64>;

    /// How many items it has in memory. It is asked in every round. A table of bounded size need not count.
    fn items(&self) -> usize {
        0
    }

    /// Adds up the memory of those items.
    fn weigh(&self, _scale: &mut Scale) {}

    /// Moves them to the disk. If the job takes checkpoints, it has just been saved.
    fn spill(&mut self, _disk: &Disk) -> Result<()> {
        Ok(())
    }
}

/// A stored key, which must still hash as it did, or it would never be found again.
pub(crate) fn check_key<K: Serialize>(key: K, stored_hash: u64) -> Result<K> {
    if key::hash(&key) == stored_hash { Ok(key) } else { Err(Error::lasting("its key has another type")) }
}
