use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use magnetar_proto::frame;
use magnetar_proto::pb::{self, base_command::Type, command_lookup_topic_response::LookupType};
use sluiceway_conformance::sink::Run;
use sluiceway_conformance::source::Reading;
use sluiceway_conformance::{Proxy, Row, SinkFixture, SourceFixture, services};
use sluiceway_connector::{Destination, Payload, SinkContext, Source, Support};
use sluiceway_pulsar::{PulsarSink, PulsarSource};

use crate::source::context;
use crate::topic::{BROKER, Json, KEPT, Topic};

/// Signed with the test server's key.
const TOKEN: &str = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJzbHVpY2V3YXkifQ.t632Qn4QqAWQknkYkiGRgbXfUyE6alDQmayJni-2BEQ";

fn round_trip(topic: &Topic) {
    let mut run = Run::fresh(topic.sink());
    assert_eq!(run.support, Support::ExactlyOnce);
    run.commit(&Row::numbered(0..1));
    let mut reading = Reading::open(&*topic.source(), None);
    reading.settle(topic.splits());
    assert_eq!(reading.rows(), Row::numbered(0..1));
}

/// Asserts that both the source and the sink soon refuse the URI with these words, and no secret.
#[track_caller]
fn assert_refused(uri: &str, words: &str) {
    let start = Instant::now();
    let source = PulsarSource::from_uri(uri.parse().unwrap(), Arc::new(Payload(Json)));
    let sink = PulsarSink::from_uri(uri.parse().unwrap(), Arc::new(Json));
    let read = source.and_then(|source| source.open(context(None)).map(drop));
    let write = sink.and_then(|sink| sink.prepare(&SinkContext::fresh("slot")).map(drop));
    for error in [read.unwrap_err().to_string(), write.unwrap_err().to_string()] {
        assert!(error.contains(words) && !error.contains("hush") && !error.contains('\n'), "{error}");
    }
    assert!(start.elapsed() < Duration::from_secs(15));
}

#[test]
fn a_bad_uri_or_a_dead_address_says_what_is_wrong() {
    let proxy = Proxy::to(6650);
    proxy.refuse();
    let dead = format!("pulsar://{}", proxy.address());
    assert_refused(&format!("{dead}/topic"), "TENANT/NAMESPACE/TOPIC");
    assert_refused(&format!("{dead}/a/b/c?tokn=hush"), "unknown option `tokn`");
    assert_refused(&format!("{dead}/a/b/c?ca=ca.pem"), "use pulsar+ssl://");
    assert_refused(&format!("pulsar://me:hush@{}/a/b/c", proxy.address()), "no user or password");
    assert_refused(&format!("{dead}/a/b/c?token=hush"), &format!("connecting to {}", proxy.address()));
}

#[test]
#[ignore = "needs pulsar"]
fn a_wrong_topic_token_or_authority_is_named() {
    let topic = Topic::new(KEPT, 0);
    let path = &topic.path;
    assert_refused(&format!("{BROKER}/{path}-missing"), "no such topic");
    assert_refused(&format!("{BROKER}/public/missing/topic"), "no such topic");
    assert_refused(&format!("{BROKER}/{path}?token=hush"), "check the token");
    assert_refused(&format!("pulsar+ssl://127.0.0.1:6651/{path}?ca={}", services::other_ca().display()), "certificate");
    assert_refused(&format!("pulsar+ssl://127.0.0.1:6651/{path}"), "certificate");
    assert_refused(&format!("pulsar://127.0.0.1:6651/{path}"), "connecting to 127.0.0.1:6651");
}

#[test]
#[ignore = "needs pulsar"]
fn works_over_tls_with_a_token() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{TOKEN}\n")).unwrap();
    let options = format!("ca={}&token_file={}", services::ca().display(), file.path().display());
    let mut topic = Topic::new(KEPT, 2).with(&options);
    topic.service = "pulsar+ssl://127.0.0.1:6651".into();
    round_trip(&topic);
}

/// Answers as a proxy would, after one redirect, and counts the connections that it has passed on to the broker.
fn stand_in_proxy(mut client: TcpStream, passed_on: &AtomicUsize) -> std::io::Result<()> {
    loop {
        let mut request = vec![0; 4];
        client.read_exact(&mut request)?;
        let size = u32::from_be_bytes(request[..].try_into().unwrap());
        (&client).take(size.into()).read_to_end(&mut request)?;
        let mut command = frame::decode_one(&mut request.into()).unwrap().command;
        let (mut answer, mut bytes) = (pb::BaseCommand::default(), BytesMut::new());
        if let Some(broker) = command.connect.as_mut().and_then(|connect| connect.proxy_to_broker_url.take()) {
            assert_eq!(broker, "behind-the-proxy.invalid:6650");
            let mut broker = TcpStream::connect("127.0.0.1:6650")?;
            passed_on.fetch_add(1, SeqCst);
            frame::encode_command(&mut bytes, &command).unwrap();
            broker.write_all(&bytes)?;
            let (mut from, mut to) = (broker.try_clone()?, client.try_clone()?);
            thread::spawn(move || std::io::copy(&mut from, &mut to));
            std::io::copy(&mut client, &mut broker)?;
            return broker.shutdown(std::net::Shutdown::Both);
        } else if let Some(lookup) = command.lookup_topic {
            let (kind, url) = match lookup.authoritative() {
                false => (LookupType::Redirect, format!("pulsar://{}", client.local_addr()?)),
                true => (LookupType::Connect, "pulsar://behind-the-proxy.invalid:6650".into()),
            };
            answer.set_type(Type::LookupResponse);
            answer.lookup_topic_response = Some(pb::CommandLookupTopicResponse {
                request_id: lookup.request_id,
                response: Some(kind as i32),
                broker_service_url: Some(url),
                authoritative: Some(true),
                proxy_through_service_url: lookup.authoritative,
                ..Default::default()
            });
        } else if let Some(pb::CommandPartitionedTopicMetadata { request_id, .. }) = command.partition_metadata {
            answer.set_type(Type::PartitionedMetadataResponse);
            answer.partition_metadata_response.get_or_insert_default().request_id = request_id;
        } else {
            answer.set_type(Type::Connected);
            answer.connected.get_or_insert_default();
        }
        frame::encode_command(&mut bytes, &answer).unwrap();
        client.write_all(&bytes)?;
    }
}

#[test]
#[ignore = "needs pulsar"]
fn follows_a_redirect_and_goes_through_a_proxy() {
    static PASSED_ON: AtomicUsize = AtomicUsize::new(0);
    let (listener, mut topic) = (TcpListener::bind("127.0.0.1:0").unwrap(), Topic::new(KEPT, 0));
    topic.service = format!("pulsar://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(|| stand_in_proxy(client, &PASSED_ON));
        }
    });
    round_trip(&topic);
    assert_eq!(PASSED_ON.load(SeqCst), 3, "one each for the check, the publisher and the reader");
}

#[test]
#[ignore = "needs pulsar"]
fn pings_find_a_connection_that_died_quietly() {
    let proxy = Proxy::to(6650);
    let topic = Topic::new(KEPT, 0).through(proxy.port());
    let run = Run::fresh(topic.sink());
    let topic = topic.with("tunnel=true&send_timeout_ms=32000");
    let mut writer = Run::fresh(topic.sink()).writer();
    proxy.silence();
    writer.write(&run.encode(&Row::numbered(0..1))).unwrap();
    let error = writer.flush().unwrap_err();
    assert!(error.to_string().contains("does not answer"), "{error}");
    proxy.restore();
}

#[test]
#[ignore = "needs pulsar"]
fn everything_rides_out_a_killed_broker() {
    let ((_alone, topic), rows) = (Topic::alone(2), Row::numbered(0..400));
    let mut reading = Reading::open(&*topic.source(), None);
    let mut run = Run::fresh(topic.sink());
    let mut writer = run.writer();
    run.commit(&rows[..100]);
    let pending = run.commit(&rows[100..200]);
    reading.read_to(50);
    run.stop();

    services::kill("pulsar");
    writer.write(&run.encode(&rows[200..300])).unwrap();
    services::up("pulsar");
    writer.flush().unwrap();
    let mut run = run.resume(topic.sink());
    run.publish(&pending).unwrap();
    run.commit(&rows[300..]);

    topic.assert_holds(&rows);
    reading.read_to(400);
    reading.settle(2);
    assert_eq!(reading.rows(), topic.read_back());
}
