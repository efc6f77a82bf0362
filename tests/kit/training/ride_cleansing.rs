//! Keeps the rides that both start and end in New York.

use sluiceway::Stream;
use sluiceway::testing::Crashes;

use super::{Place, Ride, start};

fn cleanse(rides: Stream<Ride>) -> Stream<Ride> {
    rides.filter(|ride| ride.from.is_in_new_york() && ride.to.is_in_new_york())
}

#[test]
fn rides_that_leave_the_city_are_dropped() {
    let away = Place { longitude: -71.06, latitude: 42.36 };
    let rides = [Ride { from: away, ..start(1, 0) }, start(2, 0), Ride { to: away, ..start(3, 0) }];
    assert_eq!(Crashes::seeded(1).runs(1).check(|job| cleanse(job.iter(rides.clone()))).unwrap(), [start(2, 0)]);
}
