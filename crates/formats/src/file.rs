use std::sync::Arc;

use sluiceway_connector::{Cause, Decoded};

use crate::text;

/// How a file holds records.
///
/// A file is read in two steps. One quick pass cuts it into [`Block`]s of whole records, as its [`Framing`] directs.
/// The workers then decode the blocks side by side. If your records are lines, [`ByLine`](crate::ByLine) does both.
pub trait FileFormat<T>: Send + Sync + 'static {
    /// Works out how to read a file from its first bytes, or returns `None` to see more of them.
    ///
    /// When `last` is set there is no more to see. More bytes must never change an answer, because a resumed job asks
    /// again. An error ends the job.
    fn layout(&self, head: &[u8], last: bool) -> Result<Option<Layout<T>>, Cause>;

    /// Whether its files are text. Text arrives as UTF-8 with no byte-order mark, its records are numbered by line,
    /// and reading goes on at the next line after a record that is too large.
    fn is_text(&self) -> bool {
        true
    }
}

/// What the start of a file says about the rest.
pub struct Layout<T> {
    /// What comes before the first record, such as a header.
    pub preamble: Extent,
    /// Reads what follows.
    pub decoder: Arc<dyn BlockDecoder<T>>,
}

impl<T> Layout<T> {
    /// The layout of a file that holds nothing but records.
    pub fn new(decoder: impl BlockDecoder<T>) -> Self {
        Self { preamble: Extent::default(), decoder: Arc::new(decoder) }
    }
}

/// The size of a stretch of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// Its bytes.
    pub bytes: usize,
    /// Its lines, or its records if it is not text.
    pub count: u64,
}

/// Whole records from a file. Only the last block of a file can end in one that is unfinished.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    /// The records, with whatever separates them.
    pub bytes: &'a [u8],
    /// The number of its first line, or record if it is not text. Files start at 1.
    pub first: u64,
    /// How many of those it holds.
    pub count: u64,
}

impl<'a> Block<'a> {
    /// Its lines, numbered, without their line ends.
    #[inline]
    pub fn lines(self) -> impl Iterator<Item = (u64, &'a [u8])> {
        (self.first..).zip(text::lines(self.bytes).map(|line| &self.bytes[line]))
    }

    pub(crate) fn reserve<T>(self, out: &mut Decoded<T>) {
        out.records.reserve(self.count as usize);
        out.indexes.reserve(self.count as usize);
    }
}

/// Where records end. Unless told otherwise, each is a line.
pub trait Framing: Send + Sync + 'static {
    /// The whole records at the start of `bytes`, which may be none. One worker at a time runs this, so keep it quick.
    fn cut(&self, bytes: &[u8]) -> Extent {
        text::whole_lines(bytes)
    }

    /// Visits each record's number and bytes.
    fn originals(&self, block: Block<'_>, visit: &mut dyn FnMut(u64, &[u8])) {
        block.lines().for_each(|(number, line)| visit(number, line));
    }

    /// The likely reason why a record that starts like this is too large.
    fn why_too_large(&self, _start: &[u8]) -> Option<&'static str> {
        None
    }
}

/// Turns the blocks of one file into records.
pub trait BlockDecoder<T>: Framing {
    /// Adds each record to `out`, good or bad. The verdict on a record must not depend on where the block was cut.
    fn decode(&self, block: Block<'_>, out: &mut Decoded<T>);
}
