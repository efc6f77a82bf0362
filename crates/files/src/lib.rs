//! Files, folders and standard streams for Sluiceway.

mod source;

pub use source::FileSource;
