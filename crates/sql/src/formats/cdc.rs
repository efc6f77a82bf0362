//! A database's changes, as Debezium and Canal send them.

use regex::Regex;
use serde::Deserialize;
use sluiceway::connector::Cause;
use sluiceway::formats::changes::{self, CanalMessage};
use sonic_rs::LazyValue;

use super::json::Json;
use super::{Codec, Columns, utf8};
use crate::Result;
use crate::connectors::{Changes, Options};
use crate::value::{Change, Fault, Op, Row, Value, Values, nest};

const OPS: [Op; 4] = [Op::Insert, Op::UpdateBefore, Op::UpdateAfter, Op::Delete];

/// Adds a change to the list that a message decodes to.
fn pack(op: Op, image: &str, json: &Json, wanted: &[bool], out: &mut Vec<u8>) -> Result<(), Cause> {
    Value::Int(op as i64).write(out);
    nest(out, |out| json.decode(image.as_bytes(), wanted, out)).map(drop)
}

/// The changes in a row's first value, each followed by its other values.
pub(super) fn unpack(row: &Row) -> Vec<Change> {
    let Values(rest) = row.values().skipping(1);
    let change = |(op, image): (Value<'_>, Value<'_>)| {
        Change(OPS[op.int() as usize], Row::new(image.bytes()).extended(|out| out.extend(rest)))
    };
    row.get(0).entries().map(change).collect()
}

/// Blank bytes hold no message.
fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<Option<T>, Fault> {
    let message = Some(utf8(bytes)?).filter(|text| !text.trim_ascii().is_empty()).map(sonic_rs::from_str).transpose();
    message.map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())
}

pub(super) struct Debezium {
    json: Json,
    has_schema: bool,
}

impl Debezium {
    pub(super) fn from_options(options: &Options, columns: Columns, lenient: bool) -> Result<Self> {
        Ok(Self {
            json: Json::from_options(options, columns, lenient)?,
            has_schema: options.flag("schema-include", false)?,
        })
    }
}

impl Codec for Debezium {
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Cause> {
        let mut changes = parse::<changes::Debezium<LazyValue<'_>>>(bytes)?.into_iter().flatten().peekable();
        let has_any = changes.peek().is_some();
        nest(out, |out| changes.try_for_each(|(op, row)| pack(op, row.as_raw_str(), &self.json, wanted, out)))?;
        Ok(has_any)
    }

    fn encode(&self, op: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Cause> {
        if self.has_schema {
            return Err("debezium-json cannot be written with a schema".into());
        }
        out.extend_from_slice(if op.adds() { br#"{"before":null,"after":"# } else { br#"{"before":"# });
        self.json.encode(op, row, out)?;
        out.extend_from_slice(if op.adds() { br#","op":"c"}"# } else { br#","after":null,"op":"d"}"# });
        Ok(())
    }

    fn changes(&self) -> Changes {
        Changes::All
    }
}

pub(super) struct Canal {
    json: Json,
    /// Which databases and tables are read.
    filters: [Option<Regex>; 2],
}

impl Canal {
    pub(super) fn from_options(options: &Options, columns: Columns, lenient: bool) -> Result<Self> {
        let filter =
            |key| options.parsed(key, "a regular expression", |pattern| Regex::new(&format!("^(?:{pattern})$")).ok());
        Ok(Self {
            json: Json::from_options(options, columns, lenient)?,
            filters: [filter("database.include")?, filter("table.include")?],
        })
    }

    fn reads(&self, message: &CanalMessage<LazyValue<'_>>) -> bool {
        let names = [&message.database, &message.table].map(|name| name.as_deref().unwrap_or_default());
        self.filters.iter().zip(names).all(|(filter, name)| filter.as_ref().is_none_or(|it| it.is_match(name)))
    }
}

impl Codec for Canal {
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Cause> {
        let Some(message) = parse(bytes)?.filter(|message| self.reads(message)) else { return Ok(false) };
        let changes = message.changes()?;
        nest(out, |out| {
            changes.iter().try_for_each(|(op, cells)| pack(*op, &sonic_rs::to_string(cells)?, &self.json, wanted, out))
        })?;
        Ok(!changes.is_empty())
    }

    fn encode(&self, op: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.extend_from_slice(br#"{"data":["#);
        self.json.encode(op, row, out)?;
        out.extend_from_slice(if op.adds() { br#"],"type":"INSERT"}"# } else { br#"],"type":"DELETE"}"# });
        Ok(())
    }

    fn changes(&self) -> Changes {
        Changes::All
    }
}
