//! The records whose results are not out, and how far the stream may therefore be said to have got.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Cause, Result, Timestamp, codec};

use crate::Data;
use crate::runtime::batch::Progress;
use crate::runtime::stamp::{Order, Stamp, Stamped, just_before};
use crate::state::{Changes, NEVER, Table};

/// Records with the outcomes of their calls, in order, and the progress that follows them.
type Released<T, U> = (Vec<Stamped<(T, Result<U, Cause>)>>, Progress);

pub(super) struct Queue<T, U> {
    outline: Outline,
    /// By number.
    waiting: BTreeMap<u64, Stamped<T>>,
    outcomes: BTreeMap<u64, Result<U, Cause>>,
    /// Checkpoints hold the records below this number.
    saved: u64,
    /// Those of them that have left since.
    gone: Vec<u64>,
}

/// All of the state but the records.
#[derive(Serialize, Deserialize)]
pub(super) struct Outline {
    rounds: VecDeque<InputRound>,
    next_number: u64,
    reached: Progress,
}

#[derive(Serialize, Deserialize)]
struct InputRound {
    numbers: Range<u64>,
    progress: Progress,
}

impl Default for Outline {
    fn default() -> Self {
        Self { rounds: VecDeque::new(), next_number: 0, reached: Progress::UNTIMED }
    }
}

impl<T, U> Queue<T, U> {
    pub(super) fn new(outline: Outline) -> Self {
        Self { saved: outline.next_number, outline, waiting: BTreeMap::new(), outcomes: BTreeMap::new(), gone: vec![] }
    }

    pub(super) fn outline(&self) -> &Outline {
        &self.outline
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Takes in a round, and returns the number of its first record.
    pub(super) fn push(&mut self, records: Vec<Stamped<T>>, progress: Progress) -> u64 {
        let Outline { rounds, next_number, .. } = &mut self.outline;
        let numbers = *next_number..*next_number + records.len() as u64;
        self.waiting.extend(numbers.clone().zip(records));
        match rounds.back_mut() {
            Some(last) if numbers.is_empty() && (last.numbers.is_empty() || last.progress == progress) => {
                last.progress = progress;
            }
            _ => rounds.push_back(InputRound { numbers: numbers.clone(), progress }),
        }
        *next_number = numbers.end;
        numbers.start
    }

    pub(super) fn waiting_from(&self, first: u64) -> Vec<(u64, T)>
    where
        T: Clone,
    {
        self.waiting.range(first..).map(|(&number, (_, record))| (number, record.clone())).collect()
    }

    pub(super) fn complete(&mut self, outcomes: Vec<(u64, Result<U, Cause>)>) {
        self.outcomes.extend(outcomes);
    }

    /// Whether another round would get further with no more outcomes.
    pub(super) fn can_release(&self) -> bool {
        let is_ready = |round| self.first_of(round).is_none_or(|(number, _)| self.outcomes.contains_key(number));
        self.outline.rounds.front().is_some_and(is_ready)
    }

    /// It never goes past the end of an input round, so later steps see what they would see after a plain map.
    pub(super) fn release_in_order(&mut self) -> Released<T, U> {
        let mut released = Vec::new();
        while let Some((&number, _)) = self.outline.rounds.front().and_then(|round| self.first_of(round))
            && let Some(outcome) = self.outcomes.remove(&number)
        {
            released.extend(self.leave(number, outcome));
        }
        self.advance();
        (released, self.outline.reached)
    }

    pub(super) fn release_any(&mut self) -> Released<T, U> {
        let outcomes = std::mem::take(&mut self.outcomes).into_iter();
        let mut released: Vec<_> = outcomes.filter_map(|(number, outcome)| self.leave(number, outcome)).collect();
        released.sort_by_key(|(stamp, _)| stamp.order);
        while self.advance() {}
        (released, self.outline.reached)
    }

    fn first_of(&self, round: &InputRound) -> Option<(&u64, &Stamped<T>)> {
        self.waiting.first_key_value().filter(|(number, _)| round.numbers.contains(number))
    }

    fn leave<O>(&mut self, number: u64, outcome: O) -> Option<Stamped<(T, O)>> {
        self.gone.extend((number < self.saved).then_some(number));
        self.waiting.remove(&number).map(|(stamp, record)| (stamp, (record, outcome)))
    }

    /// Moves the progress through the oldest round, up to its first waiting record. Says whether it has left the round.
    fn advance(&mut self) -> bool {
        let Some(round) = self.outline.rounds.front() else { return false };
        let (progress, reached) = (round.progress, self.outline.reached.watermark);
        let held = self.first_of(round).map(|(_, (stamp, _))| progress.before(stamp).min(just_before(Timestamp::MAX)));
        let watermark = held.unwrap_or(progress.watermark).max(reached);
        // A stream with a time has a say while a result is to come. One without never has.
        let idle = progress.idle && (held.is_none() || progress == Progress::UNTIMED);
        self.outline.reached = Progress { watermark, idle };
        self.outline.rounds.pop_front_if(|_| held.is_none()).is_some()
    }
}

/// A record's number serves as its hash, which keeps it with the first worker.
impl<T: Data, U> Table for Queue<T, U> {
    fn restore(&mut self, entry: Entry<'_>) -> Result<()> {
        let Some(value) = entry.value else {
            self.waiting.remove(&entry.hash);
            return Ok(());
        };
        let (time, watermark, split, index, branch, record) = codec::decode(value)?;
        self.waiting.insert(entry.hash, (Stamp { time, order: Order { watermark, split, index, branch } }, record));
        Ok(())
    }

    fn save(&mut self, changes: &mut Changes) -> Result<u64> {
        self.gone.drain(..).try_for_each(|number| changes.delete(number, &number))?;
        for (&number, (Stamp { time, order }, record)) in self.waiting.range(self.saved..) {
            let value = (time, order.watermark, order.split, order.index, order.branch, record);
            changes.put(number, NEVER, &number, &value)?;
        }
        self.saved = self.outline.next_number;
        Ok(self.waiting.len() as u64)
    }
}
