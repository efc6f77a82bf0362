use std::time::Duration;

use sluiceway::testing::{Harness, JobHarness, START};
use sluiceway::{CoProcess, Context, Process, Timestamp};

use crate::{MINUTE, assert_says, at, on_workers};

/// Sums a key's numbers, and reports the sum a minute after the first, on the clock that the record has.
struct Sum;

impl Process<char, (char, i64)> for Sum {
    type State = i64;
    type Out = (char, i64);

    fn record(&self, (_, number): (char, i64), sum: &mut i64, cx: &mut Context<char, (char, i64)>) {
        match cx.time() {
            _ if number < 0 => return cx.reject("it is negative"),
            _ if *sum > 0 => cx.count("additions", 1),
            Some(time) => cx.timer_at(time + MINUTE),
            None => cx.wall_timer_at(cx.now() + MINUTE),
        }
        *sum += number;
    }

    fn timer(&self, _: Timestamp, sum: &mut i64, cx: &mut Context<char, (char, i64)>) {
        cx.emit((*cx.key(), std::mem::take(sum)));
    }
}

#[test]
fn a_function_shows_its_state_timers_counters_and_rejects() {
    let mut test = Harness::new(Sum);
    for (key, number, second) in [('a', 1, 0), ('b', 5, 10), ('a', 2, 20), ('c', -1, 30)] {
        assert_eq!(test.record(key, (key, number), at(second)), []);
    }
    assert_eq!((test.state(&'a'), test.timers(&'a')), (Some(&3), vec![at(60)]));
    assert_eq!(test.keys(), ['a', 'b']);
    assert_eq!(test.counters().get("additions"), 1);
    assert_eq!(test.rejects(), ["it is negative"]);

    assert_eq!(test.watermark(at(59)), []);
    assert_eq!(test.watermark(at(60)), [('a', 3)]);
    assert_eq!((test.state(&'a'), test.keys()), (None, vec!['b']));
    assert_eq!(test.finish(), [('b', 5)]);
}

/// Ticks once a minute from its first record, for ever.
struct Ticker;

impl Process<(), ()> for Ticker {
    type State = ();
    type Out = Timestamp;

    fn record(&self, (): (), (): &mut (), cx: &mut Context<(), Timestamp>) {
        cx.wall_timer_at(cx.now() + MINUTE);
    }

    fn timer(&self, _: Timestamp, state: &mut (), cx: &mut Context<(), Timestamp>) {
        cx.emit(cx.now());
        self.record((), state, cx);
    }
}

#[test]
fn wall_timers_fire_at_their_own_times() {
    let mut test = Harness::new(Ticker);
    test.record((), (), None);
    assert_eq!(test.advance_clock(MINUTE - Duration::from_millis(1)), []);
    assert_eq!(test.advance_clock(2 * MINUTE), [START + MINUTE, START + 2 * MINUTE]);
    assert_eq!(test.wall_timers(&()), [START + 3 * MINUTE]);
}

struct Pairs;

impl CoProcess<u8, char, u32> for Pairs {
    type State = Option<char>;
    type Out = (char, u32);

    fn left(&self, letter: char, latest: &mut Option<char>, _: &mut Context<u8, (char, u32)>) {
        *latest = Some(letter);
    }

    fn right(&self, number: u32, latest: &mut Option<char>, cx: &mut Context<u8, (char, u32)>) {
        cx.emit((latest.unwrap_or('?'), number));
    }
}

#[test]
fn a_function_with_two_inputs() {
    let mut test = Harness::connected(Pairs);
    assert_eq!(test.right(1, 10, None), [('?', 10)]);
    assert_eq!(test.left(1, 'x', None), []);
    assert_eq!(test.right(1, 11, None), [('x', 11)]);
    assert_eq!(test.right(2, 12, None), [('?', 12)]);
}

#[test]
fn a_job_waits_for_the_watermarks_of_both_inputs() {
    let test = JobHarness::with_settings(on_workers(3));
    let time = |&(_, number): &(char, i64)| at(number);
    let ((first, one), (second, other)) = (test.timed_input(time), test.timed_input(time));
    let sums = one.union(other).key_by(|record| record.0).process(Sum).collect();

    first.send_all([('a', 1), ('b', 30)]).unwrap();
    second.send(('a', 2)).unwrap();
    first.watermark(at(100)).unwrap();
    assert_eq!(sums.take(), []);
    second.watermark(at(61)).unwrap();
    assert_eq!(sums.take(), [('a', 3)]);
    second.end().unwrap();
    assert_eq!(sums.take(), [('b', 30)]);
    assert_eq!(test.finish().unwrap().counts.read, 3);
}

#[test]
fn every_step_has_taken_effect_when_it_returns() {
    let test = JobHarness::with_settings(on_workers(2));
    let (input, stream) = test.input();
    let sums = stream.key_by(|record: &(char, i64)| record.0).process(Sum).collect();
    for number in 1..200 {
        input.send(('a', number)).unwrap();
        test.advance_clock(MINUTE - Duration::from_millis(1)).unwrap();
        assert_eq!(sums.take(), []);
        test.advance_clock(Duration::from_millis(1)).unwrap();
        assert_eq!(sums.take(), [('a', number)]);
    }
    assert_eq!(test.now(), START + 199 * MINUTE);
}

#[test]
fn processing_time_follows_the_hand() {
    let test = JobHarness::new();
    let (input, stream) = test.input();
    let sums = stream.processing_time().key_by(|record: &(char, i64)| record.0).process(Sum).with_time().collect();
    input.send(('a', 4)).unwrap();
    test.advance_clock(2 * MINUTE).unwrap();
    assert_eq!(sums.take(), [(Some(START + MINUTE), ('a', 4))]);
}

#[test]
fn a_step_returns_the_error_of_the_job() {
    let test = JobHarness::new();
    let (input, stream) = test.input();
    let _sums = stream.key_by(|record: &(char, i64)| record.0).process(Sum).collect();
    assert_says(input.watermark(at(1)).unwrap_err(), "only a `timed_input`");
    assert_says(input.send(('a', -1)).unwrap_err(), "it is negative");
    assert_says(input.send(('a', 1)).unwrap_err(), "it is negative");
    assert_says(test.finish().unwrap_err(), "it is negative");
}
