//! Takes finished rounds in order, and does all that may block: writing output and committing checkpoints.

mod outlet;
mod rejects;
mod sinks;

use std::any::Any;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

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
    let mut coordinator = Coordinator { attempt, leader, outlets, commits, counts, rejects: Rejects::default() };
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
        let stats = checkpoints.commit(snapshot, &give_up)?;
        tracing::debug!(number = stats.number, bytes = stats.bytes, "checkpoint completed");
        leader.checkpoint_completed(number)?;
    }
    Ok(())
}

struct Coordinator<'a> {
    attempt: &'a Attempt,
    leader: &'a Leader,
    outlets: Vec<OpenOutlet>,
    commits: Sender<(u64, Snapshot)>,
    counts: Counts,
    rejects: Rejects,
}

impl Coordinator<'_> {
    fn finish(&mut self, round: &Round) -> Result<()> {
        let (Attempt { graph, restored, .. }, leader) = (self.attempt, self.leader);
        restored.lock().take();
        let mut reports = std::mem::take(&mut *round.reports.lock());
        reports.iter().for_each(|report| self.counts += &report.counts);

        let mut parts: Vec<Vec<Box<dyn Any + Send>>> = self.outlets.iter().map(|_| Vec::new()).collect();
        for (outlet, part) in reports.iter_mut().flat_map(|report| report.deliveries.drain(..)) {
            parts[outlet].push(part);
        }
        let verdict = self.rejects.review(graph, leader, round, &mut reports, &mut self.counts, &mut parts)?;
        let stop_at = verdict.as_ref().map(|(order, _)| order);
        for ((outlet, parts), entry) in self.outlets.iter_mut().zip(parts).zip(&graph.outlets) {
            let written = guarded(graph.name(entry.step), || outlet.deliver(parts, stop_at))?;
            if !matches!(entry.outlet, Outlet::Rejects(_)) {
                self.counts.written += written;
            }
        }
        if round.checkpoint.is_some() || round.last.is_some() || verdict.is_some() {
            self.outlets.iter_mut().try_for_each(OpenOutlet::flush)?;
        }
        if let Some((_, error)) = verdict {
            return Err(error);
        }
        if let Some(start) = &round.checkpoint {
            let start = leader.followers.complete(graph, start)?;
            self.checkpoint(&start, &mut reports, round.last == Some(Ending::Finished))?;
        }
        let feedback: Vec<_> = reports.into_iter().map(|report| report.feedback).collect();
        leader.round_finished(round, &feedback, self.outlets.iter().map(OpenOutlet::pending_bytes).sum());
        Ok(())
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
