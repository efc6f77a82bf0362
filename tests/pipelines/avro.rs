//! Avro through Kafka and a real schema registry, between SQL and a typed job.

use crate::harness::{Folder, Workload, assert_same_rows};
use crate::services::Kafka;
use crate::sql::{TOTALS, kafka, sales, sales_in, start, totals};

const REGISTRY: &str = "http://127.0.0.1:8085/apis/ccompat/v6";

#[test]
#[ignore = "needs kafka and registry"]
fn upserts_with_keys_in_avro_read_back_as_the_table() {
    let (broker, folder, sales) = (Kafka::take(), Folder::new(), sales(500));
    let tables = format!(
        "{} CREATE TABLE totals (item INT PRIMARY KEY NOT ENFORCED, sold BIGINT, cents INT) WITH ({},
        'key.format' = 'avro-confluent', 'key.avro-confluent.url' = '{REGISTRY}', 'value.format' = 'avro-confluent',
        'value.avro-confluent.url' = '{REGISTRY}', 'value.fields-include' = 'EXCEPT_KEY', 'scan.bounded.mode' = 'latest-offset');",
        sales_in(&folder, &sales),
        kafka("upsert-kafka", &broker.topic("avro").name)
    );
    start(&folder, &format!("{tables} INSERT INTO totals {TOTALS}"), "--checkpoints state").wait().success("finished");
    let read = start(&folder, &format!("{tables} SELECT * FROM totals"), "").wait();
    assert_same_rows(&read.success("finished").rows(), &totals(&sales));
}

#[test]
#[ignore = "needs kafka and registry"]
fn every_type_reads_back_in_either_framing() {
    let (broker, folder) = (Kafka::take(), Folder::new());
    folder.write("t.json", r#"{"t":-128,"n":9007199254740993,"f":0.1,"d":-12345678901234.91,"s":"ä","b":"/wA=","yes":true,"day":"1969-12-31","clock":"23:59:59.5","ts":"9999-12-31 23:59:59.999999","i":"1969-12-31T23:59:59.5Z","a":[1,null],"m":{"a":null,"b":2.5},"r":{"y":[{"z":1}]}}
        {"t":1,"a":[]}"#);
    let table =
        "CREATE TABLE t (t TINYINT NOT NULL, n BIGINT, f FLOAT, d DECIMAL(20, 2), s STRING, b BYTES, yes BOOLEAN,
        day DATE, clock TIME(3), ts TIMESTAMP(6), i TIMESTAMP_LTZ(3), a ARRAY<INT>, m MAP<STRING, DOUBLE>,
        r ROW<x INT, y ARRAY<ROW<z INT>>>) WITH ('connector' = 'filesystem', 'path' = 't.json', 'format' = 'json');";
    let run = |script: String| start(&folder, &script, "").wait().success("finished").rows();
    for format in ["'avro'".to_owned(), format!("'avro-confluent', 'avro-confluent.url' = '{REGISTRY}'")] {
        let options = format!("{}, 'scan.bounded.mode' = 'latest-offset'", kafka("kafka", &broker.topic("avro").name));
        let tables =
            format!("{table} CREATE TABLE sent WITH ({options}, 'format' = {format}) LIKE t (EXCLUDING OPTIONS);");
        run(format!("{tables} INSERT INTO sent SELECT * FROM t"));
        assert_same_rows(&run(format!("{tables} SELECT * FROM sent")), &run(format!("{tables} SELECT * FROM t")));
    }
}

#[test]
#[ignore = "needs kafka and registry"]
fn a_typed_job_reads_what_a_script_wrote() {
    let (broker, folder) = (Kafka::take(), Folder::new());
    let (topic, from_file) = (broker.topic("avro"), Workload::HotItems.in_files(&folder, 2000));
    let script = format!(
        "CREATE TABLE sent WITH ({}, 'format' = 'avro-confluent', 'avro-confluent.url' = '{REGISTRY}') AS SELECT * FROM 'input'",
        kafka("kafka", &topic.name)
    );
    start(&folder, &script, "").wait().success("2000 written");
    let from_topic = |registry| {
        folder.run(&format!(
            "hot_items --input kafka://127.0.0.1:9092/{}?until=end&format=avro&registry={registry} --rejects -",
            topic.name
        ))
    };
    assert_eq!(from_topic(REGISTRY).success("finished").rows(), folder.run(&from_file).success("finished").rows());
    assert!(from_topic("http://127.0.0.1:8085/elsewhere").failure(&["schema registry", "404"]).stdout.is_empty());
}
