//! Bytes that have been read and not yet handed out.

use std::io::{self, Read};
use std::mem;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Smaller buffers cost little to make, and larger ones are for the odd giant record.
const POOLED_SIZES: RangeInclusive<usize> = 16 << 10..=1 << 20;
const MAX_POOLED: usize = 32;

/// Buffers to use again, which saves zeroing each one and faulting its pages in.
#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<Vec<Vec<u8>>>>);

impl Pool {
    fn spare(&self) -> MutexGuard<'_, Vec<Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A buffer of at least `room` bytes that starts with a copy of `content`.
    fn buffer(&self, content: &[u8], room: usize) -> Buffer {
        let spare = POOLED_SIZES.contains(&room).then(|| self.spare().pop()).flatten();
        let mut storage = spare.filter(|spare| spare.len() >= room).unwrap_or_else(|| vec![0; room]);
        storage[..content.len()].copy_from_slice(content);
        Buffer { storage, start: 0, end: content.len(), pool: self.clone() }
    }

    fn copy(&self, content: &[u8]) -> Buffer {
        Buffer { storage: content.to_vec(), start: 0, end: content.len(), pool: self.clone() }
    }

    pub(super) fn empty(&self) -> Buffer {
        self.copy(&[])
    }
}

/// A queue of bytes, whose storage goes back to its pool.
pub(super) struct Buffer {
    storage: Vec<u8>,
    start: usize,
    end: usize,
    pool: Pool,
}

impl Buffer {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.storage[self.start..self.end]
    }

    /// Reads once, so as to hold up to `target` bytes, which must be more than it does.
    pub(super) fn read_from(&mut self, stream: &mut dyn Read, target: usize) -> io::Result<usize> {
        if self.start + target > self.storage.len() {
            *self = self.pool.buffer(self.bytes(), target);
        }
        let size = stream.read(&mut self.storage[self.end..self.start + target])?;
        self.end += size;
        Ok(size)
    }

    pub(super) fn discard(&mut self, size: usize) {
        self.start += size;
    }

    /// Removes the first `size` bytes. They take the storage with them if they fill most of it.
    pub(super) fn take(&mut self, size: usize) -> Self {
        let (taken, rest) = self.bytes().split_at(size);
        if size * 2 < self.storage.len() {
            let taken = self.pool.copy(taken);
            self.discard(size);
            return taken;
        }
        let mut taken = mem::replace(self, self.pool.copy(rest));
        taken.end = taken.start + size;
        taken
    }

    /// Gives up storage that is nearly empty, since thousands of files may be part read.
    pub(super) fn shrink(&mut self) {
        if self.bytes().len() * 16 < self.storage.len() {
            *self = self.pool.copy(self.bytes());
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if POOLED_SIZES.contains(&self.storage.len()) {
            let mut spare = self.pool.spare();
            if spare.len() < MAX_POOLED {
                spare.push(mem::take(&mut self.storage));
            }
        }
    }
}
