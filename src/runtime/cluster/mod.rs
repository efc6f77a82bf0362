//! A job on several processes.
//!
//! Process 0 runs as a lone process does: it plans the rounds, writes the output and commits the checkpoints. Its
//! [`Crew`] keeps it in touch with the others, which [`follow`] its plans, read their share of the input, and report.
//! Only it touches the store and the sinks, so the epoch that fences a stale run fences a stale cluster.
//!
//! Whatever goes wrong anywhere ends the attempt, and process 0 alone says what comes next. Every attempt has links of
//! its own, so no message outlives one.

mod crew;
mod follower;
mod followers;
mod messages;
mod service;
mod share;
mod terms;

use std::time::{Duration, Instant};

use sluiceway_checkpoint::Location;
use sluiceway_cluster::{Member, Purpose, Roster, SILENCE, Sender};
use sluiceway_connector::{Result, codec};

pub(crate) use self::crew::Crew;
pub(crate) use self::follower::follow;
pub(crate) use self::followers::Followers;
pub(crate) use self::messages::Plan;
pub(crate) use self::terms::enrol;
use super::control::Control;
use super::mesh::Peer;
use super::run::Run;
use super::snapshot::{COUNTS, check_fit};
use crate::summary::Counts;

/// How often a process that waits for others looks again, and sees whether it should stop.
const RETRY: Duration = Duration::from_millis(100);

/// Links this process's workers to those of every other. Of each pair, the later process dials.
///
/// Each link is also added to `open`, which keeps it so even if another cannot be made.
fn meet_peers(member: &Member, attempt: u64, open: &mut Vec<Sender>) -> Result<Vec<Peer>> {
    let (roster @ Roster { hosts, process, .. }, purpose) = (member.roster(), Purpose::Records(attempt));
    let meet = |peer| {
        let link = if peer < *process {
            member.dial(peer, purpose)?
        } else {
            member.await_visitors(peer..peer + 1, purpose, SILENCE);
            member.take_visitor(peer, purpose)?.link
        };
        open.push(link.sender.clone());
        Ok(Peer { name: roster.name(peer), link })
    };
    (0..hosts.len()).filter(|peer| peer != process).map(meet).collect()
}

/// The job's counts, if its checkpoints say that it has finished. There is then no one to wait for.
pub(crate) fn finished_counts(run: &Run) -> Result<Option<Counts>> {
    let Run { job, graph, settings, .. } = run;
    // What is wrong with the location is for process 0 to say, when it opens it.
    let newest = settings.checkpoints.as_ref().and_then(|location| Location::open(location).ok()?.newest().ok()?);
    let Some(newest) = newest.filter(|newest| newest.finished && newest.job == *job) else { return Ok(None) };
    if settings.start_from.is_some() && settings.start_from != newest.started_from {
        return Ok(None);
    }
    check_fit(graph, &newest, &[])?;
    newest.steps.iter().find(|step| step.name == COUNTS).map(|step| codec::decode(&step.value)).transpose()
}

fn log_traffic(links: &[Sender], control: &Control) {
    let bytes: u64 = links.iter().map(Sender::bytes_sent).sum();
    tracing::debug!("sent {bytes} bytes in {} messages to other processes", control.remote_messages());
}

/// Says what a process waits for, once a start in any order can no longer explain it, and then now and again.
struct Reminder(Instant);

impl Reminder {
    fn new() -> Self {
        Self(Instant::now() + Duration::from_secs(1))
    }

    fn is_due(&mut self) -> bool {
        let is_due = self.0 <= Instant::now();
        if is_due {
            self.0 = Instant::now() + Duration::from_secs(10);
        }
        is_due
    }
}
