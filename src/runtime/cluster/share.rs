//! A follower's share of the input, which turns the leader's plans into rounds.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Wake;
use std::thread::Thread;
use std::time::Instant;

use sluiceway_connector::{Result, Timestamp};

use super::messages::{Intake, Note, Plan};
use crate::runtime::leader::{Inputs, MAX_ROUNDS_IN_FLIGHT, Reading};
use crate::runtime::round::{CheckpointStart, Originals, Round, SplitStatus};
use crate::runtime::stamp::{Origin, SplitId};
use crate::runtime::watch::InputView;

/// What a follower's sources wake.
pub(super) struct Bell {
    rung: AtomicBool,
    thread: Thread,
}

impl Bell {
    pub(super) fn for_this_thread() -> Arc<Self> {
        Arc::new(Self { rung: AtomicBool::new(true), thread: std::thread::current() })
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        if !self.rung.swap(true, SeqCst) {
            self.thread.unpark();
        }
    }
}

pub(super) struct InputShare {
    inputs: Inputs,
    bell: Arc<Bell>,
    /// Whether the splits had more than the last round could take.
    more: bool,
    /// Whether the leader has been told of that, or of the bell.
    has_asked: bool,
    /// Those of the rounds that are not yet reported, oldest first.
    intakes: VecDeque<Intake>,
    /// The rounds that the leader may still ask about.
    recent: VecDeque<Arc<Round>>,
}

impl InputShare {
    pub(super) fn new(inputs: Inputs, bell: Arc<Bell>) -> Self {
        Self { inputs, bell, more: false, has_asked: false, intakes: VecDeque::new(), recent: VecDeque::new() }
    }

    pub(super) fn read(&mut self, plan: Plan) -> Result<Arc<Round>> {
        let Plan { number, now, repeats, reads, ended, checkpoint, last } = plan;
        let (mut reading, shares_splits) = (Reading::default(), self.inputs.shares_splits());
        if reads && shares_splits {
            self.bell.rung.store(false, SeqCst);
            reading = self.inputs.read(Instant::now())?;
            (self.more, self.has_asked) = (reading.more, false);
            self.bell.thread.unpark();
        }
        let has_ended = |&(split, status): &(SplitId, _)| (status == SplitStatus::Ended).then_some(split);
        self.intakes.push_back(Intake {
            any: !reading.is_empty(),
            ended: reading.changes.iter().filter_map(has_ended).collect(),
            positions: checkpoint.map(|number| self.inputs.own_positions(number)).transpose()?,
        });
        self.inputs.repeat(&repeats, &mut reading)?;

        let Reading { chunks, changes, .. } = reading;
        let checkpoint = checkpoint.map(|number| CheckpointStart { number, positions: Vec::new() });
        let round = Arc::new(Round { number, now, chunks, changes, ended, checkpoint, last, reports: <_>::default() });
        if shares_splits {
            self.recent.retain(|recent| recent.number + MAX_ROUNDS_IN_FLIGHT as u64 > number);
            self.recent.push_back(Arc::clone(&round));
        }
        Ok(round)
    }

    pub(super) fn round_finished(&mut self, round: &Round, watermarks: &[(SplitId, Timestamp)]) -> Intake {
        self.inputs.round_finished(round, watermarks.iter());
        self.intakes.pop_front().unwrap_or_default()
    }

    pub(super) fn checkpoint_completed(&mut self, number: u64) -> Result<()> {
        self.inputs.checkpoint_completed(number)
    }

    pub(super) fn view(&self) -> InputView {
        self.inputs.view()
    }

    pub(super) fn originals(&self, round: u64, wanted: &BTreeSet<Origin>) -> Originals {
        self.recent.iter().filter(|recent| recent.number == round).flat_map(|round| round.originals(wanted)).collect()
    }

    /// The request for a round, if one is needed now, or else when one will be unless the bell rings before.
    pub(super) fn news(&mut self) -> Result<Note, Option<Instant>> {
        if self.has_asked || !self.inputs.shares_splits() {
            return Err(None);
        }
        let deadline = self.inputs.deadline();
        self.has_asked = self.more || self.bell.rung.load(SeqCst) || deadline.is_some_and(|it| it <= Instant::now());
        self.has_asked.then_some(Note::News { backlog: self.more }).ok_or(deadline)
    }
}
