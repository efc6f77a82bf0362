//! One function, driven by the machine that drives it in a job.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use sluiceway_connector::Timestamp;

use super::START;
use crate::operators::connect::BothSides;
use crate::operators::process::{Clock, Machine};
use crate::runtime::stamp::{NO_TIME, SplitId, Stamp, Stamped};
use crate::state::key;
use crate::{CoProcess, Counters, Either, Key, Process};

/// Feeds a [`Process`] or [`CoProcess`] on the test's own thread. Each step returns what the function emitted.
///
/// ```
/// use std::time::Duration;
/// use sluiceway::testing::Harness;
/// use sluiceway::{Context, Process, Timestamp};
///
/// /// Reports how many clicks a user made in the minute from the first.
/// struct Burst;
///
/// impl Process<u32, &'static str> for Burst {
///     type State = u64;
///     type Out = u64;
///
///     fn record(&self, _page: &str, clicks: &mut u64, cx: &mut Context<u32, u64>) {
///         if *clicks == 0 && let Some(time) = cx.time() {
///             cx.timer_at(time + Duration::from_secs(60));
///         }
///         *clicks += 1;
///     }
///
///     fn timer(&self, _: Timestamp, clicks: &mut u64, cx: &mut Context<u32, u64>) {
///         cx.emit(std::mem::take(clicks));
///     }
/// }
///
/// let mut burst = Harness::new(Burst);
/// burst.record(7, "home", Timestamp::from_secs(1));
/// burst.record(7, "cart", Timestamp::from_secs(5));
/// assert_eq!(burst.state(&7), Some(&2));
/// assert_eq!(burst.timers(&7), [Timestamp::from_secs(61)]);
/// assert_eq!(burst.watermark(Timestamp::from_secs(61)), [2]);
/// assert!(burst.keys().is_empty());
/// ```
///
/// # Panics
///
/// A step panics where a job would fail because timers set each other for ever.
pub struct Harness<K, T, P: Process<K, T>> {
    machine: Machine<K, T, P>,
    now: Timestamp,
    counters: Counters,
    rejects: Vec<String>,
}

impl<K: Key, T, P: Process<K, T>> Harness<K, T, P> {
    /// Starts with no state, no watermark, and the wall clock at [`START`].
    pub fn new(function: P) -> Self {
        let machine = Machine::new(function, 0, Timestamp::MIN);
        Self { machine, now: START, counters: Counters::default(), rejects: Vec::new() }
    }

    /// Gives a key a record, with its event time or `None`.
    #[track_caller]
    pub fn record(&mut self, key: K, record: T, time: impl Into<Option<Timestamp>>) -> Vec<P::Out> {
        let stamp = Stamp { time: time.into().unwrap_or(NO_TIME), ..Stamp::read(SplitId::FIRST, 0) };
        self.machine.start_round(self.now, 1);
        let position = self.machine.table().locate(key::hash(&key), Cow::Owned(key));
        self.machine.record(stamp, position, record);
        self.end_round(self.machine.watermark())
    }

    /// Moves event time on, which fires the timers up to and including `watermark`. It never goes back.
    #[track_caller]
    pub fn watermark(&mut self, watermark: Timestamp) -> Vec<P::Out> {
        self.machine.start_round(self.now, 0);
        self.end_round(watermark)
    }

    /// Moves the wall clock on. Each wall timer on the way fires at its own time.
    #[track_caller]
    pub fn advance_clock(&mut self, by: Duration) -> Vec<P::Out> {
        let (until, mut results) = (self.now + by, Vec::new());
        loop {
            // One that is set for the present waits a millisecond, as it would for a job's next round.
            let next = self.machine.next_timers().1.map(|due| due.max(self.now + Duration::from_millis(1)));
            self.now = next.map_or(until, |next| next.min(until));
            results.extend(self.watermark(self.machine.watermark()));
            if self.now == until {
                return results;
            }
        }
    }

    /// Ends the input, which fires every timer that is left.
    #[track_caller]
    pub fn finish(&mut self) -> Vec<P::Out> {
        self.watermark(Timestamp::MAX)
    }

    /// The wall clock.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// A key's state, unless that is the default and so takes no room.
    pub fn state(&self, key: &K) -> Option<&P::State> {
        let state = &self.machine.keys().slots()[self.position(key)?].value.0;
        let mut blank = Vec::new();
        let is_blank = key::encode(&P::State::default(), &mut blank).is_ok() && key::encodes_as(state, &blank);
        (!is_blank).then_some(state)
    }

    /// A key's event-time timers, in order.
    pub fn timers(&self, key: &K) -> Vec<Timestamp> {
        self.timers_on(Clock::Event, key)
    }

    /// A key's wall timers, in order.
    pub fn wall_timers(&self, key: &K) -> Vec<Timestamp> {
        self.timers_on(Clock::Wall, key)
    }

    /// The keys that have state or timers, in the order in which they came. Any that should have gone is a leak.
    pub fn keys(&self) -> Vec<K> {
        let has_timers = |key| !self.timers(key).is_empty() || !self.wall_timers(key).is_empty();
        let keys = self.machine.keys().slots().iter().map(|slot| &slot.key);
        keys.filter(|key| self.state(key).is_some() || has_timers(key)).cloned().collect()
    }

    /// What the function has counted.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// Why the function has rejected records, in order.
    pub fn rejects(&self) -> &[String] {
        &self.rejects
    }

    fn position(&self, key: &K) -> Option<usize> {
        self.machine.keys().position(key::hash(key), key)
    }

    fn timers_on(&self, clock: Clock, key: &K) -> Vec<Timestamp> {
        let slots = self.machine.keys().slots();
        let timers = self.position(key).into_iter().flat_map(|position| slots[position].value.timers(clock));
        BTreeSet::from_iter(timers).into_iter().collect()
    }

    #[track_caller]
    fn end_round(&mut self, watermark: Timestamp) -> Vec<P::Out> {
        let results: Vec<Stamped<_>> = self.machine.end_round(watermark, watermark == Timestamp::MAX);
        if let Err(error) = self.machine.check_ending() {
            panic!("the function would fail its job: {error}");
        }
        self.counters += &self.machine.take_counters();
        self.rejects.extend(self.machine.take_rejects().iter().map(|(_, cause)| cause.to_string()));
        results.into_iter().map(|(_, result)| result).collect()
    }
}

impl<K: Key, L, R, P: CoProcess<K, L, R>> Harness<K, Either<L, R>, BothSides<P>> {
    /// [`new`](Self::new) for a function with two inputs. Its watermark is that of both together.
    pub fn connected(function: P) -> Self {
        Self::new(BothSides(function))
    }

    /// Gives a key a record of the first stream.
    #[track_caller]
    pub fn left(&mut self, key: K, record: L, time: impl Into<Option<Timestamp>>) -> Vec<P::Out> {
        self.record(key, Either::Left(record), time)
    }

    /// Gives a key a record of the second stream.
    #[track_caller]
    pub fn right(&mut self, key: K, record: R, time: impl Into<Option<Timestamp>>) -> Vec<P::Out> {
        self.record(key, Either::Right(record), time)
    }
}
