//! How `--memory` is shared out.

use bytesize::ByteSize;
use sluiceway_connector::{Error, Result};

use super::ceiling::CEILING;
use crate::Settings;

const LEAST: u64 = 16 << 20;
const LEAST_FOR_A_WORKER: u64 = 4 << 20;
/// Where the system does not tell how much memory there is.
const GUESS: u64 = 4 << 30;
/// What a small budget's tables leave to the allocator, whose freed memory does not grow with the budget.
const MOST_SLACK: usize = 32 << 20;

/// Parses a size such as `256MiB` or `2GB`.
pub(crate) fn parse_size(text: &str) -> Result<u64> {
    text.parse().map(|ByteSize(bytes)| bytes).map_err(|_| Error::lasting("expected a size such as 256MiB or 4GiB"))
}

/// In bytes, and for each worker unless it says otherwise. What the parts leave over is for the rounds in flight,
/// a table that grows by moving, and what the allocator keeps of a table that has spilled.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    /// For the process.
    pub(super) total: usize,
    /// For all of its tables together.
    pub(crate) tables: usize,
    /// For blocks that were read from its stores.
    pub(super) cache: usize,
    /// For the Bloom filters of a store's newest files.
    pub(super) filters: usize,
    /// For Bloom filters of all the keys in its stores.
    pub(super) sieves: usize,
    /// For a table's entries on their way to or from a checkpoint.
    pub(crate) transit: usize,
    /// For the process's output that waits for a checkpoint.
    pub(crate) output: usize,
    /// For the process's storing and compacting of checkpoints.
    pub(crate) checkpoints: usize,
    /// How many results a step may put out in a round, when more are due.
    pub(crate) results: usize,
}

impl Budget {
    pub(crate) fn of(settings: &Settings) -> Self {
        let asked = settings.memory.unwrap_or(CEILING.map_or(GUESS, |ceiling| ceiling / 2));
        let total = usize::try_from(asked.min(most())).unwrap_or(usize::MAX);
        let share = total / settings.workers();
        let slack = (share / 32 * 3).min(MOST_SLACK / settings.workers());
        Self {
            total,
            tables: settings.table_bytes.unwrap_or(share / 16 * 5 - slack),
            cache: share / 32 * 3,
            filters: share / 16,
            sieves: share / 32 * 5,
            transit: settings.table_bytes.unwrap_or(share / 32),
            output: total / 32,
            checkpoints: total / 16,
            results: (share / 8192).max(1),
        }
    }

    pub(crate) fn check(settings: &Settings) -> Result<()> {
        let Some(asked) = settings.memory else { return Ok(()) };
        let workers = settings.workers();
        let least = LEAST.max(LEAST_FOR_A_WORKER * workers as u64);
        if asked < least {
            let or_else = if least > LEAST { format!(", or fewer than {workers} workers") } else { String::new() };
            let (asked, least) = (ByteSize(asked), ByteSize(least));
            return Err(Error::lasting(format_args!("--memory {asked} is too small to run in; give {least}{or_else}")));
        }
        if asked > most() {
            let (asked, most) = (ByteSize(asked), ByteSize(most()));
            tracing::warn!("--memory {asked} does not fit this machine or container; using {most}");
        }
        Ok(())
    }
}

/// The program, its connectors and its checkpoints need some too.
fn most() -> u64 {
    CEILING.map_or(u64::MAX, |ceiling| ceiling / 4 * 3)
}
