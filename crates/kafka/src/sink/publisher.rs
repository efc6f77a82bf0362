//! Exactly-once output.
//!
//! A transaction cannot be resumed after a crash, so none is left open across a checkpoint: the checkpoint holds the
//! records, and they are published after it. Each transaction also stores how many the slot has now published, as the
//! offset of partition 0 in a consumer group of the slot's own. Whoever comes next reads that count, and goes on.

use std::time::{Duration, Instant};

use rdkafka::consumer::{Consumer as _, ConsumerGroupMetadata};
use rdkafka::producer::{Producer as _, PurgeConfig};
use rdkafka::{Offset, error::KafkaResult};
use sluiceway_connector::{Commit, Error, Publisher, Result, SinkContext};

use super::limits::Limits;
use super::sender::{STEP, Sender};
use crate::Topic;
use crate::client::{self, Client, Consumer, PATIENCE};

/// How often an unchanged count is stored again. By default brokers forget it after seven days.
const REFRESH: Duration = Duration::from_secs(600);
const DEFAULT_TIMEOUT_MS: usize = 60_000;
const ABORT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Transactions {
    sender: Sender,
    cx: SinkContext,
    group: ConsumerGroupMetadata,
    /// How long one transaction takes in records, leaving most of its time-out for delivering them.
    span: Duration,
    /// The count at the brokers. Nobody else can change it without fencing this producer.
    stored: Option<u64>,
    stored_at: Option<Instant>,
}

impl Transactions {
    pub(super) fn open(topic: &Topic, limits: Limits, cx: &SinkContext) -> Result<Self> {
        let id = format!("sluiceway-{}", cx.slot);
        let timeout = topic.number("transaction.timeout.ms").unwrap_or(DEFAULT_TIMEOUT_MS);
        let sender = Sender::open(
            topic,
            limits,
            &[
                ("transactional.id", &id),
                ("transaction.timeout.ms", &timeout),
                ("message.timeout.ms", &(timeout.min(DEFAULT_TIMEOUT_MS) / 3)),
                // Adding the count ignores its own time-out while the coordinator is away, and waits this long.
                ("socket.timeout.ms", &(timeout.min(DEFAULT_TIMEOUT_MS) / 6)),
                // It never times out at all on a coordinator that librdkafka has forgotten, until some connection
                // changes state. So brokers are not forgotten for being away, and idle connections close.
                ("metadata.recovery.strategy", &"none"),
                ("connections.max.idle.ms", &(timeout.min(DEFAULT_TIMEOUT_MS) / 4)),
                ("linger.ms", &1),
            ],
        )?;
        let consumer: Consumer = client::create(&topic.config(&[
            ("group.id", &id),
            ("enable.auto.commit", &false),
            ("isolation.level", &"read_committed"),
        ])?)?;

        // This shuts out every other producer of the slot, even a newer one, and settles what they left open.
        (cx.still_owner)()?;
        sender.client().ask(|timeout| sender.client().init_transactions(timeout))?;
        (cx.still_owner)()?;

        let stored = client::committed(&consumer, topic.name(), 1)?.pop().flatten();
        Ok(Self {
            sender,
            cx: cx.clone(),
            group: consumer.group_metadata().ok_or_else(|| Error::lasting("librdkafka has no consumer group"))?,
            span: Duration::from_millis(timeout as u64 / 10),
            stored: stored.map(i64::cast_unsigned),
            stored_at: None,
        })
    }

    fn publish_rest(&mut self, commit: &Commit<'_>) -> Result<()> {
        let mut published = commit.already_published(self.stored)?;
        while published < commit.output.len() || self.stored_at.is_none_or(|at| at.elapsed() > REFRESH) {
            published = self.transact(commit, published).inspect_err(|_| self.abort())?;
            (self.stored, self.stored_at) = (Some(commit.first + published as u64), Some(Instant::now()));
        }
        Ok(())
    }

    /// Publishes records from `next` on in one transaction, and returns the index after the last.
    fn transact(&mut self, commit: &Commit<'_>, mut next: usize) -> Result<usize> {
        let started = Instant::now();
        self.step(self.sender.client().begin_transaction())?;
        loop {
            let end = commit.output.len().min(next + STEP);
            self.sender.send(commit.output, next..end)?;
            next = end;
            if next == commit.output.len() || started.elapsed() > self.span {
                break;
            }
        }
        self.step(self.add_count(commit.first + next as u64))?;
        // Committing would wait for the messages too, but in steps of 100 ms.
        self.sender.confirm()?;
        self.step(self.sender.client().commit_transaction(PATIENCE))?;
        Ok(next)
    }

    fn add_count(&self, count: u64) -> KafkaResult<()> {
        let count = client::offset_list(self.sender.topic().name(), [(0, Offset::Offset(count.cast_signed()))])?;
        self.sender.client().send_offsets_to_transaction(&count, &self.group, PATIENCE)
    }

    fn step(&self, outcome: KafkaResult<()>) -> Result<()> {
        outcome.map_err(|failure| self.sender.explain(&failure))
    }

    /// An open transaction holds up the topic's readers. If this fails, the next publisher or the time-out ends it.
    fn abort(&self) {
        let client = self.sender.client();
        client.purge(PurgeConfig::default().queue().inflight());
        if let Err(failure) = client.flush(ABORT_TIMEOUT).and_then(|()| client.abort_transaction(ABORT_TIMEOUT)) {
            tracing::debug!("{}: the transaction was left open: {failure}", self.sender.topic());
        }
    }
}

impl Publisher for Transactions {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        self.publish_rest(commit).map(|()| 0).map_err(|error| {
            // Being fenced passes if a stale run did it, or the time-out. If a newer run did, this one must stop.
            (self.cx.still_owner)().err().unwrap_or(error).at(self.sender.topic())
        })
    }
}
