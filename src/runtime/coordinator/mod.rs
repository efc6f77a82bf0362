//! Takes finished rounds in order, and does all that may block: writing output and committing checkpoints.

mod outlet;
mod rejects;
mod sinks;

use std::any::Any;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Instant;

use sluiceway_checkpoint::{Checkpoints, Snapshot};
use sluiceway_connector::{ErrorKind, Result};

pub(crate) use self::outlet::{Encoded, OpenOutlet, Outlet};
use self::rejects::Rejects;
pub use self::rejects::{Reject, RejectKind};
pub(crate) use self::sinks::Sinks;
use super::control::{Stopper, guarded};
use super::leader::Leader;
use super::round::{CheckpointStart, Ending, Report, Round};
use super::run::Attempt;
use super::snapshot;
use crate::summary::{Counts, Outcome, Summary};
use crate::terminal;

/// Returns when the last round is written and committed, or the attempt has failed.
pub(crate) fn coordinate(
    attempt: &Attempt,
    leader: &Leader,
    rounds: &Receiver<Arc<Round>>,
    outlets: Vec<OpenOutlet>,
    checkpoints: Option<&mut Checkpoints>,
    stopper: &Stopper,
    counts: Counts,
) -> Result<Summary> {
    let control = &attempt.control;
    let (commits, snapshots) = channel();
    let on_terminal = attempt.graph.outlets.iter().map(|entry| entry.outlet.may_reach_terminal()).collect();
    let mut coordinator =
        Coordinator { attempt, leader, outlets, on_terminal, commits, counts, rejects: Rejects::default() };
    let mut ending = None;
    let counts = std::thread::scope(|threads| {
        if let Some(checkpoints) = checkpoints {
            threads.spawn(|| {
                control.supervise("a checkpoint", || commit(attempt, leader, checkpoints, snapshots, stopper))
            });
        }
        control.supervise("an output", || {
            while ending.is_none() && control.failure().is_none() {
                match rounds.try_recv() {
                    Ok(round) => ending = coordinator.finish(&round).map(|()| round.last)?,
                    Err(_) => std::thread::park(),
                }
            }
            Ok(())
        });
        coordinator.close()
    });
    let outcome = match (control.failure(), ending) {
        (Some(error), _) if error.kind() == ErrorKind::Closed => Outcome::OutputClosed,
        (Some(error), _) => return Err(error.clone()),
        (None, Some(Ending::Finished)) => Outcome::Finished,
        (None, _) => Outcome::Stopped,
    };
    Ok(Summary::new(outcome, counts))
}

/// The checkpoint thread, which lets rounds go on while a checkpoint is stored and published.
fn commit(
    attempt: &Attempt,
    leader: &Leader,
    checkpoints: &mut Checkpoints,
    snapshots: Receiver<(u64, Snapshot)>,
    stopper: &Stopper,
) -> Result<()> {
    let give_up = || attempt.control.failure().is_some() || stopper.is_overdue();
    for (number, snapshot) in snapshots {
        let (board, start) = (&attempt.board, Instant::now());
        let stats = board.commits.pass(|| checkpoints.commit(snapshot, &give_up))?;
        checkpoints.restored().inspect(|newest| board.checkpoint_completed(stats, start.elapsed(), newest));
        tracing::debug!(number = stats.number, bytes = stats.bytes, "checkpoint completed");
        leader.checkpoint_completed(number)?;
    }
    Ok(())
}

struct Coordinator<'a> {
    attempt: &'a Attempt,
    leader: &'a Leader,
    outlets: Vec<OpenOutlet>,
    /// By outlet.
    on_terminal: Vec<bool>,
    commits: Sender<(u64, Snapshot)>,
    counts: Counts,
    rejects: Rejects,
}

impl Coordinator<'_> {
    fn finish(&mut self, round: &Round) -> Result<()> {
        let (Attempt { graph, restored, board, .. }, leader) = (self.attempt, self.leader);
        restored.lock().take();
        let (mut reports, mut counts) = (std::mem::take(&mut *round.reports.lock()), Counts::default());
        reports.iter().for_each(|report| counts += &report.counts);

        let mut parts: Vec<Vec<Box<dyn Any + Send>>> = self.outlets.iter().map(|_| Vec::new()).collect();
        for (outlet, part) in reports.iter_mut().flat_map(|report| report.deliveries.drain(..)) {
            parts[outlet].push(part);
        }
        let verdict = self.rejects.review(self.attempt, leader, round, &mut reports, &mut counts, &mut parts)?;
        let stop_at = verdict.as_ref().map(|(order, _)| order);
        for (outlet, parts) in parts.into_iter().enumerate().filter(|(_, parts)| !parts.is_empty()) {
            let written = self.use_outlet(outlet, |outlet| outlet.deliver(parts, stop_at))?;
            if !matches!(graph.outlets[outlet].outlet, Outlet::Rejects(_)) {
                counts.written += written;
            }
        }
        self.counts += &counts;
        if round.checkpoint.is_some() || round.last.is_some() || verdict.is_some() {
            (0..self.outlets.len()).try_for_each(|outlet| self.use_outlet(outlet, OpenOutlet::flush))?;
        }
        if let Some((_, error)) = verdict {
            return Err(error);
        }
        if let Some(start) = &round.checkpoint {
            let start = leader.followers.complete(graph, start)?;
            self.checkpoint(&start, &mut reports, round.last == Some(Ending::Finished))?;
        }
        if board.is_watched {
            board.round_finished(&mut reports, &counts, self.outlets.iter().map(OpenOutlet::pending_records).sum());
        }
        let feedback: Vec<_> = reports.into_iter().map(|report| report.feedback).collect();
        leader.round_finished(round, &feedback, self.outlets.iter().map(OpenOutlet::pending_bytes).sum());
        Ok(())
    }

    fn use_outlet<T>(&mut self, number: usize, call: impl FnOnce(&mut OpenOutlet) -> Result<T>) -> Result<T> {
        let (Attempt { graph, board, .. }, outlet) = (self.attempt, &mut self.outlets[number]);
        // The gate of one whose output waits belongs to the checkpoint thread.
        let is_at_once = !matches!(outlet, OpenOutlet::Pending(_));
        let call = || guarded(graph.name(graph.outlets[number].step), || call(outlet));
        match is_at_once {
            true if self.on_terminal[number] => board.outlets[number].pass(|| terminal::making_way(call)),
            true => board.outlets[number].pass(call),
            false => call(),
        }
    }

    fn checkpoint(&mut self, start: &CheckpointStart, reports: &mut [Report], finished: bool) -> Result<()> {
        let graph = &self.attempt.graph;
        let shares = reports.iter_mut().map(|report| std::mem::take(&mut report.snapshots)).collect();
        let mut snapshot = Snapshot { finished, ..snapshot::assemble(graph, start, shares, &self.counts)? };
        for (outlet, entry) in self.outlets.iter_mut().zip(&graph.outlets) {
            snapshot.outputs.extend(outlet.take_pending().map(|output| (graph.name(entry.step).to_owned(), output)));
        }
        // The checkpoint thread is gone only after a failure, which ends the loop.
        let _ = self.commits.send((start.number, snapshot));
        Ok(())
    }

    /// Closes the outlets, and lets the checkpoint thread end once it has committed what it holds.
    fn close(self) -> Counts {
        self.counts
    }
}
