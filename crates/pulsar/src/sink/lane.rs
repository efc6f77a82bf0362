use std::collections::VecDeque;
use std::sync::Arc;

use sluiceway_connector::{Error, Result};
use tokio::sync::mpsc::UnboundedReceiver;

use super::outlet::{Backlog, Identity};
use crate::client::{Batch, Event, Producer, Retry};

/// The most that is sent ahead of its receipts.
const WINDOW_BATCHES: usize = 1000;
const WINDOW_BYTES: usize = 4 << 20;

/// Sends one partition's batches in order until each is confirmed, through any number of reconnections.
pub(super) struct Lane {
    identity: Arc<Identity>,
    partition: String,
    backlog: Arc<Backlog>,
    incoming: UnboundedReceiver<Vec<Batch>>,
    unconfirmed: VecDeque<Batch>,
    /// How many of those the present producer has sent, and their size.
    sent: usize,
    sent_bytes: usize,
    largest_confirmed: usize,
}

impl Lane {
    pub(super) fn new(
        identity: Arc<Identity>,
        partition: String,
        backlog: Arc<Backlog>,
        incoming: UnboundedReceiver<Vec<Batch>>,
    ) -> Self {
        let unconfirmed = VecDeque::new();
        Self { identity, partition, backlog, incoming, unconfirmed, sent: 0, sent_bytes: 0, largest_confirmed: 0 }
    }

    pub(super) async fn run(mut self, producer: Producer) {
        if let Err(error) = self.send_forever(producer).await {
            self.backlog.fail(error);
        }
    }

    async fn send_forever(&mut self, mut producer: Producer) -> Result<()> {
        while let Err(error) = self.send(producer).await {
            (self.sent, self.sent_bytes) = (0, 0);
            let (mut retry, mut error) = (Retry::forever(), error);
            producer = loop {
                self.backlog.note(error.clone());
                retry.after(error, &self.partition).await?;
                match self.identity.open_producer(&self.partition).await {
                    Ok(producer) => break producer,
                    Err(next) => error = next,
                }
            };
        }
        Ok(())
    }

    /// Returns when the outlet has gone, or with the reason why the producer is of no further use.
    async fn send(&mut self, mut producer: Producer) -> Result<()> {
        let mut events = Vec::new();
        loop {
            let from = self.sent;
            self.widen();
            if self.sent > from {
                producer.send(self.unconfirmed.range(from..self.sent))?;
            }
            tokio::select! {
                1.. = producer.events.recv_many(&mut events, WINDOW_BATCHES) => {
                    let mut confirmed = 0;
                    let confirm = |event| self.confirm(event).map(|weight| confirmed += weight);
                    let outcome = events.drain(..).try_for_each(confirm);
                    self.backlog.release(confirmed);
                    outcome?;
                }
                batches = self.incoming.recv() => match batches {
                    Some(batches) => self.unconfirmed.extend(batches),
                    None => return Ok(()),
                },
            }
        }
    }

    /// Counts as sent whatever may be sent now.
    fn widen(&mut self) {
        while self.sent < self.unconfirmed.len().min(WINDOW_BATCHES) && self.sent_bytes < WINDOW_BYTES {
            // A topic's size limit refuses one batch and takes the next, after which a replay of the first would be
            // dropped as a repeat. So nothing follows a batch until one of its size has been confirmed.
            if self.sent > 0 && self.unconfirmed[self.sent - 1].size() > self.largest_confirmed {
                return;
            }
            self.sent_bytes += self.unconfirmed[self.sent].size();
            self.sent += 1;
        }
    }

    /// Returns the weight of the batch that the event confirms.
    fn confirm(&mut self, event: Event) -> Result<usize> {
        let id = match event {
            Event::Receipt(id) => id,
            Event::Ended(error) => return Err(error),
            Event::Entry(_) => return Ok(0),
        };
        let batch = self.unconfirmed.pop_front_if(|batch| self.sent > 0 && batch.first_id == id);
        let batch = batch.ok_or_else(|| Error::passing("a receipt came out of order"))?;
        self.sent -= 1;
        self.sent_bytes -= batch.size();
        self.largest_confirmed = self.largest_confirmed.max(batch.size());
        Ok(Backlog::weight(&batch))
    }
}
