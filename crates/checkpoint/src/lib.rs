//! Sluiceway's checkpoint store, and the protocol that publishes output exactly once.
//!
//! This crate knows only bytes, and all its calls block. `docs/checkpoint-format.md` describes what it stores.
//!
//! - A running job opens [`Checkpoints`], reads its state back from [`Restored`], and commits a [`Snapshot`] of its
//!   changes and its output at each checkpoint.
//! - A tool opens a [`Location`] to describe, verify, read or keep checkpoints, which never disturbs a running job.
//!
//! ```
//! use sluiceway_checkpoint::{Checkpoints, Options, Snapshot};
//!
//! # let folder = tempfile::tempdir()?;
//! # let location = folder.path().display().to_string();
//! let options = Options { location, job: "hot-items".into(), start_from: None };
//! let mut checkpoints = Checkpoints::open(&options)?;
//! checkpoints.recover(&|| false)?;
//! checkpoints.commit(Snapshot { finished: true, ..Snapshot::default() }, &|| false)?;
//! checkpoints.close(None)?;
//!
//! assert!(Checkpoints::open(&options)?.restored().is_some_and(|restored| restored.finished()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod checkpoints;
mod cleanup;
mod compaction;
mod entries;
mod epoch;
mod host;
mod kept;
mod location;
mod manifest;
mod restored;
#[cfg(test)]
mod simulation;
mod sinks;
mod snapshot;
mod start;
mod state;
mod store;
mod varint;

pub use checkpoints::{Checkpoints, CommitStats};
pub use location::{Location, SinkSummary, StepSummary, Summary};
pub use manifest::StoredStep;
pub use restored::Restored;
pub use snapshot::{Snapshot, StepSnapshot, TableChanges};
pub use start::{Conditions, Options};
pub use state::{Entry, Fetch, Segment};
