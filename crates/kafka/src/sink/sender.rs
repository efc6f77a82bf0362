//! An idempotent producer, which keeps each partition's messages whole and in order across reconnects.

use std::fmt::Display;
use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;
use sluiceway_connector::{Error, Output, Result, Writer};

use super::limits::Limits;
use crate::Topic;
use crate::client::{self, Client, Producer};
use crate::native::TopicProducer;

/// The most records given to librdkafka in one call.
pub(super) const STEP: usize = 4096;
/// How often a wait looks for failures. Success ends it at once.
const LOOK: Duration = Duration::from_millis(5);
/// How long a wait may last before it is logged.
const STALL: Duration = Duration::from_secs(3);

pub(super) struct Sender {
    topic: Topic,
    producer: TopicProducer,
}

impl Sender {
    /// A sender that never lingers. Under load, batches form while earlier ones are in flight.
    pub(super) fn at_once(topic: &Topic, limits: Limits) -> Result<Self> {
        // Long enough for a broker to restart, since a job without checkpoints cannot start again.
        Self::open(topic, limits, &[("linger.ms", &0), ("message.timeout.ms", &60_000)])
    }

    pub(super) fn open(topic: &Topic, limits: Limits, settings: &[(&str, &dyn Display)]) -> Result<Self> {
        let common: [(&str, &dyn Display); _] = [
            ("enable.idempotence", &true),
            // librdkafka's default, CRC32, disagrees with Java's.
            ("partitioner", &"murmur2_random"),
            // A delivered message is then forgotten on librdkafka's own thread, with no report to poll for.
            ("delivery.report.only.error", &true),
            ("message.max.bytes", &limits.message_bytes()),
            ("queue.buffering.max.kbytes", &(32 << 10)),
            // A transaction that closely follows another is told to try again. The pause doubles each time.
            ("retry.backoff.ms", &5),
        ];
        let mut config = topic.config(&[&common, settings].concat())?;
        config.set("batch.size", limits.batch_bytes_within(topic.number("batch.size")).to_string());
        let producer = TopicProducer::new(client::create(&config)?, topic.name())?;
        let client = producer.client();
        // The first answer comes from a connection that is then closed. The second makes librdkafka ask for its
        // producer id now, rather than hold up the first messages for half a second.
        for _ in 0..2 {
            client.ask(|timeout| client.count_partitions(topic.name(), timeout))?;
        }
        Ok(Self { topic: topic.clone(), producer })
    }

    pub(super) fn topic(&self) -> &Topic {
        &self.topic
    }

    pub(super) fn client(&self) -> &Producer {
        self.producer.client()
    }

    /// Queues these records, waiting for room if need be.
    pub(super) fn send(&mut self, output: &Output, mut records: Range<usize>) -> Result<()> {
        let (mut wait, mut drained) = (Wait::new(), false);
        while !records.is_empty() {
            let step = records.clone().take(STEP).map(|index| output.get(index));
            match self.producer.enqueue(step).map_err(|code| self.refusal(code))? {
                0 if drained => return Err(Error::lasting("a message is larger than `queue.buffering.max.kbytes`")),
                0 => drained = self.drain(&mut wait)?,
                queued => (records.start, wait, drained) = (records.start + queued, Wait::new(), false),
            }
        }
        Ok(())
    }

    /// Returns once the brokers have confirmed every message, or `message.timeout.ms` has failed one.
    pub(super) fn confirm(&self) -> Result<()> {
        let mut wait = Wait::new();
        while !self.drain(&mut wait)? {}
        self.check()?;
        self.client().context().forget_trouble();
        Ok(())
    }

    pub(super) fn explain(&self, failure: &KafkaError) -> Error {
        self.client().serve_events();
        self.client().context().explain(failure)
    }

    /// Waits a moment for the queue to empty, and says whether it has.
    fn drain(&self, wait: &mut Wait) -> Result<bool> {
        if self.producer.drain(LOOK) {
            return Ok(true);
        }
        self.check()?;
        if !wait.logged && wait.since.elapsed() > STALL {
            wait.logged = true;
            tracing::warn!(
                "{}: {}; still trying",
                self.topic,
                self.explain(&KafkaError::Flush(Code::OperationTimedOut))
            );
        }
        Ok(false)
    }

    fn check(&self) -> Result<()> {
        self.client().poll(Duration::ZERO);
        self.client().context().all_delivered()
    }

    /// A producer that has failed refuses messages with a code that says only that; the cause is elsewhere.
    fn refusal(&self, code: Code) -> Error {
        let refusal = self.explain(&KafkaError::MessageProduction(code));
        let fatal = self.client().client().fatal_error().map(|(code, why)| client::error(code, why));
        fatal.or(self.check().err()).unwrap_or(refusal)
    }
}

struct Wait {
    since: Instant,
    logged: bool,
}

impl Wait {
    fn new() -> Self {
        Self { since: Instant::now(), logged: false }
    }
}

impl Writer for Sender {
    fn write(&mut self, output: &Output) -> Result<()> {
        self.send(output, 0..output.len()).and_then(|()| self.check()).map_err(|error| error.at(&self.topic))
    }

    fn flush(&mut self) -> Result<()> {
        self.confirm().map_err(|error| error.at(&self.topic))
    }
}
