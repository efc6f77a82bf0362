//! Addresses, logins and TLS.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sluiceway_conformance::sink::Run;
use sluiceway_conformance::source::Reading;
use sluiceway_conformance::{Proxy, Row, services};
use sluiceway_connector::{Destination, Error, ErrorKind, SinkContext};
use sluiceway_formats::Json;
use sluiceway_rabbitmq::RabbitSink;

use crate::fixture::{PORT, Queue, assert_says, sink, source};

fn failure(uri: &str) -> Error {
    let start = Instant::now();
    let sink = RabbitSink::<Row>::from_uri(uri.parse().unwrap(), Arc::new(Json));
    let error = sink.and_then(|sink| sink.prepare(&SinkContext::fresh("slot"))).unwrap_err();
    assert!(start.elapsed() < Duration::from_secs(10), "it took {:?} to say: {error}", start.elapsed());
    error
}

#[test]
#[ignore = "needs rabbitmq"]
fn a_wrong_address_login_or_name_fails_quickly() {
    let (queue, proxy) = (Queue::missing(), Proxy::to(PORT));
    let uri = queue.uri(PORT, "");
    assert_says(failure(&uri.replace(":guest@", ":hunter2@")), "Login was refused");
    assert_says(failure(&uri.replace("%2f", "nowhere")), "vhost nowhere not found");
    assert_says(failure(&uri.replace("queue=", "exchange=")), "no exchange");
    assert_says(failure(&queue.uri(PORT, &"x".repeat(256))), "at most 255 bytes");
    proxy.silence();
    assert_says(failure(&queue.uri(proxy.port(), "")), "did not answer");
    proxy.refuse();
    assert_eq!(failure(&queue.uri(proxy.port(), "")).kind(), ErrorKind::Passing);
}

#[test]
#[ignore = "needs rabbitmq"]
fn tls_is_verified() {
    let (queue, rows) = (Queue::missing(), Row::numbered(0..10));
    let uri = |options: &str| queue.uri(5671, options).replace("amqp:", "amqps:");
    let trusting = uri(&format!("&ca={}", services::ca().display()));
    Run::fresh(sink(&trusting)).commit(&rows);
    let mut reading = Reading::open(&*source(&trusting), None);
    reading.read_to(rows.len());
    assert_eq!(reading.rows(), rows);
    for options in ["", &format!("&ca={}", services::other_ca().display())] {
        assert_says(failure(&uri(options)), "?ca=FILE");
    }
}

#[test]
fn a_bad_uri_is_explained() {
    let failure = |rest| failure(&format!("amqp://me:hunter2@127.0.0.1{rest}"));
    assert_says(failure("/"), "?queue=NAME");
    assert_says(failure("/?queue=a&exchange=b"), "either");
    assert_says(failure("/?queue="), "empty");
    assert_says(failure("/?queue=a&colour=red"), "unknown option `colour`");
    assert_says(failure("/?queue=a&heartbeat=soon"), "heartbeat");
    assert_says(failure("/?queue=a&ca=ca.pem"), "amqps://");
}
