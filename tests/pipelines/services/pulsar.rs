#[allow(dead_code, reason = "the rest serves the connector's own tests")]
#[path = "../../../crates/pulsar/tests/pulsar/java.rs"]
mod java;

use std::sync::{Mutex, MutexGuard};

use sluiceway_conformance::{Proxy, unique_name};

use super::{Input, Output, PARTITIONS, take_turn};

pub(crate) struct Pulsar {
    namespace: String,
    proxy: Proxy,
    _turn: MutexGuard<'static, ()>,
}

pub(crate) struct Topic<'a> {
    path: String,
    proxy: &'a Proxy,
}

fn create(path: &str, body: &str) {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let request = agent.put(format!("http://127.0.0.1:8080/admin/v2/{path}")).content_type("application/json");
    request.send(body).unwrap_or_else(|error| panic!("Pulsar did not create {path}: {error}"));
}

impl Pulsar {
    /// With a new namespace that deduplicates, and deletes nothing.
    pub(crate) fn take() -> Self {
        static SERVER: Mutex<()> = Mutex::new(());
        let (_turn, namespace) = (take_turn(&SERVER), unique_name("public/pipelines-"));
        let retention = r#"{"retentionTimeInMinutes":-1,"retentionSizeInMB":-1}"#;
        let policies = format!(r#"{{"deduplicationEnabled":true,"retention_policies":{retention}}}"#);
        create(&format!("namespaces/{namespace}"), &policies);
        Self { namespace, proxy: Proxy::to(6650), _turn }
    }

    pub(crate) fn topic(&self, name: &str) -> Topic<'_> {
        let path = format!("{}/{name}", self.namespace);
        create(&format!("persistent/{path}/partitions"), &PARTITIONS.to_string());
        Topic { path, proxy: &self.proxy }
    }
}

impl Input for Topic<'_> {
    fn flags(&self) -> String {
        format!("--input {}", self.uri())
    }

    fn append(&self, records: &[String]) {
        for partition in 0..PARTITIONS {
            let share = records.iter().skip(partition).step_by(PARTITIONS);
            let messages: Vec<_> = share.map(|record| ("", Some(record.as_bytes()))).collect();
            java::send(&format!("{}-partition-{partition}", self.path), "LZ4", 25, &messages);
        }
    }
}

impl Output for Topic<'_> {
    fn uri(&self) -> String {
        format!("pulsar://{}/{}?tunnel=true", self.proxy.address(), self.path)
    }

    fn rows(&self) -> Vec<String> {
        let messages = java::ask(&format!("read {}", self.path));
        messages.into_iter().map(|message| String::from_utf8(message.value).unwrap()).collect()
    }

    /// There are no transactions, so a commit is a batch of JSON.
    fn lose_next_reply(&self) {
        self.proxy.cut_after_bytes(r#"{"deviceId""#);
    }

    fn proxy(&self) -> &Proxy {
        self.proxy
    }
}
