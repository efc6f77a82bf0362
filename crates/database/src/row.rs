//! A row as it travels through the engine and lies in checkpoints.
//!
//! It is an [`Action`]'s byte, then for each field a column's number (`u16`), a tag and a value, little-endian. The
//! numbers index the output's header, which lists the columns' names, so a checkpoint outlives an `ALTER TABLE`.

use std::fmt;

use bytes::BufMut;
use chrono::{DateTime, Datelike, NaiveDateTime, Timelike};

/// What to do with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Action {
    /// Insert it or, where there is a key, upsert it.
    Put = 0,
    Delete = 1,
}

/// A value that its column is known to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cell<'a> {
    Null,
    Signed(i64),
    /// Only above `i64::MAX`, so that equal numbers are equal cells.
    Unsigned(u64),
    /// The bits of an `f64`.
    Float(u64),
    /// Microseconds since 1970 UTC.
    Instant(i64),
    /// UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
}

impl<'a> Cell<'a> {
    #[inline]
    pub(crate) fn write(self, column: usize, out: &mut Vec<u8>) {
        let [low, high] = (column as u16).to_le_bytes();
        let mut put = |tag: u8, value: &[u8]| {
            out.extend_from_slice(&[low, high, tag]);
            out.extend_from_slice(value);
        };
        match self {
            Self::Null => put(0, &[]),
            Self::Signed(number) => put(1, &number.to_le_bytes()),
            Self::Unsigned(number) => put(2, &number.to_le_bytes()),
            Self::Float(bits) => put(3, &bits.to_le_bytes()),
            Self::Instant(micros) => put(4, &micros.to_le_bytes()),
            Self::Text(bytes) | Self::Bytes(bytes) => {
                put(if matches!(self, Self::Text(_)) { 5 } else { 6 }, &(bytes.len() as u32).to_le_bytes());
                out.extend_from_slice(bytes);
            }
        }
    }

    /// Takes the next column number and cell off a row. `None` means that the bytes are not a row.
    #[inline]
    pub(crate) fn read(row: &mut &'a [u8]) -> Option<(usize, Self)> {
        let [low, high, tag] = take(row)?;
        let cell = match tag {
            0 => Self::Null,
            1 => Self::Signed(i64::from_le_bytes(take(row)?)),
            2 => Self::Unsigned(u64::from_le_bytes(take(row)?)),
            3 => Self::Float(u64::from_le_bytes(take(row)?)),
            4 => Self::Instant(i64::from_le_bytes(take(row)?)),
            5 | 6 => {
                let length = u32::from_le_bytes(take(row)?) as usize;
                let bytes = row.split_off(..length)?;
                if tag == 5 { Self::Text(bytes) } else { Self::Bytes(bytes) }
            }
            _ => return None,
        };
        Some((u16::from_le_bytes([low, high]).into(), cell))
    }

    /// Appends the cell as PostgreSQL reads it, passing `escape` whatever may hold special characters.
    #[inline]
    pub(crate) fn write_literal<B: BufMut>(self, out: &mut B, escape: impl Fn(&[u8], &mut B)) {
        match self {
            Self::Null => out.put_slice(b"NULL"),
            Self::Signed(number) => out.put_slice(itoa::Buffer::new().format(number).as_bytes()),
            Self::Unsigned(number) => out.put_slice(itoa::Buffer::new().format(number).as_bytes()),
            Self::Float(bits) => out.put_slice(ryu::Buffer::new().format(f64::from_bits(bits)).as_bytes()),
            Self::Instant(micros) => {
                let time = civil(micros);
                let mut text = *b"0000-00-00T00:00:00.000000Z";
                let date = [(4, time.year() as u32), (7, time.month()), (10, time.day())];
                let clock = [(13, time.hour()), (16, time.minute()), (19, time.second())];
                for (end, number) in date.into_iter().chain(clock).chain([(26, time.nanosecond() / 1000)]) {
                    let mut digits = itoa::Buffer::new();
                    let digits = digits.format(number).as_bytes();
                    text[end - digits.len()..end].copy_from_slice(digits);
                }
                out.put_slice(&text);
            }
            Self::Text(text) => escape(text, out),
            Self::Bytes(bytes) => {
                escape(b"\\x", out);
                let hex = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
                bytes.iter().for_each(|byte| out.put_slice(&[hex(byte >> 4), hex(byte & 15)]));
            }
        }
    }
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*taken)
}

/// The date and time in UTC of a [`Cell::Instant`].
pub(crate) fn civil(micros: i64) -> NaiveDateTime {
    DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc()
}

/// Quotes the start of a text for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => f.write_str("null"),
            Self::Signed(number) => number.fmt(f),
            Self::Unsigned(number) => number.fmt(f),
            Self::Float(bits) => write!(f, "{:?}", f64::from_bits(bits)),
            Self::Instant(micros) => civil(micros).fmt(f),
            Self::Text(text) => f.write_str(&excerpt(&String::from_utf8_lossy(text))),
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
        }
    }
}
