//! Comparing a job that crashes and rescales with the same job left alone.

use std::fmt::{Debug, Write};
use std::num::NonZeroUsize;
use std::time::Duration;

use fastrand::Rng;
use sluiceway_connector::{Error, Result, codec};

use super::ledger::Ledger;
use super::ration::Ration;
use super::spilling;
use crate::{Counts, Data, Job, Settings, Stream};

const MAX_WORKERS: usize = 4;

/// Runs a job under seeded crashes and rescales, and reports the first difference from an undisturbed run.
///
/// The job is described anew for each start, as a new process would do it, and goes on from a real checkpoint in a
/// temporary folder. The seed fixes where in the input the checkpoints and crashes fall, the number of workers, the
/// size of chunks, and in which starts all state spills to disk.
///
/// ```
/// use sluiceway::testing::Crashes;
///
/// let sums = Crashes::seeded(1).check(|job| job.iter(1..=100_u64).key_by(|n| n % 2).reduce(|a, b| a + b))?;
/// assert_eq!(sums[98..], [2500, 2550]);
/// # Ok::<(), sluiceway::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing runs until `check` is called"]
pub struct Crashes {
    seed: u64,
    runs: u64,
    any_order: bool,
    settings: Settings,
}

/// What a job gave in the end.
struct Results {
    output: Vec<Vec<u8>>,
    counts: Counts,
}

impl Crashes {
    /// Three disturbed runs, with this seed and the next two. Each crashes about four times.
    pub fn seeded(seed: u64) -> Self {
        Self { seed, runs: 3, any_order: false, settings: Settings::default() }
    }

    /// How many disturbed runs to make.
    pub fn runs(self, runs: u64) -> Self {
        Self { runs, ..self }
    }

    /// Accepts the same results in another order, as from unordered async calls.
    pub fn in_any_order(self) -> Self {
        Self { any_order: true, ..self }
    }

    /// The job's settings, apart from its parallelism and checkpoints.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Compares the stream that `describe` returns, and the job's counts. Its sources must be finite.
    ///
    /// If every run agrees, it returns the records. If not, its error has the seed, the difference and the crashes.
    pub fn check<T: Data + PartialEq + Debug>(&self, describe: impl Fn(&Job) -> Stream<T>) -> Result<Vec<T>> {
        let (ledger, ration) = (Ledger::default(), Ration::new([usize::MAX]));
        let alone = Settings { parallelism: NonZeroUsize::new(1), checkpoints: None, ..self.settings.clone() };
        let counts = start(&describe, alone, &ration, &ledger)?;
        let expected = Results { output: ledger.take(), counts };

        for seed in (0..self.runs).map(|run| self.seed.wrapping_add(run)) {
            let mut story = String::new();
            let found = self.disturb(&describe, Rng::with_seed(seed), ration.bytes_read(), &mut story);
            let compared = found.and_then(|found| self.compare::<T>(&expected, &found));
            compared.map_err(|error| Error::lasting(format_args!("with seed {seed}, {error}; the job ran {story}")))?;
        }
        expected.output.iter().map(|record| codec::decode(record)).collect()
    }

    fn disturb<T: Data>(
        &self,
        describe: &impl Fn(&Job) -> Stream<T>,
        mut rng: Rng,
        input_bytes: usize,
        story: &mut String,
    ) -> Result<Results> {
        let folder = tempfile::tempdir().map_err(|cause| Error::lasting(cause).at("a folder for checkpoints"))?;
        let (ledger, portion) = (Ledger::default(), input_bytes / 5 + 1);
        let mut workers = rng.usize(1..=MAX_WORKERS);
        loop {
            let mut settings = Settings {
                parallelism: NonZeroUsize::new(workers),
                checkpoints: Some(folder.path().display().to_string()),
                checkpoint_interval: Duration::from_secs(86_400),
                chunk_bytes: rng.usize(portion / 16..=portion / 2).max(1),
                ..self.settings.clone()
            };
            let ration = Ration::new([rng.usize(1..=portion), rng.usize(1..=portion), rng.usize(..=portion / 2)]);
            let _ = write!(story, "on {workers} worker{}", if workers == 1 { "" } else { "s" });
            if rng.u8(..3) == 0 {
                settings = spilling(settings);
                story.push_str(", spilling");
            }
            match start(describe, settings, &ration, &ledger) {
                Err(error) if error == Ration::crash() => story.push_str(", crashed, "),
                outcome => return outcome.map(|counts| Results { output: ledger.take(), counts }),
            }
            workers = (workers + rng.usize(..MAX_WORKERS - 1)) % MAX_WORKERS + 1;
        }
    }

    fn compare<T: Data + PartialEq + Debug>(&self, expected: &Results, found: &Results) -> Result<()> {
        let [left, right] = [expected, found].map(|results| {
            let mut records: Vec<_> = results.output.iter().collect();
            if self.any_order {
                records.sort_unstable();
            }
            records
        });
        // Neither test is enough alone: a NaN is unequal to itself, and equal hash maps encode differently.
        for nth in (0..left.len().max(right.len())).filter(|&nth| left.get(nth) != right.get(nth)) {
            let decode = |records: &[&Vec<u8>]| records.get(nth).map(|record| codec::decode::<T>(record)).transpose();
            let (expected, found) = (decode(&left)?, decode(&right)?);
            if expected != found {
                let show = |record: Option<T>| record.map_or("missing".to_owned(), |record| format!("{record:?}"));
                return Err(difference(format!("result {}", nth + 1), show(expected), show(found)));
            }
        }
        if expected.counts != found.counts {
            return Err(difference(
                "the summary".into(),
                format!("{:?}", expected.counts),
                format!("{:?}", found.counts),
            ));
        }
        Ok(())
    }
}

fn difference(what: String, expected: String, found: String) -> Error {
    Error::lasting(format_args!("{what} is {found}, but undisturbed it is {expected}"))
}

fn start<T: Data>(
    describe: &impl Fn(&Job) -> Stream<T>,
    settings: Settings,
    ration: &Ration,
    ledger: &Ledger,
) -> Result<Counts> {
    let job = Job::new("test", settings);
    let results = describe(&job);
    ration.impose_on(&mut results.graph.borrow_mut())?;
    results.write_to(ledger.clone()).name("the test's output");
    Ok(job.run()?.counts)
}
