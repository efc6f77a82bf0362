//! Decides when a round starts and what is in it.
//!
//! The leader has no thread. Whichever worker first needs a round plans it, so the work falls to the one that is
//! ahead, and a busy job switches no threads for it.

mod inputs;
mod queues;
mod reader;
mod schedule;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sluiceway_connector::{Result, Split, Timestamp};

pub(crate) use self::inputs::{Inputs, Positions, Reading, Repeat};
use self::queues::Wait;
pub(crate) use self::queues::{Queues, Rounds};
pub(crate) use self::reader::{AnyRead, AnyReader, AnySource, Erased};
pub(crate) use self::schedule::Schedule;
use super::clock::WallClock;
use super::cluster::{Followers, Plan};
use super::control::{Control, Stopper};
use super::round::{CheckpointStart, Ending, Feedback, Round};
use super::stamp::SplitId;
use super::watch::{Flow, InputView, Stopwatch};

/// Back-pressure: enough rounds to keep workers busy while they wait for each other, and no more.
pub(crate) const MAX_ROUNDS_IN_FLIGHT: usize = 5;
/// How long async results gather before a round is started for them alone.
const SUMMONS_PACE: Duration = Duration::from_millis(1);

pub(crate) struct Leader {
    planner: Mutex<Planner>,
    queues: Queues,
    pub(crate) followers: Followers,
    control: Arc<Control>,
    stopper: Stopper,
}

struct Planner {
    inputs: Inputs,
    checkpoints: Option<Schedule>,
    /// The least time between rounds that are not full, so that a trickle is cheap.
    pace: Duration,
    clock: WallClock,
    now: Timestamp,
    last_start: Instant,
    last_round: Instant,
    rounds: u64,
    in_flight: usize,
    /// When the followers next need a round, for splits of their own.
    followers_due: Option<Instant>,
    followers_have_more: bool,
    /// Whether the sources had more than the last round could take.
    more: bool,
    /// Whether the steps have results due that need more rounds before any new input.
    backlog: bool,
    /// Whether so much output waits for a checkpoint that reading must pause.
    congested: bool,
    awaits_calls: bool,
    saturated: bool,
    wake_at: Option<Timestamp>,
    done: bool,
    /// Runs while the input has more than the job can take.
    held_back: Stopwatch,
}

impl Leader {
    pub(crate) fn new(
        inputs: Inputs,
        checkpoints: Option<Schedule>,
        pace: Duration,
        clock: WallClock,
        followers: Followers,
        control: Arc<Control>,
        stopper: Stopper,
    ) -> Self {
        let queues = Queues::new(inputs.threads());
        let planner = Planner {
            inputs,
            checkpoints,
            pace,
            clock,
            now: Timestamp::MIN,
            last_start: Instant::now(),
            last_round: Instant::now(),
            rounds: 0,
            in_flight: 0,
            followers_due: None,
            followers_have_more: false,
            more: true,
            backlog: false,
            congested: false,
            awaits_calls: false,
            saturated: false,
            wake_at: None,
            done: false,
            held_back: Stopwatch::default(),
        };
        Self { planner: Mutex::new(planner), queues, followers, control, stopper }
    }
}

impl Rounds for Leader {
    fn next_round(&self, worker: usize) -> Result<Result<Arc<Round>, Wait>> {
        let queued = || self.queues.len(worker);
        let mut until = None;
        if queued() == 0 {
            let mut planner = self.planner.lock();
            if queued() == 0 && (worker == 0 || planner.more) {
                self.plan(&mut planner, worker)?;
                until = planner.deadline(&self.control).filter(|_| worker == 0);
            }
        }
        // Planning one ahead means that no worker has to wait while another reads.
        if queued() == 1
            && let Some(mut planner) = self.planner.try_lock()
            && planner.more
        {
            self.plan(&mut planner, worker)?;
        }
        Ok(self.queues.pop(worker, until))
    }
}

impl Leader {
    fn plan(&self, planner: &mut Planner, worker: usize) -> Result<()> {
        let had_more = planner.more;
        let round = planner.plan(&self.control, &self.followers, self.stopper.is_requested())?;
        planner.note_pressure();
        if let Some(round) = round {
            self.queues.push(&round);
            self.control.wake_workers();
        } else if worker != 0 && had_more && !planner.more {
            self.control.wake_watcher();
        }
        Ok(())
    }

    /// The round's output has been written. `pending_output` is how many bytes of it wait for a checkpoint.
    pub(crate) fn round_finished(&self, round: &Round, feedback: &[Feedback], pending_output: usize) {
        let mut planner = self.planner.lock();
        let was_blocked = planner.in_flight == MAX_ROUNDS_IN_FLIGHT || planner.congested;
        planner.in_flight -= 1;
        planner.backlog = feedback.iter().any(|feedback| feedback.backlog);
        planner.awaits_calls = feedback.iter().any(|feedback| feedback.awaits_calls);
        planner.saturated = feedback.iter().any(|feedback| feedback.saturated);
        planner.wake_at = feedback.iter().filter_map(|feedback| feedback.wake_at).min();
        planner.inputs.round_finished(round, feedback.iter().flat_map(|feedback| &feedback.watermarks));
        planner.congested = planner.checkpoints.as_mut().is_some_and(|schedule| schedule.holds(pending_output));
        planner.note_pressure();
        drop(planner);
        if was_blocked { self.control.wake_workers() } else { self.control.wake_watcher() }
    }

    pub(crate) fn checkpoint_completed(&self, number: u64) -> Result<()> {
        let mut planner = self.planner.lock();
        planner.checkpoints.iter_mut().for_each(Schedule::completed);
        self.control.wake_watcher();
        self.followers.checkpoint_completed(number);
        planner.inputs.checkpoint_completed(number)
    }

    pub(crate) fn follower_has_news(&self, backlog: bool) {
        let mut planner = self.planner.lock();
        let due = planner.last_round + if backlog { Duration::ZERO } else { planner.pace };
        planner.followers_have_more = backlog;
        planner.followers_due = Some(planner.followers_due.map_or(due, |earlier| earlier.min(due)));
        self.control.wake_watcher();
    }

    /// Takes in whether a follower's own splits gave anything in a round, and which of them ended.
    pub(crate) fn follower_has_read(&self, any: bool, ended: &[SplitId]) {
        if any {
            let mut planner = self.planner.lock();
            planner.checkpoints.iter_mut().for_each(Schedule::note_change);
            ended.iter().for_each(|&split| planner.inputs.ended_elsewhere(split));
            planner.more |= !ended.is_empty();
        }
    }

    /// Nothing, if a source's read takes long.
    pub(crate) fn view(&self) -> Option<(InputView, Flow)> {
        let planner = self.planner.try_lock_for(Duration::from_millis(200))?;
        let next_checkpoint = planner.checkpoints.as_ref().and_then(Schedule::deadline);
        let flow = Flow {
            held_back: planner.held_back.total(),
            awaits_calls: planner.saturated,
            drains: planner.backlog,
            next_checkpoint_in: next_checkpoint.map(|start| start.saturating_duration_since(Instant::now())),
        };
        Some((planner.inputs.view(), flow))
    }

    pub(crate) fn stop(&self) {
        self.stopper.stop();
    }

    pub(crate) fn split(&self, id: SplitId) -> Option<Split> {
        self.planner.lock().inputs.split(id).cloned()
    }
}

impl Planner {
    fn plan(&mut self, control: &Control, followers: &Followers, stopping: bool) -> Result<Option<Arc<Round>>> {
        if self.done || self.in_flight == MAX_ROUNDS_IN_FLIGHT {
            return Ok(None);
        }
        let start = Instant::now();
        self.now = self.now.max(self.clock.now());
        let finished = self.inputs.have_ended() && self.in_flight == 0 && !self.backlog && !self.awaits_calls;
        let last = finished.then_some(Ending::Finished).or(stopping.then_some(Ending::Stopped));

        let mut reading = Reading::default();
        if last.is_none() && self.read_due(control).is_some_and(|due| due <= start) {
            control.clear_news();
            reading = self.inputs.read(start)?;
            (self.more, self.last_start) = (reading.more, start);
        }
        let moves = !reading.is_empty()
            || (self.backlog && !self.congested)
            || self.summons_due(control).is_some_and(|due| due <= start)
            || self.alarm().is_some_and(|alarm| alarm <= self.now);

        let reads = last.is_none() && self.followers_may_read() && !reading.preloads;
        let is_asked_for = reads && self.followers_due.is_some_and(|due| due <= start);

        let wanted = self.inputs.want_checkpoint();
        let number =
            self.checkpoints.as_mut().and_then(|schedule| schedule.start(start, moves, wanted, last.is_some()));
        if !moves && !is_asked_for && number.is_none() && last.is_none() {
            if self.in_flight == 0 && !self.more && !self.awaits_calls {
                self.clock.job_rests(self.now, control);
            }
            return Ok(None);
        }
        let checkpoint = match number {
            Some(number) => Some(CheckpointStart { number, positions: self.inputs.positions(number)? }),
            None => None,
        };
        control.clear_summons();
        self.last_round = start;
        self.in_flight += 1;
        self.done = last.is_some();
        self.rounds += 1;
        self.followers_due.take_if(|_| reads);
        let Reading { chunks, changes, repeats, .. } = reading;
        let (now, ended, reports) = (self.now, self.inputs.ended(), Mutex::default());
        let round = Arc::new(Round { number: self.rounds, now, chunks, changes, ended, checkpoint, last, reports });
        followers.announce(&round, control, || Plan {
            number: round.number,
            now,
            repeats,
            reads,
            ended: round.ended.clone(),
            checkpoint: number,
            last,
        });
        Ok(Some(round))
    }

    fn note_pressure(&mut self) {
        let is_held = self.more
            || self.in_flight == MAX_ROUNDS_IN_FLIGHT
            || self.is_paused()
            || (self.followers_have_more && self.in_flight > 0);
        self.held_back.run_if(is_held && !self.inputs.have_ended());
    }

    fn is_paused(&self) -> bool {
        self.backlog || self.congested || self.saturated || self.inputs.have_ended()
    }

    fn followers_may_read(&self) -> bool {
        !self.is_paused() && !self.inputs.is_preloading()
    }

    /// When the sources should next be read, unless only news or another event can tell.
    fn read_due(&self, control: &Control) -> Option<Instant> {
        if self.is_paused() {
            None
        } else if self.more {
            Some(self.last_start)
        } else if control.has_news() {
            Some(self.last_start + self.pace)
        } else {
            self.inputs.deadline()
        }
    }

    fn summons_due(&self, control: &Control) -> Option<Instant> {
        (control.is_summoned() && !self.congested).then(|| self.last_round + SUMMONS_PACE)
    }

    /// When a step wants a round by the wall clock. Rounds in flight may yet change that.
    fn alarm(&self) -> Option<Timestamp> {
        self.wake_at.filter(|_| self.in_flight == 0 && !self.congested)
    }

    /// When planning again might give a round, if nothing happens before.
    fn deadline(&self, control: &Control) -> Option<Instant> {
        if self.done || self.in_flight == MAX_ROUNDS_IN_FLIGHT {
            return None;
        }
        let alarm = self.alarm().and_then(|alarm| {
            let millis = alarm.millis().saturating_sub(self.now.millis()).max(0);
            Instant::now().checked_add(Duration::from_millis(millis.unsigned_abs()))
        });
        let checkpoint = self.checkpoints.as_ref().and_then(Schedule::deadline);
        let followers = self.followers_due.filter(|_| self.followers_may_read());
        [self.read_due(control), self.summons_due(control), alarm, checkpoint, followers].into_iter().flatten().min()
    }
}
