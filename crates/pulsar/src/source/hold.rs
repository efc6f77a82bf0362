use std::sync::Arc;

use sluiceway_connector::Result;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::position::{Bookmark, Position};
use crate::client::{Cluster, Consumer, Event, Retry, Subscription};

/// A durable subscription that reads nothing, and acknowledges only what a complete checkpoint covers.
pub(super) struct Hold {
    checkpointed: watch::Sender<Option<Position>>,
    task: JoinHandle<()>,
}

impl Hold {
    pub(super) fn advance(&self, position: Position) {
        self.checkpointed.send_if_modified(|known| known.replace(position) != Some(position));
    }

    /// Waits for the last acknowledgement to arrive.
    pub(super) async fn close(self) {
        drop(self.checkpointed);
        let _ = self.task.await;
    }
}

/// The subscription behind a [`Hold`].
pub(super) struct Holder {
    cluster: Arc<Cluster>,
    partition: String,
    name: String,
    attached: Option<(Consumer, UnboundedReceiver<Event>)>,
}

impl Holder {
    /// Creates the subscription if need be.
    pub(super) async fn open(cluster: &Arc<Cluster>, partition: &str, name: &str) -> Result<Self> {
        let attached = Some(Consumer::open(cluster, partition, Subscription::Durable { name }).await?);
        Ok(Self { cluster: cluster.clone(), partition: partition.into(), name: name.into(), attached })
    }

    /// Starts to hold everything from the bookmark on.
    pub(super) async fn hold_from(mut self, bookmark: Bookmark) -> Result<Hold> {
        // An earlier run of the job may have left the subscription further on.
        if let Some((consumer, _)) = &self.attached
            && bookmark.anchored
            && consumer.standing().await?.acknowledged >= bookmark.entry
            && let Some((consumer, _)) = self.attached.take()
        {
            consumer.seek(bookmark.entry).await?;
        }
        let (checkpointed, positions) = watch::channel(None);
        Ok(Hold { checkpointed, task: tokio::spawn(self.run(positions)) })
    }

    async fn run(mut self, mut positions: watch::Receiver<Option<Position>>) {
        let mut retry = Retry::forever();
        while let Err(error) = self.follow(&mut positions, &mut retry).await {
            if let Err(error) = retry.after(error, &self.partition).await {
                // The subscription stays where it is, so nothing is lost.
                return tracing::warn!("{}: subscription {} cannot be advanced: {error}", self.partition, self.name);
            }
        }
    }

    async fn follow(&mut self, positions: &mut watch::Receiver<Option<Position>>, retry: &mut Retry) -> Result<()> {
        let (consumer, mut events) = match self.attached.take() {
            Some(attached) => attached,
            None => Consumer::open(&self.cluster, &self.partition, Subscription::Durable { name: &self.name }).await?,
        };
        loop {
            let position = *positions.borrow_and_update();
            if position.is_some_and(|position| position.ended) {
                // Left behind, it would hold every later message. This is refused while another job shares it.
                if let Err(error) = consumer.unsubscribe().await {
                    tracing::warn!("{}: subscription {} was not removed: {error}", self.partition, self.name);
                }
                return Ok(());
            }
            if let Some(released) = position.and_then(|position| position.at.releases()) {
                consumer.acknowledge(released).await?;
            }
            tokio::select! {
                changed = positions.changed() => if changed.is_err() {
                    return Ok(());
                },
                Some(Event::Ended(error)) = events.recv() => {
                    *retry = Retry::forever();
                    return Err(error);
                }
            }
        }
    }
}
