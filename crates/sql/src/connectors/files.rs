//! `filesystem`.

use sluiceway::connector::Source;
use sluiceway::files::{FileSink, FileSource};
use sluiceway::{Job, Stream, Written};

use super::{Changes, Connector, Options, physical_columns};
use crate::catalog::Table;
use crate::formats::{Format, Reading};
use crate::value::Change;
use crate::{Error, Result};

pub(super) struct Files {
    path: String,
    format: Format,
    follows: bool,
}

impl Files {
    pub(super) fn new(table: &Table, options: &Options) -> Result<Self> {
        let path = options.require("path")?;
        let path = path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(path).to_owned();
        if path.contains("://") {
            return Err(options.fault("path", Error::unsupported("a path that is not local")));
        }
        let format = Format::from_options(options, "format", "", physical_columns(table))?
            .ok_or_else(|| options.missing("format"))?;
        options.accept(&["source.report-statistics", "auto-compaction", "compaction.file-size"]);
        options.under("sink.rolling-policy.").accept(&[
            "file-size",
            "rollover-interval",
            "check-interval",
            "inactivity-interval",
        ]);
        Ok(Self { path, format, follows: options.duration("source.monitor-interval")?.is_some() })
    }

    fn source(&self, wanted: Vec<bool>) -> FileSource<Change> {
        let source = FileSource::new(&self.path, Reading(self.format.clone(), wanted));
        if self.follows { source.follow() } else { source }
    }
}

impl Connector for Files {
    fn gives(&self) -> Changes {
        self.format.changes()
    }

    fn is_finite(&self) -> bool {
        self.source(Vec::new()).info().finite
    }

    fn read(&self, job: &Job, wanted: Vec<bool>) -> Result<Stream<Change>> {
        Ok(job.read_from(self.source(wanted)))
    }

    fn unpack(&self, read: Stream<Change>) -> Stream<Change> {
        self.format.unpack(read)
    }

    /// The path is a folder, as in Flink, unless its name has an extension.
    fn write(&self, changes: Stream<Change>) -> Result<Written> {
        let is_file =
            self.path == "-" || self.path.ends_with('/') || std::path::Path::new(&self.path).extension().is_some();
        let location = if is_file { self.path.clone() } else { format!("{}/", self.path) };
        Ok(changes.write_to(FileSink::new(&location, self.format.clone())))
    }
}
