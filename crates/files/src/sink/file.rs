//! One file, written exactly once.
//!
//! A commit is written at the offset that its checkpoint holds, and never appended. So whoever repeats it, even a
//! process that should be dead, can only write the same bytes in the same place.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use sluiceway_connector::{Backoff, Commit, SinkContext};
use sluiceway_formats::Compression;
use xxhash_rust::xxh3::xxh3_64;

use super::blocks::{Block, Blocks};
use super::target::Publish;
use super::{archive, disk};

/// A cursor holds the file's length in its low bits. The rest are a hash of the bytes just before that offset.
const LENGTH_BITS: u32 = 48;
const HASHED_BYTES: u64 = 4096;

/// About five seconds.
const LOCK_TRIES: usize = 7;

const PUT_IT_BACK: &str = "put it back as it was, or start afresh with another output";

/// Checks that a run may write the file, changing nothing.
pub(super) fn check(path: &Path, cx: &SinkContext) -> io::Result<()> {
    match disk::if_found(File::options().write(true).open(path))? {
        Some(_) if disk::must_be_empty(cx) && !holds_no_line(path)? => {
            Err(disk::holds_data("the file already holds data"))
        }
        _ => Ok(()),
    }
}

/// A run that died before its first checkpoint may have left an empty archive.
fn holds_no_line(path: &Path) -> io::Result<bool> {
    let mut blocks = Blocks::for_name(path);
    let empty = blocks.empty()?.bytes;
    Ok(fs::metadata(path)?.len() <= empty.len() as u64 && empty.starts_with(&fs::read(path)?))
}

/// Makes the file's folder and, for a fresh run, an empty file.
pub(super) fn claim(path: &Path, cx: &SinkContext) -> io::Result<()> {
    check(path, cx)?;
    disk::make_folder(disk::parent(path))?;
    if !cx.resumed {
        disk::check_owner(cx)?;
        // Emptied rather than removed, so that it keeps its permissions and links.
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        // Every run passes through the lock before it writes, so none can take over between the check and the cut.
        let contested = cx.epoch > 0;
        if contested {
            lock(&file)?;
            disk::check_owner(cx)?;
        }
        if cx.overwrite || holds_no_line(path)? {
            file.set_len(0)?;
        }
        if contested {
            file.unlock()?;
        }
        file.sync_all()?;
        disk::sync_folder(disk::parent(path))?;
    }
    Ok(())
}

/// Waits for a while only, as the holder may be frozen.
fn lock(file: &File) -> io::Result<()> {
    let mut backoff = Backoff::default();
    for _ in 0..LOCK_TRIES {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(backoff.next_pause()),
            locked => return Ok(locked?),
        }
    }
    Err(io::Error::other("another process keeps the file locked; end it, or give another output"))
}

pub(super) struct FilePublisher {
    path: PathBuf,
    blocks: Blocks,
}

impl FilePublisher {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), blocks: Blocks::for_name(path) }
    }
}

impl Publish for FilePublisher {
    fn publish(&mut self, commit: &Commit<'_>) -> io::Result<u64> {
        // Opened for each commit, so that output never goes on into a file that has lost its name.
        let mut tail = Tail::open(&self.path, commit.cursor, self.blocks.compression)?;
        if commit.output.is_empty() && tail.offset == 0 {
            tail.write(self.blocks.empty()?)?;
        }
        self.blocks.each(commit.output, 0..commit.output.len(), commit.first == 0, |block| tail.write(block))?;
        tail.finish()
    }
}

/// The file from a checkpoint's offset on, which holds none, some or all of that checkpoint's commit.
struct Tail {
    file: File,
    compression: Option<Compression>,
    /// The file's length when it was opened.
    found: u64,
    offset: u64,
}

impl Tail {
    fn open(path: &Path, cursor: u64, compression: Option<Compression>) -> io::Result<Self> {
        let file = disk::if_found(File::options().read(true).write(true).open(path))?
            .ok_or_else(|| io::Error::other(format!("the file that the job was writing is gone; {PUT_IT_BACK}")))?;
        let (found, offset) = (file.metadata()?.len(), cursor % (1 << LENGTH_BITS));
        if found < offset {
            return Err(io::Error::other(format!(
                "the file was cut short or replaced: it has {found} bytes, but {offset} were published; {PUT_IT_BACK}"
            )));
        }
        let tail = Self { file, compression, found, offset };
        if tail.cursor()? == cursor { Ok(tail) } else { Err(replaced()) }
    }

    fn write(&mut self, block: Block<'_>) -> io::Result<()> {
        let present = self.read(self.offset, self.found.saturating_sub(self.offset).min(block.bytes.len() as u64))?;
        // A power cut can leave zeros in place of bytes that were never synced.
        if present.iter().zip(block.bytes).all(|(old, new)| old == new || *old == 0) {
            self.file.seek(SeekFrom::Start(self.offset))?;
            self.file.write_all(block.bytes)?;
            self.offset += block.bytes.len() as u64;
        } else {
            self.offset = self.end_of_member_with(block.text)?.ok_or_else(replaced)?;
        }
        Ok(())
    }

    /// Syncs the commit, and returns the next one's cursor.
    fn finish(self) -> io::Result<u64> {
        let Self { found, offset, .. } = self;
        if found > offset {
            return Err(io::Error::other(format!(
                "the file has {found} bytes, but the checkpoint knows of only {offset}, so something else has written \
                 to it or the checkpoint is not the newest; {PUT_IT_BACK}"
            )));
        }
        self.file.sync_data()?;
        self.cursor()
    }

    /// Recognises a block that another version of the compressor, or another processor, packed into other bytes.
    fn end_of_member_with(&self, text: &[u8]) -> io::Result<Option<u64>> {
        let Some(compression) = self.compression else { return Ok(None) };
        let mut input = BufReader::new(&self.file);
        input.seek(SeekFrom::Start(self.offset))?;
        let mut unpacked = Vec::new();
        let read = archive::unpack(compression, &mut input)?.take(text.len() as u64 + 1).read_to_end(&mut unpacked);
        (read.is_ok() && unpacked == text).then(|| input.stream_position()).transpose()
    }

    fn cursor(&self) -> io::Result<u64> {
        let length = self.offset.min(HASHED_BYTES);
        let hash = if length == 0 { 0 } else { xxh3_64(&self.read(self.offset - length, length)?) };
        Ok(hash << LENGTH_BITS | self.offset)
    }

    fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (&self.file, vec![0; length as usize]);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

fn replaced() -> io::Error {
    io::Error::other(format!("the file was replaced or edited: it does not hold what was published; {PUT_IT_BACK}"))
}
