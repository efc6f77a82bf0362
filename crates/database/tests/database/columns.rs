//! Fields to columns, and values that fit or do not.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde_json::{Value, json};

use crate::fixture::{Server, Table, assert_says, fatality, prepare, rejection, write};

crate::on_both! {
    fields_find_their_columns_in_any_case
    milliseconds_go_into_integers_and_times_in_utc
    ids_of_64_bits_are_exact
    values_fit_exactly_or_are_rejected
    floats_keep_every_bit
    maps_may_vary_their_keys
    odd_names_are_quoted
    an_oversized_row_is_rejected
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    item_id: u64,
    agg_count: u32,
    report_time: i64,
}

fn fields_find_their_columns_in_any_case(server: Server) {
    let table = Table::with(server, "REPORTTIME BIGINT, item_id BIGINT, aggCount INT, note VARCHAR(9) DEFAULT 'none'");
    write(&table.prepared(""), &[Report { item_id: 7, agg_count: 42, report_time: 3000 }]).unwrap();
    assert_eq!(table.select("item_id, aggCount, reporttime, note"), ["7|42|3000|none"]);
    assert_says(fatality(&table.prepared(""), &json!({"itemId": 1, "item_id": 2})), "two fields");
}

fn milliseconds_go_into_integers_and_times_in_utc(server: Server) {
    let types = server.either("b DATETIME(3), c TIMESTAMP(3)", "b TIMESTAMP(3), c TIMESTAMPTZ");
    let table = Table::with(server, &format!("a BIGINT, {types}"));
    let at = 1_511_658_000_123_i64;
    let records = [json!({"a": at, "b": at, "c": at}), json!({"a": -1, "b": -1, "c": "2017-11-26T09:00:00.123+08:00"})];
    write(&table.prepared(""), &records).unwrap();
    let zoned = server.either("2017-11-26 01:00:00.123", "2017-11-26 01:00:00.123+00");
    assert_eq!(
        table.select("a, b, c"),
        [format!("{at}|2017-11-26 01:00:00.123|{zoned}"), format!("-1|1969-12-31 23:59:59.999|{zoned}")]
    );
}

fn ids_of_64_bits_are_exact(server: Server) {
    let unsigned = server.either("BIGINT UNSIGNED", "NUMERIC(20)");
    let table =
        Table::with(server, &format!("a BIGINT, b {unsigned}, c DECIMAL(20), d VARCHAR(20), e DOUBLE PRECISION"));
    let (sink, odd) = (table.prepared(""), (1_u64 << 53) + 1);
    write(&sink, &[json!({"a": odd, "b": u64::MAX, "c": u64::MAX, "d": u64::MAX})]).unwrap();
    assert_eq!(table.select("a, b, c, d"), [format!("{odd}|{0}|{0}|{0}", u64::MAX)]);
    assert_says(rejection(&sink, &json!({"a": u64::MAX})), "18446744073709551615 is outside");
    assert_says(rejection(&sink, &json!({"a": 1e17})), "not an exact whole number");
    assert_says(rejection(&sink, &json!({"e": odd})), "would be rounded");
}

/// A column's type, a value that it holds, how that reads back, and values that it does not hold.
type Case = (&'static str, Value, &'static str, Value);

fn cases(server: Server) -> Vec<Case> {
    let deep = (0..1001).fold(json!(1), |inner, _| Value::Array(vec![inner]));
    let mut cases = vec![
        ("SMALLINT", json!(-32768), "-32768", json!([32768, 1.5, "x", [1], {"a": 1}])),
        ("INT NOT NULL DEFAULT 1", json!("12"), "12", json!([null, 1_u64 << 31])),
        ("BOOLEAN", json!(true), server.either("1", "t"), json!(["yes", 200])),
        ("DECIMAL(5,2)", json!(-999.5), "-999.50", json!([1000, 0.001, "1.005", "NaN", true])),
        ("DECIMAL(30,10)", json!("12345678901234567890.0123456789"), "12345678901234567890.0123456789", json!([1e20])),
        (server.either("FLOAT", "REAL"), json!(0.1), "0.1", json!([0.123_456_789_012, 1e39, 16_777_217])),
        ("VARCHAR(3)", json!("商品🦀"), "商品🦀", json!(["abcd", "abc ", 1234])),
        ("VARCHAR(9)", json!({"a": 1}), r#"{"a":1}"#, json!([[1, 2, 3, 4, 5]])),
        ("DATE", json!("2024-02-29"), "2024-02-29", json!([1000, "2023-02-29", "2024-02-29T01:00:00Z"])),
        ("TIME(1)", json!("04:33:16.5"), "04:33:16.5", json!(["04:33:16.55", "25:00:00", "23:59:60"])),
        (server.either("DATETIME", "TIMESTAMP(0)"), json!(1000), "1970-01-01 00:00:01", json!([1001, i64::MAX, "now"])),
        (server.either("JSON", "JSONB"), json!({"a": ["\\u0000"]}), r#"{"a": ["\\u0000"]}"#, Value::Array(vec![deep])),
        (server.either("VARBINARY(2)", "BYTEA"), json!([104, 105]), server.either("hi", "\\x6869"), json!([[256], 1])),
    ];
    cases.extend(match server {
        Server::MySql => vec![
            ("TINYINT UNSIGNED", json!(255), "255", json!([-1, 256])),
            ("TINYTEXT", json!("é"), "é", json!(["é".repeat(128)])),
            ("TEXT CHARACTER SET latin1", json!("é€"), "é€", json!(["商"])),
            ("TEXT CHARACTER SET utf8mb3", json!("商"), "商", json!(["🦀"])),
            ("TEXT CHARACTER SET ascii", json!("a\0b"), "a\0b", json!(["é"])),
            (r"ENUM('it''s', 'a\\b', 'x,y')", json!("a\\b"), "a\\b", json!(["", "IT'S", 1, "x"])),
            ("BINARY(2)", json!("hi"), "hi", json!(["h", "high"])),
            ("TIMESTAMP NULL", json!(1000), "1970-01-01 00:00:01", json!([0, "2040-01-01"])),
            ("DOUBLE(6,2)", json!(1.25), "1.25", json!([1.255])),
        ],
        Server::Postgres => vec![
            ("TEXT", json!("\\N"), "\\N", json!(["a\0b"])),
            ("JSONB", json!("text"), "\"text\"", json!([{"a": "\0"}])),
            ("CHAR(2)", json!("ab"), "ab", json!(["abc"])),
            ("NUMERIC", json!(1e-20), "0.00000000000000000001", json!(["1e200000"])),
            ("UUID", json!("0".repeat(32)), "00000000-0000-0000-0000-000000000000", json!(["0000", 1])),
            (
                "VARCHAR(4)[]",
                json!(["a\"\\", null, "NULL"]),
                r#"{"a\"\\",NULL,"NULL"}"#,
                json!([["12345"], [["a"]], "a"]),
            ),
            ("INT[]", json!([]), "{}", json!([[1.5]])),
            ("INET", json!("10.0.0.1"), "10.0.0.1", json!([])),
            ("test_mood", json!("glad"), "glad", json!(["Glad", ""])),
            ("test_code", json!("ab"), "ab", json!(["abc", null])),
        ],
    });
    cases
}

fn values_fit_exactly_or_are_rejected(server: Server) {
    if server == Server::Postgres {
        Table::missing(server).sql(
            "DROP TYPE IF EXISTS test_mood, test_code CASCADE; \
             CREATE TYPE test_mood AS ENUM ('glad', 'sad'); CREATE DOMAIN test_code AS VARCHAR(2) NOT NULL",
        );
    }
    for (declared, good, stored, bad) in cases(server) {
        let table = Table::with(server, &format!("k INT UNIQUE, v {declared}"));
        // Appends and upserts reach PostgreSQL in different forms.
        for (k, options) in ["", "&key=k"].into_iter().enumerate() {
            let sink = table.prepared(options);
            write(&sink, &[json!({"k": k, "v": good})]).unwrap_or_else(|error| panic!("{declared}: {error}"));
            for value in bad.as_array().unwrap() {
                let record = Value::from_iter([("k", k.into()), ("v", value.clone())]);
                assert_says(rejection(&sink, &record), "column \"v\"");
            }
        }
        assert_eq!(table.select("v"), [stored, stored], "{declared}");
    }
}

fn floats_keep_every_bit(server: Server) {
    let table = Table::with(server, "v DOUBLE PRECISION, n DECIMAL(9,2)");
    let (sink, record) = (table.prepared(""), |name, value: f64| BTreeMap::from([(name, value)]));
    let mut values = vec![8.76e307, 0.1 + 0.2, f64::MIN_POSITIVE, f64::MAX, -1.0 / 3.0];
    assert_says(rejection(&sink, &record("n", f64::NAN)), "NaN");
    for special in [f64::NAN, f64::NEG_INFINITY] {
        match server {
            Server::MySql => assert_says(rejection(&sink, &record("v", special)), "is not finite"),
            Server::Postgres => values.push(special),
        }
    }
    write(&sink, &Vec::from_iter(values.iter().map(|&value| record("v", value)))).unwrap();
    let stored: Vec<f64> = table.select("v").iter().map(|text| text.parse().unwrap()).collect();
    assert_eq!(format!("{stored:?}"), format!("{values:?}"));
}

fn maps_may_vary_their_keys(server: Server) {
    let table = Table::with(server, "a INT NOT NULL, b INT, c INT DEFAULT 9");
    let sink = table.prepared("");
    let records: [&[_]; 4] =
        [&[("a", 1), ("b", 2), ("c", 3)], &[("a", 4)], &[("b", 6), ("a", 5)], &[("c", 8), ("a", 7)]];
    write(&sink, &records.map(|fields| fields.iter().copied().collect::<HashMap<_, _>>())).unwrap();
    assert_eq!(table.select("a, b, c"), ["1|2|3", "4|NULL|9", "5|6|9", "7|NULL|8"]);
    assert_says(rejection(&sink, &HashMap::from([("b", 1)])), "\"a\" needs a value");
}

fn odd_names_are_quoted(server: Server) {
    let mut table = Table::missing(server);
    let odd = "it's `a` \"b\" :c ? $1;";
    let quote = |name: &str| {
        server.either(format!("`{}`", name.replace('`', "``")), format!("\"{}\"", name.replace('"', "\"\"")))
    };
    let name = format!("{} {odd}", table.name);
    table.name = quote(&name);
    table.sql(&format!("CREATE TABLE @ ({} INT PRIMARY KEY, {} TEXT)", quote(odd), quote("select")));
    let database = sluiceway_database::Database::from_uri(server.url(server.port()).parse().unwrap()).unwrap();
    for (number, key) in [vec![], vec![odd]].into_iter().enumerate() {
        let sink = prepare(sluiceway_database::TableSink::new(database.clone(), &name).key(key)).unwrap();
        write(&sink, &[json!({odd: number, "select": odd})]).unwrap();
    }
    assert_eq!(table.sql("SELECT * FROM @ ORDER BY 1"), [format!("0|{odd}"), format!("1|{odd}")]);
}

fn an_oversized_row_is_rejected(server: Server) {
    let table = Table::with(server, server.either("v LONGTEXT", "v TEXT"));
    let sink = table.prepared("");
    assert_says(rejection(&sink, &json!({"v": "x".repeat(16 << 20)})), "the limit is 16777216");
    write(&sink, &[json!({"v": "x".repeat((16 << 20) - 8)})]).unwrap();
    assert_eq!(table.select("length(v)"), ["16777208"]);
}

#[test]
#[ignore = "needs postgres"]
fn serde_attributes_and_wrappers_are_followed() {
    #[derive(Serialize)]
    enum Mood {
        Glad,
    }
    #[derive(Serialize)]
    struct Wrapped(f32);
    #[derive(Serialize)]
    struct Inner {
        wide: i128,
    }
    #[derive(Serialize)]
    struct Record {
        seq: Option<u64>,
        mood: Mood,
        price: Wrapped,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        #[serde(flatten)]
        inner: Inner,
    }

    let table = Table::with(Server::Postgres, "mood TEXT, price NUMERIC(3,1), note TEXT, wide NUMERIC(39)");
    let record =
        Record { seq: None, mood: Mood::Glad, price: Wrapped(0.1), note: None, inner: Inner { wide: i128::MIN } };
    write(&table.prepared(""), &[record]).unwrap();
    assert_eq!(table.select("*"), [format!("1|Glad|0.1|NULL|{}", i128::MIN)]);
}
