//! A process other than the first. It keeps nothing from one attempt to the next, so any copy can take its place.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sluiceway_cluster::{Link, Member, Purpose, Receiver, Sender};
use sluiceway_connector::{Error, ErrorKind, Result, Share, SinkContext};

use super::messages::{Directive, Envelope, Note, Start, Verdict, decode, encode};
use super::service::Service;
use super::{RETRY, Reminder, finished_counts, log_traffic, meet_peers};
use crate::runtime::control::{Control, guarded, lost};
use crate::runtime::mesh::Workers;
use crate::runtime::run::Run;
use crate::runtime::seat::Seat;
use crate::summary::{Counts, Outcome, Summary};

/// How often to look whether the job has finished, while process 0 is away.
const LOOK_AT_CHECKPOINTS: Duration = Duration::from_secs(2);

/// Serves process 0, through as many attempts as it makes.
pub(crate) fn follow(run: &Run, member: &Member) -> Result<Summary> {
    let mut follower = Follower { run, member, has_joined: false, is_prepared: false };
    loop {
        let verdict = match follower.join()? {
            Ok(link) => follower.serve(link),
            Err(summary) => return Ok(summary),
        };
        match verdict {
            Verdict::End(end) => return end.map(|(outcome, counts)| Summary::new(outcome, counts)),
            Verdict::Again(why) => {
                tracing::warn!("{why}; waiting to start again");
                run.board.restarts(&why);
            }
        }
    }
}

struct Follower<'a> {
    run: &'a Run,
    member: &'a Member,
    has_joined: bool,
    is_prepared: bool,
}

impl Follower<'_> {
    /// Dials process 0 until it answers, or there is no more need.
    fn join(&mut self) -> Result<Result<Link, Summary>> {
        let (since, mut reminder, mut next_look) = (Instant::now(), Reminder::new(), Instant::now());
        self.run.board.awaits(self.member.roster().name(0));
        while !self.run.stopper.is_requested() {
            let error = match self.member.dial(0, Purpose::Control) {
                Ok(link) => return Ok(Ok(link)).inspect(|_| self.has_joined = true),
                // Once this process has been admitted, it is a new process 0 that is wrong, and may be put right.
                Err(refusal) if refusal.kind() == ErrorKind::Lasting && !self.has_joined => return Err(refusal),
                Err(error) => error,
            };
            if next_look <= Instant::now() {
                if let Some(counts) = finished_counts(self.run)? {
                    let outcome = if self.is_prepared { Outcome::Finished } else { Outcome::AlreadyFinished };
                    return Ok(Err(Summary::new(outcome, counts)));
                }
                next_look = Instant::now() + LOOK_AT_CHECKPOINTS;
            }
            if reminder.is_due() {
                tracing::info!("{error}; still trying");
            }
            // Processes that start together find each other within milliseconds.
            let pause = (since.elapsed() / 4).clamp(Duration::from_millis(1), RETRY);
            std::thread::sleep(if error.kind() == ErrorKind::Lasting { LOOK_AT_CHECKPOINTS } else { pause });
        }
        Ok(Err(Summary::new(Outcome::Stopped, Counts::default())))
    }

    fn serve(&mut self, Link { sender, mut receiver }: Link) -> Verdict {
        let start = match self.await_start(&mut receiver) {
            Ok(start) => start,
            Err(verdict) => return verdict,
        };
        // The links stay open until the verdict, or process 0 might take a failure here for a loss.
        let (control, mut links) = (Control::new(start.threads), vec![sender.clone()]);
        let started = guarded(&self.run.job, || self.start(start, &control, &mut links));
        let service = started.as_ref().map(|(service, _)| service).inspect_err(|&it| control.fail(it.clone())).ok();
        let _probing = self.run.board.runs(&Counts::default(), || Some(Default::default()));
        // One thread only receives and the other only sends, so neither end can block the other for good.
        let verdict = std::thread::scope(|threads| {
            let obeying = threads.spawn(|| {
                let verdict = self.obey(&mut receiver, &control, service);
                sender.close();
                control.fail(Error::passing("the attempt is over"));
                verdict
            });
            service.inspect(|service| control.supervise("an output", || service.report(&self.run.stopper, &sender)));
            control.failure().inspect(|&error| sender.send(&encode(&Envelope::from(Note::Failed(error.clone())))));
            obeying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        log_traffic(&links, &control);
        verdict
    }

    fn await_start(&self, from: &mut Receiver) -> Result<Start, Verdict> {
        let (leader, mut reminder) = (self.member.roster().name(0), Reminder::new());
        loop {
            match from.receive().map(|message| message.map(decode)) {
                Ok(Some(Ok(Directive::Start(start)))) => return Ok(start),
                Ok(Some(Ok(Directive::Verdict(verdict)))) => return Err(verdict),
                Ok(Some(Err(error))) => return Err(Verdict::End(Err(error))),
                Err(cause) => return Err(Verdict::Again(lost(&leader, &cause))),
                _ if self.run.stopper.is_requested() => {
                    return Err(Verdict::End(Ok((Outcome::Stopped, Counts::default()))));
                }
                _ if reminder.is_due() => tracing::info!("waiting for {leader} to start the job"),
                _ => {}
            }
        }
    }

    fn start(&mut self, start: Start, control: &Arc<Control>, links: &mut Vec<Sender>) -> Result<(Service, Workers)> {
        let peers = meet_peers(self.member, start.attempt, links)?;
        if !self.is_prepared {
            // Only process 0 writes, but every worker encodes.
            let cx = SinkContext { resumed: true, ..SinkContext::fresh("follower") };
            for destination in self.run.graph.outlets.iter().filter_map(|entry| entry.outlet.destination()) {
                destination.prepare(&cx)?;
            }
            self.is_prepared = true;
        }
        let (process, processes) = (self.member.roster().process, self.member.roster().hosts.len());
        let seat = Seat { share: Share { process, processes }, threads: start.threads };
        let service = Service::open(self.run, seat, start, control)?;
        let workers = service.attempt.start_workers(peers)?;
        tracing::info!("running as process {process} of {processes}");
        Ok((service, workers))
    }

    /// Takes directives until the verdict. After a failure here, that is the only one that counts.
    fn obey(&self, from: &mut Receiver, control: &Control, service: Option<&Service>) -> Verdict {
        let cause = loop {
            match (from.message().map(decode), service.filter(|_| control.failure().is_none())) {
                (Ok(Ok(Directive::Verdict(verdict))), _) => return verdict,
                (Ok(directive), Some(service)) => control.supervise("an input", || service.take(directive?)),
                (Ok(_), None) => {}
                (Err(cause), _) => break cause,
            }
        };
        let loss = lost(&self.member.roster().name(0), &cause);
        let can_resume = self.run.settings.checkpoints.is_some() && !self.run.stopper.is_requested();
        if can_resume { Verdict::Again(loss) } else { Verdict::End(Err(loss)) }
    }
}
