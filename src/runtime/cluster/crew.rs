//! Process 0's side of a cluster: gathering the followers, starting them, and telling them how it ended.

use std::sync::Arc;
use std::thread::JoinHandle;

use sluiceway_checkpoint::Checkpoints;
use sluiceway_cluster::{Link, Member, Purpose, Receiver, Sender};
use sluiceway_connector::{Error, Result, Share};

use super::followers::{Followers, Listener};
use super::messages::{Directive, Start, Verdict, encode};
use super::{RETRY, Reminder, log_traffic, meet_peers};
use crate::runtime::control::{Control, Stopper};
use crate::runtime::leader::{Inputs, Leader};
use crate::runtime::mesh::Peer;
use crate::runtime::run::Attempt;
use crate::runtime::seat::Seat;
use crate::runtime::watch::Board;
use crate::summary::Summary;

pub(crate) struct Crew {
    member: Member,
    board: Arc<Board>,
    /// Absent between attempts.
    gathering: Option<Gathering>,
}

#[derive(Default)]
struct Gathering {
    threads: usize,
    senders: Vec<Sender>,
    /// Until they are given to threads.
    receivers: Vec<Receiver>,
    listeners: Vec<Listener>,
    listening: Vec<JoinHandle<()>>,
    /// The workers' links.
    peers: Vec<Sender>,
    control: Option<Arc<Control>>,
}

impl Crew {
    pub(crate) fn new(member: Member, board: Arc<Board>) -> Self {
        Self { member, board, gathering: None }
    }

    /// Waits until every follower is there, unless the job is stopped first.
    pub(crate) fn gather(&mut self, stopper: &Stopper) -> Result<Option<Seat>> {
        let (roster, mut reminder) = (self.member.roster(), Reminder::new());
        let followers = 1..roster.hosts.len();
        while self.gathering.is_none() {
            let absent = self.member.await_visitors(followers.clone(), Purpose::Control, RETRY);
            if absent.is_empty() {
                self.gathering = Some(self.take_visitors()?);
            } else if stopper.is_requested() {
                return Ok(None);
            } else {
                let names = Vec::from_iter(absent.into_iter().map(|process| roster.name(process))).join(" and ");
                if reminder.is_due() {
                    tracing::info!("waiting for {names}");
                }
                self.board.awaits(names);
            }
        }
        let share = Share { process: 0, processes: roster.hosts.len() };
        Ok(self.gathering.as_ref().map(|gathering| Seat { share, threads: gathering.threads }))
    }

    fn take_visitors(&self) -> Result<Gathering> {
        let roster = self.member.roster();
        let (mut gathering, mut most) = (Gathering { threads: roster.threads, ..Gathering::default() }, roster.threads);
        for process in 1..roster.hosts.len() {
            let visitor = self.member.take_visitor(process, Purpose::Control)?;
            (gathering.threads, most) = (gathering.threads.min(visitor.threads), most.max(visitor.threads));
            let Link { sender, receiver } = visitor.link;
            gathering.senders.push(sender);
            gathering.receivers.push(receiver);
        }
        if gathering.threads < most {
            tracing::info!("every process takes the smallest parallelism among them, which is {}", gathering.threads);
        }
        Ok(gathering)
    }

    /// Has the gathered followers start an attempt from the newest checkpoint, and links up with their workers.
    pub(crate) fn start(
        &mut self,
        inputs: &mut Inputs,
        checkpoints: Option<&Checkpoints>,
    ) -> Result<(Followers, Vec<Peer>)> {
        let gathering = self.gathering.as_mut().expect("an attempt gathers its crew first");
        let checkpoint = checkpoints.and_then(Checkpoints::restored).map(|restored| restored.describe()).transpose()?;
        let (attempt, threads, positions) = (fastrand::u64(..), gathering.threads, inputs.starting_points()?);
        gathering.tell(&Directive::Start(Start {
            attempt,
            threads,
            checkpoint: checkpoint.map(Into::into),
            positions,
            is_watched: self.board.is_watched,
        }));
        let peers = meet_peers(&self.member, attempt, &mut gathering.peers)?;
        let names = peers.iter().map(|peer| peer.name.clone());
        self.board.meets(names.clone());
        let followers;
        (followers, gathering.listeners) = Followers::new(names.zip(gathering.senders.clone()), inputs.shares_splits());
        tracing::info!("all {} processes are running", peers.len() + 1);
        Ok((followers, peers))
    }

    /// Takes in what the followers say, on a thread for each.
    pub(crate) fn listen(&mut self, attempt: &Arc<Attempt>, leader: &Arc<Leader>) -> Result<()> {
        let gathering = self.gathering.as_mut().expect("an attempt gathers its crew first");
        gathering.control = Some(Arc::clone(&attempt.control));
        for (listener, receiver) in gathering.listeners.drain(..).zip(gathering.receivers.drain(..)) {
            let (attempt, leader) = (Arc::clone(attempt), Arc::clone(leader));
            let listen = move || listener.run(receiver, &attempt, &leader);
            let thread = std::thread::Builder::new().name("follower".to_owned()).spawn(listen);
            gathering.listening.push(thread.map_err(|cause| Error::lasting(cause).at("cannot start a thread"))?);
        }
        Ok(())
    }

    /// Lets the followers go, to gather again.
    pub(crate) fn disband(&mut self, why: &Error) {
        if let Some(gathering) = self.gathering.take() {
            gathering.tell(&Directive::Verdict(Verdict::Again(why.clone())));
            gathering.senders.iter().for_each(Sender::close);
            gathering.await_hang_ups();
        }
    }

    /// Ends the followers as this process ends.
    pub(crate) fn dismiss(mut self, outcome: &Result<Summary>) {
        let mut gathering = self.gathering.take().unwrap_or_default();
        let waiting = (1..self.member.roster().hosts.len()).map(|it| self.member.take_visitor(it, Purpose::Control));
        for Link { sender, receiver } in waiting.flatten().map(|visitor| visitor.link) {
            gathering.senders.push(sender);
            gathering.receivers.push(receiver);
        }
        if let Some(control) = &gathering.control {
            log_traffic(&[gathering.senders.as_slice(), &gathering.peers].concat(), control);
        }
        gathering.tell(&Directive::Verdict(Verdict::End(outcome.clone().map(|it| (it.outcome, it.counts)))));
        // Hanging up first could reset the connection before the verdict is read.
        gathering.await_hang_ups();
    }
}

impl Gathering {
    fn tell(&self, directive: &Directive) {
        let message = encode(directive);
        self.senders.iter().for_each(|sender| sender.send(&message));
    }

    fn await_hang_ups(self) {
        for mut receiver in self.receivers {
            while receiver.receive().is_ok() {}
        }
        self.listening.into_iter().for_each(|thread| drop(thread.join()));
    }
}
