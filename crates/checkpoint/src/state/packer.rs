use std::mem;

use bytes::Bytes;
use sluiceway_connector::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::{Block, Buffer};
use crate::store::{DataId, WriteId};

/// Lays blocks end to end in data objects, without copying them.
pub(crate) struct Packer<'a> {
    put: &'a dyn Fn(&str, &[Bytes]) -> Result<()>,
    object_bytes: u64,
    object: DataId,
    waiting: Vec<Bytes>,
    offset: u64,
    written: u64,
}

impl<'a> Packer<'a> {
    pub(crate) fn new(write: WriteId, object_bytes: u64, put: &'a dyn Fn(&str, &[Bytes]) -> Result<()>) -> Self {
        Self { put, object_bytes, object: DataId { write, part: 0 }, waiting: Vec::new(), offset: 0, written: 0 }
    }

    /// Says where the block will be once it is flushed.
    pub(crate) fn add(&mut self, Buffer { bytes, contents }: Buffer) -> Result<Block> {
        let len = bytes.len() as u64;
        let block = Block { object: self.object, offset: self.offset, len, checksum: xxh3_64(&bytes), contents };
        self.waiting.push(bytes.into());
        self.offset += len;
        if self.offset >= self.object_bytes {
            self.flush()?;
        }
        Ok(block)
    }

    /// Stores the blocks that wait. The next block starts a new object.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if !self.waiting.is_empty() {
            (self.put)(&self.object.to_string(), &mem::take(&mut self.waiting))?;
            self.written += mem::take(&mut self.offset);
            self.object.part += 1;
        }
        Ok(())
    }

    /// The bytes stored so far.
    pub(crate) fn written(&self) -> u64 {
        self.written
    }
}
