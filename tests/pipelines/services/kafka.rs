use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use sluiceway_conformance::{Proxy, unique_name};

use super::{Input, Output, PARTITIONS, block_on, take_turn};

const WAIT: Duration = Duration::from_secs(60);
/// The kind of request that commits a transaction, which follows its length.
const END_TXN: [u8; 2] = [0, 26];

pub(crate) struct Kafka {
    proxy: Proxy,
    _turn: MutexGuard<'static, ()>,
}

pub(crate) struct Topic<'a> {
    pub(crate) name: String,
    format: &'static str,
    proxy: &'a Proxy,
}

fn config(options: &[(&str, &str)]) -> ClientConfig {
    let all = [&[("bootstrap.servers", "127.0.0.1:9092"), ("retry.backoff.ms", "10")], options].concat();
    all.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

impl Kafka {
    pub(crate) fn take() -> Self {
        static SERVER: Mutex<()> = Mutex::new(());
        let _turn = take_turn(&SERVER);
        Self { proxy: Proxy::between(9098, 9097), _turn }
    }

    pub(crate) fn topic(&self, format: &'static str) -> Topic<'_> {
        let (name, admin) = (unique_name("pipeline-"), config(&[]).create::<AdminClient<DefaultClientContext>>());
        let request = NewTopic::new(&name, PARTITIONS as i32, TopicReplication::Fixed(1));
        let options = AdminOptions::new().request_timeout(Some(WAIT)).operation_timeout(Some(WAIT));
        block_on(admin.unwrap().create_topics([&request], &options)).expect("Kafka is not up").remove(0).unwrap();
        let topic = Topic { name, format, proxy: &self.proxy };
        // This waits until every partition has its leader.
        assert!(topic.rows().is_empty());
        topic
    }
}

impl Input for Topic<'_> {
    fn flags(&self) -> String {
        format!("--input {}", self.uri())
    }

    fn append(&self, records: &[String]) {
        let producer: BaseProducer = config(&[("enable.idempotence", "true")]).create().unwrap();
        // Otherwise the first message waits for a timer.
        producer.client().fetch_metadata(Some(&self.name), WAIT).unwrap();
        for (record, partition) in records.iter().zip((0..PARTITIONS as i32).cycle()) {
            producer.send(BaseRecord::<(), _>::to(&self.name).partition(partition).payload(record)).unwrap();
        }
        producer.flush(WAIT).unwrap();
    }
}

impl Output for Topic<'_> {
    fn uri(&self) -> String {
        format!("kafka://{}/{}?format={}", self.proxy.address(), self.name, self.format)
    }

    fn rows(&self) -> Vec<String> {
        let options = [
            ("group.id", "pipelines"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.error.backoff.ms", "10"),
            ("fetch.wait.max.ms", "5"),
            ("isolation.level", "read_committed"),
        ];
        let consumer: BaseConsumer = config(&options).create().unwrap();
        let (mut rows, mut unread) = (Vec::new(), Vec::from_iter(0..PARTITIONS as i32));
        let starts = unread.iter().map(|&partition| ((self.name.clone(), partition), Offset::Offset(0))).collect();
        consumer.assign(&TopicPartitionList::from_topic_map(&starts).unwrap()).unwrap();
        while !unread.is_empty() {
            match consumer.poll(WAIT).expect("the topic could not be read") {
                Ok(message) => rows.push(message.payload_view::<str>().unwrap().unwrap().to_owned()),
                Err(KafkaError::PartitionEOF(partition)) => unread.retain(|&other| other != partition),
                Err(error) => panic!("{error}"),
            }
        }
        rows
    }

    fn lose_next_reply(&self) {
        self.proxy.cut_after(|request| request.get(4..6) == Some(&END_TXN));
    }

    fn proxy(&self) -> &Proxy {
        self.proxy
    }
}
