use sluiceway_connector::{Cause, Timestamp};

use super::machine::{Clock, Effects};
use super::timers::TimerSet;
use crate::runtime::stamp::{Stamp, just_after};

/// What a [`Process`](super::Process) can see and do during one call.
pub struct Context<'a, K, Out> {
    pub(super) key: &'a K,
    pub(super) hash: u64,
    pub(super) stamp: Stamp,
    /// By clock.
    pub(super) timers: &'a mut [TimerSet; 2],
    pub(super) effects: &'a mut Effects<Out>,
}

impl<'a, K, Out> Context<'a, K, Out> {
    /// The key of the record or timer.
    #[inline]
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// The time of the record, or of the event-time timer. Results carry it too.
    #[inline]
    pub fn time(&self) -> Option<Timestamp> {
        self.stamp.event_time()
    }

    /// How far event time is complete. A record at or below this is late.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.effects.watermark
    }

    /// The wall clock, as of the start of the current batch.
    pub fn now(&self) -> Timestamp {
        self.effects.now
    }

    /// Whether the input has ended, and the timers that are left are firing. A timer that sets the next should stop.
    pub fn input_has_ended(&self) -> bool {
        self.effects.ended
    }

    /// Adds a result.
    #[inline]
    pub fn emit(&mut self, result: Out) {
        self.effects.out.push((self.stamp, result));
    }

    /// Makes the current record a bad one. What the call has already done stays done.
    pub fn reject(&mut self, cause: impl Into<Cause>) {
        self.effects.rejects.push((self.stamp, cause.into()));
    }

    /// Adds to one of the job's own [`Counters`](crate::Counters).
    #[inline]
    pub fn count(&mut self, counter: &'static str, amount: u64) {
        self.effects.counters.add(counter, amount);
    }

    /// Sets an event-time timer for this key. There is one for each time, however often it is set.
    ///
    /// If the watermark is already there, it fires right after this call.
    #[inline]
    pub fn timer_at(&mut self, time: Timestamp) {
        if time > self.effects.watermark {
            self.set(Clock::Event, time);
        } else {
            self.effects.overdue.insert(time);
        }
    }

    /// Removes an event-time timer, if it is set.
    pub fn cancel_timer(&mut self, time: Timestamp) {
        self.timers[Clock::Event as usize].remove(time);
        self.effects.overdue.remove(&time);
    }

    /// Sets a processing-time timer for this key. Its results have no event time.
    pub fn wall_timer_at(&mut self, time: Timestamp) {
        self.set(Clock::Wall, time.max(just_after(Timestamp::MIN)));
    }

    /// Removes a processing-time timer, if it is set.
    pub fn cancel_wall_timer(&mut self, time: Timestamp) {
        self.timers[Clock::Wall as usize].remove(time);
    }

    #[inline]
    fn set(&mut self, clock: Clock, time: Timestamp) {
        if self.timers[clock as usize].insert(time) {
            self.effects.queues[clock as usize].push(time, self.hash);
        }
    }
}
