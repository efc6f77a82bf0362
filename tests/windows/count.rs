//! Windows of a number of records.

use proptest::prelude::*;
use sluiceway::aggregate::Collect;
use sluiceway::window::CountWindows;

use crate::support::*;

fn model(events: &[Event], size: usize, slide: usize, complete_only: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for key in 0..KEYS {
        let own: Vec<_> = events.iter().filter(|event| event.key == key).copied().collect();
        for end in (slide..own.len() + slide).step_by(slide) {
            let row = Row::of(key, &own[end.saturating_sub(size)..end.min(own.len())]);
            if !complete_only {
                rows.push(row);
            } else if let Some(last) = own.get(end - 1) {
                rows.push(row.at(last.time));
            }
        }
    }
    rows
}

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn count_windows_equal_the_model(input in input(), slide in 1..6_u32, more in 0..6_u32, complete_only: bool) {
        let shape = CountWindows::of(slide + more).every(slide);
        let shape = if complete_only { shape.complete_only() } else { shape };
        let (rows, counts) = input.run(&|job| {
            input.keyed(job).window(shape).aggregate(Collect).results().map(|(key, events)| Row::of(key, &events))
        });
        prop_assert_eq!(rows, model(&input.events(), (slide + more) as usize, slide as usize, complete_only));
        prop_assert_eq!(counts.late, 0);
    }
}
