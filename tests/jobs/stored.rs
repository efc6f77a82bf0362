//! `stored/EXAMPLE/` holds what an earlier build left when it was killed in the middle of a case. It must resume.
//!
//! A failure here means that users' checkpoints would not resume either. If that is intended, store new ones:
//!
//! ```sh
//! cargo build --examples && SLUICEWAY_STORE=1 cargo test --test jobs stored
//! ```

use std::fs;

use crate::cases::{Case, copy, data};
use crate::harness::{assert_same_rows, rows};

const FLAGS: &str = "--output out.jsonl --checkpoints state";

fn resumes(example: &str, case: &str) {
    if std::env::var_os("SLUICEWAY_STORE").is_some() {
        assert!((0..20).any(|_| store(example, case)), "it could not be killed halfway");
    }
    let Case { folder, command, expected } = Case::new(example, case);
    copy(&data("stored").join(example), &folder.path(""));
    assert!((1..expected.len()).contains(&folder.read("out.jsonl").lines().count()));
    folder.run(&format!("{command} {FLAGS} --parallelism 3")).success("resuming");
    assert_same_rows(&rows(&folder.read("out.jsonl")), &expected);
}

/// Says whether the kill came in time.
fn store(example: &str, case: &str) -> bool {
    let Case { folder, command, expected } = Case::new(example, case);
    let written = || fs::read_to_string(folder.path("out.jsonl")).map_or(0, |text| text.lines().count());
    let mut job = folder.start(&format!("{command} {FLAGS} --parallelism 2 --chunk-bytes 1 --checkpoint-interval 5ms"));
    job.runs_until("some output", || written() > expected.len() / 5);
    if !job.kill().was_killed() || written() > expected.len() / 2 {
        return false;
    }
    let stored = data("stored").join(example);
    let _ = fs::remove_dir_all(&stored);
    ["state", "out.jsonl"].iter().for_each(|name| copy(&folder.path(name), &stored.join(name)));
    true
}

#[test]
fn dedup() {
    resumes("dedup", "ttl");
}

#[test]
fn hot_items() {
    resumes("hot_items", "late");
}

#[test]
fn iot_alarms() {
    resumes("iot_alarms", "rules_for_another_variable");
}

#[test]
fn matchmaking() {
    resumes("matchmaking", "disorder_before_1970_escapes");
}

#[test]
fn unique_visitors() {
    resumes("unique_visitors", "late");
}
