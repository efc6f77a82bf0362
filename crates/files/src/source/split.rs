//! One file, from its first byte or a saved place to its end.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Waker;

use serde::{Deserialize, Serialize};
use sluiceway_connector::{Chunk, Read};
use sluiceway_formats::{BlockDecoder, FileFormat};

use super::buffer::Pool;
use super::chunk::FileChunk;
use super::container::Container;
use super::cutter::{Cutter, Mark, Step};
use super::handle::{Fingerprint, Handle, OpenFiles, PUT_IT_BACK, Seen};
use super::stream::{self, Stream};

/// What the splits of a reader have in common.
pub(super) struct Shared {
    pub(super) follow: bool,
    pub(super) waker: Waker,
    pub(super) pool: Pool,
    pub(super) open_files: OpenFiles,
}

/// What a checkpoint keeps about a file.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    file: Fingerprint,
    /// Where the first record that has not been handed out starts, if any has been.
    mark: Option<Mark>,
    /// Whether it was read to its end, as far as that was known. It may then be removed.
    finished: bool,
    /// Whether it was being followed, so that the end that it was read to may not be its last.
    followed: bool,
}

impl Progress {
    pub(super) fn has_begun(&self) -> bool {
        self.mark.is_some() || self.finished
    }
}

pub(super) enum AnyFormat<T> {
    Stream(Arc<dyn FileFormat<T>>),
    Container(Container<T>),
}

pub(super) struct FileSplit<T> {
    path: PathBuf,
    format: AnyFormat<T>,
    seen: Seen,
    mark: Option<Mark>,
    finished: bool,
    followed: bool,
    /// The last line that the log has named for holding up the rest.
    warned_of: Option<u64>,
    /// There is none before the first read or after the last.
    cutter: Option<Cutter>,
    /// There is none until the format has seen enough of the file.
    decoder: Option<Arc<dyn BlockDecoder<T>>>,
}

impl<T: 'static> FileSplit<T> {
    pub(super) fn new(path: PathBuf, format: AnyFormat<T>, progress: Progress) -> Self {
        let Progress { file, mark, finished, followed } = progress;
        let seen = Seen::default();
        *seen.get() = file;
        Self { path, format, seen, mark, finished, followed, warned_of: None, cutter: None, decoder: None }
    }

    pub(super) fn progress(&self) -> Progress {
        Progress { file: *self.seen.get(), mark: self.mark, finished: self.finished, followed: self.followed }
    }

    pub(super) fn unit(&self) -> &'static str {
        if matches!(&self.format, AnyFormat::Stream(format) if format.is_text()) { "line" } else { "record" }
    }

    pub(super) fn bytes_left(&self) -> u64 {
        let (size, taken) = (self.seen.get().size, self.mark.map_or(0, |mark| mark.count));
        match &self.format {
            _ if self.finished => 0,
            AnyFormat::Stream(_) => size.saturating_sub(self.seen.offset()),
            AnyFormat::Container(Container { records, .. }) => {
                records.map_or(size, |records| (size as f64 * (1.0 - taken as f64 / records as f64)) as u64)
            }
        }
    }

    /// Checks that the file can be read and is the one seen before, and finds any saved place in it.
    pub(super) fn check(&mut self, shared: &Shared) -> io::Result<()> {
        let before = self.seen.get().size;
        let was_followed = std::mem::replace(&mut self.followed, shared.follow);
        let opened = self.seen.get().open(&self.path);
        if let Err(error) = opened {
            return self.excuse(error);
        }
        if self.finished && self.seen.get().size > before {
            if shared.follow || was_followed {
                self.finished = false;
            } else {
                let path = self.path.display();
                tracing::warn!("{path} has grown since the job finished it, and what was added will not be read");
            }
        }
        if self.mark.is_some() && (shared.follow || !self.finished) {
            self.start(shared)?;
        }
        Ok(())
    }

    /// Reads from `stream` rather than from the path.
    pub(super) fn attach(&mut self, stream: impl Stream + 'static, pool: &Pool) -> io::Result<()> {
        let AnyFormat::Stream(format) = &self.format else {
            return Err(io::Error::other("this format is read from the file's end, so it cannot come through a pipe"));
        };
        self.cutter = Some(Cutter::new(stream::unpacked(stream, &self.path)?, format.is_text(), pool));
        Ok(())
    }

    pub(super) fn read(&mut self, bytes: usize, shared: &Shared) -> io::Result<Read<T>> {
        if self.finished && !shared.follow {
            return Ok(Read::End);
        }
        self.step(bytes, shared).or_else(|error| self.excuse(error).map(|()| Read::CaughtUp))
    }

    fn step(&mut self, bytes: usize, shared: &Shared) -> io::Result<Read<T>> {
        if let AnyFormat::Container(container) = &mut self.format {
            let mut mark = self.mark.unwrap_or_default();
            let next = container.next((&self.path, &self.seen), &mut mark.count, bytes, &shared.open_files);
            self.mark = (mark.count > 0).then_some(mark);
            return self.take_in(next, shared);
        }
        self.start(shared)?;
        let Some(cutter) = &mut self.cutter else { return Ok(Read::End) };
        let step = match &self.decoder {
            Some(decoder) => cutter.next(&**decoder, bytes)?,
            None => Step::Waiting,
        };
        self.finished = false;
        Ok(match (step, &self.decoder) {
            (Step::Piece(piece), Some(decoder)) => {
                self.mark = Some(cutter.mark());
                Read::Chunk(Arc::new(FileChunk { piece, decoder: decoder.clone() }))
            }
            (Step::End, _) => {
                (self.finished, self.cutter, self.decoder) = (true, None, None);
                Read::End
            }
            (Step::Again, _) => {
                self.mark = Some(cutter.mark());
                shared.waker.wake_by_ref();
                Read::Behind
            }
            _ => {
                if let Some(line) = cutter.open_quote().filter(|&line| self.warned_of.replace(line) != Some(line)) {
                    let path = self.path.display();
                    tracing::warn!("{path}, line {line}: a quote is still open, so this row and all after it wait");
                }
                self.finished = shared.follow && cutter.is_drained();
                Read::CaughtUp
            }
        })
    }

    /// In a folder that is followed, a container that cannot be opened may still be being written.
    fn take_in(&mut self, next: io::Result<Option<Arc<dyn Chunk<T>>>>, shared: &Shared) -> io::Result<Read<T>> {
        match next {
            Ok(Some(chunk)) => Ok(Read::Chunk(chunk)),
            Ok(None) => {
                (self.finished, self.followed) = (true, false);
                Ok(Read::End)
            }
            Err(error) if shared.follow && self.mark.is_none() && error.kind() == ErrorKind::Other => {
                if self.warned_of.replace(0).is_none() {
                    tracing::warn!("{}: {error}; waiting for the file to become whole", self.path.display());
                }
                Ok(Read::CaughtUp)
            }
            Err(error) => Err(error),
        }
    }

    /// Reads the head of the file, if enough of it is there. A resumed job does so again, to learn of any header.
    fn start(&mut self, shared: &Shared) -> io::Result<()> {
        let AnyFormat::Stream(format) = &self.format else { return Ok(()) };
        let format = Arc::clone(format);
        if self.cutter.is_none() {
            let handle = Handle::new(self.path.clone(), self.seen.clone(), shared.follow, &shared.open_files);
            self.attach(handle, &shared.pool)?;
        }
        let (Some(cutter), decoder @ None) = (&mut self.cutter, &mut self.decoder) else { return Ok(()) };
        let found = cutter.pass_preamble(&mut |head, last| {
            Ok(format.layout(head, last)?.map(|layout| {
                *decoder = Some(layout.decoder);
                layout.preamble
            }))
        })?;
        self.mark.filter(|_| found).map_or(Ok(()), |mark| cutter.resume(mark))
    }

    /// Forgives the removal of a file that was finished.
    fn excuse(&self, error: io::Error) -> io::Result<()> {
        match error.kind() {
            ErrorKind::NotFound if self.finished => Ok(()),
            ErrorKind::NotFound => {
                Err(io::Error::other(format!("the file was removed before the job finished it; {PUT_IT_BACK}")))
            }
            _ => Err(error),
        }
    }
}
