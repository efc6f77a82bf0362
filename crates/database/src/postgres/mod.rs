//! PostgreSQL: `COPY` to append, and one array a column to upsert or delete.

mod connect;
mod describe;

use std::pin::pin;

use bytes::{Bytes, BytesMut};
use futures_util::SinkExt;
use sluiceway_connector::{Cause, Result};
use tokio_postgres::Client;
use tokio_postgres::types::{FromSqlOwned, IsNull, ToSql, Type, to_sql_checked};

use crate::Database;
use crate::dialect::{TableName, join};
use crate::load::Batch;
use crate::row::{Action, Cell};
use crate::session::{Driver, Failure, Session};
use crate::table::Table;

/// How much of a `COPY` is sent at a time, so that the server works while the rest is written.
const COPY_PIECE: usize = 32 << 10;

pub(crate) struct Postgres {
    client: Client,
    driver: Driver,
}

impl Postgres {
    pub(crate) fn open(database: &Database) -> Result<Self> {
        let driver = Driver::new(database.timeout)?;
        Ok(Self { client: driver.connect(connect::connect(database))?, driver })
    }

    fn first_value<V: FromSqlOwned>(&self, sql: &str, parameters: &[&str]) -> Result<Option<V>, Failure> {
        let rows = self.driver.run(self.client.query_typed(sql, &typed(parameters, &Type::TEXT)))?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
    }
}

impl Session for Postgres {
    fn describe(&mut self, name: &TableName) -> Result<Option<Table>, Failure> {
        self.driver.run(describe::describe(&self.client, name))
    }

    fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        self.driver.run(self.client.batch_execute(sql))
    }

    fn query(&mut self, sql: &str, parameters: &[&str]) -> Result<Option<i64>, Failure> {
        self.first_value(sql, parameters)
    }

    fn query_text(&mut self, sql: &str, parameters: &[&str]) -> Result<Option<String>, Failure> {
        self.first_value(sql, parameters)
    }

    fn apply(&mut self, table: &Table, batch: Batch<'_>) -> Result<(), Failure> {
        if table.key_len == 0 {
            return self.driver.run(copy(&self.client, table, batch));
        }
        let width = batch.columns.len();
        let arrays: Vec<Vec<_>> =
            (0..width).map(|column| batch.cells[column..].iter().step_by(width).map(Literal).collect()).collect();
        self.driver.run(self.client.query_typed(&by_key(table, batch), &typed(&arrays, &Type::TEXT_ARRAY))).map(drop)
    }
}

fn typed<'a>(values: &'a [impl ToSql + Sync], of: &Type) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    values.iter().map(|value| (value as _, of.clone())).collect()
}

async fn copy(client: &Client, table: &Table, batch: Batch<'_>) -> Result<(), tokio_postgres::Error> {
    let statement = format!("COPY {} ({}) FROM STDIN", table.quoted(), table.quote_columns(batch.columns));
    let mut server = pin!(client.copy_in(&statement).await?);
    let mut text = Vec::with_capacity(2 * COPY_PIECE);
    for row in batch.cells.chunks(batch.columns.len()) {
        for cell in row {
            match cell {
                Cell::Null => text.extend_from_slice(b"\\N"),
                cell => cell.write_literal(&mut text, escape_for_copy),
            }
            text.push(b'\t');
        }
        text.pop();
        text.push(b'\n');
        if text.len() >= COPY_PIECE {
            server.send(Bytes::copy_from_slice(&text)).await?;
            text.clear();
        }
    }
    server.send(Bytes::from(text)).await?;
    server.finish().await.map(drop)
}

fn escape_for_copy(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')) {
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(match text[at] {
            b'\t' => b"\\t",
            b'\n' => b"\\n",
            b'\r' => b"\\r",
            _ => b"\\\\",
        });
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

fn by_key(table: &Table, batch: Batch<'_>) -> String {
    let (name, columns) = (table.quoted(), table.quote_columns(batch.columns));
    let numbers = 1..=batch.columns.len();
    let casts = batch.columns.iter().map(|&index| table.columns[index].cast.as_deref().unwrap_or("text"));
    let rows = format!(
        "SELECT {} FROM unnest({}) AS given({})",
        join(numbers.clone().zip(casts).map(|(number, cast)| format!("c{number}::{cast}"))),
        join(numbers.clone().map(|number| format!("${number}"))),
        join(numbers.map(|number| format!("c{number}"))),
    );
    if batch.action == Action::Delete {
        return format!("DELETE FROM {name} WHERE ({columns}) IN ({rows})");
    }
    let (key, others) = batch.columns.split_at(table.key_len);
    let updates = join(others.iter().map(|&index| format!("{0} = excluded.{0}", table.quote_columns(&[index]))));
    format!(
        "INSERT INTO {name} AS stored ({columns}) OVERRIDING SYSTEM VALUE {rows} ON CONFLICT ({}) DO {}",
        table.quote_columns(key),
        if others.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {updates}") }
    )
}

/// A cell as an element of a `text[]`.
#[derive(Debug)]
struct Literal<'a>(&'a Cell<'a>);

impl ToSql for Literal<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Cause> {
        if *self.0 == Cell::Null {
            return Ok(IsNull::Yes);
        }
        self.0.write_literal(out, |text, out| out.extend_from_slice(text));
        Ok(IsNull::No)
    }

    fn accepts(of: &Type) -> bool {
        *of == Type::TEXT
    }

    to_sql_checked!();
}
