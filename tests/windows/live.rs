//! Jobs whose input stays open: results come, and state goes, as time passes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use sluiceway::aggregate::Count;
use sluiceway::join::Offset::{After, Before};
use sluiceway::testing::JobHarness;
use sluiceway::window::{CountWindows, Session, Sliding, Timing, Tumbling, Updating};
use sluiceway::{Job, Timestamp, Watermarks};

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn the_clock_closes_processing_time_windows_with_no_further_input() {
    let job = Job::new("test", settings(2, 64));
    let (feed, records) = job.channel::<u8>(10);
    let (first, rest) = records.processing_time().fork();
    let (second, rest) = rest.fork();
    let (third, fourth) = rest.fork();
    let shape = Tumbling::of(ms(50)).offset(ms(7));
    let tumbling = first.key_by(|&key| key).window(shape).aggregate(Count).results().into_channel(10);
    let sessions =
        second.key_by(|&key| key).window(Session::with_gap(ms(50))).aggregate(Count).results().into_channel(10);
    let forever = Updating::of(Tumbling::of(ms(1 << 50))).early_every(ms(50));
    let updates = third.key_by(|&key| key).window(forever).aggregate(Count).results().into_channel(10);
    let pairs = fourth.key_by(|&key| key).window(CountWindows::of(2)).aggregate(Count).results().into_channel(10);
    let (running, before) = (job.spawn(), Timestamp::now());
    feed.send(1).unwrap();

    let result = tumbling.recv_timeout(PATIENCE).unwrap();
    assert_eq!((result.value, result.window.start.millis() % 50), (1, 7));
    assert!(before < result.window.end && result.window.end <= Timestamp::now());
    let session = sessions.recv_timeout(PATIENCE).unwrap().window;
    assert!(before <= session.start && session.end == session.start + ms(50) && session.end <= Timestamp::now());
    assert_eq!(updates.recv_timeout(PATIENCE).unwrap().timing, Timing::Early);
    assert!(pairs.try_recv().is_err());

    drop(feed);
    running.join().unwrap();
    assert_eq!(updates.recv().unwrap().timing, Timing::OnTime);
    assert_eq!(pairs.recv().unwrap(), (1, 1));
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn processing_time_windows_equal_the_model(
        steps in prop::collection::vec((0..KEYS, 0..9_i64), 0..30),
        (size, slide, workers) in (1..12_i64, 1..9_i64, 1..5_usize),
    ) {
        let test = JobHarness::with_settings(settings(workers, 64));
        let (input, keys) = test.input::<u8>();
        let windows = keys.processing_time().key_by(|&key| key).window(Sliding::of(ms(size)).every(ms(slide)));
        let results = windows.aggregate(Count).results().map(|it| ((it.window.start.millis(), it.key), it.value)).collect();
        let (mut model, mut found) = (BTreeMap::new(), BTreeMap::new());
        for (key, pause) in steps {
            let now = test.now().millis();
            input.send(key).unwrap();
            let starts = (now + 1 - size..=now).filter(|start| start % slide == 0);
            starts.for_each(|start| *model.entry((start, key)).or_insert(0) += 1);
            test.advance_clock(ms(pause)).unwrap();
            found.extend(results.take());
            let closed = model.iter().filter(|((start, _), _)| start + size <= now + pause);
            prop_assert_eq!(Vec::from_iter(&found), Vec::from_iter(closed));
        }
        test.finish().unwrap();
        found.extend(results.take());
        prop_assert_eq!(found, model);
    }
}

/// A record that shows whether it still exists.
#[derive(Serialize, Deserialize)]
struct Tracked(i64, #[serde(skip)] Arc<()>);

#[test]
fn joins_free_their_records_as_the_watermark_passes() {
    for as_of in [false, true] {
        let (job, token, most) = (Job::new("test", settings(2, 640)), Arc::new(()), Arc::new(AtomicUsize::new(0)));
        let side = || {
            let token = Arc::clone(&token);
            let records = job.iter(0..10_000).map(move |time| Tracked(time, Arc::clone(&token)));
            let timed = records.event_time_with(Watermarks::out_of_orderness(ms(0)), |it| Timestamp::from_millis(it.0));
            // One hot key, among many that never come again.
            timed.key_by(|record| record.0 % 2 * record.0)
        };
        let (join, seen) = (side().join(side()), Arc::clone(&most));
        let note = move |left: &Tracked, _: &Tracked| seen.fetch_max(Arc::strong_count(&left.1), Ordering::Relaxed);
        if as_of {
            join.as_of_within(ms(5)).inner(note)
        } else {
            join.between(Before(ms(5)), After(ms(5))).inner(note)
        }
        .for_each(drop);
        job.run().unwrap();
        assert!((1..1000).contains(&most.load(Ordering::Relaxed)), "{most:?} records at once");
    }
}
