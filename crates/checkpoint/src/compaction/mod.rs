//! Merging runs beside commits. A commit never waits for a merge: it takes up those that have finished.

mod merge;
mod policy;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sluiceway_connector::{ErrorKind, Result};

use self::merge::Merge;
use crate::Restored;
use crate::host::{Host, Task};
use crate::manifest::Manifest;
use crate::state::{Block, Run, Table};
use crate::store::{DataId, WriteId};

/// Two, so that one long merge does not hold up every other table.
const AT_ONCE: usize = 2;

/// The merges under way, by step and table.
#[derive(Default)]
pub(crate) struct Compactions(BTreeMap<(String, String), Compaction>);

struct Compaction {
    write: WriteId,
    /// The numbers of the runs that it replaces.
    runs: RangeInclusive<u64>,
    inputs: BTreeSet<DataId>,
    /// The estimate of live entries, if it merges the whole table.
    live: Option<u64>,
    cancelled: Arc<AtomicBool>,
    task: Task<Vec<Block>>,
}

impl Compactions {
    /// Starts on the tables that need it most.
    pub(crate) fn start(&mut self, newest: &Restored, host: &dyn Host) -> Result<()> {
        let limits = host.limits();
        let mut due = Vec::new();
        for (step, stored) in newest.steps() {
            for (name, table) in &stored.tables {
                let first = policy::first_to_merge(table, &limits);
                due.extend(first.map(|first| ((step.to_owned(), name.clone()), table, first)));
            }
        }
        due.retain(|(key, ..)| !self.0.contains_key(key));
        due.sort_by_key(|(_, table, first)| Reverse(table.runs.len() - first));

        for (key, table, first) in due.into_iter().take(AT_ONCE - self.0.len()) {
            let inputs = table.runs[first..].to_vec();
            let merge = Merge {
                store: newest.epoch.store.clone(),
                write: newest.epoch.next_write(),
                limits,
                whole_table: first == 0,
                cancelled: Arc::default(),
            };
            let compaction = Compaction {
                write: merge.write,
                runs: inputs[0].number..=newest.number(),
                inputs: inputs.iter().flat_map(|run| &run.blocks).map(|block| block.object).collect(),
                live: merge.whole_table.then_some(table.live),
                cancelled: merge.cancelled.clone(),
                task: Task::spawn(host, move || merge.run(inputs))?,
            };
            self.0.insert(key, compaction);
        }
        Ok(())
    }

    /// Puts the results of finished merges in place of their inputs.
    pub(crate) fn install(&mut self, manifest: &mut Manifest) -> Result<()> {
        let mut outcome = Ok(());
        self.0.retain(|(step, table), compaction| {
            let Some(result) = compaction.task.poll() else { return true };
            match (result, manifest.steps.get_mut(step).and_then(|step| step.tables.get_mut(table))) {
                (Ok(blocks), Some(table)) => compaction.replace_inputs(table, blocks),
                (Ok(_), None) => {}
                (Err(error), _) if error.kind() == ErrorKind::Passing => tracing::warn!("{error}; compacting later"),
                (Err(error), _) => outcome = Err(error),
            }
            false
        });
        outcome
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = DataId> {
        self.0.values().flat_map(|compaction| compaction.inputs.iter().copied())
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = WriteId> {
        self.0.values().map(|compaction| compaction.write)
    }
}

impl Compaction {
    fn replace_inputs(&self, table: &mut Table, blocks: Vec<Block>) {
        let start = table.runs.partition_point(|run| run.number < *self.runs.start());
        let end = table.runs.partition_point(|run| run.number <= *self.runs.end());
        // Meanwhile inputs may have expired, or the table may have been dropped and begun again.
        let Some(newest) = table.runs[start..end].last() else { return };
        let merged = Run { number: newest.number, sorted: true, expired_through: newest.expired_through, blocks };
        if let Some(live) = self.live {
            table.uncounted = merged.entries().saturating_sub(live);
        }
        table.runs.splice(start..end, [merged]);
    }
}

impl Drop for Compaction {
    fn drop(&mut self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }
}
