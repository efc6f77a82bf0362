//! The watermark of each split, and of the stream that they make up. Every worker keeps the same copy.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway_connector::{Result, Timestamp, codec};

use crate::runtime::batch::{Header, Progress};
use crate::runtime::graph::Time;
use crate::runtime::round::{SplitStatus, Turn};
use crate::runtime::snapshot;
use crate::runtime::stamp::{Order, SplitId};
use crate::runtime::worker::Site;

/// How often the watermark follows the wall clock while all input is quiet, if the job asks for that.
const IDLE_TICK: Duration = Duration::from_millis(200);

/// How far one chunk would take its split's watermark by itself.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Piece {
    pub(super) split: SplitId,
    pub(super) first_index: u64,
    pub(super) watermark: Timestamp,
}

/// What a worker tells the others of a round: its pieces, and changes of status that only its process has seen.
pub(super) type News = (Vec<Piece>, Vec<(SplitId, SplitStatus)>);

pub(super) fn news(site: &Site, turn: &Turn, pieces: Vec<Piece>) -> News {
    (pieces, if site.speaks_for_process() { turn.round.changes.clone() } else { Vec::new() })
}

/// The round's pieces in order, each with its split's watermark before it.
pub(super) struct Starts(Vec<Piece>);

impl Starts {
    pub(super) fn before(&self, record: &Order) -> Timestamp {
        let after = self.0.partition_point(|piece| (piece.split, piece.first_index) <= record.origin());
        self.0[after - 1].watermark
    }
}

pub(super) struct Clocks {
    /// The sources that feed the stream, with the names under which checkpoints hold their watermarks.
    sources: BTreeMap<usize, String>,
    watermarks: BTreeMap<SplitId, Timestamp>,
    /// The splits that have a say, slowest first.
    active: BTreeSet<(Timestamp, SplitId)>,
    /// The fastest split's watermark.
    newest: Timestamp,
    watermark: Timestamp,
    /// The wall clock at the last round, if no split was active then.
    quiet_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    stream: Timestamp,
    splits: Vec<Timestamp>,
}

impl Clocks {
    pub(super) fn restore(site: &Site) -> Result<Self> {
        let mut clocks = Self {
            sources: site.input_edge().sources().into_iter().map(|source| (source, name(site, source))).collect(),
            watermarks: BTreeMap::new(),
            active: BTreeSet::new(),
            newest: Timestamp::MIN,
            watermark: Timestamp::MIN,
            quiet_at: None,
        };
        let Some(restored) = site.restored() else { return Ok(clocks) };
        for (&source, name) in &clocks.sources {
            // A source whose position has been dropped has other splits now.
            let position = snapshot::stored(&restored, &site.graph().steps[site.graph().sources[source].step].role);
            let Some(stored) = position.and(restored.step(name)) else { continue };
            let Saved { stream, splits } = codec::decode(&stored.value)?;
            clocks.watermark = clocks.watermark.max(stream);
            clocks.newest = splits.iter().copied().fold(clocks.newest, Timestamp::max);
            clocks.watermarks.extend((0..).map(|split| SplitId::new(source, split)).zip(splits));
        }
        // A run that is stopped at once has a round before the leader has heard of any split.
        clocks.active.extend(clocks.watermarks.iter().map(|(&split, &watermark)| (watermark, split)));
        Ok(clocks)
    }

    /// Takes in the round's pieces and changes of status.
    pub(super) fn take_in(&mut self, site: &Site, turn: &Turn, news: Vec<News>) -> Starts {
        let is_ours = |split: &SplitId| split.parts().is_some_and(|(source, _)| self.sources.contains_key(&source));
        let mut pieces: Vec<_> = news.iter().flat_map(|(pieces, _)| pieces).copied().collect();
        let changes: Vec<_> =
            news.into_iter().flat_map(|(_, changes)| changes).filter(|(split, _)| is_ours(split)).collect();
        for &(split, status) in &changes {
            let entry = (*self.watermarks.entry(split).or_insert(Timestamp::MIN), split);
            match status {
                SplitStatus::Active => self.active.insert(entry),
                SplitStatus::Idle | SplitStatus::Ended => self.active.remove(&entry),
            };
        }
        pieces.sort_unstable_by_key(|piece| (piece.split, piece.first_index));
        for piece in &mut pieces {
            let current = self.watermarks.entry(piece.split).or_insert(Timestamp::MIN);
            let (before, after) = (*current, piece.watermark.max(*current));
            if self.active.remove(&(before, piece.split)) {
                self.active.insert((after, piece.split));
            }
            (piece.watermark, *current, self.newest) = (before, after, self.newest.max(after));
        }
        if site.speaks_for_process() {
            let touched = changes.iter().map(|&(split, _)| split).chain(pieces.iter().map(|piece| piece.split));
            let touched: BTreeMap<_, _> = touched.map(|split| (split, self.watermarks[&split])).collect();
            turn.report().feedback.watermarks.extend(touched);
        }
        Starts(pieces)
    }

    /// Where the stream stands after the round, which is saved if the round takes a checkpoint.
    pub(super) fn progress(&mut self, site: &Site, Header { turn, progress }: &Header) -> Result<Progress> {
        let (now, slowest) = (turn.round.now, self.active.first().map(|&(watermark, _)| watermark));
        let quiet_since = std::mem::replace(&mut self.quiet_at, slowest.is_none().then_some(now));
        let reached = match slowest {
            _ if progress.has_ended() => Timestamp::MAX,
            Some(slowest) => slowest,
            None if site.settings().advance_when_idle && self.newest > Timestamp::MIN => {
                turn.wake_at(now + IDLE_TICK);
                let quiet_for = quiet_since.map_or(0, |since| now.millis().abs_diff(since.millis()));
                self.watermark.max(self.newest) + Duration::from_millis(quiet_for)
            }
            // Splits that fall quiet together must end where they would have one by one.
            None => self.newest,
        };
        self.watermark = self.watermark.max(reached);

        if turn.round.saves_state() && site.worker() == 0 {
            for (&source, name) in &self.sources {
                let mut saved = Saved { stream: self.watermark, splits: Vec::new() };
                for (id, &watermark) in self.watermarks.range(SplitId::new(source, 0)..SplitId::new(source + 1, 0)) {
                    // In a cluster, new splits may be heard of out of order.
                    saved.splits.resize(id.parts().map_or(0, |(_, split)| split), Timestamp::MIN);
                    saved.splits.push(watermark);
                }
                turn.report().snapshots.entry(name.clone()).or_default().value = codec::encode(&saved)?;
            }
        }
        Ok(Progress { watermark: self.watermark, idle: slowest.is_none() && self.watermark < Timestamp::MAX })
    }
}

/// Watermarks follow their source's name, so that they need none of their own and survive a new source in a union.
fn name(site: &Site, source: usize) -> String {
    let graph = site.graph();
    let timed = graph.edges.iter().filter(|edge| edge.time == Time::Event).flat_map(|edge| &edge.origins);
    let earlier = timed.filter(|&&(of, step)| of == source && step.is_some_and(|step| step < site.step));
    let nth = earlier.collect::<BTreeSet<_>>().len() + 1;
    format!("watermarks {nth} of {}", graph.name(graph.sources[source].step))
}
