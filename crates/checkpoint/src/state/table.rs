use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sluiceway_connector::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::{Contents, Entry};
use crate::store::{DataId, Store};

/// A stored table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Table {
    /// The job's estimate of how many entries are alive.
    pub(crate) live: u64,
    /// By how much the estimate fell short when the table was last merged whole.
    pub(crate) uncounted: u64,
    /// Oldest first.
    pub(crate) runs: Vec<Run>,
}

impl Table {
    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.runs.iter().flat_map(|run| &run.blocks)
    }

    /// See [`Restored::replay`](crate::Restored::replay).
    pub(crate) fn replay(
        &self,
        store: &Store,
        hashes: RangeInclusive<u64>,
        visit: &mut dyn FnMut(Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        for run in &self.runs {
            for block in &run.blocks {
                if block.contents.max_hash < *hashes.start() || block.contents.min_hash > *hashes.end() {
                    continue;
                }
                let bytes = block.read(store)?;
                let mut rest = &bytes[..];
                while !rest.is_empty() {
                    let entry = block.next_entry(store, &mut rest)?;
                    if entry.expires > run.expired_through && hashes.contains(&entry.hash) {
                        visit(entry)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Marks entries as dead, and forgets the blocks that hold no others.
    ///
    /// A key's expiry never decreases, so this cannot uncover an older entry that is still alive.
    pub(crate) fn expire(&mut self, through: i64) {
        self.runs.retain_mut(|run| {
            run.expired_through = run.expired_through.max(through);
            run.blocks.retain(|block| block.contents.expires > run.expired_through);
            !run.blocks.is_empty()
        });
    }
}

/// The changes of one checkpoint, or of several neighbouring ones merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The newest checkpoint whose changes it holds.
    pub(crate) number: u64,
    /// Whether it holds each key once, ordered by hash and then by key. Otherwise it is in the order of writing.
    pub(crate) sorted: bool,
    pub(crate) expired_through: i64,
    pub(crate) blocks: Vec<Block>,
}

impl Run {
    pub(crate) fn bytes(&self) -> u64 {
        self.blocks.iter().map(|block| block.len).sum()
    }

    pub(crate) fn entries(&self) -> u64 {
        self.blocks.iter().map(|block| block.contents.entries).sum()
    }
}

/// A range of a data object that holds whole entries: the unit of reading and of checksums.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    pub(crate) object: DataId,
    pub(crate) offset: u64,
    pub(crate) len: u64,
    pub(crate) checksum: u64,
    pub(crate) contents: Contents,
}

impl Block {
    pub(crate) fn read(&self, store: &Store) -> Result<Bytes> {
        let name = self.object.to_string();
        let bytes = store.read_range(&name, self.offset..self.offset.saturating_add(self.len))?;
        if xxh3_64(&bytes) != self.checksum {
            return Err(store.damaged(&name, format_args!("has a wrong checksum in the block at {}", self.offset)));
        }
        Ok(bytes)
    }

    /// Takes the next entry off `rest`, which is the end of what [`read`](Self::read) returned.
    #[inline]
    pub(crate) fn next_entry<'a>(&self, store: &Store, rest: &mut &'a [u8]) -> Result<Entry<'a>> {
        Entry::decode(rest).ok_or_else(|| {
            store.damaged(&self.object.to_string(), format_args!("has a broken entry in the block at {}", self.offset))
        })
    }
}
