use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;
use sluiceway_conformance::sink::Run;
use sluiceway_conformance::{Proxy, Row, SinkFixture, unique_name};
use sluiceway_connector::{Commit, ErrorKind, Output, SinkContext, Support};

use crate::java;
use crate::topic::{BARE, KEPT, Topic};

mod deduplicating {
    sluiceway_conformance::sink_tests!(super::Topic::new(super::KEPT, 2), #[ignore = "needs pulsar"]);
}

fn write(topic: &Topic, keys: &[String]) {
    let mut output = Output::default();
    keys.iter().zip(0..).for_each(|(key, number)| output.push(key.as_bytes(), u32::to_string(&number).as_bytes()));
    let mut writer = Run::fresh(topic.sink()).writer();
    writer.write(&output).and_then(|()| writer.flush()).unwrap();
}

#[test]
#[ignore = "needs pulsar"]
fn promises_exactly_once_only_where_the_broker_deduplicates() {
    assert_eq!(Run::fresh(Topic::new(KEPT, 0).sink()).support, Support::ExactlyOnce);
    let (topic, rows) = (Topic::new(BARE, 0), Row::numbered(0..30));
    topic.admin("PUT", "/subscription/keep", Value::Null);
    let mut run = Run::fresh(topic.sink());
    assert!(matches!(&run.support, Support::IdenticalRepeats(why) if why.contains("deduplication is off")));
    run.commit(&rows[..10]);
    let pending = run.commit(&rows[10..]);
    run.stop();
    run.resume(topic.sink()).publish(&pending).unwrap();
    let found = topic.read_back();
    assert_eq!((found.len(), &found[10..30]), (50, &found[30..]));
}

#[test]
#[ignore = "needs pulsar"]
fn keys_go_where_the_java_client_puts_them() {
    let topic = Topic::new(KEPT, 3);
    let mut keys: Vec<_> = (0..30).map(|number| format!("a long key, number {number}")).collect();
    keys.extend(["7", "naïve", "商品", "🦀", "polygenelubricants"].map(String::from));
    write(&topic, &keys);
    java::send(&topic.path, "NONE", 0, &keys.iter().map(|key| (&key[..], Some(&b""[..]))).collect::<Vec<_>>());
    let mut places = HashMap::<_, Vec<_>>::new();
    topic.received().into_iter().for_each(|message| places.entry(message.key).or_default().push(message.place));
    assert!(keys.iter().all(|key| matches!(places[key][..], [ours, javas] if ours == javas)), "{places:?}");
}

#[test]
#[ignore = "needs pulsar"]
fn each_key_reaches_one_key_shared_consumer_in_order() {
    let topic = Topic::new(KEPT, 0);
    java::ask(&format!("share {}", topic.path));
    write(&topic, &(0..600).map(|number| format!("device {}", number % 40)).collect::<Vec<_>>());
    let received = java::ask(&format!("drain {}", topic.path));
    assert!(received.len() == 600 && received[0].place != received[599].place);
    let mut latest = HashMap::new();
    for message in received {
        let number: u32 = String::from_utf8(message.value).unwrap().parse().unwrap();
        let before = latest.insert(message.key, (message.place, number));
        assert!(before.is_none_or(|before| before == (message.place, number - 40)));
    }
}

#[test]
#[ignore = "needs pulsar"]
fn an_oversized_record_fails_in_the_encoder_and_the_largest_other_arrives() {
    let topic = Topic::new(KEPT, 0);
    for limit in [5 << 20, 10_000] {
        if limit == 10_000 {
            topic.admin("POST", "/maxMessageSize", limit.into());
            std::thread::sleep(Duration::from_secs(1));
        }
        let (sink, largest) = (topic.sink(), Row::padded(0..1, limit - 256 - r#"key-0{"id":0,"text":""}"#.len()));
        sink.prepare(&SinkContext::fresh("slot")).unwrap();
        let cause = sink.encode_keyed(b"key-10", &largest[0], &mut Vec::new()).unwrap_err();
        assert!(cause.to_string().contains("takes at most"), "{cause}");
        Run::fresh(sink).commit(&largest);
    }
    assert_eq!(topic.read_back().len(), 2);
}

#[test]
#[ignore = "needs pulsar"]
fn a_lost_receipt_or_an_unload_doubles_nothing() {
    let (proxy, rows) = (Proxy::to(6650), Row::numbered(0..4000));
    let topic = Topic::new(KEPT, 2).through(proxy.port());
    let mut run = Run::fresh(topic.sink());
    proxy.cut_after_bytes("row 500");
    run.commit(&rows[..1000]);
    topic.unload();
    run.commit(&rows[1000..2000]);

    let mut writer = run.writer();
    proxy.cut_after_bytes("row 2500");
    writer.write(&run.encode(&rows[2000..3000])).unwrap();
    writer.flush().unwrap();
    topic.unload();
    writer.write(&run.encode(&rows[3000..])).unwrap();
    writer.flush().unwrap();
    assert_eq!(proxy.lost_replies(), 2);
    topic.assert_holds(&rows);
}

#[test]
#[ignore = "needs pulsar"]
fn a_half_published_commit_is_finished_as_it_began_though_the_topic_has_grown() {
    let (proxy, rows) = (Proxy::to(6650), Row::padded(0..3000, 1000));
    let mut topic = Topic::new(KEPT, 2).through(proxy.port());
    let mut run = Run::fresh(topic.sink());
    run.commit(&[]);
    let pending = run.stage(&rows[..2000]);
    // Once it is cut off, the first run finds that it has been replaced.
    let mut next = run.resume(topic.sink());
    proxy.cut_after_bytes(r#""id":1000,"#);
    assert_eq!(run.publish(&pending).unwrap_err().kind(), ErrorKind::Fenced);
    assert!((1..2000).contains(&topic.read_back().len()));

    topic.grow(5);
    next.publish(&pending).unwrap();
    topic.assert_holds(&rows[..2000]);
    next.commit(&rows[2000..]);
    let received = topic.received();
    assert!(received.len() == 3000 && received.iter().any(|message| message.place == 4));
}

#[test]
#[ignore = "needs pulsar"]
fn a_forgotten_job_stops_unless_nothing_is_at_risk_or_repeats_are_allowed() {
    let (topic, rows) = (Topic::new(KEPT, 0), Row::numbered(0..10));
    // To a broker, a name that it has forgotten is one that it never knew.
    let forgotten = |topic: &Topic| {
        let (sink, cx) = (topic.sink(), SinkContext::fresh(unique_name("slot-")));
        sink.prepare(&cx).and_then(|_| sink.publisher(&cx)).unwrap()
    };
    let output = Run::fresh(topic.sink()).encode(&rows);
    let commit = Commit { first: 50, cursor: 1, output: &output };
    let error = forgotten(&topic).publish(&commit).unwrap_err();
    assert!(error.kind() == ErrorKind::Lasting && error.to_string().contains("allow_repeats"), "{error}");

    let cursor = forgotten(&topic).publish(&Commit { output: &Output::default(), ..commit }).unwrap();
    forgotten(&topic).publish(&Commit { cursor, ..commit }).unwrap();
    let topic = topic.with("allow_repeats=true");
    forgotten(&topic).publish(&commit).unwrap();
    assert_eq!(topic.read_back().len(), 20);
}
