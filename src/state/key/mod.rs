//! What a key is, whatever Rust type holds it, and which worker owns it.
//!
//! Checkpoints store these hashes and bytes, so they can never change. A key is the sequence of its parts: integers
//! by value whatever their width, text by its bytes, and no names of types or fields.

mod decode;

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use serde::{Serialize, ser};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) use self::decode::decode;

/// Workers own whole groups, so this is also the most workers that a job can have.
pub(crate) const KEY_GROUPS: usize = 256;

#[inline]
pub(crate) fn group(hash: u64) -> u8 {
    (hash >> 56) as u8
}

#[inline]
pub(crate) fn owner(hash: u64, workers: usize) -> usize {
    usize::from(group(hash)) * workers / KEY_GROUPS
}

/// The smallest hash of a group. After the last group it wraps to zero.
pub(crate) fn first_hash(group: usize) -> u64 {
    (group as u64) << 56
}

pub(crate) fn owned_hashes(worker: usize, workers: usize) -> RangeInclusive<u64> {
    let first = |worker: usize| first_hash((worker * KEY_GROUPS).div_ceil(workers));
    first(worker)..=first(worker + 1).wrapping_sub(1)
}

/// The hash for a table in memory, which relies on the top bits that all of a worker's keys have in common.
#[inline]
pub(crate) fn spread(hash: u64) -> u64 {
    hash.wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

#[inline]
pub(crate) fn hash<K: Serialize + ?Sized>(key: &K) -> u64 {
    let mut walk = Walk(Hashing(0));
    // A key that fails part-way still hashes the same each time, and tables compare the keys themselves.
    let _ = key.serialize(&mut walk);
    walk.0.0
}

/// Appends bytes that are equal exactly when the keys are.
#[inline]
pub(crate) fn encode<K: Serialize + ?Sized>(key: &K, out: &mut Vec<u8>) -> Result<(), Unfit> {
    key.serialize(&mut Walk(Encoding(out)))
}

/// Whether the value would encode as `encoded`. It stops at the first difference.
pub(crate) fn encodes_as<V: Serialize>(value: &V, encoded: &[u8]) -> bool {
    let mut walk = Walk(Matching(encoded));
    value.serialize(&mut walk).is_ok() && walk.0.0.is_empty()
}

/// How a `None` encodes.
pub(crate) const NONE: &[u8] = &[Tag::None as u8];

#[derive(Clone, Copy)]
enum Tag {
    None,
    Some,
    Unit,
    Bool,
    Unsigned,
    Negative,
    Wide,
    Float,
    Text,
    Variant,
    Start,
    End,
    Skipped,
}

/// What is done with a key's parts.
trait Parts {
    #[inline]
    fn fixed(&mut self, tag: Tag, bytes: &[u8]) -> Result<(), Unfit> {
        self.raw(&[tag as u8])?;
        self.raw(bytes)
    }

    #[inline]
    fn sized(&mut self, tag: Tag, bytes: &[u8]) -> Result<(), Unfit> {
        match u8::try_from(bytes.len()) {
            Ok(length) if length < u8::MAX => self.raw(&[tag as u8, length])?,
            _ => self.raw(&[tag as u8, u8::MAX]).and_then(|()| self.raw(&(bytes.len() as u64).to_le_bytes()))?,
        }
        self.raw(bytes)
    }

    fn raw(&mut self, bytes: &[u8]) -> Result<(), Unfit>;
}

struct Hashing(u64);

impl Parts for Hashing {
    #[inline(always)]
    fn fixed(&mut self, tag: Tag, bytes: &[u8]) -> Result<(), Unfit> {
        self.0 = self.0.wrapping_add(tag as u64);
        self.raw(bytes)
    }

    #[inline]
    fn sized(&mut self, tag: Tag, bytes: &[u8]) -> Result<(), Unfit> {
        self.fixed(tag, bytes)
    }

    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> Result<(), Unfit> {
        self.0 = xxh3_64_with_seed(bytes, self.0);
        Ok(())
    }
}

struct Encoding<'a>(&'a mut Vec<u8>);

impl Parts for Encoding<'_> {
    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> Result<(), Unfit> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

struct Matching<'a>(&'a [u8]);

impl Parts for Matching<'_> {
    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> Result<(), Unfit> {
        self.0 = self.0.strip_prefix(bytes).ok_or(Unfit(String::new()))?;
        Ok(())
    }
}

/// Why a value could not be walked to its end.
#[derive(Debug)]
pub(crate) struct Unfit(String);

impl Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unfit {}

impl ser::Error for Unfit {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

struct Walk<P>(P);

type Walked = Result<(), Unfit>;

macro_rules! widened {
    ($($method:ident($narrow:ty) => $wide:ident;)*) => {$(
        #[inline]
        fn $method(self, value: $narrow) -> Walked {
            self.$wide(value.into())
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($unused:ty),*);)*) => {$(
        #[inline]
        fn $method(self, $(_: $unused),*) -> Result<Self, Unfit> {
            self.0.fixed(Tag::Start, &[]).map(|()| self)
        }
    )*};
}

impl<P: Parts> ser::Serializer for &mut Walk<P> {
    type Ok = ();
    type Error = Unfit;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    widened! {
        serialize_u8(u8) => serialize_u64;
        serialize_u16(u16) => serialize_u64;
        serialize_u32(u32) => serialize_u64;
        serialize_i8(i8) => serialize_i64;
        serialize_i16(i16) => serialize_i64;
        serialize_i32(i32) => serialize_i64;
        serialize_f32(f32) => serialize_f64;
    }

    compounds! {
        serialize_seq(Option<usize>);
        serialize_tuple(usize);
        serialize_tuple_struct(&'static str, usize);
        serialize_map(Option<usize>);
        serialize_struct(&'static str, usize);
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Walked {
        self.0.fixed(Tag::Bool, &[value.into()])
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Walked {
        self.0.fixed(Tag::Unsigned, &value.to_le_bytes())
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Walked {
        self.0.fixed(if value < 0 { Tag::Negative } else { Tag::Unsigned }, &value.to_le_bytes())
    }

    fn serialize_u128(self, value: u128) -> Walked {
        self.0.fixed(Tag::Wide, &value.to_le_bytes())
    }

    fn serialize_i128(self, value: i128) -> Walked {
        self.0.fixed(Tag::Wide, &value.to_le_bytes())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Walked {
        // Adding zero makes the two zeros one, as `==` has it.
        self.0.fixed(Tag::Float, &(value + 0.0).to_le_bytes())
    }

    fn serialize_char(self, value: char) -> Walked {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Walked {
        self.serialize_bytes(value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Walked {
        self.0.sized(Tag::Text, value)
    }

    #[inline]
    fn serialize_none(self) -> Walked {
        self.0.fixed(Tag::None, &[])
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Walked {
        self.0.fixed(Tag::Some, &[]).and_then(|()| value.serialize(self))
    }

    #[inline]
    fn serialize_unit(self) -> Walked {
        self.0.fixed(Tag::Unit, &[])
    }

    fn serialize_unit_struct(self, _: &'static str) -> Walked {
        self.serialize_unit()
    }

    /// By name, so that variants can be added anywhere.
    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Walked {
        self.0.sized(Tag::Variant, variant.as_bytes())
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Walked {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Walked {
        self.0.sized(Tag::Variant, variant.as_bytes()).and_then(|()| value.serialize(self))
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<Self, Unfit> {
        self.0.sized(Tag::Variant, variant.as_bytes()).and_then(|()| self.serialize_tuple(len))
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<Self, Unfit> {
        self.serialize_tuple_variant(name, index, variant, len)
    }
}

macro_rules! members {
    ($($kind:ident { $($method:ident($($name:ty)?);)* } $(skips by $skip:ident)?;)*) => {$(
        impl<P: Parts> ser::$kind for &mut Walk<P> {
            type Ok = ();
            type Error = Unfit;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Walked {
                value.serialize(&mut **self)
            })*

            $(fn $skip(&mut self, _: &'static str) -> Walked {
                self.0.fixed(Tag::Skipped, &[])
            })?

            #[inline]
            fn end(self) -> Walked {
                self.0.fixed(Tag::End, &[])
            }
        }
    )*};
}

members! {
    SerializeSeq { serialize_element(); };
    SerializeTuple { serialize_element(); };
    SerializeTupleStruct { serialize_field(); };
    SerializeTupleVariant { serialize_field(); };
    SerializeMap { serialize_key(); serialize_value(); };
    SerializeStruct { serialize_field(&'static str); } skips by skip_field;
    SerializeStructVariant { serialize_field(&'static str); } skips by skip_field;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(key: &impl Serialize) -> Vec<u8> {
        let mut out = Vec::new();
        encode(key, &mut out).unwrap();
        out
    }

    #[test]
    fn stored_hashes_and_bytes_never_change() {
        let hashes = [hash(&7_u64), hash("seven"), hash(&(Some(-7), "x", 0.5))];
        assert_eq!(hashes, [0x0C40_2575_F40E_6E26, 0x8061_CC0E_31C4_FB22, 0x8F7D_5604_7C86_250A]);
        assert_eq!(bytes(&(Some(7_u8), "ab")), [10, 1, 4, 7, 0, 0, 0, 0, 0, 0, 0, 8, 2, b'a', b'b', 11]);
    }

    #[test]
    fn a_key_is_its_value_and_not_its_type() {
        assert_eq!(hash(&7_u8), hash(&7_i64));
        assert_eq!(hash("seven"), hash(&String::from("seven")));
        assert_ne!(bytes(&("ab", "c")), bytes(&("a", "bc")));
        assert_ne!(bytes(&-1_i64), bytes(&u64::MAX));
        assert_ne!(bytes(&Some(None::<u8>)), bytes(&None::<u8>));
        assert!(encodes_as(&vec![1, 2], &bytes(&vec![1, 2])) && !encodes_as(&vec![1], &bytes(&vec![1, 2])));
    }

    #[test]
    fn workers_restore_exactly_the_hashes_that_they_own() {
        for workers in 1..=KEY_GROUPS {
            for worker in 0..workers {
                let owned = owned_hashes(worker, workers);
                assert_eq!([owner(*owned.start(), workers), owner(*owned.end(), workers)], [worker; 2]);
                assert!(owned.end().checked_add(1).is_none_or(|next| owner(next, workers) == worker + 1));
            }
            assert_eq!(*owned_hashes(workers - 1, workers).end(), u64::MAX);
        }
    }
}
