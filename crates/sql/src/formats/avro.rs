//! `avro-confluent`, and `avro` for messages that do not name their schema.

use serde_json::json;
use sluiceway::avro::{Avro, Registry};
use sluiceway::connector::Cause;
use sluiceway::formats::Datum;

use super::json::read_datum;
use super::{Codec, Columns, Subject};
use crate::connectors::Options;
use crate::types::Type;
use crate::value::{Op, Row, Value, decimal};
use crate::{Error, Result};

pub(super) struct Records {
    avro: Avro,
    columns: Columns,
}

impl Records {
    pub(super) fn framed(options: &Options, columns: Columns, subject: &Subject) -> Result<Self> {
        let name = options.get("subject").or(options.get("schema-registry.subject")).unwrap_or(&subject.name);
        let schema = options.get("schema").map_or_else(|| schema(&columns, subject), |given| Ok(given.to_owned()))?;
        let avro = Avro::framed_with(registry(options)?, name, &schema);
        Ok(Self { avro: avro.map_err(|error| options.fault("schema", Error::new(error)))?, columns })
    }

    pub(super) fn bare(options: &Options, columns: Columns, subject: &Subject) -> Result<Self> {
        options.choice("encoding", &[("binary", ())])?;
        options.accept(&["timestamp_mapping.legacy"]);
        Ok(Self { avro: Avro::bare(&schema(&columns, subject)?).map_err(Error::new)?, columns })
    }
}

fn registry(options: &Options) -> Result<Registry> {
    let url = options.get("schema-registry.url").map_or_else(|| options.require("url"), Ok)?;
    let mut registry = Registry::new(url).map_err(|error| options.fault("url", Error::new(error)))?;
    options.choice("basic-auth.credentials-source", &[("USER_INFO", ()), ("URL", ())])?;
    options.choice("bearer-auth.credentials-source", &[("STATIC_TOKEN", ())])?;
    options.choice("properties.ssl.truststore.type", &[("PEM", ())])?;
    let split = |login: &str| login.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()));
    if let Some((user, password)) = options.parsed("basic-auth.user-info", "USER:PASSWORD", split)? {
        registry = registry.login(&user, &password);
    }
    registry = options.get("bearer-auth.token").into_iter().fold(registry, Registry::token);
    let key = "ssl.truststore.location";
    options.get(key).into_iter().try_fold(registry, Registry::ca).map_err(|error| options.fault(key, Error::new(error)))
}

/// The schema that Flink makes of a table.
fn schema(columns: &Columns, subject: &Subject) -> Result<String> {
    Ok(Naming { required: &subject.required, path: Vec::new() }.record(columns)?.to_string())
}

struct Naming<'a> {
    required: &'a [String],
    /// A record is named after the fields that lead to it.
    path: Vec<&'a str>,
}

impl<'a> Naming<'a> {
    fn record(&mut self, columns: &'a Columns) -> Result<serde_json::Value> {
        let name = Vec::from_iter(["record"].into_iter().chain(self.path.iter().copied())).join("_");
        let fields = columns.iter().map(|(name, ty)| {
            let is_required = self.path.is_empty() && self.required.contains(name);
            self.path.push(name);
            let ty = self.of(ty)?;
            self.path.pop();
            Ok(match is_required {
                true => json!({"name": name, "type": ty}),
                false => json!({"name": name, "type": ["null", ty], "default": null}),
            })
        });
        let fields = fields.collect::<Result<Vec<_>>>()?;
        Ok(json!({"type": "record", "name": name, "namespace": "org.apache.flink.avro.generated", "fields": fields}))
    }

    fn of(&mut self, ty: &'a Type) -> Result<serde_json::Value> {
        let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
        Ok(match ty {
            Type::Boolean => json!("boolean"),
            Type::Integer(..=32) => json!("int"),
            Type::Integer(_) => json!("long"),
            Type::Float => json!("float"),
            Type::Double => json!("double"),
            Type::Text => json!("string"),
            Type::Bytes => json!("bytes"),
            Type::Decimal(precision, scale) => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            Type::Date => logical("int", "date"),
            Type::Time(_) => logical("int", "time-millis"),
            Type::Timestamp(..=3) | Type::Instant(..=3) => logical("long", "timestamp-millis"),
            Type::Timestamp(_) | Type::Instant(_) => logical("long", "timestamp-micros"),
            Type::Array(element) => json!({"type": "array", "items": ["null", self.of(element)?]}),
            Type::Map(key, value) if **key == Type::Text => json!({"type": "map", "values": ["null", self.of(value)?]}),
            Type::Row(fields) => self.record(fields)?,
            _ => return Err(Error::unsupported(format_args!("{ty} in Avro"))),
        })
    }
}

fn datum<'a>(value: Value<'a>, ty: &'a Type) -> Datum<'a> {
    match *ty {
        _ if value.is_null() => Datum::Null,
        Type::Boolean => Datum::Bool(value.is_true()),
        Type::Float | Type::Double => Datum::Float(value.float()),
        Type::Text => value.text().into(),
        Type::Bytes => Datum::Bytes(value.bytes()),
        Type::Decimal(_, scale) => Datum::Text(decimal::spelled(value.digits(), scale).into()),
        Type::Date => Datum::Date(value.int() as i32),
        Type::Time(_) => Datum::Time(value.int()),
        Type::Timestamp(_) => Datum::LocalTimestamp(value.int()),
        Type::Instant(_) => Datum::Instant(value.int()),
        Type::Array(ref element) => Datum::List(Box::new(value.parts().map(move |part| datum(part, element)))),
        Type::Map(ref key, ref of) => {
            Datum::Map(Box::new(value.entries().map(move |(k, v)| (datum(k, key), datum(v, of)))))
        }
        Type::Row(ref fields) => record(value, fields),
        _ => Datum::Int(value.int().into()),
    }
}

fn record<'a>(row: Value<'a>, fields: &'a Columns) -> Datum<'a> {
    Datum::record(row.parts().zip(fields).map(|(value, (name, ty))| (&**name, datum(value, ty))))
}

impl Codec for Records {
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Cause> {
        read_datum(self.avro.read(bytes)?.datum(), &self.columns, wanted, out).map(|()| true)
    }

    fn encode(&self, _: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.avro.write(record(Value::Nested(row.bytes()), &self.columns), out)
    }
}
