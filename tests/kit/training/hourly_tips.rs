//! Finds, for each hour, the driver who got the most in tips.

use sluiceway::aggregate::Sum;
use sluiceway::testing::JobHarness;
use sluiceway::window::Tumbling;
use sluiceway::{Stream, Timestamp};

use super::{Fare, HOUR, fare};
use crate::at;

fn best_tipped(fares: Stream<Fare>) -> Stream<(Timestamp, u64, i128)> {
    fares
        .event_time(|fare| fare.time)
        .key_by(|fare| fare.driver)
        .window(Tumbling::of(HOUR))
        .aggregate(Sum(|fare: &Fare| fare.tip_cents))
        .top(1, |_, &tips| tips)
        .map(|best| (best.window.end, best.key, best.value))
}

#[test]
fn each_hour_has_its_winner_once_it_is_over() {
    let test = JobHarness::new();
    let (fares, stream) = test.input();
    let winners = best_tipped(stream).collect();
    fares.send_all([fare(1, 1, 0, 300), fare(2, 2, 10, 500), fare(3, 1, 59, 300)]).unwrap();
    assert_eq!(winners.take(), []);
    fares.send_all([fare(4, 1, 61, 100), fare(5, 2, 62, 200)]).unwrap();
    assert_eq!(winners.take(), [(at(3600), 1, 600)]);
    test.finish().unwrap();
    assert_eq!(winners.take(), [(at(7200), 2, 200)]);
}
