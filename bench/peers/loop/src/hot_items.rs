//! Counts views in panes, then slides a running total over them.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::io::{Input, Output, json_lines};
use crate::threads::{on_each, share};

const SLIDE: i64 = 3000;
const PANES: i64 = 20;
const TOP: usize = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "every field is decoded")]
struct Action {
    user_id: u64,
    item_id: u64,
    category_id: u64,
    behavior: CompactString,
    event_time_action: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    item_id: u64,
    agg_count: u32,
    report_time: i64,
}

/// Items and their views.
type Counts = Vec<(u64, u32)>;

pub fn run(input: &Input) {
    let mut panes = BTreeMap::<i64, Vec<Counts>>::new();
    for (pane, counts) in on_each(|me| count_panes(input, me)).into_iter().flatten() {
        if !counts.is_empty() {
            panes.entry(pane).or_default().push(counts);
        }
    }
    let (Some(&first), Some(&last)) = (panes.keys().next(), panes.keys().last()) else { return };
    let outputs = on_each(|me| {
        let mine = share((last + PANES - first) as u64, me);
        report(&panes, first + mine.start as i64, first + mine.end as i64)
    });
    outputs.into_iter().for_each(|mut output| output.flush());
}

fn count_panes(input: &Input, me: u64) -> Vec<(i64, Counts)> {
    let (mut buffer, mut done) = (Vec::new(), Vec::new());
    let mut open: [(i64, HashMap<u64, u32>); 4] = Default::default();
    for chunk in share(input.chunks(), me) {
        json_lines(input.read(chunk, &mut buffer), |action: Action| {
            if action.behavior != "pv" {
                return;
            }
            let pane = action.event_time_action.div_euclid(SLIDE);
            let (held, counts) = &mut open[(pane & 3) as usize];
            if *held != pane {
                done.push((*held, counts.drain().collect()));
                *held = pane;
            }
            *counts.entry(action.item_id).or_default() += 1;
        });
    }
    done.extend(open.map(|(pane, counts)| (pane, counts.into_iter().collect())));
    done
}

/// The windows whose last pane is in `from..to`.
fn report(panes: &BTreeMap<i64, Vec<Counts>>, from: i64, to: i64) -> Output {
    let counts = |pane: i64| panes.get(&pane).into_iter().flatten().flatten();
    let (mut sums, mut output) = (HashMap::<u64, u32>::default(), Output::default());
    for pane in from - PANES + 1..to {
        for &(item, views) in counts(pane) {
            *sums.entry(item).or_default() += views;
        }
        if pane < from {
            continue;
        }
        for (item_id, agg_count) in top(&sums) {
            output.put(&Report { item_id, agg_count, report_time: (pane + 1) * SLIDE });
        }
        for &(item, views) in counts(pane - PANES + 1) {
            let Entry::Occupied(mut sum) = sums.entry(item) else { unreachable!() };
            *sum.get_mut() -= views;
            if *sum.get() == 0 {
                sum.remove();
            }
        }
    }
    output
}

/// The largest counts, ties to the smaller item.
fn top(sums: &HashMap<u64, u32>) -> Counts {
    let (mut best, mut floor) = (Counts::new(), 0);
    sums.iter().for_each(|(&item, &views)| {
        if views >= floor {
            let place = best.partition_point(|&(other, count)| count > views || (count == views && other < item));
            best.insert(place, (item, views));
            best.truncate(TOP);
            floor = best.get(TOP - 1).map_or(0, |&(_, count)| count);
        }
    });
    best
}
