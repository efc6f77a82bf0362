use std::error::Error;
use std::sync::{Mutex, MutexGuard};

use mysql_async::prelude::Queryable;
use sluiceway_conformance::{Proxy, unique_name};
use tokio_postgres::NoTls;

use super::{Output, block_on, take_turn};

pub(crate) static MYSQL: Database = Database { scheme: "mysql", port: 3306, name: "sluiceway", turn: Mutex::new(()) };
pub(crate) static POSTGRES: Database =
    Database { scheme: "postgres", port: 5432, name: "postgres", turn: Mutex::new(()) };

pub(crate) struct Database {
    scheme: &'static str,
    port: u16,
    name: &'static str,
    turn: Mutex<()>,
}

pub(crate) struct Table {
    database: &'static Database,
    pub(crate) name: String,
    as_json: &'static str,
    proxy: Proxy,
    _turn: MutexGuard<'static, ()>,
}

impl Database {
    /// `as_json` is the SQL that turns a row back into the job's record.
    pub(crate) fn table(&'static self, columns: &str, as_json: &'static str) -> Table {
        let (_turn, name) = (take_turn(&self.turn), unique_name("pipeline_"));
        self.query(&format!("CREATE TABLE {name} ({columns})"));
        Table { database: self, name, as_json, proxy: Proxy::to(self.port), _turn }
    }

    fn url(&self, port: u16) -> String {
        format!("{}://sluiceway:sluiceway@127.0.0.1:{port}/{}", self.scheme, self.name)
    }

    /// The first column of each row.
    fn query(&self, sql: &str) -> Vec<String> {
        let url = self.url(self.port);
        let rows: Result<_, Box<dyn Error>> = block_on(async {
            if self.scheme == "mysql" {
                let mut connection = mysql_async::Conn::from_url(url + "?prefer_socket=false").await?;
                let rows = connection.query(sql).await?;
                connection.disconnect().await?;
                return Ok(rows);
            }
            let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
            tokio::spawn(connection);
            Ok(client.query(sql, &[]).await?.iter().map(|row| row.get(0)).collect())
        });
        rows.unwrap_or_else(|error| panic!("{sql}: {error:?}"))
    }
}

impl Output for Table {
    fn uri(&self) -> String {
        format!("{}?table={}", self.database.url(self.proxy.port()), self.name)
    }

    fn rows(&self) -> Vec<String> {
        self.database.query(&format!("SELECT {} FROM {}", self.as_json, self.name))
    }

    fn lose_next_reply(&self) {
        self.proxy.cut_after(|request| request.ends_with(b"COMMIT") || request.ends_with(b"COMMIT\0"));
    }

    fn proxy(&self) -> &Proxy {
        &self.proxy
    }
}
