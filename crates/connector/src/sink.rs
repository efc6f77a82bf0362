use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Encoder, Error, Output, Result};

/// Where records go: an [`Encoder`], which runs on the workers, and a [`Destination`] for its bytes.
///
/// A record that the destination could never take, being too large or unfit for a column, must fail in the encoder.
/// It is then a bad record, and never reaches a checkpoint that could not be published.
pub trait Sink<T>: Encoder<T> + Destination {}

impl<T, S: Encoder<T> + Destination> Sink<T> for S {}

/// The half of a [`Sink`] that knows only bytes. It holds settings, and is opened again after each passing fault.
///
/// Its methods, and those of what it opens, may block, and are never called from an async runtime. They should give
/// up within seconds with a passing error, so that the engine can say what it waits for, or stop.
pub trait Destination: Send + Sync + 'static {
    /// Names the destination in messages, without secrets.
    fn name(&self) -> String;

    /// What a checkpoint's progress refers to, such as a table without its server's address. A checkpoint taken with
    /// another identity is refused.
    fn identity(&self) -> String {
        self.name()
    }

    /// The local file or folder that it writes, so that it is never also an input.
    fn path(&self) -> Option<PathBuf> {
        None
    }

    /// Whether it is a terminal, where the job's status line must make way for it.
    fn is_terminal(&self) -> bool {
        false
    }

    /// Checks the destination, changing none of its data, and learns what the encoder needs. It is called once, before
    /// anything is encoded or opened, and any error ends the job.
    fn prepare(&self, cx: &SinkContext) -> Result<Support>;

    /// Opens it for output that shows at once.
    fn writer(&self, cx: &SinkContext) -> Result<Box<dyn Writer>>;

    /// Opens it for output that shows at checkpoints, shutting out older runs where the service needs that.
    fn publisher(&self, _cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        Err(Error::lasting(format_args!("{} cannot publish from checkpoints", self.name())))
    }
}

/// The most that a destination can promise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Support {
    /// Its [`Publisher`] delivers each record once.
    ExactlyOnce,
    /// Its [`Publisher`] may repeat records after a crash, but repeats them exactly. The text says why.
    IdenticalRepeats(String),
    /// It has only a [`Writer`]. The text says why.
    AtLeastOnce(String),
}

/// What a [`Destination`] is opened with.
#[derive(Clone)]
pub struct SinkContext {
    /// Names this sink's output, the same after every restart and different for every fresh run: at most 64 ASCII
    /// letters, digits and hyphens. Store progress under it.
    pub slot: String,
    /// Rises with each start from the same checkpoints.
    pub epoch: u64,
    /// Whether the destination may hold earlier output of this slot, which must be kept.
    pub resumed: bool,
    /// Whether a fresh run may replace what the destination holds.
    pub overwrite: bool,
    /// Fails once a newer run has taken over. Ask before and after a step that would shut that run out.
    pub still_owner: Arc<dyn Fn() -> Result<()> + Send + Sync>,
}

impl SinkContext {
    /// The context of a first run that nothing can take over from.
    pub fn fresh(slot: impl Into<String>) -> Self {
        Self { slot: slot.into(), epoch: 0, resumed: false, overwrite: false, still_owner: Arc::new(|| Ok(())) }
    }
}

impl fmt::Debug for SinkContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SinkContext").field("slot", &self.slot).field("epoch", &self.epoch).finish_non_exhaustive()
    }
}

/// Output that shows at once, and is delivered at least once.
///
/// After an error it is dropped. If the error is passing, the job starts again from its last checkpoint.
pub trait Writer: Send {
    /// Sends the records without waiting for more. It need not wait for confirmation, but must block rather than
    /// buffer without bound.
    fn write(&mut self, output: &Output) -> Result<()>;

    /// Returns once everything written is safe. It is called before each checkpoint, and when the job ends.
    fn flush(&mut self) -> Result<()>;
}

/// Output that shows once a checkpoint holds it.
///
/// After a passing error it is dropped, and a new one is given the same commit.
pub trait Publisher: Send {
    /// Makes sure that the destination holds these records, each once, and returns the next commit's `cursor`.
    ///
    /// The same commit may come again, from this process or another, whether none, some or all of it arrived. Every
    /// checkpoint brings one, so an empty commit should be cheap; the first after opening must check the destination.
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64>;
}

/// The output of one checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct Commit<'a> {
    /// How many records the slot published before these. It is also the number of the first of them.
    pub first: u64,
    /// What the previous commit returned, or 0: for a publisher's own use, such as the length of a file.
    pub cursor: u64,
    /// The records.
    pub output: &'a Output,
}

impl Commit<'_> {
    /// The slot's count once this commit is published.
    pub fn end(&self) -> u64 {
        self.first + self.output.len() as u64
    }

    /// How many of the records to skip, given the count that the destination has stored for the slot.
    ///
    /// A count that has vanished is fine only when no record depends on it; the publisher should then store it again.
    pub fn already_published(&self, stored: Option<u64>) -> Result<usize> {
        let (first, end) = (self.first, self.end());
        match stored {
            Some(count) if (first..=end).contains(&count) => Ok((count - first) as usize),
            None if first == 0 || first == end => Ok(0),
            Some(count) if count > end => Err(Error::lasting(format_args!(
                "it holds {count} records of this job, but the checkpoint knows of only {end}, so going on would \
                 write some twice; resume from the newest checkpoint, or start afresh with another output"
            ))),
            Some(count) => Err(Error::lasting(format_args!(
                "it holds {count} records of this job, but {first} were published, so some have been lost there; \
                 start afresh with another output"
            ))),
            None => Err(Error::lasting(format_args!(
                "it no longer says how many records of this job it holds, so records {first} to {end} may or may \
                 not have arrived; start afresh with another output"
            ))),
        }
    }
}
