use std::io::Write;

use tempfile::NamedTempFile;

use super::Input;

pub(crate) struct GrowingFile(NamedTempFile);

impl GrowingFile {
    pub(crate) fn new() -> Self {
        Self(NamedTempFile::with_prefix("input").unwrap())
    }
}

impl Input for GrowingFile {
    fn flags(&self) -> String {
        format!("--input {} --follow", self.0.path().display())
    }

    fn append(&self, records: &[String]) {
        records.iter().for_each(|record| writeln!(self.0.as_file(), "{record}").unwrap());
    }
}
