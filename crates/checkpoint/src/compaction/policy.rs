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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{Block, Contents};
    use crate::store::{DataId, WriteId};

    fn run(entries: u64) -> Run {
        let object = DataId { write: WriteId { epoch: 0, serial: 0 }, part: 0 };
        let contents = Contents { entries, ..Contents::default() };
        let blocks = vec![Block { object, offset: 0, len: entries * 100, checksum: 0, contents }];
        Run { number: 0, sorted: false, expired_through: i64::MIN, blocks }
    }

    #[test]
    fn a_table_that_only_grows_has_few_runs_and_is_seldom_rewritten() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut table = Table::default();
        let (mut rewritten, mut most_runs) = (0, 0);
        for _ in 0..100_000 {
            table.runs.push(run(random.u64(1..1000)));
            table.live += table.runs[table.runs.len() - 1].entries();
            most_runs = most_runs.max(table.runs.len());
            if let Some(first) = first_to_merge(&table, &Limits::DEFAULT) {
                let merged = table.runs.drain(first..).map(|run| run.entries()).sum();
                table.runs.push(run(merged));
                rewritten += merged;
            }
        }
        let rewrites = rewritten as f64 / table.live as f64;
        println!("{most_runs} runs at most, {rewrites:.1} rewrites");
        assert!(most_runs <= 50 && rewrites < 8.0);
    }
}
