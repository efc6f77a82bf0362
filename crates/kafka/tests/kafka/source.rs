use std::thread;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, Producer};
use sluiceway_conformance::source::{Answer, Reading};
use sluiceway_conformance::{Row, unique_name};
use sluiceway_connector::{Cause, Decoded, ErrorKind, Message, Read, Source, Timestamp};
use sluiceway_kafka::{KafkaSource, Start, Topic};

use crate::fixture::{PLAIN, TestTopic, WAIT, config, context, eventually, failure};

mod endless {
    sluiceway_conformance::source_tests!(super::TestTopic::new(3), #[ignore = "needs kafka"]);
}

mod finite {
    sluiceway_conformance::source_tests!(super::TestTopic::new(2).finite(), #[ignore = "needs kafka"]);
}

/// Opens the topic, and reads until every partition has caught up or ended.
fn read(topic: &TestTopic, options: &str, position: Option<&[u8]>) -> Reading {
    let mut reading = Reading::open(&topic.source_with(options), position);
    reading.settle(1);
    reading
}

/// All of partition 0 of a finite source.
fn decode_all<T>(source: &impl Source<T>) -> Decoded<T> {
    let (mut reader, mut decoded) = (source.open(context(None)).unwrap(), Decoded::default());
    eventually("the end", || match reader.read(0, 1 << 20).unwrap() {
        Read::Chunk(chunk) => {
            chunk.decode(&mut decoded);
            false
        }
        read => matches!(read, Read::End),
    });
    decoded
}

fn transactional(topic: &TestTopic) -> BaseProducer {
    let producer = topic.producer(&[("transactional.id", &unique_name("test-"))]);
    producer.init_transactions(WAIT).unwrap();
    producer
}

#[test]
#[ignore = "needs kafka"]
fn quiet_partitions_catch_up_while_an_unread_backlog_does_not() {
    let topic = TestTopic::new(3);
    topic.add(1, &Row::numbered(0..2));
    let mut reading = Reading::open(&topic.source_with(""), None);
    let quiet = |now: &Reading| [0, 2].map(|split| now.splits[split].answer) == [Answer::CaughtUp; 2];
    reading.read_until("the empty partitions", |split| split != 1, quiet);
    assert_ne!(reading.read(1), Answer::CaughtUp);
    reading.settle(3);
    assert_eq!(reading.rows(), Row::numbered(0..2));
    assert_eq!(
        (&*reading.splits[1].split.name, reading.splits[1].split.unit),
        (&*format!("topic {}, partition 1", topic.name), "offset")
    );
}

#[test]
#[ignore = "needs kafka"]
fn a_poison_message_and_a_tombstone_spoil_no_neighbour() {
    let (topic, rows) = (TestTopic::new(1), Row::numbered(0..2));
    let (first, last) = (rows[0].to_json(), rows[1].to_json());
    let values = [Some(&first[..]), Some(b"{\"id\":12ab"), Some(b"\xff"), None, Some(b""), Some(&last), None];
    let records = values.map(|payload| rdkafka::producer::BaseRecord { payload, ..topic.record(0).key(b"k") });
    topic.send(&topic.producer(&[]), records);

    let decoded = decode_all(&topic.source_with("until=end"));
    assert_eq!((decoded.records, decoded.indexes, decoded.skipped), (rows, vec![0, 5], 2));
    assert_eq!(decoded.bad.iter().map(|(offset, _)| *offset).collect::<Vec<_>>(), [1, 2, 4]);
}

#[test]
#[ignore = "needs kafka"]
fn a_closure_sees_keys_headers_times_and_tombstones() {
    let topic = TestTopic::with_settings(1, &[("retention.ms", "-1")]);
    let headers = |pairs: &[(&str, Option<&str>)]| {
        pairs.iter().fold(OwnedHeaders::new(), |headers, &(key, value)| headers.insert(Header { key, value }))
    };
    let records = [
        topic.record(0).key(b"a").payload(b"x").timestamp(5).headers(headers(&[("trace", Some("17")), ("bare", None)])),
        topic.record(0).key(b"b").timestamp(6),
        topic.record(0).payload(b"").timestamp(7).headers(headers(&[("t", Some("1"))])),
    ];
    topic.send(&topic.producer(&[]), records);

    let describe = |message: &Message<'_>| -> Result<_, Cause> {
        let Message { key, value, headers, timestamp, partition, offset } = *message;
        Ok(Some(format!("{partition}/{offset} {timestamp:?} {key:?} {value:?} {headers:?}")))
    };
    let decoded = decode_all(&KafkaSource::new(Topic::new(PLAIN, &topic.name), describe).until_end());
    let expected = [
        r#"0/0 Some(@5) Some([97]) Some([120]) [("trace", [49, 55]), ("bare", [])]"#,
        r#"0/1 Some(@6) Some([98]) None []"#,
        r#"0/2 Some(@7) None Some([]) [("t", [49])]"#,
    ];
    assert_eq!(decoded.records, expected);
}

#[test]
#[ignore = "needs kafka"]
fn reads_every_compression() {
    let (topic, rows) = (TestTopic::new(1), Row::padded(0..40, 500));
    for (codec, rows) in ["gzip", "snappy", "lz4", "zstd"].iter().zip(rows.chunks(10)) {
        topic.send_rows(&topic.producer(&[("compression.type", codec)]), 0, rows);
    }
    assert_eq!(read(&topic, "until=end", None).rows(), rows);
}

#[test]
#[ignore = "needs kafka"]
fn reads_only_committed_messages_and_is_behind_while_one_is_pending() {
    let (topic, rows) = (TestTopic::new(1), Row::numbered(0..8));
    let producer = transactional(&topic);
    let begin = |rows| {
        producer.begin_transaction().unwrap();
        topic.send_rows(&producer, 0, rows);
    };
    begin(&rows[..2]);
    producer.commit_transaction(WAIT).unwrap();
    begin(&rows[2..4]);
    producer.abort_transaction(WAIT).unwrap();
    begin(&rows[4..6]);

    // It ends after a marker and aborted messages, and before the open transaction.
    assert_eq!(read(&topic, "until=end", None).rows(), rows[..2]);

    let mut endless = Reading::open(&topic.source_with(""), None);
    endless.read_to(2);
    thread::sleep(Duration::from_millis(300));
    assert_eq!([endless.read(0), endless.read(0)], [Answer::Behind; 2]);
    producer.commit_transaction(WAIT).unwrap();
    endless.settle(1);
    assert_eq!(endless.rows(), [&rows[..2], &rows[4..6]].concat());
}

#[test]
#[ignore = "needs kafka"]
fn a_finite_topic_ends_where_it_stood_at_the_first_start() {
    let (mut topic, rows) = (TestTopic::new(1), Row::numbered(0..9));
    topic.add(0, &rows[..3]);
    let position = Reading::open(&topic.source_with("until=end"), None).position();
    topic.grow_to(2);
    topic.add(0, &rows[3..6]);
    topic.add(1, &rows[6..]);
    let resumed = read(&topic, "until=end", Some(&position));
    assert_eq!((resumed.rows(), resumed.splits.len()), (rows[..3].to_vec(), 1));
}

#[test]
#[ignore = "needs kafka"]
fn new_partitions_are_read_from_their_start() {
    let (mut topic, rows) = (TestTopic::new(1), Row::numbered(0..6));
    topic.add(0, &rows[..2]);
    let mut running = read(&topic, "start=latest", None);
    topic.grow_to(2);
    topic.add(0, &rows[2..4]);
    topic.add(1, &rows[4..]);
    running.read_to(4);
    assert_eq!(running.rows(), rows[2..]);
    assert_eq!(read(&topic, "start=latest", Some(running.first_position())).rows(), rows[2..]);
}

#[test]
#[ignore = "needs kafka"]
fn starts_at_a_time() {
    let (topic, rows) = (TestTopic::with_settings(2, &[("retention.ms", "-1")]), Row::numbered(0..4));
    let values: Vec<_> = rows.iter().map(Row::to_json).collect();
    let places = [(1, 1000), (0, 1000), (0, 2000), (0, 3000)];
    let records =
        places.iter().zip(&values).map(|(&(at, time), value)| topic.record(at).payload(value).timestamp(time));
    topic.send(&topic.producer(&[]), records);
    assert_eq!(read(&topic, "start=1970-01-01T00:00:02Z", None).rows(), rows[2..]);
    assert_eq!(read(&topic, "start=-1", None).count(), 4);
    assert_eq!("2001".parse(), Ok(Start::Time(Timestamp::from_millis(2001))));
}

#[test]
#[ignore = "needs kafka"]
fn commits_completed_checkpoints_to_a_group_that_a_job_can_start_from() {
    let (topic, rows, group) = (TestTopic::new(1), Row::numbered(0..9), unique_name("group-"));
    let monitor: BaseConsumer = config(&[("group.id", &group)]).create().unwrap();
    let committed = || {
        monitor
            .committed_offsets(topic.offsets([(0, Offset::Invalid)]), WAIT)
            .ok()
            .map(|list| list.elements()[0].offset())
    };

    topic.add(0, &rows[..3]);
    let mut reading = read(&topic, &format!("group={group}&start=group"), None);
    reading.checkpoint();
    eventually("the commit", || committed() == Some(Offset::Offset(3)));
    topic.add(0, &rows[3..6]);
    reading.read_to(6);
    reading.checkpoint();
    topic.add(0, &rows[6..]);
    reading.read_to(9);
    reading.position();
    drop(reading);
    assert_eq!(read(&topic, &format!("group={group}&start=group"), None).rows(), rows[6..]);
}

#[test]
#[ignore = "needs kafka"]
fn a_deleted_position_is_an_error_unless_gaps_are_allowed() {
    let (topic, rows) = (TestTopic::new(1), Row::numbered(0..10));
    topic.add(0, &rows[..2]);
    let position = read(&topic, "", None).position();
    topic.add(0, &rows[2..]);
    topic.delete_before(0, 7);

    let error =
        failure(topic.source_with("").open(context(Some(&position))), "partition 0: offsets 2 to 6 were deleted");
    assert_eq!(error.kind(), ErrorKind::Lasting);
    assert_eq!(read(&topic, "allow_gaps=true", Some(&position)).rows(), rows[7..]);
    assert_eq!(read(&topic, "", None).rows(), rows[7..]);

    // As if the topic had been deleted and made again.
    drop(topic);
    failure(TestTopic::new(1).source_with("").open(context(Some(&position))), "truncated or made anew");
}

#[test]
#[ignore = "needs kafka"]
fn messages_deleted_under_a_running_reader_are_an_error_unless_gaps_are_allowed() {
    let topic = TestTopic::new(1);
    topic.add(0, &Row::padded(0..100, 50_000));
    let one_fetch_ahead = "queued.min.messages=1&max.partition.fetch.bytes=1000";
    let mut strict = topic.source_with(one_fetch_ahead).open(context(None)).unwrap();
    let mut lenient = Reading::open(&topic.source_with(&format!("{one_fetch_ahead}&allow_gaps=true")), None);
    topic.delete_before(0, 99);

    let mut outcome = Ok(());
    eventually("the gap", || {
        outcome = strict.read(0, 1 << 20).map(drop);
        outcome.is_err()
    });
    assert_eq!(failure(outcome, "was deleted before it was read").kind(), ErrorKind::Lasting);
    lenient.settle(1);
    assert_eq!(lenient.splits[0].indexes.last(), Some(&99));
}

/// The messages of a partition that waits while 128 MiB of another go by are fetched again.
#[test]
#[ignore = "needs kafka"]
fn a_neglected_partition_loses_and_repeats_nothing() {
    let (topic, rows) = (TestTopic::new(2), Row::numbered(0..10));
    topic.add(0, &rows);
    let (bulk, producer) = (vec![0; 900_000], topic.producer(&[("compression.type", "lz4")]));
    topic.send(&producer, (0..330).map(|_| topic.record(1).payload(&bulk)));

    let mut reading = Reading::open(&topic.source_with("until=end&max.partition.fetch.bytes=50000"), None);
    reading.chunk_bytes = 1;
    reading.read_until("three rows", |split| split == 0, |now| now.count() == 3);
    eventually("the bulk", || matches!(reading.reader().read(1, 8 << 20).unwrap(), Read::End));
    reading.settle(2);
    assert_eq!(reading.rows(), rows);
}

#[test]
#[ignore = "needs kafka"]
fn two_hundred_partitions_are_fetched_only_a_little_ahead() {
    let (topic, value) = (TestTopic::new(200), Row::padded(0..1, 1000)[0].to_json());
    let producer = topic.producer(&[("batch.size", "16384")]);
    topic.send(&producer, (0..200_000).map(|number| topic.record(number % 200).payload(&value)));

    let mut reader = topic.source_with("").open(context(None)).unwrap();
    thread::sleep(Duration::from_secs(3));
    let mut take = |split| match reader.read(split, usize::MAX).unwrap() {
        Read::Chunk(chunk) => chunk.size(),
        _ => 0,
    };
    let buffered: usize = (0..200).map(&mut take).sum();
    assert!((1 << 20..48 << 20).contains(&buffered), "{buffered} bytes of 200 MB were waiting");

    let mut total = buffered;
    eventually("the rest", || {
        total += (0..200).map(&mut take).sum::<usize>();
        total == 200_000 * (value.len() + 1)
    });
}
