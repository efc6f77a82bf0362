//! `sluiceway run`.

use std::process::Command;

use crate::sluiceway;

const COUNTS: &str =
    "SELECT k, COUNT(*) AS n FROM (VALUES ('a'), ('b'), ('b')) AS t (k) GROUP BY k ORDER BY n DESC LIMIT 5";

/// The lines before the summary.
#[track_caller]
fn output(args: &[&str]) -> String {
    let (status, text) = sluiceway(args);
    assert_eq!(status, 0, "{text}");
    text.split("sql finished").next().unwrap().to_owned()
}

#[test]
fn a_pipe_gets_the_final_rows_in_order_or_every_change() {
    assert_eq!(output(&["run", "-c", COUNTS]), "{\"k\":\"b\",\"n\":2}\n{\"k\":\"a\",\"n\":1}\n");
    assert_eq!(output(&["run", "--changelog", "-c", "SELECT 1 + 1"]), "{\"op\":\"+I\",\"row\":{\"EXPR$0\":2}}\n");
}

#[test]
fn print_and_explain_write_to_standard_output() {
    let tables = "CREATE TABLE p (k STRING, n INT) WITH ('connector' = 'print');";
    assert_eq!(output(&["run", "-c", &format!("{tables} INSERT INTO p (k) VALUES ('a')")]), "+I[a, null]\n");
    let created = "CREATE TABLE p WITH ('connector' = 'print') AS SELECT 1.50, TRUE";
    assert_eq!(output(&["run", "-c", created]), "+I[1.50, true]\n");
    let plan = output(&["run", "-c", &format!("EXPLAIN {COUNTS}")]);
    assert!(
        plan.contains("Top 5 by () in the order (n DESC) [updating]") && plan.contains("Aggregate (COUNT()) by ("),
        "{plan}"
    );
}

#[test]
fn an_error_points_at_its_place_and_shows_no_quoted_text() {
    let expected = "error: line 2, column 19: unknown column `b`; did you mean `a`?
  SELECT '.......', b FROM t
                    ^\n";
    assert_eq!(
        sluiceway(&["run", "-c", "CREATE VIEW t AS SELECT 1 AS a;\nSELECT 'hunter2', b FROM t"]),
        (1, expected.to_owned())
    );
}

#[test]
fn the_five_jobs_run_as_scripts() {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let data = |name: &str| format!("{root}/crates/sql/tests/sql/cases/data/{name}");
    let jobs = [
        ("dedup", "news.jsonl", true),
        ("hot_items", "behavior.jsonl", true),
        ("unique_visitors", "visits.csv", true),
        ("matchmaking", "seekers.jsonl", true),
        ("iot_alarms", "readings.jsonl", false),
    ];
    for (job, input, has_case) in jobs {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sluiceway"));
        command.args(["run", &format!("{root}/examples/sql/{job}.sql")]).env("INPUT", data(input));
        let output = command.env("LEFT", data(input)).env("RIGHT", data("partners.jsonl")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // The conformance case of that name asks the same, in other words.
        let lines = String::from_utf8(output.stdout).unwrap().lines().count();
        let expected =
            || std::fs::read_to_string(data(&format!("../job_{job}/expected.jsonl"))).unwrap().lines().count();
        assert!(if has_case { lines == expected() } else { lines > 0 }, "{job} gave {lines} rows");
    }
}
