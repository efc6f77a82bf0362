//! Pages that are written once and read whole. Their files have no names, so not even a crash leaves them behind.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_checkpoint::Segment;
use sluiceway_connector::{Result, codec};

use super::Scratch;

/// A file's space is freed with its last page. Files double in size for every few that are open.
const FILE_BYTES: u64 = 32 << 20;

pub(crate) struct Spool {
    scratch: Scratch,
    /// The last is being filled.
    files: Vec<Weak<(File, Scratch)>>,
    filled: u64,
}

pub(crate) struct Page {
    file: Arc<(File, Scratch)>,
    offset: u64,
    len: usize,
}

impl Spool {
    pub(crate) fn new(scratch: Scratch) -> Self {
        Self { scratch, files: Vec::new(), filled: 0 }
    }

    pub(crate) fn put<T: Serialize>(&mut self, items: &[T]) -> Result<Page> {
        self.write(&codec::encode(items).map_err(|cause| self.scratch.unwritable(cause))?)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<Page> {
        let has_room = self.filled < FILE_BYTES << (self.files.len() / 4);
        let file = match self.files.last().and_then(Weak::upgrade) {
            Some(file) if has_room => file,
            _ => {
                let file = tempfile::tempfile_in(&self.scratch.root).map_err(|cause| self.scratch.failed(cause))?;
                let file = Arc::new((file, self.scratch.clone()));
                self.files.retain(|file| file.strong_count() > 0);
                self.files.push(Arc::downgrade(&file));
                self.filled = 0;
                file
            }
        };
        let page = Page { file, offset: self.filled, len: bytes.len() };
        page.file.0.write_all_at(bytes, page.offset).map_err(|cause| self.scratch.failed(cause))?;
        self.filled += bytes.len() as u64;
        Ok(page)
    }

    /// Moves the segment's entries here, until they are needed.
    pub(crate) fn park(&mut self, segment: &mut Segment) -> Result<()> {
        segment.park(&mut |block| self.write(block).map(|page| Box::new(move || page.read()) as _))
    }
}

impl Page {
    /// What was [`put`](Spool::put) there.
    pub(crate) fn items<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        codec::decode(&self.read()?).map_err(|cause| self.file.1.unreadable(cause))
    }

    fn read(&self) -> Result<Vec<u8>> {
        let ((file, scratch), mut bytes) = (&*self.file, vec![0; self.len]);
        file.read_exact_at(&mut bytes, self.offset).map_err(|cause| scratch.failed(cause))?;
        Ok(bytes)
    }
}
