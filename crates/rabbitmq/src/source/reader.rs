//! Hands out deliveries, and acknowledges them once a checkpoint has completed.

use std::collections::VecDeque;
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, Connection, Consumer};
use sluiceway_connector::{Error, MessageDecoder, Read, Reader, Result, SourceContext, Split, codec};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::Origin;
use super::chunk::{Deliveries, size};
use crate::client::{self, explain, queue_length, queue_name, reply_code};

const BACKLOG_POLL: Duration = Duration::from_millis(100);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct QueueReader<T> {
    pub(super) subscription: Subscription,
    pub(super) decoder: Arc<dyn MessageDecoder<T>>,
}

/// A consumer on one connection. Acknowledgements die with their channel, so it never reconnects: the job goes back
/// to its checkpoint, and the broker delivers again all that the checkpoint does not cover.
pub(super) struct Subscription {
    place: String,
    split: Split,
    /// The client buffers deliveries on its own thread, up to the prefetch.
    consumer: Consumer,
    waker: Waker,
    prefetch: u64,
    /// How many messages earlier subscriptions of the job had read.
    earlier: u64,
    /// The delivery tags, which count from 1, of the last message handed out and the last in a checkpoint.
    handed_out: u64,
    checkpointed: u64,
    /// Each checkpoint under way, with the last tag that it covers.
    pending: VecDeque<(u64, u64)>,
    drained: Arc<AtomicBool>,
    backlog_watcher: JoinHandle<()>,
    /// The last tag to acknowledge. Dropping it closes the connection, so it must come before `_closed`.
    safe: watch::Sender<u64>,
    _closed: WaitOnDrop,
}

impl Subscription {
    pub(super) fn open(origin: &Origin, cx: SourceContext) -> Result<Self> {
        if !cx.checkpoints {
            return Err(Error::lasting(
                "RabbitMQ delivers at least once only if messages are acknowledged at checkpoints; add --checkpoints DIR",
            ));
        }
        let (queue, earlier) = (queue_name(&origin.queue)?, cx.saved()?.unwrap_or(0));
        client::open(async {
            let connection = origin.broker.connect().await?;
            refuse_stream(&connection, &queue).await?;
            let (channel, consumer) =
                consume(&connection, &queue, origin.prefetch, FieldTable::default()).await.map_err(explain)?;
            let spare = connection.create_channel().await.map_err(explain)?;

            let drained = Arc::<AtomicBool>::default();
            let backlog_watcher = tokio::spawn(watch_backlog(spare, queue, drained.clone(), cx.waker.clone()));
            let (safe, to_acknowledge) = watch::channel(0);
            let (closing, closed) = mpsc::channel();
            tokio::spawn(async move {
                if let Err(error) = acknowledge(&connection, &channel, to_acknowledge).await {
                    tracing::debug!("messages may be delivered again, as the connection ended with: {error}");
                }
                let _ = closing.send(());
            });
            Ok(Self {
                place: origin.to_string(),
                split: Split { name: format!("queue {}", origin.queue), unit: "message" },
                consumer,
                waker: cx.waker,
                prefetch: origin.prefetch.into(),
                earlier,
                handed_out: 0,
                checkpointed: 0,
                pending: VecDeque::new(),
                drained,
                backlog_watcher,
                safe,
                _closed: WaitOnDrop(closed),
            })
        })
    }

    fn take(&mut self, bytes: usize) -> Result<Vec<Delivery>> {
        let (mut taken, mut total) = (Vec::new(), 0);
        while total < bytes.max(1) {
            let delivery = match self.consumer.poll_next_unpin(&mut Context::from_waker(&self.waker)) {
                Poll::Pending => break,
                Poll::Ready(Some(delivery)) => delivery.map_err(explain),
                Poll::Ready(None) => Err(Error::passing("the broker ended the subscription")),
            };
            let delivery = delivery.map_err(|error| error.at(&self.place))?;
            total += size(&delivery);
            taken.push(delivery);
        }
        self.handed_out = taken.last().map_or(self.handed_out, |last| last.delivery_tag);
        Ok(taken)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.backlog_watcher.abort();
    }
}

impl<T: 'static> Reader<T> for QueueReader<T> {
    fn splits(&mut self) -> Result<&[Split]> {
        Ok(slice::from_ref(&self.subscription.split))
    }

    fn read(&mut self, _split: usize, bytes: usize) -> Result<Read<T>> {
        let subscription = &mut self.subscription;
        let first = subscription.earlier + subscription.handed_out;
        let drained = subscription.drained.load(Ordering::Acquire);
        let deliveries = subscription.take(bytes)?;
        Ok(if !deliveries.is_empty() {
            Read::Chunk(Arc::new(Deliveries { decoder: self.decoder.clone(), first, deliveries }))
        } else if drained && subscription.handed_out - *subscription.safe.borrow() < subscription.prefetch {
            Read::CaughtUp
        } else {
            Read::Behind
        })
    }

    fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>> {
        let subscription = &mut self.subscription;
        subscription.checkpointed = subscription.handed_out;
        subscription.pending.push_back((checkpoint, subscription.handed_out));
        codec::encode(&(subscription.earlier + subscription.handed_out))
    }

    fn checkpoint_completed(&mut self, checkpoint: u64) -> Result<()> {
        let Subscription { pending, safe, waker, .. } = &mut self.subscription;
        while let Some((_, tag)) = pending.pop_front_if(|(number, _)| *number <= checkpoint) {
            if tag > *safe.borrow() {
                safe.send_replace(tag);
                // With room in the prefetch again, an empty read means that the queue is empty.
                waker.wake_by_ref();
            }
        }
        Ok(())
    }

    fn wants_checkpoint(&self) -> bool {
        let Subscription { handed_out, checkpointed, prefetch, .. } = self.subscription;
        handed_out - checkpointed >= prefetch.div_ceil(2)
    }
}

async fn consume(
    connection: &Connection,
    queue: &ShortString,
    prefetch: u16,
    arguments: FieldTable,
) -> lapin::Result<(Channel, Consumer)> {
    let channel = connection.create_channel().await?;
    channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
    let consumer = channel.basic_consume(queue.clone(), "".into(), BasicConsumeOptions::default(), arguments).await?;
    Ok((channel, consumer))
}

/// A stream ignores acknowledgements and would skip to its end at every start. Only a stream accepts an offset.
async fn refuse_stream(connection: &Connection, queue: &ShortString) -> Result<()> {
    let mut offset = FieldTable::default();
    offset.insert("x-stream-offset".into(), AMQPValue::LongString("next".into()));
    match consume(connection, queue, 1, offset).await {
        Ok(_) => Err(Error::lasting("it is a stream; only classic and quorum queues can be read")),
        Err(error) if reply_code(&error).is_some() => Ok(()),
        Err(error) => Err(explain(error)),
    }
}

/// Sets `drained` once what the queue held at the start has arrived, which the deliveries themselves do not show.
async fn watch_backlog(channel: Channel, queue: ShortString, drained: Arc<AtomicBool>, waker: Waker) {
    loop {
        let length = queue_length(&channel, &queue).await;
        // Also the time for the last deliveries to catch up with that answer.
        tokio::time::sleep(BACKLOG_POLL).await;
        if !matches!(length, Ok(1..)) {
            drained.store(true, Ordering::Release);
            return waker.wake();
        }
    }
}

async fn acknowledge(connection: &Connection, channel: &Channel, mut safe: watch::Receiver<u64>) -> lapin::Result<()> {
    while safe.changed().await.is_ok() {
        let tag = *safe.borrow_and_update();
        channel.basic_ack(tag, BasicAckOptions { multiple: true }).await?;
    }
    // The channel first, as the broker answers that only after the acknowledgements before it.
    channel.close(200, "OK".into()).await?;
    connection.close(200, "OK".into()).await
}

/// Gives the last acknowledgements a moment to leave.
struct WaitOnDrop(mpsc::Receiver<()>);

impl Drop for WaitOnDrop {
    fn drop(&mut self) {
        let _ = self.0.recv_timeout(CLOSE_TIMEOUT);
    }
}
