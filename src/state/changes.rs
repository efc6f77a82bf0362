//! A table's changes since the last checkpoint.

use serde::Serialize;
use sluiceway_checkpoint::{Entry, Segment};
use sluiceway_connector::{Result, codec};

use super::NEVER;
use super::spill::Spool;

/// Entries as a checkpoint stores them. Beyond a limit they wait for it on the disk.
pub(crate) struct Changes {
    segment: Segment,
    buffer: Vec<u8>,
    /// The segment's bytes in memory.
    held: usize,
    limit: usize,
    spool: Spool,
    /// Kept apart from what tables fail with, which is the fault of their types.
    parked: Result<()>,
}

/// An entry's bytes, as near as a limit needs them.
#[inline]
pub(super) fn size(entry: &Entry<'_>) -> usize {
    16 + entry.key.len() + entry.value.map_or(0, <[u8]>::len)
}

impl Changes {
    pub(super) fn new(spool: Spool, limit: usize) -> Self {
        Self { segment: Segment::default(), buffer: Vec::new(), held: 0, limit, spool, parked: Ok(()) }
    }

    pub(crate) fn put(&mut self, hash: u64, expires: i64, key: &impl Serialize, value: &impl Serialize) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.clear();
        codec::encode_into(key, &mut buffer)?;
        let key_length = buffer.len();
        codec::encode_into(value, &mut buffer)?;
        let (key, value) = buffer.split_at(key_length);
        self.put_encoded(Entry { hash, expires, key, value: Some(value) });
        self.buffer = buffer;
        Ok(())
    }

    pub(crate) fn delete(&mut self, hash: u64, key: &impl Serialize) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.clear();
        codec::encode_into(key, &mut buffer)?;
        self.put_encoded(Entry { hash, expires: NEVER, key: &buffer, value: None });
        self.buffer = buffer;
        Ok(())
    }

    #[inline]
    pub(crate) fn put_encoded(&mut self, entry: Entry<'_>) {
        self.segment.push(entry);
        self.held += size(&entry);
        if self.held > self.limit {
            self.park();
        }
    }

    #[cold]
    fn park(&mut self) {
        self.held = 0;
        if self.parked.is_ok() {
            self.parked = self.spool.park(&mut self.segment);
        }
    }

    /// Fails if the disk has.
    pub(super) fn check(&self) -> Result<()> {
        self.parked.clone()
    }

    pub(super) fn into_segment(self) -> Segment {
        self.segment
    }
}
