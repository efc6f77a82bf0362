//! Takes any `Serialize` value apart: a record into fields, and a field into plain values.

use std::fmt;

use serde::ser::{self, Impossible, Serialize, Serializer};
use sluiceway_connector::Error;

/// Why a record did not become a row.
#[derive(Debug)]
pub(crate) enum Fault {
    /// This record is at fault.
    Unfit(String),
    /// The table is at fault, so other records would fare no better.
    Fatal(Error),
    /// The value has parts, and can only be stored as JSON.
    Nested,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unfit(cause) => cause.fmt(f),
            Self::Fatal(error) => error.fmt(f),
            Self::Nested => f.write_str("the value is a list, a map or a struct"),
        }
    }
}

impl std::error::Error for Fault {}

impl ser::Error for Fault {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::Unfit(cause.to_string())
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Unsigned(u64),
    /// The digits of a 128-bit integer.
    Wide(&'a str),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// The values that follow are its elements.
    List,
}

/// Receives a record's fields.
pub(crate) trait Fields {
    fn field<V: Serialize + ?Sized>(&mut self, name: &str, value: &V) -> Result<(), Fault>;

    /// A field that `skip_serializing_if` left out.
    fn skipped(&mut self, name: &str) -> Result<(), Fault> {
        self.field(name, &())
    }
}

/// Who decides which fields a record has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    Type,
    Data,
}

pub(crate) fn fields<T: Serialize + ?Sized>(record: &T, visitor: &mut impl Fields) -> Result<Layout, Fault> {
    record.serialize(Record { visitor, layout: Layout::Type, key: String::new() })
}

type Visit<'a> = &'a mut dyn FnMut(Value<'_>) -> Result<(), Fault>;

/// Visits a plain value, or a list and then its elements. Anything deeper is [`Fault::Nested`].
pub(crate) fn values<V: Serialize + ?Sized>(field: &V, visit: Visit<'_>) -> Result<(), Fault> {
    field.serialize(Field(visit))
}

/// Serializer methods whose arguments go unused, and which all give one answer.
macro_rules! answer {
    ($answer:expr; $($method:ident$(<$generic:ident>)?($($argument:ty),*) -> $ok:ty;)*) => {$(
        fn $method$(<$generic: Serialize + ?Sized>)?(self, $(_: $argument),*) -> Result<$ok, Fault> {
            $answer
        }
    )*};
}

/// Serializer methods that look through `Some` and newtypes.
macro_rules! unwrap_wrappers {
    () => {
        fn serialize_some<V: Serialize + ?Sized>(self, value: &V) -> Result<Self::Ok, Fault> {
            value.serialize(self)
        }

        fn serialize_newtype_struct<V: Serialize + ?Sized>(self, _: &str, value: &V) -> Result<Self::Ok, Fault> {
            value.serialize(self)
        }
    };
}

struct Record<'a, F> {
    visitor: &'a mut F,
    layout: Layout,
    /// The name of a map's entry whose value comes in a separate call.
    key: String,
}

impl<F: Fields> Serializer for Record<'_, F> {
    type Ok = Layout;
    type Error = Fault;
    type SerializeSeq = Impossible<Layout, Fault>;
    type SerializeTuple = Impossible<Layout, Fault>;
    type SerializeTupleStruct = Impossible<Layout, Fault>;
    type SerializeTupleVariant = Impossible<Layout, Fault>;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Impossible<Layout, Fault>;

    unwrap_wrappers!();

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Fault> {
        Ok(self)
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Self, Fault> {
        // A struct with a flattened field comes as a map of unknown length.
        Ok(Self { layout: if length.is_some() { Layout::Data } else { Layout::Type }, ..self })
    }

    answer! {
        Err(Fault::Unfit("the record is null".to_owned()));
        serialize_none() -> Layout;
        serialize_unit() -> Layout;
    }

    answer! {
        Err(Fault::Fatal(Error::lasting("a row needs named fields, so the records must be structs or maps")));
        serialize_bool(bool) -> Layout;
        serialize_i8(i8) -> Layout;
        serialize_i16(i16) -> Layout;
        serialize_i32(i32) -> Layout;
        serialize_i64(i64) -> Layout;
        serialize_u8(u8) -> Layout;
        serialize_u16(u16) -> Layout;
        serialize_u32(u32) -> Layout;
        serialize_u64(u64) -> Layout;
        serialize_f32(f32) -> Layout;
        serialize_f64(f64) -> Layout;
        serialize_char(char) -> Layout;
        serialize_str(&str) -> Layout;
        serialize_bytes(&[u8]) -> Layout;
        serialize_unit_struct(&str) -> Layout;
        serialize_unit_variant(&str, u32, &str) -> Layout;
        serialize_newtype_variant<V>(&str, u32, &str, &V) -> Layout;
        serialize_seq(Option<usize>) -> Self::SerializeSeq;
        serialize_tuple(usize) -> Self::SerializeTuple;
        serialize_tuple_struct(&str, usize) -> Self::SerializeTupleStruct;
        serialize_tuple_variant(&str, u32, &str, usize) -> Self::SerializeTupleVariant;
        serialize_struct_variant(&str, u32, &str, usize) -> Self::SerializeStructVariant;
    }
}

impl<F: Fields> ser::SerializeStruct for Record<'_, F> {
    type Ok = Layout;
    type Error = Fault;

    fn serialize_field<V: Serialize + ?Sized>(&mut self, name: &'static str, value: &V) -> Result<(), Fault> {
        self.visitor.field(name, value)
    }

    fn skip_field(&mut self, name: &'static str) -> Result<(), Fault> {
        self.visitor.skipped(name)
    }

    fn end(self) -> Result<Layout, Fault> {
        Ok(self.layout)
    }
}

impl<F: Fields> ser::SerializeMap for Record<'_, F> {
    type Ok = Layout;
    type Error = Fault;

    fn serialize_key<K: Serialize + ?Sized>(&mut self, key: &K) -> Result<(), Fault> {
        with_name(key, |name| {
            name.clone_into(&mut self.key);
            Ok(())
        })
    }

    fn serialize_value<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), Fault> {
        self.visitor.field(&self.key, value)
    }

    fn serialize_entry<K: Serialize + ?Sized, V: Serialize + ?Sized>(
        &mut self,
        key: &K,
        value: &V,
    ) -> Result<(), Fault> {
        with_name(key, |name| self.visitor.field(name, value))
    }

    fn end(self) -> Result<Layout, Fault> {
        Ok(self.layout)
    }
}

fn with_name<K: Serialize + ?Sized>(key: &K, mut then: impl FnMut(&str) -> Result<(), Fault>) -> Result<(), Fault> {
    values(key, &mut |key| match key {
        Value::Text(name) => then(name),
        _ => Err(Fault::Fatal(Error::lasting("a map's keys name the columns, so they must be text"))),
    })
}

struct Field<'a>(Visit<'a>);

macro_rules! visit {
    ($($method:ident($value:ident: $type:ty) => $visited:expr;)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Result<(), Fault> {
            (self.0)($visited)
        }
    )*};
}

impl Serializer for Field<'_> {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Impossible<(), Fault>;
    type SerializeTupleVariant = Impossible<(), Fault>;
    type SerializeMap = Impossible<(), Fault>;
    type SerializeStruct = Impossible<(), Fault>;
    type SerializeStructVariant = Impossible<(), Fault>;

    unwrap_wrappers!();

    visit! {
        serialize_bool(value: bool) => Value::Bool(value);
        serialize_i8(value: i8) => Value::Int(value.into());
        serialize_i16(value: i16) => Value::Int(value.into());
        serialize_i32(value: i32) => Value::Int(value.into());
        serialize_i64(value: i64) => Value::Int(value);
        serialize_i128(value: i128) => Value::Wide(itoa::Buffer::new().format(value));
        serialize_u8(value: u8) => Value::Int(value.into());
        serialize_u16(value: u16) => Value::Int(value.into());
        serialize_u32(value: u32) => Value::Int(value.into());
        serialize_u64(value: u64) => Value::Unsigned(value);
        serialize_u128(value: u128) => Value::Wide(itoa::Buffer::new().format(value));
        serialize_f32(value: f32) => Value::Float(widen(value));
        serialize_f64(value: f64) => Value::Float(value);
        serialize_char(value: char) => Value::Text(value.encode_utf8(&mut [0; 4]));
        serialize_str(value: &str) => Value::Text(value);
        serialize_bytes(value: &[u8]) => Value::Bytes(value);
        serialize_unit_struct(_name: &'static str) => Value::Null;
    }

    fn serialize_none(self) -> Result<(), Fault> {
        (self.0)(Value::Null)
    }

    fn serialize_unit(self) -> Result<(), Fault> {
        (self.0)(Value::Null)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &'static str) -> Result<(), Fault> {
        (self.0)(Value::Text(variant))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Fault> {
        (self.0)(Value::List)?;
        Ok(self)
    }

    fn serialize_tuple(self, length: usize) -> Result<Self, Fault> {
        self.serialize_seq(Some(length))
    }

    answer! {
        Err(Fault::Nested);
        serialize_newtype_variant<V>(&str, u32, &str, &V) -> ();
        serialize_tuple_struct(&str, usize) -> Self::SerializeTupleStruct;
        serialize_tuple_variant(&str, u32, &str, usize) -> Self::SerializeTupleVariant;
        serialize_map(Option<usize>) -> Self::SerializeMap;
        serialize_struct(&str, usize) -> Self::SerializeStruct;
        serialize_struct_variant(&str, u32, &str, usize) -> Self::SerializeStructVariant;
    }
}

/// The `f64` that prints as `single` does: 0.1, not 0.10000000149.
pub(crate) fn widen(single: f32) -> f64 {
    ryu::Buffer::new().format(single).parse().unwrap_or(single.into())
}

impl ser::SerializeSeq for Field<'_> {
    type Ok = ();
    type Error = Fault;

    fn serialize_element<V: Serialize + ?Sized>(&mut self, element: &V) -> Result<(), Fault> {
        values(element, &mut |value| if matches!(value, Value::List) { Err(Fault::Nested) } else { (self.0)(value) })
    }

    fn end(self) -> Result<(), Fault> {
        Ok(())
    }
}

impl ser::SerializeTuple for Field<'_> {
    type Ok = ();
    type Error = Fault;

    fn serialize_element<V: Serialize + ?Sized>(&mut self, element: &V) -> Result<(), Fault> {
        ser::SerializeSeq::serialize_element(self, element)
    }

    fn end(self) -> Result<(), Fault> {
        Ok(())
    }
}
