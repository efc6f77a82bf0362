//! The scratch folder.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use sluiceway_connector::{Error, Result};
use tempfile::TempDir;

use super::Ledger;
use crate::Settings;

const PREFIX: &str = "sluiceway-scratch-";

/// What a table needs in order to spill.
pub(crate) struct Disk {
    pub(crate) ledger: Rc<Ledger>,
    pub(crate) scratch: Scratch,
    /// Those that this worker owns.
    pub(crate) hashes: RangeInclusive<u64>,
    pub(crate) has_checkpoints: bool,
    /// What an item of the table takes in memory, on average.
    pub(crate) item_bytes: usize,
}

/// Where one step's files go.
#[derive(Clone)]
pub(crate) struct Scratch {
    pub(crate) root: Arc<Path>,
    pub(super) step: Arc<str>,
}

impl Scratch {
    pub(crate) fn new(settings: &Settings, step: &str) -> Self {
        Self { root: root(settings).into(), step: step.into() }
    }

    #[cold]
    pub(super) fn failed(&self, cause: impl Display) -> Error {
        let (root, step) = (self.root.display(), &self.step);
        Error::lasting(format_args!(
            "cannot keep the state of `{step}` in the scratch folder {root}: {cause}; make room there, or give another \
             --scratch or more --memory"
        ))
    }

    #[cold]
    pub(crate) fn unreadable(&self, cause: impl Display) -> Error {
        Error::lasting(format_args!("the state of `{}` does not read back as it was written: {cause}", self.step))
    }

    #[cold]
    pub(crate) fn unwritable(&self, cause: impl Display) -> Error {
        Error::lasting(format_args!("the state of `{}` cannot be saved: {cause}", self.step))
    }
}

fn root(settings: &Settings) -> PathBuf {
    // `/tmp` is often in memory.
    let on_disk = Path::new("/var/tmp");
    match &settings.scratch {
        Some(folder) => folder.clone(),
        None if std::env::var_os("TMPDIR").is_none() && on_disk.is_dir() => on_disk.to_owned(),
        None => std::env::temp_dir(),
    }
}

/// A folder that is removed when it is dropped. Its lock tells other processes that it is in use.
pub(super) struct Folder {
    folder: TempDir,
    _lock: File,
}

impl Folder {
    pub(super) fn new(root: &Path) -> io::Result<Self> {
        loop {
            let private = Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(root)?;
            // Until it is locked, a job that is starting may take it for abandoned.
            match File::open(folder.path()).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) if folder.path().exists() => return Ok(Self { folder, _lock: lock }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Removes what crashed jobs have left. A folder that the user named must work now, and not only when memory is full.
pub(crate) fn prepare_scratch(settings: &Settings) -> Result<()> {
    let root = root(settings);
    if settings.scratch.is_some() {
        let usable = fs::create_dir_all(&root).and_then(|()| tempfile::tempfile_in(&root));
        usable.map_err(|cause| Error::lasting(format_args!("cannot use {} for --scratch: {cause}", root.display())))?;
    }
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            // Another user's is theirs to remove.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}
