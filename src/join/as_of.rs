//! Each left record with the version of the right one that held at its time.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway_connector::Timestamp;

use super::{Outer, Pairing};
use crate::operators::alarm::Alarm;
use crate::runtime::stamp::NO_TIME;
use crate::state::queue::Queue;
use crate::window::{millis, spelled};
use crate::{Context, Data, Either, Key, KeyedStream, Process, Stream};

/// The rule of [`Join::as_of`](super::Join::as_of).
///
/// A result has its left record's time. Of right records with one time, the last in input order holds.
#[derive(Clone, Copy, Debug)]
pub struct AsOf {
    pub(super) max_age: Option<Duration>,
}

impl<L: Data, R: Data> Pairing<L, R> for AsOf {
    fn pair<K: Key, Out: Send + 'static>(
        self,
        both: KeyedStream<K, Either<L, R>>,
        outer: Outer,
        combine: impl Fn(Option<&L>, Option<&R>) -> Option<Out> + Send + Sync + 'static,
    ) -> Stream<Out> {
        let max_age = self.max_age.map(millis);
        if max_age.is_some_and(|age| age < 0) {
            both.stream.refuse("the greatest age in an as-of join must be whole milliseconds, below 2⁶⁰");
        }
        let within = max_age.map(|age| format!(", within {}", spelled(age))).unwrap_or_default();
        let shape = format!("{} as of each left record{within}", outer.describe());
        both.process_in_time_order("join", &shape, Lookup { max_age: self.max_age, combine })
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<L, R> {
    /// The left records of the current millisecond, which wait in case it brings a new version too.
    asking: Queue<L>,
    version: Option<(Timestamp, R)>,
    alarm: Alarm,
}

impl<L, R> Default for Versioned<L, R> {
    fn default() -> Self {
        Self { asking: Queue::default(), version: None, alarm: Alarm::default() }
    }
}

struct Lookup<F> {
    max_age: Option<Duration>,
    combine: F,
}

impl<K, L: Data, R: Data, Out: Send + 'static, F> Process<K, Either<L, R>> for Lookup<F>
where
    F: Fn(Option<&L>, Option<&R>) -> Option<Out> + Send + Sync + 'static,
{
    type State = Versioned<L, R>;
    type Out = Out;

    fn record(&self, record: Either<L, R>, state: &mut Self::State, cx: &mut Context<'_, K, Out>) {
        let now = cx.time().unwrap_or(NO_TIME);
        match record {
            Either::Left(record) => {
                state.asking.push_back(record);
                cx.timer_at(now);
            }
            Either::Right(record) => {
                state.version = Some((now, record));
                self.max_age.into_iter().for_each(|age| state.alarm.ring_by(now + age, cx));
            }
        }
    }

    fn timer(&self, now: Timestamp, state: &mut Self::State, cx: &mut Context<'_, K, Out>) {
        while let Some(left) = state.asking.remove(0) {
            let version = state.version.as_ref().map(|(_, version)| version);
            (self.combine)(Some(&left), version).into_iter().for_each(|out| cx.emit(out));
        }
        if state.alarm.rings_at(now) {
            let expiry = |(since, _): &(Timestamp, R)| self.max_age.map(|age| *since + age);
            state.version.take_if(|version| expiry(version) == Some(now));
            state.alarm.reset(state.version.as_ref().and_then(expiry), cx);
        }
    }
}
