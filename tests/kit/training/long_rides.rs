//! Reports each ride of more than two hours as soon as that is known. An end may come before its start, or never.

use sluiceway::testing::{Crashes, Harness};
use sluiceway::{Context, Process, Stream, Timestamp};

use super::{HOUR, Ride, end, start};
use crate::{at, in_order};

fn long_rides(rides: Stream<Ride>) -> Stream<u64> {
    rides.event_time(|ride| ride.time).key_by(|ride| ride.id).ttl(24 * HOUR).process(Watch)
}

struct Watch;

impl Process<u64, Ride> for Watch {
    /// The time of whichever event came first.
    type State = Option<Timestamp>;
    type Out = u64;

    fn record(&self, ride: Ride, first: &mut Self::State, cx: &mut Context<u64, u64>) {
        match (first.take(), ride.is_start) {
            (Some(end), true) if end > ride.time + 2 * HOUR => cx.emit(ride.id),
            (Some(start), false) if ride.time <= start + 2 * HOUR => cx.cancel_timer(start + 2 * HOUR),
            (Some(start), false) if cx.watermark() < start + 2 * HOUR => {
                cx.cancel_timer(start + 2 * HOUR);
                cx.emit(ride.id);
            }
            (Some(_), _) => {}
            (None, is_start) => {
                *first = Some(ride.time);
                if is_start {
                    cx.timer_at(ride.time + 2 * HOUR);
                }
            }
        }
    }

    fn timer(&self, _: Timestamp, _: &mut Self::State, cx: &mut Context<u64, u64>) {
        cx.emit(*cx.key());
    }
}

#[test]
fn it_reports_as_soon_as_it_knows_and_only_once() {
    let mut test = Harness::new(Watch);
    let mut feed = |ride: Ride| test.record(ride.id, ride.clone(), ride.time);
    for short in [start(1, 0), end(1, 120), end(2, 30), start(2, 0), start(3, 0), end(4, 121), start(5, 0)] {
        assert_eq!(feed(short), [0; 0]);
    }
    assert_eq!((feed(end(3, 121)), feed(start(4, 0))), (vec![3], vec![4]));
    assert_eq!(test.watermark(at(7199)), [0; 0]);
    assert_eq!(test.watermark(at(7200)), [5]);
    assert_eq!(test.record(5, end(5, 180), at(180 * 60)), [0; 0]);
    assert!(test.keys().is_empty());
}

#[test]
fn the_long_rides_are_found_through_crashes() {
    let minutes = |id| id * 7 % 200;
    let ends = (0..300).filter(|id| id % 50 > 0).map(|id| end(id, (10 * id + minutes(id)) as i64));
    let mut rides: Vec<_> = (0..300).map(|id| start(id, 10 * id as i64)).chain(ends).collect();
    rides.sort_by_key(|ride| ride.time);
    let alerts = Crashes::seeded(1).settings(in_order()).check(|job| long_rides(job.iter(rides.clone())));
    assert_eq!(alerts.unwrap(), Vec::from_iter((0..300).filter(|&id| id % 50 == 0 || minutes(id) > 120)));
}
