//! How values are stored in checkpoints: MessagePack with field names, so that a type can gain optional fields.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Result};

/// Appends `value` to `out`.
pub fn encode_into<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<()> {
    // Human-readable on both sides, or types such as `IpAddr` fail inside a tagged enum.
    let mut serializer = rmp_serde::Serializer::new(out).with_struct_map().with_human_readable();
    value.serialize(&mut serializer).map_err(Error::lasting)
}

/// The stored form of `value`.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    encode_into(value, &mut out)?;
    Ok(out)
}

/// Reads back what [`encode`] wrote.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    T::deserialize(&mut rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable()).map_err(Error::lasting)
}
