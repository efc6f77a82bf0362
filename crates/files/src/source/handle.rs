//! A regular file, which is known by its content and need not stay open.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::stream::Stream;

/// How many bytes at the start of a file identify it.
const HEAD_BYTES: u64 = 4096;

/// How many files a source keeps open. Any others are opened again for each read.
const MAX_OPEN_FILES: usize = 32;

/// Recognises a file, wherever it has been copied to and however it has grown.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub(super) size: u64,
    /// The hash of its first [`HEAD_BYTES`], or of all `size` if that is fewer.
    head: u64,
}

impl Fingerprint {
    /// Opens the file, checks that it is the one seen before, and takes note of its growth.
    pub(super) fn open(&mut self, path: &Path) -> io::Result<File> {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut head = vec![0; size.min(HEAD_BYTES) as usize];
        if size < self.size {
            return Err(cut_short(self.size, size));
        }
        file.read_exact(&mut head)?;
        if self.size > 0 && xxh3_64(&head[..self.size.min(HEAD_BYTES) as usize]) != self.head {
            return Err(replaced());
        }
        *self = Self { size, head: xxh3_64(&head) };
        Ok(file)
    }
}

pub(super) const PUT_IT_BACK: &str = "put it back as it was, or start the job afresh";

pub(super) fn replaced() -> io::Error {
    io::Error::other(format!("the file was replaced or edited after the job first saw it; {PUT_IT_BACK}"))
}

fn cut_short(before: u64, now: u64) -> io::Error {
    io::Error::other(format!("the file was cut short or replaced: it had {before} bytes and has {now}; {PUT_IT_BACK}"))
}

/// A file's latest fingerprint and how far it is read, which its handle updates from beneath any decompression.
#[derive(Clone, Default)]
pub(super) struct Seen(Arc<(Mutex<Fingerprint>, AtomicU64)>);

impl Seen {
    pub(super) fn get(&self) -> MutexGuard<'_, Fingerprint> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn offset(&self) -> u64 {
        self.0.1.load(Relaxed)
    }

    fn advance(&self, bytes: u64) {
        self.0.1.fetch_add(bytes, Relaxed);
    }
}

/// Counts the files that are kept open: each holds a clone.
#[derive(Clone, Default)]
pub(super) struct OpenFiles(Arc<()>);

impl OpenFiles {
    pub(super) fn admit(&self) -> Option<Self> {
        (Arc::strong_count(&self.0) <= MAX_OPEN_FILES).then(|| self.clone())
    }
}

pub(super) struct Handle {
    path: PathBuf,
    seen: Seen,
    follow: bool,
    kept: Option<File>,
    permit: Option<OpenFiles>,
}

impl Handle {
    /// A followed file is never kept open, so that each read checks what is under its name now.
    pub(super) fn new(path: PathBuf, seen: Seen, follow: bool, open_files: &OpenFiles) -> Self {
        let permit = if follow { None } else { open_files.admit() };
        seen.0.1.store(0, Relaxed);
        Self { path, seen, follow, kept: None, permit }
    }

    fn reopen(&self) -> io::Result<File> {
        let mut file = self.seen.get().open(&self.path)?;
        file.seek(SeekFrom::Start(self.seen.offset()))?;
        Ok(file)
    }
}

impl Read for Handle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.kept.take().map_or_else(|| self.reopen(), Ok)?;
        let size = file.read(buffer)?;
        self.seen.advance(size as u64);
        if size == 0 && !buffer.is_empty() {
            let (expected, now) = (self.seen.get().size, file.metadata()?.len());
            if now < expected {
                return Err(cut_short(expected, now));
            } else if self.follow {
                return Err(ErrorKind::WouldBlock.into());
            }
        }
        self.kept = self.permit.is_some().then_some(file);
        Ok(size)
    }
}

impl Stream for Handle {
    fn pass_over(&mut self, bytes: u64) -> io::Result<()> {
        self.seen.advance(bytes);
        self.kept = None;
        Ok(())
    }
}
