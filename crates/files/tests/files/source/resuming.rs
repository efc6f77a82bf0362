use std::fs;

use super::{Folder, assert_fails, drain, lines, next, open, packed, values};

fn numbers() -> String {
    (1000..9000).map(|number| format!("{number}\n")).collect()
}

/// A position with `a` finished, half of `b` read, and `c` not begun.
fn part_read(b: &str) -> (Folder, Vec<u8>) {
    let folder = Folder::new();
    for name in ["a", b, "c"] {
        folder.write(name, packed(name, numbers().as_bytes()));
    }
    let mut reader = open(&lines(&folder.at("")), None).unwrap();
    while next(&mut *reader, 0, 1 << 20).unwrap().is_some() {}
    next(&mut *reader, 1, 20_000).unwrap();
    (folder, reader.position(1).unwrap())
}

#[test]
fn a_copy_resumes_with_what_it_has_gained_and_without_what_was_finished() {
    let (folder, position) = part_read("b");
    fs::remove_dir_all(folder.at("")).unwrap();
    folder.write("b", numbers() + "grown\n");
    folder.write("c", numbers());
    folder.write("0", "new\n");
    let rest = values(drain(&mut *open(&lines(&folder.at("")), Some(position)).unwrap(), 4096));
    assert_eq!([&rest[0], &rest[4000], &rest[4001], &rest[12_001]], ["5000", "grown", "1000", "new"]);
}

#[test]
fn a_changed_file_is_refused() {
    let cases = [
        ("a", Some(numbers().replace("1000", "1111")), "replaced"),
        ("b", Some(numbers().replace("1000", "1111")), "replaced"),
        ("b", Some(numbers().replace("3000\n", "3000\n3000\n")), "replaced"),
        ("b", Some(numbers().replace("8999\n", "")), "cut short"),
        ("b", None, "removed"),
        ("c", Some(String::new()), "cut short"),
        ("c", None, "removed"),
    ];
    for (name, content, cause) in cases {
        let (folder, position) = part_read("b");
        match content {
            Some(content) => drop(folder.write(name, content)),
            None => fs::remove_file(folder.at(name)).unwrap(),
        }
        assert_fails(open(&lines(&folder.at("")), Some(position)), &folder.at(name), cause);
    }
}

#[test]
fn a_changed_archive_is_refused() {
    let (folder, position) = part_read("b.gz");
    folder.write("b.gz", packed("b.gz", (numbers().replace("3000\n", "") + &numbers()).as_bytes()));
    assert_fails(open(&lines(&folder.at("")), Some(position)), &folder.at("b.gz"), "replaced");
}

#[test]
fn a_file_cut_short_while_it_is_read_is_an_error() {
    let folder = Folder::new();
    let mut reader = open(&lines(&folder.write("a", numbers())), None).unwrap();
    next(&mut *reader, 0, 100).unwrap();
    folder.write("a", "");
    assert_fails(drain(&mut *reader, 100), &folder.at("a"), "cut short");
}
