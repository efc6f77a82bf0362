//! The budget and the scratch folder, when all goes well and when it does not.

use std::path::Path;

use tempfile::TempDir;

use crate::harness::{Folder, Running, Workload, example};

/// In memory if possible, as a test spills in every round and each spill waits for the disk.
pub(crate) fn quick_scratch() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}

#[test]
fn a_budget_too_small_is_refused_and_the_job_resumes_with_a_larger() {
    let folder = Folder::new();
    let command = Workload::Dedup.in_files(&folder, 20_000);
    let expected = folder.run(&command).success("finished").stdout;
    let command = format!("{command} --output out --checkpoints state --checkpoint-interval 1ms");
    let mut job = folder.start(&format!("{command} --chunk-bytes 100"));
    job.until("some output", || folder.size("out") > 0);
    job.kill();

    folder.run(&format!("{command} --memory 1MiB --parallelism 1")).failure(&["1.0 MiB is too small", "give 16.0 MiB"]);
    folder.run(&format!("{command} --memory 16MiB --parallelism 8")).failure(&["32.0 MiB, or fewer than 8 workers"]);
    folder.run(&format!("{command} --memory 16MiB --parallelism 4")).success("resuming");
    assert_eq!(folder.read("out"), expected);
}

#[test]
fn wrong_sizes_and_folders_are_named_at_the_start() {
    let folder = Folder::new();
    for size in ["lots", "12QiB", "MiB"] {
        let exit = folder.run(&format!("dedup --memory {size}"));
        assert!(exit.status.code() == Some(2) && exit.log.contains("expected a size such as"), "{}", exit.log);
    }
    folder.write("file", "");
    folder.run("dedup --scratch file/inside").failure(&["cannot use file/inside for --scratch"]);
    if cfg!(target_os = "linux") {
        folder.run("dedup --memory 900TiB").success("does not fit this machine or container");
    }
}

/// A limit on the size of files stands in for a full disk. The job's checkpoints are far below it.
#[test]
fn a_full_scratch_disk_is_named_and_the_job_resumes() {
    for (workload, step) in [(Workload::UniqueVisitors, "`window`"), (Workload::Matchmaking, "in_time_order")] {
        let folder = Folder::new();
        let command = workload.in_files(&folder, 30_000);
        let expected = folder.run(&command).success("finished").stdout;
        let command = format!("{command} --output out --checkpoints state --scratch scratch --parallelism 1");
        let mut job = folder.start(&format!("{command} --chunk-bytes 100 --checkpoint-interval 1ms"));
        job.until("a few checkpoints", || folder.list("state", |name| name.ends_with(".state")).len() > 3);
        job.kill();

        // No checkpoint comes due before the first spill.
        let command = format!("{command} --table-bytes 1000000 --checkpoint-interval 1h");
        let (name, arguments) = command.split_once(' ').unwrap();
        let mut limited = folder.command_for(Path::new("/bin/sh"), "-c");
        limited.arg(r#"trap '' XFSZ; ulimit -f 128; exec "$0" "$@""#).arg(example(name)).args(arguments.split(' '));
        Running::start(&mut limited).wait().failure(&[step, "scratch folder scratch", "File too large", "--scratch"]);
        assert!(folder.list("scratch", |_| true).is_empty());

        folder.run(&command).success("resuming").success("spills to scratch");
        assert_eq!(folder.read("out"), expected);
    }
}

#[test]
fn scratch_files_go_at_an_exit_or_at_the_next_start_but_not_while_in_use() {
    let folder = Folder::new();
    let command = format!("{} --follow --parallelism 1 --table-bytes 0", Workload::Dedup.in_files(&folder, 100));
    let entries = || folder.list("scratch", |_| true);
    let start = |count| {
        let mut job = folder.start(&format!("{command} --scratch scratch"));
        job.until("a spill", || entries().len() == count);
        job
    };
    let first = start(1);
    let in_use = entries();
    folder.write("scratch/not-ours", "");
    start(3).kill();
    assert_eq!(entries().len(), 3);

    folder.run("dedup --scratch scratch").success("finished");
    assert_eq!(entries(), [folder.path("scratch/not-ours"), in_use[0].clone()]);
    first.stop("TERM").success("stopped");
    assert_eq!(entries(), [folder.path("scratch/not-ours")]);
}
