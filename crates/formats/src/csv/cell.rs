//! One cell as a serde value.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::num::{IntErrorKind, ParseIntError};

use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use sluiceway_connector::Cause;

use crate::text;

/// What is wrong with a row. It is boxed so that results stay small.
#[derive(Debug)]
pub(super) struct Fault(pub(super) Box<str>);

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    #[cold]
    fn custom<T: Display>(message: T) -> Self {
        Self(text::printable(&message.to_string()).into())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format_args!("the header has no column for the field `{field}`"))
    }
}

/// Reads text exactly as it stands, as if it were the content of a cell.
#[inline(always)]
pub(crate) fn parse_value<T: DeserializeOwned>(text: &str) -> Result<T, Cause> {
    Ok(T::deserialize(Cell { raw: text, bare: true })?)
}

/// A cell as the row has it. Nothing is done to it until its text is wanted.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    raw: &'a str,
    /// Whether quotes and spaces around it are part of its text.
    bare: bool,
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub(super) fn new(raw: &'a str) -> Self {
        Self { raw, bare: false }
    }

    /// Its text, without the spaces and quotes around it.
    #[inline(always)]
    pub(super) fn text(self) -> Cow<'a, str> {
        if self.may_be_wrapped() { self.unwrapped() } else { Cow::Borrowed(self.raw) }
    }

    #[inline(always)]
    fn may_be_wrapped(self) -> bool {
        let bytes = self.raw.as_bytes();
        !self.bare && (bytes.first() <= Some(&b'"') || bytes.last() <= Some(&b' '))
    }

    fn unwrapped(self) -> Cow<'a, str> {
        let trimmed = self.raw.trim_matches([' ', '\t']);
        match trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) if quoted.contains('"') => Cow::Owned(quoted.replace("\"\"", "\"")),
            quoted => Cow::Borrowed(quoted.unwrap_or(trimmed)),
        }
    }

    #[cold]
    fn is_not(self, wanted: &str) -> Fault {
        match &*self.text() {
            "" => de::Error::custom(format_args!("it is empty, but should be {wanted}")),
            text => de::Error::custom(format_args!("`{text}` is not {wanted}")),
        }
    }

    /// The second try at an integer, for a cell that is more than digits.
    fn padded_integer<N: std::str::FromStr<Err = ParseIntError>>(self) -> Result<N, Fault> {
        let text = self.text();
        text.trim().parse().map_err(|error: ParseIntError| {
            let too_far = matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::NegOverflow);
            if too_far || text.trim().parse::<i128>().is_ok() {
                self.is_not(&format!("in the range of {}", std::any::type_name::<N>()))
            } else {
                self.is_not("a whole number")
            }
        })
    }

    /// A list, map or struct is JSON inside its cell.
    fn json(self) -> Result<serde_json::Value, Fault> {
        serde_json::from_str(&self.text()).map_err(|_| self.is_not("JSON"))
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            visitor.$visit(self.raw.parse().or_else(|_| self.padded_integer())?)
        }
    )*};
}

macro_rules! floats {
    ($($method:ident $visit:ident $float:ty;)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            let number: $float = self.text().trim_ascii().parse().map_err(|_| self.is_not("a number"))?;
            if number.is_infinite() && self.raw.contains(|letter: char| letter.is_ascii_digit()) {
                return Err(self.is_not(concat!("in the range of ", stringify!($float))));
            }
            visitor.$visit(number)
        }
    )*};
}

macro_rules! nested {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Fault> {
            self.json()?.$method($($argument,)* visitor).map_err(de::Error::custom)
        }
    )*};
}

macro_rules! forward {
    ($($method:ident => $target:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Fault;

    /// For a type that takes anything. A cell is a number only if JSON would read it as one, so `007` stays text.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let text = self.text();
        let number = text.parse::<serde_json::Number>().ok().filter(|number| {
            let rounded = number.is_f64() && !text.contains(['.', 'e', 'E']);
            !rounded
        });
        match (&*text, number) {
            _ if self.bare => visitor.visit_str(&text),
            (_, Some(number)) => number.deserialize_any(visitor).map_err(de::Error::custom),
            ("", _) => visitor.visit_unit(),
            ("true", _) => visitor.visit_bool(true),
            ("false", _) => visitor.visit_bool(false),
            (text, _) => visitor.visit_str(text),
        }
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let unwrapped;
        visitor.visit_str(if self.may_be_wrapped() {
            unwrapped = self.unwrapped();
            &unwrapped
        } else {
            self.raw
        })
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bytes(self.text().as_bytes())
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &*self.text() {
            text if text == "1" || text.eq_ignore_ascii_case("true") => visitor.visit_bool(true),
            text if text == "0" || text.eq_ignore_ascii_case("false") => visitor.visit_bool(false),
            _ => Err(self.is_not("true or false")),
        }
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.text().is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline(always)]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    #[inline(always)]
    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    #[inline(always)]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match &*self.text() {
            text if text.starts_with("{\"") => {
                self.json()?.deserialize_enum(name, variants, visitor).map_err(de::Error::custom)
            }
            text => visitor.visit_enum(text.into_deserializer()),
        }
    }

    integers! {
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32 deserialize_i64 visit_i64
        deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32 deserialize_u64 visit_u64
        deserialize_i128 visit_i128 deserialize_u128 visit_u128
    }

    floats! {
        deserialize_f32 visit_f32 f32;
        deserialize_f64 visit_f64 f64;
    }

    nested! {
        deserialize_seq()
        deserialize_map()
        deserialize_tuple(size: usize)
        deserialize_tuple_struct(name: &'static str, size: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
    }

    forward! {
        deserialize_char => deserialize_str
        deserialize_string => deserialize_str
        deserialize_identifier => deserialize_str
        deserialize_byte_buf => deserialize_bytes
        deserialize_ignored_any => deserialize_unit
    }
}
