//! Files, folders and standard streams for Sluiceway.

mod sink;
mod source;

pub use sink::FileSink;
pub use source::FileSource;
