use std::ffi::CString;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::error::{IsError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;
use rdkafka::types::RDKafkaRespErr;
use sluiceway_connector::{Error, OutputRecord, Result};

use crate::client::Producer;

/// Leaves the choice of partition to the partitioner.
const ANY_PARTITION: i32 = -1;

/// A producer for one topic.
pub(crate) struct TopicProducer {
    topic: NonNull<c::rd_kafka_topic_t>,
    /// Empty between calls, and kept for its memory.
    batch: Vec<c::rd_kafka_message_t>,
    producer: Producer,
}

// SAFETY: a topic's handle may be used from any thread, and `batch` holds no pointer between calls.
unsafe impl Send for TopicProducer {}

impl TopicProducer {
    pub(crate) fn new(producer: Producer, topic: &str) -> Result<Self> {
        let name = CString::new(topic).map_err(Error::lasting)?;
        // SAFETY: the client and the name are live. The result is null or a handle that is ours to destroy.
        let topic = unsafe { c::rd_kafka_topic_new(producer.client().native_ptr(), name.as_ptr(), ptr::null_mut()) };
        let topic = NonNull::new(topic).ok_or_else(|| Error::lasting("librdkafka refuses the topic's options"))?;
        Ok(Self { topic, batch: Vec::new(), producer })
    }

    pub(crate) fn client(&self) -> &Producer {
        &self.producer
    }

    /// Queues copies of as many of the first records as there is room for, and says how many.
    pub(crate) fn enqueue<'a>(&mut self, records: impl Iterator<Item = OutputRecord<'a>>) -> Result<usize, Code> {
        self.batch.extend(records.take(i32::MAX as usize).map(|OutputRecord { key, value }| c::rd_kafka_message_t {
            err: RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: ptr::null_mut(),
            partition: ANY_PARTITION,
            payload: if value.is_empty() && !key.is_empty() {
                ptr::null_mut()
            } else {
                value.as_ptr().cast_mut().cast()
            },
            len: value.len(),
            key: if key.is_empty() { ptr::null_mut() } else { key.as_ptr().cast_mut().cast() },
            key_len: key.len(),
            offset: 0,
            _private: ptr::null_mut(),
        }));
        let (messages, count) = (self.batch.as_mut_ptr(), self.batch.len());
        // SAFETY: the keys and values are borrowed for the whole call, which with `F_COPY` only reads them.
        unsafe {
            c::rd_kafka_produce_batch(
                self.topic.as_ptr(),
                ANY_PARTITION,
                c::RD_KAFKA_MSG_F_COPY,
                messages,
                count as i32,
            )
        };
        let refused = self.batch.drain(..).enumerate().find(|(_, message)| message.err.is_error());
        match refused.map(|(index, message)| (index, message.err.into())) {
            None => Ok(count),
            // librdkafka refuses all that follow it too, so the order holds.
            Some((index, Code::QueueFull)) => Ok(index),
            Some((_, code)) => Err(code),
        }
    }

    /// Sends what is queued without lingering. It returns `true` the moment that no message is outstanding; a failed
    /// one stays so until its report has been served.
    pub(crate) fn drain(&self, timeout: Duration) -> bool {
        let millis = timeout.as_millis().try_into().unwrap_or(i32::MAX);
        // SAFETY: the client is live.
        !unsafe { c::rd_kafka_flush(self.producer.client().native_ptr(), millis) }.is_error()
    }
}

impl Drop for TopicProducer {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and its client is dropped after this.
        unsafe { c::rd_kafka_topic_destroy(self.topic.as_ptr()) }
    }
}
