//! A job at one moment, as all who watch it are shown.

use serde::Serialize;
use sluiceway_connector::Timestamp;

use super::diagnosis::Diagnosis;
use super::readings::Readings;
use crate::runtime::graph::Time;
use crate::runtime::round::SplitStatus;
use crate::runtime::watch::{Left, SplitView, Stored};
use crate::{Counts, Reject};

/// Rates are for a second, shares from 0 to 1, and totals since the process started.
#[derive(Serialize)]
pub(super) struct Status {
    pub(super) job: String,
    pub(super) now: Timestamp,
    pub(super) seconds: f64,
    pub(super) restarts: u64,
    pub(super) diagnosis: Diagnosis,
    pub(super) counts: Counts,
    pub(super) read_rate: f64,
    pub(super) written_rate: f64,
    pub(super) back_pressure: f64,
    pub(super) held_back_seconds: f64,
    pub(super) left: Left,
    /// The share that has been read, and the seconds left.
    pub(super) progress: Option<(f64, Option<f64>)>,
    /// The least of those that are under way.
    pub(super) watermark: Option<Timestamp>,
    pub(super) steps: Vec<StepStatus>,
    pub(super) splits: Vec<SplitLine>,
    pub(super) processes: Vec<ProcessStatus>,
    pub(super) checkpoint: CheckpointStatus,
    pub(super) rejects: Vec<(Timestamp, Reject)>,
}

#[derive(Serialize)]
pub(super) struct StepStatus {
    pub(super) name: String,
    /// The steps that feed it.
    pub(super) inputs: Vec<usize>,
    /// Those that it put out, or for an output that it was given.
    pub(super) records: u64,
    pub(super) rate: f64,
    /// Over all workers.
    pub(super) busy_seconds: f64,
    /// On the worker where it takes the most.
    pub(super) busy: f64,
    pub(super) memory_bytes: u64,
    pub(super) stored_bytes: u64,
    pub(super) watermark: Option<Timestamp>,
    pub(super) output: Option<OutputStatus>,
}

#[derive(Serialize)]
pub(super) struct OutputStatus {
    pub(super) destination: Option<String>,
    pub(super) waited_seconds: f64,
    pub(super) blocked: f64,
}

#[derive(Serialize)]
pub(super) struct SplitLine {
    pub(super) name: String,
    pub(super) step: usize,
    pub(super) state: &'static str,
    pub(super) is_live: bool,
    pub(super) watermark: Option<Timestamp>,
    pub(super) left: Left,
}

#[derive(Serialize)]
pub(super) struct ProcessStatus {
    pub(super) name: String,
    pub(super) silent_seconds: f64,
    /// How busy each of its workers is.
    pub(super) loads: Vec<f64>,
}

/// All is zero until one has completed.
#[derive(Serialize)]
pub(super) struct CheckpointStatus {
    pub(super) completed: u64,
    pub(super) number: u64,
    pub(super) at: Option<Timestamp>,
    pub(super) seconds: f64,
    pub(super) written_bytes: u64,
    pub(super) state_bytes: u64,
    pub(super) pending_records: u64,
}

impl Status {
    pub(super) fn of(readings: &Readings<'_>) -> Self {
        let (run, reading) = (readings.run, readings.now());
        let (facts, graph) = (&reading.facts, &run.graph);
        let timed = graph.edges.iter().zip(&facts.edges).filter(|(edge, _)| edge.time != Time::None);
        let Stored { completed, number, at, took, written_bytes, ref state_bytes } = facts.stored;
        let (seconds, state_bytes, pending_records) = (took.as_secs_f64(), state_bytes.values().sum(), facts.pending);
        Self {
            job: run.job.clone(),
            now: Timestamp::now(),
            seconds: readings.started.elapsed().as_secs_f64(),
            restarts: facts.restarts,
            diagnosis: Diagnosis::of(readings),
            counts: facts.counts.clone(),
            read_rate: readings.read_rate(),
            written_rate: readings.written_rate(),
            back_pressure: readings.back_pressure(),
            held_back_seconds: facts.flow.held_back.as_secs_f64(),
            left: reading.left(),
            progress: readings.progress(),
            watermark: timed.map(|(_, &(_, watermark))| watermark).min().and_then(under_way),
            steps: (0..graph.steps.len()).map(|step| StepStatus::of(readings, step)).collect(),
            splits: reading.splits().map(|split| SplitLine::of(split, graph.sources[split.source].step)).collect(),
            processes: ProcessStatus::all(readings),
            checkpoint: CheckpointStatus {
                completed,
                number,
                at,
                seconds,
                written_bytes,
                state_bytes,
                pending_records,
            },
            rejects: facts.rejects.iter().map(|(at, reject)| (*at, Reject::clone(reject))).collect(),
        }
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        self.steps.iter().map(|step| step.memory_bytes).sum()
    }
}

/// A watermark, unless it has yet to start or has ended.
fn under_way(watermark: Timestamp) -> Option<Timestamp> {
    (Timestamp::MIN < watermark && watermark < Timestamp::MAX).then_some(watermark)
}

impl StepStatus {
    fn of(readings: &Readings<'_>, number: usize) -> Self {
        let (graph, facts) = (&readings.run.graph, &readings.now().facts);
        let step = &graph.steps[number];
        let edges = if step.outputs.is_empty() { &step.inputs } else { &step.outputs };
        let records = |counted: &[(u64, Timestamp)]| edges.iter().map(|&edge| counted[edge].0).sum::<u64>();
        let measured = || facts.workers.iter().filter_map(|steps| steps.get(number));
        let maker = |edge: &usize| graph.steps.iter().position(|step| step.outputs.contains(edge));
        let outlet = graph.outlets.iter().position(|entry| entry.step == number);
        let stored = step.role.shape.as_ref().and(facts.stored.state_bytes.get(&step.role.name));
        Self {
            name: graph.name(number).to_owned(),
            inputs: step.inputs.iter().filter_map(maker).collect(),
            records: records(&facts.edges),
            rate: readings.rate(|it| records(&it.facts.edges) as f64),
            busy_seconds: measured().map(|&(nanos, _)| nanos as f64 / 1e9).fold(0.0, |sum, part| sum + part),
            busy: (0..facts.workers.len()).map(|worker| readings.busy(worker, number)).fold(0.0, f64::max),
            memory_bytes: measured().map(|&(_, bytes)| bytes).sum(),
            stored_bytes: stored.copied().unwrap_or(0),
            watermark: edges.first().and_then(|&edge| under_way(facts.edges[edge].1)),
            output: outlet.map(|outlet| OutputStatus {
                destination: graph.outlets[outlet].outlet.destination().map(|destination| destination.name()),
                waited_seconds: readings.now().outlets[outlet].waiting.total().as_secs_f64(),
                blocked: readings.blocked(|it| &it.outlets[outlet]),
            }),
        }
    }
}

impl SplitLine {
    fn of(split: &SplitView, step: usize) -> Self {
        let state = match split.status {
            SplitStatus::Idle => "idle",
            _ if split.is_caught_up => "caught up",
            _ => "behind",
        };
        let (name, watermark) = (split.name.clone(), split.watermark.and_then(under_way));
        Self { name, step, state, is_live: split.is_live, watermark, left: split.left }
    }
}

impl ProcessStatus {
    fn all(readings: &Readings<'_>) -> Vec<Self> {
        let (followers, loads) = (&readings.now().facts.followers, readings.loads());
        let heard = followers.iter().map(|(name, heard, _)| (name.clone(), heard.elapsed().as_secs_f64()));
        let mut loads = loads.chunks((loads.len() / (followers.len() + 1)).max(1));
        let this = (format!("process {}", readings.run.settings.process.unwrap_or(0)), 0.0);
        let status =
            |(name, silent_seconds)| Self { name, silent_seconds, loads: loads.next().unwrap_or(&[]).to_vec() };
        [this].into_iter().chain(heard).map(status).collect()
    }
}
