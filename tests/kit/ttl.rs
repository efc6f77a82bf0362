use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway::testing::{Crashes, JobHarness};
use sluiceway::{Context, Job, Process, Timestamp};

use crate::{MINUTE, assert_says, at, in_order, on_workers};

fn count<T>(_: T, count: &mut u32) -> u32 {
    *count += 1;
    *count
}

#[test]
fn expiry_equals_a_model_that_never_sweeps() {
    let mut rng = fastrand::Rng::with_seed(1);
    let records: Vec<_> = (0..3000).map(|second| (rng.u8(..40), second + rng.i64(0..50))).collect();
    let (mut kept, mut watermark) = (HashMap::<u8, (Timestamp, u32)>::new(), Timestamp::MIN);
    let model = records.iter().map(|&(key, second)| {
        let now = at(second).max(watermark);
        watermark = watermark.max(at(second) - Duration::from_millis(1));
        let alive = kept.get(&key).copied().filter(|&(renewed, _)| now < renewed + MINUTE);
        let (renewed, count) = alive.unwrap_or((now, 0));
        kept.insert(key, (renewed.max(now), count + 1));
        count + 1
    });
    let model: Vec<_> = model.collect();
    assert!(model.iter().filter(|&&count| count == 1).count() > 300);

    let counts = Crashes::seeded(1).settings(in_order()).check(|job| {
        let timed = job.iter(records.clone()).event_time(|&(_, second)| at(second));
        timed.key_by(|&(key, _)| key).ttl(MINUTE).map_with_state(count)
    });
    assert_eq!(counts.unwrap(), model);
}

/// Reports its state every 25 seconds, three times.
struct Reminder;

impl Process<(), i64> for Reminder {
    type State = i64;
    type Out = i64;

    fn record(&self, second: i64, state: &mut i64, cx: &mut Context<(), i64>) {
        *state = second;
        (1..=3).for_each(|nth| cx.timer_at(at(second + 25 * nth)));
    }

    fn timer(&self, _: Timestamp, state: &mut i64, cx: &mut Context<(), i64>) {
        cx.emit(*state);
    }
}

#[test]
fn timers_fire_and_do_not_keep_state_alive() {
    let job = Job::new("remind", on_workers(2));
    let seen = job.iter([7]).event_time(|&second| at(second)).key_by(|_| ()).ttl(MINUTE).process(Reminder).collect();
    job.run().unwrap();
    assert_eq!(seen.take(), [7, 7, 0]);
}

#[test]
fn the_watermark_frees_keys_that_never_come_back() {
    static FREED: AtomicUsize = AtomicUsize::new(0);

    #[derive(Serialize, Deserialize)]
    struct Held(u8);

    impl Drop for Held {
        fn drop(&mut self) {
            FREED.fetch_add(1, SeqCst);
        }
    }

    let test = JobHarness::new();
    let (input, stream) = test.timed_input(|_: &u32| at(0));
    stream.key_by(|&key| key).ttl(MINUTE).map_with_state(|_, held| *held = Some(Held(1))).for_each(drop);
    input.send_all(0..10_000).unwrap();
    input.watermark(at(59)).unwrap();
    assert_eq!(FREED.load(SeqCst), 0);
    input.watermark(at(90)).unwrap();
    assert_eq!(FREED.load(SeqCst), 10_000);
}

#[test]
fn expired_keys_leave_the_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let entries_after = |records: Vec<(u32, i64)>| {
        let mut settings = crate::checkpointed(2, folder.path());
        settings.out_of_orderness = Some(Duration::ZERO);
        let job = Job::new("count", settings);
        let (feed, stream) = job.channel(records.len());
        let keyed = stream.event_time(|&(_, second)| at(second)).key_by(|&(key, _)| key);
        let counts = keyed.ttl(MINUTE).map_with_state(count).into_channel(records.len());
        records.iter().for_each(|&record| feed.send(record).unwrap());
        let running = job.spawn();
        assert_eq!(counts.iter().take(records.len()).count(), records.len());
        running.stop();
        running.join().unwrap();
        crate::stored(folder.path(), "map_with_state").entries
    };
    assert_eq!(entries_after((0..5000).map(|key| (key, 0)).collect()), 5000);
    assert_eq!(entries_after(vec![(0, 100)]), 1);
}

#[test]
fn a_time_to_live_needs_a_time() {
    let job = Job::new("count", on_workers(1));
    job.iter([1]).key_by(|&key| key).ttl(MINUTE).reduce(i32::max).for_each(drop);
    assert_says(job.run().unwrap_err(), "state with a time to live needs a time");
}
