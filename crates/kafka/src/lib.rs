//! Kafka for Sluiceway: a source with a split for each partition, and a sink that delivers exactly once.
//!
//! ```
//! use sluiceway_connector::{Cause, Message};
//! use sluiceway_kafka::{KafkaSource, Sasl, Start, Topic};
//!
//! let topic = Topic::new("broker-1:9093,broker-2:9093", "users").tls().login(Sasl::ScramSha512, "reports", "secret");
//!
//! // The keys of deleted users. To decode values with a format, pass `Payload(format)` instead of a closure.
//! let deletions = KafkaSource::new(topic, |message: &Message<'_>| -> Result<_, Cause> {
//!     Ok(message.key.filter(|_| message.value.is_none()).map(<[u8]>::to_vec))
//! })
//! .start(Start::Latest);
//! ```

mod client;
mod native;
mod sink;
mod source;
mod topic;

pub use sink::KafkaSink;
pub use source::{KafkaSource, Start};
pub use topic::{Sasl, Topic};
