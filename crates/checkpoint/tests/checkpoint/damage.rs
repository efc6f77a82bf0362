use std::fs;
use std::path::Path;

use sluiceway_checkpoint::{Checkpoints, Location};

use crate::support::*;

fn closed_job() -> Folder {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    checkpoints.commit(snapshot(segment(0..3, b"value"), 3), AT_ONCE).unwrap();
    checkpoints.close(None).unwrap();
    folder
}

/// Flips a bit of each byte in turn, and cuts the file at each length.
fn for_each_damage(file: &Path, mut check: impl FnMut(&str)) {
    let (whole, name) = (fs::read(file).unwrap(), file.file_name().unwrap().to_str().unwrap());
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&flipped, &whole[..at]] {
            fs::write(file, damaged).unwrap();
            check(name);
        }
    }
}

#[test]
fn a_damaged_or_missing_manifest_is_named() {
    let folder = closed_job();
    let file = &folder.files("manifest")[0];
    for_each_damage(file, |name| assert_refused(Checkpoints::open(&folder.options()), name));
    fs::remove_file(file).unwrap();
    assert_refused(Checkpoints::open(&folder.options()), "*.manifest is missing");
}

#[test]
fn damaged_or_missing_state_is_named() {
    let folder = closed_job();
    let (checkpoints, location) = (folder.start(), Location::open(&folder.options().location).unwrap());
    let check = |words: &str| {
        assert_refused(try_contents(&checkpoints), words);
        assert_refused(location.verify(), words);
    };
    let file = &folder.files("state")[0];
    for_each_damage(file, check);
    check("is cut short");
    fs::remove_file(file).unwrap();
    check(".state is missing");
}

#[test]
fn an_older_manifest_never_stands_in_and_cannot_double_output() {
    let (folder, table) = (Folder::new(), Table::new("table"));
    let mut checkpoints = table.start(&folder.options(), true).unwrap();
    checkpoints.commit(emitting("a"), AT_ONCE).unwrap();
    let older = folder.files("manifest").pop().unwrap();
    let older_bytes = fs::read(&older).unwrap();
    checkpoints.commit(emitting("b"), AT_ONCE).unwrap();
    checkpoints.close(None).unwrap();
    let newest = folder.files("manifest").pop().unwrap();
    fs::write(older, older_bytes).unwrap();

    fs::write(&newest, "").unwrap();
    assert_refused(table.start(&folder.options(), true), "is cut short");
    fs::remove_file(newest).unwrap();
    assert_refused(table.start(&folder.options(), true), "would write some twice");
    assert_eq!(table.records(), "a b");
}

#[test]
#[cfg(unix)]
fn a_disk_that_fills_is_a_lasting_error_and_leaves_the_last_checkpoint() {
    // A limit on the size of files makes a real write fail half way, and needs no privileges.
    if !in_child("trap '' XFSZ; ulimit -f 64") {
        return;
    }
    let folder = closed_job();
    let mut checkpoints = folder.start();
    let too_much = snapshot(segment(0..1000, &[0; 1000]), 1000);
    assert_refused(checkpoints.commit(too_much, &|| false), ".state: Unable to copy data to file: File too large");
    checkpoints.close(None).unwrap();
    assert_eq!(keys(&folder.start()), [0, 1, 2]);
}

#[test]
fn an_unwritable_folder_is_a_lasting_error_and_leaves_the_last_checkpoint() {
    let parent = Folder::new();
    let (folder, aside) = (parent.path().join("job"), parent.path().join("aside"));
    let options = options(folder.to_str().unwrap());
    let mut checkpoints = start(&options);
    checkpoints.commit(snapshot(segment([1], b""), 1), AT_ONCE).unwrap();
    checkpoints.close(None).unwrap();

    // Permissions would not stop root, but a file in the folder's place does.
    let mut checkpoints = start(&options);
    fs::rename(&folder, &aside).unwrap();
    fs::write(&folder, "").unwrap();
    assert_refused(checkpoints.commit(snapshot(segment([2], b""), 2), &|| false), "cannot write");
    fs::remove_file(&folder).unwrap();
    fs::rename(&aside, &folder).unwrap();
    assert_eq!(keys(&start(&options)), [1]);
}
