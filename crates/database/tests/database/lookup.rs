use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway_conformance::Proxy;
use sluiceway_connector::{ErrorKind, Result};
use sluiceway_database::Lookup;

use crate::fixture::{Server, Table, assert_says};

crate::on_both! {
    rows_are_found_by_exact_keys
    a_key_may_have_several_columns_and_stays_text
    the_cache_is_bounded_in_keys_and_in_time
    a_wrong_lookup_says_why
    a_lost_connection_is_made_again
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct User {
    name: String,
    score: Option<f64>,
}

fn users(server: Server) -> Table {
    let table = Table::with(server, "id BIGINT UNIQUE, name VARCHAR(20), score DOUBLE PRECISION, UNIQUE (name, id)");
    table.sql("INSERT INTO @ (id, name, score) VALUES (0, 'zero', 0.5), (9007199254740993, 'o''dd é', NULL)");
    table
}

fn open(table: &Table, port: u16, key: &str) -> Result<Lookup<User>> {
    Lookup::from_uri(table.uri(port, &format!("&key={key}")).parse().unwrap())
}

/// `map_async` shares its function, and so the lookup, between threads.
const _: fn(&Lookup<User>) -> &(dyn Send + Sync) = |lookup| lookup;

fn get(lookup: &Lookup<User>, key: impl Serialize) -> Result<Option<User>> {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(lookup.get(&key))
}

fn name(lookup: &Lookup<User>, key: impl Serialize) -> Option<String> {
    get(lookup, key).unwrap().map(|user| user.name)
}

fn rows_are_found_by_exact_keys(server: Server) {
    let table = users(server);
    let lookup = open(&table, server.port(), "id").unwrap();
    assert_eq!(get(&lookup, 0), Ok(Some(User { name: "zero".into(), score: Some(0.5) })));
    assert_eq!(get(&lookup, 9_007_199_254_740_993_i64), Ok(Some(User { name: "o'dd é".into(), score: None })));
    for absent in [Some(9_007_199_254_740_992), Some(u64::MAX), None] {
        assert_eq!(name(&lookup, absent), None);
    }
    assert_eq!(get(&lookup, "zero").unwrap_err().kind(), ErrorKind::BadRecord);
    table.sql("UPDATE @ SET name = NULL WHERE id = 0");
    assert_says(get(&lookup, 0).unwrap_err(), "the row does not fit its type");
}

fn a_key_may_have_several_columns_and_stays_text(server: Server) {
    let table = users(server);
    let lookup = open(&table, server.port(), "name,id").unwrap();
    assert_eq!(name(&lookup, ("o'dd é", 9_007_199_254_740_993_i64)).unwrap(), "o'dd é");
    assert_eq!(name(&lookup, ("it's not there", 0)), None);
    assert_says(get(&lookup, 0).unwrap_err(), "the key has 2 columns, and was given 1");
}

fn the_cache_is_bounded_in_keys_and_in_time(server: Server) {
    let table = users(server);
    let lasting = open(&table, server.port(), "id").unwrap().cache(2, Duration::MAX);
    let brief = open(&table, server.port(), "id").unwrap().cache(2, Duration::from_millis(1));
    for lookup in [&lasting, &brief] {
        assert_eq!((name(lookup, 0), name(lookup, 1)), (Some("zero".into()), None));
    }
    table.sql("UPDATE @ SET id = 1 WHERE id = 0");
    assert_eq!((name(&lasting, 0), name(&lasting, 1)), (Some("zero".into()), None));
    assert_eq!((name(&brief, 0), name(&brief, 1)), (None, Some("zero".into())));
    assert_eq!((name(&lasting, 2), name(&lasting, 0)), (None, None));
}

fn a_wrong_lookup_says_why(server: Server) {
    let table = Table::with(server, "id BIGINT, weight DOUBLE PRECISION UNIQUE");
    let refusal = |key| open(&table, server.port(), key).err().unwrap();
    assert_says(refusal("id"), "the key has no unique index");
    assert_says(refusal("weight"), "not an integer, text or a UUID");
    assert_says(refusal("height"), "there is no column for \"height\"");
    table.sql("DROP TABLE @");
    assert_says(refusal("id"), "it does not exist");
}

fn a_lost_connection_is_made_again(server: Server) {
    let table = users(server);
    let proxy = Proxy::to(server.port());
    let lookup = open(&table, proxy.port(), "id").unwrap();
    for _ in 0..2 {
        (0..20).for_each(|_| assert_eq!(name(&lookup, 0).unwrap(), "zero"));
        proxy.cut();
    }
    drop(proxy);
    assert_eq!(get(&lookup, 0).unwrap_err().kind(), ErrorKind::Passing);
}
