//! Windows and joins that cannot work, and state that no longer fits them.

use std::time::Duration;

use sluiceway::aggregate::{BloomDistinct, Collect, Count};
use sluiceway::join::Join;
use sluiceway::join::Offset::{After, Before};
use sluiceway::window::{CountWindows, Cumulating, Session, Shape, Sliding, Tumbling, Updating};
use sluiceway::{Job, KeyedStream, Stream};

use crate::support::*;

type Describe<'a> = &'a dyn Fn(&Job);

fn unread(job: &Job) -> Stream<Event> {
    job.iter(std::iter::once_with(|| panic!("a record was read")))
}

fn timed(job: &Job) -> KeyedStream<u8, Event> {
    unread(job).event_time(time_of).key_by(|event| event.key)
}

fn untimed(job: &Job) -> KeyedStream<u8, Event> {
    unread(job).key_by(|event| event.key)
}

fn gather(keyed: KeyedStream<u8, Event>, shape: impl Shape<Event>) {
    keyed.window(shape).aggregate(Collect).results().for_each(drop);
}

fn nothing(_: &Event, _: &Event) {}

#[track_caller]
fn assert_refused(why: &str, describe: Describe<'_>) {
    let job = Job::new("test", settings(1, 64));
    describe(&job);
    let error = job.run().unwrap_err().to_string();
    assert!(error.contains(why), "{error}");
}

#[test]
fn windows_that_cannot_work_say_why() {
    let (tumbling, session) = (Tumbling::of(ms(5)), Session::with_gap(ms(5)));
    assert_refused("a window needs a time", &|job| gather(untimed(job), session));
    assert_refused("gap must be", &|job| gather(timed(job), Session::with_gap(Duration::ZERO)));
    assert_refused("gap must be", &|job| gather(timed(job), Session::with_gap(Duration::MAX)));
    assert_refused("divide its size", &|job| gather(timed(job), Cumulating::up_to(ms(10), ms(3))));
    assert_refused("divide its size", &|job| gather(timed(job), Cumulating::up_to(ms(10), ms(0))));
    assert_refused("size of at least 1", &|job| gather(untimed(job), CountWindows::of(0)));
    assert_refused("up to its size", &|job| gather(untimed(job), CountWindows::of(2).every(3)));
    assert_refused("size must not be zero", &|job| gather(timed(job), Updating::of(Sliding::of(ms(0)))));
    assert_refused("period of early", &|job| gather(timed(job), Updating::of(tumbling).early_every(ms(0))));
    assert_refused("at least one record", &|job| gather(timed(job), Updating::of(tumbling).early_after(0)));
    assert_refused("allowed lateness", &|job| gather(timed(job), Updating::of(tumbling).allow_lateness(Duration::MAX)));
    assert_refused("cannot be merged", &|job| {
        let sessions = timed(job).window(Updating::of(session).allow_lateness(ms(1)));
        sessions.aggregate(BloomDistinct::of(|event: &Event| event.id)).results().for_each(drop);
    });
    assert_refused("a window needs a time", &|job| {
        let counted = timed(job).window(CountWindows::of(2)).aggregate(Collect).results();
        gather(counted.map(|(_, events)| events[0]).key_by(|event| event.key), session);
    });
    #[cfg(feature = "calendar")]
    for zone in ["Mars/Olympus", "Etc/Unknown", ""] {
        let why = format!("no time zone is called {zone:?}");
        assert_refused(&why, &|job| gather(timed(job), sluiceway::window::Calendar::days_in(zone)));
    }
}

#[test]
fn joins_that_cannot_work_say_why() {
    let between = |join: Join<u8, Event, Event>, from, to| drop(join.between(from, to).inner(nothing).for_each(drop));
    let (before, after) = (Before(ms(5)), After(ms(5)));
    assert_refused("left stream of a join needs a time", &|job| between(untimed(job).join(timed(job)), before, after));
    assert_refused("right stream of a join needs a time", &|job| between(timed(job).join(untimed(job)), before, after));
    assert_refused("from 5ms after to 5ms before is negative", &|job| {
        between(timed(job).join(timed(job)), after, before)
    });
    assert_refused("whole milliseconds", &|job| between(timed(job).join(timed(job)), before, After(Duration::MAX)));
    assert_refused("cannot merge event time with processing time", &|job| {
        between(timed(job).join(unread(job).processing_time().key_by(|event| event.key)), before, after);
    });
    assert_refused("greatest age", &|job| {
        timed(job).join(timed(job)).as_of_within(Duration::from_micros(1)).inner(nothing).for_each(drop);
    });
}

/// The error of the second job, which resumes from the first.
fn resume(first: Describe<'_>, second: Describe<'_>) -> String {
    let folder = tempfile::tempdir().unwrap();
    let run = |describe: Describe<'_>| {
        let mut settings = settings(1, 64);
        settings.checkpoints = Some(folder.path().display().to_string());
        let job = Job::new("test", settings);
        describe(&job);
        job.run()
    };
    run(first).unwrap();
    run(first).unwrap();
    run(second).unwrap_err().to_string()
}

#[test]
fn changed_settings_refuse_old_state() {
    let keyed = |job: &Job, name: &str| job.iter(Vec::new()).name(name).event_time(time_of).key_by(|event| event.key);
    let check = |was: &str, describe: &dyn Fn(&Job, i64)| {
        let error = resume(&|job| describe(job, 2), &|job| describe(job, 4));
        assert!(error.contains(was) && error.contains("no longer fits"), "{error}");
    };
    check("`visits` was a count over sessions with a gap of 2ms", &|job, n| {
        keyed(job, "a").window(Session::with_gap(ms(n))).aggregate(Count).results().name("visits").for_each(drop);
    });
    check("cumulating by 2ms", &|job, n| gather(keyed(job, "a"), Cumulating::up_to(ms(8), ms(n))));
    check("windows of 2 records", &|job, n| gather(keyed(job, "a"), CountWindows::of(n as u32)));
    check("up to 2ms late", &|job, n| gather(keyed(job, "a"), Updating::of(Tumbling::of(ms(5))).allow_lateness(ms(n))));
    let join = |job: &Job| keyed(job, "a").join(keyed(job, "b"));
    check("`join` was an inner join from 2ms before", &|job, n| {
        join(job).between(Before(ms(n)), After(ms(1))).inner(nothing).for_each(drop);
    });
    check("within 2ms", &|job, n| drop(join(job).as_of_within(ms(n)).inner(nothing).for_each(drop)));
    check("`join` was a join over windows of 2ms", &|job, n| {
        join(job).window(Tumbling::of(ms(n))).inner(nothing).for_each(drop);
    });
    #[cfg(feature = "calendar")]
    check("calendar days in Asia/Shanghai", &|job, n| {
        gather(keyed(job, "a"), sluiceway::window::Calendar::days_in(if n == 2 { "Asia/Shanghai" } else { "UTC" }));
    });
}
