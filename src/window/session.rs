//! Windows around bursts of records.

use std::time::Duration;

use sluiceway_connector::{Error, Result, Timestamp};

use super::per_key::{self, Placement};
use super::shapes::MAX_SIZE;
use super::{Shape, Update, Updating, Window, Windowed, millis, spelled};
use crate::aggregate::Aggregate;
use crate::{Key, KeyedStream, Stream};

/// Windows that last until a key has been quiet for a gap.
///
/// Each record covers its time and the gap after it, and those that overlap form a session. So a record that comes
/// exactly a gap after the last starts a new one. Records are aggregated in the order of their times, and one at or
/// below its split's watermark is late.
#[derive(Clone, Copy, Debug)]
pub struct Session<G = Duration>(G);

impl Session {
    /// Sessions that end this long after their last record.
    pub fn with_gap(gap: Duration) -> Self {
        Self(gap)
    }

    /// Sessions in which each record has a gap of its own. It is rounded down to milliseconds, and is at least one.
    pub fn with_gap_of<T, F: Fn(&T) -> Duration>(gap: F) -> Session<F> {
        Session(gap)
    }
}

/// A [`Session`]'s gap: a duration, or a function that gives each record's.
pub trait Gap<T>: Send + Sync + 'static {
    /// The gap after this record.
    fn after(&self, record: &T) -> Duration;

    /// The gap, if all records have the same.
    fn fixed(&self) -> Option<Duration> {
        None
    }
}

impl<T> Gap<T> for Duration {
    #[inline]
    fn after(&self, _: &T) -> Duration {
        *self
    }

    fn fixed(&self) -> Option<Duration> {
        Some(*self)
    }
}

impl<T, F: Fn(&T) -> Duration + Send + Sync + 'static> Gap<T> for F {
    #[inline]
    fn after(&self, record: &T) -> Duration {
        self(record).clamp(Duration::from_millis(1), MAX_SIZE)
    }
}

impl<T: Send + 'static, G: Gap<T>> Shape<T> for Session<G> {
    type Result<K: Key, V: Send + 'static> = Windowed<K, V>;

    /// A record behind the watermark may belong to a session that has closed.
    fn is_late(&self, time: Timestamp, watermark: Timestamp) -> bool {
        time <= watermark
    }

    fn results<K: Key, A: Aggregate<T>>(self, keyed: KeyedStream<K, T>, aggregate: A) -> Stream<Windowed<K, A::Out>> {
        let plain = |Update { window, key, value, .. }| Windowed { window, key, value };
        per_key::aggregate(keyed, Updating::of(self), aggregate, plain)
    }
}

impl<T: Send + 'static, G: Gap<T>> Placement<T> for Session<G> {
    const MERGES: bool = true;

    fn check(&self) -> Result<()> {
        match self.0.fixed().map(millis) {
            Some(..=0) => Err(Error::lasting("a session's gap must be whole milliseconds, above zero and below 2⁶⁰")),
            _ => Ok(()),
        }
    }

    fn describe(&self) -> String {
        match self.0.fixed() {
            Some(gap) => format!("sessions with a gap of {}", spelled(millis(gap))),
            None => "sessions with a gap for each record".to_owned(),
        }
    }

    #[inline]
    fn extent(&self, record: &T, time: Timestamp) -> Window {
        Window { start: time, end: time + self.0.after(record) }
    }

    #[inline]
    fn windows(&self, extent: Window) -> impl Iterator<Item = Window> {
        std::iter::once(extent)
    }
}
