use sluiceway_connector::Source;
use sluiceway_files::FileSource;
use sluiceway_formats::Format;

use super::{Folder, assert_fails, lines, next, open, packed, read_all, values};

fn tree() -> Folder {
    let folder = Folder::new();
    for name in ["b.log", "a/z.log", "a/y.txt", "c [1].log", ".hidden.log", "_SUCCESS", "_tmp/x.log", "a/.git/w.log"] {
        folder.write(name, name);
    }
    folder
}

#[test]
fn a_folder_is_read_in_order_without_hidden_names() {
    let folder = tree();
    assert_eq!(values(read_all(&lines(&folder.at("")))), ["a/y.txt", "a/z.log", "b.log", "c [1].log"]);
    assert_eq!(values(read_all(&lines(&folder.at("_tmp")))), ["_tmp/x.log"]);
}

#[test]
fn a_glob_matches_hidden_names_only_when_asked() {
    let folder = tree();
    let read = |pattern| values(read_all(&lines(&folder.at(pattern))));
    assert_eq!(read("**/*.log"), ["a/z.log", "b.log", "c [1].log"]);
    assert_eq!(read("_*"), ["_SUCCESS", "_tmp/x.log"]);
    assert_eq!(read("c [1].log"), ["c [1].log"]);
    assert_eq!(lines(&folder.at("b.*")).info().paths, [folder.at("b.log")]);
}

#[test]
fn finding_nothing_is_an_error() {
    let folder = Folder::new();
    for (name, cause) in
        [("in.csv", "no such file"), ("", "has no files"), ("*.csv", "no file matches"), ("[", "pattern")]
    {
        assert_fails(open(&lines(&folder.at(name)), None), &folder.at(name), cause);
    }
}

#[test]
fn each_name_gives_its_own_format() {
    let folder = Folder::new();
    folder.write("a.CSV", "x,1\n");
    folder.write("b.tsv.gz", packed("b.gz", b"y,z\t2\n"));
    folder.write("c.txt", r#"["w",3]"#);
    let source = FileSource::<(String, u8)>::by_name(&folder.at(""), Format::Json);
    assert_eq!(values(read_all(&source)), [("x".into(), 1), ("y,z".into(), 2), ("w".into(), 3)]);
}

#[cfg(target_os = "linux")]
#[test]
fn thousands_of_files_are_interleaved_with_few_open() {
    let folder = Folder::new();
    for file in 0..2000 {
        folder.write(&format!("{file:04}"), format!("first\n{}\n{file}\n", "x".repeat(5000)));
    }
    let mut reader = open(&lines(&folder.at("")), None).unwrap();
    (0..2000).for_each(|split| assert_eq!(next(&mut *reader, split, 1).unwrap().unwrap().len(), 1));
    let links = std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|link| link.ok()?.path().read_link().ok());
    assert!(links.filter(|file| file.starts_with(folder.at(""))).count() <= 32);
    for split in 0..2000 {
        assert_eq!(next(&mut *reader, split, 9000).unwrap().unwrap()[1].value, Ok(split.to_string()));
    }
}

#[cfg(unix)]
#[test]
fn a_named_pipe_hands_over_what_is_ready_and_then_ends() {
    use std::io::Write;

    use sluiceway_conformance::Row;
    use sluiceway_conformance::source::{Answer, Reading};

    let folder = Folder::new();
    let path = folder.at("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let source = FileSource::<Row>::by_name(&path, Format::Csv);
    assert!(!source.info().finite && !source.info().replayable);
    let mut reading = Reading::open(&source, None);
    assert_eq!(reading.read(0), Answer::CaughtUp);
    let mut writer = std::fs::File::create(&path).unwrap();
    writer.write_all(b"0,row 0\n1,ro").unwrap();
    reading.read_to(1);
    writer.write_all(b"w 1").unwrap();
    drop(writer);
    reading.read_to(2);
    assert_eq!((reading.rows(), reading.read(0)), (Row::numbered(0..2), Answer::End));
    assert_fails(open(&source, None), &path, "cannot be read again");
}
