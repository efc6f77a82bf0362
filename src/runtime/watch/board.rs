//! Where the threads of a job post what they know. It lasts from one attempt to the next.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sluiceway_checkpoint::{CommitStats, Restored};
use sluiceway_connector::{Error, Timestamp};

use super::{Flow, Gate, Pulse, Stopwatch};
use crate::Reject;
use crate::runtime::graph::Graph;
use crate::runtime::round::Report;
use crate::summary::Counts;

const RECENT_REJECTS: usize = 20;
/// Once the list is full, a flood of rejects refreshes it no more often than this.
const REJECT_PACE: Duration = Duration::from_millis(250);

/// Asks a running attempt. It gives nothing while a source's read keeps the leader busy.
type Probe = Box<dyn Fn() -> Option<(Pulse, Flow)> + Send>;

pub(crate) struct Board {
    pub(crate) is_watched: bool,
    /// By outlet.
    pub(crate) outlets: Vec<Arc<Gate>>,
    /// Committing a checkpoint, which includes publishing its output.
    pub(crate) commits: Gate,
    facts: Mutex<Facts>,
    probe: Mutex<Option<Probe>>,
}

/// Totals count from the start of the process, and never fall.
#[derive(Clone, Default)]
pub(crate) struct Facts {
    /// What must happen before rounds can run, unless they do.
    pub(crate) awaited: Option<String>,
    /// Why the last attempt ended, until the next one runs.
    pub(crate) failure: Option<Error>,
    pub(crate) restarts: u64,
    /// With those of the checkpoint that the process started from.
    pub(crate) counts: Counts,
    /// How many records that checkpoint had read and written, which are no part of a rate.
    pub(crate) inherited: (u64, u64),
    /// By edge: its records, and its watermark.
    pub(crate) edges: Vec<(u64, Timestamp)>,
    /// By worker and step: the nanoseconds in it, and the bytes of its state in memory.
    pub(crate) workers: Vec<Vec<(u64, u64)>>,
    /// How often each key of an edge was sampled since the facts were last taken.
    pub(crate) keys: HashMap<(usize, String), u32>,
    /// Newest first, with when each was found.
    pub(crate) rejects: VecDeque<(Timestamp, Arc<Reject>)>,
    /// Records that wait for a checkpoint to start.
    pub(crate) pending: u64,
    pub(crate) stored: Stored,
    /// By name, with when each was heard.
    pub(crate) followers: Vec<(String, Instant, Pulse)>,
    pub(crate) pulse: Pulse,
    pub(crate) flow: Flow,
    /// Runs while the probe gives nothing.
    pub(crate) leader_busy: Stopwatch,
    /// Of earlier attempts.
    held_back_before: Duration,
}

/// The checkpoints.
#[derive(Clone, Default)]
pub(crate) struct Stored {
    pub(crate) completed: u64,
    /// The rest are of the newest.
    pub(crate) number: u64,
    pub(crate) at: Option<Timestamp>,
    pub(crate) took: Duration,
    pub(crate) written_bytes: u64,
    /// By the name of the step.
    pub(crate) state_bytes: BTreeMap<String, u64>,
}

/// While it lives, the board can ask the attempt.
pub(crate) struct Probing<'a>(&'a Board);

impl Drop for Probing<'_> {
    fn drop(&mut self) {
        self.0.probe.lock().take();
    }
}

impl Board {
    pub(crate) fn new(graph: &Graph, is_watched: bool) -> Self {
        let (awaited, edges) = (Some("its start".to_owned()), vec![(0, Timestamp::MIN); graph.edges.len()]);
        let facts = Mutex::new(Facts { awaited, edges, ..Facts::default() });
        let outlets = graph.outlets.iter().map(|_| Arc::default()).collect();
        Self { is_watched, outlets, commits: Gate::default(), facts, probe: Mutex::default() }
    }

    /// Says what keeps rounds from running, as the end of "The job waits for …".
    pub(crate) fn awaits(&self, what: impl Into<String>) {
        self.facts.lock().awaited = Some(what.into());
    }

    pub(crate) fn restarts(&self, failure: &Error) {
        let mut facts = self.facts.lock();
        (facts.awaited, facts.failure) = (Some("its restart".to_owned()), Some(failure.clone()));
        facts.restarts += 1;
    }

    /// Says that an attempt's rounds are about to run, from a checkpoint with these counts.
    pub(crate) fn runs(
        &self,
        counts: &Counts,
        probe: impl Fn() -> Option<(Pulse, Flow)> + Send + 'static,
    ) -> Probing<'_> {
        self.outlets.iter().map(|gate| &**gate).chain([&self.commits]).for_each(|gate| gate.settle(None));
        *self.probe.lock() = Some(Box::new(probe));
        let mut facts = self.facts.lock();
        if facts.counts.read == 0 {
            (facts.counts, facts.inherited) = (counts.clone(), (counts.read, counts.written));
        }
        (facts.awaited, facts.failure, facts.pending) = (None, None, 0);
        facts.held_back_before = facts.flow.held_back;
        Probing(self)
    }

    /// Starts to expect pulses from these processes.
    pub(crate) fn meets(&self, followers: impl Iterator<Item = String>) {
        self.facts.lock().followers = followers.map(|name| (name, Instant::now(), Pulse::default())).collect();
    }

    pub(crate) fn hears(&self, follower: &str, pulse: Pulse) {
        if let Some(entry) = self.facts.lock().followers.iter_mut().find(|(name, ..)| name == follower) {
            (entry.1, entry.2) = (Instant::now(), pulse);
        }
    }

    pub(crate) fn round_finished(&self, reports: &mut [Report], counts: &Counts, pending: u64) {
        let facts = &mut *self.facts.lock();
        facts.counts += counts;
        facts.pending = pending;
        facts.workers.resize(reports.len(), Vec::new());
        for measures in reports.iter_mut().filter_map(|report| report.measures.take()) {
            for ((total, latest), (records, watermark)) in facts.edges.iter_mut().zip(measures.edges) {
                (*total, *latest) = (*total + records, watermark.unwrap_or(*latest));
            }
            let steps = &mut facts.workers[measures.worker];
            steps.resize(measures.steps.len(), (0, 0));
            steps.iter_mut().zip(measures.steps).for_each(|(step, (nanos, bytes))| *step = (step.0 + nanos, bytes));
            measures.keys.into_iter().for_each(|key| *facts.keys.entry(key).or_default() += 1);
        }
    }

    /// How many of a round's rejects are worth describing.
    pub(crate) fn room_for_rejects(&self) -> usize {
        match self.facts.lock().rejects.get(RECENT_REJECTS - 1) {
            _ if !self.is_watched => 0,
            Some(&(oldest, _)) if Timestamp::now() < oldest + REJECT_PACE => 0,
            _ => RECENT_REJECTS,
        }
    }

    pub(crate) fn rejected(&self, reject: Reject) {
        let rejects = &mut self.facts.lock().rejects;
        rejects.truncate(RECENT_REJECTS - 1);
        rejects.push_front((Timestamp::now(), Arc::new(reject)));
    }

    pub(crate) fn checkpoint_completed(&self, stats: CommitStats, took: Duration, checkpoint: &Restored) {
        let state_bytes = checkpoint.steps().map(|(name, step)| (name.to_owned(), step.bytes())).collect();
        let stored = &mut self.facts.lock().stored;
        let (completed, at) = (stored.completed + 1, Some(Timestamp::now()));
        *stored = Stored { completed, number: stats.number, at, took, written_bytes: stats.bytes, state_bytes };
    }

    pub(crate) fn take_facts(&self) -> Facts {
        let probed = self.probe.lock().as_ref().map(|probe| probe());
        let mut facts = self.facts.lock();
        facts.leader_busy.run_if(matches!(probed, Some(None)));
        if let Some(Some((pulse, flow))) = probed {
            (facts.pulse, facts.flow) = (pulse, Flow { held_back: facts.held_back_before + flow.held_back, ..flow });
        }
        let keys = std::mem::take(&mut facts.keys);
        Facts { keys, ..facts.clone() }
    }
}
