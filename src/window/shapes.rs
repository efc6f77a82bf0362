//! Where windows lie in time.

use std::time::Duration;

use sluiceway_connector::{Error, Result, Timestamp};

use super::Window;
use crate::duration::Spelled;

/// About 35 million years, which keeps every sum of a time and a size in range.
pub(super) const MAX_SIZE: Duration = Duration::from_millis(1 << 60);

/// Windows that are the same for every key, numbered in the order of their ends, whose starts never go back.
pub trait Windows: Send + Sync + 'static {
    /// Says why they cannot work, before any record is read.
    fn check(&self) -> Result<()>;

    /// Such as `windows of 1m every 3s`. A checkpoint taken with another description is refused.
    fn describe(&self) -> String;

    /// The window with this number.
    fn window(&self, number: i64) -> Window;

    /// The number of the first window that ends after `time`.
    fn first_ending_after(&self, time: Timestamp) -> i64;

    /// The number of the last window that starts at or before `time`.
    fn last_starting_by(&self, time: Timestamp) -> i64;

    /// How many windows a time usually falls in, rounded down. It affects only speed.
    fn overlap(&self) -> i64 {
        1
    }
}

/// Windows of one size, which start at every multiple of the slide since 1970.
///
/// The slide need not divide the size, and may exceed it.
#[derive(Clone, Copy, Debug)]
pub struct Sliding {
    size: i64,
    slide: i64,
    offset: i64,
}

/// Windows that follow one another with no gap or overlap.
#[derive(Debug)]
pub enum Tumbling {}

impl Tumbling {
    /// Windows of this size: [`Sliding`] ones whose slide is their size.
    pub fn of(size: Duration) -> Sliding {
        Sliding::of(size)
    }
}

impl Sliding {
    /// Windows of this size, which tumble until they are given a slide.
    pub fn of(size: Duration) -> Self {
        Self { size: millis(size), slide: millis(size), offset: 0 }
    }

    /// Starts a window this often.
    #[must_use]
    pub fn every(self, slide: Duration) -> Self {
        Self { slide: millis(slide), ..self }
    }

    /// Starts every window this much later.
    #[must_use]
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset: millis(offset), ..self }
    }
}

/// Negative for a length that no window can have.
pub(crate) fn millis(duration: Duration) -> i64 {
    let fits = duration <= MAX_SIZE && duration.subsec_nanos().is_multiple_of(1_000_000);
    if fits { duration.as_millis() as i64 } else { -1 }
}

pub(crate) fn spelled(millis: i64) -> Spelled {
    Spelled(Duration::from_millis(millis.unsigned_abs()))
}

impl Windows for Sliding {
    fn check(&self) -> Result<()> {
        match (self.size, self.slide, self.offset) {
            (0, ..) => Err(Error::lasting("a window's size must not be zero")),
            (_, 0, _) => Err(Error::lasting("a window's slide must not be zero")),
            (1.., 1.., 0..) => Ok(()),
            _ => Err(Error::lasting("a window's size, slide and offset must be whole milliseconds, below 2⁶⁰")),
        }
    }

    fn describe(&self) -> String {
        let offset = if self.offset == 0 { String::new() } else { format!(", {} later", spelled(self.offset)) };
        format!("windows of {} every {}{offset}", spelled(self.size), spelled(self.slide))
    }

    #[inline]
    fn window(&self, number: i64) -> Window {
        let start = number * self.slide + self.offset;
        Window { start: Timestamp::from_millis(start), end: Timestamp::from_millis(start + self.size) }
    }

    #[inline]
    fn first_ending_after(&self, time: Timestamp) -> i64 {
        (time.millis() - self.offset - self.size).div_euclid(self.slide) + 1
    }

    #[inline]
    fn last_starting_by(&self, time: Timestamp) -> i64 {
        (time.millis() - self.offset).div_euclid(self.slide)
    }

    fn overlap(&self) -> i64 {
        self.size / self.slide
    }
}

/// Windows that start together and end a step apart, such as today so far at every hour.
#[derive(Clone, Copy, Debug)]
pub struct Cumulating {
    size: i64,
    step: i64,
    offset: i64,
}

impl Cumulating {
    /// Windows that grow by `step` up to `size`, which must be a multiple of it, and then start afresh.
    pub fn up_to(size: Duration, step: Duration) -> Self {
        Self { size: millis(size), step: millis(step), offset: 0 }
    }

    /// Starts every window this much later.
    #[must_use]
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset: millis(offset), ..self }
    }

    fn steps(&self) -> Sliding {
        Sliding { size: self.step, slide: self.step, offset: self.offset }
    }

    fn periods(&self) -> Sliding {
        Sliding { size: self.size, slide: self.size, offset: self.offset }
    }
}

impl Windows for Cumulating {
    fn check(&self) -> Result<()> {
        self.periods().check()?;
        if self.step > 0 && self.size % self.step == 0 {
            Ok(())
        } else {
            Err(Error::lasting("a cumulating window's step must be whole milliseconds, and divide its size"))
        }
    }

    fn describe(&self) -> String {
        format!("{}, cumulating by {}", self.periods().describe(), spelled(self.step))
    }

    #[inline]
    fn window(&self, number: i64) -> Window {
        let period = self.periods().window(number.div_euclid(self.overlap()));
        Window { end: self.steps().window(number).end, ..period }
    }

    #[inline]
    fn first_ending_after(&self, time: Timestamp) -> i64 {
        self.steps().first_ending_after(time)
    }

    #[inline]
    fn last_starting_by(&self, time: Timestamp) -> i64 {
        (self.periods().last_starting_by(time) + 1) * self.overlap() - 1
    }

    #[inline]
    fn overlap(&self) -> i64 {
        self.size / self.step
    }
}
