//! An external merge sort that keeps the newest entry of each key.
//!
//! It holds one batch to sort, one block of each run that it reads, and one object that it writes.

use std::cmp::{self, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, vec};

use bytes::Bytes;
use sluiceway_connector::{Error, Result};

use crate::Entry;
use crate::host::Limits;
use crate::state::{Block, Buffer, Packer, Run};
use crate::store::{Store, WriteId};

pub(super) struct Merge {
    pub(super) store: Store,
    pub(super) write: WriteId,
    pub(super) limits: Limits,
    /// Whether no older run remains, so that deletions have nothing left to hide.
    pub(super) whole_table: bool,
    pub(super) cancelled: Arc<AtomicBool>,
}

impl Merge {
    /// Merges neighbouring runs, given oldest first, into the blocks of one.
    pub(super) fn run(&self, runs: Vec<Run>) -> Result<Vec<Block>> {
        let put = |name: &str, parts: &[Bytes]| self.store.create(name, parts);
        let packer = &mut Packer::new(self.write, self.limits.object_bytes, &put);
        let mut sources = self.sort(runs, packer)?;
        while sources.len() > self.limits.fan_in {
            // The newest runs are the smallest, so the extra pass starts with them and stops as soon as it can.
            let mut merged = Vec::new();
            while sources.len() > 1 && sources.len() + merged.len() > self.limits.fan_in {
                let excess = sources.len() + merged.len() - self.limits.fan_in;
                let group = sources.split_off(sources.len().saturating_sub(self.limits.fan_in.min(excess + 1)));
                merged.push(Source::stored(self.merge(group, true, packer)?, i64::MIN));
            }
            sources.extend(merged.into_iter().rev());
        }
        self.merge(sources, !self.whole_table, packer)
    }

    /// Turns the runs into sorted sources, oldest first. All but the newest batch go back to the store.
    fn sort(&self, runs: Vec<Run>, packer: &mut Packer<'_>) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        let mut batch = Batch::default();
        let mut spill = |batch: &mut Batch, sources: &mut Vec<Source>| -> Result<()> {
            if !batch.places.is_empty() {
                sources.push(Source::stored(self.merge(vec![mem::take(batch).sorted()], true, packer)?, i64::MIN));
            }
            Ok(())
        };
        for run in runs {
            if run.sorted {
                spill(&mut batch, &mut sources)?;
                sources.push(Source::stored(run.blocks, run.expired_through));
                continue;
            }
            for block in &run.blocks {
                if batch.bytes >= self.limits.sort_bytes {
                    spill(&mut batch, &mut sources)?;
                }
                batch.add(self.read(block)?, block, run.expired_through, &self.store)?;
            }
        }
        sources.push(batch.sorted());
        Ok(sources)
    }

    fn merge(&self, sources: Vec<Source>, keep_deletions: bool, packer: &mut Packer<'_>) -> Result<Vec<Block>> {
        let mut heap = BinaryHeap::new();
        for (position, source) in sources.into_iter().enumerate() {
            let mut cursor = Box::new(Cursor { source, position, hash: 0, key: 0..0, entry: 0..0 });
            if cursor.advance(self)? {
                heap.push(Reverse(cursor));
            }
        }
        let (mut blocks, mut buffer) = (Vec::new(), Buffer::default());
        let (mut last_hash, mut last_key) = (None, Vec::new());
        while let Some(mut top) = heap.peek_mut() {
            let cursor = &mut top.0;
            if last_hash != Some(cursor.hash) || last_key != cursor.key() {
                last_hash = Some(cursor.hash);
                cursor.key().clone_into(&mut last_key);
                if let Some(entry) = cursor.entry().filter(|entry| keep_deletions || entry.value.is_some()) {
                    buffer.push(entry);
                }
                if buffer.bytes.len() >= self.limits.block_bytes {
                    blocks.push(packer.add(mem::take(&mut buffer))?);
                }
            }
            if !cursor.advance(self)? {
                PeekMut::pop(top);
            }
        }
        if !buffer.bytes.is_empty() {
            blocks.push(packer.add(buffer)?);
        }
        packer.flush()?;
        Ok(blocks)
    }

    fn read(&self, block: &Block) -> Result<Bytes> {
        if self.cancelled.load(Ordering::Relaxed) {
            return Err(Error::passing("the compaction was cancelled"));
        }
        block.read(&self.store)
    }
}

/// Unsorted blocks in memory.
#[derive(Default)]
struct Batch {
    blocks: Vec<Bytes>,
    places: Vec<Place>,
    bytes: usize,
}

/// Where an entry starts in a [`Batch`]. An entry may be huge, but starts within a block's usual size.
struct Place {
    hash: u64,
    block: u32,
    offset: u32,
}

impl Batch {
    fn add(&mut self, bytes: Bytes, block: &Block, expired_through: i64, store: &Store) -> Result<()> {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let offset = (bytes.len() - rest.len()) as u32;
            let Entry { hash, expires, .. } = block.next_entry(store, &mut rest)?;
            if expires > expired_through {
                self.places.push(Place { hash, block: self.blocks.len() as u32, offset });
                self.bytes += size_of::<Place>();
            }
        }
        self.bytes += bytes.len();
        self.blocks.push(bytes);
        Ok(())
    }

    /// Its entries by hash and key, and then newest first.
    fn sorted(self) -> Source {
        let Self { blocks, mut places, .. } = self;
        let entry = |place: &Place| Entry::decode(&mut &blocks[place.block as usize][place.offset as usize..]);
        places.sort_unstable_by_key(|place| place.hash);
        for same_hash in places.chunk_by_mut(|a, b| a.hash == b.hash) {
            same_hash.sort_unstable_by_key(|place| {
                (entry(place).map(|entry| entry.key), Reverse((place.block, place.offset)))
            });
        }
        let mut bytes = Vec::with_capacity(blocks.iter().map(Bytes::len).sum());
        places.iter().filter_map(entry).for_each(|entry| entry.encode(&mut bytes));
        Source { bytes: bytes.into(), ..Source::stored(Vec::new(), i64::MIN) }
    }
}

/// Sorted entries: those in `bytes`, and then those of `blocks`.
struct Source {
    bytes: Bytes,
    blocks: vec::IntoIter<Block>,
    expired_through: i64,
}

impl Source {
    fn stored(blocks: Vec<Block>, expired_through: i64) -> Self {
        Self { bytes: Bytes::new(), blocks: blocks.into_iter(), expired_through }
    }
}

/// A source and its current entry. Cursors order by hash and key, and then newest source first.
struct Cursor {
    source: Source,
    position: usize,
    hash: u64,
    key: Range<usize>,
    entry: Range<usize>,
}

impl Cursor {
    /// Moves to the next entry that has not expired, if there is one.
    fn advance(&mut self, merge: &Merge) -> Result<bool> {
        loop {
            let bytes = &self.source.bytes;
            let mut rest = &bytes[self.entry.end..];
            if rest.is_empty() {
                let Some(block) = self.source.blocks.next() else { return Ok(false) };
                (self.source.bytes, self.entry) = (merge.read(&block)?, 0..0);
                continue;
            }
            let entry = Entry::decode(&mut rest).ok_or_else(|| merge.store.damaged("*.state", "has a broken entry"))?;
            let key_start = entry.key.as_ptr().addr() - bytes.as_ptr().addr();
            (self.hash, self.key) = (entry.hash, key_start..key_start + entry.key.len());
            self.entry = self.entry.end..bytes.len() - rest.len();
            if entry.expires > self.source.expired_through {
                return Ok(true);
            }
        }
    }

    fn key(&self) -> &[u8] {
        &self.source.bytes[self.key.clone()]
    }

    fn entry(&self) -> Option<Entry<'_>> {
        Entry::decode(&mut &self.source.bytes[self.entry.clone()])
    }
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> cmp::Ordering {
        self.hash.cmp(&other.hash).then_with(|| self.key().cmp(other.key()).then(other.position.cmp(&self.position)))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
