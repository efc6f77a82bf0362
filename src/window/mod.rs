//! Windows: results over stretches of time.
//!
//! | windows | [`Shape`] |
//! | --- | --- |
//! | at fixed times | [`Tumbling`], [`Sliding`], [`Cumulating`], `Calendar`, or your own [`Windows`] |
//! | around bursts of records | [`Session`] |
//! | of a number of records | [`CountWindows`] |
//! | with early or corrected results | [`Updating`] |
//!
//! In windows at fixed times, each record is added once, to the *pane* of the records that count in the same windows.
//! A window's result is then put together from its panes, in the way that its
//! [`Aggregate`](crate::aggregate::Aggregate) allows. The other shapes keep each key's windows apart.

#[cfg(feature = "calendar")]
mod calendar;
mod count;
mod keyed;
mod operator;
mod per_key;
mod report;
mod session;
mod shapes;
mod slider;
mod updating;
mod whole;

use serde::{Deserialize, Serialize};
use sluiceway_connector::Timestamp;

#[cfg(feature = "calendar")]
pub use self::calendar::Calendar;
pub use self::count::CountWindows;
pub use self::keyed::{Aggregated, KeyedWindows, Shape};
pub use self::session::{Gap, Session};
pub use self::shapes::{Cumulating, Sliding, Tumbling, Windows};
pub(crate) use self::shapes::{millis, spelled};
pub use self::updating::{Timing, Update, Updating};
pub use self::whole::{Counting, WholeWindows};
use crate::runtime::stamp::just_before;

/// A stretch of time, which includes its start and not its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    /// Its first millisecond.
    pub start: Timestamp,
    /// The millisecond after its last.
    pub end: Timestamp,
}

impl Window {
    /// Its last millisecond: the watermark at which it closes, and the event time of its results.
    #[inline]
    pub fn last(self) -> Timestamp {
        just_before(self.end)
    }
}

/// One key's result for one window. Over the whole stream, the key is `()`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Windowed<K, V> {
    /// When.
    pub window: Window,
    /// Whose.
    pub key: K,
    /// What.
    pub value: V,
}
