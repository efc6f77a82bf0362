//! Days, weeks and months in a time zone.

use proptest::prelude::*;
use sluiceway::aggregate::Count;
use sluiceway::window::{Calendar, Window, Windows};
use sluiceway::{Job, Timestamp, Watermarks};

use crate::support::*;

const HOUR: i64 = 3600;
/// 2024-01-01T00:00Z, a Monday.
const NEW_YEAR: i64 = 1_704_067_200;

/// So many hours into 2024, by UTC.
fn hour(hour: i64) -> Timestamp {
    Timestamp::from_secs(NEW_YEAR + hour * HOUR)
}

/// Each window's first hour and how many it has, given a record at every one of `hours`.
fn lengths(calendar: &Calendar, hours: std::ops::Range<i64>) -> Vec<(i64, u64)> {
    let job = Job::new("test", settings(2, 1024));
    let hours = job.iter(hours).event_time_with(Watermarks::out_of_orderness(ms(0)), |&nth| hour(nth));
    let counts = hours.window(calendar.clone()).aggregate(Count);
    let lengths =
        counts.map(|result| ((result.window.start.millis() / 1000 - NEW_YEAR) / HOUR, result.value)).collect();
    job.run().unwrap();
    lengths.take()
}

#[test]
fn a_day_in_shanghai_runs_through_midnight_utc() {
    assert_eq!(lengths(&Calendar::days_in("Asia/Shanghai"), -9..17), [(-32, 1), (-8, 24), (16, 1)]);
}

#[test]
fn days_on_which_the_clocks_change_have_23_and_25_hours() {
    let days = lengths(&Calendar::days_in("America/New_York"), 5..366 * 24 + 5);
    let odd: Vec<_> = days.iter().enumerate().filter(|(_, (_, hours))| *hours != 24).collect();
    // The 10th of March and the 3rd of November.
    assert_eq!(odd, [(69, &(69 * 24 + 5, 23)), (307, &(307 * 24 + 4, 25))]);
    assert_eq!(days.len(), 366);
}

#[test]
fn weeks_start_on_monday_and_months_on_the_first() {
    assert_eq!(lengths(&Calendar::weeks_in("Europe/Berlin"), -2..168), [(-169, 1), (-1, 168), (167, 1)]);
    let months = lengths(&Calendar::months_in("Europe/Berlin"), -1..121 * 24 - 2);
    assert_eq!(months, [(-1, 31 * 24), (31 * 24 - 1, 29 * 24), (60 * 24 - 1, 31 * 24 - 1), (91 * 24 - 2, 30 * 24)]);
}

#[test]
fn midnights_that_never_came_lose_no_record() {
    // São Paulo went from 00:00 to 01:00 on 2018-11-04, which is 1,884 days before 2024.
    let start = -1884 * 24 + 3;
    assert_eq!(lengths(&Calendar::days_in("America/Sao_Paulo"), start..start + 47), [(start, 23), (start + 23, 24)]);
    // Samoa left out the whole of 2011-12-30.
    let start = -4386 * 24 + 10;
    assert_eq!(lengths(&Calendar::days_in("Pacific/Apia"), start..start + 48), [(start, 24), (start + 24, 24)]);
}

proptest! {
    #![proptest_config(cases(12))]

    /// The events' times are hours from 2024-03-09T00:00Z. New York's clocks went forward 31 hours after that.
    #[test]
    fn local_days_equal_the_model(input in input()) {
        let at = |hours: i64| hour(68 * 24 + hours);
        let midnights: Vec<_> = (-4..12).map(|day| 24 * day + if day <= 1 { 5 } else { 4 }).collect();
        let counted = |key, window: Window, count| Row { key, values: vec![Some(count)], ..Row::default() }.within(window);
        let (rows, counts) = input.run(&|job| {
            let days = input.keyed_in(job, at).window(Calendar::days_in("America/New_York"));
            days.aggregate(Count).results().map(move |day| counted(day.key, day.window, day.value as u32))
        });

        let (days, events) = (Vec::from_iter(midnights.windows(2).map(|day| window(day[0], day[1]))), input.events());
        let model = (0..KEYS).flat_map(|key| days.iter().map(move |&day| (key, day))).filter_map(|(key, day)| {
            let count = events.iter().filter(|event| event.key == key && counts_in(day, event)).count() as u32;
            let day = Window { start: at(day.start.millis()), end: at(day.end.millis()) };
            (count > 0).then(|| counted(key, day, count).at(day.last().millis()))
        });
        prop_assert_eq!(rows, Vec::from_iter(model));
        prop_assert_eq!(counts.late, late_for(&days, &events, 0).len() as u64);
    }
}

proptest! {
    #![proptest_config(cases(2000))]

    #[test]
    fn any_time_is_in_exactly_one_window(
        time in prop_oneof![-4_000_000_000_000..4_000_000_000_000_i64, -1_i64 << 49..1 << 49, -1_i64 << 61..1 << 61],
        zone in prop::sample::select(&["UTC", "America/St_Johns", "Pacific/Kiritimati", "Australia/Lord_Howe"][..]),
    ) {
        let time = Timestamp::from_millis(time);
        for (calendar, days) in
            [(Calendar::days_in(zone), 0..3), (Calendar::weeks_in(zone), 5..9), (Calendar::months_in(zone), 27..33)]
        {
            let number = calendar.first_ending_after(time);
            let window = calendar.window(number);
            prop_assert!((window.start..window.end).contains(&time));
            prop_assert!(days.contains(&((window.end.millis() - window.start.millis()) / 86_400_000)));
            prop_assert_eq!((calendar.last_starting_by(time), calendar.window(number + 1).start), (number, window.end));
        }
    }
}
