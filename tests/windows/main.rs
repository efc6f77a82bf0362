//! Windows and joins against slow, obvious models, at any parallelism and across stops and rescales.

mod aligned;
#[cfg(feature = "calendar")]
mod calendar;
mod count;
mod joins;
mod live;
mod per_key;
mod refusals;
mod support;
