//! Windows by the clocks of a time zone, and what sums up their rows.

use std::time::Duration;

use sluiceway::aggregate::{Aggregate, Combining};
use sluiceway::window::{Cumulating, Sliding, Window, Windows};
use sluiceway::{Result, Timestamp};

use super::accumulator::Accumulator;
use super::rank::Top;
use super::{Calls, Keyed};
use crate::plan::Shape;
use crate::types::Type;
use crate::value::time::{DAY, MILLISECOND, RANGE, Zone};
use crate::value::{Row, Value};

/// How a time attribute's values relate to the engine's times, which are instants.
#[derive(Clone, Copy)]
pub(crate) struct Timeline {
    /// Gives the local time that windows are aligned by.
    zone: Zone,
    /// How many microseconds a value is ahead of its instant.
    lead: i64,
}

impl Timeline {
    pub(crate) fn new(ty: &Type, zone: Zone) -> Self {
        if matches!(ty, Type::Instant(_)) {
            return Self { zone, lead: 0 };
        }
        // A local time must not seem to be in the future, where it would move no watermark. So take off the most that
        // the zone is ahead in either half of 2025.
        let lead =
            [20_089 * DAY, 20_270 * DAY].map(|instant| zone.local(instant) - instant).into_iter().fold(0, i64::max);
        Self { zone: Zone::Fixed(lead), lead }
    }

    #[inline]
    pub(crate) fn time(self, value: Value<'_>) -> Option<Timestamp> {
        (!value.is_null())
            .then(|| Timestamp::from_millis(value.int().saturating_sub(self.lead).div_euclid(MILLISECOND)))
    }

    /// The inverse of `time`.
    #[inline]
    pub(crate) fn value(self, time: Timestamp) -> Value<'static> {
        Value::Int(time.millis().saturating_mul(MILLISECOND).saturating_add(self.lead))
    }

    #[inline]
    fn local(self, time: Timestamp) -> Timestamp {
        shifted(time, |instant| self.zone.local(instant))
    }

    /// Appends a session's start, end and time. The engine's gap is 1 ms longer, so that sessions that touch merge.
    pub(crate) fn write_session(self, window: Window, out: &mut Vec<u8>) {
        let bounds = [window.start, window.last()].map(|time| micros(self.local(time)));
        bounds
            .into_iter()
            .chain([self.value(window.last() - Duration::from_millis(1))])
            .for_each(|value| value.write(out));
    }
}

fn micros(time: Timestamp) -> Value<'static> {
    Value::Int(time.millis().saturating_mul(MILLISECOND))
}

/// Applies a conversion of microseconds to any time, however far off.
#[inline]
fn shifted(time: Timestamp, convert: impl Fn(i64) -> i64) -> Timestamp {
    let near = time.millis().clamp(RANGE.start / MILLISECOND, RANGE.end / MILLISECOND) * MILLISECOND;
    Timestamp::from_millis(time.millis() + (convert(near) - near) / MILLISECOND)
}

/// Windows that are cut by local time. A window's `start` is local, and its `end` is the instant at which it closes.
#[derive(Clone, Copy)]
pub(crate) struct LocalWindows {
    cuts: Cuts,
    pub(crate) timeline: Timeline,
}

#[derive(Clone, Copy)]
enum Cuts {
    Sliding(Sliding, Duration),
    Cumulating(Cumulating),
}

/// Calls a method of either kind of windows.
macro_rules! cut {
    ($windows:ident.$($call:tt)*) => {
        match &$windows.cuts {
            Cuts::Sliding(cuts, _) => cuts.$($call)*,
            Cuts::Cumulating(cuts) => cuts.$($call)*,
        }
    };
}

impl LocalWindows {
    /// Sessions have no fixed times, and give their gap instead.
    pub(crate) fn new(shape: Shape, timeline: Timeline) -> Result<Self, Duration> {
        let ms = Duration::from_millis;
        let cuts = match shape {
            Shape::Hop { size, slide, offset } => {
                Cuts::Sliding(Sliding::of(ms(size)).every(ms(slide)).offset(ms(offset)), ms(size))
            }
            Shape::Cumulate { size, step, offset } => {
                Cuts::Cumulating(Cumulating::up_to(ms(size), ms(step)).offset(ms(offset)))
            }
            Shape::Session { gap } => return Err(ms(gap + 1)),
        };
        Ok(Self { cuts, timeline })
    }

    /// For rows that have their windows already, and so the time at which those close: one for each millisecond.
    pub(crate) fn attached() -> Self {
        let size = Duration::from_millis(1);
        Self { cuts: Cuts::Sliding(Sliding::of(size), size), timeline: Timeline { zone: Zone::UTC, lead: 0 } }
    }

    /// Appends a window's start, end and time.
    pub(crate) fn write(&self, window: Window, out: &mut Vec<u8>) {
        let end = match self.cuts {
            Cuts::Sliding(_, size) => window.start + size,
            Cuts::Cumulating(_) => self.timeline.local(window.last()) + Duration::from_millis(1),
        };
        [micros(window.start), micros(end), self.timeline.value(window.last())]
            .iter()
            .for_each(|value| value.write(out));
    }
}

impl Windows for LocalWindows {
    fn check(&self) -> Result<()> {
        cut!(self.check())
    }

    fn describe(&self) -> String {
        match self.timeline.zone {
            Zone::UTC => cut!(self.describe()),
            Zone::Fixed(lead) => format!("{}, {} ms ahead of UTC", cut!(self.describe()), lead / MILLISECOND),
            Zone::Named(zone) => format!("{} in {zone}", cut!(self.describe())),
        }
    }

    #[inline]
    fn window(&self, number: i64) -> Window {
        let local = cut!(self.window(number));
        Window { start: local.start, end: shifted(local.end, |end| self.timeline.zone.past(end)) }
    }

    #[inline]
    fn first_ending_after(&self, time: Timestamp) -> i64 {
        cut!(self.first_ending_after(self.timeline.local(time)))
    }

    #[inline]
    fn last_starting_by(&self, time: Timestamp) -> i64 {
        cut!(self.last_starting_by(self.timeline.local(time)))
    }

    fn overlap(&self) -> i64 {
        cut!(self.overlap())
    }
}

/// The aggregates of a window's rows. `EXACT` ones slide by giving panes back, and `UNORDERED` ones take rows in any
/// order.
pub(crate) struct Totals<const EXACT: bool, const UNORDERED: bool>(pub(crate) Calls);

impl<const EXACT: bool, const UNORDERED: bool> Aggregate<Keyed> for Totals<EXACT, UNORDERED> {
    type Input = Row;
    type State = Vec<Accumulator>;
    type Out = Row;

    const COMBINING: Combining = if EXACT { Combining::Retract } else { Combining::Merge };
    const IGNORES_ORDER: bool = UNORDERED;

    #[inline]
    fn input(&self, Keyed(_, change): &Keyed) -> Row {
        change.1.clone()
    }

    fn start(&self, row: Row) -> Self::State {
        let mut states = self.0.start();
        self.0.add(&mut states, &row, 1);
        states
    }

    #[inline]
    fn add(&self, states: &mut Self::State, row: Row) {
        self.0.add(states, &row, 1);
    }

    fn merge(&self, states: &mut Self::State, later: &Self::State) {
        self.0.merge(states, later, 1);
    }

    fn retract(&self, states: &mut Self::State, part: &Self::State) {
        self.0.merge(states, part, -1);
    }

    fn finish(&self, states: &Self::State) -> Row {
        Row::build(|out| self.0.finish(states, None, out))
    }
}

impl Aggregate<Keyed> for Top {
    type Input = Row;
    type State = Vec<Row>;
    type Out = Vec<Row>;

    #[inline]
    fn input(&self, Keyed(_, change): &Keyed) -> Row {
        change.1.clone()
    }

    fn start(&self, row: Row) -> Vec<Row> {
        vec![row]
    }

    #[inline]
    fn add(&self, rows: &mut Vec<Row>, row: Row) {
        if let Some(position) = self.place(rows, &row) {
            rows.truncate(self.limit - 1);
            rows.insert(position, row);
        }
    }

    fn merge(&self, rows: &mut Vec<Row>, later: &Vec<Row>) {
        later.iter().for_each(|row| self.add(rows, row.clone()));
    }

    fn finish(&self, rows: &Vec<Row>) -> Vec<Row> {
        rows.iter().enumerate().map(|(position, row)| self.result(row, position)).collect()
    }
}
