//! Pairs whose times are a given distance apart.
//!
//! Records come in time order, so each side of a key is a queue. Once the expired records have left its front, a new
//! record's partners are the first of those that remain, and finding them looks at only one that is not.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway_connector::Timestamp;

use super::{Outer, Pairing, Symmetric};
use crate::operators::alarm::Alarm;
use crate::runtime::stamp::{NO_TIME, just_before};
use crate::state::queue::Queue;
use crate::window::{millis, spelled};
use crate::{Context, Data, Either, Key, KeyedStream, Process, Stream};

/// Where a right record's time lies from a left one's. See [`Join::between`](super::Join::between).
#[derive(Clone, Copy, Debug)]
pub enum Offset {
    /// This much earlier.
    Before(Duration),
    /// This much later.
    After(Duration),
}

impl Offset {
    /// Negative for earlier, and absent if no interval can have it.
    fn millis(self) -> Option<i64> {
        let (sign, distance) = match self {
            Self::Before(distance) => (-1, millis(distance)),
            Self::After(distance) => (1, millis(distance)),
        };
        (distance >= 0).then_some(sign * distance)
    }
}

/// The rule of [`Join::between`](super::Join::between).
///
/// A pair's time is the later of its two. A record with no partner is given when the last could have come.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub(super) earliest: Offset,
    pub(super) latest: Offset,
}

impl Symmetric for Interval {}

impl<L: Data, R: Data> Pairing<L, R> for Interval {
    fn pair<K: Key, Out: Send + 'static>(
        self,
        both: KeyedStream<K, Either<L, R>>,
        outer: Outer,
        combine: impl Fn(Option<&L>, Option<&R>) -> Option<Out> + Send + Sync + 'static,
    ) -> Stream<Out> {
        let (from, to) = self.earliest.millis().zip(self.latest.millis()).unwrap_or_else(|| {
            both.stream.refuse("the ends of a join's interval must be whole milliseconds, below 2⁶⁰");
            (0, 0)
        });
        let (left, right) = (Reach { from, to, outer: outer.left }, Reach { from: -to, to: -from, outer: outer.right });
        if from > to {
            both.stream.refuse(format_args!("a join's interval {left} is negative; give its earlier end first"));
        }
        both.process_in_time_order("join", &format!("{} {left}", outer.describe()), Matcher { left, right, combine })
    }
}

/// Where the partners of one side's record lie, in milliseconds from its time.
#[derive(Clone, Copy)]
struct Reach {
    from: i64,
    to: i64,
    outer: bool,
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = |millis: i64| if millis < 0 { "before" } else { "after" };
        write!(f, "from {} {} to {} {}", spelled(self.from), side(self.from), spelled(self.to), side(self.to))
    }
}

/// A key's records that may yet find a partner.
#[derive(Serialize, Deserialize)]
struct Sides<L, R> {
    left: Queue<Waiting<L>>,
    right: Queue<Waiting<R>>,
    alarm: Alarm,
}

impl<L, R> Default for Sides<L, R> {
    fn default() -> Self {
        Self { left: Queue::default(), right: Queue::default(), alarm: Alarm::default() }
    }
}

#[derive(Serialize, Deserialize)]
struct Waiting<T> {
    time: Timestamp,
    paired: bool,
    record: T,
}

impl Reach {
    /// The last time at which a partner can come.
    #[inline]
    fn expiry<T>(self, waiting: &Waiting<T>) -> Timestamp {
        Timestamp::from_millis(waiting.time.millis() + self.to)
    }

    /// Pairs a record with its `partners`, none of which has expired, and has it wait if more can come.
    #[inline]
    fn arrive<T, P>(
        self,
        mut new: Waiting<T>,
        own: &mut Queue<Waiting<T>>,
        partners: &mut Queue<Waiting<P>>,
        mut emit: impl FnMut(&T, Option<&P>) -> bool,
    ) {
        let latest = self.expiry(&new);
        for partner in partners.iter_from(0).take_while(|partner| partner.time <= latest) {
            if emit(&new.record, Some(&partner.record)) {
                (new.paired, partner.paired) = (true, true);
            }
        }
        if self.to >= 0 {
            own.push_back(new);
        } else if self.outer && !new.paired {
            emit(&new.record, None);
        }
    }

    /// Drops the records whose last partner has come by `time`, and shows `alone` those that the join keeps.
    #[inline]
    fn expire<T>(self, queue: &mut Queue<Waiting<T>>, time: Timestamp, mut alone: impl FnMut(&T)) {
        while let Some(gone) = queue.remove_if(0, |oldest| self.expiry(oldest) <= time) {
            if self.outer && !gone.paired {
                alone(&gone.record);
            }
        }
    }

    /// When the side needs a timer. With no results to give it can wait for its newest record, since the key's
    /// arrivals free the older ones.
    #[inline]
    fn due<T>(self, queue: &Queue<Waiting<T>>) -> Option<Timestamp> {
        if self.outer { queue.front() } else { queue.back() }.map(|waiting| self.expiry(waiting))
    }
}

struct Matcher<F> {
    left: Reach,
    right: Reach,
    combine: F,
}

impl<F> Matcher<F> {
    #[inline]
    fn due<L, R>(&self, sides: &Sides<L, R>) -> Option<Timestamp> {
        self.left.due(&sides.left).into_iter().chain(self.right.due(&sides.right)).min()
    }

    #[inline]
    fn expire<L, R>(&self, sides: &mut Sides<L, R>, time: Timestamp, mut emit: impl FnMut(Option<&L>, Option<&R>)) {
        self.left.expire(&mut sides.left, time, |left| emit(Some(left), None));
        self.right.expire(&mut sides.right, time, |right| emit(None, Some(right)));
    }
}

impl<K, L: Data, R: Data, Out: Send + 'static, F> Process<K, Either<L, R>> for Matcher<F>
where
    F: Fn(Option<&L>, Option<&R>) -> Option<Out> + Send + Sync + 'static,
{
    type State = Sides<L, R>;
    type Out = Out;

    #[inline]
    fn record(&self, record: Either<L, R>, sides: &mut Sides<L, R>, cx: &mut Context<'_, K, Out>) {
        let (time, paired) = (cx.time().unwrap_or(NO_TIME), false);
        let mut emit =
            |left: Option<&L>, right: Option<&R>| (self.combine)(left, right).map(|out| cx.emit(out)).is_some();
        self.expire(sides, just_before(time), |left, right| _ = emit(left, right));
        let Sides { left, right, .. } = sides;
        match record {
            Either::Left(record) => {
                self.left.arrive(Waiting { time, paired, record }, left, right, |l, r| emit(Some(l), r))
            }
            Either::Right(record) => {
                self.right.arrive(Waiting { time, paired, record }, right, left, |r, l| emit(l, Some(r)))
            }
        }
        if let Some(due) = self.due(sides) {
            sides.alarm.ring_by(due, cx);
        }
    }

    fn timer(&self, now: Timestamp, sides: &mut Sides<L, R>, cx: &mut Context<'_, K, Out>) {
        self.expire(sides, now, |left, right| (self.combine)(left, right).into_iter().for_each(|out| cx.emit(out)));
        let next = self.due(sides);
        sides.alarm.reset(next, cx);
    }
}
