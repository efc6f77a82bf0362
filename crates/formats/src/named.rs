use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use sluiceway_connector::{Encoder, Error, MessageDecoder, Payload};

use crate::lines::ValueLines;
use crate::{Csv, FileFormat, Json};

/// A built-in format with its default settings, chosen at run time by an option or a file's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// [`Json`].
    #[default]
    Json,
    /// [`Csv`].
    Csv,
    /// [`Lines`](crate::Lines), for a `String` or any other type that is one value.
    Lines,
}

impl Format {
    /// The format that a file's name gives, looking through its [`Compression`]. A name like `news.txt` gives none.
    pub fn of_path(path: &Path) -> Option<Self> {
        match &*inner_extension(path) {
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "csv" | "tsv" => Some(Self::Csv),
            _ => None,
        }
    }

    /// Decodes the payloads of messages.
    pub fn decoder<T: DeserializeOwned>(self) -> Arc<dyn MessageDecoder<T>> {
        match self {
            Self::Json => Arc::new(Payload(Json)),
            Self::Csv => Arc::new(Payload(Csv::new())),
            Self::Lines => Arc::new(Payload(ValueLines)),
        }
    }

    /// Encodes records.
    pub fn encoder<T: Serialize>(self) -> Arc<dyn Encoder<T>> {
        match self {
            Self::Json => Arc::new(Json),
            Self::Csv => Arc::new(Csv::new()),
            Self::Lines => Arc::new(ValueLines),
        }
    }

    /// Reads a file in the format that its name gives, or else in this one.
    pub fn reader_for<T: DeserializeOwned>(self, path: &Path) -> Arc<dyn FileFormat<T>> {
        match Self::of_path(path).unwrap_or(self) {
            Self::Json => Arc::new(Json),
            Self::Csv => Arc::new(csv_for(path)),
            Self::Lines => Arc::new(ValueLines),
        }
    }

    /// Encodes records in the format that a file's name gives, with tabs for `.tsv`, or else in this one.
    pub fn encoder_for<T: Serialize>(self, path: &Path) -> Arc<dyn Encoder<T>> {
        match Self::of_path(path).unwrap_or(self) {
            Self::Csv => Arc::new(csv_for(path)),
            format => format.encoder(),
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match &*name.to_ascii_lowercase() {
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "csv" => Ok(Self::Csv),
            "lines" => Ok(Self::Lines),
            _ => Err(Error::lasting(format_args!("unknown format {name:?}; use json, csv or lines"))),
        }
    }
}

/// How a file is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.zst`
    Zstd,
}

impl Compression {
    /// The compression that a file's name gives, in any letter case.
    pub fn of_path(path: &Path) -> Option<Self> {
        match &*extension(path) {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }
}

fn csv_for(path: &Path) -> Csv {
    if inner_extension(path) == "tsv" { Csv::new().delimiter(b'\t') } else { Csv::new() }
}

fn inner_extension(path: &Path) -> String {
    match Compression::of_path(path) {
        Some(_) => extension(&path.with_extension("")),
        None => extension(path),
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
