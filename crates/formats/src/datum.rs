//! The values of formats that carry their own types, and how a serde type takes them.

use std::borrow::Cow;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::Value;
use sluiceway_connector::Cause;

use crate::text;

const MICROS_IN_A_DAY: i64 = 86_400_000_000;

/// A value of Avro or Parquet, as a [`Deserializer`].
///
/// A time gives milliseconds to an integer or a `Timestamp`, and ISO 8601 text to anything else. A decimal gives its
/// exact text, unless a number is asked for. So does text that spells a number or a boolean.
pub enum Datum<'a> {
    /// No value.
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer of 64 bits, with or without a sign.
    Int(i128),
    /// A float or a double.
    Float(f64),
    /// Text, or the digits of a decimal.
    Text(Cow<'a, str>),
    /// Any bytes.
    Bytes(&'a [u8]),
    /// Days since 1970, which is what an integer of 32 bits gets.
    Date(i32),
    /// Microseconds since midnight.
    Time(i64),
    /// Microseconds since 1970 on some local clock.
    LocalTimestamp(i64),
    /// Microseconds since 1970 UTC.
    Instant(i64),
    /// A list's elements.
    List(Box<dyn Iterator<Item = Self> + 'a>),
    /// A map's entries, or a record's fields by name.
    Map(Box<dyn Iterator<Item = (Self, Self)> + 'a>),
    /// A value that fails its record with this cause, unless it is passed over.
    Unreadable(String),
}

impl<'a> Datum<'a> {
    /// A record of these fields.
    pub fn record(fields: impl Iterator<Item = (&'a str, Self)> + 'a) -> Self {
        Self::Map(Box::new(fields.map(|(name, value)| (name.into(), value))))
    }

    /// Makes a `T` of what `datum` gives. To name the field of an error, it asks a second time.
    #[inline]
    pub fn decode<T: DeserializeOwned>(datum: impl Fn() -> Self) -> Result<T, Cause> {
        T::deserialize(datum()).or_else(|_| serde_path_to_error::deserialize(datum())).map_err(|error| {
            match &*error.path().to_string() {
                "." => text::printable(&error.inner().to_string()).into(),
                field => text::printable(&format!("field `{field}`: {}", error.inner())).into(),
            }
        })
    }

    fn integer<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Date(days) => visitor.visit_i64(i64::from(days) * (MICROS_IN_A_DAY / 1000)),
            Self::Time(micros) | Self::LocalTimestamp(micros) | Self::Instant(micros) => {
                visitor.visit_i64(micros.div_euclid(1000))
            }
            Self::Text(text) if let Ok(number) = text.parse() => Self::Int(number).deserialize_any(visitor),
            other => other.deserialize_any(visitor),
        }
    }

    fn narrow_integer<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Self::Date(days) = self { visitor.visit_i32(days) } else { self.integer(visitor) }
    }

    fn float<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Text(text) if let Ok(number) = text.parse() => visitor.visit_f64(number),
            other => other.deserialize_any(visitor),
        }
    }
}

impl<'a> From<&'a str> for Datum<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a Value> for Datum<'a> {
    fn from(json: &'a Value) -> Self {
        match json {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => {
                number.as_i128().map_or_else(|| Self::Float(number.as_f64().unwrap_or(f64::NAN)), Self::Int)
            }
            Value::String(text) => text.as_str().into(),
            Value::Array(elements) => Self::List(Box::new(elements.iter().map(Self::from))),
            Value::Object(members) => Self::record(members.iter().map(|(name, value)| (&**name, value.into()))),
        }
    }
}

fn civil(micros: i64) -> Result<DateTime<Utc>, Error> {
    DateTime::from_timestamp_micros(micros).ok_or_else(|| Error::custom("the time is out of range"))
}

macro_rules! delegate {
    ($($target:ident: $($method:ident)*;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Datum<'_> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Bool(truth) => visitor.visit_bool(truth),
            Self::Int(number) if let Ok(number) = number.try_into() => visitor.visit_i64(number),
            Self::Int(number) if let Ok(number) = number.try_into() => visitor.visit_u64(number),
            Self::Int(number) => visitor.visit_i128(number),
            Self::Float(number) => visitor.visit_f64(number),
            Self::Text(text) => visitor.visit_str(&text),
            Self::Bytes(bytes) => visitor.visit_bytes(bytes),
            Self::Date(days) => {
                visitor.visit_string(civil(i64::from(days).saturating_mul(MICROS_IN_A_DAY))?.date_naive().to_string())
            }
            Self::Time(micros) => visitor.visit_string(civil(micros)?.time().to_string()),
            Self::LocalTimestamp(micros) => {
                visitor.visit_str(civil(micros)?.to_rfc3339_opts(SecondsFormat::AutoSi, true).trim_end_matches('Z'))
            }
            Self::Instant(micros) => visitor.visit_string(civil(micros)?.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            Self::List(elements) => SeqDeserializer::new(elements).deserialize_any(visitor),
            Self::Map(entries) => MapDeserializer::new(entries).deserialize_any(visitor),
            Self::Unreadable(cause) => Err(Error::custom(cause)),
        }
    }

    delegate! {
        narrow_integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_u8 deserialize_u16 deserialize_u32;
        integer: deserialize_i64 deserialize_u64 deserialize_i128 deserialize_u128;
        float: deserialize_f32 deserialize_f64;
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Text(text) if matches!(&*text, "true" | "1") => visitor.visit_bool(true),
            Self::Text(text) if matches!(&*text, "false" | "0") => visitor.visit_bool(false),
            other => other.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Self::Null = self { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Bytes(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            other => other.deserialize_any(visitor),
        }
    }

    /// A tuple takes a record's fields by position.
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Map(fields) => SeqDeserializer::new(fields.map(|(_, value)| value)).deserialize_any(visitor),
            other => other.deserialize_seq(visitor),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self {
            Self::Text(name) => visitor.visit_enum(name.into_deserializer()),
            Self::Map(entries) => visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(entries))),
            other => other.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any!(char str string bytes byte_buf unit unit_struct map struct identifier);
}

impl IntoDeserializer<'_, Error> for Datum<'_> {
    type Deserializer = Self;

    #[inline]
    fn into_deserializer(self) -> Self {
        self
    }
}
