//! `rabbitmq`. Flink's SQL has none, so the names are those of its other API.

use std::num::NonZeroU16;

use sluiceway::rabbitmq::{Broker, RabbitSink, RabbitSource};
use sluiceway::{Job, Stream, Written};

use super::messages::{Messages, Metadata};
use super::{Changes, Connector, Options};
use crate::Result;
use crate::catalog::Table;
use crate::error::fail;
use crate::value::Change;
use crate::value::time::Zone;

const METADATA: [(&str, Metadata); 3] =
    [("queue", Metadata::Topic), ("timestamp", Metadata::Timestamp), ("headers", Metadata::Headers)];

pub(super) struct Rabbit {
    broker: Broker,
    route: Route,
    messages: Messages,
    prefetch: Option<NonZeroU16>,
}

enum Route {
    Queue(String),
    /// With its routing key.
    Exchange(String, String),
}

impl Rabbit {
    pub(super) fn new(table: &Table, options: &Options, zone: Zone) -> Result<Self> {
        let mut broker = Broker::new(options.require("host")?);
        if options.flag("tls", false)? {
            broker = options.get("ca").into_iter().fold(broker.tls(), Broker::ca);
        }
        broker = options.number("port")?.into_iter().fold(broker, Broker::port);
        broker = options.get("virtual-host").into_iter().fold(broker, Broker::vhost);
        if let Some(user) = options.get("username") {
            broker = broker.login(user, options.require("password")?);
        }
        let route = match (options.get("queue"), options.get("exchange")) {
            (Some(queue), None) => Route::Queue(queue.to_owned()),
            (None, Some(exchange)) => {
                Route::Exchange(exchange.to_owned(), options.get("routing-key").unwrap_or_default().to_owned())
            }
            _ => fail!("`rabbitmq` needs either the option 'queue' or 'exchange'"),
        };
        if options.get("key.format").is_some() {
            fail!("RabbitMQ's messages have no key");
        }
        let messages = Messages::new(table, options, options.get("queue").unwrap_or_default(), false, &METADATA, zone)?;
        Ok(Self { broker, route, messages, prefetch: options.number("prefetch-count")? })
    }
}

impl Connector for Rabbit {
    fn gives(&self) -> Changes {
        self.messages.changes()
    }

    fn read(&self, job: &Job, wanted: Vec<bool>) -> Result<Stream<Change>> {
        let Route::Queue(queue) = &self.route else { fail!("an exchange can be written, but not read") };
        let source = RabbitSource::new(self.broker.clone(), queue, self.messages.decoder(wanted));
        Ok(job.read_from(self.prefetch.into_iter().fold(source, RabbitSource::prefetch)))
    }

    fn unpack(&self, read: Stream<Change>) -> Stream<Change> {
        self.messages.unpack(read)
    }

    fn write(&self, changes: Stream<Change>) -> Result<Written> {
        let (broker, encoder) = (self.broker.clone(), self.messages.clone());
        let sink = match &self.route {
            Route::Queue(queue) => RabbitSink::queue(broker, queue, encoder),
            Route::Exchange(exchange, key) => RabbitSink::exchange(broker, exchange, key, encoder),
        };
        Ok(self.messages.write(changes, sink))
    }
}
