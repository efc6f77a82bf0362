use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sluiceway::testing::{Crashes, JobHarness};
use sluiceway::{Calls, Context, Error, Job, Process, Stream, Timestamp};
use tokio::sync::{Barrier, Semaphore};
use tokio::time::sleep;

use crate::{assert_says, at, checkpointed, in_order, on_workers};

const PATIENCE: Duration = Duration::from_secs(120);

/// Takes up to 3 ms, so that calls overtake each other.
async fn dawdle(number: i64) -> Result<i64, sluiceway::connector::Cause> {
    sleep(Duration::from_millis(number.unsigned_abs() * 7 % 4)).await;
    Ok(number)
}

/// Shows the watermark at each record, and where a timer for each falls among them.
struct Witness;

impl Process<i64, i64> for Witness {
    type State = ();
    type Out = (Option<i64>, Timestamp);

    fn record(&self, second: i64, (): &mut (), cx: &mut Context<i64, Self::Out>) {
        cx.emit((Some(second), cx.watermark()));
        cx.timer_at(at(second + 5));
    }

    fn timer(&self, at: Timestamp, (): &mut (), cx: &mut Context<i64, Self::Out>) {
        cx.emit((None, at));
    }
}

#[test]
fn in_order_it_equals_a_plain_map_through_crashes() {
    let check = |map: fn(Stream<i64>) -> Stream<i64>| {
        let results = Crashes::seeded(1).settings(in_order()).check(|job| {
            let (first, second) = (job.iter(100..400).name("first"), job.iter((0..500).map(|n| n ^ 3)).name("second"));
            map(first.union(second).event_time(|&second| at(second))).key_by(|second| second % 3).process(Witness)
        });
        results.unwrap()
    };
    assert_eq!(check(|stream| stream.map_async(Calls::ordered(50), dawdle)), check(|stream| stream));
}

#[test]
fn in_any_order_no_record_is_lost_doubled_or_late() {
    let lateness = Crashes::seeded(1).in_any_order().settings(in_order()).check(|job| {
        let results = job.iter(0..1000).event_time(|&second| at(second)).map_async(Calls::unordered(50), dawdle);
        let seen = results.key_by(|second| second % 3).process(Witness);
        seen.flat_map(|(second, watermark)| second.map(|second| (second, at(second) <= watermark)))
    });
    let mut lateness = lateness.unwrap();
    lateness.sort_unstable();
    assert!(lateness.into_iter().eq((0..1000).map(|second| (second, false))));
}

#[test]
fn a_slow_call_holds_the_watermark_but_not_other_results() {
    static GATE: Semaphore = Semaphore::const_new(0);
    let job = Job::new("slow", in_order());
    let results = job.iter([0, 100]).event_time(|&second| at(second)).map_async(Calls::unordered(2), async |second| {
        let _pass = if second == 0 { Some(GATE.acquire().await?) } else { None };
        Ok(second)
    });
    let seen = results.key_by(|_| 0).process(Witness).into_channel(10);
    let running = job.spawn();
    assert_eq!(seen.recv_timeout(PATIENCE), Ok((Some(100), Timestamp::MIN)));
    assert_eq!(seen.recv_timeout(Duration::from_millis(50)), Err(RecvTimeoutError::Timeout));
    GATE.add_permits(1);
    running.join().unwrap();
    assert_eq!(Vec::from_iter(seen), [(Some(0), Timestamp::MIN), (None, at(5)), (None, at(105))]);
}

#[test]
fn calls_that_hang_bound_the_reading_and_survive_a_stop() {
    static READ: AtomicUsize = AtomicUsize::new(0);
    let folder = tempfile::tempdir().unwrap();
    let start = |workers, hang| {
        let mut settings = checkpointed(workers, folder.path());
        settings.chunk_bytes = 64 * 50;
        let job = Job::new("hang", settings);
        let numbers = job.iter(0..10_000).filter(|_| READ.fetch_add(1, SeqCst) < usize::MAX);
        let results = numbers.map_async(Calls::ordered(10), async move |number| match number {
            5.. if hang => std::future::pending().await,
            _ => Ok(number),
        });
        (results.into_channel(10_000), job.spawn())
    };
    let (results, running) = start(2, true);
    assert!(results.iter().take(5).eq(0..5));
    std::thread::sleep(Duration::from_millis(200));
    running.stop();
    let read = running.join().unwrap().counts.read;
    assert!(read < 2000, "{read} were read");

    let (results, running) = start(3, false);
    running.join().unwrap();
    assert!(results.iter().eq(5..10_000));
    assert_eq!(READ.load(SeqCst), 10_000);
}

#[test]
fn a_harness_waits_for_the_calls() {
    let test = JobHarness::new();
    let (input, stream) = test.input();
    let results = stream.map_async(Calls::ordered(4), dawdle).collect();
    input.send_all(0..20).unwrap();
    assert_eq!(results.take(), Vec::from_iter(0..20));
}

#[test]
fn failures_and_time_outs_are_tried_again_and_then_bad() {
    let folder = tempfile::tempdir().unwrap();
    let rejects = folder.path().join("rejects.jsonl");
    let mut settings = on_workers(2);
    settings.rejects = Some(rejects.to_str().unwrap().into());
    let tries = Arc::new(Mutex::new([0; 4]));
    let (job, seen) = (Job::new("flaky", settings), Arc::clone(&tries));
    let calls = Calls::ordered(4).timeout(Duration::from_millis(20)).retries(2);
    let results = job.iter(0..4_usize).map_async(calls, async move |number| {
        seen.lock().unwrap()[number] += 1;
        let tries = seen.lock().unwrap()[number];
        match (number, tries) {
            (1, 1) | (3, _) => std::future::pending().await,
            (1, 2) | (2, _) => Err("no luck".into()),
            _ => Ok(number),
        }
    });
    let results = results.name("ask").collect();
    assert_eq!(job.run().unwrap().counts.bad, 2);
    assert_eq!((results.take(), *tries.lock().unwrap()), (vec![0, 1], [1, 3, 3, 3]));
    let rejects = std::fs::read_to_string(rejects).unwrap();
    assert_says(&rejects, r#""place":"an iterator, record 3","cause":"`ask`: no luck","content":"2""#);
    assert_says(&rejects, "`ask`: the call took more than 20ms");
}

#[test]
fn what_ends_the_job_says_why() {
    let failure = |calls, case| {
        let job = Job::new("fail", on_workers(2));
        let results = job.iter([case]).map_async(calls, async |case| match case {
            0 => Err("no luck".into()),
            1 => Err(Error::lasting("wrong password").into()),
            2 => panic!("oh no"),
            _ => Ok(()),
        });
        results.for_each(drop);
        job.run().unwrap_err()
    };
    assert_says(failure(Calls::ordered(1), 0), "an iterator, record 1: `map_async`: no luck");
    assert_says(failure(Calls::ordered(1).retries(u32::MAX), 1), "`map_async`: wrong password");
    assert_says(failure(Calls::ordered(1), 2), "`map_async` panicked: oh no");
    assert_says(failure(Calls::ordered(0), 3), "concurrency of `map_async` must be from 1");
    assert_says(failure(Calls::ordered(1).timeout(Duration::ZERO), 3), "must not be zero");
}

#[test]
fn a_passing_error_restarts_the_job() {
    static OUTAGES: AtomicUsize = AtomicUsize::new(0);
    let folder = tempfile::tempdir().unwrap();
    let job = Job::new("outage", checkpointed(2, folder.path()));
    let results = job.iter(0..100).map_async(Calls::ordered(4), async |number| match number {
        50 if OUTAGES.fetch_add(1, SeqCst) == 0 => Err(Error::passing("away").into()),
        _ => Ok(number),
    });
    results.for_each(drop);
    assert_eq!((job.run().unwrap().counts.written, OUTAGES.load(SeqCst)), (100, 2));
}

/// The share of the time for which the places were taken, which does not depend on how exact the timer is.
#[test]
fn every_place_is_used_again_and_again_and_no_more() {
    const PLACES: usize = 20;
    for calls in [Calls::ordered(PLACES), Calls::unordered(PLACES)] {
        let (all_busy, open) = (Barrier::new(PLACES), AtomicUsize::new(0));
        let job = Job::new("busy", on_workers(2));
        let results = job.iter(0..100 * PLACES).map_async(calls, async move |_| {
            assert!(open.fetch_add(1, SeqCst) < PLACES);
            all_busy.wait().await;
            Ok(open.fetch_sub(1, SeqCst))
        });
        results.for_each(drop);
        assert_eq!(job.run().unwrap().counts.written, 100 * PLACES as u64);
    }
}
