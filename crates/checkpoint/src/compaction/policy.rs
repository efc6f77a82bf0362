//! Which runs of a table to merge.

use crate::host::Limits;
use crate::state::{Run, Table};

/// A run is merged with the newer ones once they are this many times its size.
const GROWTH: u64 = 3;

/// The oldest of the runs that should be merged with all newer ones, if any should.
///
/// The second rule bounds the number of runs by the logarithm of the table's size, and likewise how often an entry is
/// rewritten. The first bounds garbage: it costs one rewrite of what is alive for at least as much that is not.
pub(super) fn first_to_merge(table: &Table, limits: &Limits) -> Option<usize> {
    let entries: u64 = table.runs.iter().map(Run::entries).sum();
    let mut newer: u64 = table.runs.iter().map(Run::bytes).sum();
    if entries / 2 > table.live.saturating_add(table.uncounted) && newer >= limits.small_bytes as u64 {
        return Some(0);
    }
    let candidates = (table.runs.len() + 1).saturating_sub(limits.fan_in);
    table.runs.iter().take(candidates).position(|run| {
        newer -= run.bytes();
        newer >= run.bytes() * GROWTH
    })
}
