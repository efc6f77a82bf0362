//! Bloom filters and HyperLogLog keep to their stated errors.

use sluiceway::aggregate::{BloomDistinct, HllDistinct};
use sluiceway::window::{Counting, Sliding, Tumbling};
use sluiceway::{Dedup, Generator, Job, Outcome, Stream, Timestamp};

use crate::support::{Folder, millis, run, settings};

/// The numbers below `distinct`, twice over. The job stops when it comes to the record `stop_at`.
fn twice(job: &Job, distinct: u64, stop_at: Option<u64>) -> Stream<u64> {
    let stopper = job.stopper();
    job.read_from(Generator::new(2 * distinct, move |nth, _| {
        if Some(nth) == stop_at {
            stopper.stop();
        }
        nth % distinct
    }))
}

#[test]
fn a_bloom_filter_keeps_to_its_rate_as_it_grows_and_after_a_restore() {
    // The filters start with room for 65,536 keys in all.
    let (folder, distinct, mut kept) = (Folder::new(), 250_000, Vec::new());
    for (workers, stop_at, outcome) in [(2, Some(100_000), Outcome::Stopped), (3, None, Outcome::Finished)] {
        let mut settings = folder.checkpointed(settings(workers, 2000));
        settings.checkpoint_interval = millis(500);
        let job = Job::new("unique", settings);
        let unique = twice(&job, distinct, stop_at).key_by(|&number| number).dedup(Dedup::bloom(0.01)).collect();
        assert_eq!(run(job).unwrap().outcome, outcome);
        kept.extend(unique.take());
    }
    assert!(kept.is_sorted_by(|a, b| a < b), "a duplicate got through");
    assert!((distinct * 99 / 100..distinct).contains(&(kept.len() as u64)), "{} were kept", kept.len());
}

fn counts(count: impl Fn(Stream<u64>) -> Stream<u64>, distinct: u64) -> Vec<u64> {
    let count = |folder: &Folder, workers, stop_at| {
        let mut settings = folder.checkpointed(settings(workers, distinct as usize / 40));
        settings.checkpoint_interval = millis(500);
        let job = Job::new("visitors", settings);
        let numbers = twice(&job, distinct, stop_at).event_time(|&number| Timestamp::from_millis(number as i64 % 3));
        let counts = count(numbers).collect();
        run(job).unwrap();
        counts.take()
    };
    let (undisturbed, folder) = (count(&Folder::new(), 1, None), Folder::new());
    let resumed = [count(&folder, 2, Some(distinct / 2)), count(&folder, 3, None)].concat();
    assert_eq!(resumed, undisturbed, "even an estimate is repeatable");
    resumed
}

#[track_caller]
fn assert_within_two_percent(counts: &[u64], truth: &[u64]) {
    let is_close = |(count, truth): (&u64, &u64)| count.abs_diff(*truth) * 50 <= *truth;
    assert!(counts.len() == truth.len() && counts.iter().zip(truth).all(is_close), "{counts:?} is not {truth:?}");
}

#[test]
fn distinct_counts_of_the_whole_stream_are_within_two_percent() {
    for (counting, third) in
        [(Counting::Bloom, 100), (Counting::Bloom, 8000), (Counting::Hll, 100), (Counting::Hll, 12_000)]
    {
        let count = |numbers: Stream<u64>| {
            let windows = numbers.window(Sliding::of(millis(3)).every(millis(1)));
            windows.count_distinct(counting, |&number| number).map(|count| count.value)
        };
        assert_within_two_percent(&counts(count, 3 * third), &[1, 2, 3, 2, 1].map(|thirds| thirds * third));
    }
}

#[test]
fn distinct_counts_for_each_key_are_within_two_percent() {
    let count = |numbers: Stream<u64>| {
        let both = (BloomDistinct::of(|&number: &u64| number), HllDistinct::of(|&number: &u64| number));
        let windows = numbers.key_by(|number| number % 2).window(Tumbling::of(millis(3)));
        windows.aggregate(both).results().flat_map(|count| [count.value.0, count.value.1])
    };
    assert_within_two_percent(&counts(count, 30_000), &[15_000; 4]);
}
