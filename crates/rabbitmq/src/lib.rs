//! RabbitMQ for Sluiceway: a [`RabbitSource`] and a [`RabbitSink`], each on a [`Broker`].
//!
//! Both deliver at least once. The sink gives every message an id, by which consumers can drop repeats.

mod broker;
mod client;
mod sink;
mod source;

pub use broker::Broker;
pub use sink::RabbitSink;
pub use source::RabbitSource;
