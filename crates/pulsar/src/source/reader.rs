use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::Waker;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use sluiceway_connector::{Error, MessageDecoder, Read, Reader, Result, Share, SourceContext, Split, codec};

use super::chunk::EntryChunk;
use super::feed::{Feed, Status, Taken};
use super::fetcher::{Cursor, Fetcher};
use super::hold::{Hold, Holder};
use super::position::{Bookmark, Position, Saved};
use super::{Options, Start};
use crate::PulsarTopic;
use crate::client::{Cluster, EntryId, Network, OPEN_PATIENCE, Partitions, Retry};

/// What is fetched ahead for the whole topic, and the least and most for one partition.
const TOPIC_BUFFER_BYTES: usize = 64 << 20;
const PARTITION_BUFFER_BYTES: (usize, usize) = (256 << 10, 8 << 20);

/// The part of a reader that is the same for every type of record.
pub(super) struct TopicReader {
    splits: Vec<Split>,
    partitions: Vec<Partition>,
    added: Receiver<Result<Partition>>,
    /// The positions of the checkpoints that have not completed yet.
    checkpoints: VecDeque<(u64, Saved)>,
    network: Network,
}

struct Partition {
    split: Split,
    feed: Arc<Feed>,
    hold: Option<Hold>,
}

impl TopicReader {
    pub(super) fn open(topic: &PulsarTopic, options: &Options, cx: &SourceContext, share: Share) -> Result<Self> {
        let (network, saved) = (Network::start()?, cx.saved::<Saved>()?);
        let job = cx.job.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        let opener = Opener {
            cluster: Cluster::new(topic)?,
            options: Options {
                start: if saved.is_some() { Start::Earliest } else { options.start },
                ..options.clone()
            },
            subscription: cx.checkpoints.then(|| options.subscription.clone().unwrap_or(format!("sluiceway-{job}"))),
            share,
            waker: cx.waker.clone(),
        };
        let saved = saved.unwrap_or_default().partitions;
        let mut layout = network.block_on(opener.cluster.partitions(false))?;
        if saved.len() > layout.count as usize {
            return Err(Error::lasting(format_args!(
                "it has {} partitions, but the checkpoint knows of {}, so it has been replaced; start afresh",
                layout.count,
                saved.len()
            )));
        }
        if options.until_end && saved.first().is_some_and(|position| position.end.is_some()) {
            layout.count = saved.len() as u32;
        }
        let opening = (0..layout.count).map(|index| opener.open(layout, index, saved.get(index as usize).copied()));
        let partitions = network.block_on(try_join_all(opening))?;
        let (sender, added) = channel();
        if !options.until_end && !layout.plain {
            network.spawn(opener.watch(layout, sender));
        }
        let splits = partitions.iter().map(|partition| partition.split.clone()).collect();
        Ok(Self { splits, partitions, added, checkpoints: VecDeque::new(), network })
    }

    fn splits(&mut self) -> Result<&[Split]> {
        for partition in self.added.try_iter() {
            let partition = partition?;
            self.splits.push(partition.split.clone());
            self.partitions.push(partition);
        }
        Ok(&self.splits)
    }

    fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>> {
        let saved = Saved { partitions: self.partitions.iter().map(|partition| partition.feed.position()).collect() };
        let encoded = codec::encode(&saved);
        if self.partitions.iter().any(|partition| partition.hold.is_some()) {
            self.checkpoints.push_back((checkpoint, saved));
        }
        encoded
    }

    fn checkpoint_completed(&mut self, checkpoint: u64) {
        while let Some((_, saved)) = self.checkpoints.pop_front_if(|(number, _)| *number <= checkpoint) {
            for (partition, position) in self.partitions.iter().zip(saved.partitions) {
                partition.hold.iter().for_each(|hold| hold.advance(position));
            }
        }
    }
}

impl Drop for TopicReader {
    fn drop(&mut self) {
        let closing = join_all(self.partitions.drain(..).filter_map(|partition| partition.hold).map(Hold::close));
        let (sender, closed) = channel();
        self.network.spawn(async move {
            closing.await;
            let _ = sender.send(());
        });
        let _ = closed.recv_timeout(Duration::from_secs(2));
    }
}

/// What it takes to start reading a partition.
struct Opener {
    cluster: Arc<Cluster>,
    options: Options,
    /// The name of the hold, if the job has checkpoints.
    subscription: Option<String>,
    /// The partitions that it fetches and holds. Of the others it finds only where they start.
    share: Share,
    waker: Waker,
}

impl Opener {
    async fn open(&self, layout: Partitions, index: u32, saved: Option<Position>) -> Result<Partition> {
        let name = self.cluster.partition_name(layout, index);
        Retry::within(OPEN_PATIENCE).run(&name, || self.try_open(layout, index, saved)).await
    }

    async fn try_open(&self, layout: Partitions, index: u32, saved: Option<Position>) -> Result<Partition> {
        let (cluster, options, path) = (&self.cluster, &self.options, &self.cluster.topic.path);
        let name = if layout.plain { format!("topic {path}") } else { format!("topic {path}, partition {index}") };
        let split = Split { name, unit: "message" };
        let (least, most) = PARTITION_BUFFER_BYTES;
        let capacity = (TOPIC_BUFFER_BYTES / (layout.count as usize).div_ceil(self.share.processes)).clamp(least, most);
        let new_feed = |position| Arc::new(Feed::new(index, position, capacity, self.waker.clone()));
        let is_ours = self.share.holds(index as usize);
        let is_settled = |position: &Position| match options.until_end {
            true => position.ended || (!is_ours && position.end.is_some()),
            false => !is_ours && position.end.is_none(),
        };
        if let Some(position) = saved.filter(is_settled) {
            return Ok(Partition { split, feed: new_feed(position), hold: None });
        }

        let partition = cluster.partition_name(layout, index);
        // The hold comes first, so that nothing is deleted from under the cursor.
        let holder = match &self.subscription {
            Some(name) => Some(Holder::open(cluster, &partition, name).await?),
            None => None,
        };
        let mut at = saved.map_or(Bookmark::EARLIEST, |position| position.at);
        let mut cursor = Cursor::open(cluster, &partition, at.entry).await?;
        if options.start == Start::Latest && cursor.standing.last != EntryId::EARLIEST {
            at = Bookmark::after(cursor.standing.last);
            cursor = Cursor::open(cluster, &partition, at.entry).await?;
        }
        let at = cursor.confirm(at, &partition, options.allow_gap)?;
        let end = options.until_end.then(|| saved.and_then(|position| position.end).unwrap_or(cursor.standing.last));
        let hold = match holder {
            Some(holder) => Some(holder.hold_from(at).await?),
            None => None,
        };
        let feed = new_feed(Position { at, count: saved.map_or(0, |position| position.count), end, ended: false });
        if !is_ours {
            return Ok(Partition { split, feed, hold: None });
        }
        let fetcher = Fetcher {
            cluster: cluster.clone(),
            partition,
            feed: feed.clone(),
            fetched: at,
            end,
            allow_gap: options.allow_gap,
            held: hold.is_some(),
            status: Status::Behind,
            newest: cursor.standing.last,
            confirmed: at.entry,
        };
        tokio::spawn(fetcher.run(cursor));
        Ok(Partition { split, feed, hold })
    }

    /// Opens each partition that is added to the topic.
    async fn watch(mut self, mut known: Partitions, added: Sender<Result<Partition>>) {
        self.options.start = Start::Earliest;
        loop {
            let now = self.cluster.more_partitions(known).await;
            for index in known.count..now.count {
                let name = self.cluster.partition_name(now, index);
                let opened = Retry::forever().run(&name, || self.try_open(now, index, None)).await;
                let _ = added.send(opened.map_err(|error| error.at(&name)));
                self.waker.wake_by_ref();
            }
            known = now;
        }
    }
}

pub(super) struct Decoding<T> {
    pub(super) reader: TopicReader,
    pub(super) decoder: Arc<dyn MessageDecoder<T>>,
}

impl<T: 'static> Reader<T> for Decoding<T> {
    fn splits(&mut self) -> Result<&[Split]> {
        self.reader.splits()
    }

    fn read(&mut self, split: usize, bytes: usize) -> Result<Read<T>> {
        Ok(match self.reader.partitions[split].feed.take(bytes)? {
            Taken::Messages(pieces) => Read::Chunk(Arc::new(EntryChunk { pieces, decoder: self.decoder.clone() })),
            Taken::Nothing(Status::Behind) => Read::Behind,
            Taken::Nothing(Status::CaughtUp) => Read::CaughtUp,
            Taken::Nothing(Status::Ended) => Read::End,
        })
    }

    fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>> {
        self.reader.position(checkpoint)
    }

    fn checkpoint_completed(&mut self, checkpoint: u64) -> Result<()> {
        self.reader.checkpoint_completed(checkpoint);
        Ok(())
    }
}
