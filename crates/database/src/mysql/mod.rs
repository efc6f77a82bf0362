//! MySQL: prepared statements of many rows each.

mod connect;
mod describe;

use chrono::{Datelike, Timelike};
use mysql_async::prelude::{FromValue, Queryable};
use mysql_async::{Conn, Value};
use sluiceway_connector::Result;

use crate::Database;
use crate::dialect::{TableName, join};
use crate::load::Batch;
use crate::row::{Action, Cell, civil};
use crate::session::{Driver, Failure, Session};
use crate::table::Table;

const MAX_PARAMETERS: usize = u16::MAX as usize;
const MAX_ROWS_PER_STATEMENT: usize = 1024;

pub(crate) struct MySql {
    connection: Conn,
    driver: Driver,
}

impl MySql {
    pub(crate) fn open(database: &Database) -> Result<Self> {
        let driver = Driver::new(database.timeout)?;
        Ok(Self { connection: driver.connect(connect::connect(database))?, driver })
    }

    fn first_value<V: FromValue>(&mut self, sql: &str, parameters: &[&str]) -> Result<Option<V>, Failure> {
        let row: Option<mysql_async::Row> = self.driver.run(self.connection.exec_first(sql, parameters.to_vec()))?;
        Ok(row.and_then(|row| row.get_opt(0)?.ok()))
    }
}

impl Session for MySql {
    fn describe(&mut self, name: &TableName) -> Result<Option<Table>, Failure> {
        self.driver.run(describe::describe(&mut self.connection, name))
    }

    fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        self.driver.run(self.connection.query_drop(sql))
    }

    fn query(&mut self, sql: &str, parameters: &[&str]) -> Result<Option<i64>, Failure> {
        self.first_value(sql, parameters)
    }

    fn query_text(&mut self, sql: &str, parameters: &[&str]) -> Result<Option<String>, Failure> {
        self.first_value(sql, parameters)
    }

    fn apply(&mut self, table: &Table, mut batch: Batch<'_>) -> Result<(), Failure> {
        // Nulls that pad a row take room in the packet which its stored form does not.
        let most = MAX_ROWS_PER_STATEMENT.min(MAX_PARAMETERS.min(table.max_bytes / 8) / batch.columns.len()).max(1);
        while batch.len() > 0 {
            // Powers of two, so that a few prepared statements serve every size.
            let (head, rest) = batch.split_at(1 << batch.len().min(most).ilog2());
            let values: Vec<_> = head.cells.iter().map(|&cell| value(cell)).collect();
            self.driver.run(self.connection.exec_drop(statement(table, head), values))?;
            batch = rest;
        }
        Ok(())
    }
}

fn statement(table: &Table, batch: Batch<'_>) -> String {
    let (name, columns) = (table.quoted(), table.quote_columns(batch.columns));
    let row = join(batch.columns.iter().map(|&index| match &table.columns[index].cast {
        Some(cast) if batch.action == Action::Delete => format!("CAST(? AS {cast})"),
        _ => "?".to_owned(),
    }));
    let mut rows = format!("({row}),").repeat(batch.len());
    rows.pop();
    match batch.action {
        Action::Delete => format!("DELETE FROM {name} WHERE ({columns}) IN ({rows})"),
        Action::Put if table.key_len == 0 => format!("INSERT INTO {name} ({columns}) VALUES {rows}"),
        Action::Put => {
            format!("INSERT INTO {name} ({columns}) VALUES {rows} ON DUPLICATE KEY UPDATE {}", updates(table, batch))
        }
    }
}

fn updates(table: &Table, batch: Batch<'_>) -> String {
    let names: Vec<_> = batch.columns.iter().map(|&index| table.quote_columns(&[index])).collect();
    join(names.iter().enumerate().map(|(position, name)| {
        if position < table.key_len && table.unique_indexes.len() > 1 {
            // MySQL updates whichever row clashes on any unique index. If that row has another key, fail instead:
            // a subquery of two rows is the one way for an expression to raise an error.
            format!("{name} = IF({name} = VALUES({name}), {name}, (SELECT NULL UNION ALL SELECT NULL))")
        } else {
            format!("{name} = VALUES({name})")
        }
    }))
}

fn value(cell: Cell<'_>) -> Value {
    match cell {
        Cell::Null => Value::NULL,
        Cell::Signed(number) => Value::Int(number),
        Cell::Unsigned(number) => Value::UInt(number),
        Cell::Float(bits) => Value::Double(f64::from_bits(bits)),
        Cell::Instant(micros) => {
            let time = civil(micros);
            let [month, day, hour, minute, second] =
                [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u8);
            Value::Date(time.year() as u16, month, day, hour, minute, second, time.nanosecond() / 1000)
        }
        Cell::Text(bytes) | Cell::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
    }
}
