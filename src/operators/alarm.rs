//! One timer for all that a key waits for.

use serde::{Deserialize, Serialize};
use sluiceway_connector::Timestamp;

use crate::Context;

/// A timer that is only ever brought forward. A deadline that moves on with each record then costs nothing: the alarm
/// rings early, and is set again.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Alarm(Option<Timestamp>);

impl Alarm {
    /// Makes it ring at `time` or before.
    #[inline]
    pub(crate) fn ring_by<K, Out>(&mut self, time: Timestamp, cx: &mut Context<'_, K, Out>) {
        if self.0.is_none_or(|set| time < set) {
            self.0.replace(time).into_iter().for_each(|later| cx.cancel_timer(later));
            cx.timer_at(time);
        }
    }

    /// Whether a timer is this one, for a key that has others.
    #[inline]
    pub(crate) fn rings_at(&self, time: Timestamp) -> bool {
        self.0 == Some(time)
    }

    /// Sets it anew, once it has rung.
    #[inline]
    pub(crate) fn reset<K, Out>(&mut self, next: Option<Timestamp>, cx: &mut Context<'_, K, Out>) {
        self.0 = next;
        next.into_iter().for_each(|time| cx.timer_at(time));
    }
}
