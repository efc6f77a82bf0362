use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use serde_json::Value;
use sluiceway_conformance::source::{Answer, Reading};
use sluiceway_conformance::{Proxy, Row, SourceFixture};
use sluiceway_connector::{Cause, Chunk, Decoded, ErrorKind, Message, Read, Source, SourceContext};
use sluiceway_pulsar::{PulsarSource, PulsarTopic};

use crate::java;
use crate::topic::{BARE, BROKER, KEPT, Topic};

mod endless_and_partitioned {
    sluiceway_conformance::source_tests!(super::Topic::new(super::KEPT, 2), #[ignore = "needs pulsar"]);
}

mod finite_and_plain {
    use super::{KEPT, Topic};

    sluiceway_conformance::source_tests!(Topic::new(KEPT, 0).with("until=end"), #[ignore = "needs pulsar"]);
}

pub(crate) fn context(position: Option<&[u8]>) -> SourceContext {
    let (job, position) = ("conformance".into(), position.map(Vec::from));
    SourceContext { job, checkpoints: true, position, waker: Waker::noop().clone() }
}

fn open(topic: &Topic, position: Option<&[u8]>) -> Reading {
    Reading::open(&*topic.source(), position)
}

fn read_all(topic: &Topic, position: Option<&[u8]>) -> Reading {
    let mut reading = open(topic, position);
    reading.settle(topic.splits());
    reading
}

/// The chunks of a finite source's first split.
fn chunks<T: 'static>(source: &dyn Source<T>) -> Vec<Arc<dyn Chunk<T>>> {
    let (mut reader, mut chunks) = (source.open(context(None)).unwrap(), Vec::new());
    eventually("the end", || match reader.read(0, 1 << 20).unwrap() {
        Read::Chunk(chunk) => {
            chunks.push(chunk);
            false
        }
        other => matches!(other, Read::End),
    });
    chunks
}

#[track_caller]
fn eventually(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !done() {
        assert!(Instant::now() < deadline, "waited too long for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn ledgers(topic: &Topic) -> Vec<Value> {
    let stats = topic.admin("GET", "/internalStats", Value::Null);
    stats["ledgers"].as_array().unwrap().iter().map(|ledger| ledger["ledgerId"].clone()).collect()
}

#[test]
#[ignore = "needs pulsar"]
fn reads_each_compression_alone_and_in_batches() {
    let (topic, rows) = (Topic::new(KEPT, 0), Row::padded(0..300, 500));
    let mut parts = rows.chunks(20);
    for codec in ["NONE", "LZ4", "ZLIB", "ZSTD", "SNAPPY"] {
        for batch in [0, 1, 8] {
            topic.send(0, codec, batch, parts.next().unwrap());
        }
    }
    assert!(read_all(&topic, None).rows() == rows);
}

#[test]
#[ignore = "needs pulsar"]
fn gives_keys_properties_times_and_tombstones() {
    let topic = Topic::new(KEPT, 0);
    for batch in [0, 2] {
        java::send(&topic.path, "NONE", batch, &[("é", Some(b"x")), ("gone", None)]);
    }
    let whole = |message: &Message<'_>| {
        assert_eq!(message.headers, [("from".into(), b"java".into())]);
        assert_eq!(message.timestamp.unwrap().millis(), 7);
        Ok::<_, Cause>(Some((message.key.unwrap().to_vec(), message.value.map(Vec::from))))
    };
    let mut out = Decoded::default();
    let source = PulsarSource::new(PulsarTopic::new(BROKER, &topic.path).unwrap(), whole).until_end();
    chunks(&source).iter().for_each(|chunk| chunk.decode(&mut out));
    let pair = [("é".into(), Some("x".into())), ("gone".into(), None)];
    assert_eq!(out.records, [pair.clone(), pair].concat());
}

#[test]
#[ignore = "needs pulsar"]
fn poison_chunked_and_encrypted_messages_are_named_and_spoil_no_other() {
    let (topic, rows) = (Topic::new(KEPT, 0).with("until=end"), Row::numbered(0..3));
    topic.append(0, &[rows[0].to_json(), br#"{"id":12ab"#.into(), rows[1].to_json()]);
    topic.send(0, "chunked", 0, &Row::padded(8..9, 1500));
    topic.send(0, "encrypted", 2, &Row::numbered(8..10));
    topic.send(0, "NONE", 0, &rows[2..]);
    let (mut out, mut bad) = (Decoded::default(), Vec::new());
    for chunk in chunks(&*topic.source()) {
        chunk.decode(&mut out);
        bad.extend(out.bad.drain(..).map(|(index, cause)| format!("{}: {cause}", chunk.place(index).unwrap())));
    }
    assert_eq!(out.records, rows);
    let expected = [":0:1: expected", ":1: it is part of a chunked", "chunked", ":3:0: it is encrypted", "encrypted"];
    assert!(bad.len() == 5 && bad.iter().zip(expected).all(|(bad, words)| bad.contains(words)), "{bad:?}");
}

#[test]
#[ignore = "needs pulsar"]
fn resumes_inside_a_batch() {
    let (topic, rows) = (Topic::new(KEPT, 0), Row::numbered(1..11));
    topic.send(0, "ZSTD", 10, &rows);
    let mut reading = open(&topic, None);
    reading.chunk_bytes = 1;
    reading.read_to(4);
    assert_eq!(reading.rows(), rows[..4]);
    let position = reading.checkpoint();
    drop(reading);
    assert_eq!(read_all(&topic, Some(&position)).rows(), rows[4..]);
}

#[test]
#[ignore = "needs pulsar"]
fn a_deleted_position_is_an_error_unless_the_gap_is_allowed() {
    let (topic, rows) = (Topic::new(BARE, 0), Row::numbered(0..30));
    let mut reading = open(&topic, None);
    topic.send(0, "NONE", 0, &rows[..10]);
    reading.read_to(10);
    let position = reading.checkpoint();
    drop(reading);
    topic.send(0, "NONE", 0, &rows[10..20]);
    let first = ledgers(&topic).remove(0);
    topic.unload();
    topic.admin("DELETE", "/truncate", Value::Null);
    assert!(!ledgers(&topic).contains(&first));
    topic.send(0, "NONE", 0, &rows[20..]);

    let error = topic.source().open(context(Some(&position))).err().expect("the gap went unnoticed");
    assert!(error.kind() == ErrorKind::Lasting && error.to_string().contains("allow_gap"), "{error}");
    assert_eq!(read_all(&topic.with("allow_gap=true"), Some(&position)).rows(), rows[20..]);
}

#[test]
#[ignore = "needs pulsar"]
fn a_deletion_under_a_slow_reader_is_an_error() {
    let topic = Topic::new(KEPT, 0);
    topic.send(0, "LZ4", 0, &Row::padded(0..600, 100_000));
    topic.unload();
    topic.send(0, "NONE", 0, &Row::numbered(600..601));
    let mut reading = open(&topic, None);
    reading.read_to(1);
    topic.admin("DELETE", "/truncate", Value::Null);
    eventually("the gap to be noticed", || match reading.reader().read(0, usize::MAX) {
        Ok(Read::CaughtUp) => panic!("the gap went unnoticed"),
        read => read.is_err_and(|error| error.to_string().contains("allow_gap")),
    });
}

#[test]
#[ignore = "needs pulsar"]
fn messages_are_held_until_a_checkpoint_completes_and_no_longer() {
    let (topic, rows) = (Topic::new(BARE, 0), Row::numbered(0..30));
    let mut reading = open(&topic, None);
    let mut positions = Vec::new();
    for (part, count) in rows.chunks(10).zip([10, 20, 30]) {
        topic.send(0, "NONE", 5, part);
        reading.read_to(count);
        positions.push(if count == 10 { reading.checkpoint() } else { reading.position() });
        topic.unload();
    }
    assert_eq!(reading.rows(), rows);
    drop(reading);
    let before = ledgers(&topic);
    topic.admin("POST", "/trim", Value::Null);

    let mut reading = read_all(&topic, Some(&positions[0]));
    assert_eq!(reading.rows(), rows[10..]);
    let last = reading.checkpoint();
    drop(reading);
    // A broker trims by the cursor that it has stored, and may put off storing it for a minute.
    topic.unload();
    eventually("the old ledgers to go", || {
        topic.admin("POST", "/trim", Value::Null);
        ledgers(&topic)[0] == before[2]
    });
    assert_eq!(read_all(&topic, Some(&last)).count(), 0);
}

#[test]
#[ignore = "needs pulsar"]
fn a_fresh_run_moves_the_hold_back_and_a_finished_one_removes_it() {
    let topic = Topic::new(KEPT, 0);
    topic.send(0, "NONE", 0, &Row::numbered(0..10));
    let hold =
        |topic: &Topic| topic.admin("GET", "/stats", Value::Null)["subscriptions"]["sluiceway-conformance"].take();
    read_all(&topic, None).checkpoint();
    assert_eq!(hold(&topic)["msgBacklog"], 1);

    let topic = topic.with("until=end");
    let mut reading = open(&topic, None);
    assert_eq!(hold(&topic)["msgBacklog"], 10);
    reading.settle(1);
    reading.checkpoint();
    drop(reading);
    assert_eq!(hold(&topic), Value::Null);
}

#[test]
#[ignore = "needs pulsar"]
fn the_end_and_the_latest_are_those_of_the_first_start() {
    let (mut topic, rows) = (Topic::new(KEPT, 1).with("until=end"), Row::numbered(0..20));
    topic.send(0, "NONE", 4, &rows[..10]);
    let finite = open(&topic, None).position();
    topic = topic.with("start=latest");
    let latest = open(&topic, None).position();
    topic.grow(2);
    topic.send(0, "NONE", 4, &rows[10..15]);
    topic.send(1, "NONE", 4, &rows[15..]);
    assert_eq!(read_all(&topic, Some(&latest)).rows(), rows[10..]);

    let topic = topic.with("until=end");
    let mut reading = open(&topic, Some(&finite));
    reading.settle(1);
    assert_eq!((reading.rows(), reading.splits.len()), (rows[..10].to_vec(), 1));
}

#[test]
#[ignore = "needs pulsar"]
fn a_new_partition_is_read_from_its_start() {
    let (mut topic, rows) = (Topic::new(KEPT, 1).with("start=latest&partition_poll_ms=500"), Row::numbered(0..10));
    let mut reading = read_all(&topic, None);
    topic.grow(3);
    topic.send(2, "NONE", 4, &rows);
    reading.read_to(10);
    assert_eq!(reading.splits[2].rows, rows);
}

#[test]
#[ignore = "needs pulsar"]
fn a_quiet_partition_is_caught_up_but_not_while_its_broker_is_away() {
    let (proxy, rows) = (Proxy::to(6650), Row::numbered(0..20));
    let topic = Topic::new(KEPT, 3).through(proxy.port());
    topic.send(1, "NONE", 4, &rows[..10]);
    let mut reading = read_all(&topic, None);
    assert_eq!(reading.rows(), rows[..10]);

    proxy.refuse();
    reading.read_until("the outage", |_| true, |now| now.splits.iter().all(|log| log.answer == Answer::Behind));
    topic.send(1, "NONE", 4, &rows[10..]);
    proxy.restore();
    reading.settle(3);
    assert_eq!(reading.rows(), rows);
}
