use std::ops::Range;
use std::sync::Arc;

use crate::{Cause, Chunk, Decoded, Decoder, MAX_RECORD_BYTES, RawChunk, Timestamp};

/// A broker's message, before it is decoded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a> {
    /// Its key, if it has one.
    pub key: Option<&'a [u8]>,
    /// Its payload. A tombstone has none.
    pub value: Option<&'a [u8]>,
    /// Its headers or properties.
    pub headers: &'a [(String, Vec<u8>)],
    /// When it was produced, if the broker says.
    pub timestamp: Option<Timestamp>,
    /// The partition that holds it.
    pub partition: u32,
    /// Its offset, or its number in the partition where the broker has no offsets.
    pub offset: u64,
}

/// Turns a message into a record, or passes over it. A closure does too, for a job that wants keys or tombstones.
pub trait MessageDecoder<T>: Send + Sync + 'static {
    /// `None` is counted as skipped; an error makes it a bad record.
    fn decode(&self, message: &Message<'_>) -> Result<Option<T>, Cause>;

    /// Whether it looks at [`Message::headers`]. If not, a source may save the cost of parsing them and give none.
    fn reads_headers(&self) -> bool {
        true
    }

    /// Decodes the message into `out`.
    #[inline]
    fn decode_into(&self, message: &Message<'_>, out: &mut Decoded<T>) {
        let record = match message.value {
            Some(value) if value.len() > MAX_RECORD_BYTES => {
                Err(format!("the message is larger than {} MiB", MAX_RECORD_BYTES >> 20).into())
            }
            _ => self.decode(message),
        };
        match record.transpose() {
            Some(record) => out.push(message.offset, record),
            None => out.skipped += 1,
        }
    }
}

impl<T, F> MessageDecoder<T> for F
where
    F: Fn(&Message<'_>) -> Result<Option<T>, Cause> + Send + Sync + 'static,
{
    fn decode(&self, message: &Message<'_>) -> Result<Option<T>, Cause> {
        self(message)
    }
}

/// Decodes each message's payload with a format, and passes over tombstones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Payload<D>(pub D);

impl<T, D: Decoder<T>> MessageDecoder<T> for Payload<D> {
    #[inline]
    fn decode(&self, message: &Message<'_>) -> Result<Option<T>, Cause> {
        message.value.map(|value| self.0.decode(value)).transpose()
    }

    fn reads_headers(&self) -> bool {
        false
    }
}

/// Consecutive messages of one partition, copied end to end.
pub struct MessageChunk<T> {
    decoder: Arc<dyn MessageDecoder<T>>,
    bytes: Vec<u8>,
    messages: Vec<Stored>,
}

struct Stored {
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers: Box<[(String, Vec<u8>)]>,
    timestamp: Option<Timestamp>,
    partition: u32,
    offset: u64,
}

impl<T> MessageChunk<T> {
    /// An empty chunk.
    pub fn new(decoder: Arc<dyn MessageDecoder<T>>) -> Self {
        Self { decoder, bytes: Vec::new(), messages: Vec::new() }
    }

    /// Adds a copy of the message.
    pub fn push(&mut self, message: &Message<'_>) {
        let mut keep = |part: &[u8]| {
            self.bytes.extend_from_slice(part);
            self.bytes.len() - part.len()..self.bytes.len()
        };
        let (key, value) = (message.key.map(&mut keep), message.value.map(&mut keep));
        let Message { timestamp, partition, offset, .. } = *message;
        self.messages.push(Stored { key, value, headers: message.headers.into(), timestamp, partition, offset });
    }

    /// The messages, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Message<'_>> + DoubleEndedIterator {
        self.messages.iter().map(|stored| Message {
            key: stored.key.clone().map(|range| &self.bytes[range]),
            value: stored.value.clone().map(|range| &self.bytes[range]),
            headers: &stored.headers,
            timestamp: stored.timestamp,
            partition: stored.partition,
            offset: stored.offset,
        })
    }
}

impl<T> RawChunk for MessageChunk<T> {
    fn size(&self) -> usize {
        self.bytes.len() + self.messages.len()
    }

    fn originals(&self, visit: &mut dyn FnMut(u64, &[u8])) {
        self.iter().for_each(|message| visit(message.offset, message.value.unwrap_or_default()));
    }
}

impl<T: 'static> Chunk<T> for MessageChunk<T> {
    fn decode(&self, out: &mut Decoded<T>) {
        self.iter().for_each(|message| self.decoder.decode_into(&message, out));
    }
}
