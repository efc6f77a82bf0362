use bytes::{BufMut, Bytes, BytesMut};

use super::protobuf::{put_bytes, put_number};

/// Messages with one key, which a broker stores as one entry.
///
/// A `Key_Shared` subscription routes a whole entry by its key, so a batch of mixed keys would break their order.
pub struct Batch {
    pub first_id: u64,
    pub last_id: u64,
    pub count: u32,
    /// Empty if there is none.
    pub(super) key: Bytes,
    pub(super) payload: Bytes,
}

/// The sequence ids of consecutive messages.
#[derive(Clone, Copy)]
pub struct Numbering {
    pub first: u64,
    pub step: u64,
}

impl Batch {
    /// What a message adds to a batch beside its key and value, at most.
    pub const MESSAGE_OVERHEAD: usize = 32;

    /// Packs at least one value into the buffer, which many batches can share.
    pub fn pack<'a>(
        key: &[u8],
        values: impl ExactSizeIterator<Item = &'a [u8]>,
        ids: Numbering,
        buffer: &mut BytesMut,
    ) -> Self {
        let count = values.len() as u64;
        buffer.put_slice(key);
        for (value, index) in values.zip(0..) {
            if count > 1 {
                put_single_metadata(key, value.len(), ids.first + index * ids.step, buffer);
            }
            buffer.put_slice(value);
        }
        let mut payload = buffer.split().freeze();
        let key = payload.split_to(key.len());
        Self { first_id: ids.first, last_id: ids.first + (count - 1) * ids.step, count: count as u32, key, payload }
    }

    pub fn size(&self) -> usize {
        self.key.len() + self.payload.len()
    }
}

/// Writes a `SingleMessageMetadata` with its size before it.
#[inline]
fn put_single_metadata(key: &[u8], payload_size: usize, sequence_id: u64, out: &mut BytesMut) {
    let start = out.len();
    out.put_u32(0);
    if !key.is_empty() {
        put_bytes(2, key, out);
    }
    put_number(3, payload_size as u64, out);
    put_number(8, sequence_id, out);
    let size = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&size.to_be_bytes());
}
