//! Joins, against models that try every pair.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use sluiceway::join::{Join, Offset, Outer, Pairing, Symmetric};
use sluiceway::window::{Session, Sliding};
use sluiceway::{Either, Job, Stream, Watermarks};

use crate::support::*;

fn join(input: &Input, job: &Job) -> Join<u8, Event, Event> {
    input.split(job, 0).key_by(|event| event.key).join(input.split(job, 1).key_by_ref(|event| &event.key))
}

fn row(left: Option<&Event>, right: Option<&Event>) -> Row {
    let values = [left, right].map(|event| event.map(|event| event.id)).to_vec();
    Row { key: left.or(right).unwrap().key, values, ..Row::default() }
}

fn outer() -> impl Strategy<Value = Outer> {
    any::<(bool, bool)>().prop_map(|(left, right)| Outer { left, right })
}

/// It ends with a step that would drop a late result.
fn rows<P: Pairing<Event, Event> + Symmetric>(join: Join<u8, Event, Event, P>, outer: Outer) -> Stream<Row> {
    let rows = match (outer.left, outer.right) {
        (false, false) => join.inner(|left, right| row(Some(left), Some(right))),
        (true, false) => join.left_outer(|left, right| row(Some(left), right)),
        (false, true) => join.right_outer(|left, right| row(left, Some(right))),
        (true, true) => join.full_outer(row),
    };
    rows.name("pairs").in_time_order()
}

/// Each side's events that `keep` accepts.
fn sides(input: &Input, keep: impl Fn(&Event) -> bool) -> [Vec<Event>; 2] {
    input.splits.clone().map(|events| events.into_iter().filter(&keep).collect())
}

fn on_time(event: &Event) -> bool {
    event.time > event.watermark
}

fn late(input: &Input) -> u64 {
    sides(input, |event| !on_time(event)).concat().len() as u64
}

fn every_pair(
    [lefts, rights]: &[Vec<Event>; 2],
    outer: Outer,
    pairs: impl Fn(&Event, &Event) -> bool,
    time: impl Fn(Option<&Event>, Option<&Event>) -> i64,
) -> Vec<Row> {
    let pairs = |left: &Event, right: &Event| left.key == right.key && pairs(left, right);
    let mut found = Vec::new();
    for left in lefts {
        found.extend(rights.iter().filter(|right| pairs(left, right)).map(|right| (Some(left), Some(right))));
        found.extend((outer.left && !rights.iter().any(|right| pairs(left, right))).then_some((Some(left), None)));
    }
    for right in rights {
        found.extend((outer.right && !lefts.iter().any(|left| pairs(left, right))).then_some((None, Some(right))));
    }
    found.into_iter().map(|(left, right)| row(left, right).at(time(left, right))).collect()
}

fn offset(millis: i64) -> Offset {
    if millis < 0 { Offset::Before(ms(millis)) } else { Offset::After(ms(millis)) }
}

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn interval_joins_equal_the_model(input in input(), outer in outer(), from in -12..8_i64, length in 0..12_i64) {
        let to = from + length;
        let (found, counts) = input.run(&|job| rows(join(&input, job).between(offset(from), offset(to)), outer));
        let pairs = |left: &Event, right: &Event| (from..=to).contains(&(right.time - left.time));
        let expected = every_pair(&sides(&input, on_time), outer, pairs, |left, right| match (left, right) {
            (Some(left), Some(right)) => left.time.max(right.time),
            (Some(left), None) => left.time + to.max(0),
            (None, right) => right.unwrap().time + (-from).max(0),
        });
        prop_assert_eq!((sorted(found), counts.late), (sorted(expected), late(&input)));
    }

    #[test]
    fn window_joins_equal_the_model(input in input(), outer in outer(), size in 1..15_i64, slide in 2..12_i64) {
        let shape = Sliding::of(ms(size)).every(ms(slide));
        let (found, counts) = input.run(&|job| rows(join(&input, job).window(shape), outer));
        let windows = all_windows(&[size], slide, 0);
        let expected = windows.iter().flat_map(|&window| {
            every_pair(
                &sides(&input, |event| counts_in(window, event)),
                outer,
                |_, _| true,
                |_, _| window.last().millis(),
            )
        });
        prop_assert_eq!(sorted(found), sorted(expected.collect()));
        prop_assert_eq!(counts.late, late_for(&windows, &input.events(), 0).len() as u64);
    }

    #[test]
    fn session_joins_equal_the_model(input in input(), outer in outer(), gap in 1..9_i64) {
        let (found, counts) = input.run(&|job| rows(join(&input, job).window(Session::with_gap(ms(gap))), outer));
        let sides = sides(&input, on_time);
        let events = sides.concat();
        let last = |event: &Event| {
            let covered =
                |time: i64| events.iter().any(|it| it.key == event.key && (it.time + 1..it.time + gap).contains(&time));
            (event.time..).find(|time| !covered(time + 1)).unwrap()
        };
        let expected = every_pair(&sides, outer, |l, r| last(l) == last(r), |l, r| last(l.or(r).unwrap()));
        prop_assert_eq!((sorted(found), counts.late), (sorted(expected), late(&input)));
    }

    #[test]
    fn as_of_joins_equal_the_model(input in input(), left: bool, max_age in prop::option::of(0..10_i64)) {
        let (found, counts) = input.run(&|job| {
            let join = join(&input, job);
            let join = match max_age {
                Some(age) => join.as_of_within(ms(age)),
                None => join.as_of(),
            };
            if left { join.left_outer(|l, r| row(Some(l), r)) } else { join.inner(|l, r| row(Some(l), Some(r))) }
                .in_time_order()
        });
        let sides = sides(&input, on_time);
        let version = |of: &Event| {
            let valid = sides[1]
                .iter()
                .filter(|it| it.key == of.key && (0..=max_age.unwrap_or(1000)).contains(&(of.time - it.time)));
            valid.max_by_key(|it| (it.time, it.id))
        };
        let expected =
            every_pair(&sides, Outer { left, right: false }, |l, r| version(l) == Some(r), |l, _| l.unwrap().time);
        prop_assert_eq!((sorted(found), counts.late), (sorted(expected), late(&input)));
    }

    #[test]
    fn late_records_go_to_their_own_stream(input in input()) {
        let (found, counts) = input.run(&|job| {
            let (join, late) = join(&input, job).between(offset(-3), offset(3)).split_late();
            rows(join, Outer { left: false, right: false }).for_each(drop).name("results");
            late.map(|event| match event {
                Either::Left(left) => row(Some(&left), None),
                Either::Right(right) => row(None, Some(&right)),
            })
        });
        let both = Outer { left: true, right: true };
        let expected = every_pair(&sides(&input, |it| !on_time(it)), both, |_, _| false, |l, r| l.or(r).unwrap().time);
        prop_assert_eq!((sorted(found), counts.late), (sorted(expected), 0));
    }
}

/// Half of the records wait at once, so looking through them for each arrival would take billions of steps.
#[test]
fn a_hot_key_costs_no_more_than_its_output() {
    const RECORDS: i64 = 100_000;
    let job = Job::new("test", settings(2, 1 << 16));
    let side = || {
        let events = job.iter((0..RECORDS).map(|time| Event { id: 0, key: 0, time, watermark: 0 }));
        events.event_time_with(Watermarks::out_of_orderness(Duration::ZERO), time_of).key_by(|event| event.key)
    };
    let pairs = side().join(side()).between(offset(RECORDS / 2), offset(RECORDS / 2));
    pairs.full_outer(row).for_each(drop);
    let start = Instant::now();
    assert_eq!(job.run().unwrap().counts.written, RECORDS as u64 * 3 / 2);
    assert!(start.elapsed() < Duration::from_secs(30));
}
