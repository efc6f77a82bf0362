use std::sync::Arc;

use bytes::BytesMut;
use magnetar_proto::{frame, pb};
use sluiceway_connector::{Error, Result, Timestamp};
use tokio::sync::mpsc::UnboundedReceiver;

use super::connection::{Connection, Event};
use super::wire::{command, unexpected};
use super::{Batch, Cluster};

/// A named producer on one partition. Dropping it closes it.
pub struct Producer {
    /// The highest sequence id that a deduplicating broker has taken under this name, though perhaps not yet stored.
    pub last_sequence_id: Option<u64>,
    pub events: UnboundedReceiver<Event>,
    connection: Arc<Connection>,
    id: u64,
    name: String,
}

impl Producer {
    pub async fn open(cluster: &Cluster, partition: &str, name: &str) -> Result<Self> {
        let connection = cluster.owner(partition).await?;
        let (id, events) = connection.listen();
        let mut producer = Self { last_sequence_id: None, events, connection, id, name: name.into() };
        let answer = producer.connection.request(|request_id| {
            command!(Producer, producer: pb::CommandProducer {
                topic: partition.into(),
                producer_id: id,
                request_id,
                producer_name: Some(name.into()),
                user_provided_producer_name: Some(true),
                ..Default::default()
            })
        });
        let answer = answer.await?.producer_success.ok_or_else(unexpected)?;
        producer.last_sequence_id = answer.last_sequence_id().try_into().ok();
        Ok(producer)
    }

    /// Sends the batches in one write.
    pub fn send<'a>(&self, batches: impl IntoIterator<Item = &'a Batch>) -> Result<()> {
        let mut frames = BytesMut::new();
        let mut command = command!(Send, send: pb::CommandSend::default());
        let mut metadata = pb::MessageMetadata {
            producer_name: self.name.clone(),
            publish_time: Timestamp::now().millis() as u64,
            ..Default::default()
        };
        let mut key = String::new();
        for batch in batches {
            // A broker would drop the connection for it, again and again.
            if batch.size() > self.connection.max_message_size {
                let (size, limit) = (batch.size(), self.connection.max_message_size);
                return Err(Error::lasting(format_args!(
                    "a message of {size} bytes is over the broker's limit of {limit}; raise its maxMessageSize"
                )));
            }
            command.send = Some(pb::CommandSend {
                producer_id: self.id,
                sequence_id: batch.first_id,
                highest_sequence_id: Some(batch.last_id),
                num_messages: Some(batch.count as i32),
                ..Default::default()
            });
            metadata.sequence_id = batch.first_id;
            metadata.highest_sequence_id = Some(batch.last_id);
            metadata.num_messages_in_batch = (batch.count > 1).then_some(batch.count as i32);
            metadata.uncompressed_size = Some(batch.payload.len() as u32);
            if !batch.key.is_empty() {
                key.clear();
                key.push_str(&String::from_utf8_lossy(&batch.key));
                metadata.partition_key = Some(std::mem::take(&mut key));
            }
            frame::encode_payload(&mut frames, &command, &metadata, &batch.payload).map_err(Error::lasting)?;
            key = metadata.partition_key.take().unwrap_or(key);
        }
        self.connection.send_frames(frames.freeze());
        Ok(())
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        let request_id = self.connection.new_id();
        let close = pb::CommandCloseProducer { producer_id: self.id, request_id, ..Default::default() };
        self.connection.send(&command!(CloseProducer, close_producer: close));
        self.connection.stop_listening(self.id);
    }
}
