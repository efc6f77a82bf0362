//! Files that are of use only when whole, as Parquet's are, which end in their table of contents.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use sluiceway_connector::{Cause, Chunk, Output};

/// How such a file is read.
pub trait ContainerReader<T>: Send + Sync + 'static {
    /// Passes over the first `skip` records, and gives the rest in chunks of about `bytes`.
    ///
    /// The same arguments must give the same chunks, as each process of a cluster reads the file for itself.
    fn open(&self, file: File, skip: u64, bytes: usize) -> Result<Contents<T>, Cause>;
}

/// What a [`ContainerReader`] finds in a file.
pub struct Contents<T> {
    /// How many records the whole file has.
    pub records: u64,
    /// Each with how many records it holds. A file's records are numbered from 1. An error ends the job.
    pub chunks: Box<dyn Iterator<Item = Result<Counted<T>, Cause>> + Send>,
}

type Counted<T> = (u64, Arc<dyn Chunk<T>>);

/// How such a file is written, from records as the sink's encoder left them.
pub trait ContainerWriter: Send + Sync + 'static {
    /// What its name ends in, without the dot.
    fn extension(&self) -> &'static str;

    /// Starts on an empty file.
    fn create(&self, file: File) -> Result<Box<dyn OpenContainer>, Cause>;
}

/// A file that a [`ContainerWriter`] has begun.
pub trait OpenContainer: Send {
    /// Adds some of the output's records.
    fn add(&mut self, output: &Output, records: Range<usize>) -> Result<(), Cause>;

    /// Makes the file whole.
    fn close(self: Box<Self>) -> Result<(), Cause>;
}
