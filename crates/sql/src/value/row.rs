//! Rows, and changes to a table of them.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::short::{self, word};
use super::{Op, Value, Values};
use crate::types::listed;

/// Some values. A key or a narrow row needs no allocation.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Row(Stored);

#[derive(Clone, PartialEq, Eq)]
enum Stored {
    /// Padded with zeros, so that it is copied and compared whole, with no call.
    Short(u8, [u8; SHORT]),
    Long(Box<[u8]>),
}

/// With its length and the enum's tag, this fills 32 bytes.
const SHORT: usize = 30;

thread_local! {
    /// Where rows are put together, so that each is allocated once and at its size.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl Row {
    #[inline(always)]
    pub(crate) fn new(bytes: &[u8]) -> Self {
        if bytes.len() > SHORT {
            return Self(Stored::Long(bytes.into()));
        }
        let (mut padded, (head, tail)) = ([0; SHORT], bytes.split_at(bytes.len().min(16)));
        padded[..16].copy_from_slice(&word(head).to_le_bytes());
        padded[16..].copy_from_slice(&word(tail).to_le_bytes()[..SHORT - 16]);
        Self(Stored::Short(bytes.len() as u8, padded))
    }

    /// The row of the values that `fill` appends.
    #[inline]
    pub(crate) fn build(fill: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut scratch = SCRATCH.take();
        scratch.clear();
        fill(&mut scratch);
        let row = Self::new(&scratch);
        SCRATCH.set(scratch);
        row
    }

    #[inline]
    pub(crate) fn try_build<E>(fill: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<Self, E> {
        let mut result = Ok(());
        let row = Self::build(|out| result = fill(out));
        result.map(|()| row)
    }

    #[inline]
    pub(crate) fn of<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Self {
        Self::build(|out| values.into_iter().for_each(|value| value.write(out)))
    }

    /// This row, and then the values that `fill` appends.
    #[inline]
    pub(crate) fn extended(&self, fill: impl FnOnce(&mut Vec<u8>)) -> Self {
        Self::build(|out| {
            short::append(self.bytes(), out);
            fill(out);
        })
    }

    #[inline]
    pub(crate) fn joined(&self, other: &Self) -> Self {
        self.extended(|out| out.extend_from_slice(other.bytes()))
    }

    pub(crate) fn nulls(width: usize) -> Self {
        Self::of(std::iter::repeat_n(Value::Null, width))
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.0 {
            Stored::Short(length, padded) => &padded[..usize::from(*length).min(SHORT)],
            Stored::Long(bytes) => bytes,
        }
    }

    #[inline]
    pub(crate) fn values(&self) -> Values<'_> {
        Values(self.bytes())
    }

    #[inline(always)]
    pub(crate) fn get(&self, position: usize) -> Value<'_> {
        self.values().nth(position).unwrap_or(Value::Null)
    }
}

impl Default for Row {
    #[inline]
    fn default() -> Self {
        Self(Stored::Short(0, [0; SHORT]))
    }
}

impl Ord for Row {
    fn cmp(&self, other: &Self) -> Ordering {
        self.values().compare(other.values())
    }
}

impl PartialOrd for Row {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.values()).finish()
    }
}

/// As far as its values show without their types.
impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&listed(self.values().map(|value| match value {
            Value::Null => "NULL".to_owned(),
            Value::Bool(truth) => truth.to_string(),
            Value::Int(_) | Value::Decimal(_) => value.digits().to_string(),
            Value::Float(number) => number.to_string(),
            Value::Bytes(bytes) => format!("'{}'", String::from_utf8_lossy(bytes)),
            Value::Nested(bytes) => format!("({})", Self::new(bytes)),
        })))
    }
}

impl Serialize for Row {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.bytes())
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = Row;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row's bytes")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Row, E> {
        Ok(Row::new(bytes))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut bytes: A) -> Result<Row, A::Error> {
        std::iter::from_fn(|| bytes.next_element().transpose())
            .collect::<Result<Vec<_>, _>>()
            .map(|bytes| Row::new(&bytes))
    }
}

/// The record of every SQL stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change(pub(crate) Op, pub(crate) Row);

impl Change {
    #[inline]
    pub(crate) fn insert(row: Row) -> Self {
        Self(Op::Insert, row)
    }
}
