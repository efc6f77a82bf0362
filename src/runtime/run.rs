//! A job from start to end: checks, restore, attempts, and the restarts between them.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sluiceway_checkpoint::{Checkpoints, Conditions, Options, Restored};
use sluiceway_connector::{Backoff, ErrorKind, Result};

use super::control::{Control, Stopper};
use super::coordinator::{self, Sinks};
use super::graph::Graph;
use super::leader::{Inputs, Leader, Schedule};
use super::mesh::start_workers;
use super::round::{CheckpointStart, Report, Round};
use super::{snapshot, worker};
use crate::Settings;
use crate::state::spill::prepare_scratch;
use crate::summary::{Outcome, Summary};

/// What the threads of one attempt share.
pub(crate) struct Attempt {
    pub(crate) graph: Arc<Graph>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) workers: usize,
    pub(crate) control: Arc<Control>,
    pub(crate) leader: Leader,
    /// Let go once every step has read its state, so that its files can be cleaned up.
    pub(crate) restored: Mutex<Option<Arc<Restored>>>,
    finished_rounds: Sender<Arc<Round>>,
}

impl Attempt {
    /// Takes a worker's report. The last one passes the round on to the coordinator.
    pub(crate) fn hand_in(&self, round: &Arc<Round>, report: Report) {
        let mut reports = round.reports.lock();
        reports.push(report);
        if reports.len() == self.workers {
            drop(reports);
            // The coordinator is gone only after a failure, which the workers are about to see.
            let _ = self.finished_rounds.send(Arc::clone(round));
            self.control.wake_coordinator();
        }
    }
}

/// What lasts from one attempt to the next.
pub(crate) struct Run {
    pub(crate) job: String,
    pub(crate) graph: Arc<Graph>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) stopper: Stopper,
}

impl Run {
    pub(crate) fn execute(self) -> Result<Summary> {
        let started = Instant::now();
        self.settings.check()?;
        self.graph.check(self.settings.checkpoints.is_some())?;
        Sinks::check_paths(&self.graph, &self.settings)?;
        prepare_scratch(&self.settings)?;
        let mut checkpoints = self.open_checkpoints()?;
        let mut summary = self.attempt_until_done(checkpoints.as_mut())?;
        if let Some(checkpoints) = checkpoints {
            checkpoints.close(self.settings.keep_as.as_deref())?;
        }
        summary.elapsed = started.elapsed();
        Ok(summary)
    }

    fn open_checkpoints(&self) -> Result<Option<Checkpoints>> {
        let Some(location) = self.settings.checkpoints.clone() else { return Ok(None) };
        let start_from = self.settings.start_from.clone();
        let conditions = Conditions {
            fits: &|checkpoint| snapshot::check_fit(&self.graph, checkpoint, &self.settings.drop_state),
            keep_as: self.settings.keep_as.as_deref(),
        };
        let checkpoints = Checkpoints::open_if(&Options { location, job: self.job.clone(), start_from }, &conditions)?;
        if let Some(restored) = checkpoints.restored().filter(|restored| !restored.finished()) {
            tracing::info!("resuming from checkpoint {}", restored.number());
            snapshot::warn_of_dropped(&self.graph, &restored);
        }
        Ok(Some(checkpoints))
    }

    fn attempt_until_done(&self, mut checkpoints: Option<&mut Checkpoints>) -> Result<Summary> {
        if let Some(checkpoints) = checkpoints.as_deref_mut()
            && let Some(restored) = checkpoints.restored().filter(|restored| restored.finished())
        {
            Sinks::prepare(&self.graph, &self.settings, Some(checkpoints))?;
            checkpoints.recover(&|| self.stopper.is_overdue())?;
            return Ok(Summary::new(Outcome::AlreadyFinished, snapshot::counts(Some(&restored))?));
        }
        let (mut sinks, mut has_run, mut backoff) = (None, false, Backoff::default());
        loop {
            let started = Instant::now();
            match self.attempt(checkpoints.as_deref_mut(), &mut sinks, &mut has_run) {
                // Before anything has run, a service that does not answer is more likely a wrong address.
                Err(error) if error.kind() == ErrorKind::Passing && has_run && checkpoints.is_some() => {
                    if self.stopper.is_requested() {
                        return Err(error);
                    }
                    tracing::warn!("{error}; starting again from the last checkpoint");
                    if started.elapsed() > Duration::from_secs(60) {
                        backoff = Backoff::default();
                    }
                    std::thread::sleep(backoff.next_pause());
                }
                outcome => return outcome,
            }
        }
    }

    fn attempt(
        &self,
        mut checkpoints: Option<&mut Checkpoints>,
        sinks: &mut Option<Sinks>,
        has_run: &mut bool,
    ) -> Result<Summary> {
        let Self { graph, settings, stopper, .. } = self;
        let control = Control::new(settings.workers());
        stopper.wakes(Waker::from(Arc::clone(&control)));
        let restored = checkpoints.as_deref().and_then(Checkpoints::restored);
        let counts = snapshot::counts(restored.as_deref())?;
        let mut inputs = Inputs::open(graph, &self.job, settings, restored.as_deref(), &control)?;
        let sinks = match sinks {
            Some(sinks) => sinks,
            None => sinks.insert(Sinks::prepare(graph, settings, checkpoints.as_deref_mut())?),
        };
        if let Some(checkpoints) = checkpoints.as_deref_mut() {
            let give_up = || !*has_run || stopper.is_overdue();
            checkpoints.recover(&give_up)?;
            if restored.is_none() {
                // This fixes the run's id, and where the sources start and end, before there is any output.
                let number = checkpoints.next_number();
                let start = CheckpointStart { number, positions: inputs.positions(number)? };
                checkpoints.commit(snapshot::assemble(graph, &start, Vec::new(), &counts)?, &give_up)?;
                inputs.checkpoint_completed(number)?;
            }
        }
        let outlets = sinks.open(graph, checkpoints.as_deref())?;
        *has_run = true;

        let schedule = checkpoints.as_deref().map(|store| Schedule::new(settings, store.next_number()));
        let (pace, clock) = (self.pace(sinks), settings.clock.clone());
        let leader = Leader::new(inputs, schedule, pace, clock, Arc::clone(&control), stopper.clone());
        let (finished_rounds, rounds) = channel();
        let attempt = Arc::new(Attempt {
            graph: Arc::clone(graph),
            settings: Arc::clone(settings),
            workers: settings.workers(),
            control: Arc::clone(&control),
            leader,
            restored: Mutex::new(restored),
            finished_rounds,
        });
        let shared = Arc::clone(&attempt);
        let workers = start_workers(attempt.workers, move |mesh| {
            shared.control.supervise("a worker", || worker::work(&shared, mesh));
        })?;
        let summary = coordinator::coordinate(&attempt, &rounds, outlets, checkpoints, stopper, counts);
        drop(workers);
        summary
    }

    /// Output that waits for a checkpoint gains nothing from many small rounds.
    fn pace(&self, sinks: &Sinks) -> Duration {
        let (least, most) = (Duration::from_millis(1), Duration::from_millis(10));
        if sinks.all_publish() { (self.settings.checkpoint_interval / 10).clamp(least, most) } else { least }
    }
}
