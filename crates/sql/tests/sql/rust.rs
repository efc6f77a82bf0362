//! SQL in a job that is written in Rust.

use serde::{Deserialize, Serialize};
use sluiceway::{Job, Timestamp};
use sluiceway_sql::Session;

use crate::settings;

#[derive(Clone, Serialize)]
struct Click {
    page: &'static str,
    second: i64,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Count {
    page: String,
    clicks: u64,
}

#[test]
fn a_stream_with_times_becomes_a_table_and_a_stream_again() {
    let (job, mut sql) = (Job::new("clicks", settings(2)), Session::new());
    let clicks = [("home", 1), ("home", 45), ("home", 70)].map(|(page, second)| Click { page, second });
    let columns = "page STRING, ts TIMESTAMP_LTZ(3) METADATA FROM 'rowtime', WATERMARK FOR ts AS SOURCE_WATERMARK()";
    sql.table("clicks", columns, job.iter(clicks).event_time(|click| Timestamp::from_secs(click.second))).unwrap();
    let query = "SELECT page, COUNT(*) AS clicks FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' MINUTE)
        GROUP BY page, window_start, window_end";
    let counts = sql.query::<Count>(&job, query).unwrap().collect();
    let error = sql.query::<Count>(&job, "SELECT page, COUNT(*) AS clicks FROM clicks GROUP BY page").err().unwrap();
    job.run().unwrap();
    assert_eq!(counts.take(), [2, 1].map(|clicks| Count { page: "home".into(), clicks }));
    assert!(error.to_string().contains("read it with `changes`"));
}

#[test]
fn a_function_sees_nulls_and_can_fail_its_row() {
    let run = |values: &str| {
        let (job, mut sql) = (Job::new("halves", settings(1)), Session::new());
        let halve = |(number, default): (Option<i64>, i64)| match number.unwrap_or(default) {
            number if number % 2 == 0 => Ok([number / 2; 2]),
            _ => Err("it is odd".into()),
        };
        sql.function("halves", &["BIGINT", "BIGINT"], "ARRAY<INT>", halve)?;
        let query = format!("SELECT HALVES(n, 8)[2] AS half FROM (VALUES {values}) AS t (n)");
        let halves = sql.query::<serde_json::Value>(&job, &query)?.map(|row| row["half"].as_i64()).collect();
        job.run().map(|_| halves.take())
    };
    assert_eq!(run("(2), (NULL)").unwrap(), [Some(1), Some(4)]);
    assert!(run("(3)").unwrap_err().to_string().contains("`HALVES`: it is odd"));
}
