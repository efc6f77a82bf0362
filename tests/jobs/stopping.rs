//! Signals, closed pipes, and runs that have nothing left to do.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::harness::{Folder, Running, Workload, assert_same_rows, rows};

#[test]
fn sigterm_commits_what_is_ready_and_leaves_windows_open() {
    let folder = Folder::new();
    let command = Workload::HotItems.in_files(&folder, 1000) + " --out-of-orderness 3s";
    let undisturbed = folder.run(&command).success("finished");

    // A followed file never ends, and only the last checkpoint can publish anything.
    let command = format!("{command} --output out --checkpoints state --checkpoint-interval 1h");
    let mut job = folder.start(&format!("{command} --follow --idle-timeout 100ms"));
    job.until_it_says("every input is quiet");
    assert_eq!(folder.size("out"), 0);
    let stopped = job.stop("TERM").success("stopped");

    let published = rows(&folder.read("out"));
    assert!(stopped.counts().starts_with(&format!("1000 read, {} written", published.len())), "{}", stopped.log);
    // The input covers 50 s. Each window that ends in its last 3 s or in the minute after it is open, and has 5 rows.
    assert!(!published.is_empty() && published.len() + 20 * 5 <= undisturbed.rows().len());

    assert_eq!(folder.run(&command).success("resuming").counts(), undisturbed.counts());
    assert_same_rows(&rows(&folder.read("out")), &undisturbed.rows());
}

#[test]
fn ctrl_c_in_the_middle_of_a_file_loses_and_doubles_nothing() {
    let folder = Folder::new();
    let command = Workload::UniqueVisitors.in_files(&folder, 20_000) + " --out-of-orderness 1s";
    let undisturbed = folder.run(&command).success("finished");

    // Output that shows at once is repeated after a crash, but not after a clean stop.
    let command = format!("{command} --output out --checkpoints state --delivery at-least-once");
    let mut job = folder.start(&format!("{command} --chunk-bytes 1"));
    job.until("the first row", || folder.size("out") > 0);
    job.stop("INT").success("before the end of its input");
    assert_eq!(folder.run(&command).success("resuming").counts(), undisturbed.counts());
    assert_same_rows(&rows(&folder.read("out")), &undisturbed.rows());
}

#[test]
fn ctrl_c_ends_a_wait_for_standard_input() {
    let folder = Folder::new();
    let mut job = Running::start(folder.command("dedup --input - --output out").stdin(Stdio::piped()));
    writeln!(job.child.stdin.as_ref().unwrap(), r#"{{"uuid":"a"}}"#).unwrap();
    job.until("the first row", || folder.size("out") > 0);
    assert_eq!(job.stop("INT").success("stopped").counts(), "1 read, 1 written");
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    let folder = Folder::new();
    let command = Workload::Dedup.in_files(&folder, 20_000) + " --follow";
    let mut job = Running::start_with(&mut folder.command(&command), |_| Stdio::piped());
    let first = BufReader::new(job.child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(first.contains(r#""uuid":"u0""#), "{first}");
    assert_eq!(job.wait().success("").log, "");
}

#[test]
fn a_finished_job_does_nothing_and_says_so() {
    let folder = Folder::new();
    let command = Workload::Matchmaking.in_files(&folder, 500) + " --output out/ --checkpoints state";
    let first = folder.run(&command).success("finished in");
    let output = folder.read("out/");
    assert_eq!(folder.run(&command).success("already finished").counts(), first.counts());
    assert!(!output.is_empty() && folder.read("out/") == output);
}
