mod link;
mod sender;

use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use sluiceway_connector::{
    Cause, Destination, Encoder, Error, Publisher, Result, ServiceUri, SinkContext, Support, Writer,
};

use self::link::Link;
use self::sender::{Sender, Shared};
use crate::Broker;

/// Publishes records as persistent messages, at least once.
///
/// A record counts as written only when the broker has confirmed it and routed it to a queue. A message that is sent
/// again, after a lost connection or from a checkpoint, has the same body and `message_id` as before.
///
/// ```
/// # use sluiceway_conformance::Row as Article;
/// # use sluiceway_formats::Json;
/// # use sluiceway_rabbitmq::{Broker, RabbitSink};
/// let broker = Broker::new("mq.example").tls().login("jobs", "secret");
/// let sink: RabbitSink<Article> = RabbitSink::exchange(broker, "news", "articles.new", Json);
/// ```
pub struct RabbitSink<T> {
    target: Target,
    encoder: Arc<dyn Encoder<T>>,
    shared: Arc<Shared>,
}

/// All of the sink's settings that do not depend on the records' type.
#[derive(Clone)]
struct Target {
    broker: Broker,
    route: Route,
    content_type: Option<String>,
    max_message_size: usize,
    timeout: Duration,
}

#[derive(Clone)]
enum Route {
    Queue(String),
    Exchange { name: String, routing_key: String },
}

impl<T> RabbitSink<T> {
    /// Publishes to a queue. A missing one is declared durable; one that exists is used as it is.
    pub fn queue(broker: Broker, name: impl Into<String>, encoder: impl Encoder<T>) -> Self {
        Self::new(Target::new(broker, Route::Queue(name.into())), Arc::new(encoder))
    }

    /// Publishes to an exchange, which must exist and route the key to some queue.
    pub fn exchange(
        broker: Broker,
        name: impl Into<String>,
        routing_key: impl Into<String>,
        encoder: impl Encoder<T>,
    ) -> Self {
        let route = Route::Exchange { name: name.into(), routing_key: routing_key.into() };
        Self::new(Target::new(broker, route), Arc::new(encoder))
    }

    /// Reads `amqp://USER:PASSWORD@HOST:PORT/VHOST?queue=NAME` or `?exchange=NAME&routing_key=KEY`, or `amqps://…`.
    pub fn from_uri(uri: ServiceUri, encoder: Arc<dyn Encoder<T>>) -> Result<Self> {
        Ok(Self::new(Target::from_uri(uri)?, encoder))
    }

    fn new(target: Target, encoder: Arc<dyn Encoder<T>>) -> Self {
        Self { target, encoder, shared: Arc::default() }
    }

    /// Labels the messages, as with `application/json`.
    #[must_use]
    pub fn content_type(mut self, content_type: impl Into<String>) -> Self {
        self.target.content_type = Some(content_type.into());
        self
    }

    /// The broker's `max_message_size`, which it does not tell: 16 MiB. A larger record is a bad record.
    #[must_use]
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.target.max_message_size = bytes;
        self
    }

    /// How long to keep trying while the broker confirms nothing, before reporting a passing error: 30 s.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.target.timeout = timeout;
        self
    }
}

impl<T: 'static> Encoder<T> for RabbitSink<T> {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        let start = out.len();
        self.encoder.encode(record, out)?;
        let (size, limit) = (out.len() - start, self.target.max_message_size);
        if size > limit {
            return Err(format!("the message takes {size} bytes, and max_message_size is {limit}").into());
        }
        Ok(())
    }
}

impl<T: 'static> Destination for RabbitSink<T> {
    fn name(&self) -> String {
        self.target.to_string()
    }

    fn identity(&self) -> String {
        format!("RabbitMQ virtual host {}, {}", self.target.broker.vhost, self.target.route)
    }

    fn prepare(&self, _cx: &SinkContext) -> Result<Support> {
        Link::open(&self.target).map_err(|error| error.at(&self.target))?;
        let why = "RabbitMQ delivers at least once; a repeated message has the message_id of the first";
        Ok(Support::IdenticalRepeats(why.to_owned()))
    }

    fn writer(&self, cx: &SinkContext) -> Result<Box<dyn Writer>> {
        // After a restart a number may fall to another record, so the epoch keeps the ids apart.
        Ok(Box::new(Sender::open(&self.target, &self.shared, format!("{}-e{}-", cx.slot, cx.epoch))?))
    }

    fn publisher(&self, cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(Sender::open(&self.target, &self.shared, format!("{}-", cx.slot))?))
    }
}

impl<T> fmt::Debug for RabbitSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RabbitSink({})", self.target)
    }
}

impl Target {
    const OPTIONS: [&str; 6] = ["queue", "exchange", "routing_key", "content_type", "max_message_size", "timeout"];

    fn new(broker: Broker, route: Route) -> Self {
        Self { broker, route, content_type: None, max_message_size: 16 << 20, timeout: Duration::from_secs(30) }
    }

    fn from_uri(mut uri: ServiceUri) -> Result<Self> {
        let route = match (uri.take("queue")?, uri.take("exchange")?, uri.take::<String>("routing_key")?) {
            (Some(name), None, None) => Route::Queue(name),
            (None, Some(name), key) => Route::Exchange { name, routing_key: key.unwrap_or_default() },
            _ => return Err(Error::lasting("give either ?queue=NAME or ?exchange=NAME&routing_key=KEY").at(uri)),
        };
        let content_type = uri.take("content_type")?;
        let size = uri.take::<NonZeroUsize>("max_message_size")?;
        let seconds = uri.take::<NonZeroU32>("timeout")?;
        let usual = Self::new(Broker::from_uri(uri, &Self::OPTIONS)?, route);
        Ok(Self {
            content_type,
            max_message_size: size.map_or(usual.max_message_size, NonZeroUsize::get),
            timeout: seconds.map_or(usual.timeout, |seconds| Duration::from_secs(seconds.get().into())),
            ..usual
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.route, self.broker)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(name) => write!(f, "queue {name}"),
            Self::Exchange { name, routing_key } => write!(f, "exchange {name} (routing key {routing_key:?})"),
        }
    }
}
