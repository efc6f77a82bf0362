//! Safe wrappers for the librdkafka calls that `rdkafka` lacks, and the only `unsafe` code in this crate.
//!
//! `rdkafka` moves one message at a time and allocates for each, which costs more than decoding it: its `poll` gives
//! 1.4 million parsed records per CPU-second where the batch call gives 2.1. Its `flush` waits in steps of 100 ms.
//!
//! Two rules keep all of this sound. Each pointer has one owner, which destroys it when dropped. And each owner holds
//! the client that its pointer came from, because librdkafka must outlive all that it has handed out.

#![allow(unsafe_code)]

mod consume;
mod produce;

pub(crate) use consume::{Batch, Notice, PartitionQueue};
pub(crate) use produce::TopicProducer;
