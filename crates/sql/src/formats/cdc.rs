//! A database's changes, as Debezium and Canal send them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use regex::Regex;
use serde::Deserialize;
use sonic_rs::LazyValue;

use super::json::Json;
use super::{Codec, Columns, utf8};
use crate::Result;
use crate::connectors::{Changes, Options};
use crate::value::{Change, Fault, Op, Row, Value, Values, nest};

const OPS: [Op; 4] = [Op::Insert, Op::UpdateBefore, Op::UpdateAfter, Op::Delete];

/// Adds a change to the list that a message decodes to.
fn pack(op: Op, image: &str, json: &Json, wanted: &[bool], out: &mut Vec<u8>) -> Result<(), Fault> {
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

fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Fault> {
    sonic_rs::from_str(utf8(bytes)?).map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())
}

pub(super) struct Debezium {
    json: Json,
    has_schema: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    before: Option<LazyValue<'a>>,
    #[serde(borrow)]
    after: Option<LazyValue<'a>>,
    op: Cow<'a, str>,
}

#[derive(Deserialize)]
struct WithSchema<'a> {
    #[serde(borrow)]
    payload: Option<Event<'a>>,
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
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Fault> {
        let event: Option<Event<'_>> = match bytes.trim_ascii() {
            [] => None,
            _ if self.has_schema => parse::<WithSchema<'_>>(bytes)?.payload,
            _ => parse(bytes)?,
        };
        let Some(Event { before, after, op }) = event else { return Ok(false) };
        let images: &[_] = match &*op {
            "c" | "r" => &[(Op::Insert, after)],
            "u" => &[(Op::UpdateBefore, before), (Op::UpdateAfter, after)],
            "d" => &[(Op::Delete, before)],
            _ => return Err(format!("the op `{op}` is not supported")),
        };
        let missing = "the row before or after the change is missing; PostgreSQL sends both with REPLICA IDENTITY FULL";
        nest(out, |out| {
            images.iter().try_for_each(|(op, image)| {
                pack(*op, image.as_ref().ok_or(missing)?.as_raw_str(), &self.json, wanted, out)
            })
        })?;
        Ok(true)
    }

    fn encode(&self, op: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Fault> {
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

#[derive(Deserialize)]
struct Batch<'a> {
    #[serde(borrow)]
    data: Option<Vec<LazyValue<'a>>>,
    /// For each row, only the columns that have changed.
    #[serde(borrow)]
    old: Option<Vec<BTreeMap<String, LazyValue<'a>>>>,
    #[serde(rename = "type")]
    kind: String,
    database: Option<String>,
    table: Option<String>,
    #[serde(default, rename = "isDdl")]
    is_ddl: bool,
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
}

impl Codec for Canal {
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Fault> {
        if bytes.trim_ascii().is_empty() {
            return Ok(false);
        }
        let Batch { data, old, kind, database, table, is_ddl } = parse(bytes)?;
        let mut names = self.filters.iter().zip([database, table].map(Option::unwrap_or_default));
        if names.any(|(filter, name)| filter.as_ref().is_some_and(|filter| !filter.is_match(&name))) {
            return Ok(false);
        }
        let op = match &*kind {
            "INSERT" => Op::Insert,
            "UPDATE" => Op::UpdateAfter,
            "DELETE" => Op::Delete,
            _ if kind == "CREATE" || is_ddl && kind != "TRUNCATE" => return Ok(false),
            _ => return Err(format!("the type `{kind}` is not supported")),
        };
        let mut old = old.into_iter().flatten();
        nest(out, |out| {
            data.iter().flatten().try_for_each(|row| {
                if op == Op::UpdateAfter {
                    let mut before: BTreeMap<String, LazyValue<'_>> = parse(row.as_raw_str().as_bytes())?;
                    before.extend(old.next().ok_or("an update has no `old` values")?);
                    pack(
                        Op::UpdateBefore,
                        &sonic_rs::to_string(&before).map_err(|cause| cause.to_string())?,
                        &self.json,
                        wanted,
                        out,
                    )?;
                }
                pack(op, row.as_raw_str(), &self.json, wanted, out)
            })
        })?;
        Ok(true)
    }

    fn encode(&self, op: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Fault> {
        out.extend_from_slice(br#"{"data":["#);
        self.json.encode(op, row, out)?;
        out.extend_from_slice(if op.adds() { br#"],"type":"INSERT"}"# } else { br#"],"type":"DELETE"}"# });
        Ok(())
    }

    fn changes(&self) -> Changes {
        Changes::All
    }
}
