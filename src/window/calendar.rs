//! Days, weeks and months as a place's clocks show them.

use jiff::SignedDuration;
use jiff::civil::{Date, date};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use sluiceway_connector::{Error, Result, Timestamp};

use super::{Window, Windows};

const DAY: i64 = 86_400_000;
const EPOCH: Date = date(1970, 1, 1);
/// Dates, weekdays and the rules of daylight saving all repeat after 400 years, which is so many days and months.
const CYCLE_DAYS: i64 = 146_097;
const CYCLE_MONTHS: i64 = 4800;
/// A date more cycles than this from 1970 is reckoned from a nearer one, as the calendar ends at the year 9999.
const MAX_CYCLES: i64 = 10;

/// Calendar days, weeks or months in a time zone, such as `Asia/Shanghai`.
///
/// Each starts at local midnight, so a day on which the clocks change lasts 23 or 25 hours. The zones' rules are
/// compiled into the program, and the machine's own are never read.
#[derive(Clone, Debug)]
pub struct Calendar {
    unit: Unit,
    /// Or the name that no zone has.
    zone: Result<TimeZone, String>,
}

#[derive(Clone, Copy, Debug)]
enum Unit {
    Day,
    Week,
    Month,
}

impl Calendar {
    /// Days in the zone of this IANA name.
    pub fn days_in(zone: &str) -> Self {
        Self::new(Unit::Day, zone)
    }

    /// Weeks from Monday to Sunday.
    pub fn weeks_in(zone: &str) -> Self {
        Self::new(Unit::Week, zone)
    }

    /// Months.
    pub fn months_in(zone: &str) -> Self {
        Self::new(Unit::Month, zone)
    }

    fn new(unit: Unit, name: &str) -> Self {
        let zone = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown());
        Self { unit, zone: zone.ok_or_else(|| name.to_owned()) }
    }

    fn start(&self, number: i64) -> Timestamp {
        let (cycles, day) = near_1970(self.unit.first_day(number), CYCLE_DAYS);
        let zone = self.zone.as_ref().expect("a job with an unknown zone does not start");
        // Where midnight comes twice this is the first, and where the clocks skip it, the moment that they do.
        let midnight = zone.to_timestamp(date_of(day).into()).expect("the date is in range");
        Timestamp::from_millis(midnight.as_millisecond() + cycles * CYCLE_DAYS * DAY)
    }
}

/// Days and windows are both numbered from the start of 1970, which was a Thursday.
impl Unit {
    fn first_day(self, number: i64) -> i64 {
        match self {
            Self::Day => number,
            Self::Week => number * 7 - 3,
            Self::Month => {
                let (cycles, month) = near_1970(number, CYCLE_MONTHS);
                let first = date(1970 + month.div_euclid(12) as i16, 1 + month.rem_euclid(12) as i8, 1);
                first.duration_since(EPOCH).as_hours() / 24 + cycles * CYCLE_DAYS
            }
        }
    }

    fn containing(self, day: i64) -> i64 {
        match self {
            Self::Day => day,
            Self::Week => (day + 3).div_euclid(7),
            Self::Month => {
                let (cycles, day) = near_1970(day, CYCLE_DAYS);
                let date = date_of(day);
                i64::from(date.year() - 1970) * 12 + i64::from(date.month() - 1) + cycles * CYCLE_MONTHS
            }
        }
    }
}

/// How many whole cycles to take off a count of days or months, and what is left.
fn near_1970(count: i64, cycle: i64) -> (i64, i64) {
    let cycles = count / cycle - (count / cycle).clamp(-MAX_CYCLES, MAX_CYCLES);
    (cycles, count - cycles * cycle)
}

fn date_of(day: i64) -> Date {
    EPOCH + SignedDuration::from_hours(day * 24)
}

impl Windows for Calendar {
    fn check(&self) -> Result<()> {
        self.zone.as_ref().map(drop).map_err(|name| {
            Error::lasting(format_args!(
                "no time zone is called {name:?}; use an IANA name such as Asia/Shanghai or UTC"
            ))
        })
    }

    fn describe(&self) -> String {
        let units = match self.unit {
            Unit::Day => "days",
            Unit::Week => "weeks",
            Unit::Month => "months",
        };
        format!("calendar {units} in {}", self.zone.as_ref().ok().and_then(TimeZone::iana_name).unwrap_or_default())
    }

    fn window(&self, number: i64) -> Window {
        Window { start: self.start(number), end: self.start(number + 1) }
    }

    fn first_ending_after(&self, time: Timestamp) -> i64 {
        self.last_starting_by(time)
    }

    fn last_starting_by(&self, time: Timestamp) -> i64 {
        // No zone is a whole day ahead of UTC.
        let mut number = self.unit.containing(time.millis().div_euclid(DAY) + 1);
        while self.start(number) > time {
            number -= 1;
        }
        number
    }
}
