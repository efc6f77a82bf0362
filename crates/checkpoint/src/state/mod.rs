//! State as it is stored: a table is a list of runs, a run a list of blocks, and a block a string of entries.

mod changes;
mod entry;
mod packer;
mod segment;
mod table;

pub(crate) use changes::apply;
pub use entry::Entry;
pub(crate) use packer::Packer;
pub(crate) use segment::{Buffer, Contents};
pub use segment::{Fetch, Segment};
pub(crate) use table::{Block, Run, Table};
