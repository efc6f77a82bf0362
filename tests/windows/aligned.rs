//! Windows at fixed times.

use proptest::prelude::*;
use sluiceway::aggregate::{Count, Max, Sum};
use sluiceway::window::{Cumulating, Session, Sliding, Tumbling, Window, Windowed};

use crate::support::*;

/// Each window's count or greatest id, which are put together from panes in different ways.
fn model(windows: &[Window], events: &[Event], value: fn(&[Event]) -> u32) -> Vec<Row> {
    let mut rows = Vec::new();
    for key in 0..KEYS {
        for &window in windows {
            let inside: Vec<_> = events.iter().filter(|it| it.key == key && counts_in(window, it)).copied().collect();
            if !inside.is_empty() {
                rows.push(row(Windowed { window, key, value: value(&inside) }).at(window.last().millis()));
            }
        }
    }
    rows
}

fn count(events: &[Event]) -> u32 {
    events.len() as u32
}

fn row<V: TryInto<u32>>(Windowed { window, key, value }: Windowed<u8, V>) -> Row {
    Row { key, values: vec![value.try_into().ok()], ..Row::default() }.within(window)
}

proptest! {
    #![proptest_config(cases(16))]

    #[test]
    fn cumulating_windows_equal_the_model(input in input(), step in 1..6_i64, steps in 1..7_i64, offset in 0..40_i64) {
        let shape = Cumulating::up_to(ms(step * steps), ms(step)).offset(ms(offset));
        let windows = all_windows(&Vec::from_iter((1..=steps).map(|nth| nth * step)), step * steps, offset);

        let (rows, counts) = input.run(&|job| input.keyed(job).window(shape).aggregate(Count).results().map(row));
        prop_assert_eq!(rows, model(&windows, &input.events(), count));
        prop_assert_eq!(counts.late, late_for(&windows, &input.events(), 0).len() as u64);

        let newest = Max(|event: &Event| event.id);
        let (rows, _) = input.run(&|job| input.keyed(job).window(shape).aggregate(newest).results().map(row));
        prop_assert_eq!(rows, model(&windows, &input.events(), |events| events[events.len() - 1].id));
    }

    #[test]
    fn late_records_can_be_split_off(input in input(), size in 1..12_i64, slide in 1..9_i64, offset in 0..20_i64) {
        let shape = Sliding::of(ms(size)).every(ms(slide)).offset(ms(offset));
        let (rows, counts) = input.run(&|job| {
            let (windows, late) = input.keyed(job).window(shape).split_late();
            let results = windows.aggregate(Count).results().name("counts").map(row);
            results.union(late.map(|event| Row::of(event.key, &[event])))
        });

        let (windows, events) = (all_windows(&[size], slide, offset), input.events());
        let late = late_for(&windows, &events, 0).into_iter().map(|event| Row::of(event.key, &[event]).at(event.time));
        prop_assert_eq!(sorted(rows), sorted(late.chain(model(&windows, &events, count)).collect()));
        prop_assert_eq!(counts.late, 0);
    }

    #[test]
    fn windows_over_windows_miss_nothing(input in input(), gap in 1..8_i64, size in 1..20_i64) {
        let total = Sum(|result: &Windowed<u8, u64>| result.value);
        let (rows, counts) = input.run(&|job| {
            let sessions = input.keyed(job).window(Session::with_gap(ms(gap))).aggregate(Count).results().name("first");
            let small = sessions.key_by(|it| it.key).window(Tumbling::of(ms(size))).aggregate(total).results();
            let small = small.name("second").map(|Windowed { window, key, value }| Windowed {
                window,
                key,
                value: value as u64,
            });
            small.key_by(|it| it.key).window(Session::with_gap(ms(1000))).aggregate(total).results().map(row)
        });

        let (on_time, late): (Vec<_>, Vec<_>) = input.events().into_iter().partition(|it| it.time > it.watermark);
        let per_key = (0..KEYS).map(|key| on_time.iter().filter(|event| event.key == key).count() as u32);
        let totals: Vec<_> = rows.iter().filter_map(|row| row.values[0]).collect();
        prop_assert_eq!(totals, Vec::from_iter(per_key.filter(|&count| count > 0)));
        prop_assert_eq!(counts.late, late.len() as u64);
    }
}
