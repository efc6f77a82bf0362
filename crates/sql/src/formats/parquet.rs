//! `parquet`, which only files can hold.

use std::fs::File;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use serde::{Serialize, Serializer};
use sluiceway::connector::Cause;
use sluiceway::files::{FileSink, FileSource};
use sluiceway::formats::{ContainerReader, Contents};
use sluiceway::parquet::Parquet;

use super::Columns;
use super::json::read_datum;
use crate::connectors::Options;
use crate::types::{BIGINT, MAX_DIGITS, Type};
use crate::value::{Change, Row, Value, decimal};
use crate::{Error, Result};

pub(crate) fn check_options(options: &Options) -> Result<()> {
    options.accept(&["compression", "block.size", "page.size", "batch-size", "write.int64.timestamp"]);
    options.accept(&["timestamp.time.unit", "enable.dictionary"]);
    options.choice("utc-timezone", &[("true", ())]).map(drop)
}

pub(crate) fn source(path: &str, columns: Columns, wanted: Vec<bool>) -> FileSource<Change> {
    let names = columns.iter().zip(&wanted).filter(|(_, wanted)| **wanted).map(|((name, _), _)| name.clone()).collect();
    let rows = Parquet::selecting(names, move |row| {
        Row::try_build(|out| read_datum(row.datum(), &columns, &wanted, out)).map(Change::insert)
    });
    FileSource::of_containers(path, rows)
}

pub(crate) fn sink(path: &str, columns: Columns) -> Result<FileSink<Change>> {
    let (fields, row_type) = (fields(&columns)?, Type::Row(columns));
    let sink = Parquet::sink_with(path, fields, move |Change(_, row), rows| {
        rows.push(Typed(Value::Nested(row.bytes()), &row_type))
    });
    sink.map_err(Error::new)
}

fn fields(columns: &Columns) -> Result<Vec<FieldRef>> {
    columns.iter().map(|(name, ty)| field(name, ty, true)).collect()
}

fn field(name: &str, ty: &Type, nullable: bool) -> Result<FieldRef> {
    let stored = match ty {
        Type::Boolean => DataType::Boolean,
        Type::Integer(8) => DataType::Int8,
        Type::Integer(16) => DataType::Int16,
        Type::Integer(32) => DataType::Int32,
        Type::Integer(_) => DataType::Int64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        &Type::Decimal(precision, scale) => DataType::Decimal128(precision, scale as i8),
        Type::Text => DataType::Utf8,
        Type::Bytes => DataType::Binary,
        Type::Date => DataType::Date32,
        Type::Time(_) => DataType::Time32(TimeUnit::Millisecond),
        Type::Timestamp(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::Instant(_) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Type::Array(element) => DataType::List(field("element", element, true)?),
        Type::Map(key, value) => {
            let entry = DataType::Struct(vec![field("key", key, false)?, field("value", value, true)?].into());
            DataType::Map(Arc::new(Field::new("key_value", entry, false)), false)
        }
        Type::Row(columns) => DataType::Struct(fields(columns)?.into()),
        _ => return Err(Error::unsupported(format_args!("{ty} in Parquet"))),
    };
    Ok(Arc::new(Field::new(name, stored, nullable)))
}

/// Notes the columns of the first file that it is given, and finds no record in any.
pub(super) struct ColumnsOfFirst(pub(super) Arc<OnceLock<Columns>>);

impl<T: 'static> ContainerReader<T> for ColumnsOfFirst {
    fn open(&self, file: File, _: u64, _: usize) -> Result<Contents<T>, Cause> {
        if self.0.get().is_none() {
            _ = self.0.set(columns_of(&Parquet::fields(&file)?));
        }
        Ok(Contents { records: 0, chunks: Box::new(std::iter::empty()) })
    }
}

fn columns_of(fields: &Fields) -> Columns {
    fields.iter().map(|field| (field.name().clone(), type_of(field.data_type()))).collect()
}

/// The type that reads a file's column.
fn type_of(stored: &DataType) -> Type {
    match stored {
        DataType::Boolean => Type::Boolean,
        DataType::UInt64 => Type::Decimal(20, 0),
        DataType::Int8 | DataType::Int16 | DataType::Int32 => Type::Integer(32),
        _ if stored.is_integer() => BIGINT,
        DataType::Float16 | DataType::Float32 => Type::Float,
        DataType::Float64 => Type::Double,
        &DataType::Decimal128(precision @ ..=MAX_DIGITS, scale @ 0..) => Type::Decimal(precision, scale as u8),
        DataType::Binary | DataType::FixedSizeBinary(_) => Type::Bytes,
        DataType::Date32 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time(3),
        DataType::Timestamp(_, None) => Type::Timestamp(6),
        DataType::Timestamp(_, Some(_)) => Type::Instant(6),
        DataType::List(element) => Type::Array(type_of(element.data_type()).into()),
        DataType::Map(entry, _)
            if let DataType::Struct(parts) = entry.data_type()
                && parts.len() == 2 =>
        {
            Type::Map(type_of(parts[0].data_type()).into(), type_of(parts[1].data_type()).into())
        }
        DataType::Struct(fields) => Type::Row(columns_of(fields)),
        _ => Type::Text,
    }
}

struct Typed<'a>(Value<'a>, &'a Type);

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(value, ty) = self;
        match ty {
            _ if value.is_null() => serializer.serialize_none(),
            Type::Boolean => serializer.serialize_bool(value.is_true()),
            Type::Float | Type::Double => serializer.serialize_f64(value.float()),
            Type::Text => serializer.serialize_str(value.text()),
            Type::Bytes => serializer.serialize_bytes(value.bytes()),
            &Type::Decimal(_, scale) => serializer.serialize_str(&decimal::spelled(value.digits(), scale)),
            Type::Date => serializer.serialize_i32(value.int() as i32),
            Type::Time(_) => serializer.serialize_i32((value.int() / 1000) as i32),
            Type::Array(element) => serializer.collect_seq(value.parts().map(|part| Self(part, element))),
            Type::Map(key, of) => serializer.collect_map(value.entries().map(|(k, v)| (Self(k, key), Self(v, of)))),
            Type::Row(fields) => {
                serializer.collect_map(value.parts().zip(fields).map(|(part, (name, ty))| (name, Self(part, ty))))
            }
            _ => serializer.serialize_i64(value.int()),
        }
    }
}
