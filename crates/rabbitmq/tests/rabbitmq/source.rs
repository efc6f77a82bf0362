use std::thread;
use std::time::{Duration, Instant};

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use sluiceway_conformance::source::{Answer, Reading};
use sluiceway_conformance::{Proxy, Row, SinkFixture, SourceFixture};
use sluiceway_connector::{Cause, Error, ErrorKind, Message};
use sluiceway_rabbitmq::{Broker, RabbitSource};

use crate::fixture::{PORT, Queue, assert_says, context, source};

mod classic {
    sluiceway_conformance::source_tests!(super::Queue::of_type("classic"), #[ignore = "needs rabbitmq"]);
}

mod quorum {
    sluiceway_conformance::source_tests!(super::Queue::of_type("quorum"), #[ignore = "needs rabbitmq"]);
}

fn next_error(reading: &mut Reading) -> Error {
    let deadline = Instant::now() + Duration::from_secs(20);
    while Instant::now() < deadline {
        match reading.reader().read(0, 1) {
            Ok(_) => thread::sleep(Duration::from_millis(10)),
            Err(error) => return error,
        }
    }
    panic!("the reader noticed nothing");
}

#[test]
fn it_refuses_to_run_without_checkpoints() {
    let source = source("amqp://127.0.0.1?queue=any");
    assert!(!source.info().replayable);
    assert_says(source.open(context(false)).err().unwrap(), "--checkpoints");
}

#[test]
#[ignore = "needs rabbitmq"]
fn a_missing_queue_or_a_stream_is_refused() {
    let refusal = |queue: Queue| queue.source().open(context(true)).err().unwrap();
    let missing = refusal(Queue::missing());
    assert_eq!(missing.kind(), ErrorKind::Lasting);
    assert_says(missing, "no queue");
    assert_says(refusal(Queue::of_type("stream")), "it is a stream");
}

#[test]
#[ignore = "needs rabbitmq"]
fn it_acknowledges_exactly_what_a_completed_checkpoint_covers() {
    let (queue, rows) = (Queue::with(&[]), Row::numbered(0..30));
    queue.fill(&rows);
    let mut reading = Reading::open(&*queue.source(), None);
    reading.chunk_bytes = 1;
    reading.read_to(10);
    reading.position();
    let first = reading.last_checkpoint();
    reading.read_to(20);
    reading.position();
    reading.reader().checkpoint_completed(first).unwrap();
    drop(reading);
    assert_eq!(queue.read_back(), rows[10..]);
}

#[test]
#[ignore = "needs rabbitmq"]
fn a_filling_prefetch_calls_for_a_checkpoint_and_is_not_idleness() {
    let queue = Queue::with(&[]);
    let mut reading = Reading::open(&*source(&queue.uri(PORT, "&prefetch=10")), None);
    reading.settle(1);
    queue.fill(&Row::numbered(0..25));
    reading.chunk_bytes = 1;
    let deadline = Instant::now() + Duration::from_secs(20);
    while reading.count() < 10 {
        reading.read(0);
        assert_eq!(reading.reader().wants_checkpoint(), reading.count() >= 5);
        assert!(Instant::now() < deadline);
    }
    assert_eq!(reading.read(0), Answer::Behind);
    reading.read_to(25);
}

#[test]
#[ignore = "needs rabbitmq"]
fn a_connection_that_dies_quietly_is_noticed_and_loses_nothing() {
    let (queue, proxy, rows) = (Queue::with(&[]), Proxy::to(PORT), Row::numbered(0..10));
    queue.fill(&rows);
    let source = source(&queue.uri(proxy.port(), "&heartbeat=2"));
    let mut reading = Reading::open(&*source, None);
    reading.read_to(10);
    proxy.silence();
    assert_eq!(next_error(&mut reading).kind(), ErrorKind::Passing);
    proxy.cut();
    proxy.restore();
    let mut again = Reading::open(&*source, Some(reading.first_position()));
    again.read_to(10);
    assert_eq!(again.rows(), rows);
    queue.delete().unwrap();
    assert_says(next_error(&mut again), "ended the subscription");
}

#[test]
#[ignore = "needs rabbitmq"]
fn a_decoder_sees_the_id_headers_and_time() {
    let (queue, mut headers) = (Queue::with(&[]), FieldTable::default());
    headers.insert("hops".into(), AMQPValue::LongInt(3));
    let properties = BasicProperties::default().with_message_id("m1".into()).with_headers(headers).with_timestamp(7);
    queue.publish(&[Vec::new()], &properties);
    let describe = |message: &Message<'_>| -> Result<Option<Row>, Cause> {
        let headers = message.headers.iter().map(|(name, value)| format!("{name}={} ", value.escape_ascii()));
        Ok(Some(Row { id: message.timestamp.unwrap().millis().try_into()?, text: headers.collect() }))
    };
    let mut reading = Reading::open(&RabbitSource::new(Broker::new("127.0.0.1"), &queue.name, describe), None);
    reading.read_to(1);
    assert_eq!(reading.rows(), [Row { id: 7000, text: "message_id=m1 hops=3 ".into() }]);
}
