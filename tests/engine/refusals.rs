//! Jobs that cannot work are refused before they read a record.

use std::num::NonZeroUsize;
use std::time::Duration;

use sluiceway::aggregate::Count;
use sluiceway::window::{Sliding, Tumbling};
use sluiceway::{Dedup, Delivery, Job, Settings, Stream, Timestamp};

use crate::support::{Folder, assert_mentions, millis, run, settings};

fn unread(job: &Job) -> Stream<i64> {
    job.iter([1]).map(|_: i64| panic!("a record was read"))
}

fn timed(numbers: Stream<i64>) -> Stream<i64> {
    numbers.event_time(|&time| Timestamp::from_millis(time))
}

fn count(numbers: Stream<i64>, windows: Sliding) -> Stream<i64> {
    numbers.window(windows).aggregate(Count).map(|count| count.value as i64)
}

fn dedup(numbers: Stream<i64>, dedup: Dedup) -> Stream<i64> {
    numbers.key_by(|&number| number).dedup(dedup)
}

fn last(numbers: Stream<i64>) -> Stream<i64> {
    numbers.key_by(|&number| number).reduce(|_, number| number)
}

#[track_caller]
fn assert_refused(settings: Settings, why: &str, describe: impl FnOnce(&Job) -> Stream<i64>) {
    let job = Job::new("refused", settings);
    describe(&job).for_each(drop);
    assert_mentions(run(job).unwrap_err(), &[why]);
}

#[test]
fn steps_that_cannot_work() {
    let refused = |why, describe: fn(&Job) -> Stream<i64>| assert_refused(settings(1, 1), why, describe);
    refused("a window needs a time", |job| count(unread(job), Tumbling::of(millis(1))));
    refused("`in_time_order` needs a time", |job| unread(job).in_time_order());
    refused("time to live needs a time", |job| dedup(unread(job), Dedup::exact().ttl(millis(1))));
    refused("size must not be zero", |job| count(timed(unread(job)), Tumbling::of(millis(0))));
    refused("slide must not be zero", |job| count(timed(unread(job)), Sliding::of(millis(1)).every(millis(0))));
    refused("whole milliseconds", |job| count(timed(unread(job)), Tumbling::of(Duration::from_micros(1500))));
    refused("whole milliseconds", |job| count(timed(unread(job)), Tumbling::of(Duration::MAX)));
    refused("false-positive rate", |job| dedup(unread(job), Dedup::bloom(1.0)));
    refused("false-positive rate", |job| dedup(unread(job), Dedup::bloom(f64::NAN)));
    refused("at least one result", |job| {
        let counts = timed(unread(job)).key_by(|&it| it).window(Tumbling::of(millis(1))).aggregate(Count);
        counts.top(0, |_, &count| count).map(|top| top.key)
    });
    refused("already has a time", |job| timed(unread(job)).processing_time());
    refused("before any keyed step", |job| timed(last(unread(job))));
}

#[test]
fn merges_that_cannot_work() {
    let refused = |why, describe: fn(&Job) -> Stream<i64>| assert_refused(settings(1, 1), why, describe);
    refused("the same kind of time", |job| timed(unread(job)).union(unread(job)));
    refused("cannot merge event time with processing time", |job| {
        timed(unread(job)).connect(unread(job).processing_time()).map(|it| it, |it| it)
    });
    refused("different jobs", |job| unread(job).union(unread(&Job::new("other", Settings::default()))));
    refused("before the fork", |job| {
        let (left, right) = unread(job).fork();
        timed(left).union(timed(right))
    });
    refused("before the fork", |job| {
        let (numbers, rules) = unread(job).fork();
        let rules = rules.broadcast(|last: &mut i64, rule| *last = rule);
        count(timed(numbers).with_broadcast(rules, |_, &last, out| out.emit(last)), Tumbling::of(millis(1)))
    });
}

#[test]
fn settings_that_cannot_work() {
    let folder = Folder::new();
    let refused = |why, change: fn(&mut Settings)| {
        let mut settings = folder.checkpointed(settings(1, 1));
        change(&mut settings);
        assert_refused(settings, why, unread);
    };
    refused("at most 256", |settings| settings.parallelism = NonZeroUsize::new(257));
    refused("interval must not be zero", |settings| settings.checkpoint_interval = Duration::ZERO);
    refused("cannot give exactly-once", |settings| settings.delivery = Some(Delivery::ExactlyOnce));
    refused("needs --checkpoints", |it| (it.checkpoints, it.delivery) = (None, Some(Delivery::ExactlyOnce)));
    refused("needs --checkpoints", |it| (it.checkpoints, it.keep_as) = (None, Some("monday".into())));
    refused("needs --checkpoints", |it| (it.checkpoints, it.start_from) = (None, Some("monday".into())));
    refused("a checkpoint's name is", |settings| settings.keep_as = Some("../monday".into()));
    refused("no checkpoint is kept there", |settings| settings.start_from = Some("monday".into()));
}

#[test]
fn names_that_checkpoints_could_not_tell_apart() {
    let folder = Folder::new();
    assert_refused(folder.checkpointed(settings(1, 1)), "two steps are called `reduce`", |job| last(last(unread(job))));
    assert_refused(folder.checkpointed(settings(1, 1)), "`summary`", |job| last(unread(job)).name("summary"));
}

#[test]
fn a_job_with_no_output() {
    let job = Job::new("refused", settings(1, 1));
    drop(unread(&job));
    assert_mentions(run(job).unwrap_err(), &["no output"]);
}

#[test]
fn inputs_that_are_not_there() {
    let folder = Folder::new();
    assert_refused(settings(1, 1), "no such file", |job| job.read(folder.path("absent.jsonl")));
    assert_refused(settings(1, 1), "no file matches", |job| job.read(folder.path("*.jsonl")));
    assert_refused(settings(1, 1), "expected a path", |job| job.read("gopher://localhost/clicks"));
}

#[test]
fn an_output_that_is_or_would_become_an_input() {
    let folder = Folder::new();
    let input = folder.write("in/a.jsonl", "1\n");
    let copy = |from, to| {
        let mut settings = settings(1, 1);
        settings.overwrite = true;
        let job = Job::new("copy", settings);
        job.read::<i64>(folder.path(from)).write(folder.path(to));
        run(job)
    };
    for (from, to) in [
        ("in/a.jsonl", "in/a.jsonl"),
        ("in/a.jsonl", "in/../in/a.jsonl"),
        ("in/a.jsonl", "in/"),
        ("in", "in/b.jsonl"),
        ("in/*.jsonl", "in/b.jsonl"),
        ("in/../in/*", "in/out/b.jsonl"),
        ("**/*.jsonl", "out/b.jsonl"),
        ("*/*.jsonl", "out/"),
    ] {
        assert_mentions(copy(from, to).expect_err(from), &["the output", "input", "choose another"]);
    }
    assert_eq!(std::fs::read_to_string(input).unwrap(), "1\n");
    for (from, to) in [("in/a*.jsonl", "in/b.jsonl"), ("in/*.jsonl", "in/_b.jsonl"), ("in/*.jsonl", "in/out/")] {
        copy(from, to).unwrap();
    }
}

#[test]
fn checkpoints_that_would_be_read_as_input() {
    let folder = Folder::new();
    folder.write("a.jsonl", "1\n");
    assert_refused(folder.checkpointed(settings(1, 1)), "the checkpoints", |job| job.read(folder.path("")));
}

#[test]
fn an_output_that_holds_data_or_is_written_twice() {
    let folder = Folder::new();
    let write = |first: String, second: String| {
        let job = Job::new("refused", settings(1, 1));
        let (left, right) = unread(&job).fork();
        left.write(first);
        right.write(second);
        run(job).unwrap_err()
    };
    assert_mentions(write(folder.path("a.jsonl"), folder.path("./a.jsonl")), &["written twice"]);
    assert_mentions(write(folder.path("a.jsonl"), folder.write("b.jsonl", "1\n")), &["--overwrite"]);
}
