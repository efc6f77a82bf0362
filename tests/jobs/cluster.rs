//! The five jobs on several processes, over the loopback interface.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use crate::harness::{Cluster, Folder, Running, Workload, pause_up_to};

const SLOWLY: &str = "--output out --checkpoints state --chunk-bytes 200 --checkpoint-interval 5ms --parallelism 1";

/// Three processes write the very bytes of one. So do they when each is killed in turn, and their number changes.
fn gives_the_rows_of_one(workload: Workload, flags: &str) {
    let folder = Folder::new();
    let line = format!("{} {flags}", workload.in_files(&folder, 6000));
    let alone = folder.run(&line).success("finished");
    let three = Cluster::new(&folder, &format!("{line} --parallelism 2 --chunk-bytes 5000"), 3);
    let together = Cluster::success(three.start_all(), "finished");
    assert!(together.stdout == alone.stdout && together.counts() == alone.counts(), "{}", together.log);

    let (line, mut random) = (format!("{line} {SLOWLY}"), fastrand::Rng::with_seed(9));
    let advance = |first: &mut Running| {
        let goal = folder.size("out") + alone.stdout.len() as u64 / 50;
        first.until("more output", || folder.size("out") > goal);
    };
    let mut one = folder.start(&line);
    advance(&mut one);
    one.stop("TERM").success("stopped");

    // State that has spilled reaches a checkpoint by another way than state in memory.
    let three = Cluster::new(&folder, &format!("{line} --table-bytes 0 --scratch ."), 3);
    let mut processes = three.start_all();
    for victim in [1, 0, 2] {
        advance(&mut processes[0]);
        pause_up_to(5, &mut random);
        assert!(processes.remove(victim).kill().was_killed());
        processes.insert(victim, three.start(victim));
        processes[victim].until_it_says("running");
    }
    advance(&mut processes[0]);
    processes[2].signal("TERM");
    Cluster::success(processes, "stopped");

    let two = Cluster::new(&folder, &line.replace("--chunk-bytes 200", ""), 2);
    assert_eq!(Cluster::success(two.start_all(), "finished").counts(), alone.counts());
    assert!(folder.read("out") == alone.stdout);
    // With nothing left to do, none waits for another.
    (0..2).for_each(|process| drop(two.start(process).wait().success("already finished")));
}

#[test]
fn dedup() {
    gives_the_rows_of_one(Workload::Dedup, "--by-title --ttl 2m --out-of-orderness 1s");
}

#[test]
fn hot_items() {
    gives_the_rows_of_one(Workload::HotItems, "--size 7s --slide 2s --out-of-orderness 1s");
}

#[test]
fn iot_alarms() {
    gives_the_rows_of_one(Workload::IotAlarms, "");
}

#[test]
fn matchmaking() {
    gives_the_rows_of_one(Workload::Matchmaking, "--timeout 2s --out-of-orderness 1s");
}

#[test]
fn unique_visitors() {
    gives_the_rows_of_one(Workload::UniqueVisitors, "--size 10s --slide 2s --out-of-orderness 1s");
}

#[test]
fn processes_start_in_any_order_and_name_whom_they_wait_for() {
    let folder = Folder::new();
    let cluster = Cluster::new(&folder, "hot_items", 3);
    let mut last = cluster.start(2);
    last.until_it_says(&format!("cannot reach {}", cluster.name(0)));
    let mut first = cluster.start(0);
    first.until_it_says(&format!("waiting for {}", cluster.name(1)));
    let middle = Running::start(cluster.command(1).args(["--parallelism", "1"]));
    assert_eq!(Cluster::success(vec![first, middle, last], "finished").stdout, folder.run("hot_items").stdout);
}

#[test]
fn a_process_that_waits_can_be_stopped() {
    let folder = Folder::new();
    for (process, words) in [(0, "waiting for"), (1, "cannot reach")] {
        let mut waiting = Cluster::new(&folder, "dedup", 2).start(process);
        waiting.until_it_says(words);
        waiting.stop("TERM").success("stopped");
    }
}

#[test]
fn strangers_are_refused_by_name_and_the_job_goes_on() {
    let folder = Folder::new();
    folder.write("input", "{\"uuid\":\"a\"}\n");
    let cluster = Cluster::new(&folder, "dedup --input input --follow --output out", 2);
    let mut processes = cluster.start_all();
    processes[0].until("the first row", || folder.size("out") > 0);

    let refused = |line: &str, secret: &str, words: &str| {
        let mut command = folder.command(&format!("{line} --process 1 --listen 127.0.0.1:0"));
        Running::start(command.env("SLUICEWAY_CLUSTER_SECRET", secret)).wait().failure(&[&cluster.name(0), words]);
    };
    let (flags, secret) =
        (format!("--input input --follow --output out --hosts {}", cluster.hosts.join(",")), Cluster::SECRET);
    refused(&format!("dedup {flags}"), "another secret altogether", "secrets differ");
    refused(&format!("dedup {flags},127.0.0.1:1"), secret, "its host list is");
    refused(&format!("hot_items {flags}"), secret, "its job is `hot-items`, but that of process 0 is `dedup`");
    refused(&format!("dedup {flags} --by-title"), secret, "`by title`");
    refused(&format!("dedup {flags} --false-positive-rate 0.5"), secret, "its argument --false-positive-rate differs");

    let same = cluster.command(1);
    let mut program = fs::read(same.get_program()).unwrap();
    program.push(0);
    fs::copy(same.get_program(), folder.path("rebuilt"))
        .and_then(|_| fs::write(folder.path("rebuilt"), program))
        .unwrap();
    let mut rebuilt = folder.command_for(&folder.path("rebuilt"), &format!("{flags} --process 1 --listen 127.0.0.1:0"));
    Running::start(rebuilt.env("SLUICEWAY_CLUSTER_SECRET", secret)).wait().failure(&["its program is the build"]);

    for host in &cluster.hosts {
        // The far end hangs up long before it has all been sent.
        assert!(TcpStream::connect(host).unwrap().write_all(&vec![0xFF; 64 << 20]).is_err());
    }
    fs::File::options().append(true).open(folder.path("input")).unwrap().write_all(b"{\"uuid\":\"b\"}\n").unwrap();
    processes[0].until("the second row", || folder.read("out").lines().count() == 2);
    processes[0].signal("TERM");
    let log = Cluster::success(processes, "2 read").log;
    assert!(log.contains("refused process 1: its job is") && !log.contains("lost") && !log.contains(secret), "{log}");
}

#[test]
fn a_cluster_that_cannot_work_does_not_start() {
    let folder = Folder::new();
    let refused = |flags: &str, words| drop(folder.run(&format!("dedup {flags}")).failure(&[words]));
    refused("--hosts 127.0.0.1:1,127.0.0.1:2 --process 0", "set SLUICEWAY_CLUSTER_SECRET");
    refused("--hosts 127.0.0.1:1,127.0.0.1:2 --process dedup-2", "--process 2 is not among the 2");
    refused("--hosts 127.0.0.1:1,127.0.0.1 --process 0", "`127.0.0.1` in --hosts is not HOST:PORT");
    refused("--hosts 127.0.0.1:1,127.0.0.1:1 --process 0", "twice");
}

#[test]
fn an_error_anywhere_ends_every_process_with_its_cause() {
    let (folder, elsewhere) = (Folder::new(), Folder::new());
    let records = Workload::Dedup.records(1, 100).join("\n");
    folder.write("input", format!("{records}\nnonsense\n"));
    let all_fail = |flags: &str, second: &Folder, words: &[&str]| {
        let cluster = Cluster::new(&folder, &format!("dedup --chunk-bytes 900 {flags}"), 2);
        let processes = [cluster.start(0), Running::start(cluster.command(1).current_dir(second.path("")))];
        processes.into_iter().for_each(|process| drop(process.wait().failure(words)));
    };
    all_fail("--input input", &folder, &["input, line 101"]);
    all_fail("--input absent", &folder, &["absent"]);
    all_fail("--input input", &elsewhere, &["process 1", "input"]);
    all_fail("--checkpoints state", &elsewhere, &["process 1", "every process must see the same checkpoints"]);
    elsewhere.write("input", format!("{}\nnonsense\n", records.replace("/80", "/80/revised")));
    all_fail("--input input", &elsewhere, &["process 1", "its input differs from that of process 0"]);
}

#[test]
fn without_checkpoints_a_lost_process_ends_the_job() {
    let folder = Folder::new();
    folder.write("input", "");
    for victim in [0, 1] {
        let cluster = Cluster::new(&folder, "dedup --input input --follow", 2);
        let mut processes = cluster.start_all();
        processes[1].until_it_says("running as process 1 of 2");
        processes[0].until_it_says("all 2 processes are running");
        processes.remove(victim).kill();
        processes.remove(0).wait().failure(&[&format!("lost {}", cluster.name(victim))]);
    }
}

#[test]
fn a_stale_first_process_commits_nothing() {
    let folder = Folder::new();
    let line = Workload::Dedup.in_files(&folder, 6000);
    let expected = folder.run(&line).success("finished").stdout;
    let old = Cluster::new(&folder, &format!("{line} {SLOWLY}"), 2);
    let mut stale = old.start_all();
    stale[0].until("some output", || folder.size("out") > 0);
    stale.iter().for_each(|process| process.signal("STOP"));

    let new = Cluster::new(&folder, &format!("{line} --output out --checkpoints state"), 2);
    Cluster::success(new.start_all(), "finished");
    stale.iter().for_each(|process| process.signal("CONT"));
    stale.remove(0).wait().failure(&["a newer run of this job has taken over"]);
    assert!(folder.read("out") == expected);
}
