//! Serde values, written.

use serde::ser::{self, Serialize, Serializer};

use super::{Error, Result, Writer, tag};

const MAX_NAMES: usize = (u8::MAX - tag::FIRST_NAME) as usize + 1;

impl Writer {
    #[inline]
    fn tagged(&mut self, tag: u8, content: &[u8]) -> Result<()> {
        self.bytes.push(tag);
        self.bytes.extend_from_slice(content);
        Ok(())
    }

    #[inline]
    fn sized(&mut self, tag: u8, content: &[u8]) -> Result<()> {
        self.bytes.push(tag);
        self.bytes(content);
        Ok(())
    }

    #[inline]
    fn name(&mut self, name: &'static str) -> Result<()> {
        match self.names.iter().position(|&known| std::ptr::eq(known, name)) {
            Some(nth) => self.tagged(tag::FIRST_NAME + nth as u8, &[]),
            None if self.names.len() == MAX_NAMES => self.sized(tag::TEXT, name.as_bytes()),
            None => {
                self.names.push(name);
                self.sized(tag::NEW_NAME, name.as_bytes())
            }
        }
    }

    #[inline]
    fn open(&mut self, variant: Option<&'static str>, tag: u8) -> Result<Compound<'_>> {
        if let Some(variant) = variant {
            self.bytes.push(tag::MAP);
            self.name(variant)?;
        }
        self.bytes.push(tag);
        Ok(Compound { out: self, in_variant: variant.is_some() })
    }
}

macro_rules! widen {
    ($($method:ident($narrow:ty) => $wide:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $narrow) -> Result<()> {
            self.$wide(value.into())
        }
    )*};
}

impl<'a> Serializer for &'a mut Writer {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    widen! {
        serialize_u8(u8) => serialize_u64,
        serialize_u16(u16) => serialize_u64,
        serialize_u32(u32) => serialize_u64,
        serialize_i8(i8) => serialize_i64,
        serialize_i16(i16) => serialize_i64,
        serialize_i32(i32) => serialize_i64,
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Result<()> {
        if value >= 1 << 35 {
            return self.tagged(tag::U64, &value.to_le_bytes());
        }
        self.bytes.push(tag::NATURAL);
        self.number(value);
        Ok(())
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Result<()> {
        if let Ok(natural) = u64::try_from(value) {
            return self.serialize_u64(natural);
        }
        self.bytes.push(tag::NEGATIVE);
        self.number(!value as u64);
        Ok(())
    }

    fn serialize_u128(self, value: u128) -> Result<()> {
        self.tagged(tag::U128, &value.to_le_bytes())
    }

    fn serialize_i128(self, value: i128) -> Result<()> {
        self.tagged(tag::I128, &value.to_le_bytes())
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Result<()> {
        self.tagged(tag::F32, &value.to_le_bytes())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result<()> {
        self.tagged(tag::F64, &value.to_le_bytes())
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<()> {
        self.tagged(if value { tag::TRUE } else { tag::FALSE }, &[])
    }

    fn serialize_char(self, value: char) -> Result<()> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<()> {
        self.sized(tag::TEXT, value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result<()> {
        self.sized(tag::BYTES, value)
    }

    #[inline]
    fn serialize_none(self) -> Result<()> {
        self.tagged(tag::NONE, &[])
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        self.bytes.push(tag::SOME);
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Result<()> {
        self.tagged(tag::UNIT, &[])
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Result<()> {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<()> {
        self.name(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<()> {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<()> {
        let mut map = self.open(None, tag::MAP)?;
        ser::SerializeStruct::serialize_field(&mut map, variant, value)?;
        map.close()
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'a>> {
        self.open(None, tag::LIST)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Compound<'a>> {
        self.open(None, tag::LIST)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Compound<'a>> {
        self.open(None, tag::LIST)
    }

    #[inline]
    fn serialize_tuple_variant(self, _: &'static str, _: u32, variant: &'static str, _: usize) -> Result<Compound<'a>> {
        self.open(Some(variant), tag::LIST)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'a>> {
        self.open(None, tag::MAP)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Compound<'a>> {
        self.open(None, tag::MAP)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'a>> {
        self.open(Some(variant), tag::MAP)
    }
}

/// A list or map being written.
pub struct Compound<'a> {
    out: &'a mut Writer,
    in_variant: bool,
}

impl Compound<'_> {
    #[inline]
    fn close(self) -> Result<()> {
        self.out.tagged(tag::END, if self.in_variant { &[tag::END] } else { &[] })
    }
}

macro_rules! compound {
    ($($kind:ident { $($method:ident($($name:ident)?)),* })*) => {$(
        impl ser::$kind for Compound<'_> {
            type Ok = ();
            type Error = Error;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<()> {
                $(self.out.name($name)?;)?
                value.serialize(&mut *self.out)
            })*

            #[inline]
            fn end(self) -> Result<()> {
                self.close()
            }
        }
    )*};
}

compound! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}
