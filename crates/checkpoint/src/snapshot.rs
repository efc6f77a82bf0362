use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sluiceway_connector::Output;

use crate::Segment;

/// What a job hands over at a checkpoint.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// By name. The state of a step that is left out is dropped.
    pub steps: BTreeMap<String, StepSnapshot>,
    /// What to publish once the checkpoint is complete, by the name of the sink.
    pub outputs: BTreeMap<String, Output>,
    /// Whether the job has ended, in which case no table is kept.
    pub finished: bool,
}

/// One step's part of a [`Snapshot`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StepSnapshot {
    /// Describes the step, so that a later run can tell whether the state still fits it. If it differs from the
    /// last checkpoint's, the step's tables start empty.
    pub shape: String,
    /// State that is small enough to store whole each time, such as positions and watermarks.
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
    /// By name. A table that is left out is dropped.
    pub tables: BTreeMap<String, TableChanges>,
}

/// How a table has changed since the last checkpoint.
#[derive(Debug, Serialize, Deserialize)]
pub struct TableChanges {
    /// No two of them hold the same key, though one may hold a key twice.
    pub segments: Vec<Segment>,
    /// About how many entries are alive, which tells when compaction would pay.
    pub live: u64,
    /// Entries that expire at or before this are dead, and are never replayed.
    pub expired_through: i64,
}

impl Default for TableChanges {
    fn default() -> Self {
        Self { segments: Vec::new(), live: 0, expired_through: i64::MIN }
    }
}
