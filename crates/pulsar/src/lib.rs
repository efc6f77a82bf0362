//! Apache Pulsar for Sluiceway.
//!
//! A [`PulsarTopic`] says where a topic is and how to log in. A [`PulsarSource`] reads it, and a [`PulsarSink`] writes
//! to it: exactly once, where the broker deduplicates.
//!
//! ```
//! use sluiceway_connector::{Cause, Message};
//! use sluiceway_pulsar::{PulsarSource, PulsarTopic};
//!
//! let topic = PulsarTopic::new("pulsar+ssl://broker:6651", "public/default/readings")?.token_file("token.jwt");
//! let sizes = |message: &Message<'_>| Ok::<_, Cause>(message.value.map(<[u8]>::len));
//! let source = PulsarSource::new(topic, sizes).until_end();
//! # Ok::<_, sluiceway_connector::Error>(())
//! ```

// Public only so that the throughput example can time a bare loop on it.
#[doc(hidden)]
pub mod client;

mod sink;
mod source;
mod topic;

pub use sink::PulsarSink;
pub use source::{PulsarSource, Start};
pub use topic::PulsarTopic;

/// Locks state that is valid between any two statements, so that another thread's panic does not spread.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A name that no other consumer or producer has.
fn unique_name(prefix: &str) -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{prefix}-{:016x}", RandomState::new().hash_one(std::time::SystemTime::now()))
}
