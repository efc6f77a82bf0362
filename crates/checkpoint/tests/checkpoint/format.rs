use std::fs;
use std::path::Path;

use sluiceway_checkpoint::{Checkpoints, Snapshot};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::*;

/// A copy of a location that format 1 wrote: three commits, the last with a deletion, an expiry and pending output.
fn format_1() -> Folder {
    let folder = Folder::new();
    for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoint/format-1").read_dir().unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    folder
}

#[test]
fn format_1_is_still_read() {
    let (folder, table) = (format_1(), Table::new("table"));
    let mut checkpoints = table.start(&folder.options(), true).unwrap();
    assert_eq!(contents(&checkpoints), [(0, b"zero".to_vec()), (2, b"two".to_vec())].into());
    assert_eq!(table.records(), "pending output");
    assert_eq!(table.rows.lock().unwrap().opens[0].slot, "fbc80a0254d4e9c7-out-2a99f3c9");
    assert_eq!(checkpoints.commit(Snapshot::default(), AT_ONCE).unwrap().number, 4);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let folder = format_1();
    let file = folder.files("manifest").pop().unwrap();
    let mut bytes = fs::read(&file).unwrap();
    bytes[8] = 2;
    let (checked, checksum) = bytes.split_last_chunk_mut().unwrap();
    *checksum = xxh3_64(checked).to_le_bytes();
    fs::write(file, bytes).unwrap();
    assert_refused(Checkpoints::open(&folder.options()), "is in checkpoint format 2");
}
