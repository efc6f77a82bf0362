use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Waker;

use serde::de::DeserializeOwned;

use crate::{Cause, Result, Share, Sharing, codec};

/// Where records come from. It holds only settings, and is opened again whenever the job restarts.
pub trait Source<T>: Send + Sync + 'static {
    /// What the engine needs to know before it opens the source.
    fn info(&self) -> SourceInfo;

    /// Whether it would read this local file, or files in this folder, if they appeared. The path is absolute and
    /// free of links.
    fn would_read(&self, _path: &Path, _is_folder: bool) -> bool {
        false
    }

    /// Connects, and starts from the saved position if there is one. A wrong address or name should fail here.
    ///
    /// It may block, and is never called from an async runtime.
    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<T>>>;

    /// How the processes of a cluster may share it.
    fn sharing(&self) -> Sharing {
        Sharing::Alone
    }

    /// [`open`](Self::open) for a reader that will be asked only for the splits of its share, and so should fetch and
    /// acknowledge no others. See [`Sharing::BySplit`].
    fn open_share(&self, cx: SourceContext, _share: Share) -> Result<Box<dyn Reader<T>>> {
        self.open(cx)
    }
}

/// What kind of input a [`Source`] is.
#[derive(Clone, Debug, Default)]
pub struct SourceInfo {
    /// Names the input in messages, without secrets.
    pub name: String,
    /// What a checkpoint's positions refer to, such as a topic without its broker's address. A checkpoint taken with
    /// another identity is refused.
    pub identity: String,
    /// Whether it is known to end. A finite input has no bound on disorder unless one is stated.
    pub finite: bool,
    /// Whether its splits count as read one after another, as files do. Otherwise they interleave as they arrive.
    pub sequential: bool,
    /// Whether it resumes exactly where a checkpoint left off, which exactly-once delivery needs.
    pub replayable: bool,
    /// The local files and folders that it reads, so that no sink writes over them.
    pub paths: Vec<PathBuf>,
}

/// What a [`Source`] is opened with.
#[derive(Clone, Debug)]
pub struct SourceContext {
    /// The job's name.
    pub job: String,
    /// Whether the job takes checkpoints.
    pub checkpoints: bool,
    /// What [`Reader::position`] returned for the checkpoint being restored.
    pub position: Option<Vec<u8>>,
    /// Wake this when a read that found nothing would now give another answer, or a split has appeared.
    pub waker: Waker,
}

impl SourceContext {
    /// The saved position, if it was written with [`codec::encode`].
    pub fn saved<P: DeserializeOwned>(&self) -> Result<Option<P>> {
        self.position.as_deref().map(codec::decode).transpose()
    }
}

/// A file or a partition: records in a fixed order, with a watermark of their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// Such as `clicks.csv` or `topic clicks, partition 3`. It must be unique, and the same after a restart.
    pub name: String,
    /// What a record's index counts, such as `line` or `offset`.
    pub unit: &'static str,
}

/// An open [`Source`].
///
/// Its methods run on the workers, one call at a time, so they must not wait for a network or a person. Fetch on a
/// thread of your own, into a bounded buffer, and wake [`SourceContext::waker`]. Dropping the reader stops that thread.
pub trait Reader<T>: Send {
    /// The splits known so far. The list only grows, and a restored reader lists the earlier ones in their old order.
    fn splits(&mut self) -> Result<&[Split]>;

    /// The next records of a split, about `bytes` of them or what is ready. Splits may be read in any order, and one
    /// that is not being read must not starve the others.
    fn read(&mut self, split: usize, bytes: usize) -> Result<Read<T>>;

    /// Where to resume so that the next record is the first that [`read`](Self::read) has not handed out.
    ///
    /// Checkpoints are numbered upwards, and this is called for the first before anything is read.
    fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>>;

    /// That checkpoint and its output are safe: acknowledge what it covers. After the last, the reader is dropped,
    /// which may wait briefly for the acknowledgements to leave.
    fn checkpoint_completed(&mut self, _checkpoint: u64) -> Result<()> {
        Ok(())
    }

    /// Whether it cannot read much further until a checkpoint completes, so that one should start now.
    fn wants_checkpoint(&self) -> bool {
        false
    }

    /// About how much of the split is there but has not been handed out, for the progress bar and the job's page.
    fn backlog(&self, _split: usize) -> Option<Backlog> {
        None
    }
}

/// How much a split has left to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    /// As they are stored.
    Bytes(u64),
    /// Records, or offsets.
    Records(u64),
}

/// What a split had to give.
pub enum Read<T> {
    /// Its next records.
    Chunk(Arc<dyn Chunk<T>>),
    /// Nothing is ready, but there is or may be a backlog. The split keeps holding the watermark.
    Behind,
    /// Everything written so far has been handed out. If that lasts, the split counts as idle.
    CaughtUp,
    /// It will never have more. The source is done when all its splits have ended.
    End,
}

/// Consecutive records of one split, as they arrived. It lives until they have passed through the job.
pub trait RawChunk: Send + Sync {
    /// Its size in bytes, roughly.
    fn size(&self) -> usize;

    /// Visits each record's index and original bytes, in order, so that a reject can be kept whole.
    fn originals(&self, _visit: &mut dyn FnMut(u64, &[u8])) {}

    /// A better name for a record's place in the split than its index, such as a message id.
    fn place(&self, _index: u64) -> Option<String> {
        None
    }
}

/// A [`RawChunk`] that decodes into `T`.
pub trait Chunk<T>: RawChunk {
    /// Decodes every record. It is called once, on any worker, while others decode the chunks around it.
    fn decode(&self, out: &mut Decoded<T>);
}

/// The records of a chunk. Each has an index, its line or offset, which rises through the split.
#[derive(Debug)]
pub struct Decoded<T> {
    /// The good records.
    pub records: Vec<T>,
    /// The index of each good record.
    pub indexes: Vec<u64>,
    /// The index of each bad record, with what is wrong.
    pub bad: Vec<(u64, Cause)>,
    /// How many valid messages held no record, as tombstones do.
    pub skipped: u64,
}

impl<T> Decoded<T> {
    /// Adds a record, good or bad.
    #[inline]
    pub fn push(&mut self, index: u64, record: Result<T, Cause>) {
        match record {
            Ok(record) => {
                self.records.push(record);
                self.indexes.push(index);
            }
            Err(cause) => self.bad.push((index, cause)),
        }
    }
}

impl<T> Default for Decoded<T> {
    fn default() -> Self {
        Self { records: Vec::new(), indexes: Vec::new(), bad: Vec::new(), skipped: 0 }
    }
}
