//! Steps that files and folders share.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use sluiceway_connector::SinkContext;

/// Whether whatever the destination holds is another's, and must be left alone.
pub(super) fn must_be_empty(cx: &SinkContext) -> bool {
    !cx.resumed && !cx.overwrite
}

pub(super) fn holds_data(what: &str) -> io::Error {
    io::Error::other(format!("{what}; pass --overwrite to replace the earlier output, or give another output"))
}

/// Fails once a newer run has taken over.
pub(super) fn check_owner(cx: &SinkContext) -> io::Result<()> {
    (cx.still_owner)().map_err(io::Error::other)
}

pub(super) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Makes a folder and its missing parents, so that they survive a power cut.
pub(super) fn make_folder(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).collect();
    fs::create_dir_all(path)?;
    missing.into_iter().map(parent).try_for_each(sync_folder)
}

/// Makes the names in a folder survive a power cut.
pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    // Elsewhere a folder cannot be opened as a file.
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
