//! Addresses, logins, TLS, and tables that are missing or will not do.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};
use sluiceway_conformance::{Proxy, services};
use sluiceway_connector::{Error, ErrorKind};
use sluiceway_database::TableSink;

use crate::fixture::{Server, Table, assert_says, fatality, prepare, write};

crate::on_both! {
    a_missing_table_says_how_to_create_it
    a_missing_column_or_field_ends_the_job
    a_table_that_cannot_roll_back_is_refused
    a_wrong_address_or_login_fails_quickly
    tls_is_verified
    options_reach_the_client
}

#[derive(Serialize)]
struct Article {
    id: u64,
    name: &'static str,
    score: f64,
    fresh: bool,
    note: Option<String>,
    tags: Vec<u8>,
}

const ARTICLE: Article = Article { id: u64::MAX, name: "a", score: 0.5, fresh: true, note: None, tags: Vec::new() };

fn a_missing_table_says_how_to_create_it(server: Server) {
    for options in ["", "&key=name,id"] {
        let table = Table::missing(server);
        let message = fatality(&table.prepared(options), &ARTICLE);
        assert_says(&message, &format!("table {} of {}://127.0.0.1", table.name, server.name()));
        table.sql(message.split_once("create it with: ").unwrap().1);
        write(&table.prepared(options), &[ARTICLE]).unwrap();
        assert_eq!(table.sql("SELECT * FROM @"), [format!("{}|a|0.5|{}|NULL|[]", u64::MAX, server.either("1", "t"))]);
    }
}

fn a_missing_column_or_field_ends_the_job(server: Server) {
    #[derive(Serialize)]
    struct Id {
        id: u8,
    }

    let table = Table::with(server, "id INT, owner INT NOT NULL, twice INT GENERATED ALWAYS AS (id * 2) STORED");
    // Its id does not fit either, which must not hide the worse fault.
    assert_says(fatality(&table.prepared(""), &ARTICLE), "no column for \"name\"; the columns are seq, id, owner");
    assert_says(fatality(&table.prepared(""), &Id { id: 1 }), "\"owner\" needs a value");
    assert_says(fatality(&table.prepared(""), &json!({"twice": 2})), "computed by the server");
    assert_says(fatality(&table.prepared(""), &(1, 2)), "structs or maps");
}

fn a_table_that_cannot_roll_back_is_refused(server: Server) {
    let table = Table::missing(server);
    table.sql(server.either("CREATE TABLE @ (id INT) ENGINE=MyISAM", "CREATE UNLOGGED TABLE @ (id INT)"));
    assert_says(prepare(table.unprepared::<Value>("")).unwrap_err(), server.either("MyISAM", "unlogged"));
}

fn failure(uri: &str) -> Error {
    let start = Instant::now();
    let error = TableSink::<Value>::from_uri(uri.parse().unwrap()).and_then(prepare).unwrap_err();
    assert!(start.elapsed() < Duration::from_secs(10), "it took {:?} to say: {error}", start.elapsed());
    assert!(!error.to_string().contains("hunter2"), "{error}");
    error
}

fn a_wrong_address_or_login_fails_quickly(server: Server) {
    let table = Table::missing(server);
    let uri = table.uri(server.port(), "");
    let wrong_password = failure(&uri.replace(":sluiceway@", ":hunter2@"));
    assert_eq!(wrong_password.kind(), ErrorKind::Lasting);
    assert_says(wrong_password, server.either("Access denied", "password authentication failed"));
    assert_says(failure(&uri.replace("?table", "_nowhere?table")), server.either("to database", "does not exist"));

    let proxy = Proxy::to(server.port());
    let (port, uri) = (proxy.port(), table.uri(proxy.port(), ""));
    proxy.silence();
    assert_says(failure(&uri), "did not answer");
    proxy.refuse();
    assert_eq!(failure(&uri).kind(), ErrorKind::Passing);
    assert_says(failure(&uri), &format!("127.0.0.1:{port}"));
}

fn tls_is_verified(server: Server) {
    let table = Table::with(server, "secret TEXT");
    let proxy = Proxy::to(server.port());
    proxy.cut_after_bytes("hunter2");
    let trusting = table.sink_via(proxy.port(), &format!("&ca={}", services::ca().display()));
    write(&prepare(trusting).unwrap(), &[json!({"secret": "hunter2"})]).unwrap();
    assert_eq!((table.select("secret"), proxy.lost_replies()), (vec!["hunter2".to_owned()], 0));

    for options in [&format!("&ca={}", services::other_ca().display()), "&sslmode=verify-full"] {
        let error = failure(&table.uri(server.port(), options));
        assert_eq!(error.kind(), ErrorKind::Lasting, "{error}");
        assert_says(error, "?ca=FILE");
    }
    assert_says(failure(&table.uri(server.port(), "&ca=no-such.pem")), "no-such.pem");
}

fn options_reach_the_client(server: Server) {
    let table = Table::with(server, "id INT");
    write(&table.prepared(server.either("&compression=fast", "&application_name=it's")), &[json!({"id": 1})]).unwrap();
    assert_eq!(table.select("id"), ["1"]);
    assert_says(failure(&table.uri(server.port(), "&colour=hunter2")), "colour");
}

#[test]
fn a_uri_needs_a_database_and_a_table_and_shows_no_password() {
    assert_says(failure("mysql://me:hunter2@127.0.0.1/shop"), "?table=NAME");
    assert_says(failure("postgres://me:hunter2@127.0.0.1?table=t"), "name of a database");
    let sink = TableSink::<Value>::from_uri("postgresql://me:hunter2@127.0.0.1/shop?table=a.b".parse().unwrap());
    assert_eq!(format!("{:?}", sink.unwrap()), "TableSink(table a.b of postgres://127.0.0.1:5432/shop)");
}
