//! Queues made, filled and emptied with the client itself.

use std::any::Any;
use std::cell::RefCell;
use std::process::Command;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};
use std::task::Waker;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};
use sluiceway_conformance::{Row, SinkFixture, SourceFixture, services, unique_name};
use sluiceway_connector::{Payload, Sink, Source, SourceContext};
use sluiceway_formats::Json;
use sluiceway_rabbitmq::{RabbitSink, RabbitSource};
use tokio::runtime::Runtime;

pub(crate) const PORT: u16 = 5672;

/// Held for writing by a test that stops or blocks the broker. A test must have only one queue at a time.
static BROKER: RwLock<()> = RwLock::new(());

/// Does some work on a connection of its own.
pub(crate) fn on_broker<T>(work: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> lapin::Result<T> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(async {
        let connection = Connection::connect("amqp://127.0.0.1", Default::default()).await?;
        let channel = connection.create_channel().await?;
        let done = work(&channel).await?;
        connection.close(200, "OK".into()).await.map(|()| done)
    })
}

pub(crate) fn rabbitmqctl(arguments: &[&str]) {
    let programs = services::folder().join("programs/rabbitmq/bin");
    let output = Command::new(programs.join("rabbitmqctl"))
        .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
        .env("HOME", services::folder().join("data/rabbitmq"))
        .env("RABBITMQ_CTL_ERL_ARGS", "-kernel inet_dist_use_interface {127,0,0,1}")
        .args(["--node", "rabbit@localhost"])
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub(crate) struct Queue {
    pub(crate) name: String,
    taken: RefCell<Vec<(String, Row)>>,
    turn: Box<dyn Any>,
}

impl Queue {
    /// A name that no queue has yet.
    pub(crate) fn missing() -> Self {
        let turn = Box::new(BROKER.read().unwrap_or_else(PoisonError::into_inner));
        Self { name: unique_name("q"), taken: RefCell::default(), turn }
    }

    pub(crate) fn with(arguments: &[(&str, AMQPValue)]) -> Self {
        let (queue, mut table) = (Self::missing(), FieldTable::default());
        arguments.iter().for_each(|(name, value)| _ = table.insert((*name).into(), value.clone()));
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        on_broker(async |channel| channel.queue_declare(queue.name.as_str().into(), durable, table).await).unwrap();
        queue
    }

    pub(crate) fn of_type(kind: &str) -> Self {
        Self::with(&[("x-queue-type", AMQPValue::LongString(kind.into()))])
    }

    /// Waits until no other test runs, and keeps it so.
    pub(crate) fn alone(mut self) -> Self {
        self.turn = Box::new(());
        self.turn = Box::new(BROKER.write().unwrap_or_else(PoisonError::into_inner));
        self
    }

    pub(crate) fn uri(&self, port: u16, options: &str) -> String {
        format!("amqp://guest:guest@127.0.0.1:{port}/%2f?queue={}{options}", self.name)
    }

    pub(crate) fn fill(&self, rows: &[Row]) {
        self.append(0, &Vec::from_iter(rows.iter().map(Row::to_json)));
    }

    pub(crate) fn publish(&self, bodies: &[Vec<u8>], properties: &BasicProperties) {
        on_broker(async |channel| {
            channel.confirm_select(Default::default()).await?;
            for bodies in bodies.chunks(30) {
                // So few are first polled in order, which keeps the messages in order.
                try_join_all(bodies.iter().map(|body| {
                    let (queue, properties) = (self.name.as_str().into(), properties.clone());
                    channel.basic_publish("".into(), queue, Default::default(), body, properties).map_ok(drop)
                }))
                .await?;
            }
            channel.wait_for_confirms().await
        })
        .unwrap();
    }

    /// Every message that the queue has had, with its id.
    pub(crate) fn messages(&self) -> Vec<(String, Row)> {
        let deliveries: Vec<Delivery> = on_broker(async |channel| {
            let name = || self.name.as_str().into();
            let passive = QueueDeclareOptions { passive: true, ..Default::default() };
            let count = channel.queue_declare(name(), passive, Default::default()).await?.message_count() as usize;
            channel.basic_qos(0, Default::default()).await?;
            let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
            if count == 0 {
                return Ok(Vec::new());
            }
            channel.basic_consume(name(), "".into(), options, Default::default()).await?.take(count).try_collect().await
        })
        .unwrap();
        self.taken.borrow_mut().extend(deliveries.iter().map(|Delivery { properties, data, .. }| {
            assert_eq!(*properties.delivery_mode(), Some(2));
            (properties.message_id().as_ref().map(ToString::to_string).unwrap_or_default(), Row::from_json(data))
        }));
        self.taken.borrow().clone()
    }

    pub(crate) fn delete(&self) -> lapin::Result<u32> {
        on_broker(async |channel| channel.queue_delete(self.name.as_str().into(), Default::default()).await)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let _ = self.delete();
    }
}

impl SinkFixture for Queue {
    fn sink(&self) -> Box<dyn Sink<Row>> {
        sink(&self.uri(PORT, ""))
    }

    fn read_back(&self) -> Vec<Row> {
        self.messages().into_iter().map(|(_, row)| row).collect()
    }

    fn large_commit_rows(&self) -> u64 {
        10_000
    }
}

impl SourceFixture for Queue {
    fn source(&self) -> Box<dyn Source<Row>> {
        source(&self.uri(PORT, "&prefetch=1000"))
    }

    fn append(&self, _split: usize, records: &[Vec<u8>]) {
        self.publish(records, &BasicProperties::default().with_delivery_mode(2));
    }
}

pub(crate) fn sink(uri: &str) -> Box<dyn Sink<Row>> {
    Box::new(RabbitSink::from_uri(uri.parse().unwrap(), Arc::new(Json)).unwrap())
}

pub(crate) fn source(uri: &str) -> Box<dyn Source<Row>> {
    Box::new(RabbitSource::from_uri(uri.parse().unwrap(), Arc::new(Payload(Json))).unwrap())
}

pub(crate) fn context(checkpoints: bool) -> SourceContext {
    SourceContext { job: "test".into(), checkpoints, position: None, waker: Waker::noop().clone() }
}

#[track_caller]
pub(crate) fn assert_says(message: impl ToString, words: &str) {
    let message = message.to_string();
    assert!(message.contains(words) && !message.contains("hunter2"), "{message:?} lacks {words:?} or has a secret");
}
