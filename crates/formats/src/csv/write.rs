//! Records as rows.

use serde::ser::{self, Error as _, Impossible, Serialize, Serializer};
use serde_json::Error;
use sluiceway_connector::Cause;

use super::Csv;
use crate::lines::unquote_json;

/// Which row to make of a record.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Names,
    Values,
}

pub(super) struct RowWriter<'a> {
    out: &'a mut Vec<u8>,
    part: Part,
    delimiter: u8,
    guard_formulas: bool,
    cells: usize,
}

impl<'a> RowWriter<'a> {
    pub(super) fn new(csv: &Csv, part: Part, out: &'a mut Vec<u8>) -> Result<Self, Cause> {
        Ok(Self { out, part, delimiter: csv.delimiter_or_comma()?, guard_formulas: csv.guard_formulas, cells: 0 })
    }

    pub(super) fn write<T: Serialize>(mut self, record: &T) -> Result<(), Cause> {
        let start = self.out.len();
        record.serialize(&mut self)?;
        if self.part == Part::Values && self.out.len() - start == self.cells.saturating_sub(1) {
            // Readers pass over a row that is only delimiters.
            self.out.splice(start..start, *b"\"\"");
        }
        Ok(())
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Error> {
        match self.part {
            Part::Names => self.cell(name),
            Part::Values => self.cell(value),
        }
    }

    fn unnamed<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        match self.part {
            Part::Names => Ok(()),
            Part::Values => self.cell(value),
        }
    }

    /// Writes a value as JSON, which is already right for numbers and anything nested, and then amends it.
    fn cell<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        if self.cells > 0 {
            self.out.push(self.delimiter);
        }
        self.cells += 1;
        let start = self.out.len();
        serde_json::to_writer(&mut *self.out, value)?;
        self.amend(start)
    }

    fn amend(&mut self, start: usize) -> Result<(), Error> {
        match self.out[start] {
            b'n' => self.out.truncate(start),
            b'"' => {
                unquote_json(self.out, start)?;
                if self.guard_formulas && is_formula(&self.out[start..]) {
                    self.out.insert(start, b'\'');
                }
            }
            _ => {}
        }
        // Any usual delimiter is quoted, since a spreadsheet may split at one that was not meant.
        let special = |&byte: &u8| byte == self.delimiter || matches!(byte, b'"' | b'\n' | b'\r' | b',' | b';' | b'\t');
        let cell = &self.out[start..];
        if cell.iter().any(special) || cell.trim_ascii().len() < cell.len() {
            self.quote(start);
        }
        Ok(())
    }

    fn quote(&mut self, start: usize) {
        let end = self.out.len();
        self.out.push(b'"');
        for at in start..end {
            let byte = self.out[at];
            self.out.push(byte);
            if byte == b'"' {
                self.out.push(byte);
            }
        }
        self.out.push(b'"');
        self.out.drain(start..end);
    }
}

/// Whether a spreadsheet could run this text. A signed number is only ever a number.
fn is_formula(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    match text.first() {
        Some(b'=' | b'@') => true,
        Some(b'+' | b'-') => {
            text.len() > 1 && !str::from_utf8(text).is_ok_and(|text| text.parse::<f64>().is_ok_and(f64::is_finite))
        }
        _ => false,
    }
}

fn no_fixed_columns<T>(what: &str) -> Result<T, Error> {
    Err(Error::custom(format_args!("{what} has no fixed columns to write as CSV; use a struct or a tuple, or JSON")))
}

macro_rules! single_values {
    ($($method:ident($type:ty))*) => {$(
        fn $method(self, value: $type) -> Result<(), Error> {
            self.unnamed(&value)
        }
    )*};
}

impl Serializer for &mut RowWriter<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeStruct = Self;
    type SerializeMap = Impossible<(), Error>;
    type SerializeTupleVariant = Impossible<(), Error>;
    type SerializeStructVariant = Impossible<(), Error>;

    single_values! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_f32(f32) serialize_f64(f64)
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.unnamed(&())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        self.unnamed(value)
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.unnamed(&())
    }

    fn serialize_unit_struct(self, _: &str) -> Result<(), Error> {
        self.unnamed(&())
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<(), Error> {
        self.unnamed(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap, Error> {
        no_fixed_columns("a map, or a struct with a flattened field,")
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, _: &str, _: &T) -> Result<(), Error> {
        no_fixed_columns("an enum")
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Impossible<(), Error>, Error> {
        no_fixed_columns("an enum")
    }

    fn serialize_struct_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Impossible<(), Error>, Error> {
        no_fixed_columns("an enum")
    }
}

impl ser::SerializeStruct for &mut RowWriter<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Error> {
        self.field(name, value)
    }

    /// A field that is left out keeps its column, or those after it would shift.
    fn skip_field(&mut self, name: &'static str) -> Result<(), Error> {
        self.field(name, &())
    }

    fn end(self) -> Result<(), Error> {
        Ok(())
    }
}

macro_rules! sequences {
    ($($trait:ident $method:ident)*) => {$(
        impl ser::$trait for &mut RowWriter<'_> {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
                self.unnamed(value)
            }

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

sequences!(SerializeSeq serialize_element SerializeTuple serialize_element SerializeTupleStruct serialize_field);
