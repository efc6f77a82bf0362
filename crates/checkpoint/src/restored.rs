use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_bytes::{ByteBuf, Bytes};
use sluiceway_connector::{Error, ErrorKind, Result};

use crate::epoch::Epoch;
use crate::manifest::Manifest;
use crate::store::{IfAbsent, Store};
use crate::{Entry, StoredStep};

/// A complete checkpoint, to start from.
///
/// Clean-up spares its objects for as long as it exists, so drop it once the state is read.
pub struct Restored {
    pub(crate) manifest: Manifest,
    pub(crate) epoch: Arc<Epoch>,
}

impl Restored {
    /// What another process needs to [`open`](Self::open) it. Keep this one until that has read its state.
    pub fn describe(&self) -> Result<Vec<u8>> {
        rmp_serde::to_vec(&(&self.manifest, self.epoch.number, Bytes::new(&self.epoch.token))).map_err(Error::lasting)
    }

    /// The checkpoint that another process has described, in the same location. This never writes.
    pub fn open(location: &str, description: &[u8]) -> Result<Self> {
        let (manifest, number, token): (_, _, ByteBuf) = rmp_serde::from_slice(description).map_err(Error::lasting)?;
        let store = Store::open(location, IfAbsent::Fail);
        match store.and_then(|store| Epoch::held_elsewhere(store, number, token.into_vec().into())) {
            Ok(epoch) => Ok(Self { manifest, epoch: Arc::new(epoch) }),
            Err(away) if away.kind() == ErrorKind::Passing => Err(away),
            Err(error) => Err(Error::lasting(format_args!("{error}; every process must see the same checkpoints"))),
        }
    }

    /// The number of the checkpoint.
    pub fn number(&self) -> u64 {
        self.manifest.number
    }

    /// Whether the job had ended.
    pub fn finished(&self) -> bool {
        self.manifest.finished
    }

    /// Its steps, by name.
    pub fn steps(&self) -> impl Iterator<Item = (&str, &StoredStep)> {
        self.manifest.steps.iter().map(|(name, step)| (name.as_str(), step))
    }

    /// The step of that name.
    pub fn step(&self, name: &str) -> Option<&StoredStep> {
        self.manifest.steps.get(name)
    }

    /// Visits a table's entries that have not expired and whose hash is in the range, holding one block at a time.
    ///
    /// Each key's entries come oldest first, deletions among them. Different keys come in no particular order.
    /// A table that the checkpoint does not have is empty.
    pub fn replay(
        &self,
        step: &str,
        table: &str,
        hashes: RangeInclusive<u64>,
        visit: &mut dyn FnMut(Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(table) = self.step(step).and_then(|step| step.tables.get(table)) else { return Ok(()) };
        table.replay(&self.epoch.store, hashes, visit).map_err(|error| self.epoch.explain(error))
    }
}

impl fmt::Debug for Restored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Restored").field("number", &self.number()).finish_non_exhaustive()
    }
}
