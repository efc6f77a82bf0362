//! A job from start to end: checks, restore, attempts, and the restarts between them.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sluiceway_checkpoint::{Checkpoints, Conditions, Options, Restored};
use sluiceway_connector::{Backoff, ErrorKind, Result};

use super::cluster::{self, Crew};
use super::control::{Control, Stopper};
use super::coordinator::{self, Sinks};
use super::graph::Graph;
use super::leader::{Inputs, Leader, Rounds, Schedule};
use super::mesh::{Peer, Workers, start_workers};
use super::round::{CheckpointStart, Report, Round};
use super::seat::Seat;
use super::watch::{Activity, Board, InputView, Pulse};
use super::{snapshot, worker};
use crate::Settings;
use crate::state::spill::{Budget, prepare_scratch};
use crate::summary::{Counts, Outcome, Summary};

/// What the threads of one attempt share.
pub(crate) struct Attempt {
    pub(crate) graph: Arc<Graph>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) seat: Seat,
    pub(crate) control: Arc<Control>,
    pub(crate) rounds: Arc<dyn Rounds>,
    /// Let go once every step has read its state, so that its files can be cleaned up.
    pub(crate) restored: Mutex<Option<Arc<Restored>>>,
    pub(crate) board: Arc<Board>,
    /// Present if the job is watched, here or in process 0.
    pub(crate) activity: Option<Activity>,
    finished_rounds: Sender<Arc<Round>>,
}

impl Attempt {
    /// Also gives the rounds as they finish.
    pub(crate) fn new(
        run: &Run,
        seat: Seat,
        control: &Arc<Control>,
        rounds: Arc<dyn Rounds>,
        restored: Option<Arc<Restored>>,
        is_watched: bool,
    ) -> (Arc<Self>, Receiver<Arc<Round>>) {
        let (graph, settings, control) = (Arc::clone(&run.graph), Arc::clone(&run.settings), Arc::clone(control));
        let (restored, (finished_rounds, finished)) = (Mutex::new(restored), channel());
        let (board, activity) = (Arc::clone(&run.board), is_watched.then(|| Activity::new(seat.threads)));
        (
            Arc::new(Self { graph, settings, seat, control, rounds, restored, board, activity, finished_rounds }),
            finished,
        )
    }

    pub(crate) fn pulse(&self, inputs: InputView) -> Pulse {
        let occupied = self.activity.as_ref().and_then(Activity::longest);
        Pulse { inputs, occupied, is_restoring: self.restored.lock().is_some() }
    }

    pub(crate) fn start_workers(self: &Arc<Self>, peers: Vec<Peer>) -> Result<Workers> {
        let attempt = Arc::clone(self);
        start_workers(self.seat, peers, &self.control, move |mesh| {
            attempt.control.supervise("a worker", || worker::work(&attempt, mesh));
        })
    }

    /// Takes a worker's report. The last one passes the round on to the coordinator.
    pub(crate) fn hand_in(&self, round: &Arc<Round>, report: Report) {
        let mut reports = round.reports.lock();
        reports.push(report);
        if reports.len() == if self.seat.leads() { self.seat.workers() } else { self.seat.threads } {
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
    pub(crate) board: Arc<Board>,
}

impl Run {
    pub(crate) fn execute(&self) -> Result<Summary> {
        let started = Instant::now();
        self.settings.check()?;
        self.graph.check(self.settings.checkpoints.is_some())?;
        Sinks::check_paths(&self.graph, &self.settings)?;
        prepare_scratch(&self.settings)?;
        let mut summary = match cluster::enrol(self)? {
            None => self.lead(None),
            Some(member) if member.roster().process > 0 => cluster::follow(self, &member),
            Some(member) => {
                let mut crew = Crew::new(member, Arc::clone(&self.board));
                let outcome = self.lead(Some(&mut crew));
                crew.dismiss(&outcome);
                outcome
            }
        }?;
        summary.elapsed = started.elapsed();
        Ok(summary)
    }

    /// Runs the job alone, or as the first process of a cluster.
    fn lead(&self, mut crew: Option<&mut Crew>) -> Result<Summary> {
        // Gathering first lets the followers hear of a refusal, and keeps a stray process from fencing a running job.
        if let Some(crew) = crew.as_deref_mut()
            && cluster::finished_counts(self)?.is_none()
            && crew.gather(&self.stopper)?.is_none()
        {
            return Ok(Summary::new(Outcome::Stopped, Counts::default()));
        }
        let mut checkpoints = self.open_checkpoints()?;
        let summary = self.attempt_until_done(checkpoints.as_mut(), crew)?;
        if let Some(checkpoints) = checkpoints {
            checkpoints.close(self.settings.keep_as.as_deref())?;
        }
        Ok(summary)
    }

    fn open_checkpoints(&self) -> Result<Option<Checkpoints>> {
        let Some(location) = self.settings.checkpoints.clone() else { return Ok(None) };
        self.board.awaits("its checkpoints to open");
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
        Ok(Some(checkpoints.within(Budget::of(&self.settings).checkpoints)))
    }

    fn attempt_until_done(
        &self,
        mut checkpoints: Option<&mut Checkpoints>,
        mut crew: Option<&mut Crew>,
    ) -> Result<Summary> {
        let (mut sinks, mut has_run, mut backoff) = (None, false, Backoff::default());
        // A cluster must be back within seconds of each of many faults.
        let healthy_after = Duration::from_secs(if crew.is_some() { 1 } else { 60 });
        loop {
            let restored = checkpoints.as_deref().and_then(Checkpoints::restored);
            let (is_finished, counts) =
                (restored.as_ref().is_some_and(|it| it.finished()), snapshot::counts(restored.as_deref())?);
            drop(restored);
            if let Some(checkpoints) = checkpoints.as_deref_mut().filter(|_| is_finished) {
                if sinks.is_none() {
                    Sinks::prepare(self, Some(checkpoints))?;
                }
                checkpoints.recover(&|| self.stopper.is_overdue())?;
                return Ok(Summary::new(if has_run { Outcome::Finished } else { Outcome::AlreadyFinished }, counts));
            }
            let seat = match crew.as_deref_mut() {
                Some(crew) => crew.gather(&self.stopper)?,
                None => Some(Seat::alone(self.settings.workers())),
            };
            let Some(seat) = seat else { return Ok(Summary::new(Outcome::Stopped, counts)) };
            let started = Instant::now();
            match self.attempt(seat, checkpoints.as_deref_mut(), crew.as_deref_mut(), &mut sinks, &mut has_run) {
                // Before anything has run, a service that does not answer is more likely a wrong address.
                Err(error) if error.kind() == ErrorKind::Passing && has_run && checkpoints.is_some() => {
                    if self.stopper.is_requested() {
                        return Err(error);
                    }
                    tracing::warn!("{error}; starting again from the last checkpoint");
                    self.board.restarts(&error);
                    crew.iter_mut().for_each(|crew| crew.disband(&error));
                    if started.elapsed() > healthy_after {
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
        seat: Seat,
        mut checkpoints: Option<&mut Checkpoints>,
        mut crew: Option<&mut Crew>,
        sinks: &mut Option<Sinks>,
        has_run: &mut bool,
    ) -> Result<Summary> {
        let Self { graph, settings, stopper, board, .. } = self;
        let control = Control::new(seat.threads);
        let waker = Waker::from(Arc::clone(&control));
        stopper.wakes(waker.clone());
        let restored = checkpoints.as_deref().and_then(Checkpoints::restored);
        let counts = snapshot::counts(restored.as_deref())?;
        let positions = snapshot::positions(graph, restored.as_deref());
        board.awaits("its inputs to open");
        let mut inputs = Inputs::open(graph, &self.job, settings, positions, seat, &waker)?;
        board.awaits("its outputs to open");
        let sinks = match sinks {
            Some(sinks) => sinks,
            None => sinks.insert(Sinks::prepare(self, checkpoints.as_deref_mut())?),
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

        let (followers, peers) = match crew.as_deref_mut() {
            Some(crew) => crew.start(&mut inputs, checkpoints.as_deref())?,
            None => Default::default(),
        };
        let schedule = checkpoints.as_deref().map(|store| Schedule::new(settings, store.next_number()));
        let (pace, clock) = (self.pace(sinks), settings.clock.clone());
        let leader =
            Arc::new(Leader::new(inputs, schedule, pace, clock, followers, Arc::clone(&control), stopper.clone()));
        let (attempt, rounds) =
            Attempt::new(self, seat, &control, Arc::clone(&leader) as _, restored, board.is_watched);
        crew.map(|crew| crew.listen(&attempt, &leader)).transpose()?;
        let workers = attempt.start_workers(peers)?;
        let probed = (Arc::clone(&attempt), Arc::clone(&leader));
        let probing = board.runs(&counts, move || probed.1.view().map(|(inputs, flow)| (probed.0.pulse(inputs), flow)));
        let summary = coordinator::coordinate(&attempt, &leader, &rounds, outlets, checkpoints, stopper, counts);
        drop(probing);
        drop(workers);
        summary
    }

    /// Output that waits for a checkpoint gains nothing from many small rounds.
    fn pace(&self, sinks: &Sinks) -> Duration {
        let (least, most) = (Duration::from_millis(1), Duration::from_millis(10));
        if sinks.all_publish() { (self.settings.checkpoint_interval / 10).clamp(least, most) } else { least }
    }
}
