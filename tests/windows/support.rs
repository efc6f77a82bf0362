//! Random input, and running a job on it in every way that must not matter.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Serialize};
use sluiceway::testing::spilling;
use sluiceway::window::{Timing, Window};
use sluiceway::{Counts, Job, KeyedStream, Outcome, Settings, Stream, Timestamp, Watermarks};

pub(crate) const KEYS: u8 = 3;

pub(crate) fn cases(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(7);
    ProptestConfig { cases, rng_seed, failure_persistence: None, max_shrink_iters: 100, ..ProptestConfig::default() }
}

pub(crate) fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis.unsigned_abs())
}

pub(crate) fn window(start: i64, end: i64) -> Window {
    Window { start: Timestamp::from_millis(start), end: Timestamp::from_millis(end) }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Event {
    /// Its place in the input, by split and then within it.
    pub(crate) id: u32,
    pub(crate) key: u8,
    pub(crate) time: i64,
    /// Its split's watermark before it, for the models alone.
    pub(crate) watermark: i64,
}

/// Two splits whose times drift upwards from before 1970, often by more than the bound on disorder allows.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) splits: [Vec<Event>; 2],
    disorder: i64,
    /// How many more records may come in or go out before the job is stopped.
    fuel: Arc<AtomicI64>,
    stride: i64,
}

pub(crate) fn input() -> impl Strategy<Value = Input> {
    let split = || prop::collection::vec((0..KEYS, 0..5_i64, prop_oneof![3 => 0..3_i64, 1 => 0..25_i64]), 0..50);
    ([split(), split()], prop_oneof![4 => 0..6_i64, 1 => Just(1000)], 1..12_i64).prop_map(
        |(splits, disorder, stride)| {
            let mut ids = 0..;
            let splits = splits.map(|steps| {
                let (mut clock, mut watermark) = (-30, -10_000);
                let events = steps.into_iter().zip(&mut ids).map(|((key, step, delay), id)| {
                    clock += step;
                    let event = Event { id, key, time: clock - delay, watermark };
                    watermark = watermark.max(event.time - disorder - 1);
                    event
                });
                events.collect()
            });
            Input { splits, disorder, fuel: Arc::default(), stride }
        },
    )
}

impl Input {
    pub(crate) fn events(&self) -> Vec<Event> {
        self.splits.concat()
    }

    pub(crate) fn split(&self, job: &Job, nth: usize) -> Stream<Event> {
        self.split_in(job, nth, Timestamp::from_millis)
    }

    fn split_in(&self, job: &Job, nth: usize, unit: fn(i64) -> Timestamp) -> Stream<Event> {
        let events = job.iter(self.splits[nth].clone()).name(format!("split {nth}"));
        let bound = ms(unit(self.disorder).millis() - unit(0).millis());
        self.metered(job, events).event_time_with(Watermarks::out_of_orderness(bound), move |event| unit(event.time))
    }

    pub(crate) fn keyed(&self, job: &Job) -> KeyedStream<u8, Event> {
        self.keyed_in(job, Timestamp::from_millis)
    }

    /// With the events' times in another unit.
    pub(crate) fn keyed_in(&self, job: &Job, unit: fn(i64) -> Timestamp) -> KeyedStream<u8, Event> {
        self.split_in(job, 0, unit).union(self.split_in(job, 1, unit)).key_by(|event| event.key)
    }

    /// The job's rows, key by key, and its counts. They must be the same on any workers, on disk and across stops.
    pub(crate) fn run(&self, describe: &dyn Fn(&Job) -> Stream<Row>) -> (Vec<Row>, Counts) {
        let timed =
            |job: &Job| describe(job).with_time().map(|(time, row)| Row { time: time.map(Timestamp::millis), ..row });
        let run = |settings, fuel| {
            self.fuel.store(fuel, Ordering::Relaxed);
            let job = Job::new("test", settings);
            let rows = self.metered(&job, timed(&job)).collect();
            (job.run().unwrap(), rows.take())
        };
        let (alone, mut rows) = run(settings(1, 1 << 18), i64::MAX);
        let (shared, shared_rows) = run(settings(3, 64), i64::MAX);
        assert_eq!((&shared_rows, &shared.counts), (&rows, &alone.counts));
        let (spilled, spilled_rows) = run(spilling(settings(1, 512)), i64::MAX);
        assert_eq!((&spilled_rows, &spilled.counts), (&rows, &alone.counts));

        let (folder, mut resumed_rows) = (tempfile::tempdir().unwrap(), Vec::new());
        for start in 0.. {
            let mut settings = settings([1, 3, 2, 4][start % 4], 64 << (start / 4 % 3));
            settings.checkpoints = Some(folder.path().display().to_string());
            if start % 3 == self.stride as usize % 3 {
                settings = spilling(settings);
            }
            let (summary, more) = run(settings, self.stride << start.min(20));
            resumed_rows.extend(more);
            if summary.outcome != Outcome::Stopped {
                assert!(start > 0 || alone.counts.read < 40, "the job was never stopped");
                assert_eq!((&resumed_rows, &summary.counts), (&rows, &alone.counts));
                break;
            }
        }
        rows.sort_by_key(|row| row.key);
        (rows, alone.counts)
    }

    fn metered<T: Send + 'static>(&self, job: &Job, records: Stream<T>) -> Stream<T> {
        let (fuel, stopper) = (Arc::clone(&self.fuel), job.stopper());
        records.map(move |record| {
            if fuel.fetch_sub(1, Ordering::Relaxed) == 1 {
                stopper.stop();
            }
            record
        })
    }
}

pub(crate) fn time_of(event: &Event) -> Timestamp {
    Timestamp::from_millis(event.time)
}

pub(crate) fn settings(workers: usize, chunk_bytes: usize) -> Settings {
    let mut settings = Settings::default();
    (settings.parallelism, settings.chunk_bytes) = (NonZeroUsize::new(workers), chunk_bytes);
    settings
}

/// Any window's or join's result, so that one harness serves them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) key: u8,
    pub(crate) time: Option<i64>,
    pub(crate) window: Option<Window>,
    pub(crate) timing: Option<Timing>,
    pub(crate) values: Vec<Option<u32>>,
}

impl Row {
    pub(crate) fn of(key: u8, events: &[Event]) -> Self {
        Self { key, values: events.iter().map(|event| Some(event.id)).collect(), ..Self::default() }
    }

    pub(crate) fn at(self, time: i64) -> Self {
        Self { time: Some(time), ..self }
    }

    pub(crate) fn within(self, window: Window) -> Self {
        Self { window: Some(window), ..self }
    }
}

/// Windows that start at `offset` and every `slide` from there, once for each of the `sizes`, in order of their ends.
pub(crate) fn all_windows(sizes: &[i64], slide: i64, offset: i64) -> Vec<Window> {
    let starts = (-100..300).filter(|start| (start - offset) % slide == 0);
    starts.flat_map(|start| sizes.iter().map(move |size| window(start, start + size))).collect()
}

pub(crate) fn holds(window: Window, event: &Event) -> bool {
    (window.start..window.end).contains(&time_of(event))
}

pub(crate) fn counts_in(window: Window, event: &Event) -> bool {
    holds(window, event) && window.last().millis() > event.watermark
}

/// The events that are in some window, and too late for all.
pub(crate) fn late_for(windows: &[Window], events: &[Event], lateness: i64) -> Vec<Event> {
    let is_late = |event: &&Event| {
        let last = windows.iter().filter(|&&window| holds(window, event)).map(|window| window.last().millis()).max();
        last.is_some_and(|last| last + lateness <= event.watermark)
    };
    events.iter().filter(is_late).copied().collect()
}

pub(crate) fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort();
    rows
}
