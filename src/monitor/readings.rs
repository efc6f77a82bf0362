//! The last few readings of the board, from which rates come.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use sluiceway_connector::Timestamp;

use crate::runtime::round::SplitStatus;
use crate::runtime::run::Run;
use crate::runtime::watch::{Facts, Left, Passage, Pulse, SplitView};

/// With the tick, this makes a rate the mean of two seconds.
const KEPT: usize = 5;

pub(super) struct Readings<'a> {
    pub(super) run: &'a Run,
    pub(super) started: Instant,
    /// Oldest first, and never empty.
    window: VecDeque<Reading>,
    /// The most that was ever left to read, and when.
    most_left: (Left, Instant),
    /// The watermark of the split that event time waits for, and since when it has stood.
    holder: (Option<Timestamp>, Instant),
}

pub(super) struct Reading {
    at: Instant,
    pub(super) facts: Facts,
    /// By outlet.
    pub(super) outlets: Vec<Passage>,
    pub(super) commits: Passage,
}

impl Reading {
    fn of(run: &Run) -> Self {
        let outlets = run.board.outlets.iter().map(|gate| gate.passage()).collect();
        Self { facts: run.board.take_facts(), at: Instant::now(), outlets, commits: run.board.commits.passage() }
    }

    /// This process's, and then each follower's.
    pub(super) fn pulses(&self) -> impl Iterator<Item = &Pulse> + Clone {
        [&self.facts.pulse].into_iter().chain(self.facts.followers.iter().map(|(_, _, pulse)| pulse))
    }

    pub(super) fn splits(&self) -> impl Iterator<Item = &SplitView> + Clone {
        self.pulses().flat_map(|pulse| &pulse.inputs.splits)
    }

    pub(super) fn left(&self) -> Left {
        self.pulses().map(|pulse| pulse.inputs.left).sum()
    }

    /// The live split that event time waits for.
    pub(super) fn holder(&self) -> Option<&SplitView> {
        let timed = self.splits().filter(|split| split.is_live && split.watermark.is_some());
        timed.filter(|split| split.status == SplitStatus::Active).min_by_key(|split| split.watermark)
    }

    /// The nanoseconds that a worker has spent in a step.
    fn nanos(&self, worker: usize, step: usize) -> u64 {
        self.facts.workers.get(worker).and_then(|steps| steps.get(step)).map_or(0, |&(nanos, _)| nanos)
    }
}

impl<'a> Readings<'a> {
    pub(super) fn new(run: &'a Run) -> Self {
        let (started, window) = (Instant::now(), [Reading::of(run)].into());
        Self { run, started, window, most_left: (Left::default(), started), holder: (None, started) }
    }

    pub(super) fn take_another(&mut self) {
        let reading = Reading::of(self.run);
        let (left, most) = (reading.left(), self.most_left.0);
        if left.bytes > most.bytes || left.records > most.records {
            let most = Left { bytes: left.bytes.max(most.bytes), records: left.records.max(most.records) };
            self.most_left = (most, reading.at);
        }
        let watermark = reading.holder().and_then(|split| split.watermark);
        if watermark != self.holder.0 {
            self.holder = (watermark, reading.at);
        }
        if self.window.len() == KEPT {
            self.window.pop_front();
        }
        self.window.push_back(reading);
    }

    pub(super) fn now(&self) -> &Reading {
        &self.window[self.window.len() - 1]
    }

    /// By how much a total grows in a second.
    pub(super) fn rate(&self, total: impl Fn(&Reading) -> f64) -> f64 {
        let (then, now) = (&self.window[0], self.now());
        let seconds = (now.at - then.at).as_secs_f64();
        if seconds > 0.0 { (total(now) - total(then)).max(0.0) / seconds } else { 0.0 }
    }

    /// For what part of the time something held, given its total.
    pub(super) fn share(&self, total: impl Fn(&Reading) -> Duration) -> f64 {
        self.rate(|reading| total(reading).as_secs_f64()).min(1.0)
    }

    /// For what part of the time the job waited there.
    pub(super) fn blocked(&self, passage: impl Fn(&Reading) -> &Passage) -> f64 {
        self.share(|reading| passage(reading).waiting.total_at(reading.at))
    }

    pub(super) fn read_rate(&self) -> f64 {
        self.rate(|it| (it.facts.counts.read - it.facts.inherited.0) as f64)
    }

    pub(super) fn written_rate(&self) -> f64 {
        self.rate(|it| (it.facts.counts.written - it.facts.inherited.1) as f64)
    }

    pub(super) fn back_pressure(&self) -> f64 {
        self.share(|reading| reading.facts.flow.held_back)
    }

    /// The part of its time that a worker spends in a step.
    pub(super) fn busy(&self, worker: usize, step: usize) -> f64 {
        self.share(|reading| Duration::from_nanos(reading.nanos(worker, step)))
    }

    /// By worker, in all steps.
    pub(super) fn loads(&self) -> Vec<f64> {
        let load = |worker| (0..self.run.graph.steps.len()).map(|step| self.busy(worker, step)).sum::<f64>().min(1.0);
        (0..self.now().facts.workers.len()).map(load).collect()
    }

    /// The key with the greatest part of its edge's records, if enough were sampled to tell.
    pub(super) fn commonest_key(&self) -> Option<(&str, f64)> {
        let (mut by_key, mut by_edge) = (HashMap::<_, u32>::new(), HashMap::<_, u32>::new());
        for (key @ (edge, _), count) in self.window.iter().flat_map(|reading| &reading.facts.keys) {
            *by_key.entry(key).or_default() += count;
            *by_edge.entry(edge).or_default() += count;
        }
        let shares = by_key.into_iter().filter(|&(_, count)| count >= 8);
        let shares = shares.map(|((edge, key), count)| (&**key, f64::from(count) / f64::from(by_edge[edge])));
        shares.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub(super) fn event_time_has_stood_for(&self) -> Duration {
        self.holder.1.elapsed()
    }

    /// The part of a finite input that has been read, and the seconds that the rest should take.
    pub(super) fn progress(&self) -> Option<(f64, Option<f64>)> {
        let is_finite = self.run.graph.sources.iter().all(|entry| entry.source.info().finite);
        let ((most, since), left) = (self.most_left, self.now().left());
        let parts = [(left.bytes, most.bytes), (left.records, most.records)].into_iter().filter(|&(_, most)| most > 0);
        let done = 1.0 - parts.map(|(left, most)| left as f64 / most as f64).reduce(f64::max)?;
        let seconds_left = (done > 0.0).then(|| (self.now().at - since).as_secs_f64() * (1.0 - done) / done);
        (is_finite && self.now().pulses().all(|pulse| !pulse.inputs.is_partial)).then_some((done, seconds_left))
    }
}
