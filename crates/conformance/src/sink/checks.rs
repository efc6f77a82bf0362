use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use sluiceway_connector::{ErrorKind, SinkContext, Support};

use super::{Run, SinkFixture};
use crate::row::assert_same;
use crate::{Row, unique_name};

/// After each flush, the destination holds all that was written, in order.
pub fn writer_delivers_in_order(fixture: &dyn SinkFixture) {
    let (run, rows) = (start(fixture), Row::numbered(0..3000));
    let mut writer = run.writer();
    writer.flush().expect("a flush of nothing failed");
    for (from, to) in [(0, 1), (1, 1500), (1500, 3000)] {
        for batch in rows[from..to].chunks(400).chain([&[][..]]) {
            writer.write(&run.encode(batch)).expect("a write failed");
        }
        writer.flush().expect("a flush failed");
        assert_holds(fixture, fixture.read_back(), &rows[..to], "after a flush");
    }
}

/// A write shows without a flush or a further write.
pub fn writer_shows_output_at_once(fixture: &dyn SinkFixture) {
    let (run, rows) = (start(fixture), Row::numbered(0..2));
    let mut writer = run.writer();
    for count in 1..=rows.len() {
        writer.write(&run.encode(&rows[count - 1..count])).expect("a write failed");
        let deadline = Instant::now() + fixture.patience();
        while fixture.read_back().len() < count && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(20));
        }
        assert_holds(fixture, fixture.read_back(), &rows[..count], "with no flush");
    }
}

/// A resumed writer adds to the slot's output, even if the first run was allowed to overwrite.
pub fn writer_keeps_earlier_output(fixture: &dyn SinkFixture) {
    let (first, rows) = (start_overwriting(fixture), Row::numbered(0..20));
    write(&first, &rows[..10]);
    write(&first.resume(fixture.sink()), &rows[10..]);
    assert_holds(fixture, fixture.read_back(), &rows, "after a resumed writer");
}

/// Text and large ids are written unchanged.
pub fn writer_keeps_awkward_text(fixture: &dyn SinkFixture) {
    write(&start(fixture), &Row::awkward());
    assert_holds(fixture, fixture.read_back(), &Row::awkward(), "writing awkward text");
}

/// Each commit shows once it is published, with empty ones before, between and after.
pub fn publisher_delivers_in_order(fixture: &dyn SinkFixture) {
    let Some(mut run) = start_publishing(fixture) else { return };
    let rows = Row::numbered(0..1000);
    for (from, to) in [(0, 0), (0, 1), (1, 400), (400, 400), (400, 400), (400, 1000), (1000, 1000)] {
        run.commit(&rows[from..to]);
        assert_holds(fixture, fixture.read_back(), &rows[..to], "after a commit");
    }
}

/// Text and large ids are published unchanged.
pub fn publisher_keeps_awkward_text(fixture: &dyn SinkFixture) {
    let Some(mut run) = start_publishing(fixture) else { return };
    run.commit(&Row::awkward());
    assert_holds(fixture, fixture.read_back(), &Row::awkward(), "publishing awkward text");
}

/// A commit may have more rows and bytes than one request can carry, and may come again.
pub fn publisher_takes_a_large_commit(fixture: &dyn SinkFixture) {
    let Some(mut run) = start_publishing(fixture) else { return };
    let rows = [Row::padded(0..100, 60_000), Row::numbered(100..100 + fixture.large_commit_rows())].concat();
    let pending = run.commit(&rows);
    if run.support == Support::ExactlyOnce {
        restart(fixture, &mut run);
        run.publish(&pending).expect("a repeated commit failed");
    }
    assert_holds(fixture, fixture.read_back(), &rows, "after a large commit");
}

/// The last commit may come again from any number of later runs, which then carry on.
pub fn a_repeated_commit_is_harmless(fixture: &dyn SinkFixture) {
    let Some(mut run) = start_publishing(fixture) else { return };
    let rows = Row::numbered(0..60);
    for (from, to) in [(0, 0), (0, 20), (20, 40), (40, 40), (40, 60)] {
        let pending = run.commit(&rows[from..to]);
        for _ in 0..2 {
            restart(fixture, &mut run);
            run.publish(&pending).expect("a repeated commit failed");
        }
        assert_published(fixture, &run, &rows[..to], "after a repeated commit");
    }
    // A crash between a checkpoint and its commit.
    let rows = Row::numbered(0..80);
    let pending = run.stage(&rows[60..]);
    restart(fixture, &mut run);
    run.publish(&pending).expect("a restored commit failed");
    assert_published(fixture, &run, &rows, "after a restored commit");
}

/// A run that froze with a commit in hand wakes after another has taken over. It may fail, but does no harm.
pub fn a_stale_publisher_doubles_nothing(fixture: &dyn SinkFixture) {
    let Some(mut old) = start_publishing(fixture) else { return };
    let rows = Row::numbered(0..80);
    old.commit(&rows[..20]);
    let contested = old.stage(&rows[20..40]);

    let mut new = old.resume(fixture.sink());
    match new.publish_once(&contested) {
        Ok(_) => drop(new.commit(&rows[40..60])),
        // Some services keep a new publisher out until the old one has gone.
        Err(error) if error.kind() == ErrorKind::Passing => {
            let _ = old.publish_once(&contested);
            old.stop();
            new.publish(&contested).expect("the newer run could not take over");
            new.commit(&rows[40..60]);
        }
        Err(error) => panic!("the newer run could not take over: {error}"),
    }
    let _ = old.publish_once(&contested);
    old.stop();
    assert_published(fixture, &new, &rows[..60], "after a stale commit");
    new.commit(&rows[60..]);
    assert_published(fixture, &new, &rows, "after the commit that follows a stale one");
}

/// Going on from a checkpoint that is not the newest would double output, so its commit fails for good, even if empty.
pub fn an_older_checkpoint_is_refused(fixture: &dyn SinkFixture) {
    let Some(mut run) = start_publishing(fixture) else { return };
    let rows = Row::numbered(0..60);
    let older = [run.commit(&rows[..20]), run.commit(&[]), run.commit(&rows[20..40])];
    run.commit(&rows[40..]);
    if run.support == Support::ExactlyOnce {
        for pending in &older {
            restart(fixture, &mut run);
            let error = run.publish(pending).expect_err("an older checkpoint was accepted");
            assert_eq!(error.kind(), ErrorKind::Lasting, "an older checkpoint must end the job: {error}");
        }
    }
    assert_holds(fixture, fixture.read_back(), &rows, "after an older checkpoint");
}

/// A fresh run does not take an earlier run's progress for its own. It may keep or replace that run's output.
pub fn a_fresh_slot_skips_nothing(fixture: &dyn SinkFixture) {
    let Some(mut earlier) = start_publishing(fixture) else { return };
    let rows = Row::numbered(0..50);
    earlier.commit(&rows[..20]);
    earlier.stop();

    let mut fresh = start_overwriting(fixture);
    fresh.commit(&rows[20..40]);
    fresh.commit(&rows[40..]);
    let found = fixture.read_back();
    let expected = if found.contains(&rows[0]) { &rows } else { &rows[20..] };
    assert_holds(fixture, found, expected, "after a fresh run");
}

fn start(fixture: &dyn SinkFixture) -> Run {
    start_with(fixture, false)
}

fn start_overwriting(fixture: &dyn SinkFixture) -> Run {
    start_with(fixture, true)
}

fn start_with(fixture: &dyn SinkFixture, overwrite: bool) -> Run {
    let mut run =
        Run::with_context(fixture.sink(), SinkContext { overwrite, ..SinkContext::fresh(unique_name("slot-")) });
    run.patience = fixture.patience();
    run
}

/// A fresh run, unless the sink has only a writer.
fn start_publishing(fixture: &dyn SinkFixture) -> Option<Run> {
    let mut run = start(fixture);
    if !matches!(run.support, Support::AtLeastOnce(_)) {
        return Some(run);
    }
    assert!(run.publish_once(&run.stage(&[])).is_err(), "a sink that says it has only a writer opened a publisher");
    None
}

fn restart(fixture: &dyn SinkFixture, run: &mut Run) {
    run.stop();
    *run = run.resume(fixture.sink());
}

fn write(run: &Run, rows: &[Row]) {
    let mut writer = run.writer();
    writer.write(&run.encode(rows)).expect("a write failed");
    writer.flush().expect("a flush failed");
}

/// Checks the destination after commits have come again, allowing identical repeats if the sink promised no more.
#[track_caller]
fn assert_published(fixture: &dyn SinkFixture, run: &Run, expected: &[Row], what: &str) {
    let mut found = fixture.read_back();
    if run.support != Support::ExactlyOnce {
        let mut seen = HashMap::new();
        found.retain(|row| seen.insert(row.id, row.text.clone()).is_none_or(|earlier| earlier != row.text));
    }
    assert_holds(fixture, found, expected, what);
}

#[track_caller]
fn assert_holds(fixture: &dyn SinkFixture, mut found: Vec<Row>, expected: &[Row], what: &str) {
    let mut expected = expected.to_vec();
    if fixture.partitioned() {
        found.sort_by_cached_key(Row::key);
        expected.sort_by_cached_key(Row::key);
    }
    assert_same(&found, &expected, what);
}
