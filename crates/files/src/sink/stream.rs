//! Standard output, a device or a named pipe.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sluiceway_connector::Output;

use super::blocks::Blocks;
use super::target::Append;

/// It is opened once and shared by every writer, so that a restart neither ends a pipe nor repeats the header.
#[derive(Clone)]
pub(super) struct Stream(Arc<Mutex<State>>);

struct State {
    /// `None` for standard output.
    path: Option<PathBuf>,
    device: Option<File>,
    blocks: Blocks,
    untouched: bool,
}

impl Stream {
    pub(super) fn new(path: Option<PathBuf>) -> Self {
        let blocks = Blocks::for_name(&path.clone().unwrap_or_default());
        Self(Arc::new(Mutex::new(State { path, device: None, blocks, untouched: true })))
    }

    /// For a named pipe, this waits until it has a reader.
    pub(super) fn open(&self) -> io::Result<Self> {
        let mut state = self.lock();
        if let (Some(path), None) = (&state.path, &state.device) {
            state.device = Some(File::options().write(true).open(path)?);
        }
        Ok(self.clone())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Append for Stream {
    fn append(&mut self, output: &Output) -> io::Result<()> {
        let State { device, blocks, untouched, .. } = &mut *self.lock();
        let out: &mut dyn Write = match device {
            Some(device) => device,
            None => &mut io::stdout().lock(),
        };
        blocks.each(output, 0..output.len(), std::mem::take(untouched), |block| out.write_all(block.bytes))?;
        out.flush()
    }

    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }
}
