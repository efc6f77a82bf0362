//! State larger than memory.
//!
//! There is one rule. At the end of a round, a table that is over its part of the [`Budget`] notes its changes for the
//! next checkpoint, and then moves all that it holds to the disk. Before a round, its step brings back what that round
//! will touch. So loops over records know only memory, and the disk holds nothing that a checkpoint still needs.
//!
//! What is looked up by key goes to a [`Store`]. What is read once and in order goes to the pages of a [`Spool`].

mod account;
mod agenda;
mod bucket;
mod budget;
mod ceiling;
mod disk;
mod scale;
mod spool;
mod store;

pub(crate) use self::account::{Account, Ledger};
pub(crate) use self::agenda::Agenda;
pub(super) use self::bucket::{Bucket, pairs};
pub(crate) use self::budget::{Budget, parse_size};
pub(crate) use self::disk::{Disk, Scratch, prepare_scratch};
pub(crate) use self::scale::Scale;
pub(super) use self::spool::{Page, Spool};
pub(super) use self::store::{Row, Store};
