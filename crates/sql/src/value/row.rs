//! Rows, and changes to a table of them.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::{Value, Values};

/// Some values. A key or a narrow row needs no allocation.
#[derive(Default)]
pub(crate) struct Row(SmallVec<[u8; 32]>);

thread_local! {
    /// Where rows are put together, so that each is allocated once and at its size.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl Row {
    #[inline]
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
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
            out.extend_from_slice(self.bytes());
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
        &self.0
    }

    #[inline]
    pub(crate) fn values(&self) -> Values<'_> {
        Values(&self.0)
    }

    #[inline]
    pub(crate) fn get(&self, position: usize) -> Value<'_> {
        self.values().nth(position).unwrap_or(Value::Null)
    }
}

/// Not derived, as `SmallVec` would clone byte by byte.
impl Clone for Row {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(self.bytes())
    }
}

impl PartialEq for Row {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl Eq for Row {}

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
        std::iter::from_fn(|| bytes.next_element().transpose()).collect::<Result<_, _>>().map(Row)
    }
}

/// What a change does to a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    /// Adds a row.
    #[serde(rename = "+I")]
    Insert,
    /// Takes back a row that another is about to replace.
    #[serde(rename = "-U")]
    UpdateBefore,
    /// Adds the row that replaces another.
    #[serde(rename = "+U")]
    UpdateAfter,
    /// Takes back a row.
    #[serde(rename = "-D")]
    Delete,
}

impl Op {
    /// Whether it adds its row, rather than taking it back.
    #[inline]
    pub fn adds(self) -> bool {
        matches!(self, Self::Insert | Self::UpdateAfter)
    }

    /// Such as `+I`.
    pub fn symbol(self) -> &'static str {
        ["+I", "-U", "+U", "-D"][self as usize]
    }

    /// The same as an insert or a delete.
    #[inline]
    pub(crate) fn plain(self) -> Self {
        if self.adds() { Self::Insert } else { Self::Delete }
    }

    #[inline]
    pub(crate) fn sign(self) -> i64 {
        if self.adds() { 1 } else { -1 }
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
