//! A fresh topic, filled and read back with plain `rdkafka`.

use std::any::Any;
use std::sync::{Arc, PoisonError, RwLock};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use sluiceway_conformance::{Row, SinkFixture, SourceFixture, unique_name};
use sluiceway_connector::{Error, Payload, Result, Sink, Source, SourceContext};
use sluiceway_formats::Json;
use sluiceway_kafka::{KafkaSink, KafkaSource};

pub(crate) const PLAIN: &str = "127.0.0.1:9092";
pub(crate) const WAIT: Duration = Duration::from_secs(30);

/// Held for writing by a test that must have the broker to itself.
static BROKER: RwLock<()> = RwLock::new(());

pub(crate) fn source(uri: &str) -> Result<KafkaSource<Row>> {
    KafkaSource::from_uri(uri.parse()?, Arc::new(Payload(Json)))
}

pub(crate) fn sink(uri: &str) -> Result<Box<dyn Sink<Row>>> {
    Ok(Box::new(KafkaSink::from_uri(uri.parse()?, Arc::new(Json))?))
}

pub(crate) fn context(position: Option<&[u8]>) -> SourceContext {
    SourceContext {
        job: "test".into(),
        checkpoints: true,
        position: position.map(Vec::from),
        waker: Waker::noop().clone(),
    }
}

#[track_caller]
pub(crate) fn failure<T>(result: Result<T>, words: &str) -> Error {
    let error = result.err().unwrap_or_else(|| panic!("it should have failed with `{words}`"));
    assert!(error.to_string().contains(words), "`{error}` lacks `{words}`");
    error
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT;
    while !done() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

pub(crate) fn config(options: &[(&str, &str)]) -> ClientConfig {
    let all = [&[("bootstrap.servers", PLAIN), ("retry.backoff.ms", "10")], options].concat();
    all.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

pub(crate) struct TestTopic {
    pub(crate) name: String,
    partitions: usize,
    /// The options of the source that the suite is given.
    options: &'static str,
    admin: AdminClient<DefaultClientContext>,
    _turn: Box<dyn Any>,
}

impl TestTopic {
    pub(crate) fn new(partitions: usize) -> Self {
        Self::with_settings(partitions, &[])
    }

    pub(crate) fn with_settings(partitions: usize, settings: &[(&str, &str)]) -> Self {
        Self::create(partitions, settings, Box::new(BROKER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// A topic whose test overlaps no other.
    pub(crate) fn alone(partitions: usize) -> Self {
        Self::create(partitions, &[], Box::new(BROKER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    pub(crate) fn finite(mut self) -> Self {
        self.options = "until=end";
        self
    }

    fn create(partitions: usize, settings: &[(&str, &str)], turn: Box<dyn Any>) -> Self {
        let (name, admin) = (unique_name("test-"), config(&[]).create::<AdminClient<_>>().unwrap());
        let mut topic = NewTopic::new(&name, partitions as i32, TopicReplication::Fixed(1));
        topic.config.extend(settings);
        block_on(admin.create_topics([&topic], &patient())).unwrap().remove(0).unwrap();
        let topic = Self { name, partitions, options: "", admin, _turn: turn };
        topic.await_leaders();
        topic
    }

    fn await_leaders(&self) {
        let (client, last) = (self.admin.inner(), self.partitions as i32 - 1);
        let has_leader = |partition| client.fetch_watermarks(&self.name, partition, WAIT / 10).is_ok();
        let refreshed = || client.fetch_metadata(Some(&self.name), WAIT).is_ok();
        eventually("the topic's leaders", || refreshed() && has_leader(0) && has_leader(last));
    }

    pub(crate) fn uri(&self, options: &str) -> String {
        self.uri_at(PLAIN, options)
    }

    pub(crate) fn uri_at(&self, authority: &str, options: &str) -> String {
        format!("kafka://{authority}/{}?{options}", self.name)
    }

    pub(crate) fn source_with(&self, options: &str) -> KafkaSource<Row> {
        source(&self.uri(options)).unwrap()
    }

    pub(crate) fn grow_to(&mut self, partitions: usize) {
        let request = NewPartitions::new(&self.name, partitions);
        block_on(self.admin.create_partitions([&request], &patient())).unwrap().remove(0).unwrap();
        self.partitions = partitions;
        self.await_leaders();
    }

    pub(crate) fn delete_before(&self, partition: i32, offset: i64) {
        let offsets = self.offsets([(partition, Offset::Offset(offset))]);
        block_on(self.admin.delete_records(&offsets, &patient())).unwrap().elements()[0].error().unwrap();
    }

    pub(crate) fn offsets(&self, offsets: impl IntoIterator<Item = (i32, Offset)>) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        offsets.into_iter().for_each(|(partition, at)| list.add_partition_offset(&self.name, partition, at).unwrap());
        list
    }

    pub(crate) fn record<'a>(&'a self, partition: usize) -> BaseRecord<'a, [u8], [u8]> {
        BaseRecord::to(&self.name).partition(partition as i32)
    }

    pub(crate) fn producer(&self, options: &[(&str, &str)]) -> BaseProducer {
        let usual = [("enable.idempotence", "true"), ("queue.buffering.max.messages", "0")];
        let producer: BaseProducer = config(&[&usual, options].concat()).create().unwrap();
        producer.client().fetch_metadata(Some(&self.name), WAIT).unwrap();
        producer
    }

    pub(crate) fn send<'a>(
        &self,
        producer: &BaseProducer,
        records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>,
    ) {
        records.into_iter().for_each(|record| producer.send(record).map_err(|(error, _)| error).unwrap());
        producer.flush(WAIT).unwrap();
    }

    pub(crate) fn send_rows(&self, producer: &BaseProducer, partition: usize, rows: &[Row]) {
        let values: Vec<_> = rows.iter().map(Row::to_json).collect();
        self.send(producer, values.iter().map(|value| self.record(partition).payload(value)));
    }

    pub(crate) fn add(&self, partition: usize, rows: &[Row]) {
        self.send_rows(&self.producer(&[]), partition, rows);
    }

    /// Every message that a reader with this isolation level sees.
    pub(crate) fn messages(&self, isolation: &str) -> Vec<OwnedMessage> {
        let reader = |level| -> BaseConsumer {
            let options = [("group.id", "tests"), ("enable.auto.commit", "false"), ("enable.partition.eof", "true")];
            let quick = [("fetch.wait.max.ms", "5"), ("fetch.queue.backoff.ms", "5"), ("isolation.level", level)];
            config(&[options, quick].concat()).create().unwrap()
        };
        let consumer = reader(isolation);
        consumer.assign(&self.offsets((0..self.partitions as i32).map(|at| (at, Offset::Offset(0))))).unwrap();
        let (mut messages, mut unfinished) = (Vec::new(), (0..self.partitions as i32).collect::<Vec<_>>());
        while !unfinished.is_empty() {
            match consumer.poll(WAIT).expect("the topic could not be read") {
                Ok(message) => messages.push(message.detach()),
                Err(KafkaError::PartitionEOF(partition)) => unfinished.retain(|other| *other != partition),
                Err(error) => panic!("{error}"),
            }
        }
        messages
    }

    /// A commit is confirmed before its markers are written, so readers see it a moment later.
    fn await_markers(&self) {
        let reader = |level| config(&[("isolation.level", level)]).create::<BaseConsumer>().unwrap();
        let (stable, all) = (reader("read_committed"), reader("read_uncommitted"));
        let ends = |consumer: &BaseConsumer| {
            let ends = self.offsets((0..self.partitions as i32).map(|partition| (partition, Offset::End)));
            consumer.offsets_for_times(ends, WAIT).ok().map(|ends| ends.to_topic_map())
        };
        eventually("open transactions to end", || ends(&stable).is_some_and(|stable| Some(stable) == ends(&all)));
    }
}

fn patient() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(WAIT))
}

impl Drop for TestTopic {
    fn drop(&mut self) {
        let _ = block_on(self.admin.delete_topics(&[&self.name], &patient()));
    }
}

impl SourceFixture for TestTopic {
    fn source(&self) -> Box<dyn Source<Row>> {
        Box::new(self.source_with(self.options))
    }

    fn append(&self, split: usize, records: &[Vec<u8>]) {
        self.send(&self.producer(&[]), records.iter().map(|value| self.record(split).payload(value)));
    }

    fn splits(&self) -> usize {
        self.partitions
    }
}

impl SinkFixture for TestTopic {
    fn sink(&self) -> Box<dyn Sink<Row>> {
        sink(&self.uri("")).unwrap()
    }

    fn read_back(&self) -> Vec<Row> {
        self.await_markers();
        self.messages("read_committed").iter().map(|message| Row::from_json(message.payload().unwrap())).collect()
    }

    fn partitioned(&self) -> bool {
        self.partitions > 1
    }

    fn large_commit_rows(&self) -> u64 {
        120_000
    }
}
