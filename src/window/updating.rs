//! Windows with results before they close, and corrections after.

use std::convert::identity;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway_connector::{Error, Result, Timestamp};

use super::per_key;
use super::{Gap, Session, Shape, Window, Windows, millis, spelled};
use crate::aggregate::Aggregate;
use crate::{Key, KeyedStream, Stream};

/// [`Windows`] or a [`Session`] with more than one result for each window. Each is an [`Update`].
///
/// ```
/// # use std::time::Duration;
/// # use sluiceway::window::{Tumbling, Updating};
/// let minute = Duration::from_secs(60);
/// let hours = Updating::of(Tumbling::of(60 * minute)).early_every(minute).allow_lateness(10 * minute);
/// ```
///
/// Records are taken in the order of their times, so the updates do not depend on how splits interleave. One that is
/// behind its split's watermark is taken just after that watermark.
#[derive(Clone, Copy, Debug)]
pub struct Updating<W> {
    pub(super) shape: W,
    /// In milliseconds.
    pub(super) period: Option<i64>,
    pub(super) records: Option<u64>,
    pub(super) lateness: Duration,
}

/// One key's result for one window so far. It replaces the key's earlier updates for that window, and for sessions
/// those for every window within it.
///
/// Its event time is when it was given, so it is never late for the next step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Update<K, V> {
    /// When.
    pub window: Window,
    /// Whose.
    pub key: K,
    /// What, over all the window's records so far.
    pub value: V,
    /// Why it was given.
    pub timing: Timing,
}

/// Why an [`Update`] was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    /// The window is still open.
    Early,
    /// The watermark has reached the window's last millisecond.
    OnTime,
    /// A record came within the allowed lateness, after a window that it belongs to had closed.
    Corrected,
}

impl<W> Updating<W> {
    /// The windows of `shape`, as yet with only their on-time results.
    pub fn of(shape: W) -> Self {
        Self { shape, period: None, records: None, lateness: Duration::ZERO }
    }

    /// Gives an early result, for the windows that have changed, as the watermark ends each such period since 1970.
    #[must_use]
    pub fn early_every(self, period: Duration) -> Self {
        Self { period: Some(millis(period)), ..self }
    }

    /// Gives an early result whenever a key's window has had so many records since its last.
    #[must_use]
    pub fn early_after(self, records: u64) -> Self {
        Self { records: Some(records), ..self }
    }

    /// Keeps windows this long after they close. Each record that comes for one meanwhile gives a corrected result.
    #[must_use]
    pub fn allow_lateness(self, lateness: Duration) -> Self {
        Self { lateness, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.period.is_some_and(|period| period <= 0) {
            Err(Error::lasting("the period of early results must be whole milliseconds, above zero and below 2⁶⁰"))
        } else if self.records == Some(0) {
            Err(Error::lasting("early results need a count of at least one record"))
        } else if millis(self.lateness) < 0 {
            Err(Error::lasting("the allowed lateness must be whole milliseconds, below 2⁶⁰"))
        } else {
            Ok(())
        }
    }

    /// What it adds to its shape's description.
    pub(super) fn describe(&self) -> String {
        let period = self.period.map(|period| format!(", early every {}", spelled(period)));
        let records = self.records.map(|records| format!(", early after {records} records"));
        let lateness = (!self.lateness.is_zero()).then(|| format!(", up to {} late", spelled(millis(self.lateness))));
        [period, records, lateness].into_iter().flatten().collect()
    }

    /// The last millisecond of the period of early results that `time` is in.
    #[inline]
    pub(super) fn period_end(&self, time: Timestamp) -> Option<Timestamp> {
        self.period.map(|period| Timestamp::from_millis(time.millis() - time.millis().rem_euclid(period) + period - 1))
    }
}

/// The bound that both share, `Placement`, is not public.
macro_rules! updating_shape {
    ($parameter:ident: $bound:path => $shape:ty) => {
        impl<T: Send + 'static, $parameter: $bound> Shape<T> for Updating<$shape> {
            type Result<K: Key, V: Send + 'static> = Update<K, V>;

            fn is_late(&self, time: Timestamp, watermark: Timestamp) -> bool {
                Shape::<T>::is_late(&self.shape, time, watermark - self.lateness)
            }

            fn results<K: Key, A: Aggregate<T>>(self, keyed: KeyedStream<K, T>, sum: A) -> Stream<Update<K, A::Out>> {
                per_key::aggregate(keyed, self, sum, identity)
            }
        }
    };
}

updating_shape!(W: Windows => W);
updating_shape!(G: Gap<T> => Session<G>);
