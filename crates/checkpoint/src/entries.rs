//! A step's live entries, for a tool that prints them.

use std::collections::BTreeMap;

use sluiceway_connector::{Error, Result};

use crate::kept::{self, Kept};
use crate::manifest::Checkpoint;
use crate::{Entry, Location, StepSummary};

/// About so much of a table is in memory at a time. Its unsorted runs are read again for each such slice.
const SLICE_BYTES: u64 = 64 << 20;

/// The top byte of a hash is its key group.
const GROUP_SHIFT: u32 = 56;

type Visit<'a> = &'a mut dyn FnMut(&StepSummary, &[Entry<'_>]) -> Result<()>;

impl Location {
    /// Visits a step's entries in the newest checkpoint or a kept one. Those of one key group come together.
    pub fn entries(&self, kept: Option<&str>, step: &str, visit: Visit<'_>) -> Result<StepSummary> {
        let (store, Checkpoint { manifest, .. }) = match kept.map(|name| Kept::at(&self.store, name)).transpose()? {
            Some(kept) => (kept.store.clone(), kept.require()?),
            None => (
                self.store.clone(),
                Checkpoint::newest(&self.store)?.ok_or_else(|| kept::no_checkpoint(&self.store))?.1,
            ),
        };
        let Some(stored) = manifest.steps.get(step) else {
            let names = Vec::from_iter(manifest.steps.keys().map(|name| format!("`{name}`"))).join(", ");
            return Err(Error::lasting(format_args!("the checkpoint has no step `{step}`; it has {names}")));
        };
        let (summary, slices) = (StepSummary::of(step, stored), stored.bytes().div_ceil(SLICE_BYTES).clamp(1, 256));
        let first_hash = |slice: u64| (slice * 256 / slices) << GROUP_SHIFT;
        for (table, slice) in stored.tables.values().flat_map(|table| (0..slices).map(move |slice| (table, slice))) {
            let mut newest = BTreeMap::new();
            let replayed =
                table.replay(&store, first_hash(slice)..=first_hash(slice + 1).wrapping_sub(1), &mut |entry| {
                    newest.insert((entry.hash, entry.key.to_vec()), (entry.expires, entry.value.map(<[u8]>::to_vec)));
                    Ok(())
                });
            replayed.map_err(|error| match Checkpoint::newest(&self.store) {
                Ok(Some((_, now))) if kept.is_none() && now.manifest.number != manifest.number => {
                    Error::lasting("the job has moved on meanwhile; keep a checkpoint, and read that")
                }
                _ => error,
            })?;
            let live = newest.iter().filter(|(_, (_, value))| value.is_some());
            let live = live.map(|((hash, key), (expires, value))| Entry {
                hash: *hash,
                expires: *expires,
                key,
                value: value.as_deref(),
            });
            Vec::from_iter(live)
                .chunk_by(|a, b| a.hash >> GROUP_SHIFT == b.hash >> GROUP_SHIFT)
                .try_for_each(|entries| visit(&summary, entries))?;
        }
        Ok(summary)
    }
}
