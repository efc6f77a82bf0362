//! A file of records, one to a line unless a quote says otherwise.

use std::ops::Range;

use sluiceway::connector::{Cause, Decoded};
use sluiceway::formats::{Block, BlockDecoder, Extent, FileFormat, Framing, Layout, text};

use super::Format;
use crate::value::{Change, Row};

/// A format, and the columns that are wanted of it.
#[derive(Clone)]
pub(crate) struct Reading(pub(crate) Format, pub(crate) Vec<bool>);

struct Lines;

impl Framing for Lines {}

impl Reading {
    fn has_quotes(&self, bytes: &[u8]) -> bool {
        self.0.codec.quote().is_some_and(|quote| memchr::memchr(quote, bytes).is_some())
    }

    /// Visits each record's line, counted from 0, and its bytes. It returns where one starts whose quote stays open.
    fn each_record(&self, bytes: &[u8], mut visit: impl FnMut(u64, Range<usize>)) -> (u64, usize) {
        let (mut first, mut start, mut number, mut open) = ((0, 0), 0, 0, false);
        while start < bytes.len() {
            let end = text::line_end(&bytes[start..])
                .map_or(bytes.len()..bytes.len(), |end| start + end.start..start + end.end);
            open = self.0.codec.stays_open(&bytes[start..end.start], open);
            (start, number) = (end.end, number + 1);
            if !open {
                visit(first.0, first.1..end.start);
                first = (number, start);
            }
        }
        first
    }
}

impl FileFormat<Change> for Reading {
    fn layout(&self, head: &[u8], last: bool) -> Result<Option<Layout<Change>>, Cause> {
        let header = match text::line_end(head).filter(|end| last || end.end < head.len()) {
            _ if !self.0.codec.has_header() => 0,
            Some(end) => end.end,
            None if last => head.len(),
            None => return Ok(None),
        };
        Ok(Some(Layout { preamble: Extent { bytes: header, count: (header > 0).into() }, ..Layout::new(self.clone()) }))
    }
}

impl Framing for Reading {
    fn cut(&self, bytes: &[u8]) -> Extent {
        let lines = Lines.cut(bytes);
        if !self.has_quotes(bytes) {
            return lines;
        }
        let (count, bytes) = self.each_record(&bytes[..lines.bytes], |_, _| {});
        Extent { bytes, count }
    }

    #[inline]
    fn originals(&self, block: Block<'_>, visit: &mut dyn FnMut(u64, &[u8])) {
        if !self.has_quotes(block.bytes) {
            return Lines.originals(block, visit);
        }
        let (line, open) =
            self.each_record(block.bytes, |line, record| visit(block.first + line, &block.bytes[record]));
        if open < block.bytes.len() {
            visit(block.first + line, &block.bytes[open..]);
        }
    }

    fn why_too_large(&self, start: &[u8]) -> Option<&'static str> {
        text::line_end(start).map(|_| "a quote in it may never be closed")
    }
}

impl BlockDecoder<Change> for Reading {
    fn decode(&self, block: Block<'_>, out: &mut Decoded<Change>) {
        let mut row = Vec::new();
        out.records.reserve(block.count as usize);
        out.indexes.reserve(block.count as usize);
        let before = out.records.len();
        if self.0.codec.decode_whole(block, &self.1, &mut out.records) {
            return out.indexes.extend(block.first..block.first + block.count);
        }
        out.records.truncate(before);
        self.originals(block, &mut |number, record| {
            row.clear();
            match self.0.decode(record, &self.1, &mut row) {
                Ok(true) => out.push(number, Ok(Change::insert(Row::new(&row)))),
                Ok(false) => out.skipped += u64::from(!record.trim_ascii().is_empty()),
                Err(cause) => out.push(number, Err(cause)),
            }
        });
    }
}
