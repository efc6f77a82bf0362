//! What a topic will accept. A record that it would refuse must never reach a checkpoint.

use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use sluiceway_connector::{Cause, MAX_RECORD_BYTES, Result};

use crate::Topic;
use crate::client::{self, Client, Consumer, Events, PATIENCE};

/// More than the headers of a batch and of one record.
const FRAMING: usize = 128;
/// librdkafka's default size for a batch, and a little under a broker's default limit.
const USUAL_BATCH: usize = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// The largest batch that the broker takes.
    largest: usize,
    /// A compacted topic refuses messages that have no key.
    compacted: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { largest: USUAL_BATCH, compacted: false }
    }
}

impl Limits {
    /// Checks the address, the login and the topic, and reads the topic's settings if this user may.
    pub(super) fn of(topic: &Topic) -> Result<Self> {
        let config = topic.config(&[])?;
        // An admin client cannot be polled for the reason that a connection failed.
        let probe: Consumer = client::create(&config)?;
        probe.ask(|timeout| probe.count_partitions(topic.name(), timeout))?;

        let admin: AdminClient<Events> = client::create(&config)?;
        let resources = [ResourceSpecifier::Topic(topic.name())];
        let options = AdminOptions::new().request_timeout(Some(PATIENCE));
        let described =
            probe.ask(|_| match futures_executor::block_on(admin.describe_configs(&resources, &options))?.pop() {
                None | Some(Err(Code::TopicAuthorizationFailed)) => Ok(None),
                Some(described) => described.map(Some).map_err(KafkaError::AdminOp),
            })?;
        let setting = |name| described.as_ref()?.get(name)?.value.as_deref();
        let known =
            [setting("max.message.bytes").and_then(|bytes| bytes.parse().ok()), topic.number("message.max.bytes")];
        Ok(Self {
            largest: known.into_iter().flatten().min().unwrap_or(USUAL_BATCH).min(2 * MAX_RECORD_BYTES),
            compacted: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
        })
    }

    /// The most bytes of key and value in a message. Compression can make random bytes a little longer.
    #[inline]
    fn room(self) -> usize {
        self.largest.saturating_sub(FRAMING + self.largest / 128).min(MAX_RECORD_BYTES)
    }

    /// For librdkafka's `message.max.bytes`, which is at least 1000.
    pub(super) fn message_bytes(self) -> usize {
        self.largest.max(1000)
    }

    /// For librdkafka's `batch.size`. It does not split a batch that the broker finds too large.
    pub(super) fn batch_bytes_within(self, wanted: Option<usize>) -> usize {
        wanted.unwrap_or(USUAL_BATCH).min(self.room()).max(1)
    }

    /// Refuses a message with a key and a value of these sizes if the topic would.
    #[inline]
    pub(super) fn admit(self, key: usize, value: usize) -> Result<(), Cause> {
        let (size, room) = (key + value, self.room());
        if size > room {
            Err(format!(
                "the message is too large: it has {size} bytes, and `max.message.bytes` leaves room for {room}"
            )
            .into())
        } else if self.compacted && key == 0 {
            Err("the topic is compacted, so each message needs a key; write a keyed stream".into())
        } else {
            Ok(())
        }
    }
}
