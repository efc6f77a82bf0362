use std::sync::Arc;

use magnetar_proto::pb::{self, command_subscribe::InitialPosition, command_subscribe::SubType};
use sluiceway_connector::Result;
use tokio::sync::mpsc::UnboundedReceiver;

use super::connection::{Connection, Event};
use super::wire::{command, refusal, unexpected};
use super::{Cluster, EntryId};

/// How a consumer attaches to a partition.
#[derive(Clone, Copy)]
pub enum Subscription<'a> {
    /// A cursor that lasts as long as the consumer. It starts at this entry, or the first that is left after it.
    Reader { from: EntryId },
    /// A cursor that the broker stores. A new one starts at the first entry.
    Durable { name: &'a str },
}

/// A consumer of one partition. Dropping it closes it.
pub struct Consumer {
    connection: Arc<Connection>,
    id: u64,
}

/// Where a partition and a cursor on it stand.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// The last entry that can be read, or [`EntryId::EARLIEST`] if there is none.
    pub last: EntryId,
    /// The cursor is done with everything up to and including this.
    pub acknowledged: EntryId,
}

impl Consumer {
    pub async fn open(
        cluster: &Cluster,
        partition: &str,
        subscription: Subscription<'_>,
    ) -> Result<(Self, UnboundedReceiver<Event>)> {
        let connection = cluster.owner(partition).await?;
        let (id, events) = connection.listen();
        let consumer = Self { connection, id };
        let (name, kind, start) = match subscription {
            Subscription::Reader { from } => (crate::unique_name("sluiceway-reader"), SubType::Exclusive, Some(from)),
            // Not exclusive, or a process that has frozen would keep its successor out.
            Subscription::Durable { name } => (name.to_owned(), SubType::Failover, None),
        };
        let subscribe = |request_id| {
            command!(Subscribe, subscribe: pb::CommandSubscribe {
                topic: partition.into(),
                subscription: name,
                sub_type: kind as i32,
                consumer_id: id,
                request_id,
                consumer_name: Some("sluiceway".into()),
                durable: Some(start.is_none()),
                // With a batch index, every version of the broker includes the entry itself.
                start_message_id: start.map(|from| pb::MessageIdData { batch_index: Some(0), ..from.into() }),
                initial_position: Some(InitialPosition::Earliest as i32),
                // A partition may be created only when it is first used, but a plain topic that is missing was deleted.
                force_topic_creation: Some(partition != cluster.topic.full_name()),
                ..Default::default()
            })
        };
        consumer.connection.request(subscribe).await?;
        Ok((consumer, events))
    }

    /// Lets the broker send so many more messages, which must be at least one.
    pub fn permit(&self, message_permits: u32) {
        self.connection.send(&command!(Flow, flow: pb::CommandFlow { consumer_id: self.id, message_permits }));
    }

    pub async fn standing(&self) -> Result<Standing> {
        let answer = self.connection.request(|request_id| {
            let body = pb::CommandGetLastMessageId { consumer_id: self.id, request_id };
            command!(GetLastMessageId, get_last_message_id: body)
        });
        let answer = answer.await?.get_last_message_id_response.ok_or_else(unexpected)?;
        let acknowledged = answer.consumer_mark_delete_position.as_ref().map_or(EntryId::EARLIEST, EntryId::from);
        Ok(Standing { last: (&answer.last_message_id).into(), acknowledged })
    }

    /// Acknowledges everything up to and including the entry.
    pub async fn acknowledge(&self, through: EntryId) -> Result<()> {
        let answer = self.connection.request(|request_id| {
            command!(Ack, ack: pb::CommandAck {
                consumer_id: self.id,
                ack_type: pb::command_ack::AckType::Cumulative as i32,
                message_id: vec![through.into()],
                request_id: Some(request_id),
                ..Default::default()
            })
        });
        let answer = answer.await?.ack_response.ok_or_else(unexpected)?;
        answer.error.map_or(Ok(()), |code| Err(refusal(code, answer.message())))
    }

    /// Moves the cursor so that this entry is the next, which makes the broker close the consumer.
    pub async fn seek(self, to: EntryId) -> Result<()> {
        let seek = |request_id| {
            let message_id = Some(to.into());
            let body = pb::CommandSeek { consumer_id: self.id, request_id, message_id, ..Default::default() };
            command!(Seek, seek: body)
        };
        self.connection.request(seek).await.map(drop)
    }

    /// Deletes the subscription.
    pub async fn unsubscribe(&self) -> Result<()> {
        let unsubscribe = |request_id| {
            let body = pb::CommandUnsubscribe { consumer_id: self.id, request_id, force: None };
            command!(Unsubscribe, unsubscribe: body)
        };
        self.connection.request(unsubscribe).await.map(drop)
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        let request_id = self.connection.new_id();
        let close = pb::CommandCloseConsumer { consumer_id: self.id, request_id, ..Default::default() };
        self.connection.send(&command!(CloseConsumer, close_consumer: close));
        self.connection.stop_listening(self.id);
    }
}
