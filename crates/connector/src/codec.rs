//! How values are stored in checkpoints: MessagePack with field names, so that a type can gain optional fields.

use std::collections::BTreeSet;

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

/// [`decode`], except that a stored field which the type no longer has is an error.
///
/// It cannot see such a field inside an untagged, internally tagged or flattened type, or after a map whose keys have
/// several parts.
pub fn decode_whole<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let (value, unread) = decode_noting_unread::<T>(bytes)?;
    if unread.is_empty() {
        return Ok(value);
    }
    // A type may write fields that it never reads, such as a tag.
    let (_, never_read) = decode_noting_unread::<T>(&encode(&value)?)?;
    match unread.difference(&never_read).next() {
        Some(field) => Err(Error::lasting(format_args!("the stored field `{field}` would be lost"))),
        None => Ok(value),
    }
}

fn decode_noting_unread<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, BTreeSet<String>)> {
    let (mut input, mut unread) =
        (rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable(), BTreeSet::new());
    let noted = serde_ignored::deserialize(&mut input, |path| {
        if let serde_ignored::Path::Map { key, .. } = path {
            unread.insert(key);
        }
    });
    // Noting fails on a map key that it cannot spell, which is no fault of the value.
    Ok((noted.or_else(|_| decode(bytes))?, unread))
}
