use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use futures_util::{StreamExt, TryStreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::{Channel, Connection};
use sluiceway_conformance::{Proxy, unique_name};

use super::{Output, block_on, take_turn};

/// The broker, with one new queue.
pub(crate) struct RabbitMq {
    queue: String,
    proxy: Proxy,
    _turn: MutexGuard<'static, ()>,
}

impl RabbitMq {
    pub(crate) fn take() -> Self {
        static SERVER: Mutex<()> = Mutex::new(());
        let (_turn, queue) = (take_turn(&SERVER), unique_name("pipeline-"));
        let broker = Self { queue, proxy: Proxy::to(5672), _turn };
        assert_eq!(broker.progress(), 0);
        broker
    }

    /// Gives the work a channel, and the number of messages in the queue.
    fn with_queue<T>(&self, work: impl AsyncFnOnce(&Channel, usize) -> lapin::Result<T>) -> T {
        let session = async {
            let connection = Connection::connect("amqp://127.0.0.1", Default::default()).await?;
            let channel = connection.create_channel().await?;
            let durable = QueueDeclareOptions { durable: true, ..Default::default() };
            let queue = channel.queue_declare(self.queue.as_str().into(), durable, Default::default()).await?;
            let done = work(&channel, queue.message_count() as usize).await?;
            connection.close(200, "OK".into()).await.map(|()| done)
        };
        block_on(session).unwrap()
    }
}

impl Output for RabbitMq {
    fn uri(&self) -> String {
        format!("amqp://guest:guest@{}/%2f?queue={}", self.proxy.address(), self.queue)
    }

    /// One for each message id, as a consumer that drops repeats would have them.
    fn rows(&self) -> Vec<String> {
        let deliveries: Vec<Delivery> = self.with_queue(async |channel, count| {
            // None is acknowledged, so they all go back to the queue.
            let options = BasicConsumeOptions::default();
            let consumer = channel.basic_consume(self.queue.as_str().into(), "".into(), options, Default::default());
            consumer.await?.take(count).try_collect().await
        });
        let mut by_id = BTreeMap::new();
        for Delivery { properties, data, .. } in deliveries {
            let (id, body) = (properties.message_id().as_ref().unwrap(), String::from_utf8(data).unwrap());
            assert_eq!(*by_id.entry(id.to_string()).or_insert_with(|| body.clone()), body, "two messages share {id}");
        }
        by_id.into_values().collect()
    }

    fn progress(&self) -> usize {
        self.with_queue(async |_, count| Ok(count))
    }

    /// There are no transactions, so a commit is a message that awaits its confirmation.
    fn lose_next_reply(&self) {
        self.proxy.cut_after_bytes(r#"{"msg_header""#);
    }

    fn proxy(&self) -> &Proxy {
        &self.proxy
    }
}
