//! Writing. A `target` is a `stream`, a `file` or a `folder` of files named by `part`. Records reach each of them in
//! `blocks`, which `archive` may compress. Output that shows at once goes through `append`, or `container`.

mod append;
mod archive;
mod blocks;
mod container;
mod disk;
mod file;
mod folder;
mod part;
mod stream;
mod target;

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use sluiceway_connector::{Cause, Destination, Encoder, Publisher, Result, SinkContext, Support, Writer};
use sluiceway_formats::{ContainerWriter, Csv, Format, Json};

use self::target::Target;

/// Writes a line for each record to a file, a folder, a device or named pipe, or standard output (`-`).
///
/// A location that ends in `/`, or is a folder, is filled with `part-*` files whose names sort in output order. One
/// named `*.gz` or `*.zst` is compressed. Files and folders can be written exactly once, and the rest at least once.
///
/// ```
/// use sluiceway_files::FileSink;
/// use sluiceway_formats::Lines;
///
/// let counts = FileSink::<(String, u64)>::by_name("counts.csv.gz/").part_size(16 << 20);
/// let log = FileSink::new("alarms.log", Lines);
/// ```
pub struct FileSink<T> {
    target: Target,
    encoder: Arc<dyn Encoder<T>>,
}

impl<T: 'static> FileSink<T> {
    /// Writes with this encoder, whatever the location is called.
    pub fn new(location: &str, encoder: impl Encoder<T>) -> Self {
        let any: &dyn Any = &encoder;
        let format = any.is::<Csv>().then_some(Format::Csv).or(any.is::<Json>().then_some(Format::Json));
        Self { target: Target::new(location, format), encoder: Arc::new(encoder) }
    }

    /// Writes in the format that the location's name gives, or else as JSON Lines.
    pub fn by_name(location: &str) -> Self
    where
        T: Serialize,
    {
        let path = Path::new(location);
        let format = Format::of_path(path).unwrap_or(Format::Json);
        Self { target: Target::new(location, Some(format)), encoder: format.encoder_for(path) }
    }

    /// Fills a folder with parts in a format such as Parquet's, which `container` makes of what `encoder` gives.
    pub fn of_containers(folder: &str, encoder: impl Encoder<T>, container: impl ContainerWriter) -> Self {
        let mut target = Target::new(folder, None);
        target.container = Some(Arc::new(container));
        Self { target, encoder: Arc::new(encoder) }
    }

    /// Sets the most bytes in one part of a folder, before compression: 128 MiB by default. No record is split.
    #[must_use]
    pub fn part_size(mut self, bytes: u64) -> Self {
        self.target.part_size = bytes;
        self
    }
}

impl<T: 'static> Encoder<T> for FileSink<T> {
    #[inline]
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.encoder.encode(record, out)
    }

    fn header(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.encoder.header(record, out)
    }
}

impl<T: 'static> Destination for FileSink<T> {
    fn name(&self) -> String {
        self.target.name()
    }

    fn identity(&self) -> String {
        self.target.identity()
    }

    fn path(&self) -> Option<PathBuf> {
        self.target.path()
    }

    fn is_terminal(&self) -> bool {
        self.target.is_terminal()
    }

    fn prepare(&self, cx: &SinkContext) -> Result<Support> {
        self.target.prepare(cx)
    }

    fn writer(&self, cx: &SinkContext) -> Result<Box<dyn Writer>> {
        self.target.writer(cx)
    }

    fn publisher(&self, cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        self.target.publisher(cx)
    }
}
