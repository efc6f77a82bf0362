//! Tables made and read with the servers' own clients.

use std::any::Any;
use std::sync::{PoisonError, RwLock};

use mysql_async::prelude::Queryable;
use serde::Serialize;
use sluiceway_conformance::{Row, SinkFixture, unique_name};
use sluiceway_connector::{Cause, Destination, Encoder, Error, Output, Result, Sink, SinkContext};
use sluiceway_database::TableSink;
use tokio_postgres::{NoTls, SimpleQueryMessage};

/// Held for writing by a test that stops a server. A test must have only one table at a time.
static SERVERS: RwLock<()> = RwLock::new(());

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Server {
    MySql,
    Postgres,
}

impl Server {
    pub(crate) fn either<T>(self, mysql: T, postgres: T) -> T {
        if self == Self::MySql { mysql } else { postgres }
    }

    pub(crate) fn name(self) -> &'static str {
        self.either("mysql", "postgres")
    }

    pub(crate) fn port(self) -> u16 {
        self.either(3306, 5432)
    }

    pub(crate) fn url(self, port: u16) -> String {
        format!("{}://sluiceway:sluiceway@127.0.0.1:{port}/{}", self.name(), self.either("sluiceway", "postgres"))
    }

    /// Runs statements in UTC, and gives the rows with their values as text.
    pub(crate) fn sql(self, sql: &str) -> Vec<Vec<String>> {
        self.try_sql(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"))
    }

    fn try_sql(self, sql: &str) -> Result<Vec<Vec<String>>, Cause> {
        let url = self.url(self.port());
        let text = |value: Option<&str>| value.unwrap_or("NULL").to_owned();
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            if self == Self::MySql {
                let mut connection = mysql_async::Conn::from_url(url + "?prefer_socket=false").await?;
                connection.query_drop("SET time_zone = '+00:00'").await?;
                let rows: Vec<mysql_async::Row> = connection.query(sql).await?;
                connection.disconnect().await?;
                let value = |value| text(mysql_async::from_value::<Option<String>>(value).as_deref());
                return Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(value).collect()).collect());
            }
            let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
            tokio::spawn(connection);
            client.batch_execute("SET TIME ZONE 'UTC'").await?;
            let rows = client.simple_query(sql).await?.into_iter().filter_map(|message| match message {
                SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|index| text(row.get(index))).collect()),
                _ => None,
            });
            Ok(rows.collect())
        })
    }
}

pub(crate) struct Table {
    pub(crate) server: Server,
    pub(crate) name: String,
    turn: Box<dyn Any>,
}

impl Table {
    /// A name that no table has yet.
    pub(crate) fn missing(server: Server) -> Self {
        let turn = Box::new(SERVERS.read().unwrap_or_else(PoisonError::into_inner));
        Self { server, name: unique_name("t"), turn }
    }

    /// A table with these columns, after a serial `seq` that keeps the order of arrival.
    pub(crate) fn with(server: Server, columns: &str) -> Self {
        let table = Self::missing(server);
        let serial = server.either("BIGINT AUTO_INCREMENT", "BIGSERIAL");
        table.sql(&format!("CREATE TABLE @ (seq {serial} PRIMARY KEY, {columns})"));
        table
    }

    pub(crate) fn of_rows(server: Server) -> Self {
        Self::with(server, "id BIGINT NOT NULL, text TEXT NOT NULL")
    }

    /// Waits until no other test runs, and keeps it so.
    pub(crate) fn alone(mut self) -> Self {
        self.turn = Box::new(());
        self.turn = Box::new(SERVERS.write().unwrap_or_else(PoisonError::into_inner));
        self
    }

    /// Runs a statement in which `@` is the table, and gives each row as its values with `|` between.
    pub(crate) fn sql(&self, sql: &str) -> Vec<String> {
        self.server.sql(&sql.replace('@', &self.name)).iter().map(|row| row.join("|")).collect()
    }

    pub(crate) fn select(&self, columns: &str) -> Vec<String> {
        self.sql(&format!("SELECT {columns} FROM @ ORDER BY seq"))
    }

    pub(crate) fn uri(&self, port: u16, options: &str) -> String {
        format!("{}?table={}{options}", self.server.url(port), self.name)
    }

    pub(crate) fn sink_via<T>(&self, port: u16, options: &str) -> TableSink<T> {
        TableSink::from_uri(self.uri(port, options).parse().unwrap()).unwrap()
    }

    pub(crate) fn unprepared<T>(&self, options: &str) -> TableSink<T> {
        self.sink_via(self.server.port(), options)
    }

    pub(crate) fn prepared<T: 'static>(&self, options: &str) -> TableSink<T> {
        prepare(self.unprepared(options)).unwrap()
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        let _ = self.server.try_sql(&format!("DROP TABLE IF EXISTS {}", self.name));
        let _ = self.server.try_sql(&format!("DELETE FROM sluiceway_progress WHERE target = '{}'", self.name));
    }
}

impl SinkFixture for Table {
    fn sink(&self) -> Box<dyn Sink<Row>> {
        Box::new(self.unprepared(""))
    }

    fn read_back(&self) -> Vec<Row> {
        let rows = self.server.sql(&format!("SELECT id, text FROM {} ORDER BY seq", self.name));
        rows.into_iter().map(|mut row| Row { id: row[0].parse().unwrap(), text: row.remove(1) }).collect()
    }
}

pub(crate) fn prepare<T: 'static>(sink: TableSink<T>) -> Result<TableSink<T>> {
    sink.prepare(&SinkContext::fresh("slot")).map(|_| sink)
}

pub(crate) fn write<T: Serialize + 'static>(sink: &TableSink<T>, records: &[T]) -> Result<()> {
    let mut output = Output::default();
    sink.header(&records[0], &mut output.header).unwrap();
    records.iter().for_each(|record| output.push_with(&[], |out| sink.encode(record, out)).unwrap());
    sink.writer(&SinkContext::fresh("slot"))?.write(&output)
}

/// Why the record is a bad one.
#[track_caller]
pub(crate) fn rejection<T: Serialize + 'static>(sink: &TableSink<T>, record: &T) -> String {
    let Err(cause) = sink.encode(record, &mut Vec::new()) else { panic!("{} was accepted", serde_json::json!(record)) };
    assert!(!cause.is::<Error>(), "this would end the job: {cause}");
    cause.to_string()
}

/// The error with which the record ends the job.
#[track_caller]
pub(crate) fn fatality<T: Serialize + 'static>(sink: &TableSink<T>, record: &T) -> String {
    sink.encode(record, &mut Vec::new()).unwrap_err().downcast::<Error>().expect("it is only a bad record").to_string()
}

#[track_caller]
pub(crate) fn assert_says(message: impl ToString, words: &str) {
    let message = message.to_string();
    assert!(message.contains(words) && !message.contains('\n'), "{message:?} is not one line with {words:?}");
}
