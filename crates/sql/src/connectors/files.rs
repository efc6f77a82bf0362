//! `filesystem`.

use sluiceway::connector::Source;
use sluiceway::files::{FileSink, FileSource};
use sluiceway::{Job, Stream, Written};

use super::{Changes, Connector, Options, physical_columns};
use crate::catalog::Table;
#[cfg(feature = "parquet")]
use crate::formats::parquet;
use crate::formats::{Format, Reading, Subject};
use crate::value::Change;
use crate::{Error, Result};

pub(super) struct Files {
    path: String,
    layout: Layout,
    follows: bool,
}

enum Layout {
    Lines(Format),
    #[cfg(feature = "parquet")]
    Parquet(crate::formats::Columns),
}

impl Files {
    pub(super) fn new(table: &Table, options: &Options) -> Result<Self> {
        let path = options.require("path")?;
        let path = path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(path).to_owned();
        if path.contains("://") {
            return Err(options.fault("path", Error::unsupported("a path that is not local")));
        }
        let layout = match options.require("format")? {
            #[cfg(feature = "parquet")]
            "parquet" => {
                parquet::check_options(&options.under("parquet.")).map(|()| Layout::Parquet(physical_columns(table)))?
            }
            "avro" | "avro-confluent" => return Err(options.fault("format", Error::unsupported("Avro in files"))),
            _ => Layout::Lines(
                Format::from_options(options, "format", "", physical_columns(table), Subject::default())?
                    .ok_or_else(|| options.missing("format"))?,
            ),
        };
        options.accept(&["source.report-statistics", "auto-compaction", "compaction.file-size"]);
        options.under("sink.rolling-policy.").accept(&[
            "file-size",
            "rollover-interval",
            "check-interval",
            "inactivity-interval",
        ]);
        Ok(Self { path, layout, follows: options.duration("source.monitor-interval")?.is_some() })
    }

    fn source(&self, wanted: Vec<bool>) -> FileSource<Change> {
        let source = match &self.layout {
            Layout::Lines(format) => FileSource::new(&self.path, Reading(format.clone(), wanted)),
            #[cfg(feature = "parquet")]
            Layout::Parquet(columns) => parquet::source(&self.path, columns.clone(), wanted),
        };
        if self.follows { source.follow() } else { source }
    }

    fn format(&self) -> Option<&Format> {
        match &self.layout {
            Layout::Lines(format) => Some(format),
            #[cfg(feature = "parquet")]
            Layout::Parquet(_) => None,
        }
    }
}

impl Connector for Files {
    fn gives(&self) -> Changes {
        self.format().map_or(Changes::Inserts, Format::changes)
    }

    fn is_finite(&self) -> bool {
        self.source(Vec::new()).info().finite
    }

    fn read(&self, job: &Job, wanted: Vec<bool>) -> Result<Stream<Change>> {
        Ok(job.read_from(self.source(wanted)))
    }

    fn unpack(&self, read: Stream<Change>) -> Stream<Change> {
        self.format().into_iter().fold(read, |read, format| format.unpack(read))
    }

    /// The path is a folder, as in Flink, unless it is for lines and its name has an extension.
    fn write(&self, changes: Stream<Change>) -> Result<Written> {
        let is_file =
            self.path == "-" || self.path.ends_with('/') || std::path::Path::new(&self.path).extension().is_some();
        let location = if is_file { self.path.clone() } else { format!("{}/", self.path) };
        Ok(changes.write_to(match &self.layout {
            Layout::Lines(format) => FileSink::new(&location, format.clone()),
            #[cfg(feature = "parquet")]
            Layout::Parquet(columns) => parquet::sink(&location, columns.clone())?,
        }))
    }
}
