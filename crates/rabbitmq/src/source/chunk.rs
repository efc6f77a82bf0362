use std::sync::Arc;

use lapin::message::Delivery;
use lapin::types::AMQPValue;
use sluiceway_connector::{Chunk, Decoded, Message, MessageDecoder, RawChunk, Timestamp};

/// Consecutive deliveries, as the client made them.
pub(super) struct Deliveries<T> {
    pub(super) decoder: Arc<dyn MessageDecoder<T>>,
    /// The number of the first, counting all that the job has read.
    pub(super) first: u64,
    pub(super) deliveries: Vec<Delivery>,
}

impl<T> Deliveries<T> {
    fn numbered(&self) -> impl Iterator<Item = (u64, &Delivery)> {
        (self.first..).zip(&self.deliveries)
    }
}

pub(super) fn size(delivery: &Delivery) -> usize {
    delivery.data.len() + 1
}

impl<T> RawChunk for Deliveries<T> {
    fn size(&self) -> usize {
        self.deliveries.iter().map(size).sum()
    }

    fn originals(&self, visit: &mut dyn FnMut(u64, &[u8])) {
        self.numbered().for_each(|(number, delivery)| visit(number, &delivery.data));
    }

    fn place(&self, number: u64) -> Option<String> {
        let delivery = self.deliveries.get(usize::try_from(number.checked_sub(self.first)?).ok()?)?;
        delivery.properties.message_id().as_ref().map(|id| format!("message id {:?}", id.as_str()))
    }
}

impl<T: 'static> Chunk<T> for Deliveries<T> {
    fn decode(&self, out: &mut Decoded<T>) {
        let reads_headers = self.decoder.reads_headers();
        for (offset, delivery) in self.numbered() {
            let headers = if reads_headers { headers(delivery) } else { Vec::new() };
            let seconds = delivery.properties.timestamp().and_then(|seconds| seconds.try_into().ok());
            let message = Message {
                key: Some(delivery.routing_key.as_str().as_bytes()),
                value: Some(&delivery.data),
                headers: &headers,
                timestamp: seconds.map(Timestamp::from_secs),
                partition: 0,
                offset,
            };
            self.decoder.decode_into(&message, out);
        }
    }
}

fn headers(delivery: &Delivery) -> Vec<(String, Vec<u8>)> {
    let id = delivery.properties.message_id().iter().map(|id| ("message_id".to_owned(), id.as_str().into()));
    let table = delivery.properties.headers().iter().flat_map(|table| table.inner());
    id.chain(table.filter_map(|(name, value)| Some((name.to_string(), plain(value)?)))).collect()
}

/// Text and bytes as they are, and numbers as text. Tables and arrays have no such form.
fn plain(value: &AMQPValue) -> Option<Vec<u8>> {
    let shown: &dyn ToString = match value {
        AMQPValue::LongString(text) => return Some(text.as_bytes().into()),
        AMQPValue::ByteArray(bytes) => return Some(bytes.as_slice().into()),
        AMQPValue::ShortString(text) => text,
        AMQPValue::Boolean(truth) => truth,
        AMQPValue::ShortShortInt(number) => number,
        AMQPValue::ShortShortUInt(number) => number,
        AMQPValue::ShortInt(number) => number,
        AMQPValue::ShortUInt(number) => number,
        AMQPValue::LongInt(number) => number,
        AMQPValue::LongUInt(number) => number,
        AMQPValue::LongLongInt(number) => number,
        AMQPValue::Timestamp(number) => number,
        AMQPValue::Float(number) => number,
        AMQPValue::Double(number) => number,
        _ => return None,
    };
    Some(shown.to_string().into())
}
