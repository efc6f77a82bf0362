//! Rows as bytes, with the types that a table declares and the options that Flink has for each format.

#[cfg(feature = "avro")]
mod avro;
mod cdc;
mod csv;
mod file;
mod infer;
pub(crate) mod json;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod raw;
mod sample;

use std::sync::Arc;

use sluiceway::Stream;
use sluiceway::connector::{Cause, Encoder};
use sluiceway::formats::Block;

pub(crate) use self::file::Reading;
pub(crate) use self::infer::infer;
use crate::connectors::{Changes, Options};
use crate::types::Type;
use crate::value::{Change, Fault, Op, Row};
use crate::{Error, Result};

const NAMES: [&str; 8] = ["json", "csv", "raw", "debezium-json", "canal-json", "avro", "avro-confluent", "parquet"];

/// The names and types of some columns.
pub(crate) type Columns = Vec<(String, Type)>;

pub(crate) trait Codec: Send + Sync + 'static {
    /// Appends the values of the `wanted` columns, unless it says that the bytes hold no row.
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Cause>;

    /// Adds a row for each line of a block, if that is quicker and all are good. Otherwise what it added is dropped.
    fn decode_whole(&self, _block: Block<'_>, _wanted: &[bool], _out: &mut Vec<Change>) -> bool {
        false
    }

    fn encode(&self, op: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Cause>;

    /// A format of all changes decodes to one value, which [`Format::unpack`] takes apart.
    fn changes(&self) -> Changes {
        Changes::Inserts
    }

    /// The byte that can keep a record in a file open past the end of its line.
    fn quote(&self) -> Option<u8> {
        None
    }

    /// Whether a quote is open after this line, given whether one was before it.
    fn stays_open(&self, _line: &[u8], _was_open: bool) -> bool {
        false
    }

    fn has_header(&self) -> bool {
        false
    }
}

/// What a format with schemas needs to know beyond the columns.
#[derive(Default)]
#[cfg_attr(not(feature = "avro"), allow(dead_code))]
pub(crate) struct Subject {
    /// In a registry, unless the table gives another.
    pub(crate) name: String,
    /// The columns that are `NOT NULL`.
    pub(crate) required: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Format {
    codec: Arc<dyn Codec>,
    /// Whether a record that cannot be read is passed over.
    lenient: bool,
}

impl Format {
    /// The format that the option `key` names, if it is given. Its own options start with `prefix` and its name.
    #[cfg_attr(not(feature = "avro"), allow(unused_variables))]
    pub(crate) fn from_options(
        options: &Options,
        key: &str,
        prefix: &str,
        columns: Columns,
        subject: Subject,
    ) -> Result<Option<Self>> {
        let Some(name) = options.get(key) else { return Ok(None) };
        let own = &options.under(&format!("{prefix}{name}."));
        let lenient = (name == "csv" || name.ends_with("json")) && own.flag("ignore-parse-errors", false)?;
        let codec: Arc<dyn Codec> = match name {
            "json" => Arc::new(json::Json::from_options(own, columns, lenient)?),
            "csv" => Arc::new(csv::Csv::from_options(own, columns, lenient)?),
            "raw" => Arc::new(raw::Raw::from_options(own, columns)?),
            "debezium-json" => Arc::new(cdc::Debezium::from_options(own, columns, lenient)?),
            "canal-json" => Arc::new(cdc::Canal::from_options(own, columns, lenient)?),
            #[cfg(feature = "avro")]
            "avro" => Arc::new(avro::Records::bare(own, columns, &subject)?),
            #[cfg(feature = "avro")]
            "avro-confluent" => Arc::new(avro::Records::framed(own, columns, &subject)?),
            _ => return Err(options.fault(key, unavailable(name))),
        };
        Ok(Some(Self { codec, lenient }))
    }

    pub(crate) fn changes(&self) -> Changes {
        self.codec.changes()
    }

    #[inline]
    pub(crate) fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Cause> {
        self.codec.decode(bytes, wanted, out).or_else(|fault| if self.lenient { Ok(false) } else { Err(fault) })
    }

    /// Makes changes of what was decoded.
    pub(crate) fn unpack(&self, decoded: Stream<Change>) -> Stream<Change> {
        if self.changes() == Changes::All { decoded.flat_map(|Change(_, row)| cdc::unpack(&row)) } else { decoded }
    }
}

impl Encoder<Change> for Format {
    #[inline]
    fn encode(&self, Change(op, row): &Change, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.codec.encode(*op, row, out)
    }
}

fn unavailable(name: &str) -> Error {
    match name {
        "parquet" if cfg!(feature = "parquet") => Error::new("only the connector `filesystem` takes `parquet`"),
        "avro" | "avro-confluent" | "parquet" => Error::new(format_args!("this program was built without `{name}`")),
        "orc" | "protobuf" | "maxwell-json" | "ogg-json" | "debezium-avro-confluent" => {
            Error::unsupported(format_args!("the format `{name}`"))
        }
        _ => Error::unknown("format", name, NAMES),
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(bytes).map_err(|error| format!("not valid UTF-8 at byte {}", error.valid_up_to() + 1))
}
