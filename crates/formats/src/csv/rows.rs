//! Where rows and cells end when there are quotes.
//!
//! `simd-csv` takes any quote for the start of a quoted cell, so `5" nail` would swallow the rows after it. Here a quote
//! opens a cell only at its start, and one that does not close properly spoils only the line that it is on.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr3};
use sluiceway_connector::Cause;
use smallvec::SmallVec;

use crate::{Extent, text};

/// The most columns that a row may have.
pub(super) const MAX_COLUMNS: usize = 1 << 16;

/// Where the cells of a row are, counted from its start, with their quotes and spaces.
pub(super) type Cells = SmallVec<[Range<usize>; 16]>;

pub(super) fn can_delimit(byte: u8) -> bool {
    byte != b'"' && (byte.is_ascii_punctuation() || matches!(byte, b'\t' | b' '))
}

/// How a row ended.
#[derive(Clone, Copy)]
pub(super) struct RowEnd {
    /// Its size, without the line end.
    pub(super) size: usize,
    /// Where the next row starts.
    pub(super) next: usize,
    quotes: Quotes,
}

#[derive(Clone, Copy, PartialEq)]
enum Quotes {
    None,
    Closed,
    Unclosed,
}

impl RowEnd {
    pub(super) fn check(self) -> Result<(), Cause> {
        match self.quotes {
            Quotes::Unclosed => {
                Err("a cell starts with a quote but does not end with one (write a quote inside it as \"\")".into())
            }
            Quotes::None | Quotes::Closed => Ok(()),
        }
    }

    /// How many lines the row at the start of `bytes` takes.
    pub(super) fn lines(self, bytes: &[u8]) -> u64 {
        let row = &bytes[..self.size];
        if self.quotes == Quotes::None || memchr2(b'\n', b'\r', row).is_none() {
            1
        } else {
            1 + text::extent(row).count
        }
    }
}

/// Splits rows at a delimiter.
#[derive(Clone, Copy)]
pub(super) struct Splitter(pub(super) u8);

impl Splitter {
    /// The rows at the start of `bytes` that are known to have ended. It looks closely only at lines with a quote.
    pub(super) fn whole_rows(self, bytes: &[u8]) -> Extent {
        let mut start = 0;
        while let Some(quote) = memchr(b'"', &bytes[start..]) {
            start += text::line_start(&bytes[start..start + quote]);
            match self.scan(&bytes[start..], false, |_| {}) {
                Some(end) => start += end.next,
                None => return text::extent(&bytes[..start]),
            }
        }
        text::whole_lines(bytes)
    }

    /// Splits the first row of `bytes`, unless more bytes could change it and these are not the `last`.
    pub(super) fn row(self, bytes: &[u8], last: bool, cells: &mut Cells) -> Option<RowEnd> {
        cells.clear();
        self.scan(bytes, last, |cell| {
            if cells.len() <= MAX_COLUMNS {
                cells.push(cell);
            }
        })
    }

    /// Splits the first row of `bytes`, which nothing follows.
    pub(super) fn last_row(self, bytes: &[u8], cells: &mut Cells) -> RowEnd {
        self.row(bytes, true, cells).expect("the last bytes always end a row")
    }

    /// Whether a row is nothing but spaces and delimiters.
    #[inline]
    pub(super) fn is_empty(self, row: &[u8]) -> bool {
        row.iter().all(|&byte| byte == self.0 || byte.is_ascii_whitespace())
    }

    #[inline]
    fn scan(self, bytes: &[u8], last: bool, mut cell: impl FnMut(Range<usize>)) -> Option<RowEnd> {
        let mut quotes = Quotes::None;
        let mut start = 0;
        let size = loop {
            let first = self.past_spaces(bytes, start);
            let end = if bytes.get(first) == Some(&b'"') {
                let after = closing_quote(bytes, first).map(|quote| self.past_spaces(bytes, quote + 1));
                match after.map(|after| (after, bytes.get(after))) {
                    None | Some((_, None)) if !last => return None,
                    Some((after, next)) if next.is_none_or(|&next| next == self.0 || matches!(next, b'\n' | b'\r')) => {
                        quotes = Quotes::Closed;
                        after
                    }
                    _ => {
                        quotes = Quotes::Unclosed;
                        memchr2(b'\n', b'\r', &bytes[first..]).map_or(bytes.len(), |size| first + size)
                    }
                }
            } else {
                memchr3(self.0, b'\n', b'\r', &bytes[first..]).map_or(bytes.len(), |size| first + size)
            };
            cell(start..end);
            if bytes.get(end) != Some(&self.0) {
                break end;
            }
            start = end + 1;
        };
        let next = text::line_end_size(&bytes[size..]).map(|end| size + end).or(last.then_some(bytes.len()))?;
        Some(RowEnd { size, next, quotes })
    }

    #[inline]
    fn past_spaces(self, bytes: &[u8], from: usize) -> usize {
        from + bytes[from..].iter().take_while(|&&byte| matches!(byte, b' ' | b'\t') && byte != self.0).count()
    }
}

/// The first quote after the one at `opening` that is not doubled.
#[inline]
fn closing_quote(bytes: &[u8], opening: usize) -> Option<usize> {
    let mut from = opening + 1;
    loop {
        let quote = from + memchr(b'"', &bytes[from..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}
