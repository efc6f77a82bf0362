//! The exercises of Flink's training course, and its fraud-detection walkthrough. Each file is a job, then its tests.

mod fraud_detection;
mod hourly_tips;
mod long_rides;
mod ride_cleansing;
mod rides_and_fares;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway::Timestamp;

use crate::at;

const HOUR: Duration = Duration::from_secs(3600);

/// The start or the end of a taxi ride.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Ride {
    id: u64,
    is_start: bool,
    time: Timestamp,
    from: Place,
    to: Place,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Fare {
    ride: u64,
    driver: u64,
    time: Timestamp,
    tip_cents: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    longitude: f64,
    latitude: f64,
}

const MIDTOWN: Place = Place { longitude: -73.98, latitude: 40.75 };

impl Place {
    fn is_in_new_york(self) -> bool {
        (-74.05..=-73.7).contains(&self.longitude) && (40.5..=41.0).contains(&self.latitude)
    }
}

fn start(id: u64, minute: i64) -> Ride {
    Ride { id, is_start: true, time: at(60 * minute), from: MIDTOWN, to: MIDTOWN }
}

fn end(id: u64, minute: i64) -> Ride {
    Ride { is_start: false, ..start(id, minute) }
}

fn fare(ride: u64, driver: u64, minute: i64, tip_cents: u64) -> Fare {
    Fare { ride, driver, time: at(60 * minute), tip_cents }
}
