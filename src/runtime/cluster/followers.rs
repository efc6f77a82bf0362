//! The other processes of an attempt, as the leader and the coordinator see them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{self, channel};

use parking_lot::Mutex;
use sluiceway_checkpoint::Fetch;
use sluiceway_cluster::{Receiver, Sender};
use sluiceway_connector::{Error, Result, Sharing};

use super::messages::{Directive, Envelope, Note, Plan, Question, decode, encode};
use crate::runtime::control::{Control, lost};
use crate::runtime::graph::Graph;
use crate::runtime::leader::{Leader, Positions};
use crate::runtime::round::{CheckpointStart, Originals, Report, Round};
use crate::runtime::run::Attempt;
use crate::runtime::stamp::Origin;

/// A lone process has none.
#[derive(Default)]
pub(crate) struct Followers {
    list: Vec<Follower>,
    read_own_splits: bool,
}

struct Follower {
    sender: Sender,
    rounds: mpsc::Sender<Arc<Round>>,
    positions: Mutex<mpsc::Receiver<Positions>>,
    originals: Asker<Originals>,
}

/// The other end of a [`Follower`]'s queues.
pub(super) struct Listener {
    name: String,
    unreported: mpsc::Receiver<Arc<Round>>,
    positions: mpsc::Sender<Positions>,
    originals: mpsc::Sender<Originals>,
    blocks: mpsc::Sender<Vec<u8>>,
    block_asker: Arc<Asker<Vec<u8>>>,
    borrowed_blocks: u64,
}

/// Asks a follower questions of one kind.
struct Asker<A> {
    sender: Sender,
    answers: Mutex<mpsc::Receiver<A>>,
}

impl<A> Asker<A> {
    fn new(sender: &Sender) -> (Self, mpsc::Sender<A>) {
        let (answer, answers) = channel();
        (Self { sender: sender.clone(), answers: Mutex::new(answers) }, answer)
    }

    fn ask(&self, question: Question) -> Result<A> {
        let answers = self.answers.lock();
        self.sender.send(&encode(&Directive::Question(question)));
        answers.recv().map_err(|_| Error::passing("another process has failed"))
    }
}

impl Followers {
    pub(super) fn new(links: impl Iterator<Item = (String, Sender)>, read_own_splits: bool) -> (Self, Vec<Listener>) {
        let ends = links.map(|(name, sender)| {
            let ((rounds, unreported), (positions, reported_positions)) = (channel(), channel());
            let ((originals_asker, originals), (block_asker, blocks)) = (Asker::new(&sender), Asker::new(&sender));
            let block_asker = Arc::new(block_asker);
            (
                Follower { sender, rounds, positions: Mutex::new(reported_positions), originals: originals_asker },
                Listener { name, unreported, positions, originals, blocks, block_asker, borrowed_blocks: 0 },
            )
        });
        let (list, listeners) = ends.unzip();
        (Self { list, read_own_splits }, listeners)
    }

    pub(crate) fn announce(&self, round: &Arc<Round>, control: &Control, plan: impl FnOnce() -> Plan) {
        // A listener is gone only after a failure.
        self.list.iter().for_each(|follower| drop(follower.rounds.send(Arc::clone(round))));
        self.tell(|| Directive::Round(plan()));
        control.count_remote_messages(self.list.len());
    }

    pub(crate) fn checkpoint_completed(&self, number: u64) {
        self.tell(|| Directive::CheckpointCompleted(number));
    }

    /// The sources' part of a checkpoint whose round every process has reported, given the leader's own.
    pub(crate) fn complete(&self, graph: &Graph, own: &CheckpointStart) -> Result<CheckpointStart> {
        let theirs = self.list.iter().map(|follower| follower.positions.lock().try_recv().map_err(Error::lasting));
        let theirs = theirs.collect::<Result<Vec<_>>>()?;
        let positions = own.positions.iter().enumerate().map(|(source, own)| {
            let theirs = theirs.iter().filter_map(|positions| Some(positions[source].as_ref()?.as_slice()));
            let all: Vec<_> = std::iter::once(own.as_slice()).chain(theirs).collect();
            match graph.sources[source].source.sharing() {
                Sharing::BySplit(join) if all.len() > 1 => join(&all),
                _ => Ok(own.clone()),
            }
        });
        Ok(CheckpointStart { number: own.number, positions: positions.collect::<Result<_>>()? })
    }

    /// The bytes of those records that the followers read from their own splits in the round.
    pub(crate) fn originals(&self, round: &Round, wanted: BTreeSet<Origin>) -> Result<Originals> {
        let mut found = Vec::new();
        for follower in self.list.iter().filter(|_| self.read_own_splits && !wanted.is_empty()) {
            found.extend(follower.originals.ask(Question::Originals { round: round.number, wanted: wanted.clone() })?);
        }
        Ok(found)
    }

    fn tell(&self, directive: impl FnOnce() -> Directive) {
        if !self.list.is_empty() {
            let message = encode(&directive());
            self.list.iter().for_each(|follower| follower.sender.send(&message));
        }
    }
}

impl Listener {
    /// Returns when the link has closed.
    pub(super) fn run(mut self, mut receiver: Receiver, attempt: &Attempt, leader: &Leader) {
        let name = self.name.clone();
        attempt.control.supervise(&name, || {
            loop {
                let message = receiver.message().map_err(|cause| lost(&name, &cause))?;
                self.take(decode(message)?, attempt, leader)?;
            }
        });
        // This wakes whoever waits for an answer.
        drop(self);
        while receiver.receive().is_ok() {}
    }

    fn take(&mut self, Envelope { note, outputs }: Envelope, attempt: &Attempt, leader: &Leader) -> Result<()> {
        match note {
            Note::News { backlog } => leader.follower_has_news(backlog),
            Note::Finished { mut reports, intake } => {
                let round = self.unreported.try_recv().map_err(Error::lasting)?;
                leader.follower_has_read(intake.any, &intake.ended);
                intake.positions.into_iter().for_each(|positions| drop(self.positions.send(positions)));
                reports.iter_mut().flat_map(Report::segments).for_each(|it| it.borrow(&mut || self.next_block()));
                reports[0].deliveries.extend(outputs.into_iter().map(|(outlet, part)| (outlet, Box::new(part) as _)));
                reports.into_iter().for_each(|report| attempt.hand_in(&round, report));
            }
            Note::Originals(found) => drop(self.originals.send(found)),
            Note::Block(bytes) => drop(self.blocks.send(bytes.into_vec())),
            Note::Pulse(pulse) => attempt.board.hears(&self.name, pulse),
            Note::Stop => {
                tracing::info!("stopping, as {} was asked to", self.name);
                leader.stop();
            }
            Note::Failed(error) => return Err(error.at(&self.name)),
        }
        Ok(())
    }

    fn next_block(&mut self) -> Fetch {
        self.borrowed_blocks += 1;
        let (asker, question) = (Arc::clone(&self.block_asker), Question::Block(self.borrowed_blocks));
        Box::new(move || asker.ask(question))
    }
}
