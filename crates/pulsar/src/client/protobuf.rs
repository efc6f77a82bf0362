//! The little of Protocol Buffers that is needed for each message, where the generated types would allocate.

use bytes::BufMut;
use prost::encoding::{decode_varint, encode_varint};

pub(super) enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Visits each field by its number. `None` means that the bytes are not a message, or that `visit` said so.
#[inline]
pub(super) fn fields<'a>(mut bytes: &'a [u8], mut visit: impl FnMut(u64, Value<'a>) -> Option<()>) -> Option<()> {
    while !bytes.is_empty() {
        let tag = decode_varint(&mut bytes).ok()?;
        let length = match tag & 7 {
            0 => {
                visit(tag >> 3, Value::Number(decode_varint(&mut bytes).ok()?))?;
                continue;
            }
            1 => 8,
            2 => decode_varint(&mut bytes).ok()?.try_into().ok()?,
            5 => 4,
            _ => return None,
        };
        visit(tag >> 3, Value::Bytes(bytes.split_off(..length)?))?;
    }
    Some(())
}

/// Takes a part that has its size before it, in four bytes.
#[inline]
pub(super) fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?);
    bytes.split_off(..size as usize)
}

#[inline]
pub(super) fn put_number(field: u8, number: u64, out: &mut impl BufMut) {
    out.put_u8(field << 3);
    encode_varint(number, out);
}

#[inline]
pub(super) fn put_bytes(field: u8, bytes: &[u8], out: &mut impl BufMut) {
    out.put_u8(field << 3 | 2);
    encode_varint(bytes.len() as u64, out);
    out.put_slice(bytes);
}
