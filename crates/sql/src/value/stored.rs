//! Values in a checkpoint, such that they can be read without their types.

use super::{LONG_BYTES, NESTED, SHORT_BYTES, Value, size};

/// The values of a row that SQL has stored, for [`sluiceway::inspect::State`]. A time is in microseconds.
pub fn stored_row(step_description: &str, bytes: &[u8]) -> Option<serde_json::Value> {
    // Each of SQL's steps says what its state serves.
    step_description.contains(", with ").then(|| values(bytes, 0)).flatten()
}

/// These may be any bytes, so nothing is taken on trust.
fn values(mut bytes: &[u8], depth: usize) -> Option<serde_json::Value> {
    let mut found = Vec::new();
    while let Some(&tag) = bytes.first() {
        let has_length = matches!(tag, NESTED | LONG_BYTES);
        if (LONG_BYTES + 1..SHORT_BYTES).contains(&tag) || has_length && bytes.len() < 5 || depth > 100 {
            return None;
        }
        found.push(match Value::read(bytes.split_off(..size(bytes))?) {
            Value::Null => serde_json::Value::Null,
            Value::Bool(truth) => truth.into(),
            Value::Int(number) => number.into(),
            Value::Float(number) => number.into(),
            Value::Decimal(digits) => digits.to_string().into(),
            Value::Bytes(text) => String::from_utf8_lossy(text).into(),
            Value::Nested(parts) => values(parts, depth + 1)?,
        });
    }
    Some(found.into())
}

/// MessagePack has no integer of 128 bits, so a sum is stored as a smaller one, or else as text.
pub(crate) mod sum {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Small(i64),
        Large(String),
    }

    pub(crate) fn serialize<S: Serializer>(sum: &i128, serializer: S) -> Result<S::Ok, S::Error> {
        match i64::try_from(*sum) {
            Ok(sum) => serializer.serialize_i64(sum),
            Err(_) => serializer.serialize_str(itoa::Buffer::new().format(*sum)),
        }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i128, D::Error> {
        match Stored::deserialize(deserializer)? {
            Stored::Small(sum) => Ok(sum.into()),
            Stored::Large(digits) => digits.parse().map_err(Error::custom),
        }
    }
}
