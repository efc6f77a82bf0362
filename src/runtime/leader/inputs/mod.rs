//! Which splits a round reads.

mod shared;
mod split;
mod view;

use std::collections::BTreeSet;
use std::task::Waker;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use sluiceway_connector::{Error, Result, Sharing, SourceContext, Split, Timestamp};

use self::shared::Elsewhere;
pub(crate) use self::shared::{Positions, Repeat};
use self::split::{Priority, SplitState};
use super::reader::{AnyRead, AnyReader};
use crate::Settings;
use crate::runtime::control::guarded;
use crate::runtime::graph::Graph;
use crate::runtime::round::{Assignment, Round, SplitStatus};
use crate::runtime::seat::Seat;
use crate::runtime::stamp::SplitId;

/// Among many files, each is first read this far, to learn where in time it starts.
const PROBE_BYTES: usize = 4 << 10;
const MANY_FILES: usize = 8;
/// How often a round serves the splits that have waited longest, so that none starves behind another's backlog.
const FAIR_TURN: u64 = 8;
/// How long event time may stand still before the log says why.
const STALL: Duration = Duration::from_secs(10);

pub(crate) struct Inputs {
    sources: Vec<OpenSource>,
    /// Files that must be read one after another, those of preloaded sources first.
    in_sequence: BTreeSet<(bool, SplitId)>,
    /// Files whose order nothing depends on. The one furthest behind is read, which keeps the least state open.
    by_lag: BTreeSet<Priority>,
    /// Splits that interleave as their records arrive.
    live: Vec<SplitId>,
    /// The splits of preloaded sources that have yet to reach the present.
    preloading: BTreeSet<SplitId>,
    seat: Seat,
    chunk_bytes: usize,
    idle_timeout: Option<Duration>,
    reads: u64,
    /// How many chunks have been dealt among this process's workers, and among all.
    dealt: [usize; 2],
    /// When the slowest live split's watermark last moved, unless the stall since then has been reported.
    last_headway: Option<Instant>,
    has_moved: bool,
}

struct OpenSource {
    name: String,
    reader: Box<dyn AnyReader>,
    splits: Vec<SplitState>,
    unfinished: usize,
    turn_taking: TurnTaking,
    sharing: Sharing,
    finite: bool,
    preloaded: bool,
    ended: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TurnTaking {
    InSequence,
    ByLag,
    Live,
}

/// The input of one round.
#[derive(Default)]
pub(crate) struct Reading {
    pub(crate) chunks: Vec<Assignment>,
    pub(crate) changes: Vec<(SplitId, SplitStatus)>,
    /// Whether reading again at once may give more.
    pub(crate) more: bool,
    pub(super) repeats: Vec<Repeat>,
    /// Whether it is of preloaded sources alone.
    pub(super) preloads: bool,
    source_ended: bool,
    bytes: usize,
}

impl Reading {
    pub(crate) fn is_empty(&self) -> bool {
        self.chunks.is_empty() && self.changes.is_empty() && !self.source_ended
    }
}

impl Inputs {
    pub(crate) fn open(
        graph: &Graph,
        job: &str,
        settings: &Settings,
        positions: Positions,
        seat: Seat,
        waker: &Waker,
    ) -> Result<Self> {
        let (ordered, preloaded) = (graph.where_reading_order_matters(), graph.preloaded_sources());
        let sources = graph.sources.iter().zip(positions).enumerate().map(|(number, (entry, position))| {
            let (name, info, preloaded) = (graph.name(entry.step), entry.source.info(), preloaded.contains(&number));
            let sharing = shared::sharing(entry.source.sharing(), &info, preloaded, seat);
            let cx = SourceContext {
                job: job.to_owned(),
                checkpoints: settings.checkpoints.is_some(),
                position: position.map(|position| position.into_vec()),
                waker: waker.clone(),
            };
            let share = matches!(sharing, Sharing::BySplit(_)).then_some(seat.share);
            let reader = match sharing {
                Sharing::Alone if !seat.leads() => Box::new(Elsewhere),
                _ => entry.source.open(cx, share)?,
            };
            let turn_taking = match info.finite && info.sequential {
                true if ordered[graph.steps[entry.step].outputs[0]] => TurnTaking::InSequence,
                true => TurnTaking::ByLag,
                false => TurnTaking::Live,
            };
            let (name, finite) = (name.to_owned(), info.finite);
            // A follower chooses what to read only among splits of its own.
            let ended = !seat.leads() && share.is_none();
            Ok(OpenSource {
                name,
                reader,
                splits: vec![],
                unfinished: 0,
                turn_taking,
                sharing,
                finite,
                preloaded,
                ended,
            })
        });
        Ok(Self {
            sources: sources.collect::<Result<_>>()?,
            in_sequence: BTreeSet::new(),
            by_lag: BTreeSet::new(),
            live: Vec::new(),
            preloading: BTreeSet::new(),
            seat,
            chunk_bytes: shared::chunk_bytes(settings, seat),
            idle_timeout: Some(settings.idle_timeout).filter(|&timeout| timeout != Duration::MAX),
            reads: 0,
            dealt: [0; 2],
            last_headway: None,
            has_moved: false,
        })
    }

    pub(super) fn threads(&self) -> usize {
        self.seat.threads
    }

    pub(super) fn is_preloading(&self) -> bool {
        !self.preloading.is_empty()
    }

    /// Takes about a chunk for each worker.
    ///
    /// A file has its rounds to itself, and ends in one of its own. Where a round is cut then decides nothing about
    /// how its records fall among those of other splits, or among the results that its end brings.
    pub(crate) fn read(&mut self, now: Instant) -> Result<Reading> {
        let mut reading = Reading::default();
        self.reads += 1;
        self.discover(&mut reading)?;
        let preloading = self.preloading.len();
        reading.preloads = preloading > 0;
        for id in self.candidates() {
            let is_file = self.source(id).turn_taking != TurnTaking::Live;
            if is_file && !reading.chunks.is_empty() {
                reading.more = true;
                continue;
            }
            let gave_something = self.read_split(id, now, &mut reading)?;
            if (is_file && gave_something) || self.is_full(&reading) {
                reading.more = true;
                break;
            }
        }
        reading.more |= self.preloading.len() < preloading;
        for source in self.sources.iter_mut().filter(|source| !source.ended && source.unfinished == 0) {
            source.ended = source.finite || !source.splits.is_empty();
            reading.source_ended |= source.ended;
        }
        self.report_stall(now);
        Ok(reading)
    }

    fn discover(&mut self, reading: &mut Reading) -> Result<()> {
        for (number, source) in self.sources.iter_mut().enumerate().filter(|(_, source)| !source.ended) {
            let starting = source.splits.is_empty();
            for split in &source.reader.splits()?[source.splits.len()..] {
                if source.splits.len() == SplitId::MAX_SPLITS {
                    let limit = SplitId::MAX_SPLITS;
                    return Err(Error::lasting(format_args!("`{}` has more than {limit} splits", source.name)));
                }
                let id = SplitId::new(number, source.splits.len());
                let state = SplitState::new(split.clone());
                let is_ours =
                    !matches!(source.sharing, Sharing::BySplit(_)) || self.seat.share.holds(source.splits.len());
                match source.turn_taking {
                    _ if !is_ours => {}
                    TurnTaking::InSequence => drop(self.in_sequence.insert((!source.preloaded, id))),
                    TurnTaking::ByLag => drop(self.by_lag.insert(state.priority(id))),
                    TurnTaking::Live => self.live.push(id),
                }
                if source.preloaded && starting {
                    self.preloading.insert(id);
                }
                source.splits.push(state);
                source.unfinished += 1;
                // A follower's splits must hold the watermark from the first round, in which it may not read.
                if is_ours || (starting && self.seat.leads()) {
                    reading.changes.push((id, SplitStatus::Active));
                }
            }
        }
        Ok(())
    }

    /// The splits that may be read now, the most pressing first.
    fn candidates(&self) -> Vec<SplitId> {
        let files = [self.in_sequence.first().map(|&(_, id)| id), self.by_lag.first().map(|priority| priority.id)];
        let mut candidates: Vec<_> = files.into_iter().flatten().chain(self.live.iter().copied()).collect();
        candidates.retain(|id| self.preloading.is_empty() || self.preloading.contains(id));
        let fair = self.reads.is_multiple_of(FAIR_TURN) && !self.live.is_empty();
        candidates.sort_by_cached_key(|&id| {
            let state = self.state(id);
            ((!fair).then(|| state.priority(id).expected_watermark), state.last_read, id)
        });
        candidates
    }

    /// Says whether the split gave records or ended.
    fn read_split(&mut self, id: SplitId, now: Instant, reading: &mut Reading) -> Result<bool> {
        let probing = self.by_lag.len() > MANY_FILES && self.state(id).last_read == 0;
        let bytes = if probing { self.chunk_bytes.min(PROBE_BYTES) } else { self.chunk_bytes };
        let (source, split) = locate(id);
        let by_chunk = matches!(self.sources[source].sharing, Sharing::ByChunk);
        let workers = if by_chunk { 0..self.seat.workers() } else { self.seat.local() };
        let mut chunks = 0;
        let last = loop {
            let OpenSource { name, reader, .. } = &mut self.sources[source];
            match guarded(name, || reader.read(split, bytes))? {
                AnyRead::Chunk(raw, typed) => {
                    reading.bytes += raw.size();
                    let dealt = &mut self.dealt[usize::from(by_chunk)];
                    let worker = workers.start + std::mem::replace(dealt, (*dealt + 1) % workers.len());
                    reading.repeats.extend(by_chunk.then(|| Repeat {
                        split: id,
                        bytes,
                        chunk: Some((worker, raw.size())),
                    }));
                    reading.chunks.push(Assignment { worker, split: id, raw, typed });
                    chunks += 1;
                    if probing || chunks == workers.len() {
                        reading.more = true;
                        break AnyRead::Behind;
                    }
                }
                // The split says so again when it is next read.
                AnyRead::End if chunks > 0 => {
                    reading.more = true;
                    break AnyRead::Behind;
                }
                last => break last,
            }
        };

        let (reads, idle_timeout) = (self.reads, self.idle_timeout);
        let change = self.update(id, |state| {
            if chunks > 0 {
                state.was_read(reads, chunks);
            }
            state.observe(&last, chunks > 0, now, idle_timeout)
        });
        reading.changes.extend(change.map(|status| (id, status)));
        if !matches!(last, AnyRead::Behind) {
            self.preloading.remove(&id);
        }
        if change == Some(SplitStatus::Ended) {
            reading.repeats.extend(by_chunk.then_some(Repeat { split: id, bytes, chunk: None }));
            self.sources[source].unfinished -= 1;
            self.in_sequence.remove(&(!self.sources[source].preloaded, id));
            self.by_lag.remove(&self.state(id).priority(id));
            self.live.retain(|&live| live != id);
        }
        Ok(chunks > 0 || change == Some(SplitStatus::Ended))
    }

    fn is_full(&self, reading: &Reading) -> bool {
        reading.bytes >= self.seat.threads * self.chunk_bytes * 3 / 4
    }

    pub(crate) fn round_finished<'a>(
        &mut self,
        round: &Round,
        watermarks: impl Iterator<Item = &'a (SplitId, Timestamp)>,
    ) {
        let mut chunks = HashMap::<SplitId, usize>::new();
        round.chunks.iter().for_each(|chunk| *chunks.entry(chunk.split).or_default() += 1);
        let slowest = |inputs: &Self| inputs.holder().map(|holder| holder.watermark);
        let (before, mut moved) = (slowest(self), false);
        for &(id, watermark) in watermarks {
            let chunks = chunks.get(&id).copied().unwrap_or(0);
            moved |= self.split(id).is_some() && self.update(id, |state| state.reached(watermark, chunks));
        }
        // The first move of any split counts too, as the slowest may never have a record.
        if moved && !self.live.is_empty() && (slowest(self) != before || before.is_none() || !self.has_moved) {
            (self.last_headway, self.has_moved) = (Some(Instant::now()), true);
        }
        for chunk in &round.chunks {
            // A follower keeps no account of the reads that it only repeats.
            if self.split(chunk.split).is_some() {
                self.update(chunk.split, SplitState::chunk_finished);
            }
        }
    }

    /// The live split that event time waits for.
    fn holder(&self) -> Option<&SplitState> {
        let timed = self.live.iter().map(|&id| self.state(id)).filter(|state| state.timed);
        timed.filter(|state| state.status == SplitStatus::Active).min_by_key(|state| state.watermark)
    }

    fn report_stall(&mut self, now: Instant) {
        if self.last_headway.take_if(|since| now >= *since + STALL).is_none() {
            return;
        }
        let newest = self.live.iter().map(|&id| self.state(id)).max_by_key(|state| state.watermark);
        match (self.holder(), newest) {
            (Some(SplitState { split, watermark: Timestamp::MIN, .. }), _) => {
                tracing::info!("event time waits for the first record of {}", split.name);
            }
            (Some(SplitState { split, watermark, .. }), _) => {
                tracing::info!("event time stands at {watermark}, and waits for {}", split.name);
            }
            (None, Some(SplitState { split, watermark, .. })) => tracing::info!(
                "every input is quiet, so open windows and timers wait for a record after {watermark}, as from {}; \
                 --advance-when-idle moves them on by the clock",
                split.name
            ),
            (None, None) => {}
        }
    }

    /// When a split will have been quiet for long enough to be idle, or event time to be called stalled.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let idle = self.live.iter().filter_map(|&id| self.state(id).idle_at(self.idle_timeout));
        idle.chain(self.last_headway.map(|since| since + STALL)).min()
    }

    pub(super) fn have_ended(&self) -> bool {
        self.sources.iter().all(|source| source.ended)
    }

    pub(super) fn ended(&self) -> Vec<bool> {
        self.sources.iter().map(|source| source.ended).collect()
    }

    pub(crate) fn positions(&mut self, checkpoint: u64) -> Result<Vec<Vec<u8>>> {
        self.sources.iter_mut().map(|source| source.reader.position(checkpoint)).collect()
    }

    pub(super) fn want_checkpoint(&self) -> bool {
        self.sources.iter().any(|source| source.reader.wants_checkpoint())
    }

    pub(crate) fn checkpoint_completed(&mut self, number: u64) -> Result<()> {
        self.sources.iter_mut().try_for_each(|source| source.reader.checkpoint_completed(number))
    }

    pub(super) fn split(&self, id: SplitId) -> Option<&Split> {
        let (source, split) = id.parts()?;
        Some(&self.sources.get(source)?.splits.get(split)?.split)
    }

    fn source(&self, id: SplitId) -> &OpenSource {
        &self.sources[locate(id).0]
    }

    fn state(&self, id: SplitId) -> &SplitState {
        &self.source(id).splits[locate(id).1]
    }

    /// Changes a split's state, and keeps its place in the queue up to date.
    fn update<R>(&mut self, id: SplitId, change: impl FnOnce(&mut SplitState) -> R) -> R {
        let (source, split) = locate(id);
        let state = &mut self.sources[source].splits[split];
        let queued = self.by_lag.remove(&state.priority(id));
        let outcome = change(state);
        if queued {
            self.by_lag.insert(state.priority(id));
        }
        outcome
    }
}

fn locate(id: SplitId) -> (usize, usize) {
    id.parts().expect("the leader deals only in sources' splits")
}
