//! Times the source and the sink against bare loops on the same client, and prints the ratios. The target is 80%.
//!
//!     scripts/services up kafka
//!     cargo run --release -p sluiceway-kafka --example kafka_throughput -- [RECORDS] [HOST:PORT]

use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::task::Wake;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use sluiceway_conformance::{Row, unique_name};
use sluiceway_connector::{Commit, Decoded, Destination, Output, Payload, Read, SinkContext, Source, SourceContext};
use sluiceway_formats::Json;
use sluiceway_kafka::{KafkaSink, KafkaSource, Topic};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Contender = fn(&Bench) -> Result<Duration>;

const PARTITIONS: usize = 4;
const ROUNDS: usize = 3;
/// Records in one write, and in one commit.
const WRITE: usize = 2_000;
const COMMIT: usize = 500_000;
const WAIT: Duration = Duration::from_secs(30);

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let records = args.next().map_or(Ok(2_000_000), |count| count.parse())?;
    let brokers = args.next().unwrap_or_else(|| "127.0.0.1:9092".into());
    let bench = Bench { brokers, topic: unique_name("throughput-"), records };

    let admin: AdminClient<_> = bench.config(&[]).create()?;
    let topic = NewTopic::new(&bench.topic, PARTITIONS as i32, TopicReplication::Fixed(1));
    block_on(admin.create_topics([&topic], &AdminOptions::new()))?.remove(0).map_err(|(_, code)| code)?;
    let outcome = bench.run();
    block_on(admin.delete_topics(&[&bench.topic], &AdminOptions::new()))?;
    outcome
}

struct Bench {
    brokers: String,
    topic: String,
    records: usize,
}

impl Bench {
    fn run(&self) -> Result<()> {
        // This fills the topic for the readers, and warms the broker.
        self.write()?;
        println!("{:<20}{:>14}{:>14}{:>8}", "records a second", "connector", "bare loop", "ratio");
        self.compare("source", Self::read, Self::read_bare)?;
        self.compare("sink, at once", Self::write, Self::write_bare)?;
        self.compare("sink, exactly once", Self::publish, Self::write_bare)
    }

    /// The best of a few rounds for each, taken in turn.
    fn compare(&self, name: &str, connector: Contender, bare: Contender) -> Result<()> {
        let mut best = [Duration::MAX; 2];
        for _ in 0..ROUNDS {
            best = [best[0].min(connector(self)?), best[1].min(bare(self)?)];
        }
        let [ours, theirs] = best.map(|time| self.records as f64 / time.as_secs_f64());
        println!("{name:<20}{ours:>14.0}{theirs:>14.0}{:>7.0}%", 100.0 * ours / theirs);
        Ok(())
    }

    fn read(&self) -> Result<Duration> {
        let source = KafkaSource::<Row>::new(Topic::new(&self.brokers, &self.topic), Payload(Json));
        let waker = Arc::new(Unpark(thread::current())).into();
        let cx = SourceContext { job: "throughput".into(), checkpoints: false, position: None, waker };
        let mut reader = source.open(cx)?;
        let (started, mut count) = (Instant::now(), 0);
        while count < self.records {
            let before = count;
            for split in 0..PARTITIONS {
                if let Read::Chunk(chunk) = reader.read(split, 256 << 10)? {
                    let mut decoded = Decoded::default();
                    chunk.decode(&mut decoded);
                    count += black_box(decoded).records.len();
                }
            }
            if count == before {
                thread::park();
            }
        }
        Ok(started.elapsed())
    }

    fn read_bare(&self) -> Result<Duration> {
        let options = [("group.id", "throughput"), ("enable.auto.commit", "false"), ("fetch.queue.backoff.ms", "5")];
        let consumer: BaseConsumer = self.config(&options).create()?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&self.topic, 0, PARTITIONS as i32 - 1);
        partitions.set_all_offsets(Offset::Offset(0))?;
        consumer.fetch_watermarks(&self.topic, 0, WAIT)?;
        consumer.assign(&partitions)?;
        let started = Instant::now();
        for _ in 0..self.records {
            let message = consumer.poll(WAIT).ok_or("no message came")??;
            black_box(Row::from_json(message.payload().unwrap_or_default()));
        }
        Ok(started.elapsed())
    }

    fn write(&self) -> Result<Duration> {
        let (sink, cx) = self.sink()?;
        let (mut writer, outputs) = (sink.writer(&cx)?, self.outputs(WRITE));
        let started = Instant::now();
        outputs.iter().try_for_each(|output| writer.write(output))?;
        writer.flush()?;
        Ok(started.elapsed())
    }

    fn publish(&self) -> Result<Duration> {
        let (sink, cx) = self.sink()?;
        let (mut publisher, outputs) = (sink.publisher(&cx)?, self.outputs(COMMIT));
        let (started, mut first) = (Instant::now(), 0);
        for output in &outputs {
            publisher.publish(&Commit { first, cursor: 0, output })?;
            first += output.len() as u64;
        }
        Ok(started.elapsed())
    }

    /// An idempotent producer with no transactions, which lingers as librdkafka does by default.
    fn write_bare(&self) -> Result<Duration> {
        let options =
            [("enable.idempotence", "true"), ("partitioner", "murmur2_random"), ("delivery.report.only.error", "true")];
        let (producer, outputs) = (self.config(&options).create::<BaseProducer>()?, self.outputs(COMMIT));
        producer.client().fetch_metadata(Some(&self.topic), WAIT)?;
        let started = Instant::now();
        for record in outputs.iter().flat_map(Output::iter) {
            while producer.send(BaseRecord::to(&self.topic).key(record.key).payload(record.value)).is_err() {
                producer.poll(Duration::from_millis(1));
            }
        }
        while producer.in_flight_count() > 0 {
            producer.poll(Duration::from_millis(1));
        }
        Ok(started.elapsed())
    }

    fn sink(&self) -> Result<(KafkaSink<Row>, SinkContext)> {
        let sink = KafkaSink::new(Topic::new(&self.brokers, &self.topic), Json);
        let cx = SinkContext::fresh(unique_name("throughput-"));
        sink.prepare(&cx)?;
        Ok((sink, cx))
    }

    /// All the records, of about 100 bytes each under 1,000 keys, encoded in outputs of this size.
    fn outputs(&self, size: usize) -> Vec<Output> {
        let encode = |rows: &[Row]| {
            let mut output = Output::default();
            rows.iter().for_each(|row| output.push((row.id % 1000).to_string().as_bytes(), &row.to_json()));
            output
        };
        Row::padded(0..self.records as u64, 75).chunks(size).map(encode).collect()
    }

    fn config(&self, options: &[(&str, &str)]) -> ClientConfig {
        let all = [&[("bootstrap.servers", self.brokers.as_str())], options].concat();
        all.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
