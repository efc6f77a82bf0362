//! A folder of parts. It is listed only when it is opened, so writing does not slow as parts accumulate.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sluiceway_connector::{Commit, Output, SinkContext};
use sluiceway_formats::{ContainerWriter, Format};

use super::append::Appender;
use super::blocks::{Blocks, fitting};
use super::disk;
use super::part::{Naming, Part, is_draft, is_part};
use super::target::{Append, Publish, Target};

/// Checks that a run may write the folder, changing nothing. Hidden names do not count as data.
pub(super) fn check(path: &Path, cx: &SinkContext) -> io::Result<()> {
    match list(path)?.into_iter().filter(|name| !name.starts_with(['.', '_'])).min() {
        Some(name) if disk::must_be_empty(cx) => Err(occupied_by(&name)),
        _ => Ok(()),
    }
}

fn occupied_by(name: &str) -> io::Error {
    disk::holds_data(&format!("the folder already holds data, such as {name:?}"))
}

fn list(path: &Path) -> io::Result<Vec<String>> {
    let entries = disk::if_found(fs::read_dir(path))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// A folder whose parts are all this run's.
pub(super) struct Folder {
    path: PathBuf,
    format: Option<Format>,
    container: Option<Arc<dyn ContainerWriter>>,
    naming: Naming,
    pub(super) part_size: u64,
    cx: SinkContext,
    newest: Option<Part>,
}

impl Folder {
    /// Makes the folder, and removes the drafts of earlier runs. A fresh run that may overwrite removes their parts.
    pub(super) fn claim(target: &Target, cx: &SinkContext) -> io::Result<Self> {
        let (path, naming) = (target.as_path(), Naming::new(target, &cx.slot));
        disk::make_folder(path)?;
        // Listed while this run is still the owner, so that it never removes what a newer one has written.
        let earlier = list(path)?;
        disk::check_owner(cx)?;
        // Drafts go before parts are counted, so that a stale run cannot turn one into a part afterwards.
        let replaces = cx.overwrite && !cx.resumed;
        for name in earlier.iter().filter(|name| is_draft(name) || (replaces && is_part(name))) {
            disk::if_found(fs::remove_file(path.join(name)))
                .map_err(|error| io::Error::other(format!("cannot remove {name:?}: {error}")))?;
        }
        let mut newest = None;
        for name in list(path)?.iter().filter(|name| is_part(name)) {
            if !cx.resumed {
                disk::check_owner(cx)?;
                return Err(occupied_by(name));
            }
            newest = newest.max(Some(naming.parse(name).ok_or_else(|| stranger(name))?));
        }
        // Both what was just removed, and a part that an earlier run renamed just before it died.
        disk::sync_folder(path)?;
        let (format, container, part_size) = (target.format, target.container.clone(), target.part_size);
        Ok(Self { path: path.to_owned(), format, container, naming, part_size, cx: cx.clone(), newest })
    }

    /// For output that shows at once.
    pub(super) fn next_part(&mut self) -> Part {
        *self.newest.insert(Part { number: self.newest.map_or(0, Part::next), records: None })
    }

    pub(super) fn draft(&self, part: Part) -> io::Result<Draft> {
        let path = self.path.join(self.naming.draft(part, self.cx.epoch));
        Ok(Draft { file: File::create_new(&path)?, path, part })
    }

    /// Makes a whole draft a part.
    pub(super) fn reveal(&self, draft: Draft) -> io::Result<()> {
        draft.file.sync_data()?;
        disk::check_owner(&self.cx)?;
        fs::rename(&draft.path, self.path_of(draft.part))?;
        disk::sync_folder(&self.path)
    }

    fn path_of(&self, part: Part) -> PathBuf {
        self.path.join(self.naming.name(part))
    }

    fn append_to(&self, part: Part) -> io::Result<Appender> {
        Appender::open(&self.path_of(part), self.format, &self.cx)
    }
}

/// A part under a hidden name.
pub(super) struct Draft {
    pub(super) file: File,
    path: PathBuf,
    part: Part,
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn stranger(name: &str) -> io::Error {
    io::Error::other(format!(
        "{name:?} is not a part that this job wrote, so the folder was replaced or is shared; move that away, or start \
         afresh with another output"
    ))
}

/// Publishes each commit as whole parts, in order, so that the newest part's name says how many records have arrived.
pub(super) struct FolderPublisher {
    folder: Folder,
    blocks: Blocks,
    published: Option<u64>,
}

impl FolderPublisher {
    pub(super) fn new(folder: Folder) -> io::Result<Self> {
        if folder.newest.is_some_and(|part| part.records.is_none()) {
            return Err(io::Error::other("it was written at least once, and cannot go on exactly once"));
        }
        Ok(Self { blocks: Blocks::for_name(&folder.path), published: folder.newest.map(Part::next), folder })
    }

    fn publish_part(&mut self, commit: &Commit<'_>, records: Range<usize>) -> io::Result<()> {
        let part = Part { number: commit.first + records.start as u64, records: Some(records.len() as u64) };
        let mut draft = self.folder.draft(part)?;
        match &self.folder.container {
            Some(format) => format
                .create(draft.file.try_clone()?)
                .and_then(|mut container| container.add(commit.output, records).and_then(|()| container.close()))
                .map_err(io::Error::other)?,
            None => self.blocks.each(commit.output, records, true, |block| draft.file.write_all(block.bytes))?,
        }
        self.folder.reveal(draft)
    }
}

impl Publish for FolderPublisher {
    fn publish(&mut self, commit: &Commit<'_>) -> io::Result<u64> {
        let mut start = commit.already_published(self.published).map_err(io::Error::other)?;
        while start < commit.output.len() {
            let records = fitting(commit.output, start, 0, self.folder.part_size);
            start = records.end;
            self.publish_part(commit, records)?;
        }
        self.published = Some(commit.end());
        Ok(0)
    }
}

/// Appends to the newest part until that is full.
pub(super) struct FolderWriter {
    folder: Folder,
    current: Option<Appender>,
}

impl FolderWriter {
    pub(super) fn new(folder: Folder) -> io::Result<Self> {
        let unfinished = folder.newest.filter(|part| part.records.is_none());
        let current = unfinished.map(|part| folder.append_to(part)).transpose()?;
        Ok(Self { folder, current })
    }

    fn start_part(&mut self) -> io::Result<Appender> {
        let part = self.folder.next_part();
        self.folder.append_to(part)
    }
}

impl Append for FolderWriter {
    fn append(&mut self, output: &Output) -> io::Result<()> {
        let mut start = 0;
        loop {
            let mut part = self.current.take().map_or_else(|| self.start_part(), Ok)?;
            let records = fitting(output, start, part.filled(), self.folder.part_size);
            start = records.end;
            part.append_some(output, records)?;
            if start == output.len() {
                self.current = Some(part);
                return Ok(());
            }
            part.sync()?;
        }
    }

    fn sync(&mut self) -> io::Result<()> {
        self.current.as_mut().map_or(Ok(()), Appender::sync)
    }
}
