//! Counts the words on standard input: `cargo run --example word_count < README.md`.

use std::process::ExitCode;

use sluiceway::formats::Format;
use sluiceway::{Job, Settings};

fn main() -> ExitCode {
    let job = Job::new("word-count", Settings::default()).assuming(Format::Lines);
    job.read::<String>("-")
        .flat_map(|line| line.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>())
        .key_by_ref(|word| word)
        .map_with_state(|word, count: &mut u64| {
            *count += 1;
            (word, *count)
        })
        .write("-");
    job.main()
}
