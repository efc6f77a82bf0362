//! Lines, as every text format sees them. A line ends at LF, CRLF or a lone CR.

use std::ops::Range;

use memchr::{memchr_iter, memchr2, memrchr2};
use sluiceway_connector::Cause;

use crate::Extent;

/// Where the first line end of `bytes` is. A CR at the very end is not one yet, as an LF may follow.
#[inline]
pub fn line_end(bytes: &[u8]) -> Option<Range<usize>> {
    let at = memchr2(b'\n', b'\r', bytes)?;
    Some(at..at + line_end_size(&bytes[at..])?)
}

/// The size of the line end that `bytes` start with.
#[inline]
pub(crate) fn line_end_size(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [b'\n', ..] => Some(1),
        [b'\r', b'\n', ..] => Some(2),
        [b'\r', _, ..] => Some(1),
        _ => None,
    }
}

/// Where each line is, without its end. The last needs none.
#[inline]
pub(crate) fn lines(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next;
        let rest = bytes.get(start..).filter(|rest| !rest.is_empty())?;
        let size = memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        next += size + line_end_size(&rest[size..]).unwrap_or(1);
        Some(start..start + size)
    })
}

/// The lines at the start of `bytes` that are known to have ended.
pub(crate) fn whole_lines(bytes: &[u8]) -> Extent {
    extent(&bytes[..line_start(bytes.strip_suffix(b"\r").unwrap_or(bytes))])
}

/// Where the line that `bytes` stop in starts.
pub(crate) fn line_start(bytes: &[u8]) -> usize {
    memrchr2(b'\n', b'\r', bytes).map_or(0, |end| end + 1)
}

/// The size of `bytes` and the number of line ends in them.
pub fn extent(bytes: &[u8]) -> Extent {
    Extent { bytes: bytes.len(), count: (memchr_iter(b'\n', bytes).count() + lone_returns(bytes).count()) as u64 }
}

/// Where each CR is that no LF follows.
pub(crate) fn lone_returns(bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n'))
}

#[inline]
pub(crate) fn is_blank(line: &[u8]) -> bool {
    line.iter().all(u8::is_ascii_whitespace)
}

#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Cause> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| {
        let at = error.valid_up_to();
        format!("byte {} (0x{:02X}) is not UTF-8; convert the input to UTF-8", at + 1, bytes[at]).into()
    })
}

/// Bytes that were checked for UTF-8 all at once, so that their parts need no check of their own if that passed.
#[derive(Clone, Copy)]
pub(crate) struct Checked<'a> {
    bytes: &'a [u8],
    pub(crate) text: Option<&'a str>,
}

impl<'a> Checked<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, text: simdutf8::basic::from_utf8(bytes).ok() }
    }

    #[inline]
    pub(crate) fn part(self, range: Range<usize>) -> Result<&'a str, Cause> {
        match self.text.and_then(|text| text.get(range.clone())) {
            Some(part) => Ok(part),
            None => utf8(&self.bytes[range]),
        }
    }
}

/// A message that may quote the input, made fit for one line of a terminal. A long one loses its middle.
pub(crate) fn printable(message: &str) -> String {
    const KEPT: usize = 160;
    let head = message.floor_char_boundary(KEPT);
    let tail = message.ceil_char_boundary(message.len().saturating_sub(KEPT)).max(head);
    let gap = if tail > head { "…" } else { "" };
    let mut out = String::new();
    for letter in [&message[..head], gap, &message[tail..]].into_iter().flat_map(str::chars) {
        if letter.is_control() { out.extend(letter.escape_default()) } else { out.push(letter) }
    }
    out
}
