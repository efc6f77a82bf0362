//! Lost connections, crashes and refusals.

use std::thread;
use std::time::Duration;

use sluiceway_conformance::sink::Run;
use sluiceway_conformance::{Proxy, Row, SinkFixture, services};
use sluiceway_connector::ErrorKind;

use crate::fixture::{Server, Table, assert_says};

crate::on_both! {
    a_commit_whose_reply_is_lost_arrives_once
    racing_restores_of_one_checkpoint_write_it_once
    a_dropped_idle_connection_is_replaced
    a_silent_server_is_a_passing_error
    a_crash_of_the_server_loses_and_doubles_nothing
    a_broken_constraint_names_its_row
    a_checkpoint_outlives_a_change_of_columns
    vanished_progress_stops_the_job
}

fn through(proxy: &Proxy, table: &Table, options: &str) -> Run {
    Run::fresh(Box::new(table.sink_via(proxy.port(), options)))
}

fn a_commit_whose_reply_is_lost_arrives_once(server: Server) {
    let (table, proxy, rows) = (Table::of_rows(server), Proxy::to(server.port()), Row::numbered(0..300));
    let mut run = through(&proxy, &table, "");
    for (done, commit) in rows.chunks(100).enumerate() {
        proxy.cut_after(|request| request.ends_with(b"COMMIT") || request.ends_with(b"COMMIT\0"));
        run.commit(commit);
        assert_eq!(proxy.lost_replies(), done + 1);
    }
    assert_eq!(table.read_back(), rows);
}

fn racing_restores_of_one_checkpoint_write_it_once(server: Server) {
    let (table, rows) = (Table::of_rows(server), Row::numbered(0..4000));
    let first = Run::fresh(table.sink());
    let mut runs = [(); 3].map(|()| first.resume(table.sink()));
    // They all count as the owner, as each would until it noticed the others.
    let cx = runs[2].cx.clone();
    runs.iter_mut().for_each(|run| run.cx = cx.clone());
    for commit in rows.chunks(1000) {
        let pending = runs[0].stage(commit);
        thread::scope(|scope| runs.iter_mut().for_each(|run| _ = scope.spawn(|| run.publish(&pending).unwrap())));
    }
    assert_eq!(table.read_back(), rows);
}

fn a_dropped_idle_connection_is_replaced(server: Server) {
    let (table, rows) = (Table::of_rows(server).alone(), Row::numbered(0..4));
    let mut run = Run::fresh(table.sink());
    let mut writer = run.writer();
    run.commit(&rows[..1]);
    writer.write(&run.encode(&rows[1..2])).unwrap();

    let others = table.sql(server.either(
        "SELECT id FROM information_schema.processlist WHERE command = 'Sleep'",
        "SELECT pid FROM pg_stat_activity WHERE application_name = 'sluiceway'",
    ));
    assert!(others.len() >= 2);
    for id in others {
        table.sql(&server.either(format!("KILL {id}"), format!("SELECT pg_terminate_backend({id}, 5000)")));
    }
    run.publish_once(&run.stage(&rows[2..3])).unwrap();
    writer.write(&run.encode(&rows[3..])).unwrap();
    assert_eq!(table.read_back(), rows);
}

fn a_silent_server_is_a_passing_error(server: Server) {
    let (table, proxy, rows) = (Table::of_rows(server), Proxy::to(server.port()), Row::numbered(0..20));
    let mut run = through(&proxy, &table, "&timeout=2");
    run.commit(&rows[..10]);
    proxy.silence();
    let pending = run.stage(&rows[10..]);
    assert_eq!(run.publish_once(&pending).unwrap_err().kind(), ErrorKind::Passing);
    proxy.restore();
    run.publish(&pending).unwrap();
    assert_eq!(table.read_back(), rows);
}

fn a_crash_of_the_server_loses_and_doubles_nothing(server: Server) {
    let (table, rows) = (Table::of_rows(server).alone(), Row::numbered(0..400));
    let mut run = Run::fresh(Box::new(table.unprepared("&timeout=120")));
    let mut writer = run.writer();
    writer.write(&run.encode(&rows[..100])).unwrap();
    let before = run.commit(&rows[100..200]);

    services::kill(server.name());
    let failed = run.publish_once(&run.stage(&rows[300..]));
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(300));
            services::up(server.name());
        });
        writer.write(&run.encode(&rows[200..300])).unwrap();
    });
    assert_eq!(failed.unwrap_err().kind(), ErrorKind::Passing);
    run.publish(&before).unwrap();
    run.commit(&rows[300..]);
    assert_eq!(table.read_back(), rows);
}

fn a_broken_constraint_names_its_row(server: Server) {
    let deferred = server.either("", "DEFERRABLE INITIALLY DEFERRED");
    for constraint in ["CHECK (id <> 1234)".to_owned(), format!("UNIQUE (id) {deferred}")] {
        let table = Table::of_rows(server);
        table.sql(&format!("ALTER TABLE @ ADD CONSTRAINT @_rule {constraint}"));
        let rows = [Row::numbered(0..2000), Row::numbered(1234..1235)].concat();
        let mut run = Run::fresh(table.sink());
        let pending = run.stage(&rows);
        let error = run.publish_once(&pending).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Lasting);
        assert_says(&error, "the row (id=1234, text=\"row 1234\")");
        assert_says(&error, "_rule");
        assert_eq!(table.read_back(), []);

        table.sql("ALTER TABLE @ DROP CONSTRAINT @_rule");
        run.resume(table.sink()).publish(&pending).unwrap();
        assert_eq!(table.read_back(), rows);
    }
}

fn a_checkpoint_outlives_a_change_of_columns(server: Server) {
    let (table, rows) = (Table::with(server, "spare INT, id BIGINT, text TEXT"), Row::numbered(0..10));
    let run = Run::fresh(table.sink());
    let pending = run.stage(&rows);
    table.sql("ALTER TABLE @ DROP COLUMN spare, DROP COLUMN text");
    assert_says(run.resume(table.sink()).publish(&pending).unwrap_err(), "\"text\", which has gone");
    table.sql("ALTER TABLE @ ADD COLUMN text TEXT");
    run.resume(table.sink()).publish(&pending).unwrap();
    assert_eq!(table.read_back(), rows);
}

fn vanished_progress_stops_the_job(server: Server) {
    let (table, rows) = (Table::of_rows(server), Row::numbered(0..20));
    let mut run = Run::fresh(table.sink());
    run.commit(&rows[..10]);
    let last = run.commit(&rows[10..]);
    table.sql("DELETE FROM sluiceway_progress WHERE target = '@'");
    assert_says(run.resume(table.sink()).publish(&last).unwrap_err(), "may or may not have arrived");
    assert_eq!(table.read_back(), rows);
}
