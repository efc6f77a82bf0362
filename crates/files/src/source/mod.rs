//! Reading. `listing` finds the files, and `reader` makes a split of each. A split's bytes come from a `handle` or a
//! `pipe`, through a `stream` that unpacks them, to a `cutter` that makes chunks of whole records. A `container`
//! leaves all that to its format.

mod buffer;
mod chunk;
mod container;
mod cutter;
mod handle;
mod listing;
mod pipe;
mod reader;
mod split;
mod stream;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::de::DeserializeOwned;
use sluiceway_connector::{Error, Reader, Result, Sharing, Source, SourceContext, SourceInfo};
use sluiceway_formats::{ContainerReader, FileFormat, Format};

use self::container::Container;
use self::listing::Location;
use self::reader::FileReader;
use self::split::AnyFormat;

/// Picks the format of a file.
type Formats<T> = Arc<dyn Fn(&Path) -> AnyFormat<T> + Send + Sync>;

/// Reads a file, a folder, a glob, a named pipe, or standard input (`-`).
///
/// Files are read in the order of their paths, and those named `*.gz` or `*.zst` are unpacked. A folder is read to any
/// depth, without the names that start with `.` or `_`.
///
/// ```
/// use sluiceway_files::FileSource;
/// use sluiceway_formats::{Format, Lines};
///
/// let clicks = FileSource::<(u64, String)>::by_name("clicks/*.csv.gz", Format::Json);
/// let log = FileSource::new("server.log", Lines).follow();
/// ```
pub struct FileSource<T> {
    location: Location,
    formats: Formats<T>,
    follow: bool,
    pipe_taken: AtomicBool,
}

impl<T: 'static> FileSource<T> {
    /// Reads every file in the same format.
    pub fn new(location: &str, format: impl FileFormat<T>) -> Self {
        let format: Arc<dyn FileFormat<T>> = Arc::new(format);
        Self::with(location, Arc::new(move |_| AnyFormat::Stream(format.clone())))
    }

    /// Reads each file in the format that its name gives, or else in `fallback`.
    pub fn by_name(location: &str, fallback: Format) -> Self
    where
        T: DeserializeOwned,
    {
        Self::with(location, Arc::new(move |path| AnyFormat::Stream(fallback.reader_for(path))))
    }

    /// Reads every file in a format such as Parquet's.
    pub fn of_containers(location: &str, format: impl ContainerReader<T>) -> Self {
        let format: Arc<dyn ContainerReader<T>> = Arc::new(format);
        Self::with(location, Arc::new(move |_| AnyFormat::Container(Container::new(format.clone()))))
    }

    /// Reads the files whose names have this extension in such a format instead.
    #[must_use]
    pub fn with_containers(self, extension: &'static str, format: impl ContainerReader<T>) -> Self {
        let (format, others): (Arc<dyn ContainerReader<T>>, _) = (Arc::new(format), self.formats);
        let formats = move |path: &Path| match path.extension() {
            Some(own) if own.eq_ignore_ascii_case(extension) => AnyFormat::Container(Container::new(format.clone())),
            _ => others(path),
        };
        Self { formats: Arc::new(formats), ..self }
    }

    /// Never ends: goes on reading as files grow and new ones appear. A line is read only once it has ended.
    #[must_use]
    pub fn follow(mut self) -> Self {
        self.follow = true;
        self
    }

    fn with(location: &str, formats: Formats<T>) -> Self {
        Self { location: Location::new(location), formats, follow: false, pipe_taken: AtomicBool::new(false) }
    }
}

impl<T: 'static> Source<T> for FileSource<T> {
    fn info(&self) -> SourceInfo {
        let replayable = !self.location.is_pipe();
        let finite = replayable && !self.follow;
        SourceInfo {
            name: self.location.name().to_owned(),
            identity: self.location.as_given().to_owned(),
            finite,
            sequential: finite,
            replayable,
            paths: self.location.paths(),
        }
    }

    fn would_read(&self, path: &Path, is_folder: bool) -> bool {
        self.location.would_list(path, is_folder)
    }

    fn sharing(&self) -> Sharing {
        if self.info().finite { Sharing::ByChunk } else { Sharing::Alone }
    }

    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<T>>> {
        let formats = self.formats.clone();
        if !self.location.is_pipe() {
            Ok(Box::new(FileReader::of_files(&self.location, formats, self.follow, &cx)?))
        } else if self.pipe_taken.swap(true, Ordering::Relaxed) {
            // Going on would lose whatever the last reader had taken, and start in the middle of a record.
            Err(Error::lasting("the job must restart, but a pipe cannot be read again").at(self.location.name()))
        } else {
            Ok(Box::new(FileReader::of_pipe(&self.location, formats, &cx)?))
        }
    }
}
