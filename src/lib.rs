//! A stream processor: event-time windows, keyed state and exactly-once output, as a library.
//!
//! ```
//! use std::time::Duration;
//! use sluiceway::aggregate::Count;
//! use sluiceway::window::Tumbling;
//! use sluiceway::{Job, Settings, Timestamp};
//!
//! let job = Job::new("clicks", Settings::default());
//! let counts = job
//!     .iter([("home", 1), ("cart", 20), ("home", 45), ("home", 70)])
//!     .event_time(|&(_, second)| Timestamp::from_secs(second))
//!     .key_by(|(page, _)| page.to_string())
//!     .window(Tumbling::of(Duration::from_secs(60)))
//!     .aggregate(Count)
//!     .top(1, |_, &clicks| clicks)
//!     .map(|best| (best.key, best.value))
//!     .collect();
//! job.run()?;
//! assert_eq!(counts.take(), [("home".to_owned(), 2), ("home".to_owned(), 1)]);
//! # Ok::<(), sluiceway::Error>(())
//! ```
//!
//! # Where to look
//!
//! | to | see |
//! | --- | --- |
//! | describe a job and run it | [`Job`], [`Settings`], [`JobArgs`] |
//! | map, filter, fork, merge and write records | [`Stream`] |
//! | give them times | [`Stream::event_time`], [`Stream::in_time_order`] |
//! | count, sum or rank them over time | [`window`], [`aggregate`] |
//! | pair the records of two streams | [`join`] |
//! | drop duplicates | [`KeyedStream::dedup`] |
//! | keep your own state and timers | [`Process`], [`CoProcess`], [`Stream::broadcast`] |
//! | keep that state small or cheap | [`KeyedStream::ttl`], [`StateList`], [`StateMap`] |
//! | call a service for each record | [`Stream::map_async`] |
//! | read and write files, brokers and tables | [`Location`], [`files`], [`formats`] |
//! | test a function or a job | [`testing`] |
//! | print a checkpoint's state | [`inspect`] |
//! | add a source, sink or format | [`connector`] |
//!
//! The features `kafka`, `pulsar`, `rabbitmq`, `mysql`, `postgres` and `s3` each add a service, and `avro` and
//! `parquet` a format. The default feature `calendar` adds windows in time zones, with the zones' rules.

pub mod aggregate;
pub mod inspect;
pub mod join;
pub mod testing;
pub mod window;

mod duration;
mod io;
mod job;
mod monitor;
mod operators;
mod runtime;
mod settings;
mod state;
mod stream;
mod summary;
mod terminal;

#[cfg(feature = "avro")]
pub use sluiceway_avro as avro;
pub use sluiceway_cluster::Secret;
pub use sluiceway_connector::{self as connector, Error, ErrorKind, Result, Timestamp};
#[cfg(any(feature = "mysql", feature = "postgres"))]
pub use sluiceway_database as database;
pub use sluiceway_files as files;
pub use sluiceway_formats as formats;
#[cfg(feature = "kafka")]
pub use sluiceway_kafka as kafka;
#[cfg(feature = "parquet")]
pub use sluiceway_parquet as parquet;
#[cfg(feature = "pulsar")]
pub use sluiceway_pulsar as pulsar;
#[cfg(feature = "rabbitmq")]
pub use sluiceway_rabbitmq as rabbitmq;

pub use crate::duration::parse_duration;
pub use crate::io::{Collected, Feed, Generator, Location, Random};
pub use crate::job::{Job, RunningJob};
pub use crate::operators::async_map::Calls;
pub use crate::operators::broadcast::{Broadcast, Emitter};
pub use crate::operators::connect::{CoProcess, Connected, KeyedConnected};
pub use crate::operators::count::Counters;
pub use crate::operators::dedup::Dedup;
pub use crate::operators::event_time::Watermarks;
pub use crate::operators::fork::Either;
pub use crate::operators::map_batch::Results;
pub use crate::operators::process::{Context, Process};
pub use crate::operators::ttl::Expiring;
pub use crate::operators::write::Written;
pub use crate::runtime::control::Stopper;
pub use crate::runtime::coordinator::{Reject, RejectKind};
pub use crate::settings::{Delivery, JobArgs, Settings};
pub use crate::state::collections::{StateList, StateMap};
pub use crate::stream::{Data, Key, KeyedStream, Stream};
pub use crate::summary::{Counts, Outcome, Summary};

/// Compiles and runs the code in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;

    #[doc = include_str!("../docs/guide.md")]
    struct Guide;

    #[doc = include_str!("../docs/windows.md")]
    struct Windows;

    #[doc = include_str!("../docs/joins.md")]
    struct Joins;
}
