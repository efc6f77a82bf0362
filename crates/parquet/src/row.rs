//! From Arrow's arrays to single values.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, downcast_integer_array};
use arrow_schema::{DataType, TimeUnit};
use sluiceway_formats::Datum;

/// One row of a file.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) names: &'a [String],
    pub(crate) columns: &'a [ArrayRef],
    pub(crate) index: usize,
}

impl<'a> Row<'a> {
    /// Its values, by the names of their columns.
    pub fn datum(self) -> Datum<'a> {
        Datum::record(self.names.iter().zip(self.columns).map(move |(name, array)| (&**name, value(array, self.index))))
    }
}

/// It needs to know only the types that a file gives when the schema that Arrow may have left in it is ignored.
fn value(array: &ArrayRef, row: usize) -> Datum<'_> {
    if array.is_null(row) {
        return Datum::Null;
    }
    match array.data_type() {
        DataType::Null => Datum::Null,
        DataType::Boolean => Datum::Bool(array.as_boolean().value(row)),
        DataType::Float16 => Datum::Float(array.as_primitive::<Float16Type>().value(row).into()),
        DataType::Float32 => Datum::Float(array.as_primitive::<Float32Type>().value(row).into()),
        DataType::Float64 => Datum::Float(array.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(..) => Datum::Text(array.as_primitive::<Decimal128Type>().value_as_string(row).into()),
        DataType::Decimal256(..) => Datum::Text(array.as_primitive::<Decimal256Type>().value_as_string(row).into()),
        DataType::Utf8 => array.as_string::<i32>().value(row).into(),
        DataType::Binary => Datum::Bytes(array.as_binary::<i32>().value(row)),
        DataType::FixedSizeBinary(_) => Datum::Bytes(array.as_fixed_size_binary().value(row)),
        DataType::Date32 => Datum::Date(array.as_primitive::<Date32Type>().value(row)),
        DataType::Time32(TimeUnit::Millisecond) => {
            Datum::Time(i64::from(array.as_primitive::<Time32MillisecondType>().value(row)) * 1000)
        }
        DataType::Time64(TimeUnit::Microsecond) => {
            Datum::Time(array.as_primitive::<Time64MicrosecondType>().value(row))
        }
        DataType::Time64(_) => Datum::Time(array.as_primitive::<Time64NanosecondType>().value(row) / 1000),
        DataType::Timestamp(unit, None) => Datum::LocalTimestamp(micros(array, *unit, row)),
        DataType::Timestamp(unit, Some(_)) => Datum::Instant(micros(array, *unit, row)),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            Datum::List(Box::new(span(list.value_offsets(), row).map(|nth| value(list.values(), nth))))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let entry = |nth| (value(map.keys(), nth), value(map.values(), nth));
            Datum::Map(Box::new(span(map.value_offsets(), row).map(entry)))
        }
        DataType::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            Datum::record(columns.map(move |(field, array)| (&**field.name(), value(array, row))))
        }
        _ => downcast_integer_array! {
            array => Datum::Int(array.value(row).into()),
            other => Datum::Unreadable(format!("the type {other} is not supported")),
        },
    }
}

fn span(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn micros(array: &ArrayRef, unit: TimeUnit, row: usize) -> i64 {
    match unit {
        TimeUnit::Second => array.as_primitive::<TimestampSecondType>().value(row).saturating_mul(1_000_000),
        TimeUnit::Millisecond => array.as_primitive::<TimestampMillisecondType>().value(row).saturating_mul(1000),
        TimeUnit::Microsecond => array.as_primitive::<TimestampMicrosecondType>().value(row),
        TimeUnit::Nanosecond => array.as_primitive::<TimestampNanosecondType>().value(row).div_euclid(1000),
    }
}
