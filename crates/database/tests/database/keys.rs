//! Upserts and deletions.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use sluiceway_connector::ErrorKind;

use crate::fixture::{Server, Table, assert_says, fatality, prepare, rejection, write};

crate::on_both! {
    changes_apply_as_if_one_by_one
    a_closure_picks_deletions
    large_decimal_keys_stay_apart
    a_clash_on_another_unique_column_overwrites_nothing
    a_key_needs_an_index_and_a_value
    a_deletion_under_another_spelling_is_not_lost
    a_unique_value_may_pass_from_key_to_key
}

fn changes_apply_as_if_one_by_one(server: Server) {
    let table = Table::with(server, "x INT, y INT DEFAULT 0, b VARCHAR(9), a INT, UNIQUE (a, b)");
    let sink = table.prepared("&key=B,a&delete=gone");
    let mut model = BTreeMap::new();
    let mut seed = 1_u64;
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % below
    };
    for size in [1, 5, 40, 600, 3] {
        let changes = (0..size).map(|_| {
            let (a, b, number) = (random(10), format!("b{}", random(3)), random(1000));
            let row = model.entry((a, b.clone())).or_insert((None, 0));
            match random(4) {
                0 => {
                    model.remove(&(a, b.clone()));
                    json!({"a": a, "b": b, "gone": true, "x": "ignored"})
                }
                1 => {
                    row.0 = Some(number);
                    json!({"a": a, "b": b, "x": number, "gone": false})
                }
                2 => {
                    row.1 = number;
                    json!({"a": a, "b": b, "y": number})
                }
                _ => json!({"a": a, "b": b}),
            }
        });
        write(&sink, &changes.collect::<Vec<_>>()).unwrap();
        let show = |x: &Option<u64>| x.map_or("NULL".to_owned(), |x| x.to_string());
        let expected: Vec<_> = model.iter().map(|((a, b), (x, y))| format!("{a}|{b}|{}|{y}", show(x))).collect();
        assert_eq!(table.sql("SELECT a, b, x, y FROM @ ORDER BY a, b"), expected);
    }
}

#[derive(Serialize)]
struct Stock {
    item: u32,
    count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

fn a_closure_picks_deletions(server: Server) {
    let table = Table::with(server, "item INT UNIQUE, count INT NOT NULL, note TEXT");
    let sink = prepare(table.unprepared("").key(["item"]).delete_when(|stock: &Stock| stock.count == 0)).unwrap();
    write(&sink, &Vec::from_iter((0..3000).map(|item| Stock { item, count: 1, note: Some("new") }))).unwrap();
    write(&sink, &Vec::from_iter((0..2999).map(|item| Stock { item, count: u32::from(item == 7) * 5, note: None })))
        .unwrap();
    assert_eq!(table.select("item, count, note"), ["7|5|NULL", "2999|1|new"]);
    let unmarked = table.prepared("&key=item&delete=gone");
    assert_says(fatality(&unmarked, &Stock { item: 1, count: 1, note: None }), "no field \"gone\"");
}

fn large_decimal_keys_stay_apart(server: Server) {
    let table = Table::with(server, "k DECIMAL(20) UNIQUE");
    let sink = table.prepared("&key=k&delete=gone");
    write(&sink, &[0, 1, 2].map(|less| json!({"k": u64::MAX - less}))).unwrap();
    write(&sink, &[json!({"k": u64::MAX, "gone": true}), json!({"k": u64::MAX - 2, "gone": true})]).unwrap();
    assert_eq!(table.select("k"), [(u64::MAX - 1).to_string()]);
}

fn a_clash_on_another_unique_column_overwrites_nothing(server: Server) {
    let table = Table::with(server, "k INT UNIQUE, email VARCHAR(9) UNIQUE, v INT");
    let sink = table.prepared("&key=k");
    write(&sink, &[json!({"k": 1, "email": "a", "v": 1})]).unwrap();
    let error = write(&sink, &[json!({"k": 2, "email": "a", "v": 2})]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Lasting);
    assert_says(error, "(k=2, email=\"a\", v=2)");
    assert_eq!(table.select("k, email, v"), ["1|a|1"]);
}

fn a_deletion_under_another_spelling_is_not_lost(server: Server) {
    let table = Table::with(server, "k CHAR(9) UNIQUE");
    let other = if matches!(server, Server::MySql) { "Bob" } else { "bob " };
    let changes = [json!({"k": "ann"}), json!({"k": "bob"}), json!({"k": other, "gone": true})];
    write(&table.prepared("&key=k&delete=gone"), &changes).unwrap();
    assert_eq!(table.select("TRIM(k)"), ["ann"]);
}

fn a_unique_value_may_pass_from_key_to_key(server: Server) {
    let table = Table::with(server, "k INT UNIQUE, email VARCHAR(9) UNIQUE");
    let (sink, row) = (table.prepared("&key=k"), |(k, email)| json!({"k": k, "email": email}));
    write(&sink, &[row((1, "x"))]).unwrap();
    write(&sink, &[(1, "y"), (2, "x"), (1, "z")].map(row)).unwrap();
    assert_eq!(table.select("k, email"), ["1|z", "2|x"]);
}

fn a_key_needs_an_index_and_a_value(server: Server) {
    let table = Table::with(server, "a INT, b INT, UNIQUE (a, b)");
    let failure = |options| prepare(table.unprepared::<Value>(options)).unwrap_err().to_string();
    assert_says(failure("&key=c"), "no column for \"c\"");
    assert_says(failure("&key=a,A"), "twice");
    assert_says(failure("&delete=gone"), "deleting needs a key");
    table.sql(failure("&key=a").split_once("add one with: ").unwrap().1);
    assert_says(rejection(&table.prepared("&key=a"), &json!({"a": null})), "cannot be null");
    assert_says(rejection(&table.prepared("&key=a"), &json!({"b": 1})), "needs a value");
}
