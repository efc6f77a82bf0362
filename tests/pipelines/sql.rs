//! Scripts of `sluiceway run` between real servers.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{Folder, Running, assert_same_rows, example, next_parallelism, pause_up_to, rows};
use crate::services::{Input, Kafka, MYSQL, Output, POSTGRES, Pulsar, RabbitMq, Table};

const KILLS: usize = 10;
const HELPING: usize = 150;

pub(crate) fn start(folder: &Folder, script: &str, flags: &str) -> Running {
    folder.write("job.sql", script);
    let program = example("dedup").ancestors().nth(2).unwrap().join("sluiceway");
    Running::start(folder.command_for(&program, &format!("run job.sql {flags}")).env("PASSWORD", "sluiceway"))
}

pub(crate) fn kafka(connector: &str, topic: &str) -> String {
    format!("'connector' = '{connector}', 'topic' = '{topic}', 'properties.bootstrap.servers' = '127.0.0.1:9092'")
}

fn jdbc(url: &str, table: &Table) -> String {
    let login = "'username' = 'sluiceway', 'password' = '${PASSWORD}'";
    format!("'connector' = 'jdbc', 'url' = 'jdbc:{url}', 'table-name' = '{}', {login}", table.name)
}

/// Sales, each as its id, item and price in cents.
pub(crate) fn sales(count: usize) -> Vec<(usize, u32, u32)> {
    let mut random = Rng::with_seed(1);
    (0..count).map(|id| (id, random.u32(..40), random.u32(..10_000))).collect()
}

/// The JSON of each item's count and total. Some items drop out, and come back.
pub(crate) fn totals(sales: &[(usize, u32, u32)]) -> Vec<String> {
    let mut totals = BTreeMap::<_, (u32, u32)>::new();
    for (_, item, cents) in sales {
        let total = totals.entry(item).or_default();
        *total = (total.0 + 1, total.1 + cents);
    }
    let kept = totals.into_iter().filter(|(_, (sold, _))| sold % 3 > 0);
    kept.map(|(item, (sold, cents))| json!({"item": item, "sold": sold, "cents": cents}).to_string()).collect()
}

pub(crate) const TOTALS: &str = "SELECT item, COUNT(*), SUM(cents) FROM sales GROUP BY item HAVING COUNT(*) % 3 > 0";

/// Feeds sales to a script that inserts them somewhere, and kills it again and again.
fn survives(script: &str, output: &Table, expected: impl Fn(&[(usize, u32, u32)]) -> Vec<String>, broker: &Kafka) {
    let (folder, topic, sales) = (Folder::new(), broker.topic("json"), sales(HELPING * KILLS));
    let options = kafka("kafka", &topic.name);
    let script =
        format!("CREATE TABLE sales (id INT, item INT, cents INT) WITH ({options}, 'format' = 'json'); {script}");
    let (mut random, mut parallelism) = (Rng::with_seed(1), 1);
    let mut start = |random: &mut Rng| {
        parallelism = next_parallelism(parallelism, random);
        start(&folder, &script, &format!("--checkpoints state --checkpoint-interval 50ms --parallelism {parallelism}"))
    };
    let line = |(id, item, cents): &_| json!({"id": id, "item": item, "cents": cents}).to_string();
    for helping in sales.chunks(HELPING) {
        let (before, mut job) = (output.rows(), start(&mut random));
        let (first, second) = helping.split_at(HELPING / 2);
        topic.append(&Vec::from_iter(first.iter().map(line)));
        job.until("the table changes", || output.rows() != before);
        topic.append(&Vec::from_iter(second.iter().map(line)));
        pause_up_to(100, &mut random);
        assert!(job.kill().was_killed());
    }
    let (mut job, expected) = (start(&mut random), expected(&sales));
    let found = || rows(&output.rows().join("\n"));
    job.until_it_says("resuming");
    job.until("every row is out", || {
        let found = found();
        expected.iter().all(|row| found.contains(row))
    });
    job.stop("TERM").success("stopped");
    assert_same_rows(&found(), &expected);
}

#[test]
#[ignore = "needs kafka and mysql"]
fn from_kafka_to_a_table_with_no_key() {
    let broker = Kafka::take();
    let table =
        MYSQL.table("id INT, price DECIMAL(6, 2)", "JSON_OBJECT('id', id, 'cents', CAST(price * 100 AS SIGNED))");
    let options = jdbc("mysql://127.0.0.1:3306/sluiceway?useSSL=false", &table);
    let script = format!(
        "CREATE TABLE prices (id INT, price DECIMAL(6, 2)) WITH ({options}); INSERT INTO prices SELECT id, cents * 0.01 FROM sales"
    );
    let expected =
        |sales: &[_]| sales.iter().map(|(id, _, cents)| json!({"id": id, "cents": cents}).to_string()).collect();
    survives(&script, &table, expected, &broker);
}

#[test]
#[ignore = "needs kafka and mysql"]
fn updates_from_kafka_to_a_table_with_a_key() {
    let broker = Kafka::take();
    let table = MYSQL.table(
        "item INT PRIMARY KEY, sold BIGINT, cents INT",
        "JSON_OBJECT('item', item, 'sold', sold, 'cents', cents)",
    );
    let options = jdbc("mysql://127.0.0.1:3306/sluiceway", &table);
    let script = format!(
        "CREATE TABLE totals (item INT PRIMARY KEY NOT ENFORCED, sold BIGINT, cents INT) WITH ({options});
        INSERT INTO totals {TOTALS}"
    );
    survives(&script, &table, totals, &broker);
}

/// `CREATE TABLE sales`, for a file of them.
pub(crate) fn sales_in(folder: &Folder, sales: &[(usize, u32, u32)]) -> &'static str {
    folder
        .write("sales.csv", String::from_iter(sales.iter().map(|(id, item, cents)| format!("{id},{item},{cents}\n"))));
    "CREATE TABLE sales (id INT, item INT, cents INT) WITH ('connector' = 'filesystem', 'path' = 'sales.csv', 'format' = 'csv');"
}

#[test]
#[ignore = "needs kafka"]
fn upserts_and_tombstones_read_back_as_the_table() {
    let (broker, folder, sales) = (Kafka::take(), Folder::new(), sales(500));
    let topic = broker.topic("json");
    let tables = format!(
        "{} CREATE TABLE totals (item INT PRIMARY KEY NOT ENFORCED, sold BIGINT, cents INT, at TIMESTAMP_LTZ(3) METADATA FROM
        'timestamp' VIRTUAL) WITH ({}, 'key.format' = 'json', 'value.format' = 'csv', 'value.fields-include' = 'EXCEPT_KEY',
        'scan.bounded.mode' = 'latest-offset');",
        sales_in(&folder, &sales),
        kafka("upsert-kafka", &topic.name)
    );
    start(&folder, &format!("{tables} INSERT INTO totals {TOTALS}"), "").wait().success("finished");
    let read = start(&folder, &format!("{tables} SELECT item, sold, cents FROM totals WHERE at <= NOW()"), "").wait();
    assert_same_rows(&read.success("finished").rows(), &totals(&sales));
}

fn looks_up(table: &Table, url: &str) {
    let folder = Folder::new();
    let tables = format!(
        "CREATE TABLE items (id INT PRIMARY KEY NOT ENFORCED, name STRING, price DECIMAL(6, 2), since TIMESTAMP(3)) WITH ({});",
        jdbc(url, table)
    );
    let insert = "INSERT INTO items VALUES (1, 'lamp', 12.5, TIMESTAMP '2024-02-29 13:45:30.12'), (2, 'mug', 3, NULL)";
    start(&folder, &format!("{tables} {insert}"), "").wait().success("finished");
    let select =
        "SELECT n, name, price, since FROM (SELECT *, PROCTIME() AS now FROM (VALUES (1), (2), (3)) AS v (n)) AS t
        LEFT JOIN items FOR SYSTEM_TIME AS OF t.now ON id = n AND price > 5";
    let absent = |n| json!({"n": n, "name": null, "price": null, "since": null});
    let expected =
        [json!({"n": 1, "name": "lamp", "price": 12.5, "since": "2024-02-29 13:45:30.12"}), absent(2), absent(3)];
    let found = start(&folder, &format!("{tables} {select}"), "").wait().success("finished").rows();
    assert_eq!(found, expected.each_ref().map(Value::to_string));
}

#[test]
#[ignore = "needs mysql"]
fn a_lookup_in_mysql() {
    let table = MYSQL.table("id INT PRIMARY KEY, name TEXT, price DECIMAL(6, 2), since DATETIME(3)", "id");
    looks_up(&table, "mysql://127.0.0.1:3306/sluiceway");
}

#[test]
#[ignore = "needs postgres"]
fn a_lookup_in_postgres() {
    let table = POSTGRES.table("id INT PRIMARY KEY, name TEXT, price DECIMAL(6, 2), since TIMESTAMP(3)", "id");
    looks_up(&table, "postgresql://127.0.0.1:5432/postgres");
}

/// Writes sales to a table with these options, and reads them back.
fn round_trip(options: &str) {
    let (folder, sales) = (Folder::new(), sales(100));
    let tables = format!(
        "{} CREATE TABLE sent WITH ({options}, 'format' = 'json') LIKE sales (EXCLUDING OPTIONS);",
        sales_in(&folder, &sales)
    );
    start(&folder, &format!("{tables} INSERT INTO sent SELECT * FROM sales"), "").wait().success("finished");
    let copy = "CREATE TABLE copy WITH ('path' = 'copy.csv') LIKE sales; INSERT INTO copy SELECT * FROM sent";
    let mut job = start(&folder, &format!("{tables} {copy}"), "--checkpoints state --checkpoint-interval 50ms");
    job.until("every row is back", || folder.size("copy.csv") == folder.size("sales.csv"));
    job.stop("TERM").success("stopped");
    let lines = |name| Vec::from_iter(folder.read(name).lines().map(str::to_owned));
    assert_same_rows(&lines("copy.csv"), &lines("sales.csv"));
}

#[test]
#[ignore = "needs pulsar"]
fn through_pulsar() {
    let broker = Pulsar::take();
    let uri = broker.topic("sql").uri();
    let (_, topic) = uri.trim_start_matches("pulsar://").split('?').next().unwrap().split_once('/').unwrap();
    round_trip(&format!(
        "'connector' = 'pulsar', 'service-url' = 'pulsar://127.0.0.1:6650', 'topics' = 'persistent://{topic}'"
    ));
}

#[test]
#[ignore = "needs rabbitmq"]
fn through_rabbitmq() {
    let broker = RabbitMq::take();
    let uri = broker.uri();
    let (login, queue) = ("'username' = 'guest', 'password' = 'guest'", uri.rsplit_once("queue=").unwrap().1);
    round_trip(&format!("'connector' = 'rabbitmq', 'host' = '127.0.0.1', 'queue' = '{queue}', {login}"));
}
