//! The one sequential pass over a file, which cuts it into pieces of whole records.

use std::io::{self, ErrorKind};
use std::mem;

use serde::{Deserialize, Serialize};
use sluiceway_connector::{Cause, MAX_RECORD_BYTES};
use sluiceway_formats::{Extent, Framing, text};
use xxhash_rust::xxh3::xxh3_64;

use super::buffer::{Buffer, Pool};
use super::handle::replaced;
use super::stream::{Stream, Utf16};

/// The most that a format is shown at once: the largest record and its line end.
const MAX_WINDOW: usize = MAX_RECORD_BYTES + 1;
const FIRST_WINDOW: usize = 4 << 10;
const SKIP_WINDOW: usize = 256 << 10;

/// How much of a record that is too large is kept for the rejects.
const KEPT_OF_TOO_LARGE: usize = 64 << 10;

/// How many bytes before a mark must be unchanged for it to be trusted.
const TAIL_BYTES: usize = 256;

/// A place between two records.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    /// Bytes before it, as they are after unpacking.
    offset: u64,
    /// Lines before it, or records if the file is not text.
    pub(super) count: u64,
    tail_size: usize,
    tail: u64,
    /// Whether it is instead inside a line that was refused for its size.
    skipping: bool,
}

/// Whole records, or the start of one that is too large.
pub(super) struct Piece {
    pub(super) buffer: Buffer,
    pub(super) first: u64,
    pub(super) count: u64,
    pub(super) too_large: bool,
}

pub(super) enum Step {
    Piece(Piece),
    /// It made progress, but has nothing to show yet.
    Again,
    Waiting,
    End,
}

/// Why reading stopped.
#[derive(Clone, Copy, PartialEq)]
enum Fill {
    Full,
    Waiting,
    Ended,
}

/// Finds what precedes the records, given the head of a file and whether that is all there is to see.
pub(super) type FindPreamble<'a> = dyn FnMut(&[u8], bool) -> Result<Option<Extent>, Cause> + 'a;

pub(super) struct Cutter {
    stream: Box<dyn Stream>,
    pending: Buffer,
    mark: Mark,
    is_text: bool,
    encoding_known: bool,
    ended: bool,
}

impl Cutter {
    pub(super) fn new(stream: Box<dyn Stream>, is_text: bool, pool: &Pool) -> Self {
        Self { stream, pending: pool.empty(), mark: Mark::default(), is_text, encoding_known: !is_text, ended: false }
    }

    pub(super) fn mark(&self) -> Mark {
        self.mark
    }

    /// Whether all that has been read has been handed out.
    pub(super) fn is_drained(&self) -> bool {
        self.pending.bytes().is_empty()
    }

    /// The line of the next record, if it has not ended though its line has, with a quote open.
    pub(super) fn open_quote(&self) -> Option<u64> {
        let pending = self.pending.bytes();
        let line = &pending[..text::line_end(pending).filter(|_| self.is_text)?.start];
        (memchr::memchr_iter(b'"', line).count() % 2 == 1).then_some(self.mark.count + 1)
    }

    /// Moves to the first record, or returns `false` if too little has arrived to know where that is.
    pub(super) fn pass_preamble(&mut self, find: &mut FindPreamble<'_>) -> io::Result<bool> {
        if !self.encoding_known && !self.pass_byte_order_mark()? {
            return Ok(false);
        }
        let mut window = FIRST_WINDOW;
        loop {
            let fill = self.fill(window)?;
            let last = fill == Fill::Ended || (fill == Fill::Full && window == MAX_WINDOW);
            match find(self.window(window), last).map_err(io::Error::other)? {
                Some(preamble) => {
                    self.discard(preamble);
                    return Ok(true);
                }
                None if last => return Err(io::Error::other("the format could make no sense of how it starts")),
                None if fill == Fill::Waiting => return Ok(false),
                None => window = MAX_WINDOW.min(window * 2),
            }
        }
    }

    fn pass_byte_order_mark(&mut self) -> io::Result<bool> {
        let fill = self.fill(FIRST_WINDOW)?;
        let unit = match self.pending.bytes() {
            [] | [0xEF | 0xFE | 0xFF] | [0xEF, 0xBB] if fill == Fill::Waiting => return Ok(false),
            [0xFF, 0xFE, ..] => Some(u16::from_le_bytes as fn(_) -> _),
            [0xFE, 0xFF, ..] => Some(u16::from_be_bytes as fn(_) -> _),
            [0xEF, 0xBB, 0xBF, ..] => {
                self.discard(Extent { bytes: 3, count: 0 });
                None
            }
            _ => None,
        };
        if let Some(unit) = unit {
            let raw = mem::replace(&mut self.stream, Box::new(io::empty()));
            self.stream = Box::new(Utf16::new(&self.pending.bytes()[2..], raw, unit));
            self.pending.discard(self.pending.bytes().len());
            self.ended = false;
        }
        self.encoding_known = true;
        Ok(true)
    }

    /// Moves on to a mark from an earlier run, and checks that what comes just before it is unchanged.
    pub(super) fn resume(&mut self, mark: Mark) -> io::Result<()> {
        let tail_start = mark.offset.checked_sub(mark.tail_size as u64 + self.mark.offset).ok_or_else(replaced)?;
        let in_hand = tail_start.min(self.pending.bytes().len() as u64);
        self.pending.discard(in_hand as usize);
        if tail_start > in_hand {
            self.stream.pass_over(tail_start - in_hand)?;
        }
        self.fill(mark.tail_size)?;
        if xxh3_64(self.window(mark.tail_size)) != mark.tail {
            return Err(replaced());
        }
        self.pending.discard(mark.tail_size);
        self.mark = mark;
        Ok(())
    }

    /// The next records: up to `bytes` of them, or more if one is larger.
    pub(super) fn next(&mut self, framing: &dyn Framing, bytes: usize) -> io::Result<Step> {
        let step = if self.mark.skipping { self.skip_line() } else { self.cut(framing, bytes) };
        self.pending.shrink();
        step
    }

    fn cut(&mut self, framing: &dyn Framing, bytes: usize) -> io::Result<Step> {
        let mut window = bytes.clamp(1, MAX_WINDOW);
        loop {
            let fill = self.fill(window)?;
            let seen = self.window(window);
            let whole = framing.cut(seen);
            return Ok(match fill {
                _ if whole.bytes > 0 => self.take(whole),
                Fill::Waiting => Step::Waiting,
                Fill::Ended if seen.is_empty() => Step::End,
                Fill::Ended if self.is_text => {
                    self.take(Extent { bytes: seen.len(), count: text::extent(seen).count + 1 })
                }
                Fill::Ended => self.take(Extent { bytes: seen.len(), count: 1 }),
                Fill::Full if window == MAX_WINDOW => self.refuse()?,
                Fill::Full => {
                    window = MAX_WINDOW.min(window * 2);
                    continue;
                }
            });
        }
    }

    /// Reports a record that is too large at once, as its line may never end.
    fn refuse(&mut self) -> io::Result<Step> {
        let first = self.mark.count + 1;
        if !self.is_text {
            return Err(io::Error::other(format!("record {first} is larger than {} MiB", MAX_RECORD_BYTES >> 20)));
        }
        let start = self.window(KEPT_OF_TOO_LARGE);
        let line_end = text::line_end(start);
        let extent = match line_end {
            Some(ref end) => Extent { bytes: end.end, count: 1 },
            None => Extent { bytes: start.len() - usize::from(start.ends_with(b"\r")), count: 0 },
        };
        self.advance(extent);
        self.mark.skipping = line_end.is_none();
        Ok(Step::Piece(Piece { buffer: self.pending.take(extent.bytes), first, count: 1, too_large: true }))
    }

    fn skip_line(&mut self) -> io::Result<Step> {
        let fill = self.fill(SKIP_WINDOW)?;
        let seen = self.pending.bytes();
        if let Some(end) = text::line_end(seen) {
            self.discard(Extent { bytes: end.end, count: 1 });
            self.mark.skipping = false;
            return Ok(Step::Again);
        }
        self.discard(Extent { bytes: seen.len() - usize::from(seen.ends_with(b"\r")), count: 0 });
        Ok(match fill {
            Fill::Full => Step::Again,
            Fill::Waiting => Step::Waiting,
            Fill::Ended => Step::End,
        })
    }

    /// Reads until `target` bytes are pending.
    fn fill(&mut self, target: usize) -> io::Result<Fill> {
        while self.pending.bytes().len() < target {
            if self.ended {
                return Ok(Fill::Ended);
            }
            match self.pending.read_from(&mut self.stream, target) {
                Ok(size) => self.ended = size == 0,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Fill::Waiting),
                Err(error) => return Err(error),
            }
        }
        Ok(Fill::Full)
    }

    fn window(&self, size: usize) -> &[u8] {
        let pending = self.pending.bytes();
        &pending[..size.min(pending.len())]
    }

    fn take(&mut self, extent: Extent) -> Step {
        let first = self.mark.count + 1;
        self.advance(extent);
        Step::Piece(Piece { buffer: self.pending.take(extent.bytes), first, count: extent.count, too_large: false })
    }

    fn discard(&mut self, extent: Extent) {
        self.advance(extent);
        self.pending.discard(extent.bytes);
    }

    /// Moves the mark past the first of the pending bytes.
    fn advance(&mut self, extent: Extent) {
        if extent.bytes > 0 {
            let tail = &self.pending.bytes()[extent.bytes.saturating_sub(TAIL_BYTES)..extent.bytes];
            (self.mark.tail_size, self.mark.tail) = (tail.len(), xxh3_64(tail));
            self.mark.offset += extent.bytes as u64;
            self.mark.count += extent.count;
        }
    }
}
