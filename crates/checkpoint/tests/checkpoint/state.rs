use std::fs;

use sluiceway_checkpoint::{Checkpoints, Entry, Options, Segment, Snapshot, TableChanges};
use sluiceway_connector::ErrorKind;

use crate::support::*;

#[test]
fn a_later_run_gets_the_steps_and_the_newest_entries() {
    let folder = Folder::new();
    let mut first = folder.start();
    assert!(first.restored().is_none());
    assert_eq!(first.commit(snapshot(segment(0..4, b"old"), 4), AT_ONCE).unwrap().number, 1);
    let mut changes = segment([1, 2], b"twice");
    push(&mut changes, 1, Some(b""), i64::MAX);
    push(&mut changes, 3, None, i64::MAX);
    first.commit(snapshot(changes, 3), AT_ONCE).unwrap();
    drop(first);

    let second = folder.start();
    assert_eq!(second.next_number(), 3);
    assert_eq!(contents(&second), [(0, b"old".to_vec()), (1, vec![]), (2, b"twice".to_vec())].into());
    let restored = second.restored().unwrap();
    let step = restored.step("step").unwrap();
    assert_eq!((step.shape.as_str(), &step.value[..], step.entries("table")), ("shape", &[7][..], 3));
}

#[test]
fn workers_replay_their_own_hashes_and_skip_other_blocks() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    let halves = [0, 1].map(|half| segment((0..4000).filter(|&key| hash(key) >> 63 == half), &[0; 1000]));
    let changes = TableChanges { segments: halves.into(), live: 4000, ..TableChanges::default() };
    checkpoints.commit(snapshot_of(changes), AT_ONCE).unwrap();

    let restored = &checkpoints.restored().unwrap();
    let count = |hashes: std::ops::RangeInclusive<u64>| {
        let mut count = 0;
        let mut visit = |entry: Entry<'_>| {
            count += u64::from(hashes.contains(&entry.hash));
            assert!(hashes.contains(&entry.hash));
            Ok(())
        };
        restored.replay("step", "table", hashes.clone(), &mut visit).map(|()| count)
    };
    let third = u64::MAX / 3;
    let total: u64 = std::thread::scope(|scope| {
        let workers =
            [0..=third, third + 1..=2 * third, 2 * third + 1..=u64::MAX].map(|hashes| scope.spawn(|| count(hashes)));
        workers.into_iter().map(|worker| worker.join().unwrap().unwrap()).sum()
    });
    assert_eq!(total, 4000);

    let file = &folder.files("state")[0];
    let mut bytes = fs::read(file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(file, bytes).unwrap();
    assert!(count(0..=third).is_ok() && count(2 * third..=u64::MAX).is_err());
}

#[test]
fn a_commit_writes_only_what_changed() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    let whole = checkpoints.commit(snapshot(segment(0..200_000, &[1; 8]), 200_000), AT_ONCE).unwrap().bytes;
    let part = checkpoints.commit(snapshot(segment(0..2000, &[2; 8]), 200_000), AT_ONCE).unwrap().bytes;
    assert!(whole < 200_000 * 27 && part < whole * 11 / 1000, "{whole} and then {part}");
}

#[test]
fn expired_entries_are_not_replayed_and_their_objects_go() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    let mut commit = |entries: &[(u64, i64)], expired_through| {
        let mut segment = Segment::default();
        entries.iter().for_each(|&(key, expires)| push(&mut segment, key, Some(b""), expires));
        let changes = TableChanges { segments: vec![segment], live: 9, expired_through };
        checkpoints.commit(snapshot_of(changes), AT_ONCE).unwrap();
        keys(&checkpoints)
    };
    assert_eq!(commit(&[(1, -5), (2, 10), (3, 20), (4, i64::MAX)], -5), [2, 3, 4]);
    assert_eq!(commit(&[], 10), [3, 4]);
    assert_eq!(commit(&[(5, 0)], i64::MIN), [3, 4, 5], "the dead stay dead, and the new are judged afresh");
    assert!(commit(&[(6, i64::MAX)], i64::MAX).is_empty());
    checkpoints.close(None).unwrap();
    assert!(folder.files("state").is_empty());
}

#[test]
fn a_step_left_out_is_dropped_and_a_finished_job_keeps_no_table() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    checkpoints.commit(snapshot(segment([1], b""), 1), AT_ONCE).unwrap();
    checkpoints.commit(Snapshot::default(), AT_ONCE).unwrap();
    checkpoints.commit(snapshot(segment([2], b""), 1), AT_ONCE).unwrap();
    assert_eq!(keys(&checkpoints), [2]);
    checkpoints.commit(Snapshot { finished: true, ..snapshot(segment([3], b""), 2) }, AT_ONCE).unwrap();
    checkpoints.close(None).unwrap();
    assert_eq!((folder.files("manifest").len(), folder.files("state").len()), (1, 0));
    assert!(folder.start().restored().unwrap().finished());
}

#[test]
fn a_step_of_another_shape_starts_empty() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    checkpoints.commit(snapshot(segment([1], b""), 1), AT_ONCE).unwrap();
    let mut changed = snapshot(segment([2], b""), 1);
    changed.steps.get_mut("step").unwrap().shape = "another".into();
    checkpoints.commit(changed, AT_ONCE).unwrap();
    assert_eq!(keys(&checkpoints), [2]);
}

#[test]
fn clean_up_spares_a_checkpoint_that_is_being_read() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    checkpoints.commit(snapshot(segment([1], b""), 1), AT_ONCE).unwrap();
    let reading = checkpoints.restored().unwrap();
    let first = folder.files("manifest").remove(0);
    for _ in 0..20 {
        checkpoints.commit(Snapshot::default(), AT_ONCE).unwrap();
    }
    while first.exists() {
        checkpoints.commit(Snapshot::default(), AT_ONCE).unwrap();
    }
    reading.replay("step", "table", 0..=u64::MAX, &mut |_| Ok(())).unwrap();
}

#[test]
fn clean_up_removes_half_written_files_and_nothing_unrelated() {
    let folder = Folder::new();
    let unrelated = ["notes.manifest", "e1-w1.manifest", "e000001-w0000000001-p0000.state.bak", "a#1", "new\nline"];
    let half_written = "e000001-w0000000009-p0000.state#1";
    drop(folder.start());
    unrelated.iter().chain([&half_written]).for_each(|name| fs::write(folder.path().join(name), "x").unwrap());
    let mut checkpoints = folder.start();
    checkpoints.commit(Snapshot::default(), AT_ONCE).unwrap();
    checkpoints.close(None).unwrap();
    assert!(unrelated.iter().all(|name| folder.path().join(name).exists()));
    assert!(!folder.path().join(half_written).exists());
}

#[test]
fn a_newer_run_fences_the_older() {
    let folder = Folder::new();
    let mut older = folder.start();
    older.commit(snapshot(segment([1], b""), 1), AT_ONCE).unwrap();
    let still_owner = older.sink_context("out", false).still_owner;
    still_owner().unwrap();

    let newer = folder.start();
    assert_fails(still_owner(), ErrorKind::Fenced, "taken over");
    assert_fails(older.commit(Snapshot::default(), AT_ONCE), ErrorKind::Fenced, "taken over");
    older.close(None).unwrap();
    assert_eq!(keys(&newer), [1]);
    assert_eq!(keys(&folder.start()), [1]);
}

#[test]
fn a_run_stops_if_its_location_is_deleted() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    fs::remove_dir_all(folder.path()).unwrap();
    assert_fails(checkpoints.commit(Snapshot::default(), AT_ONCE), ErrorKind::Fenced, "deleted");
}

#[test]
fn a_mistyped_command_is_refused_and_fences_no_one() {
    let folder = Folder::new();
    let mut running = folder.start();
    running.commit(Snapshot::default(), AT_ONCE).unwrap();
    assert_refused(Checkpoints::open(&Options { job: "other".into(), ..folder.options() }), "`job`, not of `other`");
    assert_refused(
        Checkpoints::open(&Options { start_from: Some("x".into()), ..folder.options() }),
        "no checkpoint is kept",
    );
    running.commit(Snapshot::default(), AT_ONCE).unwrap();
}

#[test]
fn an_unusable_location_is_refused() {
    let folder = Folder::new();
    let file = folder.path().join("file");
    fs::write(&file, "").unwrap();
    assert_refused(Checkpoints::open(&options(file.to_str().unwrap())), "cannot use");
    assert_refused(Checkpoints::open(&options("")), "cannot use");
    assert_refused(Checkpoints::open(&options("ftp://name:secret@127.0.0.1/")), "not to ftp://");
    start(&options(folder.path().join("new/../a b#%20/é").to_str().unwrap()))
        .commit(Snapshot::default(), AT_ONCE)
        .unwrap();
}
