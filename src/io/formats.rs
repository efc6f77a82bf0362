//! The formats that files' names give.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_connector::{Error, Result};
use sluiceway_files::{FileSink, FileSource};
use sluiceway_formats::Format;
#[cfg(feature = "parquet")]
use sluiceway_parquet::Parquet;

const PARQUET: &str = "parquet";

pub(super) fn source<T: DeserializeOwned + 'static>(location: &str, fallback: Format) -> FileSource<T> {
    FileSource::by_name(location, fallback).with_containers(PARQUET, Parquet)
}

pub(super) fn sink<T: Serialize + 'static>(location: &str) -> Result<FileSink<T>> {
    if Path::new(location).extension().is_some_and(|extension| extension.eq_ignore_ascii_case(PARQUET)) {
        return Err(Error::lasting("Parquet needs the record's type, so write to `Parquet::sink`").at(location));
    }
    Ok(FileSink::by_name(location))
}

#[cfg(not(feature = "parquet"))]
struct Parquet;

#[cfg(not(feature = "parquet"))]
impl<T> sluiceway_formats::ContainerReader<T> for Parquet {
    fn open(
        &self,
        _: std::fs::File,
        _: u64,
        _: usize,
    ) -> Result<sluiceway_formats::Contents<T>, sluiceway_connector::Cause> {
        Err("this program was built without Sluiceway's `parquet` feature".into())
    }
}
