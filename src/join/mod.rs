//! Joins: pairs of records with one key, from two streams.
//!
//! [`KeyedStream::join`] brings the streams together. Then say which records pair, and what to make of each pair.
//!
//! ```
//! use std::time::Duration;
//! use sluiceway::join::Offset::After;
//! use sluiceway::{Job, Settings, Timestamp};
//!
//! let job = Job::new("payments", Settings::default());
//! let by_order = |events: Vec<(u32, i64)>| {
//!     job.iter(events).event_time(|&(_, second)| Timestamp::from_secs(second)).key_by(|&(order, _)| order)
//! };
//! let delays = by_order(vec![(1, 10), (2, 20)])
//!     .join(by_order(vec![(1, 25), (2, 500)]))
//!     .between(After(Duration::ZERO), After(Duration::from_secs(60)))
//!     .left_outer(|&(order, placed), payment| (order, payment.map(|(_, paid)| paid - placed)))
//!     .collect();
//! job.run()?;
//! assert_eq!(delays.take(), [(1, Some(15)), (2, None)]);
//! # Ok::<(), sluiceway::Error>(())
//! ```

mod as_of;
mod interval;
mod window;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use sluiceway_connector::Timestamp;

pub use self::as_of::AsOf;
pub use self::interval::{Interval, Offset};
pub use self::window::SameWindow;
use crate::stream::KeyOf;
use crate::{Data, Either, Key, KeyedStream, Stream};

/// Two keyed streams, whose records pair by the rule `P` once one is chosen. See [`KeyedStream::join`].
#[must_use = "a join does nothing until it is given a function for its pairs"]
pub struct Join<K: Clone, L, R, P = ()> {
    both: KeyedStream<K, Either<L, R>>,
    pairing: P,
}

/// A rule for which records pair: [`Interval`], [`SameWindow`] or [`AsOf`].
pub trait Pairing<L, R>: Send + Sync + 'static {
    /// Whether a record of this time is left out, once its split has this watermark.
    fn is_late(&self, time: Timestamp, watermark: Timestamp) -> bool {
        time <= watermark
    }

    /// Adds the steps behind [`Join::matching`].
    fn pair<K: Key, Out: Send + 'static>(
        self,
        both: KeyedStream<K, Either<L, R>>,
        outer: Outer,
        combine: impl Fn(Option<&L>, Option<&R>) -> Option<Out> + Send + Sync + 'static,
    ) -> Stream<Out>;
}

/// A [`Pairing`] that treats both streams alike, and so can keep the right stream's records that have no partner.
pub trait Symmetric {}

/// Which streams' records are kept though they have no partner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outer {
    /// The first stream's.
    pub left: bool,
    /// The second stream's.
    pub right: bool,
}

impl Outer {
    fn describe(self) -> &'static str {
        match (self.left, self.right) {
            (false, false) => "an inner join",
            (true, false) => "a left outer join",
            (false, true) => "a right outer join",
            (true, true) => "a full outer join",
        }
    }
}

impl<K: Key, L: Data> KeyedStream<K, L> {
    /// Starts a join with another stream. Both need a time, and the slower one's watermark sets the pace.
    pub fn join<R: Data>(self, right: KeyedStream<K, R>) -> Join<K, L, R> {
        self.stream.require_time("the left stream of a join");
        right.stream.require_time("the right stream of a join");
        let stream = self.stream.map(Either::Left).merge(right.stream.map(Either::Right), "join");
        let keys = (self.key, right.key);
        let key: KeyOf<K, Either<L, R>> = Arc::new(move |record| -> Cow<'_, K> {
            match record {
                Either::Left(record) => keys.0(record),
                Either::Right(record) => keys.1(record),
            }
        });
        Join { both: KeyedStream { stream, key }, pairing: () }
    }
}

impl<K: Key, L, R> Join<K, L, R> {
    /// Pairs each left record with the right ones whose times lie from `earliest` to `latest` of its own, inclusive.
    pub fn between(self, earliest: Offset, latest: Offset) -> Join<K, L, R, Interval> {
        Join { both: self.both, pairing: Interval { earliest, latest } }
    }

    /// Pairs the records that are in the same window or session.
    pub fn window<W>(self, shape: W) -> Join<K, L, R, SameWindow<W>> {
        Join { both: self.both, pairing: SameWindow(shape) }
    }

    /// Pairs each left record with the latest right one at or before its time. That one is kept until it is replaced.
    pub fn as_of(self) -> Join<K, L, R, AsOf> {
        Join { both: self.both, pairing: AsOf { max_age: None } }
    }

    /// [`as_of`](Self::as_of), with right records that serve for no longer than `max_age`, and are then freed.
    pub fn as_of_within(self, max_age: Duration) -> Join<K, L, R, AsOf> {
        Join { both: self.both, pairing: AsOf { max_age: Some(max_age) } }
    }
}

impl<K: Key, L: Data, R: Data, P: Pairing<L, R>> Join<K, L, R, P> {
    /// Gives the late records to a stream of their own, in place of the count of late records and the rejects.
    pub fn split_late(self) -> (Self, Stream<Either<L, R>>)
    where
        P: Clone,
    {
        let Self { both: KeyedStream { stream, key }, pairing } = self;
        let rule = pairing.clone();
        let (stream, late) = stream.split_late("join", move |time, watermark| rule.is_late(time, watermark));
        (Self { both: KeyedStream { stream, key }, pairing }, late)
    }

    /// Gives a result for each pair.
    pub fn inner<Out: Send + 'static>(self, combine: impl Fn(&L, &R) -> Out + Send + Sync + 'static) -> Stream<Out> {
        let outer = Outer { left: false, right: false };
        self.pairing.pair(self.both, outer, move |left, right| Some(combine(left?, right?)))
    }

    /// Gives a result for each pair, and for each left record that is in none.
    pub fn left_outer<Out: Send + 'static>(
        self,
        combine: impl Fn(&L, Option<&R>) -> Out + Send + Sync + 'static,
    ) -> Stream<Out> {
        let outer = Outer { left: true, right: false };
        self.pairing.pair(self.both, outer, move |left, right| Some(combine(left?, right)))
    }
}

impl<K: Key, L: Data, R: Data, P: Pairing<L, R> + Symmetric> Join<K, L, R, P> {
    /// The general form, for a further condition: two records of which `combine` makes `None` are no pair. It is also
    /// given each record that is in no pair, if `outer` keeps that side's.
    pub fn matching<Out: Send + 'static>(
        self,
        outer: Outer,
        combine: impl Fn(Option<&L>, Option<&R>) -> Option<Out> + Send + Sync + 'static,
    ) -> Stream<Out> {
        self.pairing.pair(self.both, outer, combine)
    }

    /// Gives a result for each pair, and for each right record that is in none.
    pub fn right_outer<Out: Send + 'static>(
        self,
        combine: impl Fn(Option<&L>, &R) -> Out + Send + Sync + 'static,
    ) -> Stream<Out> {
        let outer = Outer { left: false, right: true };
        self.pairing.pair(self.both, outer, move |left, right| Some(combine(left, right?)))
    }

    /// Gives a result for each pair, and for each record that is in none.
    pub fn full_outer<Out: Send + 'static>(
        self,
        combine: impl Fn(Option<&L>, Option<&R>) -> Out + Send + Sync + 'static,
    ) -> Stream<Out> {
        let outer = Outer { left: true, right: true };
        self.pairing.pair(self.both, outer, move |left, right| Some(combine(left, right)))
    }
}
