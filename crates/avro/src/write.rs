//! From values to a message's bytes.
//!
//! `apache-avro` would write a map in another order on each run, and the same record must give the same bytes.

use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, RecordSchema, SchemaKind, UnionSchema, UuidSchema};
use apache_avro::{BigDecimal, Schema};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use serde::Deserialize;
use sluiceway_formats::Datum;

use crate::read::MAX_SCALE;
use crate::schema::Schemas;

type Result<T = ()> = std::result::Result<T, String>;

pub(crate) struct Writer<'a> {
    pub(crate) schemas: &'a Schemas,
    pub(crate) out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    pub(crate) fn value(&mut self, datum: Datum<'_>, schema: &Schema) -> Result {
        let schema = self.schemas.follow(schema);
        match (schema, datum) {
            (Schema::Union(union), datum) => return self.union(datum, union),
            (Schema::Null, Datum::Null) => {}
            (_, Datum::Null) => return Err("the schema does not allow null".to_owned()),
            (Schema::Boolean, datum) => self.out.push(take::<bool>(datum)?.into()),
            (Schema::Int, datum) => self.number(take::<i32>(datum)?.into()),
            (Schema::Long, datum) => self.number(take(datum)?),
            (Schema::Float, datum) => self.out.extend(take::<f32>(datum)?.to_le_bytes()),
            (Schema::Double, datum) => self.out.extend(take::<f64>(datum)?.to_le_bytes()),
            (Schema::String | Schema::Uuid(UuidSchema::String), datum) => self.sized(take::<String>(datum)?.as_bytes()),
            (Schema::Bytes, datum) => self.sized(&bytes(datum)?),
            (Schema::Fixed(fixed), datum) => match bytes(datum)? {
                bytes if bytes.len() == fixed.size => self.out.extend(bytes),
                bytes => return Err(format!("it has {} bytes, and the schema takes {}", bytes.len(), fixed.size)),
            },
            (Schema::Enum(symbols), Datum::Text(text)) => {
                let position = symbols.symbols.iter().position(|symbol| *symbol == text);
                self.number(position.ok_or("it is not one of the schema's symbols")? as i64);
            }
            (Schema::Decimal(decimal), datum) => return self.decimal(datum, decimal),
            (Schema::Date, Datum::Int(days)) => self.number(take::<i32>(Datum::Int(days))?.into()),
            (Schema::Date, datum) => self.number(micros(datum)?.div_euclid(86_400_000_000)),
            (Schema::TimeMillis | Schema::TimestampMillis | Schema::LocalTimestampMillis, datum) => {
                self.number(micros(datum)?.div_euclid(1000));
            }
            (Schema::TimeMicros | Schema::TimestampMicros | Schema::LocalTimestampMicros, datum) => {
                self.number(micros(datum)?);
            }
            (Schema::TimestampNanos | Schema::LocalTimestampNanos, datum) => {
                self.number(micros(datum)?.checked_mul(1000).ok_or("the time is out of range")?);
            }
            (Schema::Array(array), Datum::List(elements)) => {
                return self.block(elements.collect(), |this, element| this.value(element, &array.items));
            }
            (Schema::Map(map), Datum::Map(entries)) => {
                return self.block(entries.collect(), |this, (key, value)| {
                    this.value(key, &Schema::String).and_then(|()| this.value(value, &map.types))
                });
            }
            (Schema::Record(record), Datum::Map(fields)) => return self.record(fields.collect(), record),
            _ => return Err(format!("it cannot be written as the schema's {:?}", SchemaKind::from(schema))),
        }
        Ok(())
    }

    /// Takes the first branch of the value's own kind, or else the first that is not null.
    fn union(&mut self, datum: Datum<'_>, union: &UnionSchema) -> Result {
        let branches = union.variants();
        let has_double = branches.iter().any(|branch| matches!(branch, Schema::Double));
        let is_alike = |branch: &Schema| match (&datum, self.schemas.follow(branch)) {
            (Datum::Int(number), Schema::Int) => i32::try_from(*number).is_ok(),
            (Datum::Null, Schema::Null) | (Datum::Bool(_), Schema::Boolean) | (Datum::Int(_), Schema::Long) => true,
            (Datum::Float(number), Schema::Float) => f64::from(*number as f32) == *number || !has_double,
            (Datum::Float(_), Schema::Double) | (Datum::Text(_), Schema::String) => true,
            (Datum::Date(_), Schema::Date) | (Datum::Time(_), Schema::TimeMillis | Schema::TimeMicros) => true,
            (Datum::LocalTimestamp(_) | Datum::Instant(_), time) => {
                use Schema::*;
                matches!(time, TimestampMillis | TimestampMicros | TimestampNanos)
                    || matches!(time, LocalTimestampMillis | LocalTimestampMicros | LocalTimestampNanos)
            }
            (Datum::Bytes(_), Schema::Bytes) | (Datum::List(_), Schema::Array(_)) => true,
            (Datum::Map(_), Schema::Map(_) | Schema::Record(_)) => true,
            _ => false,
        };
        let branch = branches.iter().position(is_alike).or(branches.iter().position(|it| !matches!(it, Schema::Null)));
        let branch = branch.ok_or("the schema allows only null")?;
        self.number(branch as i64);
        self.value(datum, &branches[branch])
    }

    fn record(&mut self, mut given: Vec<(Datum<'_>, Datum<'_>)>, record: &RecordSchema) -> Result {
        given.reverse();
        for field in &record.fields {
            let position = given.iter().rposition(|(name, _)| matches!(name, Datum::Text(name) if *name == field.name));
            let written = match position {
                Some(position) => self.value(given.remove(position).1, &field.schema),
                None => self.value(field.default.as_ref().map_or(Datum::Null, Datum::from), &field.schema),
            };
            written.map_err(|cause| format!("field `{}`: {cause}", field.name))?;
        }
        given.pop().map_or(Ok(()), |(name, _)| Err(format!("the schema has no field `{}`", take::<String>(name)?)))
    }

    fn decimal(&mut self, datum: Datum<'_>, schema: &DecimalSchema) -> Result {
        let text = match datum {
            Datum::Int(number) => number.to_string(),
            Datum::Float(number) => number.to_string(),
            other => take(other)?,
        };
        let (precision, scale) = (schema.precision.get(), schema.scale);
        let unfit = || format!("it is not a decimal of {precision} digits, {scale} of them after the point");
        let is_modest = |number: &BigDecimal| number.fractional_digit_count().unsigned_abs() <= MAX_SCALE as u64;
        let number = text.parse().ok().filter(|number| is_modest(number) && scale <= MAX_SCALE).ok_or_else(unfit)?;
        let scaled = number.with_scale(scale as i64);
        if scaled != number || scaled.digits() > precision as u64 {
            return Err(unfit());
        }
        let digits = scaled.into_bigint_and_exponent().0.to_signed_bytes_be();
        match &schema.inner {
            InnerDecimalSchema::Bytes => self.sized(&digits),
            InnerDecimalSchema::Fixed(fixed) => {
                let padding = fixed.size.checked_sub(digits.len()).ok_or_else(unfit)?;
                self.out.extend(std::iter::repeat_n(if digits[0] < 0x80 { 0 } else { 0xFF }, padding).chain(digits));
            }
        }
        Ok(())
    }

    fn block<T>(&mut self, items: Vec<T>, write: impl Fn(&mut Self, T) -> Result) -> Result {
        if !items.is_empty() {
            self.number(items.len() as i64);
        }
        items.into_iter().try_for_each(|item| write(self, item)).map(|()| self.number(0))
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as i64);
        self.out.extend_from_slice(bytes);
    }

    /// Zigzag, and then seven bits at a time.
    fn number(&mut self, number: i64) {
        let mut rest = ((number << 1) ^ (number >> 63)) as u64;
        while rest >= 0x80 {
            self.out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.out.push(rest as u8);
    }
}

fn take<'de, T: Deserialize<'de>>(datum: Datum<'_>) -> Result<T> {
    T::deserialize(datum).map_err(|cause| cause.to_string())
}

fn bytes(datum: Datum<'_>) -> Result<Vec<u8>> {
    if let Datum::Text(text) = datum { Ok(text.into_owned().into_bytes()) } else { take(datum) }
}

/// Of a time, of its ISO 8601 text, or of a number of milliseconds.
fn micros(datum: Datum<'_>) -> Result<i64> {
    let parse = |text: &str| {
        let instant = DateTime::parse_from_rfc3339(text).map(|instant| instant.naive_utc());
        let local = instant.or_else(|_| text.parse()).or_else(|_| text.parse::<NaiveDate>().map(NaiveDateTime::from));
        local.or_else(|_| text.parse::<NaiveTime>().map(|time| NaiveDate::default().and_time(time))).ok()
    };
    let micros = match datum {
        Datum::Time(micros) | Datum::LocalTimestamp(micros) | Datum::Instant(micros) => Some(micros),
        Datum::Text(text) => parse(&text).map(|time| time.and_utc().timestamp_micros()),
        other => take::<i64>(other)?.checked_mul(1000),
    };
    micros.ok_or_else(|| "it is not a valid time".to_owned())
}
