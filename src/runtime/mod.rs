//! Runs a graph of steps, in rounds.
//!
//! - The [`leader`] describes each [`round`]: which chunks to decode, the clock, and whether to checkpoint or stop.
//! - Each [`worker`] takes every step through the round. Steps pass one [`batch`] a round along each edge, and meet
//!   the same step on other workers through the [`mesh`].
//! - The [`coordinator`] takes finished rounds in order, writes their output and commits their checkpoints.
//! - In a [`cluster`], the leader and the coordinator are in the first process, and the workers in all.
//! - All of them post what they know for those who [`watch`].
//!
//! A record's [`stamp`] fixes its place in one order that depends on neither the workers nor the chunks.

pub(crate) mod batch;
pub(crate) mod clock;
pub(crate) mod cluster;
pub(crate) mod control;
pub(crate) mod coordinator;
pub(crate) mod exchange;
pub(crate) mod graph;
pub(crate) mod leader;
pub(crate) mod mesh;
pub(crate) mod pipe;
pub(crate) mod round;
pub(crate) mod run;
pub(crate) mod seat;
pub(crate) mod snapshot;
pub(crate) mod stamp;
pub(crate) mod watch;
pub(crate) mod worker;
