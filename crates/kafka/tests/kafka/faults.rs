use std::thread;
use std::time::{Duration, Instant};

use sluiceway_conformance::sink::Run;
use sluiceway_conformance::source::{Answer, Reading};
use sluiceway_conformance::{Proxy, Row, SinkFixture, services};
use sluiceway_connector::ErrorKind;

use crate::fixture::{TestTopic, eventually, failure, sink, source};

const PROXIED: &str = "127.0.0.1:9098";
const PRODUCE: u16 = 0;
const END_TXN: u16 = 26;

/// The broker's listener on port 9097 tells its clients to use port 9098.
fn proxy() -> Proxy {
    Proxy::between(9098, 9097)
}

/// A request begins with its length, then its kind.
fn is(kind: u16, request: &[u8]) -> bool {
    request.get(4..6) == Some(&kind.to_be_bytes())
}

#[test]
#[ignore = "needs kafka"]
fn a_lost_reply_doubles_nothing() {
    let (topic, rows) = (TestTopic::alone(1), Row::numbered(0..40));
    let proxy = proxy();
    let mut run = Run::fresh(sink(&topic.uri_at(PROXIED, "")).unwrap());
    run.commit(&rows[..10]);
    for (kind, rows) in [(END_TXN, &rows[10..20]), (PRODUCE, &rows[20..30])] {
        proxy.cut_after(move |request| is(kind, request));
        run.commit(rows);
    }
    let mut writer = run.writer();
    proxy.cut_after(|request| is(PRODUCE, request));
    writer.write(&run.encode(&rows[30..])).and_then(|()| writer.flush()).unwrap();
    assert_eq!((proxy.lost_replies(), topic.read_back()), (3, rows));
}

#[test]
#[ignore = "needs kafka"]
fn a_commit_whose_outcome_never_comes_is_not_repeated() {
    let (topic, rows) = (TestTopic::alone(1), Row::numbered(0..20));
    let proxy = proxy();
    let mut run = Run::fresh(sink(&topic.uri_at(PROXIED, "")).unwrap());
    run.commit(&rows[..10]);
    let pending = run.stage(&rows[10..]);
    proxy.cut_after(|request| is(END_TXN, request));
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            while proxy.lost_replies() == 0 {
                thread::yield_now();
            }
            proxy.silence();
        });
        run.publish_once(&pending)
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Passing);
    assert_eq!(topic.read_back(), rows, "the commit should have arrived");

    proxy.restore();
    run.publish(&pending).unwrap();
    assert_eq!(topic.messages("read_uncommitted").len(), rows.len());
}

#[test]
#[ignore = "needs kafka"]
fn a_silent_network_is_neither_idleness_nor_delivery() {
    let (topic, rows) = (TestTopic::alone(1), Row::numbered(0..10));
    let proxy = proxy();
    let mut reading = Reading::open(&source(&topic.uri_at(PROXIED, "")).unwrap(), None);
    let run = Run::fresh(sink(&topic.uri_at(PROXIED, "message.timeout.ms=1000")).unwrap());
    let mut writer = run.writer();
    reading.settle(1);

    proxy.silence();
    topic.add(0, &rows);
    let outcome = writer.write(&run.encode(&rows[..1])).and_then(|()| writer.flush());
    assert_eq!(failure(outcome, &topic.name).kind(), ErrorKind::Passing);
    eventually("the reader to notice", || reading.read(0) == Answer::Behind);
    drop(writer);

    proxy.cut();
    proxy.restore();
    reading.settle(1);
    assert_eq!(reading.rows(), rows);
}

#[test]
#[ignore = "needs kafka"]
fn a_publisher_that_was_idle_during_a_crash_goes_on() {
    let (topic, rows) = (TestTopic::alone(1), Row::numbered(0..20));
    let mut run = Run::fresh(topic.sink());
    run.commit(&rows[..10]);
    services::kill("kafka");
    services::up("kafka");
    let started = Instant::now();
    run.commit(&rows[10..]);
    assert!(started.elapsed() < Duration::from_secs(60), "it was stuck for {:?}", started.elapsed());
    assert_eq!(topic.read_back(), rows);
}

#[test]
#[ignore = "needs kafka"]
fn readers_writers_and_publishers_outlast_a_crash_of_the_broker() {
    let (topic, rows) = (TestTopic::alone(1), Row::numbered(0..40));
    let mut run = Run::fresh(topic.sink());
    let (mut writer, mut reading) = (run.writer(), Reading::open(&topic.source_with(""), None));
    run.commit(&rows[..10]);
    writer.write(&run.encode(&rows[10..20])).and_then(|()| writer.flush()).unwrap();
    reading.read_to(20);
    reading.settle(1);

    services::kill("kafka");
    let written = writer.write(&run.encode(&rows[20..30]));
    let pending = run.stage(&rows[30..]);
    let (started, published) = (Instant::now(), run.publish_once(&pending));
    let waited = started.elapsed();
    let answer = reading.read(0);
    services::up("kafka");
    assert_eq!((published.unwrap_err().kind(), answer), (ErrorKind::Passing, Answer::Behind));

    assert!(waited < Duration::from_secs(25), "the publisher gave up only after {waited:?}");
    written.and_then(|()| writer.flush()).unwrap();
    run.publish(&pending).unwrap();
    reading.read_to(40);
    reading.settle(1);
    assert_eq!((reading.rows(), topic.read_back()), (rows.clone(), rows));
}
