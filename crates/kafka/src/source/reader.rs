//! An open topic. librdkafka's threads fetch into a bounded queue for each partition, and the workers take from those
//! directly, so no message is copied and no thread of ours stands between.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use rdkafka::{ClientConfig, Offset};
use sluiceway_connector::{Error, Result, Share, SourceContext, Split, codec};

use super::Settings;
use super::monitor::{Monitor, Offsets};
use super::partition::{Next, Partition};
use super::position::{self, Position};
use crate::Topic;
use crate::client::{self, Consumer};
use crate::native::PartitionQueue;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// How many bytes are handed out between looks for neglected partitions.
const NEGLECT: usize = 128 * MIB;

pub(super) struct TopicReader {
    topic: Topic,
    waker: Waker,
    finite: bool,
    /// The partitions that it fetches and commits. It knows of the others only where they started.
    share: Share,
    splits: Vec<Split>,
    partitions: Vec<Partition>,
    /// Bytes handed out since the last look for neglected partitions.
    handed_out: usize,
    /// The offsets of each checkpoint that has not completed, oldest first.
    pending: VecDeque<(u64, Offsets)>,
    consumer: Arc<Consumer>,
    /// Last, so that the consumer is closed on its thread, where that can be given up on.
    monitor: Monitor,
}

impl TopicReader {
    pub(super) fn open(settings: &Settings, cx: SourceContext, share: Share) -> Result<Self> {
        let topic = settings.topic.clone();
        // A consumer's buffers are sized when it is made, so another must count the partitions first.
        let probe = client::create(&topic.config(&[("isolation.level", &"read_uncommitted")])?)?;
        let extents = position::extents(&probe, topic.name())?;
        let own_partitions = extents.len().div_ceil(share.processes);
        let consumer = Arc::new(client::create(&consumer_config(settings, &cx.job, own_partitions)?)?);
        let positions = position::resolve(settings, &consumer, &extents, cx.saved()?)?;
        let mut reader = Self {
            monitor: Monitor::start(consumer.clone(), topic.clone(), positions.len(), cx.waker.clone())?,
            topic,
            waker: cx.waker,
            finite: settings.until_end,
            share,
            splits: Vec::new(),
            partitions: Vec::new(),
            handed_out: 0,
            pending: VecDeque::new(),
            consumer,
        };
        reader.add_partitions(&positions)?;
        Ok(reader)
    }

    pub(super) fn splits(&mut self) -> Result<&[Split]> {
        let added = self.monitor.partitions().saturating_sub(self.partitions.len());
        if added > 0 && !self.finite {
            self.add_partitions(&vec![Position::default(); added]).map_err(|error| error.at(&self.topic))?;
        }
        Ok(&self.splits)
    }

    pub(super) fn read(&mut self, split: usize, bytes: usize) -> Result<Next> {
        let partition = &mut self.partitions[split];
        let had_ended = partition.position.has_ended();
        let next = partition.read(bytes).map_err(|error| error.at(&self.splits[split].name))?;
        if !had_ended && partition.position.has_ended() {
            self.stop_fetching(split).map_err(|failure| Error::passing(failure).at(&self.topic))?;
        }
        match &next {
            Next::Batch(batch) => self.handed_out += batch.size(),
            // Nothing is known of what was written to brokers that are out of reach.
            Next::CaughtUp if !self.monitor.in_touch() => return Ok(Next::Behind),
            _ => {}
        }
        if self.handed_out >= NEGLECT {
            self.handed_out = 0;
            self.refetch_neglected().map_err(|failure| Error::passing(failure).at(&self.topic))?;
        }
        Ok(next)
    }

    /// A partition whose queue is full is not fetched, so the monitor may know a later end than the queue does.
    pub(super) fn backlog(&self, split: usize) -> Option<u64> {
        let Partition { queue, position, .. } = &self.partitions[split];
        let end = position.end.or(queue.high_watermark().max(self.monitor.end(split)))?;
        Some(u64::try_from(end - position.next).unwrap_or(0))
    }

    pub(super) fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>> {
        let positions: Vec<_> = self.partitions.iter().map(|partition| partition.position).collect();
        let offsets = positions.iter().map(|position| position.next).enumerate();
        self.pending.push_back((checkpoint, offsets.filter(|&(number, _)| self.share.holds(number)).collect()));
        codec::encode(&positions)
    }

    pub(super) fn checkpoint_completed(&mut self, checkpoint: u64) {
        let covered = self.pending.partition_point(|(number, _)| *number <= checkpoint);
        if let Some((_, offsets)) = self.pending.drain(..covered).next_back() {
            self.monitor.commit(offsets);
        }
    }

    fn add_partitions(&mut self, positions: &[Position]) -> Result<()> {
        let (topic, first) = (self.topic.name(), self.partitions.len());
        let mut starts = Vec::new();
        for (number, &position) in (first..).zip(positions) {
            let queue = PartitionQueue::new(self.consumer.clone(), topic, number as i32, self.waker.clone())?;
            self.partitions.push(Partition { queue, position, attended: true });
            self.splits.push(Split { name: format!("topic {topic}, partition {number}"), unit: "offset" });
            let is_fetched = self.share.holds(number) && !position.has_ended();
            starts.extend(is_fetched.then_some((number, Offset::Offset(position.next))));
        }
        let starts = client::offset_list(topic, starts);
        starts.and_then(|starts| self.consumer.incremental_assign(&starts)).map_err(Error::passing)
    }

    fn stop_fetching(&self, partition: usize) -> KafkaResult<()> {
        self.consumer.pause(&client::offset_list(self.topic.name(), [(partition, Offset::Invalid)])?)
    }

    /// A queued message keeps alive the whole response that it came in, with the other partitions' bytes. A trickle
    /// into a partition that is not being read would so hold on to all that the others fetch meanwhile. Fetching its
    /// messages again gathers them into one response.
    fn refetch_neglected(&mut self) -> KafkaResult<()> {
        for (number, Partition { queue, position, attended }) in self.partitions.iter_mut().enumerate() {
            if !mem::take(attended) && !queue.is_empty() && !position.has_ended() {
                self.consumer.seek(self.topic.name(), number as i32, Offset::Offset(position.next), Duration::ZERO)?;
            }
        }
        Ok(())
    }
}

fn consumer_config(settings: &Settings, job: &str, partitions: usize) -> Result<ClientConfig> {
    let share = |total: usize, least: usize, most: usize| (total / partitions.max(1)).clamp(least, most);
    settings.topic.config(&[
        ("group.id", &settings.group.clone().unwrap_or_else(|| format!("sluiceway-{job}"))),
        ("enable.auto.commit", &false),
        ("enable.auto.offset.store", &false),
        ("enable.partition.eof", &true),
        ("isolation.level", &"read_committed"),
        ("auto.offset.reset", &if settings.allow_gaps { "earliest" } else { "error" }),
        // These limits apply to each partition, so they share out a total.
        ("queued.min.messages", &share(120_000, 500, 40_000)),
        ("queued.max.messages.kbytes", &(share(16 * MIB, 64 * KIB, 8 * MIB) / KIB)),
        ("max.partition.fetch.bytes", &share(16 * MIB, 64 * KIB, MIB)),
        ("fetch.max.bytes", &(8 * MIB).max(settings.topic.number("message.max.bytes").unwrap_or(0))),
        ("fetch.queue.backoff.ms", &5),
        // A partition whose queue was full rejoins only after the fetch in flight, which waits this long if the others
        // are quiet. It adds no latency, since a fetch returns as soon as there is a message.
        ("fetch.wait.max.ms", &25),
    ])
}
