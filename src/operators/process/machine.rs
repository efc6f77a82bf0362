//! Drives a [`Process`] over its keys. It knows nothing of workers or shuffles.

use std::collections::BTreeSet;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Cause, Error, Result, Timestamp};

use super::timers::{TimerQueue, TimerSet};
use super::{Context, Process};
use crate::runtime::stamp::{SplitId, Stamp, Stamped};
use crate::state::keyed::KeyedTable;
use crate::state::map::{KeyMap, LOOKAHEAD};
use crate::state::spill::{Disk, Scale};
use crate::state::{Changes, Table};
use crate::{Counters, Key};

/// Timers may set this many more, for each that was pending, while no input moves time on. More means for ever.
const CHAIN_LIMIT: usize = 100;
const MIN_CHAIN_LIMIT: usize = 1_000_000;

#[derive(Clone, Copy)]
pub(crate) enum Clock {
    Event,
    Wall,
}

/// A key's state, and its timers by clock.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Keyed<S>(pub(crate) S, [TimerSet; 2]);

impl<S> Keyed<S> {
    pub(crate) fn timers(&self, clock: Clock) -> impl Iterator<Item = Timestamp> {
        self.1[clock as usize].iter()
    }
}

/// What calls leave behind, apart from their own key's state.
pub(super) struct Effects<Out> {
    pub(super) out: Vec<Stamped<Out>>,
    pub(super) rejects: Vec<(Stamp, Cause)>,
    pub(super) counters: Counters,
    /// By clock.
    pub(super) queues: [TimerQueue; 2],
    /// The current key's timers that were set at or below the watermark.
    pub(super) overdue: BTreeSet<Timestamp>,
    pub(super) watermark: Timestamp,
    pub(super) now: Timestamp,
    pub(super) ended: bool,
}

pub(crate) struct Machine<K, T, P: Process<K, T>> {
    function: P,
    step: usize,
    table: KeyedTable<K, Keyed<P::State>>,
    effects: Effects<P::Out>,
    /// How many restored keys have had their timers queued.
    scheduled: usize,
    /// How many more timers may fire after the end of the input.
    allowance: usize,
    runaway: bool,
    input: PhantomData<fn(T)>,
}

impl<K: Key, T, P: Process<K, T>> Machine<K, T, P> {
    pub(crate) fn new(function: P, step: usize, watermark: Timestamp) -> Self {
        let (out, rejects, counters, queues, overdue) = Default::default();
        let effects = Effects { out, rejects, counters, queues, overdue, watermark, now: Timestamp::MIN, ended: false };
        Self {
            function,
            step,
            table: KeyedTable::new(),
            effects,
            scheduled: 0,
            allowance: 0,
            runaway: false,
            input: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn table(&mut self) -> &mut KeyedTable<K, Keyed<P::State>> {
        &mut self.table
    }

    pub(crate) fn keys(&self) -> &KeyMap<K, Keyed<P::State>> {
        self.table.map()
    }

    pub(crate) fn watermark(&self) -> Timestamp {
        self.effects.watermark
    }

    /// Brings back from the disk these keys, and the timers up to these times by clock, with their keys.
    ///
    /// All else here knows only memory, so this must come first.
    pub(crate) fn recall(&mut self, hashes: impl Iterator<Item = u64>, limits: [Timestamp; 2]) -> Result<()> {
        self.effects.queues.iter_mut().zip(limits).try_for_each(|(queue, limit)| queue.recall(limit))?;
        let due = self.effects.queues.iter().zip(limits).flat_map(|(queue, limit)| queue.due_by(limit));
        self.table.recall(&mut hashes.chain(due))
    }

    /// Fires the wall timers that are due, ahead of the round's records.
    pub(crate) fn start_round(&mut self, now: Timestamp, records: usize) {
        self.effects.now = now;
        self.effects.out.reserve(records);
        // Those that they set wait for the next round, or a timer set for `now` could keep this one going for ever.
        let due: Vec<_> = std::iter::from_fn(|| self.effects.queues[Clock::Wall as usize].pop(now)).collect();
        let mut stamp = Stamp::read(SplitId::FIRST, 0);
        for (time, hashes) in due {
            self.fire_all(Clock::Wall, time, hashes, |_| {
                stamp.order.index += 1;
                stamp
            });
        }
    }

    /// Fires the event-time timers up to `watermark`.
    #[inline]
    pub(crate) fn advance(&mut self, watermark: Timestamp) {
        while !self.runaway
            && let Some((time, hashes)) = self.effects.queues[Clock::Event as usize].pop(watermark)
        {
            self.effects.watermark = self.effects.watermark.max(time);
            let step = self.step;
            self.fire_all(Clock::Event, time, hashes, |hash| Stamp::fired(step, time, hash));
        }
        self.effects.watermark = self.effects.watermark.max(watermark);
    }

    /// Gives a record to the key at `position` in the table.
    #[inline]
    pub(crate) fn record(&mut self, stamp: Stamp, position: usize, record: T) {
        self.call(stamp, position, |function, state, cx| function.record(record, state, cx));
    }

    pub(crate) fn affordable(&self, target: Timestamp, budget: usize) -> Timestamp {
        self.effects.queues[Clock::Event as usize].affordable(target, budget)
    }

    /// Fires what is due by `watermark`, and returns the round's results.
    pub(crate) fn end_round(&mut self, watermark: Timestamp, input_has_ended: bool) -> Vec<Stamped<P::Out>> {
        if input_has_ended && !std::mem::replace(&mut self.effects.ended, true) {
            let pending: usize = self.effects.queues.iter().map(TimerQueue::len).sum();
            self.allowance = MIN_CHAIN_LIMIT.max(pending * CHAIN_LIMIT);
        }
        self.advance(watermark);
        let mut stamp = Stamp::read(SplitId::of_step(self.step), 0);
        stamp.order.watermark = Timestamp::MAX;
        while watermark == Timestamp::MAX
            && !self.runaway
            && let Some((time, hashes)) = self.effects.queues[Clock::Wall as usize].pop(Timestamp::MAX)
        {
            self.fire_all(Clock::Wall, time, hashes, |_| {
                stamp.order.index += 1;
                stamp
            });
        }
        self.table.sweep();
        std::mem::take(&mut self.effects.out)
    }

    pub(crate) fn take_rejects(&mut self) -> Vec<(Stamp, Cause)> {
        std::mem::take(&mut self.effects.rejects)
    }

    pub(crate) fn take_counters(&mut self) -> Counters {
        std::mem::take(&mut self.effects.counters)
    }

    pub(crate) fn check_ending(&self) -> Result<()> {
        if self.runaway {
            return Err(Error::lasting(
                "its timers keep setting new ones that are due at once, so the job would never end; set the next \
                 timer after the watermark, and not when `input_has_ended`",
            ));
        }
        Ok(())
    }

    /// In event time, and by the wall clock.
    pub(crate) fn next_timers(&self) -> (Option<Timestamp>, Option<Timestamp>) {
        let [event, wall] = &self.effects.queues;
        (event.earliest(), wall.earliest())
    }

    fn fire_all(&mut self, clock: Clock, time: Timestamp, hashes: Vec<u64>, mut stamp: impl FnMut(u64) -> Stamp) {
        if self.effects.ended {
            self.runaway |= hashes.len() > self.allowance;
            self.allowance = self.allowance.saturating_sub(hashes.len());
        }
        let next = self.effects.queues[clock as usize].next_hashes();
        next.iter().take(LOOKAHEAD).for_each(|&hash| self.table.map().prefetch(hash));
        for (nth, &hash) in hashes.iter().enumerate() {
            hashes.get(nth + LOOKAHEAD).inspect(|&&soon| self.table.map().prefetch(soon));
            let has_timer = |keyed: &Keyed<_>| keyed.1[clock as usize].contains(time);
            let Some(position) = self.table.map().find(hash, |slot| has_timer(&slot.value)) else { continue };
            self.call(stamp(hash), position, |function, state, cx| {
                cx.timers[clock as usize].remove(time);
                match clock {
                    Clock::Event => function.timer(time, state, cx),
                    Clock::Wall => function.wall_timer(time, state, cx),
                }
            });
        }
        self.effects.queues[clock as usize].recycle(hashes);
    }

    #[inline]
    fn call(&mut self, stamp: Stamp, position: usize, call: impl FnOnce(&P, &mut P::State, &mut Context<K, P::Out>)) {
        let hash = self.table.map().slots()[position].hash;
        let (key, Keyed(state, timers)) = self.table.change(position);
        let mut cx = Context { key, hash, stamp, timers, effects: &mut self.effects };
        call(&self.function, state, &mut cx);
        if !cx.effects.overdue.is_empty() {
            self.runaway |= !fire_overdue(&self.function, state, &mut cx);
        }
    }
}

/// Its keys, and the queues that are derived from them.
impl<K: Key, T, P: Process<K, T>> Table for Machine<K, T, P> {
    fn restore(&mut self, entry: Entry<'_>) -> Result<()> {
        self.table.restore(entry)
    }

    fn finish_restoring(&mut self) -> Result<()> {
        self.table.finish_restoring()?;
        let slots = self.table.map().slots();
        for slot in &slots[std::mem::replace(&mut self.scheduled, slots.len())..] {
            for (timers, queue) in slot.value.1.iter().zip(&mut self.effects.queues) {
                timers.iter().for_each(|time| queue.push(time, slot.hash));
            }
        }
        Ok(())
    }

    fn save(&mut self, changes: &mut Changes) -> Result<u64> {
        self.table.save(changes)
    }

    fn items(&self) -> usize {
        self.table.items() + self.effects.queues.iter().map(TimerQueue::items).sum::<usize>()
    }

    fn weigh(&self, scale: &mut Scale) {
        self.table.weigh(scale);
        self.effects.queues.iter().for_each(|queue| queue.weigh(scale));
    }

    fn spill(&mut self, disk: &Disk) -> Result<()> {
        self.scheduled = 0;
        self.table.spill(disk)?;
        self.effects.queues.iter_mut().try_for_each(|queue| queue.spill(disk))
    }
}

/// Says whether they came to an end.
#[cold]
fn fire_overdue<K, T, P: Process<K, T>>(function: &P, state: &mut P::State, cx: &mut Context<K, P::Out>) -> bool {
    for _ in 0..MIN_CHAIN_LIMIT {
        let Some(time) = cx.effects.overdue.pop_first() else { return true };
        cx.stamp.time = time;
        function.timer(time, state, cx);
    }
    cx.effects.overdue.clear();
    false
}
