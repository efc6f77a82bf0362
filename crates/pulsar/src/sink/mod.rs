//! [`packing`] turns output into numbered batches, the same way every time. An [`outlet`] gives each partition's to a
//! [`lane`], which sends them until they are confirmed. The broker drops those whose numbers it has seen.

mod lane;
mod outlet;
mod packing;
mod publisher;
mod survey;
mod writer;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sluiceway_connector::{Cause, Destination, Encoder, Error, Publisher, Result, ServiceUri};
use sluiceway_connector::{SinkContext, Support, Writer};

use self::publisher::TopicPublisher;
use self::survey::Survey;
use self::writer::TopicWriter;
use crate::PulsarTopic;

/// Writes to a Pulsar topic, choosing a key's partition as the Java client does.
pub struct PulsarSink<T> {
    target: Target,
    encoder: Arc<dyn Encoder<T>>,
}

/// The part of a sink that is the same for every type of record.
struct Target {
    topic: PulsarTopic,
    admin: Option<String>,
    create: bool,
    allow_repeats: bool,
    send_timeout: Duration,
    survey: OnceLock<Survey>,
}

impl<T> PulsarSink<T> {
    /// Writes to a topic that exists.
    pub fn new(topic: PulsarTopic, encoder: impl Encoder<T>) -> Self {
        Self { target: Target::new(topic), encoder: Arc::new(encoder) }
    }

    /// Writes to `pulsar://HOST:PORT/TENANT/NAMESPACE/TOPIC`, whose options are named after the builders' methods.
    pub fn from_uri(uri: ServiceUri, encoder: Arc<dyn Encoder<T>>) -> Result<Self> {
        Ok(Self { target: Target::from_uri(uri)?, encoder })
    }

    /// Where to ask whether the topic deduplicates. The default is port 8080 of the service's host, or 8443 with TLS.
    #[must_use]
    pub fn admin(mut self, url: impl Into<String>) -> Self {
        self.target.admin = Some(url.into());
        self
    }

    /// Lets the broker create a missing topic, if its policy allows that.
    #[must_use]
    pub fn create(mut self) -> Self {
        self.target.create = true;
        self
    }

    /// If the broker has forgotten how far the job had got, sends the last checkpoint's output again in place of
    /// stopping.
    #[must_use]
    pub fn allow_repeats(mut self) -> Self {
        self.target.allow_repeats = true;
        self
    }

    /// How long output that shows at once may wait for a broker that confirms nothing. The default is a minute.
    #[must_use]
    pub fn send_timeout(mut self, timeout: Duration) -> Self {
        self.target.send_timeout = timeout;
        self
    }
}

impl Target {
    fn new(topic: PulsarTopic) -> Self {
        let send_timeout = Duration::from_secs(60);
        Self { topic, admin: None, create: false, allow_repeats: false, send_timeout, survey: OnceLock::new() }
    }

    fn from_uri(mut uri: ServiceUri) -> Result<Self> {
        let admin = uri.take("admin")?;
        let create = uri.take("create")?.unwrap_or(false);
        let allow_repeats = uri.take("allow_repeats")?.unwrap_or(false);
        let timeout = uri.take("send_timeout_ms")?.map(Duration::from_millis);
        let usual = Self::new(PulsarTopic::from_uri(uri, &["admin", "create", "allow_repeats", "send_timeout_ms"])?);
        Ok(Self { admin, create, allow_repeats, send_timeout: timeout.unwrap_or(usual.send_timeout), ..usual })
    }

    fn survey(&self) -> Result<&Survey> {
        self.survey.get().ok_or_else(|| Error::lasting("the sink has not been prepared"))
    }

    #[inline]
    fn check_size(&self, size: usize) -> Result<(), Cause> {
        match self.survey()?.max_record_bytes {
            limit if size <= limit => Ok(()),
            limit => Err(format!("it is {size} bytes with its key, but {} takes at most {limit}", self.topic).into()),
        }
    }
}

impl<T: 'static> Encoder<T> for PulsarSink<T> {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.encode_keyed(&[], record, out)
    }

    fn encode_keyed(&self, key: &[u8], record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        let start = out.len();
        self.encoder.encode_keyed(key, record, out)?;
        str::from_utf8(key).map_err(|_| "a message's key must be text")?;
        self.target.check_size(key.len() + out.len() - start)
    }
}

impl<T: 'static> Destination for PulsarSink<T> {
    fn name(&self) -> String {
        self.target.topic.to_string()
    }

    fn identity(&self) -> String {
        self.target.topic.full_name()
    }

    fn prepare(&self, _cx: &SinkContext) -> Result<Support> {
        let survey = Survey::take(&self.target).map_err(|error| error.at(&self.target.topic))?;
        Ok(self.target.survey.get_or_init(|| survey).support.clone())
    }

    fn writer(&self, cx: &SinkContext) -> Result<Box<dyn Writer>> {
        Ok(Box::new(TopicWriter::open(&self.target, cx)?))
    }

    fn publisher(&self, cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(TopicPublisher::open(&self.target, cx)?))
    }
}
