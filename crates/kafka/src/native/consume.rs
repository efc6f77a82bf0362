use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;
use std::task::Waker;

use rdkafka::bindings as c;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{IsError, RDKafkaErrorCode as Code};
use sluiceway_connector::{Error, Message, Result, Timestamp};

use crate::client::Consumer;

/// The most messages taken in one call.
const STEP: usize = 256;

/// The messages that librdkafka has fetched from one partition.
pub(crate) struct PartitionQueue {
    queue: NonNull<c::rd_kafka_queue_t>,
    topic: CString,
    partition: i32,
    /// librdkafka holds its address.
    _waker: Arc<Waker>,
    consumer: Arc<Consumer>,
}

// SAFETY: librdkafka locks a queue in every call on it, from any thread.
unsafe impl Send for PartitionQueue {}

/// What a queue holds besides messages.
pub(crate) enum Notice {
    /// Everything below this offset that can be read has come before.
    CaughtUp(i64),
    Failed(Code, String),
}

impl PartitionQueue {
    /// Gives a partition that is not yet assigned a queue of its own, which wakes `waker` when it stops being empty.
    pub(crate) fn new(consumer: Arc<Consumer>, topic: &str, partition: i32, waker: Waker) -> Result<Self> {
        unsafe extern "C" fn wake(_: *mut c::rd_kafka_t, waker: *mut c_void) {
            // SAFETY: this is `_waker`, which outlives the callback; see `drop`.
            unsafe { &*waker.cast::<Waker>() }.wake_by_ref();
        }

        let topic = CString::new(topic).map_err(Error::lasting)?;
        // SAFETY: the client and the name are live. The result is null or a handle that is ours to destroy.
        let queue =
            unsafe { c::rd_kafka_queue_get_partition(consumer.client().native_ptr(), topic.as_ptr(), partition) };
        let queue = NonNull::new(queue).ok_or_else(|| Error::lasting("librdkafka has no queue for the partition"))?;
        let waker = Arc::new(waker);
        // SAFETY: the queue is live, and a `Waker` may be used from any thread.
        unsafe {
            c::rd_kafka_queue_forward(queue.as_ptr(), ptr::null_mut());
            c::rd_kafka_queue_cb_event_enable(queue.as_ptr(), Some(wake), Arc::as_ptr(&waker).cast_mut().cast());
        }
        Ok(Self { queue, topic, partition, _waker: waker, consumer })
    }

    /// Takes about `bytes` of messages, or what is there, and passes on the notices among them.
    pub(crate) fn take(&mut self, bytes: usize, mut notice: impl FnMut(Notice)) -> Batch {
        let mut batch = Batch { messages: Vec::new(), size: 0, _consumer: self.consumer.clone() };
        let mut taken = [ptr::null_mut(); STEP];
        // The first message shows how many more will fit.
        let mut wanted = 1;
        loop {
            // SAFETY: the queue is live, and `taken` has room for `wanted` pointers.
            let count = unsafe { c::rd_kafka_consume_batch_queue(self.queue.as_ptr(), 0, taken.as_mut_ptr(), wanted) };
            let count = usize::try_from(count).unwrap_or(0);
            batch.messages.reserve(count);
            for message in taken[..count].iter().copied().filter_map(NonNull::new).map(Fetched) {
                match message.notice() {
                    Some(found) => notice(found),
                    None => {
                        batch.size += message.size();
                        batch.messages.push(message);
                    }
                }
            }
            if count < wanted || batch.size >= bytes.max(1) {
                return batch;
            }
            if let Some(typical) = batch.size.checked_div(batch.messages.len()) {
                wanted = ((bytes - batch.size) / typical).clamp(1, STEP);
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        // SAFETY: the queue is live.
        unsafe { c::rd_kafka_queue_length(self.queue.as_ptr()) == 0 }
    }

    /// Where the partition ended at the last fetch, open transactions included. `None` if that fetch failed.
    pub(crate) fn high_watermark(&self) -> Option<i64> {
        let (client, mut low, mut high) = (self.consumer.client().native_ptr(), -1, -1);
        // SAFETY: all the pointers are live. On failure it leaves both offsets alone.
        unsafe { c::rd_kafka_get_watermark_offsets(client, self.topic.as_ptr(), self.partition, &mut low, &mut high) };
        (high >= 0).then_some(high)
    }
}

impl Drop for PartitionQueue {
    fn drop(&mut self) {
        // SAFETY: the handle is ours. The callback runs under the queue's lock, so it is over once it is disabled.
        unsafe {
            c::rd_kafka_queue_cb_event_enable(self.queue.as_ptr(), None, ptr::null_mut());
            c::rd_kafka_queue_destroy(self.queue.as_ptr());
        }
    }
}

/// Consecutive messages of one partition, still in the buffers that they were fetched into.
pub(crate) struct Batch {
    messages: Vec<Fetched>,
    size: usize,
    /// Last, so that it is dropped after the messages.
    _consumer: Arc<Consumer>,
}

impl Batch {
    /// The bytes of the keys and values, and one more for each message.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn last_offset(&self) -> Option<i64> {
        self.messages.last().map(|message| message.fields().offset)
    }

    /// Drops the messages at or after `end`.
    pub(crate) fn cut_at(&mut self, end: i64) {
        let kept = self.messages.partition_point(|message| message.fields().offset < end);
        self.size -= self.messages.drain(kept..).map(|message| message.size()).sum::<usize>();
    }

    /// Visits each message. Asking for headers costs librdkafka an allocation even where there are none.
    #[inline]
    pub(crate) fn for_each(&mut self, with_headers: bool, mut visit: impl FnMut(&Message<'_>)) {
        let mut headers = Vec::new();
        for message in &mut self.messages {
            let count = if with_headers { message.copy_headers(&mut headers) } else { 0 };
            visit(&message.view(&headers[..count]));
        }
    }
}

/// A message or a notice. It never leaves this module, where it is always dropped before its client.
struct Fetched(NonNull<c::rd_kafka_message_t>);

// SAFETY: a message may be used and destroyed on any thread; what it shares with others is counted atomically.
unsafe impl Send for Fetched {}

impl Fetched {
    #[inline]
    fn fields(&self) -> &c::rd_kafka_message_t {
        // SAFETY: it is live until dropped, and librdkafka does not change it once it is handed out.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn size(&self) -> usize {
        self.fields().key_len + self.fields().len + 1
    }

    #[inline]
    fn notice(&self) -> Option<Notice> {
        let fields = self.fields();
        fields.err.is_error().then(|| match fields.err.into() {
            Code::PartitionEOF => Notice::CaughtUp(fields.offset),
            code => Notice::Failed(code, String::from_utf8_lossy(self.view(&[]).value.unwrap_or_default()).into()),
        })
    }

    #[inline]
    fn view<'a>(&'a self, headers: &'a [(String, Vec<u8>)]) -> Message<'a> {
        let fields = self.fields();
        // SAFETY: the message is live, and its key and payload are each null or that many bytes that live as long.
        let (key, value, millis) = unsafe {
            let millis = c::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut());
            (bytes(fields.key, fields.key_len), bytes(fields.payload, fields.len), millis)
        };
        let timestamp = (millis != -1).then_some(Timestamp::from_millis(millis));
        Message { key, value, headers, timestamp, partition: fields.partition as u32, offset: fields.offset as u64 }
    }

    /// Writes the headers over the first of `out`, whose memory is kept for the next message, and counts them.
    /// It takes `&mut` because librdkafka parses them into the message on first use.
    fn copy_headers(&mut self, out: &mut Vec<(String, Vec<u8>)>) -> usize {
        let (mut headers, mut name, mut value, mut size) = (ptr::null_mut(), ptr::null(), ptr::null(), 0);
        let mut count = 0;
        // SAFETY: the message is live and owns its headers. Each name ends in a zero, and each value is null or
        // `size` bytes.
        unsafe {
            if c::rd_kafka_message_headers(self.0.as_ptr(), &mut headers).is_error() {
                return 0;
            }
            while !c::rd_kafka_header_get_all(headers, count, &mut name, &mut value, &mut size).is_error() {
                if count == out.len() {
                    out.push(Default::default());
                }
                CStr::from_ptr(name).to_string_lossy().as_ref().clone_into(&mut out[count].0);
                bytes(value, size).unwrap_or_default().clone_into(&mut out[count].1);
                count += 1;
            }
        }
        count
    }
}

impl Drop for Fetched {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is ours, and nothing borrows from it any more.
        unsafe { c::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

/// # Safety
///
/// `start` must be null, or point to `len` bytes that do not change during `'a`.
#[inline]
unsafe fn bytes<'a>(start: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), len) })
}
