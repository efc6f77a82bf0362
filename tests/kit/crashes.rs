use std::collections::HashMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use sluiceway::testing::Crashes;
use sluiceway::{Context, Job, Process};

use crate::assert_says;

/// Counts in a field of its own, where no checkpoint can see.
#[derive(Default)]
struct CountsOutside(Mutex<HashMap<u32, u32>>);

impl Process<u32, u32> for CountsOutside {
    type State = ();
    type Out = u32;

    fn record(&self, _: u32, (): &mut (), cx: &mut Context<u32, u32>) {
        let count = *self.0.lock().unwrap().entry(*cx.key()).and_modify(|count| *count += 1).or_insert(1);
        cx.emit(count);
    }
}

#[test]
fn state_outside_the_engine_is_caught_the_same_way_each_time() {
    let check = || {
        let outside = |job: &Job| job.iter(0..500_u32).key_by(|n| n % 5).process(CountsOutside::default());
        Crashes::seeded(7).check(outside).unwrap_err().to_string()
    };
    let report = check();
    println!("{report}");
    assert_says(&report, "with seed 7, result ");
    assert_says(&report, " is 1, but undisturbed it is ");
    assert_says(&report, "crashed");
    assert_eq!(report, check());
}

#[test]
fn a_field_that_is_not_saved_is_caught() {
    #[derive(Default, Serialize, Deserialize)]
    struct Forgetful(u32, #[serde(skip)] u32);

    let count = |_, Forgetful(saved, unsaved): &mut Forgetful| {
        (*saved, *unsaved) = (*saved + 1, *unsaved + 1);
        *unsaved
    };
    let report = Crashes::seeded(1).check(|job| job.iter(0..100_u32).key_by(|n| n % 2).map_with_state(count));
    assert_says(report.unwrap_err(), "but undisturbed it is");
}

#[test]
fn a_sound_job_passes_from_files_and_from_memory() {
    let folder = tempfile::tempdir().unwrap();
    for (name, numbers) in [("a.jsonl", 0..300), ("b.jsonl", 300..500)] {
        std::fs::write(folder.path().join(name), numbers.map(|n| format!("{n}\n")).collect::<String>()).unwrap();
    }
    let sums = Crashes::seeded(2).check(|job| {
        let numbers = job.read::<u64>(folder.path().to_str().unwrap()).union(job.iter(500..600));
        numbers.key_by(|_| ()).reduce(|a, b| a + b)
    });
    assert_eq!(sums.unwrap(), (0..600).map(|n| n * (n + 1) / 2).collect::<Vec<u64>>());
}

#[test]
fn tiny_inputs_pass_and_endless_ones_are_refused() {
    for length in 0..3 {
        assert_eq!(Crashes::seeded(3).runs(1).check(|job| job.iter(0..length)).unwrap().len(), length);
    }
    assert_says(Crashes::seeded(3).check(|job| job.channel::<u8>(1).1).unwrap_err(), "must end");
}
