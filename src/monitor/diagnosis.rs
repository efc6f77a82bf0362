//! Why nothing is coming out, or no more: one sentence, from the first rule that applies.

use std::time::Duration;

use serde::Serialize;
use sluiceway_connector::Timestamp;

use super::line::{span, thousands};
use super::readings::Readings;
use crate::runtime::graph::Time;
use crate::runtime::watch::Passage;

/// A shorter wait is part of normal work.
const NOTICEABLE: Duration = Duration::from_secs(2);
const UNHEALTHY: Duration = Duration::from_secs(10);
/// A split whose time moves, but is this far behind another's, is named too.
const FAR_BEHIND: Duration = Duration::from_secs(300);

#[derive(Serialize)]
pub(super) struct Diagnosis {
    pub(super) cause: Cause,
    pub(super) sentence: String,
    /// The step that the others wait for.
    pub(super) step: Option<usize>,
    pub(super) is_healthy: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    Start,
    Output,
    Store,
    Step,
    Peer,
    Calls,
    HotKey,
    Split,
    Work,
    Checkpoint,
    Input,
}

impl Cause {
    pub(super) const ALL: [Self; 11] = {
        use Cause::*;
        [Start, Output, Store, Step, Peer, Calls, HotKey, Split, Work, Checkpoint, Input]
    };

    fn says(self, sentence: impl Into<String>) -> Diagnosis {
        Diagnosis { cause: self, sentence: sentence.into(), step: None, is_healthy: true }
    }
}

impl Diagnosis {
    pub(super) fn of(readings: &Readings<'_>) -> Self {
        let rules = [blocked_output, start, blocked_store, stuck_round, stalled_split, bottleneck, next_checkpoint];
        rules.iter().find_map(|rule| rule(readings)).unwrap_or_else(|| input(readings))
    }

    fn at(self, step: usize) -> Self {
        Self { step: Some(step), ..self }
    }

    fn after(self, wait: Duration) -> Self {
        Self { is_healthy: wait < UNHEALTHY, ..self }
    }
}

fn start(readings: &Readings<'_>) -> Option<Diagnosis> {
    let facts = &readings.now().facts;
    let sentence = match (facts.awaited.as_ref()?, &facts.failure) {
        (what, None) => format!("The job waits for {what}."),
        (what, Some(failure)) => format!("The job waits for {what}, after a fault: {failure}."),
    };
    Some(Cause::Start.says(sentence).after(Duration::MAX))
}

fn blocked(passage: &Passage) -> Option<(Duration, String)> {
    let (wait, why) = (passage.waiting.lap(), passage.failure.as_ref().map(|failure| format!(": {failure}")));
    (wait >= NOTICEABLE).then(|| (wait, format!("{}{}", span(wait.as_secs_f64()), why.unwrap_or_default())))
}

fn output_name(readings: &Readings<'_>, outlet: usize) -> String {
    let (graph, entry) = (&readings.run.graph, &readings.run.graph.outlets[outlet]);
    entry.outlet.destination().map_or_else(|| format!("`{}`", graph.name(entry.step)), |it| it.name())
}

fn blocked_output(readings: &Readings<'_>) -> Option<Diagnosis> {
    let mut outlets = readings.now().outlets.iter().enumerate();
    let (outlet, (wait, how_long)) = outlets.find_map(|(outlet, passage)| Some((outlet, blocked(passage)?)))?;
    let sentence = format!("The job waits for the output {}, blocked for {how_long}.", output_name(readings, outlet));
    Some(Cause::Output.says(sentence).at(readings.run.graph.outlets[outlet].step).after(wait))
}

fn blocked_store(readings: &Readings<'_>) -> Option<Diagnosis> {
    let (wait, how_long) = blocked(&readings.now().commits)?;
    Some(Cause::Store.says(format!("The job waits for a checkpoint to be stored, now for {how_long}.")).after(wait))
}

fn stuck_round(readings: &Readings<'_>) -> Option<Diagnosis> {
    let (reading, graph) = (readings.now(), &readings.run.graph);
    let followers = &reading.facts.followers;
    let silences = followers.iter().map(|(name, heard, _)| (name, heard.elapsed()));
    if let Some((name, wait)) = silences.max_by_key(|&(_, wait)| wait).filter(|&(_, wait)| wait >= NOTICEABLE * 3 / 4) {
        let sentence = format!("The job waits for {name}, silent for {}.", span(wait.as_secs_f64()));
        return Some(Cause::Peer.says(sentence).after(wait));
    }
    let places = [String::new()].into_iter().chain(followers.iter().map(|(name, ..)| format!(" in {name}")));
    for (pulse, place) in reading.pulses().zip(places) {
        if let Some((step, wait)) = pulse.occupied.filter(|&(_, wait)| wait >= NOTICEABLE) {
            let (name, how_long) = (graph.name(step), span(wait.as_secs_f64()));
            let doing = if pulse.is_restoring { "restoring its state" } else { "busy with one batch" };
            return Some(
                Cause::Step
                    .says(format!("The job waits for `{name}`{place}, {doing} for {how_long}."))
                    .at(step)
                    .after(wait),
            );
        }
    }
    let wait = reading.facts.leader_busy.lap();
    let sentence = || format!("The job waits for a read of its input, now for {}.", span(wait.as_secs_f64()));
    (wait >= NOTICEABLE).then(|| Cause::Input.says(sentence()).after(wait))
}

fn stalled_split(readings: &Readings<'_>) -> Option<Diagnosis> {
    let holder = readings.now().holder()?;
    let (name, watermark) = (&holder.name, holder.watermark?);
    let newest = readings.now().splits().filter_map(|split| split.watermark).max()?;
    // One that has a backlog waits for the job, and not the other way round.
    let is_to_blame = holder.is_caught_up || readings.back_pressure() < 0.5;
    let sentence = match readings.event_time_has_stood_for() {
        _ if !is_to_blame => return None,
        stood if stood >= NOTICEABLE && watermark == Timestamp::MIN => {
            format!("Event time waits for the first record of {name}.")
        }
        stood if stood >= NOTICEABLE => {
            format!("Event time has stood at {watermark} for {}, and waits for {name}.", span(stood.as_secs_f64()))
        }
        _ if watermark > Timestamp::MIN && watermark + FAR_BEHIND < newest => {
            let behind = span(newest.millis().abs_diff(watermark.millis()) as f64 / 1000.0);
            format!("Event time waits for {name}, which is {behind} behind the newest split.")
        }
        _ => return None,
    };
    Some(Cause::Split.says(sentence).at(readings.run.graph.sources[holder.source].step))
}

/// For a job that has more input than it can take.
fn bottleneck(readings: &Readings<'_>) -> Option<Diagnosis> {
    let (graph, flow, loads) = (&readings.run.graph, readings.now().facts.flow, readings.loads());
    if readings.back_pressure() < 0.5 && !flow.drains {
        return None;
    } else if flow.awaits_calls {
        return Some(Cause::Calls.says("The job waits for async calls, as all that may be under way at once are."));
    }
    let (worker, load) = greatest(loads.iter().copied())?;
    let waits = (0..graph.outlets.len()).map(|outlet| readings.blocked(|it| &it.outlets[outlet]));
    if let Some((outlet, share)) = greatest(waits).filter(|&(_, share)| share > 0.5 && share > load) {
        let (name, percent) = (output_name(readings, outlet), share * 100.0);
        let sentence = format!("The job is held back by the output {name}, which is busy {percent:.0}% of the time.");
        return Some(Cause::Output.says(sentence).at(graph.outlets[outlet].step));
    } else if readings.blocked(|it| &it.commits) > load.max(0.8) && load < 0.5 {
        return Some(Cause::Store.says("The job is held back by storing its checkpoints."));
    }
    let (step, _) = greatest((0..graph.steps.len()).map(|step| readings.busy(worker, step)))?;
    let (name, others) = (graph.name(step), (loads.iter().sum::<f64>() - load) / (loads.len() - 1) as f64);
    let diagnosis = match readings.commonest_key() {
        Some((key, share)) if others < load * 0.6 && share * loads.len() as f64 >= 1.0 => Cause::HotKey.says(format!(
            "The job is held back by the hot key {key}, which has {:.0}% of the records and keeps one worker in `{name}`.",
            share * 100.0
        )),
        _ if flow.drains => Cause::Work.says(format!("The job puts out results that are due; `{name}` is the busiest.")),
        _ if waits_for_the_end(readings) => {
            Cause::Work.says("The job reads as fast as it can. With no bound on disorder, windows close at the end.")
        }
        _ => Cause::Work.says(format!("The job works as fast as it can; `{name}` is the busiest step.")),
    };
    Some(diagnosis.at(step))
}

fn waits_for_the_end(readings: &Readings<'_>) -> bool {
    let mut edges = readings.run.graph.edges.iter().zip(&readings.now().facts.edges);
    readings.now().splits().all(|split| !split.is_live)
        && readings.now().facts.counts.written == 0
        && edges
            .any(|(edge, &(records, watermark))| edge.time == Time::Event && records > 0 && watermark == Timestamp::MIN)
}

fn greatest(values: impl Iterator<Item = f64>) -> Option<(usize, f64)> {
    values.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))
}

fn next_checkpoint(readings: &Readings<'_>) -> Option<Diagnosis> {
    let facts = &readings.now().facts;
    let wait = facts.flow.next_checkpoint_in.filter(|_| facts.pending > 0)?;
    let (records, wait) = (thousands(facts.pending), span(wait.as_secs_f64()));
    let sentence = format!("Output waits for the next checkpoint, in {wait}: {records} so far.");
    (readings.run.settings.checkpoint_interval > NOTICEABLE).then(|| Cause::Checkpoint.says(sentence))
}

fn input(readings: &Readings<'_>) -> Diagnosis {
    let (reading, is_reading) = (readings.now(), readings.read_rate() > 0.0);
    let newest = reading.splits().filter_map(|split| split.watermark).max().filter(|&time| time > Timestamp::MIN);
    let unreachable = reading.splits().find(|split| split.is_live && !split.is_caught_up);
    Cause::Input.says(match (newest, unreachable) {
        _ if readings.run.settings.process.is_some_and(|process| process > 0) => {
            "This process follows process 0, whose page covers the whole job.".to_owned()
        }
        _ if is_reading => "The job keeps up with its input.".to_owned(),
        (_, Some(split)) => format!("The job waits for {}, which gives nothing but may have more.", split.name),
        (Some(newest), _) if !readings.run.settings.advance_when_idle => {
            format!("Every input is quiet, so open windows and timers wait for a record after {newest}.")
        }
        _ => "The job has read all that there is, and waits for more.".to_owned(),
    })
}
