use std::collections::HashMap;
use std::thread;
use std::time::Duration;

use lapin::types::AMQPValue;
use sluiceway_conformance::sink::Run;
use sluiceway_conformance::{Proxy, Row, SinkFixture, services};
use sluiceway_connector::{ErrorKind, Support};

use crate::fixture::{PORT, Queue, assert_says, on_broker, rabbitmqctl, sink};

sluiceway_conformance::sink_tests!(Queue::missing(), #[ignore = "needs rabbitmq"]);

/// The rows that a consumer has after dropping repeated ids, each of which must have had the same body.
fn distinct(queue: &Queue) -> Vec<Row> {
    let mut seen = HashMap::new();
    let first_copy = |(id, row): &(String, Row)| {
        seen.insert(id.clone(), row.clone()).inspect(|earlier| assert_eq!(earlier, row, "{id}")).is_none()
    };
    queue.messages().into_iter().filter(first_copy).map(|(_, row)| row).collect()
}

#[test]
#[ignore = "needs rabbitmq"]
fn repeats_share_an_id_and_nothing_else_does() {
    let (queue, rows) = (Queue::of_type("quorum"), Row::numbered(0..40));
    let mut run = Run::fresh(queue.sink());
    assert!(matches!(&run.support, Support::IdenticalRepeats(why) if why.contains("at least once")));
    let pending = run.commit(&rows[..10]);
    run.writer().write(&run.encode(&rows[10..20])).unwrap();
    run.writer().write(&run.encode(&rows[20..30])).unwrap();
    let mut resumed = run.resume(queue.sink());
    resumed.publish(&pending).unwrap();
    resumed.writer().write(&resumed.encode(&rows[30..])).unwrap();
    assert_eq!((distinct(&queue), queue.messages().len()), (rows, 50));
}

#[test]
#[ignore = "needs rabbitmq"]
fn unconfirmed_messages_are_sent_again() {
    let (queue, proxy, rows) = (Queue::missing(), Proxy::to(PORT), Row::numbered(0..2000));
    let run = Run::fresh(sink(&queue.uri(proxy.port(), "")));
    proxy.cut_after_bytes("row 1");
    run.writer().write(&run.encode(&rows)).unwrap();
    assert_eq!((distinct(&queue), proxy.lost_replies()), (rows, 1));
    assert!(queue.messages().len() > 2000);
}

#[test]
#[ignore = "needs rabbitmq"]
fn a_crash_of_the_broker_between_writes_loses_nothing() {
    let (queue, rows) = (Queue::missing().alone(), Row::numbered(0..200));
    let run = Run::fresh(sink(&queue.uri(PORT, "&timeout=120")));
    let mut writer = run.writer();
    writer.write(&run.encode(&rows[..100])).unwrap();
    services::kill("rabbitmq");
    thread::scope(|scope| {
        scope.spawn(|| services::up("rabbitmq"));
        writer.write(&run.encode(&rows[100..])).unwrap();
    });
    assert_eq!(distinct(&queue), rows);
}

#[test]
#[ignore = "needs rabbitmq"]
fn a_resource_alarm_is_reported_and_outlasted() {
    let (queue, rows) = (Queue::missing().alone(), Row::numbered(0..100));
    let mut run = Run::fresh(sink(&queue.uri(PORT, "&timeout=2")));
    let pending = run.stage(&rows);
    rabbitmqctl(&["set_vm_memory_high_watermark", "absolute", "1"]);
    let tries = [(); 3].map(|()| run.publish_once(&pending));
    rabbitmqctl(&["set_vm_memory_high_watermark", "0.6"]);
    for error in tries.map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::Passing);
        assert_says(error, "resource alarm (low on memory)");
    }
    run.publish(&pending).unwrap();
    assert_eq!(distinct(&queue), rows);
    assert!(queue.messages().len() <= 200, "each try left its own copies");
}

#[test]
#[ignore = "needs rabbitmq"]
fn a_full_queue_holds_the_job_back() {
    let overflow = ("x-overflow", AMQPValue::LongString("reject-publish".into()));
    let (queue, rows) = (Queue::with(&[("x-max-length", AMQPValue::LongInt(15)), overflow]), Row::numbered(0..20));
    let mut run = Run::fresh(sink(&queue.uri(PORT, "&timeout=1")));
    run.commit(&rows[..10]);
    let pending = run.stage(&rows[10..]);
    assert_says(run.publish_once(&pending).unwrap_err(), "a queue is full");
    assert_eq!(queue.read_back(), rows[..15]);
    thread::sleep(Duration::from_millis(200));
    run.publish(&pending).unwrap();
    assert_eq!(distinct(&queue), rows);
}

#[test]
#[ignore = "needs rabbitmq"]
fn a_commit_gets_through_a_queue_that_is_shorter() {
    let overflow = ("x-overflow", AMQPValue::LongString("reject-publish".into()));
    let (queue, rows) = (Queue::with(&[("x-max-length", AMQPValue::LongInt(15)), overflow]), Row::numbered(0..25));
    let mut run = Run::fresh(sink(&queue.uri(PORT, "&timeout=1")));
    let pending = run.stage(&rows);
    assert_says(run.publish_once(&pending).unwrap_err(), "a queue is full");
    assert_eq!(queue.read_back(), rows[..15]);
    thread::sleep(Duration::from_millis(200));
    run.publish_once(&pending).unwrap();
    assert_eq!(queue.read_back(), rows);
}

#[test]
#[ignore = "needs rabbitmq"]
fn an_exchange_must_route_the_key() {
    let (queue, rows) = (Queue::with(&[]), Row::numbered(0..10));
    let name = || queue.name.as_str().into();
    let mut run = Run::fresh(sink(&queue.uri(PORT, "").replace("queue=", "exchange=amq.direct&routing_key=")));
    let error = run.publish_once(&run.stage(&rows)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Lasting);
    assert_says(error, "NO_ROUTE");
    on_broker(async |channel| {
        channel.queue_bind(name(), "amq.direct".into(), name(), Default::default(), Default::default()).await
    })
    .unwrap();
    run.commit(&rows);
    assert_eq!(queue.read_back(), rows);
}

#[test]
#[ignore = "needs rabbitmq"]
fn an_oversized_message_does_not_loop() {
    let (queue, huge) = (Queue::missing(), Row::padded(0..1, 16 << 20));
    assert_says(queue.sink().encode(&huge[0], &mut Vec::new()).unwrap_err(), "max_message_size is 16777216");
    let mut overstated = Run::fresh(sink(&queue.uri(PORT, "&max_message_size=99999999")));
    let error = overstated.publish_once(&overstated.stage(&huge)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Lasting, "{error}");
    assert_says(error, "larger than");
}
