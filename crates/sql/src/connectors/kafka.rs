//! `kafka` and `upsert-kafka`.

use sluiceway::kafka::{KafkaSink, KafkaSource, Sasl, Start, Topic};
use sluiceway::{Job, Stream, Timestamp, Written};

use super::messages::{Messages, Metadata, demands_exactly_once};
use super::{Changes, Connector, Options};
use crate::catalog::Table;
use crate::value::Change;
use crate::value::time::Zone;
use crate::{Error, Result};

const METADATA: [(&str, Metadata); 5] = [
    ("topic", Metadata::Topic),
    ("partition", Metadata::Partition),
    ("offset", Metadata::Offset),
    ("timestamp", Metadata::Timestamp),
    ("headers", Metadata::Headers),
];

pub(super) struct Kafka {
    topic: Topic,
    messages: Messages,
    group: Option<String>,
    start: Start,
    is_finite: bool,
    exactly_once: bool,
}

impl Kafka {
    pub(super) fn new(table: &Table, options: &Options, upserts: bool, zone: Zone) -> Result<Self> {
        let (name, properties) = (options.require("topic")?, &options.under("properties."));
        if name.contains(';') {
            return Err(options.fault("topic", Error::new("a table can have only one topic; use UNION ALL")));
        }
        let group = properties.get("group.id").map(str::to_owned);
        let (earliest, latest) = (("earliest-offset", Some(Start::Earliest)), ("latest-offset", Some(Start::Latest)));
        let modes = [earliest, latest, ("group-offsets", Some(Start::Group)), ("timestamp", None)];
        let start = match options.choice("scan.startup.mode", if upserts { &modes[..1] } else { &modes })? {
            Some(Some(start)) => start,
            Some(None) => {
                let key = "scan.startup.timestamp-millis";
                Start::Time(Timestamp::from_millis(options.number(key)?.ok_or_else(|| options.missing(key))?))
            }
            None if group.is_some() && !upserts => Start::Group,
            None => Start::Earliest,
        };
        // A partition for which the group has no offset starts at its oldest message.
        let resets = [("earliest", ()), ("latest", ()), ("none", ())];
        properties.choice("auto.offset.reset", if matches!(start, Start::Group) { &resets[..1] } else { &resets })?;
        options.choice("sink.partitioner", &[("default", ())])?;
        options.accept(&["scan.topic-partition-discovery.interval", "sink.transactional-id-prefix"]);
        options.accept(&["sink.buffer-flush.max-rows", "sink.buffer-flush.interval"]);
        Ok(Self {
            topic: topic(name, properties)?,
            messages: Messages::new(table, options, name, upserts, &METADATA, zone)?,
            is_finite: options
                .choice("scan.bounded.mode", &[("unbounded", false), ("latest-offset", true)])?
                .unwrap_or(false),
            exactly_once: demands_exactly_once(options)?,
            group,
            start,
        })
    }
}

/// Translates the Java client's properties. The others go to librdkafka, which refuses those that it does not know.
fn topic(name: &str, properties: &Options) -> Result<Topic> {
    let mut topic = Topic::new(properties.require("bootstrap.servers")?, name);
    let protocols = [
        ("PLAINTEXT", (false, false)),
        ("SSL", (false, true)),
        ("SASL_PLAINTEXT", (true, false)),
        ("SASL_SSL", (true, true)),
    ];
    let (logs_in, has_tls) = properties.choice("security.protocol", &protocols)?.unwrap_or_default();
    if has_tls {
        properties.choice("ssl.truststore.type", &[("PEM", ())])?;
        topic = properties.get("ssl.truststore.location").into_iter().fold(topic.tls(), Topic::ca);
    }
    if logs_in {
        let mechanisms =
            [("PLAIN", Sasl::Plain), ("SCRAM-SHA-256", Sasl::ScramSha256), ("SCRAM-SHA-512", Sasl::ScramSha512)];
        let sasl =
            properties.choice("sasl.mechanism", &mechanisms)?.ok_or_else(|| properties.missing("sasl.mechanism"))?;
        let login = |jaas: &str| quoted(jaas, "username").zip(quoted(jaas, "password"));
        let login = properties.parsed("sasl.jaas.config", "a login module with a username and a password", login)?;
        let (user, password) = login.ok_or_else(|| properties.missing("sasl.jaas.config"))?;
        topic = topic.login(sasl, user, password);
    }
    properties.choice("isolation.level", &[("read_committed", ())])?;
    properties.accept(&["acks", "enable.idempotence", "enable.auto.commit", "max.poll.records", "buffer.memory"]);
    let others = properties.others().into_iter().map(|(key, ..)| key);
    Ok(others.fold(topic, |topic, key| topic.option(key, properties.get(key).unwrap_or_default())))
}

/// The value of `name="…"`.
fn quoted(jaas: &str, name: &str) -> Option<String> {
    let pattern = regex::Regex::new(&format!(r#"\b{name}\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)')"#)).ok()?;
    let found = pattern.captures(jaas)?;
    let mut chars = found.get(1).or(found.get(2))?.as_str().chars();
    Some(std::iter::from_fn(|| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) })).collect())
}

impl Connector for Kafka {
    fn gives(&self) -> Changes {
        self.messages.changes()
    }

    fn is_finite(&self) -> bool {
        self.is_finite
    }

    fn demands_exactly_once(&self) -> bool {
        self.exactly_once
    }

    fn read(&self, job: &Job, wanted: Vec<bool>) -> Result<Stream<Change>> {
        let source = KafkaSource::new(self.topic.clone(), self.messages.decoder(wanted)).start(self.start);
        let source = self.group.iter().fold(source, KafkaSource::group);
        Ok(job.read_from(if self.is_finite { source.until_end() } else { source }))
    }

    fn unpack(&self, read: Stream<Change>) -> Stream<Change> {
        self.messages.unpack(read)
    }

    fn write(&self, changes: Stream<Change>) -> Result<Written> {
        Ok(self.messages.write(changes, KafkaSink::new(self.topic.clone(), self.messages.clone())))
    }
}
