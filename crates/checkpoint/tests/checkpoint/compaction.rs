use std::collections::BTreeMap;
use std::time::Duration;

use sluiceway_checkpoint::{Checkpoints, Location, Segment, Snapshot};

use crate::support::*;

/// Commits with a pause, as a job does, which gives a debug build's compaction its turn.
fn commit(checkpoints: &mut Checkpoints, snapshot: Snapshot) {
    checkpoints.commit(snapshot, AT_ONCE).unwrap();
    std::thread::sleep(Duration::from_millis(2));
}

fn stored_bytes(folder: &Folder) -> u64 {
    Location::open(&folder.options().location).unwrap().newest().unwrap().unwrap().steps[0].bytes
}

#[test]
fn a_long_run_keeps_garbage_objects_and_manifest_flat() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    let mut random = fastrand::Rng::with_seed(1);
    let mut expected = BTreeMap::new();
    for round in 0..1000_u32 {
        let mut segment = Segment::default();
        for _ in 0..50 {
            let (key, value) = (random.u64(..2000), random.bool().then(|| round.to_le_bytes().repeat(50)));
            push(&mut segment, key, value.as_deref(), i64::MAX);
            match value {
                Some(value) => expected.insert(key, value),
                None => expected.remove(&key),
            };
        }
        commit(&mut checkpoints, snapshot(segment, expected.len() as u64));
    }
    assert_eq!(contents(&checkpoints), expected);
    checkpoints.close(None).unwrap();

    // Without compaction there would be 1000 objects, 6 MB of entries and a manifest of 60 KB.
    let size = |extension| folder.files(extension).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
    let (objects, state, manifest) = (folder.files("state").len(), size("state"), size("manifest"));
    assert!(objects < 100 && state < 1_000_000 && manifest < 6000, "{objects} objects, {state} and {manifest} bytes");
}

#[test]
fn a_table_larger_than_the_sort_buffer_is_merged_and_its_deletions_go() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    commit(&mut checkpoints, snapshot(segment(0..40_000, &[1; 1000]), 40_000));
    let mut changes = segment(0..10, &[2; 1000]);
    (1000..40_000).for_each(|key| push(&mut changes, key, None, i64::MAX));
    commit(&mut checkpoints, snapshot(changes, 1000));
    for tries in 0.. {
        assert!(tries < 10_000, "it was never compacted");
        commit(&mut checkpoints, snapshot(Segment::default(), 1000));
        if stored_bytes(&folder) < 1_030_000 {
            break;
        }
    }
    assert_eq!(contents(&checkpoints), (0..1000).map(|key| (key, vec![1 + u8::from(key < 10); 1000])).collect());
}
