//! What a location means, and how its failures are told.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use sluiceway_connector::{
    Commit, Destination, Error, ErrorKind, Output, Publisher, Result, SinkContext, Support, Writer,
};
use sluiceway_formats::{ContainerWriter, Format};

use super::append::Appender;
use super::container::ContainerAppender;
use super::file::{self, FilePublisher};
use super::folder::{self, Folder, FolderPublisher, FolderWriter};
use super::stream::Stream;

const ONLY_A_WRITER: &str = "a stream cannot be read back to see what has arrived";

pub(super) struct Target {
    location: String,
    /// What the encoder writes, if that is known.
    pub(super) format: Option<Format>,
    pub(super) container: Option<Arc<dyn ContainerWriter>>,
    pub(super) part_size: u64,
    stream: Stream,
}

#[derive(PartialEq)]
enum Kind {
    Stream,
    File,
    Folder,
}

/// A [`Writer`] whose errors do not yet name their place.
pub(super) trait Append: Send + 'static {
    fn append(&mut self, output: &Output) -> io::Result<()>;
    fn sync(&mut self) -> io::Result<()>;
}

/// A [`Publisher`] whose errors do not yet name their place, and which is spared the commits that change nothing.
pub(super) trait Publish: Send + 'static {
    fn publish(&mut self, commit: &Commit<'_>) -> io::Result<u64>;
}

impl Target {
    pub(super) fn new(location: &str, format: Option<Format>) -> Self {
        let stream = Stream::new((location != "-").then(|| location.into()));
        Self { location: location.to_owned(), format, container: None, part_size: 128 << 20, stream }
    }

    pub(super) fn as_path(&self) -> &Path {
        Path::new(&self.location)
    }

    fn kind(&self) -> Kind {
        match fs::metadata(self.as_path()) {
            _ if self.location == "-" => Kind::Stream,
            _ if self.container.is_some() || self.location.ends_with(path::is_separator) => Kind::Folder,
            Ok(found) if found.is_dir() => Kind::Folder,
            Ok(found) if !found.is_file() => Kind::Stream,
            _ => Kind::File,
        }
    }

    fn opened<T>(&self, inner: io::Result<T>) -> Result<Box<Open<T>>> {
        let name = self.name();
        Ok(Box::new(Open { inner: inner.map_err(|error| explain(error, &name))?, name, checked: false }))
    }
}

impl Destination for Target {
    fn name(&self) -> String {
        if self.location == "-" { "standard output".into() } else { self.location.clone() }
    }

    /// `out`, `out/` and `./out` are one place.
    fn identity(&self) -> String {
        let path = self.as_path();
        path.strip_prefix(".").unwrap_or(path).components().collect::<PathBuf>().display().to_string()
    }

    fn path(&self) -> Option<PathBuf> {
        (self.kind() != Kind::Stream).then(|| self.as_path().to_owned())
    }

    /// A device is taken for one, as opening it to ask could block.
    fn is_terminal(&self) -> bool {
        self.kind() == Kind::Stream && (self.location != "-" || io::stdout().is_terminal())
    }

    fn prepare(&self, cx: &SinkContext) -> Result<Support> {
        if self.location.is_empty() {
            return Err(Error::lasting("the output's name is empty; give a file, a folder, or - for standard output"));
        }
        let checked = match self.kind() {
            Kind::Stream if self.container.is_some() => Err(io::Error::other("this format needs a folder")),
            Kind::Stream => return Ok(Support::AtLeastOnce(ONLY_A_WRITER.into())),
            Kind::File => file::check(self.as_path(), cx),
            Kind::Folder => folder::check(self.as_path(), cx),
        };
        checked.map(|()| Support::ExactlyOnce).map_err(|error| explain(error, &self.name()))
    }

    fn writer(&self, cx: &SinkContext) -> Result<Box<dyn Writer>> {
        let path = self.as_path();
        if cx.resumed && self.kind() == Kind::File && !path.exists() {
            tracing::warn!("{} is gone, so it will hold only what follows the checkpoint", self.name());
        }
        Ok(match self.kind() {
            Kind::Stream => self.opened(self.stream.open())?,
            Kind::File => self.opened(file::claim(path, cx).and_then(|()| Appender::open(path, self.format, cx)))?,
            Kind::Folder if let Some(format) = self.container.clone() => {
                self.opened(Folder::claim(self, cx).map(|folder| ContainerAppender::new(folder, format)))?
            }
            Kind::Folder => self.opened(Folder::claim(self, cx).and_then(FolderWriter::new))?,
        })
    }

    fn publisher(&self, cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        let path = self.as_path();
        Ok(match self.kind() {
            Kind::Stream => return Err(Error::lasting(ONLY_A_WRITER).at(self.name())),
            Kind::File => self.opened(file::claim(path, cx).map(|()| FilePublisher::new(path)))?,
            Kind::Folder => self.opened(Folder::claim(self, cx).and_then(FolderPublisher::new))?,
        })
    }
}

struct Open<T> {
    inner: T,
    name: String,
    /// Whether a commit has been compared with what the destination holds.
    checked: bool,
}

impl<T: Append> Writer for Open<T> {
    fn write(&mut self, output: &Output) -> Result<()> {
        if output.is_empty() {
            return Ok(());
        }
        self.inner.append(output).map_err(|error| explain(error, &self.name))
    }

    fn flush(&mut self) -> Result<()> {
        self.inner.sync().map_err(|error| explain(error, &self.name))
    }
}

impl<T: Publish> Publisher for Open<T> {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        if self.checked && commit.output.is_empty() {
            return Ok(commit.cursor);
        }
        let cursor = self.inner.publish(commit).map_err(|error| explain(error, &self.name))?;
        self.checked = true;
        Ok(cursor)
    }
}

fn explain(error: io::Error, name: &str) -> Error {
    let error = error.downcast::<Error>().unwrap_or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::new(ErrorKind::Closed, "its reader has gone"),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            Error::lasting(format_args!("the disk is full: {error}; free some space and run the job again"))
        }
        _ => Error::lasting(error),
    });
    error.at(name)
}
