//! The statement that gives a key's row as JSON, and the parameters that a key gives it.

use serde::Serialize;
use serde_json::Value;
use sluiceway_connector::{Error, Result};

use super::bad;
use crate::Database;
use crate::dialect::{Dialect, TableName, join};
use crate::table::{Column, Kind};

pub(super) struct Select {
    pub(super) sql: String,
    key: Vec<Column>,
}

impl Select {
    pub(super) fn prepare(database: &Database, name: &TableName, key: &[String]) -> Result<Self> {
        if key.is_empty() {
            return Err(Error::lasting("a lookup needs a key"));
        }
        let table = database.connect()?.describe(name)?.ok_or_else(|| Error::lasting("it does not exist"))?;
        let mut table = table.with_key(key)?;
        let dialect = table.dialect;
        let conditions =
            table.columns[..key.len()].iter().zip(1..).map(|(column, nth)| condition(dialect, column, nth));
        let conditions = conditions.collect::<Result<Vec<_>>>()?.join(" AND ");
        let row = match dialect {
            Dialect::MySql => format!("JSON_OBJECT({})", join(table.columns.iter().map(mysql_member))),
            Dialect::Postgres => "to_json(wanted.*)::text".to_owned(),
        };
        let sql = format!("SELECT {row} FROM {} AS wanted WHERE {conditions}", table.quoted());
        table.columns.truncate(key.len());
        Ok(Self { sql, key: table.columns })
    }

    /// `None` if no row can have this key.
    pub(super) fn parameters(&self, key: &(impl Serialize + ?Sized)) -> Result<Option<Vec<String>>> {
        let parts = match serde_json::to_value(key).map_err(bad)? {
            Value::Array(parts) => parts,
            Value::Null => return Ok(None),
            single => vec![single],
        };
        if parts.len() != self.key.len() {
            return Err(bad(format_args!("the key has {} columns, and was given {}", self.key.len(), parts.len())));
        }
        parts.into_iter().zip(&self.key).map(|(part, column)| parameter(part, column)).collect()
    }
}

fn condition(dialect: Dialect, column: &Column, nth: usize) -> Result<String> {
    let (name, parameter) = (dialect.quote(&column.name), dialect.parameter(nth));
    let cast = match &column.kind {
        // MySQL would compare text with an integer as a double.
        Kind::Integer(range) => column.cast.as_deref().or(Some(if *range.start() < 0 { "SIGNED" } else { "UNSIGNED" })),
        Kind::Text(_) | Kind::Enum(_) | Kind::Uuid => column.cast.as_deref(),
        _ => {
            let Column { name, declared, .. } = column;
            return Err(Error::lasting(format_args!("the key {name:?} is {declared}, not an integer, text or a UUID")));
        }
    };
    Ok(cast.map_or(format!("{name} = {parameter}"), |cast| format!("{name} = CAST({parameter} AS {cast})")))
}

/// The name is written in hexadecimal, which no character in it can break out of.
fn mysql_member(column: &Column) -> String {
    let name: String = column.name.bytes().map(|byte| format!("{byte:02X}")).collect();
    format!("_utf8mb4 X'{name}', {}", Dialect::MySql.quote(&column.name))
}

fn parameter(part: Value, column: &Column) -> Result<Option<String>> {
    match (part, &column.kind) {
        (Value::Null, _) => Ok(None),
        (Value::Number(number), Kind::Integer(range)) if !number.is_f64() => {
            Ok(number.as_i128().filter(|number| range.contains(number)).map(|number| number.to_string()))
        }
        (Value::String(text), Kind::Enum(labels)) => Ok(labels.contains(&text).then_some(text)),
        (Value::String(text), Kind::Text(limits)) => Ok((text.chars().count() <= limits.chars).then_some(text)),
        (Value::String(text), Kind::Uuid) => Ok(Some(text)),
        _ => Err(bad(format_args!("the key's value for {:?} is no {}", column.name, column.declared))),
    }
}
