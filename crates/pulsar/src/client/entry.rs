use std::fmt::{self, Display};
use std::io::Read as _;
use std::ops::Range;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use magnetar_proto::frame::MAGIC_CRC32C;
use magnetar_proto::pb::{self, CompressionType};
use serde::{Deserialize, Serialize};
use sluiceway_connector::{Message, Timestamp};

use super::protobuf::{Value, fields, take_sized};

const MAX_BATCH_BYTES: usize = 256 << 20;
const MAX_BATCH_MESSAGES: u64 = 1 << 22;

/// Why an entry's messages cannot be read.
type Flaw = &'static str;

const CHUNKED: Flaw = "it is part of a chunked message, which is not supported; turn off chunking in its producer";
const ENCRYPTED: Flaw = "it is encrypted end to end, which is not supported";
const DAMAGED: Flaw = "its checksum does not match";
const MALFORMED: Flaw = "its batch or metadata is malformed";
const UNDECOMPRESSIBLE: Flaw = "its batch cannot be decompressed";
const TOO_LARGE: Flaw = "its batch is larger than 256 MiB or has over 4 million messages";

/// The place of an entry in its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EntryId {
    pub ledger: i64,
    /// -1 is the place before the ledger's first.
    pub entry: i64,
}

impl EntryId {
    /// Before every entry.
    pub const EARLIEST: Self = Self { ledger: -1, entry: -1 };
}

// The protocol's fields are unsigned, but Java reads them as signed.
impl From<&pb::MessageIdData> for EntryId {
    fn from(id: &pb::MessageIdData) -> Self {
        Self { ledger: id.ledger_id as i64, entry: id.entry_id as i64 }
    }
}

impl From<EntryId> for pb::MessageIdData {
    fn from(id: EntryId) -> Self {
        Self { ledger_id: id.ledger as u64, entry_id: id.entry as u64, ..Self::default() }
    }
}

impl Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.ledger, self.entry)
    }
}

/// What a broker stores and sends as a unit: one message, or a batch. It is unpacked by whoever first visits it.
pub struct Entry {
    pub id: EntryId,
    /// How many messages it holds.
    pub count: u32,
    /// Whether it is a batch, even of one.
    pub batched: bool,
    metadata: Bytes,
    payload: Bytes,
    flaw: Option<Flaw>,
    compression: u64,
    uncompressed_size: usize,
    publish_time: u64,
    decompressed: OnceLock<Option<Vec<u8>>>,
}

impl Entry {
    /// Reads what follows the command in a frame.
    pub(super) fn new(id: EntryId, frame: Bytes) -> Self {
        let mut entry = Self {
            id,
            count: 1,
            batched: false,
            metadata: Bytes::new(),
            payload: frame.clone(),
            flaw: None,
            compression: 0,
            uncompressed_size: 0,
            publish_time: 0,
            decompressed: OnceLock::new(),
        };
        if entry.parse(&frame).is_none() {
            entry.flaw.get_or_insert(MALFORMED);
        }
        entry
    }

    fn parse(&mut self, frame: &Bytes) -> Option<()> {
        let mut rest = &frame[..];
        if let Some(checked) = rest.strip_prefix(&MAGIC_CRC32C.to_be_bytes()) {
            let checksum;
            (checksum, rest) = checked.split_first_chunk()?;
            self.flaw = (crc32c::crc32c(rest) != u32::from_be_bytes(*checksum)).then_some(DAMAGED);
        }
        let metadata = take_sized(&mut rest)?;
        (self.metadata, self.payload) = (frame.slice_ref(metadata), frame.slice_ref(rest));
        fields(metadata, |field, value| {
            match (field, value) {
                (3, Value::Number(time)) => self.publish_time = time,
                (8, Value::Number(codec)) => self.compression = codec,
                (9, Value::Number(size)) if size <= MAX_BATCH_BYTES as u64 => self.uncompressed_size = size as usize,
                (11, Value::Number(count @ ..=MAX_BATCH_MESSAGES)) => (self.count, self.batched) = (count as u32, true),
                (9 | 11, _) => self.flaw = Some(TOO_LARGE),
                (13, _) => self.flaw = Some(ENCRYPTED),
                (27, Value::Number(2..)) => self.flaw = Some(CHUNKED),
                _ => {}
            }
            Some(())
        })
    }

    /// About the memory that it takes once unpacked.
    pub fn size(&self) -> usize {
        let unpacked = if self.flaw.is_some() { 0 } else { self.uncompressed_size };
        size_of::<Self>() + self.metadata.len() + self.payload.len().max(unpacked)
    }

    /// The payload as the broker sent it.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// Visits each of the `wanted` messages by its index, or why it cannot be read. No partition or offset is set.
    #[inline]
    pub fn visit(&self, wanted: Range<u32>, with_headers: bool, mut visit: impl FnMut(u32, Result<Message<'_>, Flaw>)) {
        let mut rest = self.unpacked();
        let (mut headers, mut binary_key) = (Vec::new(), Vec::new());
        for index in 0..wanted.end {
            headers.clear();
            let headers_out = (with_headers && index >= wanted.start).then_some(&mut headers);
            let parts = rest.and_then(|bytes| self.next_message(bytes, headers_out).ok_or(MALFORMED));
            rest = parts.as_ref().map(|parts| parts.rest).map_err(|flaw| *flaw);
            if index < wanted.start {
                continue;
            }
            let message = parts.and_then(|Parts { key, key_is_base64, value, event_time, .. }| {
                let key = match key {
                    Some(text) if key_is_base64 => {
                        binary_key.clear();
                        BASE64_STANDARD.decode_vec(text, &mut binary_key).map_err(|_| MALFORMED)?;
                        Some(&binary_key[..])
                    }
                    key => key,
                };
                let millis = if event_time == 0 { self.publish_time } else { event_time };
                let timestamp = Some(Timestamp::from_millis(millis as i64));
                Ok(Message { key, value, headers: &headers, timestamp, ..Message::default() })
            });
            visit(index, message);
        }
    }

    #[inline]
    fn next_message<'a>(&'a self, mut bytes: &'a [u8], mut headers: Option<&mut Headers>) -> Option<Parts<'a>> {
        let (metadata, numbers) = match self.batched {
            true => (take_sized(&mut bytes)?, &IN_BATCH),
            false => (&self.metadata[..], &ALONE),
        };
        let (mut parts, mut size, mut null) = (Parts::default(), bytes.len(), false);
        fields(metadata, |field, value| {
            match value {
                Value::Bytes(key) if field == numbers.key => parts.key = Some(key),
                Value::Bytes(property) if field == numbers.properties => {
                    if let Some(headers) = &mut headers {
                        headers.push(header(property)?);
                    }
                }
                Value::Number(number) if Some(field) == numbers.payload_size => size = number.try_into().ok()?,
                Value::Number(time) if field == numbers.event_time => parts.event_time = time,
                Value::Number(flag) if field == numbers.key_is_base64 => parts.key_is_base64 = flag != 0,
                Value::Number(flag) if field == numbers.null_value => null = flag != 0,
                _ => {}
            }
            Some(())
        })?;
        let value = bytes.split_off(..size)?;
        Some(Parts { value: (!null).then_some(value), rest: bytes, ..parts })
    }

    fn unpacked(&self) -> Result<&[u8], Flaw> {
        match self.flaw {
            Some(flaw) => Err(flaw),
            None if self.compression == 0 => Ok(&self.payload),
            None => self.decompressed.get_or_init(|| self.decompress()).as_deref().ok_or(UNDECOMPRESSIBLE),
        }
    }

    fn decompress(&self) -> Option<Vec<u8>> {
        let (packed, mut out) = (&self.payload[..], vec![0; self.uncompressed_size]);
        let size = match CompressionType::try_from(i32::try_from(self.compression).ok()?).ok()? {
            CompressionType::None => return None,
            CompressionType::Lz4 => lz4_flex::block::decompress_into(packed, &mut out).ok()?,
            CompressionType::Zstd => zstd::bulk::decompress_to_buffer(packed, &mut out[..]).ok()?,
            CompressionType::Snappy => snap::raw::Decoder::new().decompress(packed, &mut out).ok()?,
            // Java's stream ends in a sync flush with no trailer, so it cannot be read to its end.
            CompressionType::Zlib => {
                flate2::bufread::ZlibDecoder::new(packed).read_exact(&mut out).map(|()| out.len()).ok()?
            }
        };
        (size == out.len()).then_some(out)
    }
}

type Headers = Vec<(String, Vec<u8>)>;

/// One message, and what follows it in its batch.
#[derive(Default)]
struct Parts<'a> {
    key: Option<&'a [u8]>,
    key_is_base64: bool,
    value: Option<&'a [u8]>,
    event_time: u64,
    rest: &'a [u8],
}

/// The protocol's two kinds of metadata hold the same fields under other numbers.
struct FieldNumbers {
    properties: u64,
    key: u64,
    key_is_base64: u64,
    event_time: u64,
    null_value: u64,
    payload_size: Option<u64>,
}

/// `MessageMetadata`.
const ALONE: FieldNumbers =
    FieldNumbers { properties: 4, key: 6, key_is_base64: 17, event_time: 12, null_value: 25, payload_size: None };
/// `SingleMessageMetadata`.
const IN_BATCH: FieldNumbers =
    FieldNumbers { properties: 1, key: 2, key_is_base64: 6, event_time: 5, null_value: 9, payload_size: Some(3) };

fn header(property: &[u8]) -> Option<(String, Vec<u8>)> {
    let mut header = (String::new(), Vec::new());
    fields(property, |field, value| {
        match (field, value) {
            (1, Value::Bytes(name)) => header.0 = String::from_utf8_lossy(name).into_owned(),
            (2, Value::Bytes(value)) => header.1 = value.to_vec(),
            _ => {}
        }
        Some(())
    })?;
    Some(header)
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use prost::Message as _;

    use super::*;
    use crate::client::{Batch, Numbering};

    fn frame(metadata: &pb::MessageMetadata, payload: &[u8]) -> Vec<u8> {
        [&(metadata.encoded_len() as u32).to_be_bytes()[..], &metadata.encode_to_vec(), payload].concat()
    }

    fn values(frame: Vec<u8>) -> Vec<Result<Vec<u8>, Flaw>> {
        let (entry, mut found) = (Entry::new(EntryId::EARLIEST, frame.into()), Vec::new());
        entry.visit(0..entry.count, true, |_, message| {
            found.push(message.map(|message| message.value.unwrap().to_vec()))
        });
        found
    }

    #[test]
    fn a_cut_batch_gives_its_whole_messages_and_accounts_for_the_rest() {
        let ids = Numbering { first: 0, step: 1 };
        let batch = Batch::pack(b"k", [&b"one"[..], b"two", b"six"].into_iter(), ids, &mut BytesMut::new());
        let metadata = pb::MessageMetadata { num_messages_in_batch: Some(3), ..Default::default() };
        let whole = frame(&metadata, &batch.payload);
        assert_eq!(values(whole[..whole.len() - 1].to_vec()), [Ok(b"one".into()), Ok(b"two".into()), Err(MALFORMED)]);
        for length in 0..whole.len() {
            assert_eq!(values(whole[..length].to_vec()).last(), Some(&Err(MALFORMED)));
        }
    }

    #[test]
    fn claims_beyond_the_limits_are_refused() {
        let plain = pb::MessageMetadata::default;
        for (metadata, flaw) in [
            (pb::MessageMetadata { num_messages_in_batch: Some(-1), ..plain() }, TOO_LARGE),
            (pb::MessageMetadata { compression: Some(3), uncompressed_size: Some(u32::MAX), ..plain() }, TOO_LARGE),
            (pb::MessageMetadata { compression: Some(1), uncompressed_size: Some(9), ..plain() }, UNDECOMPRESSIBLE),
        ] {
            assert_eq!(values(frame(&metadata, b"x")), [Err(flaw)]);
        }
        let unchecked = [&MAGIC_CRC32C.to_be_bytes()[..], &[0; 4], &frame(&plain(), b"x")].concat();
        assert_eq!(values(unchecked), [Err(DAMAGED)]);
    }
}
