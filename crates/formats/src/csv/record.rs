//! One row as a serde value.
//!
//! Inlining is forced because each call that remains copies a freshly written value, which stalls the processor.

use std::fmt::Display;
use std::marker::PhantomData;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor,
};

use super::cell::{Cell, Fault};
use super::rows::MAX_COLUMNS;

/// Which cell goes where.
pub(super) enum Columns {
    /// Each cell goes to the next field. A row that is `padded_to` cells wide may have empty ones left over.
    InOrder { padded_to: usize },
    /// The header has `width` cells, and those that are `wanted` go to the fields named.
    Named { width: usize, wanted: Vec<(usize, Box<str>)> },
}

/// A row that has been split into cells.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub(super) text: &'a str,
    pub(super) cells: &'a [Range<usize>],
    pub(super) columns: &'a Columns,
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub(super) fn decode<T: DeserializeOwned>(self) -> Result<T, Fault> {
        match *self.columns {
            _ if self.cells.len() > MAX_COLUMNS => {
                Err(Fault::custom(format_args!("the row has over {MAX_COLUMNS} columns")))
            }
            Columns::Named { width, .. } if width != self.cells.len() => {
                Err(self.wrong_width(format_args!("the header has {width}")))
            }
            _ => T::deserialize(self),
        }
    }

    #[inline(always)]
    fn cell(self, column: usize) -> Cell<'a> {
        Cell::new(&self.text[self.cells[column].clone()])
    }

    #[cold]
    fn wrong_width(self, expected: impl Display) -> Fault {
        let plural = if self.cells.len() == 1 { "" } else { "s" };
        Fault::custom(format_args!("the row has {} column{plural}, but {expected}", self.cells.len()))
    }

    /// Reads a value of a fixed number of `fields`, which have no names if it is a tuple.
    #[inline(always)]
    fn fixed<'de, V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Fault> {
        let mut used = 0;
        let mut value = visitor.visit_seq(InOrder { row: self, next: &mut used, fields: Some(fields) });
        if used < self.cells.len()
            && value.is_ok()
            && let Err(fault) = self.check_left_over(used)
        {
            value = Err(fault);
        }
        value
    }

    fn check_left_over(self, used: usize) -> Result<(), Fault> {
        let padded = matches!(*self.columns, Columns::InOrder { padded_to } if padded_to == self.cells.len());
        if padded && (used..self.cells.len()).all(|column| self.cell(column).text().is_empty()) {
            return Ok(());
        }
        Err(self.wrong_width(format_args!("the record takes {used}")))
    }

    /// The cell of a row that is read as a single value.
    fn only_cell(self) -> Result<Cell<'a>, Fault> {
        if self.cells.len() > 1 {
            self.check_left_over(1)?;
        }
        Ok(self.cell(0))
    }
}

macro_rules! single_values {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Fault> {
            self.only_cell()?.$method($($argument,)* visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Row<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.columns {
            Columns::Named { .. } => self.deserialize_map(visitor),
            Columns::InOrder { .. } => self.deserialize_seq(visitor),
        }
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.columns {
            Columns::Named { .. } => self.deserialize_map(visitor),
            Columns::InOrder { .. } => self.fixed(fields, visitor),
        }
    }

    #[inline(always)]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.columns {
            Columns::Named { wanted, .. } => visitor.visit_map(ByName { row: self, wanted }),
            Columns::InOrder { .. } => Err(Fault::custom("a map needs a header to name its keys")),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_seq(InOrder { row: self, next: &mut 0, fields: None })
    }

    #[inline(always)]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Fault> {
        self.fixed(&[], visitor)
    }

    #[inline(always)]
    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, _: usize, visitor: V) -> Result<V::Value, Fault> {
        self.fixed(&[], visitor)
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    single_values! {
        deserialize_bool() deserialize_char() deserialize_str() deserialize_string() deserialize_identifier()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit() deserialize_unit_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}

struct InOrder<'a> {
    row: Row<'a>,
    next: &'a mut usize,
    /// `None` for a list, which takes any number of cells.
    fields: Option<&'static [&'static str]>,
}

impl InOrder<'_> {
    #[cold]
    fn too_few(&self, fields: &[&str]) -> Fault {
        match fields {
            [] => self.row.wrong_width("the record takes more"),
            fields => self.row.wrong_width(format_args!("the record takes more ({})", fields.join(", "))),
        }
    }

    #[cold]
    fn locate(&self, fault: Fault) -> Fault {
        // The list of fields includes their aliases, so it lines up with the cells only if it is as long.
        let (column, width) = (*self.next, self.row.cells.len());
        let place = match self.fields {
            Some(fields) if fields.len() == width => format!("field `{}` (column {column})", fields[column - 1]),
            _ => format!("column {column} of {width}"),
        };
        Fault::custom(format_args!("{place}: {fault}"))
    }
}

impl<'de> SeqAccess<'de> for InOrder<'_> {
    type Error = Fault;

    #[inline(always)]
    fn next_element<T: Deserialize<'de>>(&mut self) -> Result<Option<T>, Fault> {
        self.next_element_seed(PhantomData)
    }

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        if *self.next >= self.row.cells.len() {
            return self.fields.map_or(Ok(None), |fields| Err(self.too_few(fields)));
        }
        let cell = self.row.cell(*self.next);
        *self.next += 1;
        match seed.deserialize(cell) {
            Ok(value) => Ok(Some(value)),
            Err(fault) => Err(self.locate(fault)),
        }
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.row.cells.len() - *self.next)
    }
}

struct ByName<'a> {
    row: Row<'a>,
    wanted: &'a [(usize, Box<str>)],
}

impl<'de> MapAccess<'de> for ByName<'_> {
    type Error = Fault;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        self.wanted.first().map(|(_, name)| seed.deserialize((**name).into_deserializer())).transpose()
    }

    #[inline(always)]
    fn next_value<T: Deserialize<'de>>(&mut self) -> Result<T, Fault> {
        self.next_value_seed(PhantomData)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        let (column, name) = self.wanted.split_off_first().ok_or_else(|| Fault::custom("no column is left"))?;
        seed.deserialize(self.row.cell(*column))
            .map_err(|fault| Fault::custom(format_args!("field `{name}` (column {}): {fault}", column + 1)))
    }
}

/// What a type makes of a row.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// A struct, with the names and aliases of its fields.
    Struct(&'static [&'static str]),
    /// It takes whatever names the header has.
    Map,
    /// A tuple, a list or a single value, which has no use for names.
    Unnamed,
}

impl Shape {
    pub(super) fn of<T: DeserializeOwned>() -> Self {
        let mut shape = Self::Unnamed;
        // It always fails: the point is what it asks for.
        let _ = T::deserialize(Probe(&mut shape));
        shape
    }
}

struct Probe<'a>(&'a mut Shape);

impl Probe<'_> {
    fn found<V>(self, shape: Shape) -> Result<V, Fault> {
        *self.0 = shape;
        Err(Fault(Box::default()))
    }
}

macro_rules! unnamed {
    ($($method:ident($($type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* _: V) -> Result<V::Value, Fault> {
            self.found(Shape::Unnamed)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Fault> {
        self.found(Shape::Map)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: &'static [&str], _: V) -> Result<V::Value, Fault> {
        self.found(Shape::Struct(fields))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any!(map);

    unnamed! {
        deserialize_bool() deserialize_char() deserialize_str() deserialize_string() deserialize_identifier()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
        deserialize_f32() deserialize_f64() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit() deserialize_unit_struct(&str) deserialize_ignored_any()
        deserialize_seq() deserialize_tuple(usize) deserialize_tuple_struct(&str, usize)
        deserialize_enum(&str, &[&str])
    }
}
