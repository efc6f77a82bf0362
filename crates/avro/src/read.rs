//! From a message's bytes to its values.

use std::sync::Arc;

use apache_avro::error::Details;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::{BigDecimal, Schema};
use sluiceway_connector::Cause;
use sluiceway_formats::Datum;

use crate::schema::Schemas;

/// Beyond this, spelling a decimal out would take more memory than its message deserves.
pub(crate) const MAX_SCALE: usize = 1000;

/// A message that has been [read](crate::Avro::read).
pub struct Parsed {
    value: Value,
    schemas: Arc<Schemas>,
}

impl Parsed {
    pub(crate) fn new(schemas: Arc<Schemas>, mut bytes: &[u8]) -> Result<Self, Cause> {
        let reader =
            GenericDatumReader::builder(&schemas.root).resolved_writer_schemata(schemas.resolved()?).build()?;
        let value = reader.read_value(&mut bytes).map_err(|cause| match cause.details() {
            Details::DecodeRecursionLimit { maximum } => format!("it is nested over {maximum} levels deep"),
            _ => format!("it does not fit its schema: {cause}"),
        })?;
        if !bytes.is_empty() {
            return Err(format!("it does not fit its schema: {} bytes are left over", bytes.len()).into());
        }
        Ok(Self { value, schemas })
    }

    /// Its value.
    pub fn datum(&self) -> Datum<'_> {
        self.part(&self.value, &self.schemas.root)
    }

    fn part<'a>(&'a self, value: &'a Value, schema: &'a Schema) -> Datum<'a> {
        match (value, self.schemas.follow(schema)) {
            (Value::Null, _) => Datum::Null,
            (&Value::Boolean(truth), _) => Datum::Bool(truth),
            (&Value::Int(number), _) => Datum::Int(number.into()),
            (&Value::Long(number), _) => Datum::Int(number.into()),
            (&Value::Float(number), _) => Datum::Float(number.into()),
            (&Value::Double(number), _) => Datum::Float(number),
            (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) => Datum::Bytes(bytes),
            (Value::String(text) | Value::Enum(_, text), _) => text.as_str().into(),
            (Value::Uuid(id), _) => Datum::Text(id.to_string().into()),
            (Value::BigDecimal(number), _) => Datum::Text(number.to_string().into()),
            (Value::Decimal(digits), Schema::Decimal(decimal)) if decimal.scale <= MAX_SCALE => {
                Datum::Text(BigDecimal::new(digits.clone().into(), decimal.scale as i64).to_plain_string().into())
            }
            (&Value::Date(days), _) => Datum::Date(days),
            (&Value::TimeMillis(millis), _) => Datum::Time(i64::from(millis) * 1000),
            (&Value::TimeMicros(micros), _) => Datum::Time(micros),
            (&Value::TimestampMillis(millis), _) => Datum::Instant(millis.saturating_mul(1000)),
            (&Value::TimestampMicros(micros), _) => Datum::Instant(micros),
            (&Value::TimestampNanos(nanos), _) => Datum::Instant(nanos.div_euclid(1000)),
            (&Value::LocalTimestampMillis(millis), _) => Datum::LocalTimestamp(millis.saturating_mul(1000)),
            (&Value::LocalTimestampMicros(micros), _) => Datum::LocalTimestamp(micros),
            (&Value::LocalTimestampNanos(nanos), _) => Datum::LocalTimestamp(nanos.div_euclid(1000)),
            (Value::Union(branch, value), Schema::Union(union)) => {
                self.part(value, &union.variants()[*branch as usize])
            }
            (Value::Array(elements), Schema::Array(array)) => {
                Datum::List(Box::new(elements.iter().map(|element| self.part(element, &array.items))))
            }
            (Value::Map(entries), Schema::Map(map)) => {
                // The parser's own order differs from run to run.
                let mut entries = Vec::from_iter(entries);
                entries.sort_unstable_by_key(|(key, _)| *key);
                Datum::record(entries.into_iter().map(|(key, value)| (&**key, self.part(value, &map.types))))
            }
            (Value::Record(values), Schema::Record(record)) => Datum::record(
                values
                    .iter()
                    .zip(&record.fields)
                    .map(|((name, value), field)| (&**name, self.part(value, &field.schema))),
            ),
            _ => Datum::Unreadable("its type is not supported".to_owned()),
        }
    }
}
