//! Random pipelines on random inputs. `ENGINE_TEST_SEED` picks other cases, and `ENGINE_TEST_EFFORT` multiplies them.

mod build;
mod logic;
mod model;
mod plan;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sluiceway::testing::spilling;
use sluiceway::{Counts, Job, Outcome, Reject, Settings, Stream, Timestamp};

use self::build::Builder;
use self::logic::Row;
use self::plan::{Pipeline, pipeline};
use crate::support::{Folder, Fuse, Ledger, cluster, run, run_cluster, settings};

type Timed = (Option<Timestamp>, Row);

#[derive(Debug, PartialEq)]
struct Results {
    rows: Vec<Timed>,
    /// Their places and causes, sorted.
    rejects: Vec<(String, String)>,
    counts: Counts,
}

/// One pipeline, with a folder for its files.
struct Case {
    pipeline: Pipeline,
    folder: Folder,
}

impl Case {
    fn new(pipeline: Pipeline) -> Self {
        Self { pipeline, folder: Folder::new() }
    }

    /// A job that stops itself once so many rows have entered or left it, and the stream that it must still write.
    fn job(&self, settings: Settings, rejects: &Ledger, fuse: Option<Fuse>, stop_after: usize) -> (Job, Stream<Timed>) {
        let job = Job::new("random", settings).with_rejects(rejects.clone());
        let (stopper, ticks) = (job.stopper(), AtomicUsize::new(0));
        let tick = Arc::new(move || {
            if ticks.fetch_add(1, SeqCst) == stop_after {
                stopper.stop();
            }
        });
        tick();
        let rows = Builder { job: &job, folder: &self.folder, fuse, tick, names: 0.into() }.build(&self.pipeline);
        (job, rows)
    }

    fn run(&self, settings: Settings, fuse: Option<Fuse>, output: Ledger) -> Results {
        let rejects = Ledger::default();
        let (job, rows) = self.job(settings, &rejects, fuse, usize::MAX);
        rows.write_to(output.clone());
        let counts = run(job).unwrap().counts;
        Results::new(output.records(), &rejects, counts)
    }

    fn undisturbed(&self, layout: Layout) -> Results {
        self.run(layout.settings(), None, Ledger::default())
    }
}

impl Results {
    fn new(rows: Vec<Timed>, rejects: &Ledger, counts: Counts) -> Self {
        let mut rejects: Vec<_> = rejects.records::<Reject>().into_iter().map(|it| (it.place, it.cause)).collect();
        rejects.sort();
        assert_eq!(rejects.len() as u64, counts.bad + counts.late);
        Self { rows, rejects, counts }
    }
}

/// How a job is run, none of which may matter.
#[derive(Clone, Copy, Debug)]
struct Layout {
    workers: usize,
    /// About how many each worker takes at a time.
    records: usize,
    /// How much its tables hold before they spill.
    table_bytes: Option<usize>,
}

impl Layout {
    fn settings(self) -> Settings {
        let mut settings = spilling(settings(self.workers, self.records));
        settings.table_bytes = self.table_bytes;
        settings
    }
}

/// One worker, which takes each split whole.
const PLAINLY: Layout = Layout { workers: 1, records: 10_000, table_bytes: None };

fn layout() -> impl Strategy<Value = Layout> {
    (1..=4_usize, select(vec![1, 1, 2, 3, 8]), select(vec![None, None, Some(0), Some(1500)]))
        .prop_map(|(workers, records, table_bytes)| Layout { workers, records, table_bytes })
}

fn config(cases: u32) -> ProptestConfig {
    let variable = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    ProptestConfig {
        cases: cases * variable("ENGINE_TEST_EFFORT", 1),
        rng_seed: RngSeed::Fixed(variable("ENGINE_TEST_SEED", 0).into()),
        max_shrink_time: 20_000,
        max_shrink_iters: 5000,
        max_global_rejects: u32::MAX,
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config(250))]

    #[test]
    fn results_equal_the_model(pipeline in pipeline(), layout in layout()) {
        let expected = model::expect(&pipeline);
        prop_assume!(expected.is_some());
        let (mut expected, mut results) = (expected.unwrap(), Case::new(pipeline).undisturbed(layout));
        if !expected.ordered {
            expected.rows.sort();
            results.rows.sort();
        }
        prop_assert_eq!((results.rows, results.counts), (expected.rows, expected.counts));
    }

    #[test]
    fn neither_workers_nor_chunks_change_results_or_their_order(pipeline in pipeline(), layout in layout()) {
        let case = Case::new(pipeline);
        prop_assert_eq!(case.undisturbed(layout), case.undisturbed(PLAINLY));
    }
}

proptest! {
    #![proptest_config(config(50))]

    #[test]
    fn stopping_and_resuming_changes_nothing(
        pipeline in pipeline(),
        stops in vec((layout(), prop_oneof![1 => Just(0), 4 => 1..60_usize]), 1..6),
        last in layout(),
    ) {
        let (case, rejects, mut counts) = (Case::new(pipeline), Ledger::default(), Counts::default());
        for (layout, stop_after) in stops.into_iter().chain([(last, usize::MAX)]) {
            let (job, rows) = case.job(case.folder.checkpointed(layout.settings()), &rejects, None, stop_after);
            rows.write(case.folder.path("out.jsonl"));
            let summary = run(job).unwrap();
            counts = summary.counts;
            if summary.outcome == Outcome::Finished {
                break;
            }
        }
        prop_assert_eq!(Results::new(case.folder.read("out.jsonl"), &rejects, counts), case.undisturbed(PLAINLY));
    }

    #[test]
    fn passing_faults_change_nothing(
        pipeline in pipeline(),
        layout in layout(),
        source_faults in vec(0..60_usize, 1..3),
        sink_faults in vec(0..6_usize, 0..2),
    ) {
        let case = Case::new(pipeline);
        let settings = case.folder.checkpointed(layout.settings());
        let mut results = case.run(settings, Some(Fuse::at(source_faults)), Ledger::flaky(Fuse::at(sink_faults)));
        // A generator stands in for each iterator, as it can be made to fail.
        results.rejects.iter_mut().for_each(|(place, _)| *place = place.replace("the generator", "an iterator"));
        results.rejects.sort();
        prop_assert_eq!(results, case.undisturbed(PLAINLY));
    }
}

proptest! {
    #![proptest_config(config(20))]

    #[test]
    fn a_cluster_that_stops_and_changes_size_changes_nothing(
        pipeline in pipeline(),
        runs in vec((2..=3_usize, layout(), 1..60_usize), 1..3),
    ) {
        let (case, rejects, mut counts) = (Case::new(pipeline), Ledger::default(), Counts::default());
        for (nth, &(processes, layout, stop_after)) in (1..).zip(&runs) {
            let members = cluster(processes, &case.folder.checkpointed(layout.settings()));
            let ends = run_cluster(members, |settings| {
                let stop_after = if nth == runs.len() { usize::MAX } else { stop_after };
                let (job, rows) = case.job(settings, &rejects, None, stop_after);
                rows.write(case.folder.path("out.jsonl"));
                job
            });
            counts = ends[0].clone().unwrap().counts;
            prop_assert!(ends.into_iter().all(|end| end.unwrap().counts == counts));
        }
        prop_assert_eq!(Results::new(case.folder.read("out.jsonl"), &rejects, counts), case.undisturbed(PLAINLY));
    }
}
