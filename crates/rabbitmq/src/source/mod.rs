mod chunk;
mod reader;

use std::fmt;
use std::num::NonZeroU16;
use std::sync::Arc;

use sluiceway_connector::{Error, MessageDecoder, Reader, Result, ServiceUri, Source, SourceContext, SourceInfo};

use self::reader::{QueueReader, Subscription};
use crate::Broker;

/// Reads a queue, at least once. It needs checkpoints, as it acknowledges a message only when one covers it.
///
/// A decoder sees the routing key as a message's key, and its `message_id` as a header of that name.
///
/// ```
/// # use sluiceway_conformance::Row as Article;
/// # use sluiceway_connector::Payload;
/// # use sluiceway_formats::Json;
/// # use sluiceway_rabbitmq::{Broker, RabbitSource};
/// let source: RabbitSource<Article> = RabbitSource::new(Broker::new("localhost"), "articles", Payload(Json));
/// ```
pub struct RabbitSource<T> {
    origin: Origin,
    decoder: Arc<dyn MessageDecoder<T>>,
}

/// All of the source's settings that do not depend on the records' type.
struct Origin {
    broker: Broker,
    queue: String,
    prefetch: u16,
}

const PREFETCH: u16 = 8192;

impl<T> RabbitSource<T> {
    /// Reads a classic or quorum queue, which must exist.
    pub fn new(broker: Broker, queue: impl Into<String>, decoder: impl MessageDecoder<T>) -> Self {
        Self { origin: Origin { broker, queue: queue.into(), prefetch: PREFETCH }, decoder: Arc::new(decoder) }
    }

    /// Reads `amqp://USER:PASSWORD@HOST:PORT/VHOST?queue=NAME`, or `amqps://…`.
    pub fn from_uri(mut uri: ServiceUri, decoder: Arc<dyn MessageDecoder<T>>) -> Result<Self> {
        let queue = uri.take("queue")?.ok_or_else(|| Error::lasting("name the queue with ?queue=NAME").at(&uri))?;
        let prefetch = uri.take("prefetch")?.map_or(PREFETCH, NonZeroU16::get);
        let broker = Broker::from_uri(uri, &["queue", "prefetch"])?;
        Ok(Self { origin: Origin { broker, queue, prefetch }, decoder })
    }

    /// How many messages may be unacknowledged, and so in memory: 8,192. Half of them call for a checkpoint.
    #[must_use]
    pub fn prefetch(mut self, messages: NonZeroU16) -> Self {
        self.origin.prefetch = messages.get();
        self
    }
}

impl<T: 'static> Source<T> for RabbitSource<T> {
    fn info(&self) -> SourceInfo {
        let Origin { broker, queue, .. } = &self.origin;
        let identity = format!("RabbitMQ virtual host {}, queue {queue}", broker.vhost);
        SourceInfo { name: self.origin.to_string(), identity, ..SourceInfo::default() }
    }

    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<T>>> {
        let subscription = Subscription::open(&self.origin, cx).map_err(|error| error.at(&self.origin))?;
        Ok(Box::new(QueueReader { subscription, decoder: self.decoder.clone() }))
    }
}

impl<T> fmt::Debug for RabbitSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RabbitSource({})", self.origin)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue {} of {}", self.queue, self.broker)
    }
}
