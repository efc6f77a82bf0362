//! Each folder of `cases/EXAMPLE/` holds the `args` of a run, its input, and the rows expected of it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{Folder, Running, assert_same_rows, rows};
use crate::memory::quick_scratch;

pub(crate) struct Case {
    pub(crate) folder: Folder,
    pub(crate) command: String,
    pub(crate) expected: Vec<String>,
}

impl Case {
    pub(crate) fn new(example: &str, name: &str) -> Self {
        let folder = Folder::new();
        copy(&data("cases").join(example).join(name), &folder.path(""));
        let (command, expected) = (format!("{example} {}", folder.read("args")), rows(&folder.read("expected.jsonl")));
        Self { folder, command, expected }
    }
}

/// A folder beside this file.
pub(crate) fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/jobs").join(name)
}

/// Copies a file, or all that a folder holds.
pub(crate) fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
    } else {
        fs::create_dir_all(to).unwrap();
        fs::read_dir(from).unwrap().flatten().for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
    }
}

fn passes_its_cases(example: &str) {
    let names: Vec<_> = fs::read_dir(data("cases").join(example)).unwrap().flatten().collect();
    assert!(!names.is_empty());
    let scratch = quick_scratch();
    for name in names.iter().map(|entry| entry.file_name().into_string().unwrap()) {
        let Case { folder, command, expected } = Case::new(example, &name);
        let spilling =
            format!("--parallelism 2 --chunk-bytes 2000 --table-bytes 0 --scratch {}", scratch.path().display());
        for flags in ["--parallelism 1", "--parallelism 3", "--parallelism 3 --chunk-bytes 500", &spilling] {
            println!("{name} {flags}");
            assert_same_rows(&folder.run(&format!("{command} {flags}")).success("finished").rows(), &expected);
        }
    }
}

macro_rules! examples {
    ($($example:ident)*) => {$(
        mod $example {
            #[test]
            fn passes_its_cases() {
                super::passes_its_cases(stringify!($example));
            }

            #[test]
            fn runs_and_ends_with_no_flags() {
                assert!(!super::Folder::new().run(stringify!($example)).success("finished").rows().is_empty());
            }
        }
    )*};
}

examples!(dedup hot_items iot_alarms matchmaking unique_visitors);

#[test]
fn word_count_reads_standard_input() {
    let folder = Folder::new();
    folder.write("text", "To be\nor not to\n");
    let text = fs::File::open(folder.path("text")).unwrap();
    let exit = Running::start(folder.command("word_count").stdin(text)).wait().success("2 read");
    assert_eq!(exit.rows(), [r#"["to",1]"#, r#"["be",1]"#, r#"["or",1]"#, r#"["not",1]"#, r#"["to",2]"#]);
}
