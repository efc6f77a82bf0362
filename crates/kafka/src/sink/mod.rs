//! The sink. [`sender`] delivers records at once, [`publisher`] wraps that in transactions, and [`limits`] keeps out
//! the records that the topic would refuse.

mod limits;
mod publisher;
mod sender;

use std::fmt;
use std::sync::{Arc, OnceLock};

use sluiceway_connector::{Cause, Destination, Encoder, Publisher, Result, ServiceUri, SinkContext, Support, Writer};

use self::limits::Limits;
use self::publisher::Transactions;
use self::sender::Sender;
use crate::Topic;

/// Writes to a topic: exactly once from checkpoints, by transactions, or at once.
///
/// A keyed stream's key becomes the message's key, and picks the partition that Kafka's Java client would.
pub struct KafkaSink<T> {
    topic: Topic,
    encoder: Arc<dyn Encoder<T>>,
    limits: OnceLock<Limits>,
}

impl<T> KafkaSink<T> {
    /// Writes each record as one message to a topic that exists.
    pub fn new(topic: Topic, encoder: impl Encoder<T>) -> Self {
        Self { topic, encoder: Arc::new(encoder), limits: OnceLock::new() }
    }

    /// From `kafka://USER:PASSWORD@HOST:PORT/TOPIC`, with the options `tls`, `ca`, and librdkafka's own.
    pub fn from_uri(uri: ServiceUri, encoder: Arc<dyn Encoder<T>>) -> Result<Self> {
        Ok(Self { topic: Topic::from_uri(uri, &[])?, encoder, limits: OnceLock::new() })
    }

    #[inline]
    fn limits(&self) -> Limits {
        self.limits.get().copied().unwrap_or_default()
    }
}

impl<T: 'static> Encoder<T> for KafkaSink<T> {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.encode_keyed(&[], record, out)
    }

    fn encode_keyed(&self, key: &[u8], record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        let start = out.len();
        self.encoder.encode_keyed(key, record, out)?;
        self.limits().admit(key.len(), out.len() - start)
    }
}

impl<T: 'static> Destination for KafkaSink<T> {
    fn name(&self) -> String {
        self.topic.to_string()
    }

    fn identity(&self) -> String {
        self.topic.identity()
    }

    fn prepare(&self, _cx: &SinkContext) -> Result<Support> {
        let limits = Limits::of(&self.topic).map_err(|error| error.at(&self.topic))?;
        self.limits.get_or_init(|| limits);
        Ok(Support::ExactlyOnce)
    }

    fn writer(&self, _cx: &SinkContext) -> Result<Box<dyn Writer>> {
        Ok(Box::new(Sender::at_once(&self.topic, self.limits()).map_err(|error| error.at(&self.topic))?))
    }

    fn publisher(&self, cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(Transactions::open(&self.topic, self.limits(), cx).map_err(|error| error.at(&self.topic))?))
    }
}

impl<T> fmt::Debug for KafkaSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaSink").field(&self.topic).finish()
    }
}
