//! One connection, publishing with confirms.

use std::collections::VecDeque;
use std::ops::Range;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::{maybe_done, poll_immediate};
use futures_util::{StreamExt, TryFutureExt};
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Confirmation, Connection, Event, ExchangeKind};
use sluiceway_connector::{Error, Output, Result};
use tokio::task::JoinHandle;

use super::{Route, Target};
use crate::client::{self, ACCESS_REFUSED, NOT_FOUND, explain, queue_length, queue_name, reply_code, short};

/// Bounds on what is sent but unconfirmed, which is what a lost connection can repeat.
const WINDOW_MESSAGES: usize = 4096;
const WINDOW_BYTES: usize = 16 << 20;

const PERSISTENT: u8 = 2;

pub(super) struct Link {
    connection: Connection,
    channel: Channel,
    exchange: ShortString,
    routing_key: ShortString,
    properties: BasicProperties,
    /// Why the broker last blocked the connection.
    alarm: Arc<Mutex<String>>,
    alarm_watcher: JoinHandle<()>,
}

impl Link {
    pub(super) fn open(target: &Target) -> Result<Self> {
        let (exchange, routing_key) = match &target.route {
            Route::Queue(name) => (ShortString::default(), queue_name(name)?),
            Route::Exchange { name, routing_key } => {
                (short("exchange's name", name)?, short("routing key", routing_key)?)
            }
        };
        let mut properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        if let Some(content_type) = &target.content_type {
            properties = properties.with_content_type(short("content type", content_type)?);
        }
        client::open(async {
            let connection = target.broker.connect().await?;
            let channel = match target.route {
                Route::Queue(_) => channel_to_queue(&connection, &routing_key).await,
                Route::Exchange { .. } => channel_to_exchange(&connection, &exchange).await,
            };
            let channel = channel.map_err(explain)?;
            channel.confirm_select(ConfirmSelectOptions::default()).await.map_err(explain)?;
            let alarm = Arc::default();
            let alarm_watcher = watch_alarms(&connection, target.to_string(), Arc::clone(&alarm));
            Ok(Self { connection, channel, exchange, routing_key, properties, alarm, alarm_watcher })
        })
    }

    /// An error for as long as a resource alarm blocks the connection.
    pub(super) fn check_alarm(&self) -> Result<()> {
        if !self.connection.status().blocked() || !self.connection.status().connected() {
            return Ok(());
        }
        Err(Error::passing(blocked(&self.alarm.lock().unwrap_or_else(PoisonError::into_inner))))
    }

    /// Publishes the records in `unconfirmed`, moving its start past each one that the broker confirms.
    pub(super) async fn send(
        &self,
        output: &Output,
        unconfirmed: &mut Range<usize>,
        id: impl Fn(usize) -> Result<ShortString>,
        timeout: Duration,
    ) -> Result<()> {
        let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
        let (mut window, mut bytes) = (VecDeque::new(), 0);
        let mut unsent = unconfirmed.clone();
        loop {
            while window.len() < WINDOW_MESSAGES
                && bytes < WINDOW_BYTES
                && let Some(index) = unsent.next()
            {
                let (body, properties) = (output.get(index).value, self.properties.clone().with_message_id(id(index)?));
                let sent = self.channel.basic_publish(
                    self.exchange.clone(),
                    self.routing_key.clone(),
                    mandatory,
                    body,
                    properties,
                );
                // The first poll queues the message. Waiting for it to leave would cost two thread switches each.
                let mut confirmed = Box::pin(maybe_done(sent.try_flatten()));
                poll_immediate(&mut confirmed).await;
                window.push_back(confirmed);
                bytes += body.len();
            }
            let Some(mut oldest) = window.pop_front() else { return Ok(()) };
            let _ = tokio::time::timeout(timeout, &mut oldest).await;
            let Some(confirmation) = oldest.as_mut().take_output() else {
                self.check_alarm()?;
                return Err(Error::passing(format_args!("the broker confirmed nothing for {timeout:?}")));
            };
            accept(confirmation.map_err(explain)?)?;
            bytes -= output.get(unconfirmed.start).value.len();
            unconfirmed.start += 1;
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.alarm_watcher.abort();
    }
}

fn accept(confirmation: Confirmation) -> Result<()> {
    match confirmation {
        Confirmation::Ack(None) => Ok(()),
        // The broker acknowledges a message that it returns, too.
        Confirmation::Ack(Some(returned)) | Confirmation::Nack(Some(returned)) => Err(Error::lasting(format_args!(
            "no queue took the message ({}); check that the queue exists and is bound to the routing key",
            returned.reply_text
        ))),
        Confirmation::Nack(None) | Confirmation::NotRequested => {
            Err(Error::passing("the broker turned a message down, as it does when a queue is full or unavailable"))
        }
    }
}

/// Asks before it declares, because declaring a queue that has other arguments is an error.
async fn channel_to_queue(connection: &Connection, queue: &ShortString) -> lapin::Result<Channel> {
    let channel = connection.create_channel().await?;
    match queue_length(&channel, queue).await {
        Err(error) if reply_code(&error) == Some(NOT_FOUND) => {
            let channel = connection.create_channel().await?;
            let durable = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
            channel.queue_declare(queue.clone(), durable, FieldTable::default()).await?;
            Ok(channel)
        }
        asked => after_asking(connection, channel, asked.map(drop)).await,
    }
}

async fn channel_to_exchange(connection: &Connection, exchange: &ShortString) -> lapin::Result<Channel> {
    let channel = connection.create_channel().await?;
    let passive = ExchangeDeclareOptions { passive: true, ..ExchangeDeclareOptions::default() };
    let asked = channel.exchange_declare(exchange.clone(), ExchangeKind::Direct, passive, FieldTable::default()).await;
    after_asking(connection, channel, asked).await
}

/// A user who may only publish is not told what exists. A wrong name then shows at the first message.
async fn after_asking(connection: &Connection, channel: Channel, asked: lapin::Result<()>) -> lapin::Result<Channel> {
    match asked {
        Err(error) if reply_code(&error) == Some(ACCESS_REFUSED) => connection.create_channel().await,
        asked => asked.map(|()| channel),
    }
}

fn blocked(reason: &str) -> String {
    format!("the broker has a resource alarm ({reason}), and takes no messages until it clears")
}

fn watch_alarms(connection: &Connection, place: String, alarm: Arc<Mutex<String>>) -> JoinHandle<()> {
    let events = connection.events_listener();
    tokio::spawn(async move {
        let mut events = pin!(events);
        while let Some(event) = events.next().await {
            match event {
                Event::ConnectionBlocked(reason) => {
                    tracing::warn!("{place}: {}", blocked(&reason));
                    *alarm.lock().unwrap_or_else(PoisonError::into_inner) = reason;
                }
                Event::ConnectionUnblocked => tracing::info!("{place}: the broker's resource alarm has cleared"),
                _ => {}
            }
        }
    })
}
