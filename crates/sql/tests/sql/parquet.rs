//! Parquet files as tables.

use tempfile::tempdir;

use crate::connectors::execute;
use crate::{rows, run, settings, table};

/// Written by pyarrow.
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../parquet/tests/parquet/sample.parquet");

#[test]
fn every_type_reads_back_as_it_was_written() {
    let folder = tempdir().unwrap();
    let columns =
        "t TINYINT, n BIGINT, f FLOAT, d DECIMAL(20, 2), s STRING, b BYTES, yes BOOLEAN, day DATE, clock TIME(3),
        ts TIMESTAMP(6), i TIMESTAMP_LTZ(3), a ARRAY<INT>, m MAP<INT, STRING>, r ROW<x INT, y ARRAY<DATE>>";
    let contents = r#"{"t":-128,"n":9007199254740993,"f":0.1,"d":-123456789012345678.91,"s":"ä","b":"/wA=","yes":true,"day":"1969-12-31","clock":"23:59:59.5","ts":"9999-12-31 23:59:59.999999","i":"1969-12-31T23:59:59.5Z","a":[1,null],"m":{"2":"b","1":null},"r":{"y":["2024-02-29"]}}
        {"a":[],"m":{}}"#;
    let (t, out) = (table(folder.path(), columns, "'format' = 'json'", contents), folder.path().join("out"));
    let script = format!("{t} CREATE TABLE p WITH ('path' = '{}', 'format' = 'parquet') LIKE t;", out.display());
    execute(&format!("{script} INSERT INTO p SELECT * FROM t"));
    let read = |name: &str| rows(&format!("{script} SELECT *, CAST(d AS STRING) AS exact FROM {name}"));
    assert_eq!([read("p"), read(&format!("'{}'", out.display()))], [read("t"), read("t")]);
    assert_eq!(rows(&format!("{script} SELECT COUNT(*) AS n FROM p")), [r#"{"n":2}"#]);
}

#[test]
fn a_table_may_declare_other_columns_than_a_file_has() {
    let script = format!(
        "CREATE TABLE p (`at` TIMESTAMP(3), WEIGHT DOUBLE, absent INT, price STRING)
        WITH ('connector' = 'filesystem', 'path' = '{SAMPLE}', 'format' = 'parquet'); SELECT * FROM p WHERE WEIGHT < 2"
    );
    assert_eq!(
        rows(&script),
        [r#"{"WEIGHT":1.0,"absent":null,"at":"2024-02-29 13:45:30.123","price":"123456789012345678.91"}"#]
    );
    assert_eq!(rows(&format!("SELECT MAX(orderid) AS id FROM '{SAMPLE}'")), [r#"{"id":18446744073709551615}"#]);
}

#[test]
fn what_hive_nests_is_read_unless_its_checksum_fails() {
    let (folder, mut bytes) = (tempdir().unwrap(), std::fs::read(SAMPLE.replace("sample.", "hive.")).unwrap());
    let columns = "lease ROW<name STRING, validTo ARRAY<TIMESTAMP(3)>>";
    let file = folder.path().join("leases");
    let script = format!(
        "CREATE TABLE p ({columns}) WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'parquet');
        SELECT p.lease.* FROM p",
        file.display()
    );
    std::fs::write(&file, &bytes).unwrap();
    assert_eq!(rows(&script), [r#"{"name":"lamp","validTo":["9999-12-31 00:00:00"]}"#]);
    let name = bytes.windows(4).position(|it| it == b"lamp").unwrap();
    bytes[name] = b'd';
    std::fs::write(&file, &bytes).unwrap();
    assert!(run(&script, settings(1)).unwrap_err().to_string().contains("leases: it cannot be read"));
}
