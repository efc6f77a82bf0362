//! From the parser's tokens straight to a row's bytes. As in Flink, text and numbers convert into each other.

use std::fmt::{self, Display};
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use smallvec::{SmallVec, smallvec};
use sonic_rs::{JsonValueTrait, LazyValue};

use crate::formats::utf8;
use crate::types::Type;
use crate::value::time::Zone;
use crate::value::{Fault, Row, Value, nest, short, text};

#[derive(Clone, Copy, Default)]
pub(super) struct Rules {
    /// Whether a value that does not fit its type is null.
    pub(super) lenient: bool,
    pub(super) requires_fields: bool,
    /// Whether the values are of a format that has decimals, times and bytes of its own, and not of JSON.
    pub(super) has_types: bool,
    /// Whether a number for a column of text is copied as it stands. That is slower, so it is for a second try.
    pub(super) copies_numbers: bool,
}

pub(super) struct Reader<'a> {
    pub(super) rules: Rules,
    pub(super) out: &'a mut Vec<u8>,
    /// The first value that did not fit. The parser's errors are left to mean bad syntax.
    pub(super) fault: &'a mut Option<Fault>,
}

impl Reader<'_> {
    #[inline]
    fn field<'b>(&'b mut self, name: &'b str, ty: &'b Type) -> Field<'b> {
        Field { reader: Reader { rules: self.rules, out: self.out, fault: self.fault }, name, ty }
    }

    fn nested<T>(&mut self, fill: impl FnOnce(Reader<'_>) -> T) -> T {
        nest(self.out, |out| fill(Reader { rules: self.rules, out, fault: self.fault }))
    }

    #[cold]
    fn refuse(&mut self, name: &str, fault: &str) {
        if !self.rules.lenient {
            self.fault.get_or_insert_with(|| format!("field `{name}`: {fault}"));
        }
    }
}

/// An object, as the values of the wanted columns.
pub(super) struct Object<'a> {
    pub(super) reader: Reader<'a>,
    pub(super) columns: &'a [(String, Type)],
    /// All are wanted if it is empty.
    pub(super) wanted: &'a [bool],
}

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let Self { mut reader, columns, wanted } = self;
        let is_wanted = |column: &usize| wanted.get(*column).is_none_or(|&wanted| wanted);
        // Values are written as they come, and put in order afterwards if need be.
        let mut places: SmallVec<[Range<u32>; 16]> = smallvec![0..0; columns.len()];
        let (start, mut guess) = (reader.out.len(), 0);
        while let Some(found) =
            members.next_key_seed(Name { columns, guess, vacancies: reader.rules.has_types.then_some(&places) })?
        {
            guess = found.map_or(guess, |column| column + 1);
            let Some(column) = found.filter(is_wanted) else {
                members.next_value::<IgnoredAny>()?;
                continue;
            };
            let before = reader.out.len() - start;
            members.next_value_seed(reader.field(&columns[column].0, &columns[column].1))?;
            places[column] = before as u32..(reader.out.len() - start) as u32;
        }
        let places = || places.iter().enumerate().filter(|(column, _)| is_wanted(column));
        let end = places().try_fold(0, |end, (_, place)| (place.start == end && place.end > end).then_some(place.end));
        if end.is_some_and(|end| start + end as usize == reader.out.len()) {
            return Ok(());
        }
        let unordered = Row::new(&reader.out[start..]);
        reader.out.truncate(start);
        for (column, place) in places() {
            match &unordered.bytes()[place.start as usize..place.end as usize] {
                [] if reader.rules.requires_fields => {
                    reader.refuse(&columns[column].0, "it is missing");
                    Value::Null.write(reader.out);
                }
                [] => Value::Null.write(reader.out),
                value => short::append(value, reader.out),
            }
        }
        Ok(())
    }
}

/// A member's name, as the position of its column.
struct Name<'a> {
    columns: &'a [(String, Type)],
    guess: usize,
    /// A column with no value yet may be named in another case, as Hive writes every name in lower case.
    vacancies: Option<&'a [Range<u32>]>,
}

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = Option<usize>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    #[inline]
    fn visit_str<E: Error>(self, name: &str) -> Result<Self::Value, E> {
        let is_it = |column: &(String, Type)| short::same(column.0.as_bytes(), name.as_bytes());
        Ok(if self.columns.get(self.guess).is_some_and(is_it) {
            Some(self.guess)
        } else {
            self.columns.iter().position(is_it).or_else(|| {
                let mut columns = self.columns.iter().zip(self.vacancies?);
                columns.position(|((own, _), place)| place.is_empty() && own.eq_ignore_ascii_case(name))
            })
        })
    }
}

/// Any value, as exactly one of this type.
struct Field<'a> {
    reader: Reader<'a>,
    name: &'a str,
    ty: &'a Type,
}

impl Field<'_> {
    #[inline(always)]
    fn put<E>(mut self, value: Result<Value<'_>, Fault>) -> Result<(), E> {
        value.inspect_err(|fault| self.reader.refuse(self.name, fault)).unwrap_or(Value::Null).write(self.reader.out);
        Ok(())
    }

    fn put_text<E>(self, text: &str) -> Result<(), E> {
        let value = text::parse(text, self.ty, Zone::UTC);
        self.put(value)
    }

    #[cold]
    fn copy<'de, D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match LazyValue::deserialize(deserializer)? {
            raw if raw.is_number() => self.put_text(raw.as_raw_str()),
            raw => sonic_rs::Deserializer::from_str(raw.as_raw_str()).deserialize_any(self).map_err(Error::custom),
        }
    }

    /// An array or object, for a column that is neither.
    fn put_json<E>(self, json: &[u8]) -> Result<(), E> {
        let value = if *self.ty == Type::Text {
            Ok(Value::Bytes(json))
        } else {
            Err(text::unfit(Value::Bytes(json).text(), self.ty))
        };
        self.put(value)
    }
}

impl<'de> DeserializeSeed<'de> for Field<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match (self.ty, self.reader.rules.has_types) {
            (Type::Integer(64), true) => deserializer.deserialize_i64(self),
            (Type::Integer(_), true) => deserializer.deserialize_i32(self),
            // Its digits must not pass through a double.
            (Type::Decimal(..), false) => match LazyValue::deserialize(deserializer)? {
                raw if raw.is_null() => self.visit_unit(),
                raw => self.put_text(raw.as_str().unwrap_or(raw.as_raw_str())),
            },
            (Type::Text, _) if self.reader.rules.copies_numbers => self.copy(deserializer),
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Field<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ty.fmt(f)
    }

    #[inline]
    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.put(Ok(Value::Null))
    }

    #[inline]
    fn visit_bool<E: Error>(self, truth: bool) -> Result<(), E> {
        self.put_text(if truth { "true" } else { "false" })
    }

    #[inline(always)]
    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        match *self.ty {
            Type::Integer(bits) if text::wrap(number, bits) == number => self.put(Ok(Value::Int(number))),
            Type::Double => self.put(Ok(Value::Float(number as f64))),
            _ => self.put_text(itoa::Buffer::new().format(number)),
        }
    }

    #[inline(always)]
    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        match i64::try_from(number) {
            Ok(number) => self.visit_i64(number),
            Err(_) => self.put_text(itoa::Buffer::new().format(number)),
        }
    }

    #[inline]
    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        match self.ty {
            Type::Double => self.put(Ok(Value::Float(number))),
            Type::Text if !self.reader.rules.has_types => Err(E::custom("the number's own digits are needed")),
            // Beyond this a double may have lost digits.
            Type::Integer(_) if number.abs() < (1_u64 << 53) as f64 => self.visit_i64(number as i64),
            _ => {
                let mut digits = Vec::new();
                text::write(Value::Float(number), &Type::Double, Zone::UTC, &mut digits);
                self.put_text(Value::Bytes(&digits).text())
            }
        }
    }

    #[inline]
    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        match self.ty {
            Type::Text => self.put(Ok(Value::of_text(text))),
            Type::Bytes if self.reader.rules.has_types => self.put_text(text),
            // Flink stores a local time as the instant at which it is that time in UTC.
            Type::Timestamp(_) | Type::Date if self.reader.rules.has_types => self.put_text(text.trim_end_matches('Z')),
            Type::Bytes => {
                self.put(BASE64_STANDARD.decode(text).as_deref().map(Value::Bytes).map_err(ToString::to_string))
            }
            _ => self.put_text(text),
        }
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<(), E> {
        match utf8(bytes) {
            _ if *self.ty == Type::Bytes => self.put(Ok(Value::Bytes(bytes))),
            Ok(text) => self.put_text(text),
            Err(fault) => self.put(Err(fault)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let Type::Array(ty) = self.ty else {
            let mut json = Vec::new();
            return Compact(&mut json).visit_seq(elements).and_then(|()| self.put_json(&json));
        };
        self.reader.nested(|mut reader| {
            while elements.next_element_seed(reader.field(self.name, ty))?.is_some() {}
            Ok(())
        })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        match self.ty {
            Type::Row(columns) => {
                self.reader.nested(|reader| Object { reader, columns, wanted: &[] }.visit_map(members))
            }
            Type::Map(key, value) => self.reader.nested(|mut reader| {
                while members.next_key_seed(Key(reader.field(self.name, key)))?.is_some() {
                    members.next_value_seed(reader.field(self.name, value))?;
                }
                Ok(())
            }),
            _ => {
                let mut json = Vec::new();
                Compact(&mut json).visit_map(members).and_then(|()| self.put_json(&json))
            }
        }
    }
}

/// A member's name, as a map's key.
struct Key<V>(V);

impl<'de, V: Visitor<'de>> DeserializeSeed<'de> for Key<V> {
    type Value = V::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        deserializer.deserialize_str(self.0)
    }
}

/// Any value, as JSON with no spaces.
struct Compact<'a>(&'a mut Vec<u8>);

impl Compact<'_> {
    fn put<E: Error>(self, value: impl serde::Serialize) -> Result<(), E> {
        serde_json::to_writer(self.0, &value).map_err(E::custom)
    }

    /// Puts the closing bracket in place of the last comma.
    fn close<E>(self, bracket: u8) -> Result<(), E> {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Compact<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident($ty:ty)),*) => {$(
        fn $method<E: Error>(self, value: $ty) -> Result<(), E> {
            self.put(value)
        }
    )*};
}

impl<'de> Visitor<'de> for Compact<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.put(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while elements.next_element_seed(Compact(self.0))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']')
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.0.push(b'{');
        while members.next_key_seed(Key(Compact(self.0)))?.is_some() {
            self.0.push(b':');
            members.next_value_seed(Compact(self.0))?;
            self.0.push(b',');
        }
        self.close(b'}')
    }
}
