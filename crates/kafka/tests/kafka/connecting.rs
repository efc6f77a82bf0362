use std::net::TcpListener;
use std::time::{Duration, Instant};

use sluiceway_conformance::sink::Run;
use sluiceway_conformance::source::Reading;
use sluiceway_conformance::{Row, services};
use sluiceway_connector::{ErrorKind, Payload, SinkContext, Source};
use sluiceway_formats::Json;
use sluiceway_kafka::{KafkaSource, Sasl, Topic};

use crate::fixture::{PLAIN, TestTopic, context, failure, sink, source};

const LOGIN: &str = "sluiceway:sluiceway-secret";

/// Both a source and a sink must fail soon, with these words and without the password.
#[track_caller]
fn refused(uri: &str, kind: ErrorKind, words: &str) {
    let started = Instant::now();
    let reading = source(uri).and_then(|source| source.open(context(None)));
    let writing = sink(uri).and_then(|sink| sink.prepare(&SinkContext::fresh("slot")));
    for error in [failure(reading, words), failure(writing, words)] {
        assert_eq!(error.kind(), kind, "{error}");
        assert!(!error.to_string().contains("hunter2") && !error.to_string().contains('\n'), "{error}");
    }
    assert!(started.elapsed() < Duration::from_secs(25));
}

#[test]
#[ignore = "needs kafka"]
fn every_login_and_tls_carry_records_both_ways() {
    let (topic, ca) = (TestTopic::new(1), services::ca());
    let uris = [
        topic.uri_at(&format!("{LOGIN}@127.0.0.1:9094"), ""),
        topic.uri_at(&format!("{LOGIN}@127.0.0.1:9094"), "sasl.mechanisms=SCRAM-SHA-256"),
        topic.uri_at("127.0.0.1:9095", &format!("ca={}", ca.display())),
        topic.uri_at(&format!("{LOGIN}@127.0.0.1:9096"), &format!("ca={}&sasl.mechanism=PLAIN", ca.display())),
    ];
    let rows = Row::numbered(0..uris.len() as u64);
    for (uri, row) in uris.iter().zip(rows.chunks(1)) {
        Run::fresh(sink(uri).unwrap()).commit(row);
    }
    let secure =
        Topic::new("127.0.0.1:9096", &topic.name).ca(ca).login(Sasl::ScramSha512, "sluiceway", "sluiceway-secret");
    let mut reading = Reading::open(&KafkaSource::new(secure, Payload(Json)), None);
    reading.read_to(rows.len());
    assert_eq!(reading.rows(), rows);
}

#[test]
#[ignore = "needs kafka"]
fn a_wrong_password_certificate_or_topic_is_named() {
    let topic = TestTopic::new(1);
    for options in ["", "sasl.mechanism=PLAIN"] {
        refused(
            &topic.uri_at("sluiceway:hunter2@127.0.0.1:9094", options),
            ErrorKind::Lasting,
            "Authentication failed",
        );
    }
    for options in ["tls=true".into(), format!("ca={}", services::other_ca().display())] {
        refused(&topic.uri_at("127.0.0.1:9095", &options), ErrorKind::Lasting, "certificate verify failed");
    }
    refused(
        &format!("kafka://{PLAIN}/{}-missing", topic.name),
        ErrorKind::Lasting,
        "-missing: the topic does not exist",
    );
}

#[test]
fn a_wrong_address_is_named() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    refused(&format!("kafka://{closed}/clicks"), ErrorKind::Passing, "Connection refused");
}

#[test]
fn bad_uris_and_options_are_refused_before_connecting() {
    let unused = TcpListener::bind("127.0.0.1:0").unwrap();
    let cases = [
        ("", "name one topic"),
        ("a/b", "name one topic"),
        ("a%0Ab", "a topic's name is"),
        ("t?untill=end", "unknown option `untill`"),
        ("t?lingr.ms=1", "option `lingr.ms`"),
        ("t?linger.ms=soon", "option `linger.ms`"),
        ("t?sasl.pasword=hunter2", "option `sasl.pasword`"),
        ("t?ca=/no/such/file", "ssl.ca.location"),
        ("t?acks=1", "lost, doubled or reordered"),
        ("t?enable.idempotence=false", "lost, doubled or reordered"),
        ("t?topic.auto.offset.reset=latest", "`auto.offset.reset` cannot be set"),
        ("t?isolation.level=read_uncommitted", "aborted transactions"),
        ("t?group.id=g", "with `group`"),
    ];
    for (rest, words) in cases {
        refused(&format!("kafka://me:hunter2@{}/{rest}", unused.local_addr().unwrap()), ErrorKind::Lasting, words);
    }
    failure(source("kafka://127.0.0.1/t?until=noon"), "its only value is `end`");
    failure(source("kafka://127.0.0.1/t?start=noon"), "expected earliest");
    failure(source("kafka://me@127.0.0.1/t"), "USER:PASSWORD");
}

#[test]
fn secrets_are_never_shown() {
    let source = source("kafka://me:hunter2@127.0.0.1/t?ssl.key.password=hunter2").unwrap();
    assert!(!format!("{source:?} {:?}", source.info()).contains("hunter2"));
}
