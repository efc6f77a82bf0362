//! The operators, one to a file, each with the stream methods that add it. Windows and joins have their own modules.

pub(crate) mod alarm;
pub(crate) mod async_map;
pub(crate) mod broadcast;
pub(crate) mod composite;
pub(crate) mod connect;
pub(crate) mod count;
pub(crate) mod dedup;
pub(crate) mod event_time;
pub(crate) mod fork;
pub(crate) mod map_batch;
pub(crate) mod per_worker;
pub(crate) mod process;
pub(crate) mod read;
pub(crate) mod rebalance;
pub(crate) mod reduce;
pub(crate) mod retime;
pub(crate) mod stateless;
pub(crate) mod time_order;
pub(crate) mod ttl;
pub(crate) mod union;
pub(crate) mod write;
