//! What kind of value a key type holds, for telling that a job's key has changed where no stored key is decoded.

use serde::de::{self, DeserializeOwned, Visitor, value};

/// Such as `text` or `optional integer`. It does not depend on the type's name, nor on an integer's width.
pub(crate) fn outline<K: DeserializeOwned>() -> String {
    K::deserialize(Probe).err().map(|error| error.to_string()).unwrap_or_default()
}

/// Answers every request with an error that says what was requested.
struct Probe;

macro_rules! answer {
    ($($outline:literal: $($method:ident($($unused:ty),*)),*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* _: V) -> Result<V::Value, value::Error> {
            Err(de::Error::custom($outline))
        }
    )*)*};
}

impl<'de> de::Deserializer<'de> for Probe {
    type Error = value::Error;

    answer! {
        "a boolean": deserialize_bool();
        "an integer": deserialize_i8(), deserialize_i16(), deserialize_i32(), deserialize_i64(), deserialize_i128(),
            deserialize_u8(), deserialize_u16(), deserialize_u32(), deserialize_u64(), deserialize_u128();
        "a float": deserialize_f32(), deserialize_f64();
        "text": deserialize_char(), deserialize_str(), deserialize_string(), deserialize_bytes(), deserialize_byte_buf();
        "nothing": deserialize_unit(), deserialize_unit_struct(&'static str);
        "a collection": deserialize_seq(), deserialize_map();
        "an enum": deserialize_enum(&'static str, &'static [&'static str]);
        "any value": deserialize_any(), deserialize_identifier(), deserialize_ignored_any();
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, value::Error> {
        visitor.visit_some(self).map_err(|inner| de::Error::custom(format_args!("{inner} or nothing")))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, value::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, parts: usize, _: V) -> Result<V::Value, value::Error> {
        Err(de::Error::custom(format_args!("{parts} parts")))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        parts: usize,
        visitor: V,
    ) -> Result<V::Value, value::Error> {
        self.deserialize_tuple(parts, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, value::Error> {
        self.deserialize_tuple(fields.len(), visitor)
    }
}
