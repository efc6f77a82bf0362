use std::collections::HashSet;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use super::{Answer, Reading, SourceFixture, SplitLog};
use crate::Row;
use crate::row::assert_same;

/// A row's id, divided by this, is the fixture's number for its split.
const IDS_PER_SPLIT: u64 = 1_000_000_000;

/// Each split gives its records once and in order, under rising indexes, however little each read asks for.
pub fn reads_every_record_in_order(fixture: &dyn SourceFixture) {
    let written = fill(fixture, 0..2000, Row::numbered);
    let mut reading = open(fixture, None);
    reading.chunk_bytes = 1;
    reading.read_to(20);
    reading.chunk_bytes = 4096;
    finish(fixture, &mut reading, written.len());
    assert_same(&by_split(fixture, &reading.splits), &written, "reading from the start");
}

/// Text and large ids arrive unchanged, as does a record that is larger than a read asks for.
pub fn reads_awkward_text(fixture: &dyn SourceFixture) {
    let written = [Row::awkward(), Row::padded(0..2, 60_000), Row::numbered(2..4)].concat();
    append(fixture, 0, &written);
    let mut reading = open(fixture, None);
    reading.chunk_bytes = 100;
    finish(fixture, &mut reading, written.len());
    assert_same(&reading.rows(), &written, "reading awkward text");
}

/// A reader restored from any position lists the same splits and loses nothing. If replayable, it repeats nothing.
pub fn resumes_from_any_position(fixture: &dyn SourceFixture) {
    let written = fill(fixture, 0..300, Row::numbered);
    let mut reading = open(fixture, None);
    reading.chunk_bytes = 200;
    let mut saved = vec![(reading.first_position().to_vec(), reading.splits.clone())];
    for count in [1, written.len() / 2, written.len()] {
        reading.read_to(count);
        saved.push((reading.position(), reading.splits.clone()));
    }
    drop(reading);

    for (position, before) in saved {
        // A restored reader that has read nothing must still know where it stands.
        let position = open(fixture, Some(&position)).position();
        assert_resumes(fixture, &position, before, &written);
    }
}

/// Completing a checkpoint gives up only what it covers, not what was read while it was being stored.
pub fn resumes_after_a_completed_checkpoint(fixture: &dyn SourceFixture) {
    let mut written = fill(fixture, 0..300, Row::numbered);
    let mut reading = open(fixture, None);
    reading.chunk_bytes = 200;
    reading.read_to(50);
    let (position, before) = (reading.position(), reading.splits.clone());
    let checkpoint = reading.last_checkpoint();
    reading.read_to(written.len() * 2 / 3);
    reading.position();
    reading.reader().checkpoint_completed(checkpoint).expect("the reader failed on a completed checkpoint");
    drop(reading);

    if !fixture.source().info().finite {
        written.extend(fill(fixture, 300..320, Row::numbered));
        written.sort_by_key(|row| row.id);
    }
    assert_resumes(fixture, &position, before, &written);
}

/// No split says `CaughtUp` or `End` while it has a backlog, which would let the watermark pass its records.
pub fn settles_only_after_its_backlog(fixture: &dyn SourceFixture) {
    let written = fill(fixture, 0..2000, |ids| Row::padded(ids, 200));
    let each = written.len() / fixture.splits();
    let mut reading = open(fixture, None);
    let early = |log: &SplitLog| matches!(log.answer, Answer::CaughtUp | Answer::End) && log.rows.len() < each;
    reading.read_until("the backlog", |_| true, |now| now.count() >= written.len() || now.splits.iter().any(early));
    if let Some(log) = reading.splits.iter().find(|log| early(log)) {
        panic!("{} said {:?} after {} of its {each} records", log.split.name, log.answer, log.rows.len());
    }
    finish(fixture, &mut reading, written.len());
}

/// Splits with no records catch up or end, so that they do not hold the watermark for ever.
pub fn settles_when_empty(fixture: &dyn SourceFixture) {
    finish(fixture, &mut open(fixture, None), 0);
}

/// A reader with nothing to give leaves the job asleep. An endless one wakes it for each new record.
pub fn wakes_for_new_records_and_otherwise_rests(fixture: &dyn SourceFixture) {
    let mut written = fill(fixture, 0..1, Row::numbered);
    let mut reading = open(fixture, None);
    finish(fixture, &mut reading, written.len());

    let before = reading.wakes();
    for _ in 0..50 {
        thread::sleep(Duration::from_millis(10));
        (0..reading.splits.len()).for_each(|split| _ = reading.read(split));
    }
    let wakes = reading.wakes() - before;
    assert!(wakes <= 20, "a reader with nothing to give woke the job {wakes} times");

    if !fixture.source().info().finite {
        for id in 1..4 {
            let wakes = reading.wakes();
            written.extend(fill(fixture, id..id + 1, Row::numbered));
            reading.await_wake(wakes);
            finish(fixture, &mut reading, written.len());
        }
        written.sort_by_key(|row| row.id);
    }
    assert_same(&by_split(fixture, &reading.splits), &written, "reading records as they come");
}

/// A bad record has a place, a cause and its original bytes, and spoils neither neighbour.
pub fn keeps_bad_records_whole(fixture: &dyn SourceFixture) {
    let bad = fixture.bad_records();
    let good = Row::numbered(0..bad.len() as u64 + 1);
    let mut records = vec![fixture.encode(&good[0])];
    records.extend(bad.iter().zip(&good[1..]).flat_map(|(bad, good)| [bad.clone(), fixture.encode(good)]));
    fixture.append(0, &records);

    let mut reading = open(fixture, None);
    finish(fixture, &mut reading, records.len());
    assert_same(&reading.rows(), &good, "reading around bad records");
    let kept: Vec<_> = reading.splits.iter().flat_map(|log| log.bad.clone()).collect();
    assert_eq!(kept, bad, "the originals of the bad records differ");
}

/// Any split can be read to its end while the others, each with a backlog, are left alone.
pub fn an_unread_split_starves_no_other(fixture: &dyn SourceFixture) {
    let written = fill_backlog(fixture);
    let each = written.len() / fixture.splits();
    let mut reading = open(fixture, None);
    reading.read_until("every split to be listed", |_| false, |now| now.splits.len() >= fixture.splits());
    for split in (0..fixture.splits()).rev() {
        let goal = format!("split {split} while no other is read");
        reading.read_until(&goal, |chosen| chosen == split, |now| now.splits[split].rows.len() >= each);
    }
    assert_same(&by_split(fixture, &reading.splits), &written, "reading one split at a time");
}

/// Dropping a reader stops its threads, whether they wait for the service or for room in a buffer.
pub fn stops_promptly_when_dropped(fixture: &dyn SourceFixture) {
    if !fixture.source().info().finite {
        let mut idle = open(fixture, None);
        idle.settle(fixture.splits());
        idle.close();
    }
    fill_backlog(fixture);
    let mut busy = open(fixture, None);
    busy.read_to(1);
    // Time for its buffers to fill.
    thread::sleep(Duration::from_millis(300));
    busy.close();
}

fn open(fixture: &dyn SourceFixture, position: Option<&[u8]>) -> Reading {
    let mut reading = Reading::open(&*fixture.source(), position);
    reading.patience = fixture.patience();
    reading
}

fn append(fixture: &dyn SourceFixture, split: usize, rows: &[Row]) {
    fixture.append(split, &rows.iter().map(|row| fixture.encode(row)).collect::<Vec<_>>());
}

/// Appends rows to every split, and returns them split after split.
fn fill(fixture: &dyn SourceFixture, ids: Range<u64>, rows: impl Fn(Range<u64>) -> Vec<Row>) -> Vec<Row> {
    let fill_split = |split| {
        let base = split as u64 * IDS_PER_SPLIT;
        let rows = rows(base + ids.start..base + ids.end);
        append(fixture, split, &rows);
        rows
    };
    (0..fixture.splits()).flat_map(fill_split).collect()
}

fn fill_backlog(fixture: &dyn SourceFixture) -> Vec<Row> {
    const ROW_BYTES: usize = 4096;
    fill(fixture, 0..fixture.backlog_bytes().div_ceil(ROW_BYTES) as u64, |ids| Row::padded(ids, ROW_BYTES))
}

/// Reads so many records, and checks that the source then settles as its kind should, with no more.
#[track_caller]
fn finish(fixture: &dyn SourceFixture, reading: &mut Reading, count: usize) {
    reading.read_to(count);
    if fixture.source().info().finite {
        reading.read_until("every split to end", |_| true, has_ended);
        (0..reading.splits.len()).for_each(|split| _ = reading.read(split));
    } else {
        reading.settle(fixture.splits());
        assert!(!has_ended(reading), "an endless source ended");
    }
    assert_eq!(reading.count(), count, "more records came than were due");
}

fn has_ended(reading: &Reading) -> bool {
    reading.splits.iter().all(|log| log.answer == Answer::End)
}

/// The rows read, in the order of the fixture's splits. Only a sequential source must list them in that order.
fn by_split(fixture: &dyn SourceFixture, logs: &[SplitLog]) -> Vec<Row> {
    let mut splits: Vec<_> = logs.iter().map(|log| &log.rows).collect();
    if !fixture.source().info().sequential {
        splits.sort_by_key(|rows| rows.first().map(|row| row.id / IDS_PER_SPLIT));
    }
    splits.into_iter().flatten().cloned().collect()
}

/// Restores a reader, and checks that it gives all of `written` that the splits had not given `before`.
fn assert_resumes(fixture: &dyn SourceFixture, position: &[u8], mut before: Vec<SplitLog>, written: &[Row]) {
    let given: HashSet<_> = before.iter().flat_map(|log| &log.rows).map(|row| row.id).collect();
    let what = format!("resuming after {} records", given.len());
    let mut reading = open(fixture, Some(position));
    let listed = before.iter().map(|log| &log.split).eq(reading.splits.iter().map(|log| &log.split).take(before.len()));
    assert!(listed, "{what}: the earlier splits are not listed in their old order");

    if !fixture.source().info().replayable {
        let complete = |now: &Reading| {
            let again: HashSet<_> = now.splits.iter().flat_map(|log| &log.rows).map(|row| row.id).collect();
            written.iter().all(|row| given.contains(&row.id) || again.contains(&row.id))
        };
        return reading.read_until(&format!("the rest, {what}"), |_| true, complete);
    }
    finish(fixture, &mut reading, written.len() - given.len());
    let new_splits = reading.splits.split_off(before.len());
    for (log, after) in before.iter_mut().zip(reading.splits) {
        let rising = log.indexes.last().zip(after.indexes.first()).is_none_or(|(last, next)| last < next);
        assert!(rising, "{what}: the indexes of {} fell back", log.split.name);
        log.rows.extend(after.rows);
    }
    before.extend(new_splits);
    assert_same(&by_split(fixture, &before), written, &what);
}
