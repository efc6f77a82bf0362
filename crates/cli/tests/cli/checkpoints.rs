use std::process::{Command, Stdio};
use std::time::Duration;

use sluiceway_checkpoint::{Checkpoints, Entry, Options, Segment, Snapshot, StepSnapshot, TableChanges};
use tempfile::TempDir;

use crate::sluiceway;

fn running_job() -> (TempDir, String, Checkpoints) {
    let folder = tempfile::tempdir().unwrap();
    let location = folder.path().to_str().unwrap().to_owned();
    let options = Options { location: location.clone(), job: "hot-items".into(), start_from: None };
    let mut checkpoints = Checkpoints::open(&options).unwrap();
    let mut segment = Segment::default();
    segment.push(Entry { hash: 1, expires: i64::MAX, key: b"key", value: Some(&[0; 2034]) });
    let tables = [("panes".into(), TableChanges { segments: vec![segment], live: 1, ..TableChanges::default() })];
    let step = StepSnapshot { shape: "window of 1m".into(), value: Vec::new(), tables: tables.into() };
    checkpoints.commit(Snapshot { steps: [("window".into(), step)].into(), ..Snapshot::default() }, &|| true).unwrap();
    (folder, location, checkpoints)
}

#[test]
fn it_lists_keeps_verifies_and_forgets_without_fencing_the_job() {
    let (_folder, location, mut checkpoints) = running_job();
    let run = |args: &[&str]| sluiceway(&[&["checkpoints", &location], args].concat());
    let listed =
        "checkpoint 1 of hot-items, 2.0 KiB of state\n  step window           1 entries     2.0 KiB  window of 1m\n";
    assert_eq!(run(&["keep", "monday"]), (0, format!("kept checkpoint 1 as {location}#monday\n")));
    assert_eq!(run(&[]), (0, format!("newest: {listed}kept as monday: {listed}")));
    let sound = "checkpoint 1 is sound (2.0 KiB of state)\n";
    assert_eq!(run(&["verify"]), (0, format!("newest: {sound}kept as monday: {sound}")));
    assert_eq!(run(&["forget", "monday"]).0, 0);
    assert_eq!(run(&["list"]), (0, format!("newest: {listed}")));
    checkpoints.commit(Snapshot::default(), &|| true).unwrap();
}

#[test]
fn verify_names_the_damage_and_still_shows_what_is_sound() {
    let (folder, location, checkpoints) = running_job();
    checkpoints.close(Some("monday")).unwrap();
    let name = "e000001-w0000000001-p0000.state";
    std::fs::remove_file(folder.path().join(name)).unwrap();
    let (code, text) = sluiceway(&["checkpoints", &location, "verify"]);
    assert_eq!(code, 1);
    assert!(text.contains(&format!("{name} is missing")) && text.contains("monday: checkpoint 1 is sound"), "{text}");
}

#[test]
fn a_wrong_location_is_an_error_and_is_not_created() {
    let folder = tempfile::tempdir().unwrap();
    let empty = folder.path().to_str().unwrap();
    assert_eq!(sluiceway(&["checkpoints", empty]), (1, format!("error: {empty} holds no checkpoint\n")));
    assert_eq!(sluiceway(&["checkpoints", &format!("{empty}/typo"), "keep", "monday"]).0, 1);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn it_shows_where_a_script_stands_and_what_it_holds() {
    let folder = tempfile::tempdir().unwrap();
    let (input, location) = (folder.path().join("sales.csv"), folder.path().join("state").display().to_string());
    std::fs::write(&input, "lamp,2\nmug,9\nlamp,3\n").unwrap();
    let script = format!(
        "CREATE TABLE sales (item STRING, qty INT) WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'csv',
        'source.monitor-interval' = '1s'); SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY item ORDER BY qty DESC) AS n
        FROM sales) WHERE n = 1",
        input.display()
    );
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluiceway"));
    command.args(["run", "-c", &script, "--checkpoints", &location, "--checkpoint-interval", "20ms"]);
    let mut job = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let state = || sluiceway(&["checkpoints", &location, "state", "rank"]).1;
    let mut tries = (0..600).map(|_| std::thread::sleep(Duration::from_millis(50)));
    let has_both = tries.any(|()| state().lines().count() == 2);
    job.kill().and_then(|()| job.wait()).unwrap();
    assert!(has_both && state().contains(r#""key":["lamp"]"#) && state().contains(r#"[["lamp",3]]"#), "{}", state());
    let (_, listed) = sluiceway(&["checkpoints", &location]);
    assert!(listed.contains("sales.csv: after line 3") || listed.contains("files read to the end: 1"), "{listed}");
}
