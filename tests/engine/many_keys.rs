//! Enough keys that tables free their memory as they go, which must change no result, before or after a restore.

use sluiceway::{Dedup, Generator, Job, Outcome, Stream, Timestamp};

use crate::support::{Folder, millis, run, settings};

const RECORDS: u64 = 60_000;

/// The results for the numbers below [`RECORDS`], each at its own time, from a job that stops several times.
fn with_stops(describe: fn(Stream<u64>) -> Stream<u64>) -> Vec<u64> {
    let (folder, mut results) = (Folder::new(), Vec::new());
    for (workers, stop_at) in [(1, 15_000), (2, 31_000), (1, 47_000), (3, RECORDS)] {
        let mut settings = folder.checkpointed(settings(workers, 250));
        (settings.out_of_orderness, settings.checkpoint_interval) = (Some(millis(0)), millis(50));
        let job = Job::new("many", settings);
        let stopper = job.stopper();
        let numbers = job.read_from(Generator::new(RECORDS, move |number, _| {
            if number == stop_at {
                stopper.stop();
            }
            number
        }));
        let output = describe(numbers.event_time(|&number| Timestamp::from_millis(number as i64))).collect();
        assert_eq!(run(job).unwrap().outcome == Outcome::Finished, stop_at == RECORDS);
        results.extend(output.take());
    }
    results
}

#[test]
fn state_that_went_back_to_its_default_stays_gone() {
    // Each key comes three times, 3000 records apart, and forgets itself the second time.
    let results = with_stops(|numbers| {
        numbers.key_by(|number| (number / 9000, number % 3000)).map_with_state(|_, seen: &mut u64| {
            *seen = (*seen + 1) % 2;
            *seen
        })
    });
    assert!(results.into_iter().eq((0..RECORDS).map(|number| u64::from(number % 9000 / 3000 != 1))));
}

#[test]
fn a_key_is_remembered_for_exactly_its_time_to_live() {
    let exact =
        with_stops(|numbers| numbers.key_by(|it| (it / 16_000, it % 4000)).dedup(Dedup::exact().ttl(millis(8000))));
    assert!(exact.iter().copied().eq((0..RECORDS).filter(|number| number % 8000 < 4000)));
    let hashed = with_stops(|numbers| numbers.key_by(|it| it % 4000).dedup(Dedup::bloom(0.01).ttl(millis(8000))));
    assert!(hashed == exact);
}
