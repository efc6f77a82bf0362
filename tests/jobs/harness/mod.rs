//! Runs the examples, makes input for them, and compares their output. The pipeline tests use it too.

mod cluster;
mod ports;
mod process;
mod workload;

use std::thread;
use std::time::Duration;

use serde_json::Value;

pub(crate) use self::cluster::Cluster;
pub(crate) use self::process::{Exit, Folder, Running, example};
pub(crate) use self::workload::Workload;

/// JSON Lines, with each row spelt in one way.
#[track_caller]
pub(crate) fn rows(text: &str) -> Vec<String> {
    let respell = |line| serde_json::from_str::<Value>(line).map(|row| row.to_string());
    text.lines().map(|line| respell(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

/// Asserts that each row comes as often as it should, in any order.
#[track_caller]
pub(crate) fn assert_same_rows(found: &[String], expected: &[String]) {
    let [mut found, mut expected] = [found, expected].map(Vec::from_iter);
    found.sort_unstable();
    expected.sort_unstable();
    let same = found.iter().zip(&expected).take_while(|(found, expected)| found == expected).count();
    assert!(
        found == expected,
        "{} rows in place of {}; the first to differ is {:?} in place of {:?}",
        found.len(),
        expected.len(),
        found.get(same),
        expected.get(same),
    );
}

/// One to four workers, and never as many as the last time.
pub(crate) fn next_parallelism(last: usize, random: &mut fastrand::Rng) -> usize {
    (last + random.usize(..3)) % 4 + 1
}

pub(crate) fn pause_up_to(millis: u64, random: &mut fastrand::Rng) {
    thread::sleep(Duration::from_micros(random.u64(..millis * 1000)));
}
