use std::{fmt, mem};

use serde::{Deserialize, Serialize};
use sluiceway_connector::{Error, Result};

use super::Entry;
use crate::host::Limits;

/// One worker's changes to one table, already in the form in which they are stored.
#[derive(Default, Serialize, Deserialize)]
pub struct Segment {
    /// Older than those in memory.
    parked: Vec<Parked>,
    full: Vec<Buffer>,
    last: Buffer,
}

/// Gives back the bytes that were [parked](Segment::park).
pub type Fetch = Box<dyn FnOnce() -> Result<Vec<u8>> + Send>;

#[derive(Serialize, Deserialize)]
struct Parked {
    #[serde(skip, default = "left_behind")]
    fetch: Fetch,
    size: usize,
    contents: Contents,
}

fn left_behind() -> Fetch {
    Box::new(|| Err(Error::lasting("a block of changes was left in another process")))
}

impl Segment {
    /// Adds a change, at about the cost of copying it.
    #[inline]
    pub fn push(&mut self, entry: Entry<'_>) {
        if self.last.bytes.len() >= Limits::DEFAULT.block_bytes {
            self.start_block();
        }
        self.last.push(entry);
    }

    /// How many entries it holds.
    pub fn len(&self) -> u64 {
        let parked = self.parked.iter().map(|parked| parked.contents);
        parked.chain(self.buffers().map(|buffer| buffer.contents)).map(|contents| contents.entries).sum()
    }

    /// Whether it holds no entry.
    pub fn is_empty(&self) -> bool {
        self.last.bytes.is_empty() && self.parked.is_empty()
    }

    /// The bytes that its entries take.
    pub fn size(&self) -> usize {
        self.parked.iter().map(|parked| parked.size).chain(self.buffers().map(|buffer| buffer.bytes.len())).sum()
    }

    /// Frees its memory, by handing each block to `put`. They are fetched one at a time, when they are needed.
    pub fn park(&mut self, put: &mut dyn FnMut(&[u8]) -> Result<Fetch>) -> Result<()> {
        for Buffer { bytes, contents } in self.full.drain(..).chain([mem::take(&mut self.last)]) {
            if !bytes.is_empty() {
                self.parked.push(Parked { fetch: put(&bytes)?, size: bytes.len(), contents });
            }
        }
        Ok(())
    }

    /// Takes out all but its last block, which leaves it small enough to serialize and send to another process.
    pub fn lend(&mut self) -> Vec<Fetch> {
        for Buffer { bytes, contents } in self.full.drain(..) {
            self.parked.push(Parked { size: bytes.len(), fetch: Box::new(move || Ok(bytes)), contents });
        }
        self.parked.iter_mut().map(|parked| mem::replace(&mut parked.fetch, left_behind())).collect()
    }

    /// In that process, says how to fetch each of the blocks that were [lent](Self::lend), in order.
    pub fn borrow(&mut self, next: &mut dyn FnMut() -> Fetch) {
        self.parked.iter_mut().for_each(|parked| parked.fetch = next());
    }

    /// Visits its entries, in the order in which they were added.
    pub fn replay(self, visit: &mut dyn FnMut(Entry<'_>) -> Result<()>) -> Result<()> {
        for buffer in self.into_buffers() {
            let mut rest = &buffer?.bytes[..];
            while !rest.is_empty() {
                visit(Entry::decode(&mut rest).ok_or_else(|| Error::lasting("a parked block has a broken entry"))?)?;
            }
        }
        Ok(())
    }

    pub(crate) fn into_buffers(self) -> impl Iterator<Item = Result<Buffer>> {
        let fetch = |Parked { fetch, contents, .. }| Ok(Buffer { bytes: fetch()?, contents });
        let held = self.full.into_iter().chain([self.last]).filter(|buffer| !buffer.bytes.is_empty());
        self.parked.into_iter().map(fetch).chain(held.map(Ok))
    }

    fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.full.iter().chain([&self.last])
    }

    #[cold]
    fn start_block(&mut self) {
        // The slack is for the entry that crosses the limit, which would otherwise double the allocation.
        let bytes = Vec::with_capacity(Limits::DEFAULT.block_bytes + 4096);
        self.full.push(mem::replace(&mut self.last, Buffer { bytes, contents: Contents::default() }));
    }
}

impl fmt::Debug for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Segment").field("len", &self.len()).field("size", &self.size()).finish()
    }
}

/// A block that is not stored yet.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Buffer {
    #[serde(with = "serde_bytes")]
    pub(crate) bytes: Vec<u8>,
    pub(crate) contents: Contents,
}

impl Buffer {
    #[inline]
    pub(crate) fn push(&mut self, entry: Entry<'_>) {
        entry.encode(&mut self.bytes);
        self.contents.add(Contents { entries: 1, min_hash: entry.hash, max_hash: entry.hash, expires: entry.expires });
    }

    pub(crate) fn append(&mut self, other: &Self) {
        self.bytes.extend_from_slice(&other.bytes);
        self.contents.add(other.contents);
    }
}

/// Enough about a block's entries to skip it or drop it unread.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub(crate) entries: u64,
    pub(crate) min_hash: u64,
    pub(crate) max_hash: u64,
    /// When the last of them dies.
    pub(crate) expires: i64,
}

impl Contents {
    #[inline]
    fn add(&mut self, other: Self) {
        self.entries += other.entries;
        self.min_hash = self.min_hash.min(other.min_hash);
        self.max_hash = self.max_hash.max(other.max_hash);
        self.expires = self.expires.max(other.expires);
    }
}

impl Default for Contents {
    fn default() -> Self {
        Self { entries: 0, min_hash: u64::MAX, max_hash: 0, expires: i64::MIN }
    }
}
