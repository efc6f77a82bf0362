//! Resuming a script that has changed, and state that expires.

use std::time::Duration;

use serde_json::{Value, json};
use sluiceway::testing::Crashes;
use sluiceway::{Job, Settings};
use sluiceway_sql::{Op, Session};

use crate::{describe, settings, table};

/// Runs a query over a file that it follows, until it has given so many changes.
fn run_until(script: &str, settings: Settings, changes: usize) -> sluiceway::Result<Vec<(Op, Value)>> {
    let job = Job::new("resumed", settings);
    let (found, stopper) = (describe(&job, script)?.into_channel(100), job.stopper());
    let running = job.spawn();
    let found = found.iter().take(changes).collect();
    stopper.stop();
    running.join().map(|_| found)
}

#[test]
fn a_changed_query_resumes_only_if_its_state_fits() {
    let (folder, mut settings) = (tempfile::tempdir().unwrap(), settings(2));
    settings.checkpoints = Some(folder.path().join("state").display().to_string());
    let declare = |contents| {
        table(folder.path(), "k INT, a INT, b INT", "'format' = 'csv', 'source.monitor-interval' = '1s'", contents)
    };
    let first = run_until(&(declare("1,10,5\n") + "SELECT k, SUM(a) AS s FROM t GROUP BY k"), settings.clone(), 1);
    assert_eq!(first.unwrap(), [(Op::Insert, json!({"k": 1, "s": 10}))]);

    let t = declare("1,10,5\n1,20,5\n");
    let error = run_until(&format!("{t} SELECT k, SUM(b) AS s FROM t GROUP BY k"), settings.clone(), 1)
        .unwrap_err()
        .to_string();
    assert!(error.contains("SUM(a INT)") && error.contains("SUM(b INT)"), "{error}");
    let resumed = run_until(&format!("{t} SELECT SUM(a) + 1 AS more FROM t WHERE b > 0 GROUP BY k"), settings, 2);
    assert_eq!(resumed.unwrap(), [(Op::UpdateBefore, json!({"more": 11})), (Op::UpdateAfter, json!({"more": 31}))]);
}

#[test]
fn state_expires_by_the_wall_clock() {
    let (job, mut sql) = (Job::new("ttl", settings(2)), Session::new());
    let (feed, records) = job.channel(10);
    sql.table("t", "k INT", records).unwrap();
    let script = "SET 'table.exec.state.ttl' = '50 ms'; SELECT k, COUNT(*) AS n FROM t GROUP BY k";
    let found = sql.changes::<Value>(&job, script).unwrap().into_channel(10);
    let running = job.spawn();
    for _ in 0..2 {
        feed.send(json!({"k": 1})).unwrap();
        assert_eq!(found.recv().unwrap(), (Op::Insert, json!({"k": 1, "n": 1})));
        std::thread::sleep(Duration::from_millis(200));
    }
    drop(feed);
    running.join().unwrap();
}

#[test]
fn windows_stay_open_through_the_hour_that_comes_twice() {
    // From 01:00 in Berlin on the night when 02:00 to 03:00 passes twice, a row each minute for four hours.
    let (folder, seconds) =
        (tempfile::tempdir().unwrap(), (0..240).map(|minute| format!("{}\n", 1_729_983_600 + minute * 60)));
    let columns = "s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts";
    let script = table(folder.path(), columns, "'format' = 'csv'", &String::from_iter(seconds))
        + "SET 'table.local-time-zone' = 'Europe/Berlin';
        SELECT DATE_FORMAT(window_start, 'HH:mm') AS at, COUNT(*) AS n
        FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '30' MINUTES) GROUP BY window_start, window_end";
    let found = Crashes::seeded(1).check(|job| describe(job, &script).unwrap()).unwrap();
    let expected = [("01:00", 30), ("01:30", 30), ("02:00", 60), ("02:30", 60), ("03:00", 30), ("03:30", 30)];
    assert_eq!(found, expected.map(|(at, n)| (Op::Insert, json!({"at": at, "n": n}))));
}
