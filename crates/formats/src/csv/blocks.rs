//! The loop over a file's rows.

use std::ops::Range;

use memchr::memchr;
use serde::de::DeserializeOwned;
use sluiceway_connector::{Cause, Decoded};

use super::cell::Fault;
use super::record::{Columns, Row};
use super::rows::{Cells, RowEnd, Splitter};
use crate::text::{self, Checked};
use crate::{Block, BlockDecoder, Extent, Framing};

/// A larger block holds a giant row, whose cells `simd-csv` would list without limit.
const LARGEST_PLAIN_BLOCK: usize = 1 << 20;

/// The rows of one file.
pub(super) struct Table {
    pub(super) splitter: Splitter,
    pub(super) columns: Columns,
    /// A line that may be a header which was not recognised, and what to add if it is a bad record.
    pub(super) doubt: Option<(u64, String)>,
}

impl Table {
    #[inline(always)]
    fn add<T: DeserializeOwned>(&self, number: u64, text: &str, cells: &[Range<usize>], out: &mut Decoded<T>) {
        if !self.splitter.is_empty(text.as_bytes()) {
            match (Row { text, cells, columns: &self.columns }).decode() {
                Ok(record) => {
                    out.records.push(record);
                    out.indexes.push(number);
                }
                Err(fault) => out.push(number, Err(self.explain(number, fault))),
            }
        }
    }

    #[cold]
    fn explain(&self, number: u64, fault: Fault) -> Cause {
        match &self.doubt {
            Some((line, advice)) if *line == number => format!("{fault}; {advice}").into(),
            _ => fault.into(),
        }
    }

    /// Decodes rows that have no quotes, so that each is a line.
    fn decode_plain<T: DeserializeOwned>(&self, text: &str, first: u64, out: &mut Decoded<T>) {
        let mut reader = simd_csv::ZeroCopyReaderBuilder::new()
            .delimiter(self.splitter.0)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let (mut rest, mut number, mut cells) = (text, first, Vec::new());
        while let Ok(Some(row)) = reader.read_byte_record() {
            // The reader passes over line ends and empty lines without a word, so find its row in the checked text.
            while let Some(size) = text::line_end_size(rest.as_bytes()) {
                rest = &rest[size..];
                number += 1;
            }
            let mut start = 0;
            cells.resize(row.len(), 0..0);
            for (column, cell) in cells.iter_mut().enumerate() {
                *cell = start..start + row.get(column).map_or(0, <[u8]>::len);
                start = cell.end + 1;
            }
            let line;
            (line, rest) = rest.split_at(row.as_slice().len());
            self.add(number, line, &cells, out);
        }
    }

    /// Visits each row's line, start, end and cells.
    #[inline]
    fn each_row(&self, block: Block<'_>, mut visit: impl FnMut(u64, usize, RowEnd, &Cells)) {
        let (mut start, mut number, mut cells) = (0, block.first, Cells::new());
        while start < block.bytes.len() {
            let end = self.splitter.last_row(&block.bytes[start..], &mut cells);
            visit(number, start, end, &cells);
            number += end.lines(&block.bytes[start..]);
            start += end.next;
        }
    }
}

/// Whether `simd-csv` reads it as [`Splitter`] does.
fn is_plain(text: &str) -> bool {
    text.len() <= LARGEST_PLAIN_BLOCK
        && !text.starts_with('\u{feff}')
        && memchr(b'"', text.as_bytes()).is_none()
        && text::lone_returns(text.as_bytes()).next().is_none()
}

impl Framing for Table {
    fn cut(&self, bytes: &[u8]) -> Extent {
        self.splitter.whole_rows(bytes)
    }

    fn originals(&self, block: Block<'_>, visit: &mut dyn FnMut(u64, &[u8])) {
        self.each_row(block, |number, start, end, _| visit(number, &block.bytes[start..start + end.size]));
    }

    fn why_too_large(&self, start: &[u8]) -> Option<&'static str> {
        text::line_end(start).map(|_| "a quote in it may never be closed")
    }
}

impl<T: DeserializeOwned> BlockDecoder<T> for Table {
    fn decode(&self, block: Block<'_>, out: &mut Decoded<T>) {
        block.reserve(out);
        let checked = Checked::new(block.bytes);
        if let Some(text) = checked.text.filter(|text| is_plain(text)) {
            return self.decode_plain(text, block.first, out);
        }
        self.each_row(block, |number, start, end, cells| {
            match end.check().and_then(|()| checked.part(start..start + end.size)) {
                Ok(text) => self.add(number, text, cells, out),
                Err(cause) => out.push(number, Err(cause)),
            }
        });
    }
}
