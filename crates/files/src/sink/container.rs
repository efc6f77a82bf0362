//! Output that need not wait for a checkpoint, in a format whose files are of use only when whole.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sluiceway_connector::Output;
use sluiceway_formats::{ContainerWriter, OpenContainer};

use super::folder::{Draft, Folder};
use super::target::Append;

/// A job with no checkpoints closes no part by them.
const OLDEST_PART: Duration = Duration::from_secs(60);

/// Fills a hidden part, which shows at the next checkpoint, or once it is large or old.
pub(super) struct ContainerAppender {
    folder: Folder,
    format: Arc<dyn ContainerWriter>,
    current: Option<Filling>,
}

struct Filling {
    container: Box<dyn OpenContainer>,
    draft: Draft,
    size: u64,
    since: Instant,
}

impl ContainerAppender {
    pub(super) fn new(folder: Folder, format: Arc<dyn ContainerWriter>) -> Self {
        Self { folder, format, current: None }
    }

    fn start_part(&mut self) -> io::Result<Filling> {
        let part = self.folder.next_part();
        let draft = self.folder.draft(part)?;
        let container = self.format.create(draft.file.try_clone()?).map_err(io::Error::other)?;
        Ok(Filling { container, draft, size: 0, since: Instant::now() })
    }
}

impl Append for ContainerAppender {
    fn append(&mut self, output: &Output) -> io::Result<()> {
        let mut part = self.current.take().map_or_else(|| self.start_part(), Ok)?;
        part.container.add(output, 0..output.len()).map_err(io::Error::other)?;
        part.size += output.size() as u64;
        let is_done = part.size >= self.folder.part_size || part.since.elapsed() >= OLDEST_PART;
        self.current = Some(part);
        if is_done { self.sync() } else { Ok(()) }
    }

    fn sync(&mut self) -> io::Result<()> {
        let Some(Filling { container, draft, .. }) = self.current.take() else { return Ok(()) };
        container.close().map_err(io::Error::other)?;
        self.folder.reveal(draft)
    }
}
