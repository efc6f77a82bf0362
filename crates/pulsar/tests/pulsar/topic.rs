//! A fresh topic for each test.

use std::sync::{Arc, LazyLock, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::{Value, json};
use sluiceway_conformance::{Row, SinkFixture, SourceFixture, unique_name};
use sluiceway_connector::{Cause, Decoder, Encoder, Payload, Sink, Source};
use sluiceway_pulsar::{PulsarSink, PulsarSource};

use crate::java;

pub(crate) const BROKER: &str = "pulsar://127.0.0.1:6650";
/// A namespace that deduplicates and deletes nothing.
pub(crate) const KEPT: &str = "public/sluiceway-kept";
/// One with the broker's defaults, which do neither.
pub(crate) const BARE: &str = "public/default";

/// Held for writing by the test that restarts the broker.
static SERVER: RwLock<()> = RwLock::new(());
static NAMESPACE: LazyLock<()> = LazyLock::new(|| {
    if !admin("GET", "namespaces/public", Value::Null).as_array().unwrap().contains(&KEPT.into()) {
        let retention = json!({"retentionTimeInMinutes": -1, "retentionSizeInMB": -1});
        let policies = json!({"deduplicationEnabled": true, "retention_policies": retention});
        admin("PUT", &format!("namespaces/{KEPT}"), policies);
    }
});

pub(crate) struct Json;

impl Decoder<Row> for Json {
    fn decode(&self, bytes: &[u8]) -> Result<Row, Cause> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

impl Encoder<Row> for Json {
    fn encode(&self, row: &Row, out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(serde_json::to_writer(out, row)?)
    }
}

pub(crate) struct Topic {
    pub(crate) path: String,
    /// Zero for a plain topic.
    pub(crate) partitions: usize,
    pub(crate) service: String,
    pub(crate) options: String,
    _shared: Option<RwLockReadGuard<'static, ()>>,
}

impl Topic {
    pub(crate) fn new(namespace: &str, partitions: usize) -> Self {
        let shared = SERVER.read().unwrap_or_else(|poisoned| poisoned.into_inner());
        Self::create(namespace, partitions, Some(shared))
    }

    /// A topic on a broker that no other test is using.
    pub(crate) fn alone(partitions: usize) -> (RwLockWriteGuard<'static, ()>, Self) {
        (SERVER.write().unwrap(), Self::create(KEPT, partitions, None))
    }

    fn create(namespace: &str, partitions: usize, _shared: Option<RwLockReadGuard<'static, ()>>) -> Self {
        LazyLock::force(&NAMESPACE);
        let path = format!("{namespace}/{}", unique_name("topic-"));
        let topic = Self { path, partitions, service: BROKER.into(), options: String::new(), _shared };
        match partitions {
            0 => topic.admin("PUT", "", Value::Null),
            _ => topic.admin("PUT", "/partitions", partitions.into()),
        };
        topic
    }

    pub(crate) fn with(mut self, options: &str) -> Self {
        self.options = options.into();
        self
    }

    /// Sends all traffic through a loopback port.
    pub(crate) fn through(mut self, port: u16) -> Self {
        self.service = format!("pulsar://127.0.0.1:{port}");
        self.with("tunnel=true")
    }

    pub(crate) fn uri(&self) -> String {
        format!("{}/{}?{}", self.service, self.path, self.options)
    }

    pub(crate) fn admin(&self, method: &str, suffix: &str, body: Value) -> Value {
        admin(method, &format!("persistent/{}{suffix}", self.path), body)
    }

    pub(crate) fn grow(&mut self, partitions: usize) {
        self.admin("POST", "/partitions", partitions.into());
        self.partitions = partitions;
    }

    /// Closes its producers, consumers and open ledgers, as a move to another broker does.
    pub(crate) fn unload(&self) {
        (0..self.splits()).for_each(|split| _ = self.admin("PUT", &(self.suffix(split) + "/unload"), Value::Null));
    }

    fn suffix(&self, split: usize) -> String {
        if self.partitions == 0 { String::new() } else { format!("-partition-{split}") }
    }

    /// Appends rows in batches of so many.
    pub(crate) fn send(&self, split: usize, style: &str, batch: usize, rows: &[Row]) {
        self.send_bytes(split, style, batch, &rows.iter().map(Row::to_json).collect::<Vec<_>>());
    }

    fn send_bytes(&self, split: usize, style: &str, batch: usize, records: &[Vec<u8>]) {
        let messages: Vec<_> = records.iter().map(|record| ("", Some(&record[..]))).collect();
        java::send(&(self.path.clone() + &self.suffix(split)), style, batch, &messages);
    }

    pub(crate) fn received(&self) -> Vec<java::Received> {
        java::ask(&format!("read {}", self.path))
    }

    /// Asserts that it holds these rows once each, and each key's in order.
    #[track_caller]
    pub(crate) fn assert_holds(&self, expected: &[Row]) {
        let (mut found, mut expected) = (self.read_back(), expected.to_vec());
        found.sort_by_cached_key(Row::key);
        expected.sort_by_cached_key(Row::key);
        assert!(found == expected, "found {} rows, and expected {}", found.len(), expected.len());
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.admin(
                "DELETE",
                if self.partitions == 0 { "?force=true" } else { "/partitions?force=true" },
                Value::Null,
            );
        }
    }
}

impl SourceFixture for Topic {
    fn source(&self) -> Box<dyn Source<Row>> {
        Box::new(PulsarSource::from_uri(self.uri().parse().unwrap(), Arc::new(Payload(Json))).unwrap())
    }

    fn append(&self, split: usize, records: &[Vec<u8>]) {
        self.send_bytes(split, "LZ4", 70, records);
    }

    fn splits(&self) -> usize {
        self.partitions.max(1)
    }

    fn backlog_bytes(&self) -> usize {
        16 << 20
    }
}

impl SinkFixture for Topic {
    fn sink(&self) -> Box<dyn Sink<Row>> {
        Box::new(PulsarSink::from_uri(self.uri().parse().unwrap(), Arc::new(Json)).unwrap())
    }

    fn read_back(&self) -> Vec<Row> {
        self.received().iter().map(|message| Row::from_json(&message.value)).collect()
    }

    // Batches hold one key each, so even a plain topic keeps only each key's order.
    fn partitioned(&self) -> bool {
        true
    }
}

#[track_caller]
fn admin(method: &str, path: &str, body: Value) -> Value {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let request = ureq::http::Request::builder().method(method).uri(format!("http://127.0.0.1:8080/admin/v2/{path}"));
    let request = request.header("Content-Type", "application/json");
    let response = match body {
        Value::Null => agent.run(request.body(()).unwrap()),
        body => agent.run(request.body(body.to_string()).unwrap()),
    };
    let mut response = response.expect("Pulsar is not up");
    let text = response.body_mut().read_to_string().unwrap();
    assert!(response.status().is_success(), "{method} {path}: {} {text}", response.status());
    serde_json::from_str(&text).unwrap_or_default()
}
