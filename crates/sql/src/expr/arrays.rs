//! Values into Arrow arrays, and out again.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, BooleanBuilder, Decimal128Array,
    Decimal128Builder, Float64Array, Float64Builder, Int64Array, Int64Builder, StringArray,
};
use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::ColumnarValue;

use crate::types::{MAX_DIGITS, Type};
use crate::value::Value;

const DIGITS: DataType = DataType::Decimal128(MAX_DIGITS, 0);

/// How Arrow holds a type.
pub(crate) fn storage(ty: &Type) -> DataType {
    match ty {
        Type::Null | Type::Boolean => DataType::Boolean,
        Type::Float | Type::Double => DataType::Float64,
        Type::Decimal(..) => DIGITS,
        Type::Text => DataType::Utf8,
        // Each with its tag, which tells bytes from a nested value.
        Type::Bytes | Type::Array(_) | Type::Map(..) | Type::Row(_) => DataType::Binary,
        _ => DataType::Int64,
    }
}

pub(super) fn scalar(value: Value<'_>, ty: &Type) -> ScalarValue {
    let value = Some(value).filter(|value| !value.is_null());
    match storage(ty) {
        DataType::Boolean => ScalarValue::Boolean(value.map(Value::is_true)),
        DataType::Int64 => ScalarValue::Int64(value.map(Value::int)),
        DataType::Float64 => ScalarValue::Float64(value.map(Value::float)),
        DataType::Utf8 => ScalarValue::Utf8(value.map(|value| value.text().to_owned())),
        DataType::Binary => ScalarValue::Binary(value.map(|value| {
            let mut bytes = Vec::new();
            value.write(&mut bytes);
            bytes
        })),
        _ => ScalarValue::Decimal128(value.map(Value::digits), MAX_DIGITS, 0),
    }
}

pub(super) fn value(scalar: &ScalarValue) -> Value<'_> {
    match scalar {
        ScalarValue::Boolean(Some(value)) => Value::Bool(*value),
        ScalarValue::Int64(Some(value)) => Value::Int(*value),
        ScalarValue::Float64(Some(value)) => Value::Float(*value),
        ScalarValue::Decimal128(Some(digits), ..) => Value::Decimal(*digits),
        ScalarValue::Utf8(Some(text)) => Value::of_text(text),
        ScalarValue::Binary(Some(bytes)) => Value::read(bytes),
        _ => Value::Null,
    }
}

pub(super) enum Builder {
    Bool(BooleanBuilder),
    Int(Int64Builder),
    Float(Float64Builder),
    Decimal(Decimal128Builder),
    /// It is checked once, as a whole.
    Text(BinaryBuilder),
    Tagged(BinaryBuilder, Vec<u8>),
}

impl Builder {
    pub(super) fn new(storage: &DataType, rows: usize) -> Self {
        match storage {
            DataType::Boolean => Self::Bool(BooleanBuilder::with_capacity(rows)),
            DataType::Int64 => Self::Int(Int64Builder::with_capacity(rows)),
            DataType::Float64 => Self::Float(Float64Builder::with_capacity(rows)),
            DataType::Utf8 => Self::Text(BinaryBuilder::with_capacity(rows, rows * 16)),
            DataType::Binary => Self::Tagged(BinaryBuilder::with_capacity(rows, rows * 16), Vec::new()),
            _ => Self::Decimal(Decimal128Builder::with_capacity(rows).with_data_type(DIGITS)),
        }
    }

    /// Fails where Arrow's offsets would overflow, and the caller then tries fewer rows.
    #[inline(always)]
    pub(super) fn push(&mut self, value: Value<'_>) -> Result<()> {
        let value = Some(value).filter(|value| !value.is_null());
        match self {
            Self::Bool(builder) => builder.append_option(value.map(Value::is_true)),
            Self::Int(builder) => builder.append_option(value.map(Value::int)),
            Self::Float(builder) => builder.append_option(value.map(Value::float)),
            Self::Decimal(builder) => builder.append_option(value.map(Value::digits)),
            Self::Text(builder) | Self::Tagged(builder, _)
                if builder.values_slice().len() + value.map_or(0, |value| value.bytes().len()) > 1 << 30 =>
            {
                return datafusion_common::exec_err!("the values of one batch take more than 1 GiB");
            }
            Self::Text(builder) => builder.append_option(value.map(Value::bytes)),
            Self::Tagged(builder, scratch) => {
                scratch.clear();
                builder.append_option(value.map(|value| value.write(scratch)).map(|()| &*scratch));
            }
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Bool(mut builder) => Arc::new(builder.finish()),
            Self::Int(mut builder) => Arc::new(builder.finish()),
            Self::Float(mut builder) => Arc::new(builder.finish()),
            Self::Decimal(mut builder) => Arc::new(builder.finish()),
            Self::Text(mut builder) => Arc::new(StringArray::try_from_binary(builder.finish())?),
            Self::Tagged(mut builder, _) => Arc::new(builder.finish()),
        })
    }
}

pub(super) enum Reader<'a> {
    Constant(Value<'a>),
    Bool(&'a BooleanArray),
    Int(&'a Int64Array),
    Float(&'a Float64Array),
    Decimal(&'a Decimal128Array),
    Text(&'a StringArray),
    Tagged(&'a BinaryArray),
}

impl<'a> Reader<'a> {
    pub(super) fn of(column: &'a ColumnarValue) -> Self {
        match column {
            ColumnarValue::Scalar(scalar) => Self::Constant(value(scalar)),
            ColumnarValue::Array(array) => Self::new(array),
        }
    }

    pub(super) fn new(array: &'a ArrayRef) -> Self {
        match array.data_type() {
            DataType::Boolean => Self::Bool(array.as_boolean()),
            DataType::Int64 => Self::Int(array.as_primitive()),
            DataType::Float64 => Self::Float(array.as_primitive()),
            DataType::Decimal128(..) => Self::Decimal(array.as_primitive()),
            DataType::Utf8 => Self::Text(array.as_string()),
            DataType::Binary => Self::Tagged(array.as_binary()),
            _ => Self::Constant(Value::Null),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, row: usize) -> Value<'a> {
        match *self {
            Self::Constant(value) => value,
            Self::Bool(array) if array.is_valid(row) => Value::Bool(array.value(row)),
            Self::Int(array) if array.is_valid(row) => Value::Int(array.value(row)),
            Self::Float(array) if array.is_valid(row) => Value::Float(array.value(row)),
            Self::Decimal(array) if array.is_valid(row) => Value::Decimal(array.value(row)),
            Self::Text(array) if array.is_valid(row) => Value::of_text(array.value(row)),
            Self::Tagged(array) if array.is_valid(row) => Value::read(array.value(row)),
            _ => Value::Null,
        }
    }
}
