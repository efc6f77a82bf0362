//! Sources and their readers with the record type erased, so that the leader can hold them side by side.

use std::any::Any;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use sluiceway_connector::{
    Backlog, RawChunk, Read, Reader, Result, Share, Sharing, Source, SourceContext, SourceInfo, Split,
};

pub(crate) trait AnySource: Send + Sync {
    fn info(&self) -> SourceInfo;
    fn would_read(&self, path: &Path, is_folder: bool) -> bool;
    fn sharing(&self) -> Sharing;
    fn open(&self, cx: SourceContext, share: Option<Share>) -> Result<Box<dyn AnyReader>>;
}

pub(crate) trait AnyReader: Send {
    fn splits(&mut self) -> Result<&[Split]>;
    fn read(&mut self, split: usize, bytes: usize) -> Result<AnyRead>;
    fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>>;
    fn checkpoint_completed(&mut self, checkpoint: u64) -> Result<()>;
    fn wants_checkpoint(&self) -> bool;
    fn backlog(&self, split: usize) -> Option<Backlog>;
}

pub(crate) enum AnyRead {
    /// The chunk twice: for its bytes, and as an `Arc<dyn Chunk<T>>`.
    Chunk(Arc<dyn RawChunk>, Box<dyn Any + Send + Sync>),
    Behind,
    CaughtUp,
    End,
}

pub(crate) struct Erased<S, T>(pub(crate) S, pub(crate) PhantomData<fn() -> T>);

impl<T: 'static, S: Source<T>> AnySource for Erased<S, T> {
    fn info(&self) -> SourceInfo {
        self.0.info()
    }

    fn would_read(&self, path: &Path, is_folder: bool) -> bool {
        self.0.would_read(path, is_folder)
    }

    fn sharing(&self) -> Sharing {
        self.0.sharing()
    }

    fn open(&self, cx: SourceContext, share: Option<Share>) -> Result<Box<dyn AnyReader>> {
        Ok(Box::new(match share {
            Some(share) => self.0.open_share(cx, share)?,
            None => self.0.open(cx)?,
        }))
    }
}

impl<T: 'static> AnyReader for Box<dyn Reader<T>> {
    fn splits(&mut self) -> Result<&[Split]> {
        Reader::splits(&mut **self)
    }

    fn read(&mut self, split: usize, bytes: usize) -> Result<AnyRead> {
        Ok(match Reader::read(&mut **self, split, bytes)? {
            Read::Chunk(chunk) => AnyRead::Chunk(Arc::clone(&chunk) as _, Box::new(chunk)),
            Read::Behind => AnyRead::Behind,
            Read::CaughtUp => AnyRead::CaughtUp,
            Read::End => AnyRead::End,
        })
    }

    fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>> {
        Reader::position(&mut **self, checkpoint)
    }

    fn checkpoint_completed(&mut self, checkpoint: u64) -> Result<()> {
        Reader::checkpoint_completed(&mut **self, checkpoint)
    }

    fn wants_checkpoint(&self) -> bool {
        Reader::wants_checkpoint(&**self)
    }

    fn backlog(&self, split: usize) -> Option<Backlog> {
        Reader::backlog(&**self, split)
    }
}
