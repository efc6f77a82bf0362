//! The test kit, and the operators around user functions: state, counters, set-up and async calls.

mod async_map;
mod collections;
mod crashes;
mod functions;
mod harness;
mod in_tokio;
mod memory;
mod training;
mod ttl;

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use sluiceway::{Settings, Timestamp};

const MINUTE: Duration = Duration::from_secs(60);

fn at(second: i64) -> Timestamp {
    Timestamp::from_secs(second)
}

fn on_workers(workers: usize) -> Settings {
    let mut settings = Settings::default();
    settings.parallelism = NonZeroUsize::new(workers);
    settings
}

fn checkpointed(workers: usize, folder: &Path) -> Settings {
    let mut settings = on_workers(workers);
    settings.checkpoints = Some(folder.display().to_string());
    settings
}

/// Settings under which the watermark follows right behind the newest record.
fn in_order() -> Settings {
    let mut settings = Settings::default();
    settings.out_of_orderness = Some(Duration::ZERO);
    settings
}

#[track_caller]
fn assert_says(message: impl ToString, words: &str) {
    let message = message.to_string();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}

/// What the newest checkpoint holds for a step.
fn stored(folder: &Path, step: &str) -> sluiceway_checkpoint::StepSummary {
    let location = sluiceway_checkpoint::Location::open(folder.to_str().unwrap()).unwrap();
    location.newest().unwrap().unwrap().steps.into_iter().find(|stored| stored.name == step).unwrap()
}
