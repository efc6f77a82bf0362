//! A job's own counters. They travel in the rounds' reports, so a checkpoint has counted exactly what it covers.

use std::borrow::Cow;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::Stream;

/// What a job has counted by [`Stream::tally`] and [`Context::count`](crate::Context::count), over all its workers.
///
/// They are in the job's [`Summary`](crate::Summary), and no crash loses or doubles a count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters(Vec<(Cow<'static, str>, u64)>);

impl Counters {
    /// A counter's value, which is 0 if nothing has been added to it.
    pub fn get(&self, counter: &str) -> u64 {
        self.iter().find(|&(name, _)| name == counter).map_or(0, |(_, count)| count)
    }

    /// Each counter that is above 0, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, count)| (&**name, *count))
    }

    #[inline]
    pub(crate) fn add(&mut self, counter: impl Into<Cow<'static, str>>, amount: u64) {
        let counter = counter.into();
        match self.0.binary_search_by(|(name, _)| name.cmp(&counter)) {
            Ok(position) => self.0[position].1 = self.0[position].1.saturating_add(amount),
            Err(position) if amount > 0 => self.0.insert(position, (counter, amount)),
            Err(_) => {}
        }
    }
}

impl AddAssign<&Self> for Counters {
    fn add_assign(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, amount)| self.add(name.clone(), *amount));
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Passes the records on, and adds each one's `amount` to one of the job's [`Counters`]. `true` counts as 1.
    pub fn tally<N: Into<u64>>(self, counter: &'static str, amount: impl Fn(&T) -> N + Send + Sync + 'static) -> Self {
        self.batches("tally", move |turn, records| {
            let sum = records.iter().map(|(_, record)| amount(record).into()).fold(0, u64::saturating_add);
            turn.report().counts.counters.add(counter, sum);
            records
        })
    }
}
