//! Joins records into lines, in blocks that are each worth a system call.

use std::io;
use std::ops::Range;
use std::path::Path;

use sluiceway_connector::Output;
use sluiceway_formats::Compression;

use super::archive;

/// Small enough to stay in a core's cache. A restored commit must be cut as it was before, so this cannot change.
const BLOCK_BYTES: usize = 512 << 10;

/// Whole lines.
pub(super) struct Block<'a> {
    pub(super) text: &'a [u8],
    /// The text as it is stored.
    pub(super) bytes: &'a [u8],
}

/// Makes blocks, reusing its buffers.
pub(super) struct Blocks {
    pub(super) compression: Option<Compression>,
    text: Vec<u8>,
    packed: Vec<u8>,
}

impl Blocks {
    /// Compresses as the name says.
    pub(super) fn for_name(path: &Path) -> Self {
        Self { compression: Compression::of_path(path), text: Vec::new(), packed: Vec::new() }
    }

    /// Gives `write` some records of `output`, under its header if they are the first in their file.
    pub(super) fn each(
        &mut self,
        output: &Output,
        records: Range<usize>,
        first_in_file: bool,
        mut write: impl FnMut(Block<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.text.clear();
        if first_in_file && !output.header.is_empty() {
            self.push_line(&output.header);
        }
        for index in records.clone() {
            self.push_line(output.get(index).value);
            if self.text.len() >= BLOCK_BYTES || index + 1 == records.end {
                write(self.block()?)?;
                self.text.clear();
            }
        }
        Ok(())
    }

    /// What a file with no lines holds. An archive needs a member even then, or tools call it truncated.
    pub(super) fn empty(&mut self) -> io::Result<Block<'_>> {
        self.text.clear();
        self.block()
    }

    fn push_line(&mut self, line: &[u8]) {
        self.text.extend_from_slice(line);
        self.text.push(b'\n');
    }

    fn block(&mut self) -> io::Result<Block<'_>> {
        let Some(compression) = self.compression else { return Ok(Block { text: &self.text, bytes: &self.text }) };
        self.packed.clear();
        archive::pack(compression, &self.text, &mut self.packed)?;
        Ok(Block { text: &self.text, bytes: &self.packed })
    }
}

/// The records from `start` on that keep a file of `filled` bytes within `limit`. An empty file takes at least one.
pub(super) fn fitting(output: &Output, start: usize, filled: u64, limit: u64) -> Range<usize> {
    let line = |bytes: &[u8]| bytes.len() as u64 + 1;
    let mut size = if filled == 0 && !output.header.is_empty() { line(&output.header) } else { filled };
    let overflows = |&index: &usize| {
        size += line(output.get(index).value);
        size > limit
    };
    let end = (start..output.len()).find(overflows).unwrap_or(output.len());
    start..end.max(start + usize::from(filled == 0))
}
