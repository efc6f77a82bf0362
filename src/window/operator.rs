//! The step behind every aggregate over [`Windows`]: route records to panes, and fire windows as they close.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use sluiceway_cluster::wire::{self, Reader, Wire, Writer};
use sluiceway_connector::{Result, Timestamp};

use super::Windows;
use super::report::Report;
use super::slider::Slider;
use crate::aggregate::{Aggregate, Combining};
use crate::operators::event_time::TIME_LIMIT;
use crate::operators::time_order::TIMELESS;
use crate::runtime::batch::Batch;
use crate::runtime::exchange::{Arrival, Throttle, shuffle};
use crate::runtime::graph::{Interleaving, Role};
use crate::runtime::pipe::both;
use crate::runtime::round::Turn;
use crate::runtime::stamp::{Merged, NO_TIME, SplitId, Stamp, Stamped, just_after, separate_siblings};
use crate::runtime::worker::Site;
use crate::state::Table;
use crate::state::key;
use crate::state::outline::outline;
use crate::state::panes::{PaneTable, Span};
use crate::stream::Port;
use crate::{Data, Key, Stream};

/// Aggregates `stream` by window and by `key`, and emits what `report` makes of each worker's keys.
pub(super) fn aggregate<K, T, W, A, R>(
    stream: Stream<T>,
    windows: W,
    aggregate: A,
    key: impl Fn(&Stamp, &T, &A::Input) -> K + Send + Sync + 'static,
    report: impl Fn() -> R + Send + Sync + 'static,
) -> Stream<R::Out>
where
    K: Key,
    T: Send + 'static,
    W: Windows,
    A: Aggregate<T>,
    R: Report<K, A::Out>,
{
    stream.require_time("a window");
    if let Err(error) = windows.check() {
        stream.refuse(error);
    }
    let shape = format!("{} over {}, keyed by {}", aggregate.describe(), windows.describe(), outline::<K>());
    let interleaving = if A::IGNORES_ORDER { Interleaving::Erased } else { Interleaving::Matters };
    let step = stream.then(Role::stateful("window", shape, interleaving), async move |site, input, output| {
        run(&site, &windows, &aggregate, &key, report(), input, output).await
    });
    step.regrouped()
}

async fn run<K: Key, T, W: Windows, A: Aggregate<T>, R: Report<K, A::Out>>(
    site: &Site,
    windows: &W,
    aggregate: &A,
    key_of: impl Fn(&Stamp, &T, &A::Input) -> K,
    report: R,
    input: Port<T>,
    output: Port<R::Out>,
) -> Result<()> {
    let (mut scatter, mut gather) = shuffle(site);
    let restored = site.restore_value()?.unwrap_or(Timestamp::MIN);
    let mut panes = PaneTable::new(|number| windows.window(number).last().millis());
    site.restore_table(&mut panes)?;
    let mut next = windows.first_ending_after(in_range(just_after(restored)));
    // Where a zone's clocks are set back, a window stays open through the hour that comes twice.
    while windows.window(next - 1).last() >= in_range(just_after(restored)) {
        next -= 1;
    }
    let slider = Slider::new(A::COMBINING, windows.overlap());
    let mut firing = Firing { step: site.step, windows, panes, slider, report, next, changed: true, is_stale: false };
    let mut throttle = Throttle::new(site, restored);

    let route = async {
        let mut passed = restored;
        loop {
            let Batch { header, mut records } = input.next().await;
            if !A::IGNORES_ORDER {
                separate_siblings(&mut records);
            }
            scatter.expect(records.len());
            for (stamp, record) in &records {
                let Some(span) = span(windows, &header.turn, stamp, passed) else { continue };
                let input = aggregate.input(record);
                let key = key_of(stamp, record, &input);
                let hash = key::hash(&key);
                // Where no merge needs the stamps, equal ones cost another process next to nothing.
                let stamp = if A::IGNORES_ORDER { Stamp::read(SplitId::FIRST, 0) } else { *stamp };
                scatter.push(hash, stamp, Routed(hash, span, key, input));
            }
            passed = passed.max(header.progress.watermark);
            scatter.send(header);
        }
    };
    let collect = async {
        loop {
            let Arrival { header, parts, .. } = gather.next().await;
            if firing.panes.has_spilled() {
                for &(_, Routed(hash, span, ..)) in parts.iter().flatten() {
                    panes_of(span, A::COMBINING).try_for_each(|span| firing.panes.recall(span, hash))?;
                }
            }
            let (start, add) = (|input| aggregate.start(input), |sum: &mut _, input| aggregate.add(sum, input));
            let add = |(_, Routed(hash, span, key, input)): Stamped<Routed<K, A::Input>>| match A::COMBINING {
                Combining::Separately => panes_of(span, A::COMBINING)
                    .for_each(|span| firing.panes.update((span, hash, key.clone()), input.clone(), start, add)),
                _ => firing.panes.update((span, hash, key), input, start, add),
            };
            if A::IGNORES_ORDER {
                parts.into_iter().flatten().for_each(add)
            } else {
                Merged::new(parts).for_each(add)
            }

            let watermark = throttle.advance(&header, |target, budget| firing.affordable(target, budget)).await;
            let records = firing.fire(aggregate, watermark)?;
            firing.panes.tend()?;
            site.wake_for(&header.turn, firing.next_due().map(|number| windows.window(number).last()));
            site.save_value(&header.turn, &watermark)?;
            site.save_table(&header.turn, &mut firing.panes, watermark)?;
            if firing.panes.items() == 0 && firing.panes.has_spilled() {
                firing.drop_totals(A::COMBINING);
            }
            output.send(header.reached(watermark).with(records));
        }
    };
    both(route, collect).await
}

/// The panes that a record of this span is added to.
fn panes_of(span: Span, combining: Combining) -> impl Iterator<Item = Span> {
    let is_shared = combining != Combining::Separately;
    let lasts = if is_shared { span.last } else { span.first }..=span.last;
    lasts.map(move |last| Span { first: if is_shared { span.first } else { last }, last })
}

/// An input on its way to its key's worker, with the key's hash.
struct Routed<K, I>(u64, Span, K, I);

impl<K: Key, I: Data> Wire for Routed<K, I> {
    #[inline]
    fn put(&self, out: &mut Writer) -> wire::Result<()> {
        let Self(_, span, key, input) = self;
        out.changes(1, [span.first, span.last]);
        key.put(out).and_then(|()| input.put(out))
    }

    #[inline]
    fn take(from: &mut Reader<'_>) -> wire::Result<Self> {
        let ([first, last], key) = (from.changes(1)?, K::take(from)?);
        Ok(Self(key::hash(&key), Span { first, last }, key, I::take(from)?))
    }
}

fn in_range(time: Timestamp) -> Timestamp {
    Timestamp::from_millis(time.millis().clamp(-TIME_LIMIT, TIME_LIMIT + (1 << 60)))
}

/// The windows that a record counts in. If it misses any, the turn is told.
///
/// `passed` is the stream's watermark before the round, which a split that wakes from idleness may be behind.
#[inline(always)]
fn span(windows: &impl Windows, turn: &Turn, stamp: &Stamp, passed: Timestamp) -> Option<Span> {
    let watermark = stamp.order.watermark.max(passed);
    // A timer can give its results any time.
    if stamp.time.millis().unsigned_abs() > TIME_LIMIT as u64 {
        match stamp.time {
            NO_TIME => turn.reject(stamp, TIMELESS, None),
            time => turn.reject(stamp, format_args!("its time, {time}, is out of range"), None),
        }
        return None;
    }
    let mut span = Span { first: windows.first_ending_after(stamp.time), last: windows.last_starting_by(stamp.time) };
    if span.first > span.last {
        turn.report().counts.between_windows += 1;
        return None;
    }
    if stamp.time <= watermark {
        let first_open = windows.first_ending_after(in_range(just_after(watermark)));
        if first_open > span.last {
            turn.report().late.push((*stamp, watermark));
            return None;
        }
        turn.report().counts.partly_late += u64::from(first_open > span.first);
        span.first = span.first.max(first_open);
    }
    Some(span)
}

struct Firing<'a, K, S, W, E, R> {
    step: usize,
    windows: &'a W,
    panes: PaneTable<K, S, E>,
    slider: Slider<K, S>,
    report: R,
    /// Every window before this has fired.
    next: i64,
    /// Whether a pane has come or gone since the last window.
    changed: bool,
    /// Whether the slider is empty although panes have entered, because they have spilled.
    is_stale: bool,
}

impl<K: Key, S: Data + Clone, W: Windows, E, R> Firing<'_, K, S, W, E, R> {
    /// The next window with any record in it.
    fn next_due(&self) -> Option<i64> {
        match self.panes.entered().len() {
            0 => self.panes.waiting().next().map(|span| span.first.max(self.next)),
            _ => Some(self.next),
        }
    }

    fn fire<T, A>(&mut self, aggregate: &A, watermark: Timestamp) -> Result<Vec<Stamped<R::Out>>>
    where
        A: Aggregate<T, State = S>,
        R: Report<K, A::Out>,
    {
        let mut out = Vec::new();
        while let Some(number) = self.next_due().filter(|&number| self.windows.window(number).last() <= watermark) {
            let (step, window) = (self.step, self.windows.window(number));
            let mut entering: Vec<_> = std::iter::from_fn(|| self.panes.enter(number)).collect();
            let mut emit = |index, result| out.push((Stamp::fired(step, window.last(), index), result));
            let is_same = !self.changed && entering.is_empty() && !self.slider.regroups_at(number);
            if let Some(slices) = self.panes.recall_entered()? {
                // Each slice reports as a worker would that had only those keys.
                self.drop_totals(A::COMBINING);
                for hashes in &slices {
                    let (panes, mut slider) =
                        (self.panes.slice(hashes)?, Slider::new(A::COMBINING, self.windows.overlap()));
                    if panes.entered_entries() > 0 {
                        slider.enter(aggregate, &panes, &Vec::from_iter(panes.entered()), number);
                        slider.report(aggregate, &panes, window, &mut self.report, &mut emit);
                    }
                }
            } else if self.is_stale || !(is_same && self.report.repeat(window, &mut emit)) {
                if std::mem::take(&mut self.is_stale) {
                    entering = self.panes.entered().collect();
                }
                self.slider.enter(aggregate, &self.panes, &entering, number);
                self.slider.report(aggregate, &self.panes, window, &mut self.report, &mut emit);
            }
            self.changed = self.panes.leave(number, |pane| self.slider.leave(aggregate, pane));
            self.next = number + 1;
        }
        Ok(out)
    }

    /// The next window makes them afresh, as after a restore.
    fn drop_totals(&mut self, combining: Combining) {
        (self.slider, self.is_stale) = (Slider::new(combining, self.windows.overlap()), true);
    }

    /// Plays the coming windows through, counting entries only, until the budget is spent.
    fn affordable<V>(&self, target: Timestamp, budget: usize) -> Timestamp
    where
        R: Report<K, V>,
    {
        let Some(mut number) = self.next_due() else { return target };
        let mut waiting = self.panes.waiting().peekable();
        let mut entries = self.panes.entered_entries();
        let entered = self.panes.entered().next_back().map(|newest| Reverse((newest.last, entries)));
        let mut leaving: BinaryHeap<_> = entered.into_iter().collect();
        let (mut spent, mut changed) = (0, true);
        loop {
            let closes = self.windows.window(number).last();
            while let Some(span) = waiting.next_if(|span| span.first <= number && closes < target) {
                let len = self.panes.len(span);
                leaving.push(Reverse((span.last, len)));
                (entries, changed) = (entries + len, true);
            }
            spent += self.report.cost(entries, std::mem::take(&mut changed));
            if spent >= budget || closes >= target {
                return closes.min(target);
            }
            while let Some(&Reverse((_, len))) = leaving.peek().filter(|Reverse((last, _))| *last <= number) {
                leaving.pop();
                (entries, changed) = (entries - len, true);
            }
            number = match waiting.peek() {
                _ if entries > 0 => number + 1,
                Some(span) => span.first,
                None => return target,
            };
        }
    }
}
