//! Values, and the bytes that rows and keys hold them in.
//!
//! A value is a tag and a payload, and a row is its values end to end. So a row takes at most one allocation, joining
//! two is a copy, and equal values have equal bytes. Checkpoints store these bytes, so they can never change.

pub(crate) mod decimal;
mod row;
pub(crate) mod short;
pub(crate) mod stored;
pub(crate) mod text;
pub(crate) mod time;

use std::cmp::Ordering;

pub use sluiceway::formats::changes::Op;

pub(crate) use self::row::{Change, Row};
pub use self::stored::stored_row;

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT_8: u8 = 3;
const INT_32: u8 = 4;
const INT_64: u8 = 5;
const FLOAT: u8 = 6;
const WIDE: u8 = 7;
const NESTED: u8 = 8;
const LONG_BYTES: u8 = 9;
/// The tags from here on are this plus a length.
const SHORT_BYTES: u8 = 16;

/// Why a value could not be made.
pub(crate) type Fault = String;

/// A value, whose type says what it means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    /// An integer, a date, a time or an interval.
    Int(i64),
    Float(f64),
    /// A decimal's digits.
    Decimal(i128),
    /// UTF-8 text, or any bytes.
    Bytes(&'a [u8]),
    /// An array's elements, a row's fields, or a map's keys and values in turn.
    Nested(&'a [u8]),
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        let (tag, payload, size) = match self {
            Self::Int(value) if i8::try_from(value).is_ok() => (INT_8, u128::from(value as u64), 1),
            Self::Int(value) if i32::try_from(value).is_ok() => (INT_32, u128::from(value as u64), 4),
            Self::Int(value) => (INT_64, u128::from(value as u64), 8),
            Self::Bytes(bytes) if bytes.len() < 16 => {
                (SHORT_BYTES + bytes.len() as u8, short::word(bytes), bytes.len())
            }
            _ => return self.write_rarer(out),
        };
        short::append_word(payload << 8 | u128::from(tag), 1 + size, out);
    }

    fn write_rarer(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(NULL),
            Self::Bool(value) => out.push(FALSE + u8::from(value)),
            Self::Int(_) => self.write(out),
            Self::Float(value) => tagged(FLOAT, if value.is_nan() { f64::NAN } else { value }.to_le_bytes(), out),
            Self::Decimal(digits) => tagged(WIDE, digits.to_le_bytes(), out),
            Self::Bytes(bytes) => {
                match u8::try_from(bytes.len() + usize::from(SHORT_BYTES)) {
                    Ok(tag) => out.push(tag),
                    Err(_) => tagged(LONG_BYTES, (bytes.len() as u32).to_le_bytes(), out),
                }
                out.extend_from_slice(bytes);
            }
            Self::Nested(bytes) => {
                tagged(NESTED, (bytes.len() as u32).to_le_bytes(), out);
                out.extend_from_slice(bytes);
            }
        }
    }

    /// The value that `bytes` start with.
    #[inline(always)]
    pub(crate) fn read(bytes: &'a [u8]) -> Self {
        match bytes[0] {
            NULL => Self::Null,
            tag @ (FALSE | TRUE) => Self::Bool(tag == TRUE),
            INT_8 => Self::Int((bytes[1] as i8).into()),
            INT_32 => Self::Int(i32::from_le_bytes(payload(bytes)).into()),
            INT_64 => Self::Int(i64::from_le_bytes(payload(bytes))),
            FLOAT => Self::Float(f64::from_le_bytes(payload(bytes))),
            WIDE => Self::Decimal(i128::from_le_bytes(payload(bytes))),
            NESTED => Self::Nested(&bytes[5..size(bytes)]),
            LONG_BYTES => Self::Bytes(&bytes[5..size(bytes)]),
            _ => Self::Bytes(&bytes[1..size(bytes)]),
        }
    }

    #[inline]
    pub(crate) fn of_text(text: &'a str) -> Self {
        Self::Bytes(text.as_bytes())
    }

    #[inline]
    pub(crate) fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    // Types are checked when a query is planned, so these are only asked of the right kind of value, or of a null.

    #[inline]
    pub(crate) fn is_true(self) -> bool {
        matches!(self, Self::Bool(true))
    }

    #[inline]
    pub(crate) fn int(self) -> i64 {
        if let Self::Int(value) = self { value } else { 0 }
    }

    #[inline]
    pub(crate) fn float(self) -> f64 {
        if let Self::Float(value) = self { value } else { 0.0 }
    }

    /// Of a decimal or an integer.
    #[inline]
    pub(crate) fn digits(self) -> i128 {
        if let Self::Decimal(digits) = self { digits } else { self.int().into() }
    }

    #[inline]
    pub(crate) fn bytes(self) -> &'a [u8] {
        if let Self::Bytes(bytes) | Self::Nested(bytes) = self { bytes } else { &[] }
    }

    #[inline]
    pub(crate) fn text(self) -> &'a str {
        str::from_utf8(self.bytes()).unwrap_or_default()
    }

    /// What a nested value holds.
    #[inline]
    pub(crate) fn parts(self) -> Values<'a> {
        Values(self.bytes())
    }

    /// A map's entries.
    pub(crate) fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let mut parts = self.parts();
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }

    /// Orders values of one type. Null is the least, and NaN the greatest.
    #[inline]
    pub(crate) fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(&b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => a.total_cmp(&b),
            (Self::Decimal(a), Self::Decimal(b)) => a.cmp(&b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(&b),
            (Self::Nested(a), Self::Nested(b)) => Values(a).compare(Values(b)),
            _ => other.is_null().cmp(&self.is_null()),
        }
    }
}

#[inline]
fn tagged<const N: usize>(tag: u8, payload: [u8; N], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&payload);
}

#[inline]
fn payload<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes[1..].first_chunk().expect("a tag is followed by its payload")
}

/// The size of the value that `bytes` start with.
#[inline]
pub(crate) fn size(bytes: &[u8]) -> usize {
    const FIXED: [u8; NESTED as usize] = [1, 1, 1, 2, 5, 9, 9, 17];
    match bytes[0] {
        tag @ ..NESTED => FIXED[usize::from(tag)].into(),
        tag @ SHORT_BYTES.. => usize::from(tag - SHORT_BYTES) + 1,
        _ => u32::from_le_bytes(payload(bytes)) as usize + 5,
    }
}

/// Writes a nested value, whose parts `fill` appends.
#[inline]
pub(crate) fn nest<T>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    tagged(NESTED, [0; 4], out);
    let start = out.len();
    let result = fill(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
    result
}

/// The values in some bytes.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a>(pub(crate) &'a [u8]);

impl Values<'_> {
    #[inline]
    pub(crate) fn skipping(self, count: usize) -> Self {
        Self((0..count).fold(self.0, |rest, _| if rest.is_empty() { rest } else { &rest[size(rest)..] }))
    }

    pub(crate) fn compare(mut self, mut other: Self) -> Ordering {
        loop {
            match (self.next(), other.next()) {
                (Some(a), Some(b)) => match a.compare(b) {
                    Ordering::Equal => {}
                    order => return order,
                },
                (a, b) => return a.is_some().cmp(&b.is_some()),
            }
        }
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'a>> {
        let value = self.0.first().map(|_| Value::read(self.0))?;
        self.0 = &self.0[size(self.0)..];
        Some(value)
    }

    #[inline]
    fn nth(&mut self, position: usize) -> Option<Value<'a>> {
        *self = self.skipping(position);
        self.next()
    }
}
