//! Which files a location means.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use sluiceway_connector::{Error, Result};
use walkdir::WalkDir;

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A path, a glob or `-`.
#[derive(Clone)]
pub(super) struct Location(String);

impl Location {
    pub(super) fn new(location: &str) -> Self {
        Self(location.to_owned())
    }

    pub(super) fn as_given(&self) -> &str {
        &self.0
    }

    pub(super) fn name(&self) -> &str {
        if self.is_stdin() { "standard input" } else { &self.0 }
    }

    pub(super) fn path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub(super) fn is_stdin(&self) -> bool {
        self.0 == "-"
    }

    /// Whether it can be read only once, and may keep its reader waiting.
    pub(super) fn is_pipe(&self) -> bool {
        self.is_stdin() || fs::metadata(self.path()).is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    /// A name that exists is never a pattern, so `report [1].csv` needs no escaping.
    pub(super) fn is_glob(&self) -> bool {
        self.0.contains(WILDCARDS) && !self.path().exists()
    }

    /// The files and folders that it names now.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        match self.is_stdin() {
            true => Vec::from_iter(fs::canonicalize("/dev/stdin").ok().filter(|path| path.is_file())),
            false => self.roots().unwrap_or_default(),
        }
    }

    /// Whether a file at this canonical path would be among its files, or one in a folder there might.
    pub(super) fn would_list(&self, path: &Path, is_folder: bool) -> bool {
        let is_glob = self.is_glob();
        let is_plain = |part: &&OsStr| !is_glob || !part.to_string_lossy().contains(WILDCARDS);
        let base: PathBuf = self.path().iter().take_while(is_plain).collect();
        let pattern: PathBuf = self.path().iter().skip_while(is_plain).collect();
        let Ok(base) = Path::new(".").join(base).canonicalize() else { return false };
        let Some(path) = path.strip_prefix(base).ok().filter(|path| self.asks_for(path)) else { return false };
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches = |pattern: &Path, path: &Path| {
            Pattern::new(&pattern.to_string_lossy()).is_ok_and(|pattern| pattern.matches_path_with(path, options))
        };
        !is_glob
            || path.ancestors().any(|path| matches(&pattern, path))
            || (is_folder && pattern.parent().is_some_and(|folders| matches(folders, path)))
    }

    /// Its regular files, sorted by path. One that does not exist has none.
    pub(super) fn files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for root in self.roots()? {
            let walk = WalkDir::new(&root).follow_links(true).into_iter();
            for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name())) {
                match entry {
                    Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
                    Ok(_) => {}
                    Err(error) if has_vanished(&error) => {}
                    Err(error) => {
                        let cause = error.io_error().map_or_else(|| error.to_string(), io::Error::to_string);
                        return Err(Error::lasting(cause).at(error.path().unwrap_or(&root).display()));
                    }
                }
            }
        }
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// Why it has no files.
    pub(super) fn nothing_found(&self) -> Error {
        let cause = match self.path().is_dir() {
            true => "the folder has no files to read (names that start with . or _ are passed over)",
            false if self.is_glob() => "no file matches this pattern",
            false => "there is no such file or folder",
        };
        Error::lasting(cause).at(self.name())
    }

    fn roots(&self) -> Result<Vec<PathBuf>> {
        if !self.is_glob() {
            return Ok(vec![self.path().to_owned()]);
        }
        let matches = glob::glob(&self.0).map_err(|error| {
            Error::lasting(format_args!("{}: there is no such file, nor is it a pattern: {}", self.0, error.msg))
        })?;
        matches
            .filter(|found| self.asks_for(found.as_deref().unwrap_or_else(|error| error.path())))
            .map(|found| found.map_err(|error| Error::lasting(error.error()).at(error.path().display())))
            .collect()
    }

    /// As in a shell, a wildcard matches a hidden name only if the pattern spells out how that starts.
    fn asks_for(&self, path: &Path) -> bool {
        let spelt_out = |name: &OsStr| {
            let mut parts = self.path().iter().filter(|part| is_hidden(part));
            parts.any(|part| Pattern::new(&part.to_string_lossy()).is_ok_and(|part| part.matches_path(name.as_ref())))
        };
        path.iter().filter(|name| is_hidden(name)).all(spelt_out)
    }
}

/// Writers give such names to files that are unfinished or hold no data, such as `_SUCCESS`.
fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

/// Whether there is nothing there to read. A broken link is reported, unless its name is hidden.
fn has_vanished(error: &walkdir::Error) -> bool {
    error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound)
        && error.path().is_none_or(|path| !path.is_symlink() || path.file_name().is_some_and(is_hidden))
}

/// The name of a file's split, which is unique even where paths are not UTF-8.
pub(super) fn split_name(path: &Path) -> String {
    path.to_str().map_or_else(|| format!("{path:?}"), str::to_owned)
}
