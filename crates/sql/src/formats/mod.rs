//! Rows as bytes, with the types that a table declares and the options that Flink has for each format.

mod cdc;
mod csv;
mod file;
mod infer;
pub(crate) mod json;
mod raw;

use std::sync::Arc;

use sluiceway::Stream;
use sluiceway::connector::{Cause, Encoder};

pub(crate) use self::file::Reading;
pub(crate) use self::infer::infer;
use crate::connectors::{Changes, Options};
use crate::types::Type;
use crate::value::{Change, Fault, Op, Row};
use crate::{Error, Result};

/// The names and types of some columns.
pub(crate) type Columns = Vec<(String, Type)>;

pub(crate) trait Codec: Send + Sync + 'static {
    /// Appends the values of the `wanted` columns, unless it says that the bytes hold no row.
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Fault>;

    fn encode(&self, op: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Fault>;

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

#[derive(Clone)]
pub(crate) struct Format {
    codec: Arc<dyn Codec>,
    /// Whether a record that cannot be read is passed over.
    lenient: bool,
}

impl Format {
    /// The format that the option `key` names, if it is given. Its own options start with `prefix` and its name.
    pub(crate) fn from_options(options: &Options, key: &str, prefix: &str, columns: Columns) -> Result<Option<Self>> {
        let Some(name) = options.get(key) else { return Ok(None) };
        let own = &options.under(&format!("{prefix}{name}."));
        let lenient = name != "raw" && own.flag("ignore-parse-errors", false)?;
        let codec: Arc<dyn Codec> = match name {
            "json" => Arc::new(json::Json::from_options(own, columns, lenient)?),
            "csv" => Arc::new(csv::Csv::from_options(own, columns, lenient)?),
            "raw" => Arc::new(raw::Raw::from_options(own, columns)?),
            "debezium-json" => Arc::new(cdc::Debezium::from_options(own, columns, lenient)?),
            "canal-json" => Arc::new(cdc::Canal::from_options(own, columns, lenient)?),
            "avro"
            | "avro-confluent"
            | "parquet"
            | "orc"
            | "protobuf"
            | "maxwell-json"
            | "ogg-json"
            | "debezium-avro-confluent" => {
                return Err(options.fault(key, Error::unsupported(format_args!("the format `{name}`"))));
            }
            _ => {
                return Err(options.fault(
                    key,
                    Error::unknown("format", name, ["json", "csv", "raw", "debezium-json", "canal-json"]),
                ));
            }
        };
        Ok(Some(Self { codec, lenient }))
    }

    pub(crate) fn changes(&self) -> Changes {
        self.codec.changes()
    }

    #[inline]
    pub(crate) fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Fault> {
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
        Ok(self.codec.encode(*op, row, out)?)
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(bytes).map_err(|error| format!("not valid UTF-8 at byte {}", error.valid_up_to() + 1))
}
