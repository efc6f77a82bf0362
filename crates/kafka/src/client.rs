//! What consumers and producers share: asking the brokers a question, and saying why that failed.

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use sluiceway_connector::{Backoff, Error, ErrorKind, Result};

/// How long to keep asking brokers that do not answer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(7);
/// How long to keep asking after a refusal, as a topic made a moment ago is not yet known to every broker.
const SECOND_OPINION: Duration = Duration::from_secs(1);
/// Polling for no time at all would stop at the first log line.
const BRIEFLY: Duration = Duration::from_millis(1);

pub(crate) type Consumer = BaseConsumer<Events>;
pub(crate) type Producer = BaseProducer<Events>;

/// A consumer or a producer.
pub(crate) trait Client: FromClientConfigAndContext<Events> {
    fn common(&self) -> &rdkafka::client::Client<Events>;

    /// Passes the logs, errors and delivery reports that have gathered to [`Events`].
    fn serve_events(&self);

    /// Repeats a request, which is given its time-out, for a few seconds at most.
    fn ask<T>(&self, mut request: impl FnMut(Duration) -> KafkaResult<T>) -> Result<T> {
        let (started, mut backoff, events) = (Instant::now(), Backoff::default(), self.common().context());
        // A request does not end early when the login is refused, so the first ones are short.
        let mut timeout = Duration::from_millis(500);
        loop {
            let failure = match request(timeout) {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            self.serve_events();
            let error = events.explain(&failure);
            let refused = error.kind() == ErrorKind::Lasting || events.heard().all_down;
            if started.elapsed() > if refused { SECOND_OPINION } else { PATIENCE } {
                return Err(error);
            }
            thread::sleep(backoff.next_pause());
            timeout = (timeout * 2).min(PATIENCE / 2);
        }
    }

    fn count_partitions(&self, topic: &str, timeout: Duration) -> KafkaResult<usize> {
        let metadata = self.common().fetch_metadata(Some(topic), timeout)?;
        let topic = metadata.topics().first().ok_or(KafkaError::MetadataFetch(Code::UnknownTopicOrPartition))?;
        match topic.error() {
            Some(code) => Err(KafkaError::MetadataFetch(code.into())),
            None => Ok(topic.partitions().len()),
        }
    }
}

impl Client for Consumer {
    fn common(&self) -> &rdkafka::client::Client<Events> {
        self.client()
    }

    fn serve_events(&self) {
        // No message is lost here, since each partition has a queue of its own.
        while self.poll(BRIEFLY).is_some() {}
    }
}

impl Client for Producer {
    fn common(&self) -> &rdkafka::client::Client<Events> {
        self.client()
    }

    fn serve_events(&self) {
        self.poll(BRIEFLY);
    }
}

/// Makes a client, which connects in the background.
pub(crate) fn create<C: FromClientConfigAndContext<Events>>(config: &ClientConfig) -> Result<C> {
    config.create_with_context(Events::default()).map_err(|failure| match failure {
        // The failure's own text quotes the value, which may be a secret.
        KafkaError::ClientConfig(_, why, name, _) => Error::lasting(format_args!("option `{name}`: {why}")),
        KafkaError::ClientCreation(why) => Error::lasting(why),
        failure => Error::lasting(failure),
    })
}

/// An offset for each partition, in the order given.
pub(crate) fn offset_list(
    topic: &str,
    offsets: impl IntoIterator<Item = (usize, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition(topic, partition as i32).set_offset(offset)?;
    }
    Ok(list)
}

/// The offsets in a broker's answer: `None` for a partition that has no such offset.
pub(crate) fn offsets_in(answer: &TopicPartitionList) -> KafkaResult<Vec<Option<i64>>> {
    let offset = |offset: Offset| offset.to_raw().filter(|offset| *offset >= 0);
    answer.elements().iter().map(|partition| partition.error().map(|()| offset(partition.offset()))).collect()
}

/// What the consumer's group has stored for each of the first `partitions`. It waits for pending transactions.
pub(crate) fn committed(consumer: &Consumer, topic: &str, partitions: usize) -> Result<Vec<Option<i64>>> {
    consumer.ask(|timeout| {
        let wanted = offset_list(topic, (0..partitions).map(|partition| (partition, Offset::Invalid)))?;
        offsets_in(&consumer.committed_offsets(wanted, timeout)?)
    })
}

/// An error that lasts or passes as its code says.
pub(crate) fn error(code: Code, text: impl Display) -> Error {
    match code {
        Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::UnknownPartition => {
            Error::lasting("the topic does not exist; check its name, or create it")
        }
        Code::InvalidTransactionTimeout => Error::lasting(
            "the option `transaction.timeout.ms` (60000 unless set) is above the broker's \
             `transaction.max.timeout.ms`; lower it",
        ),
        Code::BadCompression
        | Code::BadMessage
        | Code::ClusterAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::InvalidArgument
        | Code::InvalidGroupId
        | Code::InvalidRecord
        | Code::InvalidTimestamp
        | Code::InvalidTopic
        | Code::MessageBatchTooLarge
        | Code::MessageSizeTooLarge
        | Code::NotImplemented
        | Code::PolicyViolation
        | Code::TopicAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed
        | Code::UnsupportedCompressionType
        | Code::UnsupportedFeature
        | Code::UnsupportedVersion => Error::lasting(text),
        _ => Error::passing(text),
    }
}

/// Receives what a client reports in the background. A failed request says little more than "timed out"; the reason
/// arrives here.
#[derive(Default)]
pub(crate) struct Events(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    /// The latest trouble with a connection.
    trouble: Option<Error>,
    all_down: bool,
    /// Why the first message that was not delivered was not.
    undelivered: Option<KafkaError>,
}

impl Events {
    /// The best account of a failure. What was heard explains only failures to get an answer.
    pub(crate) fn explain(&self, failure: &KafkaError) -> Error {
        let code = failure.rdkafka_error_code().unwrap_or(Code::Fail);
        let unanswered = matches!(
            code,
            Code::AllBrokersDown | Code::BrokerTransportFailure | Code::MessageTimedOut | Code::OperationTimedOut
        );
        match (failure, self.heard().trouble.clone()) {
            (_, Some(trouble)) if unanswered => trouble,
            (_, None) if unanswered => Error::passing("the brokers do not answer; check the address and `tls`"),
            (KafkaError::Transaction(why), _) => error(code, why),
            _ => error(code, failure),
        }
    }

    /// Drops the trouble heard so far, once it is known to be over.
    pub(crate) fn forget_trouble(&self) {
        let mut heard = self.heard();
        (heard.trouble, heard.all_down) = (None, false);
    }

    /// Fails once any message has been reported as not delivered.
    pub(crate) fn all_delivered(&self) -> Result<()> {
        let undelivered = self.heard().undelivered.clone();
        undelivered.map_or(Ok(()), |failure| Err(self.explain(&failure)))
    }

    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Events {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        // Failed connections also reach `error`, and a producer's options also reach the consumers beside it.
        if level as i32 > RDKafkaLogLevel::Warning as i32 || matches!(facility, "FAIL" | "CONFWARN") {
            tracing::debug!(target: "librdkafka", "{facility}: {line}");
        } else {
            tracing::warn!(target: "librdkafka", "{facility}: {line}");
        }
    }

    fn error(&self, failure: KafkaError, reason: &str) {
        tracing::debug!(target: "librdkafka", "{failure}: {reason}");
        // A connection that breaks during a handshake is reported under the same codes as a refusal.
        let cut_short = reason.contains("Local: ") || reason.contains("Disconnected");
        let mut heard = self.heard();
        match failure.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => heard.all_down = true,
            Some(Code::Authentication | Code::SSL) if !cut_short => heard.trouble = Some(Error::lasting(reason)),
            _ => heard.trouble = Some(Error::passing(reason)),
        }
    }
}

impl ConsumerContext for Events {}

impl ProducerContext for Events {
    type DeliveryOpaque = ();

    fn delivery(&self, report: &DeliveryResult<'_>, (): ()) {
        if let Err((failure, _)) = report {
            self.heard().undelivered.get_or_insert_with(|| failure.clone());
        }
    }
}
