//! What is wrong with a script is said before anything runs, with its place.

use sluiceway::Job;
use sluiceway_sql::{Output, Session};

use crate::{rows, settings};

const TABLES: &str = "CREATE TABLE orders (id INT, product STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) \
    WITH ('connector' = 'filesystem', 'path' = 'orders', 'format' = 'json'); \
    CREATE TABLE totals (n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'totals', 'format' = 'csv');\n";

#[track_caller]
fn refusal(script: &str) -> String {
    let (job, mut sql) = (Job::new("refused", settings(1)), Session::new());
    let added = sql.execute(&format!("{TABLES}{script}")).and_then(|()| sql.add_to(&job, Output::Rows));
    added.map(drop).expect_err(script).to_string()
}

/// A `§` in each script marks the place of its fault.
#[test]
fn an_error_has_its_place_and_cause() {
    let scripts = [
        ("SELECT id, §prodcut FROM orders", "unknown column `prodcut`; did you mean `product`?"),
        ("SELECT o.§Id FROM orders o", "did you mean `id`?"),
        ("SELECT * FROM §order_s", "did you mean `orders`?"),
        ("SELECT §UPER(product) FROM orders", "did you mean `UPPER`?"),
        ("SELECT CAST(id AS §STRNG) FROM orders", "did you mean `STRING`?"),
        ("SELECT §UPPER(id) FROM orders", "`UPPER` cannot take (INT); it takes (STRING)"),
        ("SELECT * FROM orders WHERE §product = 1", "STRING cannot be compared with INT"),
        ("SELECT §id FROM orders a, orders b", "several tables have a column `id`"),
        ("SELECT SUM(id), §id FROM orders GROUP BY product", "`id` must be in GROUP BY"),
        ("SELECT * FROM orders WHERE §SUM(id) > 1", "cannot stand here"),
        ("SELECT * FROM (SELECT id, §FROM orders)", "expected an expression"),
        ("SELECT * FROM (SELECT id FROM orders WHERE id §id)", "expected"),
        ("SELECT §'open", "unterminated"),
        ("SELECT §REGEXP(product, '(') FROM orders", "the pattern is not valid"),
        ("SELECT * FROM orders ORDER BY §id", "needs a time attribute"),
        ("SELECT §ROW_NUMBER() OVER (ORDER BY id) FROM orders", "needs a limit"),
        ("SELECT * FROM §TUMBLE(TABLE orders, DESCRIPTOR(id), INTERVAL '1' DAY)", "`id` is none"),
        ("SELECT * FROM orders §MATCH_RECOGNIZE (PATTERN (A))", "MATCH_RECOGNIZE is not supported"),
        ("SELECT * FROM orders §/*+ OPTIONS('paht' = 'other') */", "did you mean `path`?"),
        ("SELECT §/*+ STATE_TTL('orders' = '1d') */ * FROM orders", "the hint STATE_TTL is not supported"),
        ("SELECT §RANK() OVER (ORDER BY id DESC) FROM orders", "for a top-N, use ROW_NUMBER"),
        ("SELECT §TIMESTAMP '2024-01-01 00:00:00.123456789'", "at most 6 digits"),
        ("§ALTER TABLE orders RENAME TO sales", "ALTER is not supported"),
        ("SET §'table.exec.state.tll' = '1 h'", "did you mean `table.exec.state.ttl`?"),
        ("SET §'table.local-time-zone' = 'Mars/Olympus'", "must be a time zone"),
        (
            "CREATE TABLE t WITH (§'json.ignore-parse-error' = 'true') LIKE orders",
            "did you mean `json.ignore-parse-errors`?",
        ),
        ("CREATE TABLE t (a INT) WITH (§'connector' = 'kafak')", "did you mean `kafka`?"),
        ("CREATE TABLE t WITH ('path' = §'${SLUICEWAY_UNSET}') LIKE orders", "SLUICEWAY_UNSET is not set"),
        ("INSERT INTO §totals SELECT COUNT(*) FROM orders", "only takes inserts"),
        ("INSERT INTO §totals SELECT product FROM orders", "`n` of `totals` is BIGINT"),
        ("SELECT 1; §SELECT 2", "only one SELECT"),
    ];
    let wrong = scripts.into_iter().filter_map(|(script, cause)| {
        let (error, place) =
            (refusal(&script.replace('§', "")), format!("line 2, column {}: ", script.find('§').unwrap() + 1));
        (!error.starts_with(&place) || !error.contains(cause)).then(|| format!("{script}: {error}\n"))
    });
    assert_eq!(String::from_iter(wrong), "");
}

#[test]
fn no_error_quotes_an_option() {
    for options in [
        "'password' 'hunter2'",
        "'connector' = 'print', 'password' = 'hunter2'",
        "'connector' = 'print', 'standard-error' = 'hunter2'",
    ] {
        assert!(!refusal(&format!("CREATE TABLE t (a INT) WITH ({options})")).contains("hunter2"));
    }
}

#[test]
fn nesting_has_a_limit() {
    let nested = |before: &str, inner: &str, after: &str, depth| {
        format!("{}{inner}{}", before.repeat(depth), after.repeat(depth))
    };
    let views = (1..40).map(|n| format!("CREATE VIEW v{n} AS SELECT * FROM v{0} UNION ALL SELECT * FROM v{0};", n - 1));
    let scripts = [
        format!("SELECT {}", nested("(", "1", ")", 5000)),
        format!("SELECT {}", nested("NOT ", "TRUE", "", 5000)),
        format!("SELECT {} FROM orders", nested("", "id", " + id", 20_000)),
        format!("SELECT {} FROM orders", nested("CASE WHEN TRUE THEN ", "id", " END", 5000)),
        format!("SELECT {} FROM orders", nested("COALESCE(", "id", ", 1)", 90)),
        format!("SELECT 1 FROM {}", nested("", "orders", ", orders", 5000)),
        format!("SELECT CAST(NULL AS {})", nested("ARRAY<", "INT", ">", 5000)),
        format!("CREATE VIEW v0 AS SELECT 1; {}", String::from_iter(views)),
    ];
    for error in scripts.map(|script| refusal(&script)) {
        assert!(["too deeply", "too large", "at most"].iter().any(|words| error.contains(words)), "{error}");
    }

    let (sum, alternatives) = (nested("", "a", " + a", 89), nested("", "a = 1", " OR a = 2", 1000));
    let query = nested("SELECT DISTINCT a FROM (", "VALUES (1)", ") AS t (a)", 40);
    assert_eq!(rows(&format!("SELECT {sum} AS s FROM ({query}) WHERE {alternatives}")), [r#"{"s":90}"#]);
}
