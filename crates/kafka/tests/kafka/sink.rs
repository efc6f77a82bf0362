use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::producer::Producer;
use sluiceway_conformance::sink::Run;
use sluiceway_conformance::{Row, SinkFixture};
use sluiceway_connector::{ErrorKind, Output, SinkContext};

use crate::fixture::{TestTopic, WAIT, failure, sink};

sluiceway_conformance::sink_tests!(TestTopic::new(3), #[ignore = "needs kafka"]);

#[test]
#[ignore = "needs kafka"]
fn keys_go_where_the_java_client_sends_them() {
    // From `BuiltInPartitioner.partitionForKey(key, 7)` in kafka-clients 4.4.0.
    let java = [
        ("a", 5),
        ("21", 3),
        ("abc", 4),
        ("1234", 0),
        ("key-0", 0),
        ("device-17", 3),
        ("9007199254740993", 2),
        ("商品", 1),
        ("foobar", 0),
        ("a-little-bit-longer-string", 0),
    ];
    let (topic, mut output) = (TestTopic::new(7), Output::default());
    java.iter().for_each(|(key, _)| output.push(key.as_bytes(), b"v"));
    output.push(b"", b"");
    let mut writer = Run::fresh(topic.sink()).writer();
    writer.write(&output).and_then(|()| writer.flush()).unwrap();

    let messages = topic.messages("read_committed");
    let find = |key: Option<&[u8]>| messages.iter().find(|message| message.key() == key).unwrap();
    assert_eq!(java.map(|(key, _)| (key, find(Some(key.as_bytes())).partition())), java);
    assert_eq!(find(None).payload(), Some(&b""[..]), "an empty record must not become a tombstone");
}

#[test]
#[ignore = "needs kafka"]
fn the_encoder_admits_only_what_the_topic_takes() {
    let topic = TestTopic::with_settings(1, &[("max.message.bytes", "20000")]);
    let sink = topic.sink();
    sink.prepare(&SinkContext::fresh("slot")).unwrap();
    let encode = |key: &[u8], size| sink.encode_keyed(key, &Row::padded(0..1, size)[0], &mut Vec::new());
    assert!(encode(b"k", 20_000).unwrap_err().to_string().contains("too large"));
    assert!(encode(&[b'k'; 15_000], 6000).unwrap_err().to_string().contains("too large"));

    // The largest that is admitted, and more small ones than fit in one batch.
    let largest = (19_000..20_000).rev().find(|&size| encode(b"key-0", size).is_ok()).unwrap();
    let rows = [Row::padded(0..3, largest), Row::numbered(3..5000)].concat();
    Run::fresh(topic.sink()).commit(&rows);
    assert_eq!(topic.read_back(), rows);
}

#[test]
#[ignore = "needs kafka"]
fn a_compacted_topic_admits_only_keyed_records() {
    let topic = TestTopic::with_settings(1, &[("cleanup.policy", "compact")]);
    let (sink, row) = (topic.sink(), &Row::numbered(0..1)[0]);
    sink.prepare(&SinkContext::fresh("slot")).unwrap();
    sink.encode_keyed(b"k", row, &mut Vec::new()).unwrap();
    assert!(sink.encode(row, &mut Vec::new()).unwrap_err().to_string().contains("needs a key"));
}

#[test]
#[ignore = "needs kafka"]
fn a_large_commit_is_split_into_transactions() {
    let (topic, rows) = (TestTopic::new(1), Row::numbered(0..20_000));
    // With room for so few messages, the commit outlasts a transaction's 600 ms.
    let slow = "transaction.timeout.ms=6000&queue.buffering.max.messages=10";
    Run::fresh(sink(&topic.uri(slow)).unwrap()).commit(&rows);
    assert_eq!(topic.read_back(), rows);
    let last = topic.messages("read_committed").pop().unwrap().offset();
    assert!(last >= rows.len() as i64, "no transaction's marker lies among the messages");
}

#[test]
#[ignore = "needs kafka"]
fn a_message_that_is_refused_does_not_loop() {
    let topic = TestTopic::with_settings(1, &[("max.message.bytes", "2000")]);
    let (run, mut output) = (Run::fresh(topic.sink()), Output::default());
    output.push(b"", &[0; 5000]);
    assert_eq!(failure(run.writer().write(&output), "too large").kind(), ErrorKind::Lasting);
}

#[test]
#[ignore = "needs kafka"]
fn output_left_in_an_open_transaction_is_written_again() {
    let (topic, rows) = (TestTopic::new(1), Row::numbered(0..30));
    let mut first = Run::fresh(topic.sink());
    first.commit(&rows[..10]);
    let pending = first.stage(&rows[10..]);
    first.stop();

    // What a run leaves that dies while publishing. The broker aborts it when it expires, or for the next producer.
    let dying = topic.producer(&[("transactional.id", &format!("sluiceway-{}", first.cx.slot))]);
    dying.init_transactions(WAIT).and_then(|()| dying.begin_transaction()).unwrap();
    topic.send_rows(&dying, 0, &rows[10..20]);
    drop(dying);

    first.resume(topic.sink()).publish(&pending).unwrap();
    assert_eq!(topic.read_back(), rows);
    assert_eq!(topic.messages("read_uncommitted").len(), 40);
}

#[test]
#[ignore = "needs kafka"]
fn a_time_out_above_the_brokers_limit_is_refused_on_opening() {
    let topic = TestTopic::new(1);
    let mut run = Run::fresh(sink(&topic.uri("transaction.timeout.ms=86400000")).unwrap());
    let error = failure(run.publish_once(&run.stage(&[])), "transaction.max.timeout.ms");
    assert_eq!(error.kind(), ErrorKind::Lasting);
}

#[test]
#[ignore = "needs kafka"]
fn a_count_that_has_vanished_stops_the_job() {
    let (topic, rows) = (TestTopic::new(1), Row::numbered(0..20));
    let mut run = Run::fresh(topic.sink());
    run.commit(&rows[..10]);
    let pending = run.stage(&rows[10..]);
    run.stop();
    run.cx.slot.push_str("-forgotten");
    assert_eq!(failure(run.publish(&pending), "records 10 to 20 may or may not").kind(), ErrorKind::Lasting);
}

#[test]
#[ignore = "needs kafka"]
fn the_owner_recovers_from_being_fenced_and_a_stale_run_stops() {
    let (topic, rows) = (TestTopic::new(1), Row::numbered(0..30));
    let mut old = Run::fresh(topic.sink());
    old.commit(&rows[..10]);
    let mut new = old.resume(topic.sink());
    new.commit(&rows[10..20]);
    assert_eq!(failure(old.publish_once(&old.stage(&rows[10..20])), "newer run").kind(), ErrorKind::Fenced);

    let stale = topic.producer(&[("transactional.id", &format!("sluiceway-{}", new.cx.slot))]);
    stale.init_transactions(WAIT).unwrap();
    let pending = new.stage(&rows[20..]);
    assert_eq!(new.publish_once(&pending).unwrap_err().kind(), ErrorKind::Passing);
    new.publish(&pending).unwrap();
    assert_eq!(topic.read_back(), rows);
}

#[test]
#[ignore = "needs kafka"]
fn commits_and_flushes_wait_for_no_polling_step() {
    let (topic, rows) = (TestTopic::alone(3), Row::numbered(0..50));
    let mut run = Run::fresh(topic.sink());
    let (mut writer, output) = (run.writer(), run.encode(&rows));
    // The fastest of many, since a busy machine can slow any one.
    let fastest = |work: &mut dyn FnMut()| {
        let time = |_| {
            let started = Instant::now();
            work();
            started.elapsed()
        };
        (0..30).map(time).min().unwrap()
    };
    let commit = fastest(&mut || drop(run.commit(&rows)));
    let flush = fastest(&mut || writer.write(&output).and_then(|()| writer.flush()).unwrap());
    assert!(commit.max(flush) < Duration::from_millis(50), "a commit took {commit:?}, and a flush {flush:?}");
}
