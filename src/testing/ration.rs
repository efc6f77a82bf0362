//! Puts checkpoints and crashes at chosen points of the input, so that they depend on a seed and not on timing.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;
use sluiceway_connector::{Backlog, Error, Result, Share, Sharing, SourceContext, SourceInfo, Split};

use crate::runtime::graph::Graph;
use crate::runtime::leader::{AnyRead, AnyReader, AnySource};

/// What all the sources of one run of a job may read between them.
#[derive(Clone)]
pub(super) struct Ration(Arc<Mutex<Meter>>);

struct Meter {
    /// In bytes. A checkpoint follows each portion but the last, which ends in a crash.
    portions: VecDeque<usize>,
    /// The checkpoint that follows the portion just used up, once it has started.
    checkpoint: Option<u64>,
    read: usize,
    waker: Waker,
}

impl Ration {
    pub(super) fn new(portions: impl IntoIterator<Item = usize>) -> Self {
        let (portions, waker) = (portions.into_iter().collect(), Waker::noop().clone());
        Self(Arc::new(Mutex::new(Meter { portions, checkpoint: None, read: 0, waker })))
    }

    pub(super) fn impose_on(&self, graph: &mut Graph) -> Result<()> {
        for entry in &mut graph.sources {
            let SourceInfo { name, finite, replayable, .. } = entry.source.info();
            if !finite || !replayable {
                return Err(Error::lasting(format_args!(
                    "{name} must end and be readable again, to be tested with crashes; use files or `Job::iter`"
                )));
            }
            entry.source = Arc::new(Rationed(Arc::clone(&entry.source), self.clone()));
        }
        Ok(())
    }

    pub(super) fn bytes_read(&self) -> usize {
        self.0.lock().read
    }

    pub(super) fn crash() -> Error {
        Error::lasting("the test crashed the job")
    }
}

impl Meter {
    fn awaits_checkpoint(&self) -> bool {
        self.portions.len() > 1 && self.portions[0] == 0
    }
}

/// A source, or its reader.
struct Rationed<S>(S, Ration);

impl AnySource for Rationed<Arc<dyn AnySource>> {
    fn would_read(&self, path: &Path, is_folder: bool) -> bool {
        self.0.would_read(path, is_folder)
    }

    fn info(&self) -> SourceInfo {
        self.0.info()
    }

    fn sharing(&self) -> Sharing {
        Sharing::Alone
    }

    fn open(&self, cx: SourceContext, share: Option<Share>) -> Result<Box<dyn AnyReader>> {
        self.1.0.lock().waker = cx.waker.clone();
        Ok(Box::new(Rationed(self.0.open(cx, share)?, self.1.clone())))
    }
}

impl AnyReader for Rationed<Box<dyn AnyReader>> {
    fn backlog(&self, _: usize) -> Option<Backlog> {
        None
    }

    fn splits(&mut self) -> Result<&[Split]> {
        self.0.splits()
    }

    fn read(&mut self, split: usize, bytes: usize) -> Result<AnyRead> {
        let mut meter = self.1.0.lock();
        if meter.portions[0] == 0 {
            return if meter.awaits_checkpoint() { Ok(AnyRead::Behind) } else { Err(Ration::crash()) };
        }
        let read = self.0.read(split, bytes)?;
        if let AnyRead::Chunk(chunk, _) = &read {
            meter.portions[0] = meter.portions[0].saturating_sub(chunk.size());
            meter.read += chunk.size();
        }
        Ok(read)
    }

    fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>> {
        let mut meter = self.1.0.lock();
        if meter.awaits_checkpoint() {
            meter.checkpoint.get_or_insert(checkpoint);
        }
        self.0.position(checkpoint)
    }

    fn checkpoint_completed(&mut self, checkpoint: u64) -> Result<()> {
        let mut meter = self.1.0.lock();
        if meter.checkpoint.take_if(|awaited| *awaited == checkpoint).is_some() {
            meter.portions.pop_front();
            meter.waker.wake_by_ref();
        }
        self.0.checkpoint_completed(checkpoint)
    }

    fn wants_checkpoint(&self) -> bool {
        let meter = self.1.0.lock();
        (meter.awaits_checkpoint() && meter.checkpoint.is_none()) || self.0.wants_checkpoint()
    }
}
