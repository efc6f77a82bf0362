//! How the processes of a Sluiceway job find each other and talk.
//!
//! This crate knows nothing of jobs, and all its calls block.
//!
//! - Each process is a [`Member`], which listens on its address and dials the others. It admits only those that hold
//!   the [`Secret`] and state the same [`Term`]s.
//! - A [`Link`] between two of them carries whole messages, encrypted, and fails within seconds if either falls silent.
//! - [`wire`] turns values into those messages.

pub mod wire;

mod handshake;
mod link;
mod listener;
mod member;
mod terms;

pub use handshake::Secret;
pub use link::{Link, Receiver, SILENCE, Sender};
pub use member::{Member, Purpose, Roster, Visitor};
pub use terms::Term;
