use std::fs;

use sluiceway_conformance::Row;
use sluiceway_conformance::source::Reading;
use sluiceway_files::FileSource;
use sluiceway_formats::Format;

use super::{Folder, assert_fails, drain, lines, open, values};

#[test]
fn a_line_is_read_only_once_it_has_ended() {
    let folder = Folder::new();
    let source = lines(&folder.write("log", "one\ntw")).follow();
    let mut reader = open(&source, None).unwrap();
    assert_eq!(values(drain(&mut *reader, 100)), ["one"]);
    let position = reader.position(1).unwrap();
    folder.append("log", "o\nthr");
    assert_eq!(values(drain(&mut *reader, 100)), ["two"]);
    assert_eq!(values(drain(&mut *open(&source, Some(position)).unwrap(), 100)), ["two"]);
}

#[test]
fn a_folder_gains_files_and_keeps_their_order_on_resuming() {
    let folder = Folder::new();
    let source = FileSource::<Row>::by_name(&folder.at(""), Format::Json).follow();
    let mut reading = Reading::open(&source, None);
    folder.write("z.csv", "text,id\nrow 0,0\n");
    reading.read_to(1);
    folder.write("new/a.csv", "1,row 1\n");
    reading.read_to(2);
    assert_eq!(reading.rows(), Row::numbered(0..2));
    folder.append("z.csv", "row 2,2\n");
    let mut resumed = open(&source, Some(reading.position())).unwrap();
    assert_eq!(resumed.splits().unwrap()[0].name, folder.at("z.csv"));
    assert_eq!(values(drain(&mut *resumed, 100)), Row::numbered(2..3));
}

#[test]
fn truncation_and_rotation_are_errors() {
    for (content, cause) in [("", "cut short"), ("another, longer log\n", "replaced")] {
        let folder = Folder::new();
        let mut reader = open(&lines(&folder.write("log", "one\n")).follow(), None).unwrap();
        drain(&mut *reader, 100).unwrap();
        folder.write("log", content);
        assert_fails(drain(&mut *reader, 100), &folder.at("log"), cause);
    }
}

#[test]
fn a_file_may_be_removed_only_once_it_has_been_read() {
    let folder = Folder::new();
    folder.write("done", "one\n");
    folder.write("half", "one\ntw");
    let source = lines(&folder.at("")).follow();
    let mut reader = open(&source, None).unwrap();
    drain(&mut *reader, 100).unwrap();
    fs::remove_file(folder.at("done")).unwrap();
    assert!(drain(&mut *reader, 100).unwrap().is_empty());
    assert!(drain(&mut *open(&source, Some(reader.position(1).unwrap())).unwrap(), 100).unwrap().is_empty());
    fs::remove_file(folder.at("half")).unwrap();
    assert_fails(drain(&mut *reader, 100), &folder.at("half"), "removed");
}
