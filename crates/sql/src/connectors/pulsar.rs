//! `pulsar`.

use sluiceway::pulsar::{PulsarSink, PulsarSource, PulsarTopic, Start};
use sluiceway::{Job, Stream, Written};

use super::messages::{Messages, Metadata, demands_exactly_once};
use super::{Changes, Connector, Options};
use crate::catalog::Table;
use crate::value::Change;
use crate::value::time::Zone;
use crate::{Error, Result};

const METADATA: [(&str, Metadata); 3] =
    [("topic", Metadata::Topic), ("event_time", Metadata::Timestamp), ("properties", Metadata::Headers)];

pub(super) struct Pulsar {
    topic: PulsarTopic,
    messages: Messages,
    admin: Option<String>,
    subscription: Option<String>,
    start: Start,
    is_finite: bool,
    exactly_once: bool,
}

impl Pulsar {
    pub(super) fn new(table: &Table, options: &Options, zone: Zone) -> Result<Self> {
        let (name, client) = (options.require("topics")?, options.under("pulsar.client."));
        if name.contains(';') {
            return Err(options.fault("topics", Error::new("a table can have only one topic; use UNION ALL")));
        }
        let mut topic = PulsarTopic::new(options.require("service-url")?, name)?;
        client.choice("authPluginClassName", &[("org.apache.pulsar.client.impl.auth.AuthenticationToken", ())])?;
        topic = client.get("authParams").into_iter().fold(topic, |topic, login| match login.strip_prefix("file:") {
            Some(file) => topic.token_file(file.strip_prefix("//").unwrap_or(file)),
            None => topic.token(login.strip_prefix("token:").unwrap_or(login)),
        });
        topic = client.get("tlsTrustCertsFilePath").into_iter().fold(topic, PulsarTopic::ca);
        topic = client.get("listenerName").into_iter().fold(topic, PulsarTopic::listener);
        options.accept(&["source.subscription-type"]);
        Ok(Self {
            topic,
            messages: Messages::new(table, options, name, false, &METADATA, zone)?,
            admin: options.get("admin-url").map(str::to_owned),
            subscription: options.get("source.subscription-name").map(str::to_owned),
            start: options
                .choice("source.start.message-id", &[("earliest", Start::Earliest), ("latest", Start::Latest)])?
                .unwrap_or(Start::Earliest),
            is_finite: options
                .choice("source.stop.at-message-id", &[("never", false), ("latest", true)])?
                .unwrap_or(false),
            exactly_once: demands_exactly_once(options)?,
        })
    }
}

impl Connector for Pulsar {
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
        let source = PulsarSource::new(self.topic.clone(), self.messages.decoder(wanted)).start(self.start);
        let source = self.subscription.iter().fold(source, PulsarSource::subscription);
        Ok(job.read_from(if self.is_finite { source.until_end() } else { source }))
    }

    fn unpack(&self, read: Stream<Change>) -> Stream<Change> {
        self.messages.unpack(read)
    }

    fn write(&self, changes: Stream<Change>) -> Result<Written> {
        let sink = PulsarSink::new(self.topic.clone(), self.messages.clone());
        Ok(self.messages.write(changes, self.admin.iter().fold(sink, PulsarSink::admin)))
    }
}
