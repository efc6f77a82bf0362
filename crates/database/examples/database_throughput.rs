//! Times the table sink against a bare loop on the same client, on the servers that `scripts/services` runs.
//!
//! `cargo run --release -p sluiceway-database --all-features --example database_throughput -- [ROWS]`

use std::pin::pin;
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use mysql_async::prelude::Queryable;
use serde::Serialize;
use sluiceway_conformance::unique_name;
use sluiceway_connector::{Cause, Commit, Destination, Encoder, Output, SinkContext};
use sluiceway_database::TableSink;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;

type Result<T = ()> = std::result::Result<T, Cause>;

const MYSQL: &str = "mysql://sluiceway:sluiceway@127.0.0.1:3306/sluiceway";
const POSTGRES: &str = "postgres://sluiceway:sluiceway@127.0.0.1:5432/postgres";
const ROWS_PER_TRANSACTION: usize = 50_000;
const TRIES: usize = 3;

#[derive(Serialize)]
struct Report {
    item: i64,
    views: i64,
    label: String,
}

fn main() -> Result {
    let count: i64 = std::env::args().nth(1).map_or(Ok(1_000_000), |rows| rows.parse())?;
    let reports: Vec<_> =
        (0..count).map(|item| Report { item, views: item % 997, label: format!("item {item}") }).collect();
    let runtime = Builder::new_current_thread().enable_all().build()?;

    let mysql = runtime.block_on(mysql_async::Conn::from_url(format!("{MYSQL}?prefer_socket=false")))?;
    compare(&runtime, MYSQL, mysql, &reports)?;
    let (postgres, connection) = runtime.block_on(tokio_postgres::connect(POSTGRES, tokio_postgres::NoTls))?;
    runtime.spawn(connection);
    compare(&runtime, POSTGRES, postgres, &reports)
}

fn compare(runtime: &Runtime, url: &str, mut client: impl Bare, reports: &[Report]) -> Result {
    let mut best = [0.0_f64; 3];
    for way in (0..3).cycle().take(3 * TRIES) {
        runtime.block_on(client.run("DROP TABLE IF EXISTS throughput"))?;
        runtime.block_on(
            client.run("CREATE TABLE throughput (id SERIAL PRIMARY KEY, item BIGINT, views BIGINT, label TEXT)"),
        )?;
        let start = Instant::now();
        match way {
            0 => {
                reports.chunks(ROWS_PER_TRANSACTION).try_for_each(|reports| runtime.block_on(client.insert(reports)))?
            }
            _ => through_sink(url, reports, way == 2)?,
        }
        best[way] = best[way].max(reports.len() as f64 / start.elapsed().as_secs_f64());
    }
    runtime.block_on(client.run("DROP TABLE throughput"))?;
    runtime.block_on(client.run("DELETE FROM sluiceway_progress WHERE target = 'throughput'"))?;
    let server = url.split(':').next().unwrap_or_default();
    for (way, rate) in ["bare loop", "sink, at once", "sink, exactly once"].into_iter().zip(best) {
        println!("{server:9} {way:19} {rate:9.0} rows/s {:4.0}%", 100.0 * rate / best[0]);
    }
    Ok(())
}

/// Connecting and encoding are timed too. As in a job, another thread encodes.
fn through_sink(url: &str, reports: &[Report], exactly_once: bool) -> Result {
    let sink = TableSink::from_uri(format!("{url}?table=throughput").parse()?)?;
    let cx = SinkContext::fresh(unique_name("throughput-"));
    sink.prepare(&cx)?;
    let (mut writer, mut publisher) = (sink.writer(&cx)?, sink.publisher(&cx)?);
    let (encoded, outputs) = mpsc::sync_channel(1);
    thread::scope(|scope| {
        let chunks = reports.chunks(ROWS_PER_TRANSACTION).map(|reports| encode(&sink, reports));
        scope.spawn(move || chunks.into_iter().all(|output| encoded.send(output).is_ok()));
        for (first, output) in (0..).step_by(ROWS_PER_TRANSACTION).zip(outputs) {
            if exactly_once {
                publisher.publish(&Commit { first, cursor: 0, output: &output? })?;
            } else {
                writer.write(&output?)?;
            }
        }
        Ok(writer.flush()?)
    })
}

fn encode(sink: &TableSink<Report>, reports: &[Report]) -> Result<Output> {
    let mut output = Output::default();
    sink.header(&reports[0], &mut output.header)?;
    reports.iter().try_for_each(|report| output.push_with(&[], |out| sink.encode(report, out)))?;
    Ok(output)
}

/// A client, used in the fastest way that it offers without changing the server's settings.
trait Bare {
    async fn run(&mut self, sql: &str) -> Result;
    async fn insert(&mut self, reports: &[Report]) -> Result;
}

impl Bare for mysql_async::Conn {
    async fn run(&mut self, sql: &str) -> Result {
        Ok(self.query_drop(sql).await?)
    }

    async fn insert(&mut self, reports: &[Report]) -> Result {
        self.run("BEGIN").await?;
        for reports in reports.chunks(1000) {
            let sql = format!(
                "INSERT INTO throughput (item, views, label) VALUES {}",
                vec!["(?,?,?)"; reports.len()].join(",")
            );
            let values =
                reports.iter().flat_map(|report| [report.item.into(), report.views.into(), (&report.label).into()]);
            self.exec_drop(sql, values.collect::<Vec<mysql_async::Value>>()).await?;
        }
        self.run("COMMIT").await
    }
}

impl Bare for tokio_postgres::Client {
    async fn run(&mut self, sql: &str) -> Result {
        Ok(self.batch_execute(sql).await?)
    }

    async fn insert(&mut self, reports: &[Report]) -> Result {
        let copy = self.copy_in("COPY throughput (item, views, label) FROM STDIN BINARY").await?;
        let mut copy = pin!(BinaryCopyInWriter::new(copy, &[Type::INT8, Type::INT8, Type::TEXT]));
        for report in reports {
            copy.as_mut().write(&[&report.item, &report.views, &report.label]).await?;
        }
        copy.finish().await?;
        Ok(())
    }
}
