//! An open source: its splits and their saved positions.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use sluiceway_connector::{Backlog, Error, Read, Reader, Result, SourceContext, Split, codec};

use super::Formats;
use super::listing::{Location, split_name};
use super::pipe::Pipe;
use super::split::{FileSplit, Progress, Shared};
use super::watch::Watcher;

pub(super) struct FileReader<T> {
    formats: Formats<T>,
    shared: Shared,
    splits: Vec<Split>,
    files: Vec<FileSplit<T>>,
    known: HashSet<PathBuf>,
    watcher: Option<Watcher>,
    replayable: bool,
}

impl<T: 'static> FileReader<T> {
    pub(super) fn of_files(location: &Location, formats: Formats<T>, follow: bool, cx: &SourceContext) -> Result<Self> {
        let paths = location.files()?;
        let mut saved: Vec<(String, Progress)> = cx.saved()?.unwrap_or_default();
        // A job that a bad record stopped before any progress may have had its input mended.
        if !saved.iter().any(|(_, progress)| progress.has_begun()) {
            saved.iter_mut().for_each(|(_, progress)| *progress = Progress::default());
        }
        let may_gain_files = follow && (location.is_glob() || location.path().is_dir());
        if paths.is_empty() && saved.is_empty() && !may_gain_files {
            return Err(location.nothing_found());
        }
        let mut reader = Self::new(formats, follow, cx);
        let by_name: HashMap<_, _> = paths.iter().map(|path| (split_name(path), path)).collect();
        for (name, progress) in saved {
            reader.add_file(by_name.get(&name).map_or_else(|| name.into(), |&path| path.clone()), progress)?;
        }
        reader.add_new_files(paths)?;
        if follow {
            let watcher = Watcher::start(location.clone(), cx.waker.clone());
            reader.watcher = Some(watcher.map_err(|error| Error::lasting(error).at(location.name()))?);
        }
        Ok(reader)
    }

    pub(super) fn of_pipe(location: &Location, formats: Formats<T>, cx: &SourceContext) -> Result<Self> {
        let mut file = FileSplit::new(location.path().to_owned(), formats(location.path()), Progress::default());
        let mut reader = Self { replayable: false, ..Self::new(formats, false, cx) };
        Pipe::open(location.clone(), cx.waker.clone())
            .and_then(|pipe| file.attach(pipe, &reader.shared.pool))
            .map_err(|error| Error::lasting(error).at(location.name()))?;
        reader.add(location.name().to_owned(), file);
        Ok(reader)
    }

    fn new(formats: Formats<T>, follow: bool, cx: &SourceContext) -> Self {
        let shared = Shared { follow, waker: cx.waker.clone(), pool: <_>::default(), open_files: <_>::default() };
        let (splits, files, known) = <_>::default();
        Self { formats, shared, splits, files, known, watcher: None, replayable: true }
    }

    fn add_new_files(&mut self, mut paths: Vec<PathBuf>) -> Result<()> {
        paths.retain(|path| !self.known.contains(path) && path.exists());
        paths.into_iter().try_for_each(|path| self.add_file(path, Progress::default()))
    }

    fn add_file(&mut self, path: PathBuf, progress: Progress) -> Result<()> {
        let name = split_name(&path);
        let mut file = FileSplit::new(path.clone(), (self.formats)(&path), progress);
        file.check(&self.shared).map_err(|error| Error::lasting(error).at(&name))?;
        self.known.insert(path);
        self.add(name, file);
        Ok(())
    }

    fn add(&mut self, name: String, file: FileSplit<T>) {
        self.splits.push(Split { name, unit: file.unit() });
        self.files.push(file);
    }
}

impl<T: 'static> Reader<T> for FileReader<T> {
    fn splits(&mut self) -> Result<&[Split]> {
        if let Some(paths) = self.watcher.as_ref().and_then(Watcher::news) {
            self.add_new_files(paths?)?;
        }
        Ok(&self.splits)
    }

    fn read(&mut self, split: usize, bytes: usize) -> Result<Read<T>> {
        self.files[split].read(bytes, &self.shared).map_err(|error| Error::lasting(error).at(&self.splits[split].name))
    }

    fn backlog(&self, split: usize) -> Option<Backlog> {
        self.replayable.then(|| Backlog::Bytes(self.files[split].bytes_left()))
    }

    fn position(&mut self, _checkpoint: u64) -> Result<Vec<u8>> {
        let files = self.splits.iter().zip(&self.files).filter(|_| self.replayable);
        codec::encode(&files.map(|(split, file)| (&split.name, file.progress())).collect::<Vec<_>>())
    }
}
