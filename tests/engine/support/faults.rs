use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use sluiceway::connector::{Read, Reader, Source, SourceContext, SourceInfo, Split};
use sluiceway::{Error, Result};

/// Counts calls, and fails the chosen ones with a passing fault. Clones share the count.
#[derive(Clone, Default)]
pub(crate) struct Fuse {
    calls: Arc<AtomicUsize>,
    failing: Vec<usize>,
}

impl Fuse {
    pub(crate) fn at(failing: impl Into<Vec<usize>>) -> Self {
        Self { failing: failing.into(), ..Self::default() }
    }

    pub(crate) fn pass(&self) -> Result<()> {
        if self.failing.contains(&self.calls.fetch_add(1, SeqCst)) { Err(Error::passing("it is away")) } else { Ok(()) }
    }
}

/// A source whose reads and acknowledgements go through a fuse. It asks for checkpoints all the time.
pub(crate) struct Flaky<S>(pub(crate) S, pub(crate) Fuse);

impl<T: 'static, S: Source<T>> Source<T> for Flaky<S> {
    fn info(&self) -> SourceInfo {
        self.0.info()
    }

    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<T>>> {
        Ok(Box::new(Flaky(self.0.open(cx)?, self.1.clone())))
    }
}

impl<T> Reader<T> for Flaky<Box<dyn Reader<T>>> {
    fn splits(&mut self) -> Result<&[Split]> {
        self.0.splits()
    }

    fn read(&mut self, split: usize, bytes: usize) -> Result<Read<T>> {
        self.1.pass().and_then(|()| self.0.read(split, bytes))
    }

    fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>> {
        self.0.position(checkpoint)
    }

    fn checkpoint_completed(&mut self, checkpoint: u64) -> Result<()> {
        // A fault at the first would come before the job has run, and end it.
        if checkpoint > 1 { self.1.pass() } else { Ok(()) }
    }

    fn wants_checkpoint(&self) -> bool {
        true
    }
}
