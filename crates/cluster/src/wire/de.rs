//! Serde values, read.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Error, Reader, Result, tag};

impl<'de> Reader<'de> {
    /// Takes the next tag if it is this one.
    #[inline]
    fn skip(&mut self, tag: u8) -> bool {
        self.rest.strip_prefix(&[tag]).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    fn close<T>(&mut self, value: T) -> Result<T> {
        if self.skip(tag::END) { Ok(value) } else { Err(Error::new("its type reads fewer elements than it writes")) }
    }

    /// The text or name that starts with `tag`.
    #[inline]
    fn text(&mut self, tag: u8) -> Result<&'de str> {
        match tag {
            tag::FIRST_NAME.. => {
                let name = self.names.get(usize::from(tag - tag::FIRST_NAME));
                name.copied().ok_or_else(|| Error::new("it refers to an unknown name"))
            }
            tag::TEXT | tag::NEW_NAME => {
                let text = str::from_utf8(self.bytes()?).map_err(Error::new)?;
                if tag == tag::NEW_NAME {
                    self.names.push(text);
                }
                Ok(text)
            }
            _ => Err(Error::new("its type reads something other than it writes")),
        }
    }

    #[inline]
    fn element<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.rest.first() == Some(&tag::END) { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let [tag] = self.array()?;
        match tag {
            tag::UNIT => visitor.visit_unit(),
            tag::NONE => visitor.visit_none(),
            tag::SOME => visitor.visit_some(self),
            tag::FALSE | tag::TRUE => visitor.visit_bool(tag == tag::TRUE),
            tag::NATURAL => visitor.visit_u64(self.number()?),
            tag::NEGATIVE => visitor.visit_i64(!self.number()? as i64),
            tag::U64 => visitor.visit_u64(u64::from_le_bytes(self.array()?)),
            tag::U128 => visitor.visit_u128(u128::from_le_bytes(self.array()?)),
            tag::I128 => visitor.visit_i128(i128::from_le_bytes(self.array()?)),
            tag::F32 => visitor.visit_f32(f32::from_le_bytes(self.array()?)),
            tag::F64 => visitor.visit_f64(f64::from_le_bytes(self.array()?)),
            tag::BYTES => visitor.visit_borrowed_bytes(self.bytes()?),
            tag::LIST => visitor.visit_seq(&mut *self).and_then(|list| self.close(list)),
            tag::MAP => visitor.visit_map(&mut *self).and_then(|map| self.close(map)),
            _ => visitor.visit_borrowed_str(self.text(tag)?),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        // A `serialize_with` function may leave the `Some` out, as JSON lets it.
        if self.skip(tag::NONE) || self.skip(tag::UNIT) {
            return visitor.visit_none();
        }
        self.skip(tag::SOME);
        visitor.visit_some(self)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        // Its `RawValue` asks for a newtype, but writes and reads a struct.
        if name.starts_with("$serde_json") { self.deserialize_any(visitor) } else { visitor.visit_newtype_struct(self) }
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        match self.array()? {
            [tag::MAP] => visitor.visit_enum(MapAccessDeserializer::new(&mut *self)).and_then(|it| self.close(it)),
            [tag] => visitor.visit_enum(BorrowedStrDeserializer::new(self.text(tag)?)),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

impl<'de> SeqAccess<'de> for Reader<'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.element(seed)
    }
}

impl<'de> MapAccess<'de> for Reader<'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.element(seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }
}
