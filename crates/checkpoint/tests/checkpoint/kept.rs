use std::sync::atomic::{AtomicBool, Ordering};

use sluiceway_checkpoint::{Checkpoints, Location, Options, Snapshot};

use crate::support::*;

/// A job that stopped with key 1 and output `a`, and kept that as `stop`.
fn stopped() -> (Folder, Table) {
    let (folder, table) = (Folder::new(), Table::new("table"));
    let mut checkpoints = table.start(&folder.options(), true).unwrap();
    add(&mut checkpoints, 1, "a");
    checkpoints.close(Some("stop")).unwrap();
    (folder, table)
}

fn add(checkpoints: &mut Checkpoints, key: u64, words: &str) {
    let snapshot = Snapshot { outputs: emitting(words).outputs, ..snapshot(segment([key], b""), 9) };
    checkpoints.commit(snapshot, AT_ONCE).unwrap();
}

fn location(folder: &Folder) -> Location {
    Location::open(&folder.options().location).unwrap()
}

#[test]
fn a_job_moves_to_another_location_and_then_resumes_there() {
    let ((old, table), new) = (stopped(), Folder::new());
    let moved = Options { start_from: Some(format!("{}#stop", old.options().location)), ..new.options() };
    add(&mut table.start(&moved, true).unwrap(), 2, "b");
    drop(old);
    assert_eq!(keys(&table.start(&moved, true).unwrap()), [1, 2]);
    assert_eq!(table.records(), "a b");
    assert!(table.rows.lock().unwrap().opens.is_sorted_by(|a, b| a.epoch < b.epoch));
}

#[test]
fn going_back_is_refused_with_the_same_output_and_allowed_with_another() {
    let (folder, table) = stopped();
    let mut checkpoints = table.start(&folder.options(), true).unwrap();
    checkpoints.commit(emitting("b"), AT_ONCE).unwrap();
    checkpoints.close(None).unwrap();
    assert!(folder.files("state").is_empty());

    let back = Options { start_from: Some("stop".into()), ..folder.options() };
    assert_refused(table.start(&back, true), "has had more output since");
    assert_eq!(location(&folder).newest().unwrap().unwrap().number, 3, "the refusal changed nothing");
    let elsewhere = Folder::new();
    let address = format!("{}#stop", folder.options().location);
    assert_refused(table.start(&Options { start_from: Some(address.clone()), ..elsewhere.options() }, true), "twice");

    let other = Table::new("other");
    add(&mut other.start(&back, true).unwrap(), 3, "c");
    let spelled_out = Options { start_from: Some(address), ..folder.options() };
    assert_eq!(keys(&other.start(&spelled_out, true).unwrap()), [1, 3]);
    assert_eq!((table.records(), other.records()), ("a b".into(), "c".into()));
    assert!(!other.rows.lock().unwrap().opens[0].resumed);
}

#[test]
fn a_damaged_kept_checkpoint_supersedes_nothing() {
    let (folder, table) = stopped();
    let files = folder.path().join("kept/stop").read_dir().unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension().unwrap() == "state").for_each(|file| std::fs::remove_file(file).unwrap());
    assert_refused(location(&folder).verify_kept("stop"), "is missing");
    assert_refused(table.start(&Options { start_from: Some("stop".into()), ..folder.options() }, true), "is missing");
    assert_eq!(keys(&table.start(&folder.options(), true).unwrap()), [1]);
}

#[test]
fn a_name_is_checked_and_is_taken_until_it_is_forgotten() {
    let (folder, table) = stopped();
    let location = location(&folder);
    location.keep("stop").expect("it is the same checkpoint");
    add(&mut table.start(&folder.options(), true).unwrap(), 2, "b");
    assert_refused(location.keep("stop"), "another checkpoint is kept there");
    for name in ["", "..", "a/b", "a#b", &"a".repeat(65)] {
        assert_refused(location.keep(name), "a checkpoint's name is");
        assert_refused(location.forget(name), "a checkpoint's name is");
    }
    location.forget("stop").unwrap();
    assert_refused(location.forget("stop"), "no checkpoint is kept");
    assert!(location.kept().unwrap().is_empty());
    assert_eq!(location.keep("stop").unwrap().number, 3);
}

#[test]
fn keeping_and_verifying_do_not_disturb_a_busy_job() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    checkpoints.commit(Snapshot::default(), AT_ONCE).unwrap();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                checkpoints.commit(snapshot(segment(0..200, &[0; 1000]), 200), AT_ONCE).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        });
        let location = location(&folder);
        let outcome = (0..30).map(|name| name.to_string()).try_for_each(|name| {
            std::thread::sleep(std::time::Duration::from_millis(7));
            location.verify().and(location.keep(&name)).and(location.verify_kept(&name)).map(drop)
        });
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}
