//! Each test runs in a process of its own, whose environment holds dummy keys and a loopback endpoint.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use sluiceway_checkpoint::{Checkpoints, Location, Options, Segment, Snapshot};
use sluiceway_connector::ErrorKind;

use crate::support::*;

const SERVER: &str = "127.0.0.1:8333";

fn in_child_for(server: &str, secret: &str) -> bool {
    in_child(&format!(
        "export AWS_ENDPOINT_URL=http://{server} AWS_ALLOW_HTTP=true AWS_REGION=us-east-1 AWS_ACCESS_KEY_ID=sluiceway \
         AWS_SECRET_ACCESS_KEY={secret}"
    ))
}

fn new_location() -> Options {
    options(format!("s3://sluiceway/test/{:x}/", fastrand::u64(..)))
}

#[test]
#[ignore = "needs s3"]
fn a_job_commits_compacts_is_fenced_and_resumes() {
    if !in_child_for(SERVER, "sluiceway") {
        return;
    }
    let (options, table) = (new_location(), Table::new("table"));
    let location = Location::open(&options.location).unwrap();
    let mut older = table.start(&options, true).unwrap();
    older.commit(snapshot(segment(0..20_000, &[1; 1000]), 20_000), AT_ONCE).unwrap();
    let mut deletions = Segment::default();
    (100..20_000).for_each(|key| push(&mut deletions, key, None, i64::MAX));
    older.commit(Snapshot { outputs: emitting("a b").outputs, ..snapshot(deletions, 100) }, AT_ONCE).unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while location.newest().unwrap().unwrap().steps[0].bytes > 200_000 {
        assert!(Instant::now() < deadline, "it was never compacted");
        older.commit(snapshot(Segment::default(), 100), AT_ONCE).unwrap();
    }

    let newer = table.start(&options, true).unwrap();
    assert_fails(older.commit(emitting("stale"), AT_ONCE), ErrorKind::Fenced, "taken over");
    assert_eq!(keys(&newer), Vec::from_iter(0..100));
    newer.close(None).unwrap();
    location.verify().unwrap();
    assert_eq!(table.records(), "a b");
}

#[test]
#[ignore = "needs s3"]
fn runs_that_start_together_get_different_epochs() {
    if !in_child_for(SERVER, "sluiceway") {
        return;
    }
    let options = new_location();
    let runs = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| Checkpoints::open(&options).unwrap())).map(|run| run.join().unwrap())
    });
    let mut owners = runs.map(|run| run.sink_context("out", false)).map(|cx| (cx.epoch, (cx.still_owner)().is_ok()));
    owners.sort_unstable();
    assert_eq!(owners, [(1, false), (2, false), (3, false), (4, true)]);
}

#[test]
#[ignore = "needs s3"]
fn a_kept_checkpoint_moves_from_a_bucket_to_a_folder_and_back() {
    if !in_child_for(SERVER, "sluiceway") {
        return;
    }
    let (bucket, folder) = (new_location(), Folder::new());
    let mut checkpoints = start(&bucket);
    checkpoints.commit(snapshot(segment([1], b""), 1), AT_ONCE).unwrap();
    checkpoints.close(Some("out")).unwrap();

    let mut checkpoints = start(&Options { start_from: Some(format!("{}#out", bucket.location)), ..folder.options() });
    checkpoints.commit(snapshot(segment([2], b""), 2), AT_ONCE).unwrap();
    checkpoints.close(Some("back")).unwrap();
    let back = Options { start_from: Some(format!("{}#back", folder.options().location)), ..bucket.clone() };
    assert_eq!(keys(&start(&back)), [1, 2]);

    let location = Location::open(&bucket.location).unwrap();
    assert_eq!(location.kept().unwrap()[0].0, "out");
    location.verify_kept("out").unwrap();
    location.forget("out").unwrap();
    assert!(location.kept().unwrap().is_empty());
}

#[test]
#[ignore = "needs s3"]
fn a_wrong_key_is_named_but_not_shown() {
    if in_child_for(SERVER, "hush-hush") {
        let error = Checkpoints::open(&new_location()).map(drop).unwrap_err().to_string();
        assert!(error.contains("SignatureDoesNotMatch") && !error.contains("hush-hush"), "{error}");
    }
}

#[test]
#[ignore = "needs s3"]
fn a_wrong_bucket_is_named() {
    if in_child_for(SERVER, "sluiceway") {
        let error = Checkpoints::open(&options("s3://no-such-bucket/job")).map(drop).unwrap_err().to_string();
        assert!(error.contains("s3://no-such-bucket/job") && error.contains("NoSuchBucket"), "{error}");
    }
}

#[test]
fn a_server_that_is_away_is_a_passing_fault_and_keys_in_the_address_are_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    if in_child_for(&server, "sluiceway") {
        assert_fails(Checkpoints::open(&new_location()), ErrorKind::Passing, "cannot list s3://sluiceway/test/");
        let error = Checkpoints::open(&options("s3://key:hush-hush@bucket/job")).map(drop).unwrap_err().to_string();
        assert!(error.contains("AWS_*") && !error.contains("hush-hush"), "{error}");
    }
}
