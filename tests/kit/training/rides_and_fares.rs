//! Pairs the start of each ride with its fare, whichever comes first.

use sluiceway::testing::{Crashes, Harness};
use sluiceway::{CoProcess, Context, Stream};

use super::{Fare, Ride, end, fare, start};

fn enrich(rides: Stream<Ride>, fares: Stream<Fare>) -> Stream<(Ride, Fare)> {
    rides.filter(|ride| ride.is_start).connect(fares).key_by(|ride| ride.id, |fare| fare.ride).process(Pair)
}

struct Pair;

impl CoProcess<u64, Ride, Fare> for Pair {
    type State = (Option<Ride>, Option<Fare>);
    type Out = (Ride, Fare);

    fn left(&self, ride: Ride, waiting: &mut Self::State, cx: &mut Context<u64, Self::Out>) {
        match waiting.1.take() {
            Some(fare) => cx.emit((ride, fare)),
            None => waiting.0 = Some(ride),
        }
    }

    fn right(&self, fare: Fare, waiting: &mut Self::State, cx: &mut Context<u64, Self::Out>) {
        match waiting.0.take() {
            Some(ride) => cx.emit((ride, fare)),
            None => waiting.1 = Some(fare),
        }
    }
}

#[test]
fn either_may_come_first_and_nothing_is_left() {
    let mut test = Harness::connected(Pair);
    assert_eq!(test.left(1, start(1, 0), None), []);
    assert_eq!(test.right(2, fare(2, 9, 0, 0), None), []);
    assert_eq!(test.right(1, fare(1, 9, 0, 0), None), [(start(1, 0), fare(1, 9, 0, 0))]);
    assert_eq!(test.left(2, start(2, 0), None), [(start(2, 0), fare(2, 9, 0, 0))]);
    assert!(test.keys().is_empty());
}

#[test]
fn every_ride_gets_its_fare_through_crashes() {
    let pairs = Crashes::seeded(1).check(|job| {
        let rides = job.iter((0..100).flat_map(|id| [start(id, 0), end(id, 10)])).name("rides");
        enrich(rides, job.iter((0..100).rev().map(|id| fare(id, 9, 0, id))).name("fares"))
    });
    assert!(pairs.unwrap().into_iter().eq((0..100).rev().map(|id| (start(id, 0), fare(id, 9, 0, id)))));
}
