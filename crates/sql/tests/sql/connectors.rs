//! The connectors and formats that need no server.

use std::fs;

use sluiceway::Job;
use sluiceway_sql::{Output, Session};
use tempfile::tempdir;

use crate::{rows, run, settings, table};

pub(crate) fn execute(script: &str) {
    let (job, mut sql) = (Job::new("insert", settings(2)), Session::new());
    sql.execute(script).unwrap();
    drop(sql.add_to(&job, Output::Rows).unwrap());
    job.run().unwrap();
}

#[test]
fn what_a_statement_set_writes_reads_back_the_same() {
    let folder = tempdir().unwrap();
    let columns = "s STRING, d DECIMAL(20, 2), f DOUBLE, b BYTES, ts TIMESTAMP(6), i TIMESTAMP_LTZ(3), a ARRAY<INT>, r ROW<x INT, y DATE>";
    let contents = r#"{"r":{"y":"2024-02-29","x":1},"s":"a,\"b\"\nc","d":123456789012345678.91,"f":1e300,"b":"AAE=","a":[1,2]}
        {"s":"","ts":"9999-12-31 23:59:59.999999","i":"1969-12-31T23:59:59.5Z","a":[],"s":"twice"}"#;
    let mut script = table(folder.path(), columns, "'format' = 'json'", contents);
    for format in ["json", "csv"] {
        let path = folder.path().join(format);
        script += &format!("CREATE TABLE {format} WITH ('path' = '{}', 'format' = '{format}') LIKE t;", path.display());
    }
    execute(&format!(
        "{script} EXECUTE STATEMENT SET BEGIN INSERT INTO json SELECT * FROM t; INSERT INTO csv SELECT * FROM t; END;"
    ));
    let read = |name| rows(&format!("{script} SELECT *, CAST(d AS STRING) AS exact FROM {name}"));
    assert!(read("t").concat().contains(r#""exact":"123456789012345678.91""#));
    assert_eq!([read("json"), read("csv")], [read("t"), read("t")]);
}

#[test]
fn a_number_read_as_text_keeps_its_digits() {
    let (folder, numbers) = (tempdir().unwrap(), ["-0.0", "12.50", "123456789012345678901234567890", "1e3"]);
    let lines = numbers.map(|number| format!(r#"{{"other":"a\n","n":{number}}}"#)).join("\n");
    let t = table(folder.path(), "n STRING, other STRING", "'format' = 'json'", &lines);
    assert_eq!(rows(&format!("{t} SELECT * FROM t")), numbers.map(|it| format!(r#"{{"n":"{it}","other":"a\n"}}"#)));
}

#[test]
fn hints_change_options_for_one_use() {
    let folder = tempdir().unwrap();
    let t = table(folder.path(), "a INT, b INT", "'format' = 'csv'", "1;2\n3;4;5\n");
    let hint = format!("/*+ OPTIONS('path' = '{}') */", folder.path().join("copy").display());
    let lenient = "/*+ OPTIONS('csv.field-delimiter' = ';', 'csv.ignore-parse-errors' = 'true') */";
    execute(&format!("{t} INSERT INTO t {hint} (b, a) SELECT old.a, old.b FROM t {lenient} AS old"));
    assert_eq!(rows(&format!("{t} SELECT * FROM t {hint}")), [r#"{"a":2,"b":1}"#]);
}

#[test]
fn debezium_gives_and_takes_changes() {
    let folder = tempdir().unwrap();
    let events = r#"{"before":null,"after":{"id":1,"n":5},"op":"c"}
        {"before":null,"after":{"id":2,"n":7},"op":"r"}
        {"before":{"id":1,"n":5},"after":{"id":1,"n":6},"op":"u","source":{}}
        {"before":{"id":2,"n":7},"after":null,"op":"d"}"#;
    let t = table(folder.path(), "id INT, n INT", "'format' = 'debezium-json'", events);
    let sums = run(&format!("{t} SELECT SUM(n) AS s FROM t"), settings(2)).unwrap();
    assert_eq!(
        Vec::from_iter(sums.iter().filter(|(op, _)| op.adds()).map(|(_, row)| row["s"].clone())),
        [5, 12, 13, 6]
    );

    let copy = format!("{t} CREATE TABLE copy WITH ('path' = '{}/copy') LIKE t;", folder.path().display());
    execute(&format!("{copy} INSERT INTO copy SELECT * FROM t"));
    assert_eq!(rows(&format!("{copy} SELECT * FROM copy")), [r#"{"id":1,"n":6}"#]);
}

#[test]
fn canal_sends_only_the_old_values_that_changed() {
    let folder = tempdir().unwrap();
    let events = r#"{"data":[{"id":"1","n":"5"},{"id":"2","n":"7"}],"old":null,"type":"INSERT","table":"stock"}
        {"data":null,"type":"ALTER","isDdl":true,"table":"stock"}
        {"data":[{"id":"9","n":"9"}],"type":"INSERT","table":"other"}
        {"data":[{"id":"1","n":"6"}],"old":[{"n":"5"}],"type":"UPDATE","table":"stock"}
        {"data":[{"id":"2","n":"7"}],"type":"DELETE","table":"stock"}"#;
    let t =
        table(folder.path(), "id INT, n INT", "'format' = 'canal-json', 'canal-json.table.include' = 'st.*'", events);
    assert_eq!(rows(&format!("{t} SELECT * FROM t")), [r#"{"id":1,"n":6}"#]);
}

#[test]
fn raw_gives_each_line() {
    let folder = tempdir().unwrap();
    let t = table(folder.path(), "line STRING", "'format' = 'raw'", "a b\nb\n");
    let words = rows(&format!("{t} SELECT w, COUNT(*) AS n FROM t, UNNEST(SPLIT(line, ' ')) AS e (w) GROUP BY w"));
    assert_eq!(words, [r#"{"n":1,"w":"a"}"#, r#"{"n":2,"w":"b"}"#]);
}

#[test]
fn datagen_feeds_windows_of_processing_time() {
    let script = "CREATE TABLE t (id INT, v INT, s STRING, now AS PROCTIME()) WITH (
            'connector' = 'datagen', 'rows-per-second' = '1000', 'fields.id.kind' = 'sequence', 'fields.id.start' = '1',
            'fields.id.end' = '100', 'fields.v.min' = '3', 'fields.v.max' = '5', 'fields.s.length' = '4');
        SELECT SUM(ids) AS ids, MIN(low) AS low, MAX(high) AS high, MAX(size) AS size FROM (
            SELECT SUM(id) AS ids, MIN(v) AS low, MAX(v) AS high, MAX(CHAR_LENGTH(s)) AS size
            FROM TUMBLE(TABLE t, DESCRIPTOR(now), INTERVAL '0.02' SECOND) GROUP BY window_start, window_end)";
    assert_eq!(rows(script), [r#"{"high":5,"ids":5050,"low":3,"size":4}"#]);
}

#[test]
fn a_quoted_file_is_a_table() {
    let folder = tempdir().unwrap();
    let select = |name: &str, contents: &str, columns: &str| {
        fs::write(folder.path().join(name), contents).unwrap();
        rows(&format!("SELECT {columns} FROM '{}'", folder.path().join(name).display()))
    };
    let csv = select("a.csv", "zip;n;day\n007;1;2024-02-29\n010;2.5;\n", "zip, n * 2 AS n, YEAR(day) AS y");
    assert_eq!(csv, [r#"{"n":2.0,"y":2024,"zip":"007"}"#, r#"{"n":5.0,"y":null,"zip":"010"}"#]);
    assert_eq!(select("b.csv", "1,x\n", "*"), [r#"{"f0":1,"f1":"x"}"#]);
    let json = select("c.jsonl", "{\"a\":{\"b\":[1]}}\n{\"c\":true}\n", "a.b[1] + 1 AS b, c");
    assert_eq!(json, [r#"{"b":2,"c":null}"#, r#"{"b":null,"c":true}"#]);
}

#[test]
fn a_row_that_fails_is_a_bad_record() {
    let folder = tempdir().unwrap();
    let t = table(folder.path(), "a INT, s STRING", "'format' = 'csv'", "2,4\n0,x\nten,1\n1,y\n");
    let error = run(&format!("{t} SELECT 8 / a AS q FROM t"), settings(2)).unwrap_err().to_string();
    assert!(error.contains("line 2") && error.contains("division by zero"), "{error}");

    let (rejects, mut settings) = (folder.path().join("rejects.jsonl"), settings(2));
    settings.rejects = Some(rejects.clone().into());
    let guarded = "SELECT CAST(s AS INT) AS n, a = 0 OR 8 / a > 1 AS ok FROM t WHERE 8 / a > 0 AND a * 1 <> 0";
    assert_eq!(run(&format!("{t} {guarded}"), settings).unwrap().len(), 1);
    let rejects = fs::read_to_string(rejects).unwrap();
    assert!(
        matches!(Vec::from_iter(rejects.lines())[..], [a, b] if a.contains("'ten'") && b.contains("'y' is not a valid INT")),
        "{rejects}"
    );
}
