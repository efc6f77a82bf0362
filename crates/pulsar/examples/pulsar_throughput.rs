//! Times the source and the sink against bare loops on the same client and broker. Each should reach 80%.
//!
//! ```text
//! scripts/services up pulsar
//! cargo run --release -p sluiceway-pulsar --example pulsar_throughput [RECORDS]
//! ```

use std::collections::VecDeque;
use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use sluiceway_conformance::unique_name;
use sluiceway_connector::{Cause, Commit, Decoded, Destination, Encoder, Message, Output, Read};
use sluiceway_connector::{SinkContext, Source, SourceContext};
use sluiceway_pulsar::client::{Batch, Cluster, Consumer, EntryId, Event, Network, Numbering, Producer, Subscription};
use sluiceway_pulsar::{PulsarSink, PulsarSource, PulsarTopic};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const VALUE: &[u8] = br#"{"deviceId":1,"timestamp":1711859596002,"data":{"var1":8.76E307,"var2":0.5}}"#;
/// Records in one write, and how many keys they have.
const WRITE: usize = 4000;
const KEYS: usize = 8;
const WRITES_PER_COMMIT: usize = 25;
const ROUNDS: usize = 5;

fn main() -> Outcome {
    let records: usize = std::env::args().nth(1).map_or(Ok(2_000_000), |text| text.parse())?;
    let records = records.next_multiple_of(WRITE * WRITES_PER_COMMIT);
    let mut best = [0.0_f64; 5];
    for _ in 0..ROUNDS {
        let topic = Scratch::create()?;
        let steps = [bare_producer, bare_consumer, source, writer, publisher];
        for (step, best) in steps.iter().zip(&mut best) {
            *best = best.max(records as f64 / step(&topic, records)?.as_secs_f64());
        }
    }
    let [producer, consumer, source, writer, publisher] = best;
    println!("records a second, best of {ROUNDS} rounds of {records}");
    for (name, rate, bare) in
        [("source", source, consumer), ("sink, at once", writer, producer), ("sink, exactly once", publisher, producer)]
    {
        println!("{name:18} {rate:10.0}   bare loop {bare:10.0}   {:3.0}%", 100.0 * rate / bare);
    }
    Ok(())
}

fn bare_producer(topic: &Scratch, records: usize) -> Outcome<Duration> {
    let (network, cluster, keys) = (Network::start()?, Cluster::new(&topic.address)?, keys());
    network.block_on(async {
        let mut producer = Producer::open(&cluster, &topic.name, "bare").await?;
        let (start, mut buffer, size) = (Instant::now(), BytesMut::new(), WRITE / KEYS);
        let (mut firsts, mut unconfirmed) =
            ((0..records as u64).step_by(size).zip(keys.iter().cycle()), VecDeque::new());
        loop {
            for (first, key) in firsts.by_ref().take(100 - unconfirmed.len()) {
                let batch =
                    Batch::pack(key, std::iter::repeat_n(VALUE, size), Numbering { first, step: 1 }, &mut buffer);
                producer.send([&batch])?;
                unconfirmed.push_back(batch);
            }
            if unconfirmed.pop_front().is_none() {
                return Ok(start.elapsed());
            }
            if let Some(Event::Ended(error)) = producer.events.recv().await {
                return Err(error.into());
            }
        }
    })
}

fn bare_consumer(topic: &Scratch, records: usize) -> Outcome<Duration> {
    let (network, cluster) = (Network::start()?, Cluster::new(&topic.address)?);
    network.block_on(async {
        let from_the_start = Subscription::Reader { from: EntryId::EARLIEST };
        let (consumer, mut events) = Consumer::open(&cluster, &topic.name, from_the_start).await?;
        let (start, mut count) = (Instant::now(), 0);
        consumer.permit(records.try_into()?);
        while count < records {
            let Some(Event::Entry(entry)) = events.recv().await else { return Err("the consumer was closed".into()) };
            entry.visit(0..entry.count, false, |_, message| _ = black_box(message.map(|message| decode(&message))));
            count += entry.count as usize;
        }
        Ok(start.elapsed())
    })
}

fn source(topic: &Scratch, records: usize) -> Outcome<Duration> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let cx = SourceContext { job: "throughput".into(), checkpoints: true, position: None, waker };
    let mut reader = PulsarSource::new(topic.address.clone(), decode).until_end().open(cx)?;
    let (start, mut count) = (Instant::now(), 0);
    loop {
        match reader.read(0, 256 << 10)? {
            Read::Chunk(chunk) => {
                let mut decoded = Decoded::default();
                chunk.decode(&mut decoded);
                count += decoded.records.len();
            }
            Read::End if count == records => return Ok(start.elapsed()),
            Read::End => return Err(format!("read {count} of {records} records").into()),
            _ => thread::park(),
        }
    }
}

fn writer(topic: &Scratch, records: usize) -> Outcome<Duration> {
    let ((sink, cx), output) = (prepared_sink(topic)?, output(WRITE));
    let (mut writer, start) = (sink.writer(&cx)?, Instant::now());
    (0..records / WRITE).try_for_each(|_| writer.write(&output))?;
    writer.flush()?;
    Ok(start.elapsed())
}

fn publisher(topic: &Scratch, records: usize) -> Outcome<Duration> {
    let ((sink, cx), output) = (prepared_sink(topic)?, output(WRITE * WRITES_PER_COMMIT));
    let (mut publisher, start, mut cursor) = (sink.publisher(&cx)?, Instant::now(), 0);
    for first in (0..records as u64).step_by(output.len()) {
        cursor = publisher.publish(&Commit { first, cursor, output: &output })?;
    }
    Ok(start.elapsed())
}

fn decode(message: &Message<'_>) -> Result<Option<serde::de::IgnoredAny>, Cause> {
    Ok(message.value.map(serde_json::from_slice).transpose()?)
}

fn keys() -> Vec<Vec<u8>> {
    (0..KEYS).map(|key| key.to_string().into()).collect()
}

fn output(records: usize) -> Output {
    let mut output = Output::default();
    keys().iter().cycle().take(records).for_each(|key| output.push(key, VALUE));
    output
}

fn prepared_sink(topic: &Scratch) -> Outcome<(PulsarSink<()>, SinkContext)> {
    struct Constant;

    impl Encoder<()> for Constant {
        fn encode(&self, (): &(), out: &mut Vec<u8>) -> Result<(), Cause> {
            out.extend_from_slice(VALUE);
            Ok(())
        }
    }

    let (sink, cx) = (PulsarSink::new(topic.address.clone(), Constant), SinkContext::fresh(unique_name("slot-")));
    sink.prepare(&cx)?;
    Ok((sink, cx))
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A plain topic that deduplicates, keeps its messages, and is deleted when dropped.
struct Scratch {
    address: PulsarTopic,
    name: String,
    url: String,
    admin: ureq::Agent,
}

impl Scratch {
    fn create() -> Outcome<Self> {
        let path = format!("public/default/{}", unique_name("throughput-"));
        let url = format!("http://127.0.0.1:8080/admin/v2/persistent/{path}");
        let admin: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        admin.put(&url).send_empty()?;
        admin.put(format!("{url}/subscription/keep")).send_empty()?;
        admin.post(format!("{url}/deduplicationEnabled")).content_type("application/json").send("true")?;
        let address = PulsarTopic::new("pulsar://127.0.0.1:6650", &path)?;
        Ok(Self { address, name: format!("persistent://{path}"), url, admin })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = self.admin.delete(format!("{}?force=true", self.url)).call() {
            eprintln!("{} was not deleted: {error}", self.name);
        }
    }
}
