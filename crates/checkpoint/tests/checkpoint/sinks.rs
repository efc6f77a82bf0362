use std::sync::Arc;

use sluiceway_checkpoint::{Checkpoints, Snapshot};
use sluiceway_connector::ErrorKind;

use crate::support::*;

/// A job that stopped with `c` in its checkpoint but not in its table.
fn interrupted() -> (Folder, Table) {
    let (folder, table) = (Folder::new(), Table::new("table"));
    let mut checkpoints = table.start(&folder.options(), true).unwrap();
    checkpoints.commit(emitting("a b"), AT_ONCE).unwrap();
    table.fail(1);
    assert_fails(checkpoints.commit(emitting("c"), AT_ONCE), ErrorKind::Passing, "away");
    checkpoints.close(None).unwrap();
    assert_eq!(table.records(), "a b");
    (folder, table)
}

/// Whether each open so far said `resumed`, and `overwrite`.
fn opens(table: &Table) -> Vec<(bool, bool)> {
    table.rows.lock().unwrap().opens.iter().map(|cx| (cx.resumed, cx.overwrite)).collect()
}

#[test]
fn pending_output_is_published_once_however_often_it_is_restored() {
    let (folder, table) = interrupted();
    for _ in 0..2 {
        drop(table.start(&folder.options(), true).unwrap());
        assert_eq!(table.records(), "a b c");
    }
}

#[test]
fn a_sink_that_is_away_is_opened_again_until_it_answers() {
    let (folder, table) = (Folder::new(), Table::new("table"));
    let mut checkpoints = table.start(&folder.options(), true).unwrap();
    table.fail(2);
    checkpoints.commit(emitting("a"), &|| false).unwrap();
    assert_eq!(table.records(), "a");
    assert_eq!(opens(&table), [(false, true), (true, false), (true, false)]);
}

#[test]
fn a_crash_before_the_first_open_is_done_leaves_the_overwrite_to_the_next_run() {
    let (folder, table) = (Folder::new(), Table::new("table"));
    table.fail(1);
    assert!(table.start(&folder.options(), true).is_err());
    table.start(&folder.options(), true).unwrap().commit(emitting("a"), AT_ONCE).unwrap();
    table.start(&folder.options(), true).unwrap();
    assert_eq!(opens(&table), [(false, true), (false, true), (true, false)]);
}

#[test]
fn a_writer_overwrites_before_the_job_can_write_and_never_again() {
    let (folder, table) = (Folder::new(), Table::new("table"));
    for _ in 0..2 {
        let cx = table.start(&folder.options(), false).unwrap().sink_context("out", true);
        assert!(cx.resumed && !cx.overwrite);
    }
    assert_eq!(opens(&table), [(false, true)]);
}

#[test]
fn a_slot_outlasts_restarts_but_not_a_fresh_start() {
    let (folder, table) = interrupted();
    table.start(&folder.options(), true).unwrap();
    table.start(&Folder::new().options(), true).unwrap().commit(emitting("d"), AT_ONCE).unwrap();
    assert_eq!(table.records(), "a b c d");
    let opens = table.rows.lock().unwrap().opens.clone();
    assert!(opens[0].slot == opens[1].slot && opens[0].epoch < opens[1].epoch && opens[0].slot != opens[2].slot);

    let slots = ["é ".repeat(50), "é_".repeat(50)]
        .map(|sink| Checkpoints::open(&folder.options()).unwrap().sink_context(&sink, false).slot);
    assert_ne!(slots[0], slots[1]);
    assert!(slots[0].len() <= 64 && slots[0].chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
}

#[test]
fn another_destination_is_refused_once_the_first_was_used() {
    let (folder, _) = interrupted();
    assert_refused(Table::new("other").start(&folder.options(), true), "went to table, not to other");

    let (folder, mistyped) = (Folder::new(), Table::new("mistyped"));
    mistyped.fail(1);
    assert!(mistyped.start(&folder.options(), true).is_err());
    Table::new("table").start(&folder.options(), true).unwrap();
}

#[test]
fn delivery_may_weaken_after_a_clean_stop_but_never_strengthen() {
    let (folder, table) = interrupted();
    assert_refused(table.start(&folder.options(), false), "holds 1 records that may not be published");
    table.start(&folder.options(), true).unwrap().close(None).unwrap();
    drop(table.start(&folder.options(), false).unwrap());
    assert_refused(table.start(&folder.options(), true), "written at least once");
}

#[test]
fn a_sink_may_leave_once_its_output_is_out_and_may_come_back() {
    let (folder, table) = interrupted();
    assert_refused(Checkpoints::open(&folder.options()).unwrap().recover(AT_ONCE), "no longer has that sink");
    table.start(&folder.options(), true).unwrap().close(None).unwrap();
    folder.start().commit(Snapshot::default(), AT_ONCE).unwrap();
    table.start(&folder.options(), true).unwrap().commit(emitting("d"), AT_ONCE).unwrap();
    assert_eq!(table.records(), "a b c d");
}

#[test]
fn the_first_checkpoint_may_hold_no_output() {
    let folder = Folder::new();
    let mut checkpoints = folder.start();
    checkpoints.attach("out", Arc::new(Table::new("table")), false, true).unwrap();
    assert_refused(checkpoints.commit(emitting("a"), AT_ONCE), "must come first");
}

#[test]
fn a_finished_job_leaves_its_sinks_alone() {
    let (folder, table) = (Folder::new(), Table::new("table"));
    let mut checkpoints = table.start(&folder.options(), true).unwrap();
    checkpoints.commit(Snapshot { finished: true, ..emitting("a") }, AT_ONCE).unwrap();
    checkpoints.close(None).unwrap();
    table.start(&folder.options(), true).unwrap().close(None).unwrap();
    assert_eq!(opens(&table).len(), 1);
}
