//! A file that its format reads by record, as Parquet does.

use std::io;
use std::path::Path;
use std::sync::Arc;

use sluiceway_connector::Chunk;
use sluiceway_formats::{ContainerReader, Contents};

use super::handle::{OpenFiles, Seen};

pub(super) struct Container<T> {
    format: Arc<dyn ContainerReader<T>>,
    /// With the size of chunk that it was opened for.
    open: Option<(Contents<T>, usize, OpenFiles)>,
    /// Once it has been opened.
    pub(super) records: Option<u64>,
}

impl<T: 'static> Container<T> {
    pub(super) fn new(format: Arc<dyn ContainerReader<T>>) -> Self {
        Self { format, open: None, records: None }
    }

    /// The chunk that follows the first `taken` records, which it adds to them.
    pub(super) fn next(
        &mut self,
        (path, seen): (&Path, &Seen),
        taken: &mut u64,
        bytes: usize,
        open_files: &OpenFiles,
    ) -> io::Result<Option<Arc<dyn Chunk<T>>>> {
        if self.records == Some(*taken) {
            self.open = None;
            return Ok(None);
        }
        let mut contents = match self.open.take() {
            Some((contents, size, _)) if size == bytes => contents,
            _ => self.format.open(seen.get().open(path)?, *taken, bytes).map_err(io::Error::other)?,
        };
        let Some((count, chunk)) = contents.chunks.next().transpose().map_err(io::Error::other)? else {
            return Ok(None);
        };
        // Of many files, each is first read a little to learn its place in time, and may then wait for long.
        let has_begun = self.records.replace(contents.records).is_some();
        self.open = open_files.admit().filter(|_| has_begun).map(|permit| (contents, bytes, permit));
        *taken += count;
        Ok(Some(chunk))
    }
}
