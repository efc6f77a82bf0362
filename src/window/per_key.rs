//! The steps behind sessions and updating windows, whose results do not come at the same times for every key.
//!
//! Records are cut down to what the aggregate needs, put in time order, and added to their key's open windows.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluiceway_connector::{Result, Timestamp};

use super::{Shape, Timing, Update, Updating, Window, Windows};
use crate::aggregate::{Aggregate, Combining};
use crate::operators::alarm::Alarm;
use crate::operators::time_order::TIMELESS;
use crate::runtime::round::Turn;
use crate::runtime::stamp::{Stamp, just_after};
use crate::state::queue::Queue;
use crate::{Context, Key, KeyedStream, Process, Stream};

/// Which windows a record is in.
pub(super) trait Placement<T>: Shape<T> {
    /// Whether windows that overlap become one.
    const MERGES: bool;

    fn check(&self) -> Result<()>;

    fn describe(&self) -> String;

    /// The stretch that a record covers, from its time on.
    fn extent(&self, record: &T, time: Timestamp) -> Window;

    /// In the order of their ends.
    fn windows(&self, extent: Window) -> impl Iterator<Item = Window>;
}

impl<T: Send + 'static, W: Windows> Placement<T> for W {
    const MERGES: bool = false;

    fn check(&self) -> Result<()> {
        Windows::check(self)
    }

    fn describe(&self) -> String {
        format!("updating {}", Windows::describe(self))
    }

    fn extent(&self, _: &T, time: Timestamp) -> Window {
        Window { start: time, end: just_after(time) }
    }

    fn windows(&self, Window { start, .. }: Window) -> impl Iterator<Item = Window> {
        (self.first_ending_after(start)..=self.last_starting_by(start)).map(|number| self.window(number))
    }
}

/// Aggregates each key's windows, and emits what `present` makes of each update.
pub(super) fn aggregate<K: Key, T: Send + 'static, W: Placement<T>, A: Aggregate<T>, Out: Send + 'static>(
    KeyedStream { stream, key }: KeyedStream<K, T>,
    windows: Updating<W>,
    aggregate: A,
    present: impl Fn(Update<K, A::Out>) -> Out + Send + Sync + 'static,
) -> Stream<Out> {
    stream.require_time("a window");
    if let Err(error) = windows.shape.check().and(windows.check()) {
        stream.refuse(error);
    }
    if W::MERGES && A::COMBINING == Combining::Separately && !windows.lateness.is_zero() {
        stream.refuse(format_args!(
            "a late record may join two sessions, and {} cannot be merged; allow no lateness, or use another aggregate",
            aggregate.describe()
        ));
    }
    let shape = format!("{} over {}{}", aggregate.describe(), windows.shape.describe(), windows.describe());
    let rules = Arc::new(Rules { windows, aggregate, records: PhantomData });
    let keeper = Keeper { rules: Arc::clone(&rules), present };
    let inputs = stream.admit(move |turn, stamp, record, watermark| {
        let extent = rules.admit(turn, stamp, &record, watermark)?;
        Some((key(&record).into_owned(), extent, rules.aggregate.input(&record)))
    });
    inputs.part_of("window", "input").key_by_ref(|(key, ..)| key).process_in_time_order("window", &shape, keeper)
}

/// A key's windows that may still change.
#[derive(Serialize, Deserialize)]
struct Kept<S> {
    /// In the order of their ends.
    windows: Queue<Tally<S>>,
    alarm: Alarm,
}

impl<S> Default for Kept<S> {
    fn default() -> Self {
        Self { windows: Queue::default(), alarm: Alarm::default() }
    }
}

#[derive(Serialize, Deserialize)]
struct Tally<S> {
    window: Window,
    state: S,
    /// How many records it has had since its last update.
    unreported: u64,
    /// Whether it has had an update that was not early. A late record may since have opened its session again.
    has_closed: bool,
}

struct Rules<T, W, A> {
    windows: Updating<W>,
    aggregate: A,
    records: PhantomData<fn(T)>,
}

impl<T, W: Placement<T>, A: Aggregate<T>> Rules<T, W, A> {
    /// The record's extent, if it counts in any window. If it misses any, the turn is told.
    ///
    /// One that counts though it is behind the watermark is moved to just after it.
    #[inline]
    fn admit(&self, turn: &Turn, stamp: &mut Stamp, record: &T, watermark: Timestamp) -> Option<Window> {
        let Updating { shape, lateness, .. } = &self.windows;
        let Some(time) = stamp.event_time() else {
            turn.reject(stamp, TIMELESS, None);
            return None;
        };
        let extent = shape.extent(record, time);
        let Some(first) = shape.windows(extent).next() else {
            turn.report().counts.between_windows += 1;
            return None;
        };
        if time <= watermark {
            if shape.is_late(time, watermark - *lateness) {
                turn.report().late.push((*stamp, watermark));
                return None;
            }
            turn.report().counts.partly_late += u64::from(first.last() + *lateness <= watermark);
            stamp.time = just_after(watermark);
        }
        Some(extent)
    }

    /// Adds a record to `window`, and returns where that is among the `tallies`.
    #[inline]
    fn add(&self, tallies: &mut Queue<Tally<A::State>>, window: Window, input: A::Input) -> usize {
        let is_before = |other: Window| if W::MERGES { other.end <= window.start } else { other.end < window.end };
        let joins = |other: Window| if W::MERGES { other.start < window.end } else { other == window };
        let index = tallies.partition_point(|tally| is_before(tally.window));
        while W::MERGES
            && let Some(later) = tallies.remove_if(index + 1, |later| joins(later.window))
            && let Some(tally) = tallies.get_mut(index)
        {
            self.aggregate.merge(&mut tally.state, &later.state);
            tally.window.end = later.window.end;
            tally.unreported += later.unreported;
            tally.has_closed |= later.has_closed;
        }
        match tallies.get_mut(index).filter(|tally| joins(tally.window)) {
            Some(tally) => {
                self.aggregate.add(&mut tally.state, input);
                tally.window =
                    Window { start: tally.window.start.min(window.start), end: tally.window.end.max(window.end) };
                tally.unreported += 1;
            }
            None => {
                let state = self.aggregate.start(input);
                tallies.insert(index, Tally { window, state, unreported: 1, has_closed: false });
            }
        }
        index
    }
}

struct Keeper<T, W, A, F> {
    rules: Arc<Rules<T, W, A>>,
    present: F,
}

impl<T, W, A: Aggregate<T>, F> Keeper<T, W, A, F> {
    fn update<K: Key, Out>(&self, tally: &mut Tally<A::State>, timing: Timing, cx: &mut Context<'_, K, Out>)
    where
        F: Fn(Update<K, A::Out>) -> Out,
    {
        tally.unreported = 0;
        tally.has_closed |= timing != Timing::Early;
        let value = self.rules.aggregate.finish(&tally.state);
        cx.emit((self.present)(Update { window: tally.window, key: cx.key().clone(), value, timing }));
    }
}

impl<K, T, W, A, F, Out> Process<K, (K, Window, A::Input)> for Keeper<T, W, A, F>
where
    K: Key,
    T: 'static,
    W: Placement<T>,
    A: Aggregate<T>,
    F: Fn(Update<K, A::Out>) -> Out + Send + Sync + 'static,
    Out: Send + 'static,
{
    type State = Kept<A::State>;
    type Out = Out;

    #[inline]
    fn record(&self, (_, extent, input): (K, Window, A::Input), kept: &mut Self::State, cx: &mut Context<'_, K, Out>) {
        let (updating, now) = (&self.rules.windows, cx.time().unwrap_or(extent.start));
        let mut add = |window: Window, input| {
            let index = self.rules.add(&mut kept.windows, window, input);
            let Some(tally) = kept.windows.get_mut(index) else { return };
            let last = tally.window.last();
            if last < now {
                self.update(tally, Timing::Corrected, cx);
                return kept.alarm.ring_by(last + updating.lateness, cx);
            }
            if updating.records.is_some_and(|records| tally.unreported >= records) {
                self.update(tally, Timing::Early, cx);
            }
            kept.alarm.ring_by(updating.period_end(now).map_or(last, |end| end.min(last)), cx);
        };
        let mut windows = updating.shape.windows(extent).filter(|window| window.last() + updating.lateness >= now);
        let Some(mut window) = windows.next() else { return };
        // The last window takes the input itself, so a record with only one is never cloned.
        for next in windows {
            add(std::mem::replace(&mut window, next), input.clone());
        }
        add(window, input);
    }

    fn timer(&self, now: Timestamp, kept: &mut Self::State, cx: &mut Context<'_, K, Out>) {
        let (updating, mut next) = (&self.rules.windows, Timestamp::MAX);
        let (period_end, first_open) =
            (updating.period_end(now), kept.windows.partition_point(|it| it.window.last() < now));
        for tally in kept.windows.iter_from(first_open) {
            if tally.window.last() == now {
                self.update(tally, if tally.has_closed { Timing::Corrected } else { Timing::OnTime }, cx);
                continue;
            }
            match period_end.filter(|_| tally.unreported > 0) {
                Some(end) if end == now => self.update(tally, Timing::Early, cx),
                Some(end) => next = next.min(end),
                None => {}
            }
            next = next.min(tally.window.last());
        }
        let expiry = |tally: &Tally<_>| tally.window.last() + updating.lateness;
        while kept.windows.remove_if(0, |tally| expiry(tally) <= now).is_some() {}
        kept.alarm.reset(kept.windows.front().map(|oldest| next.min(expiry(oldest))), cx);
    }
}
