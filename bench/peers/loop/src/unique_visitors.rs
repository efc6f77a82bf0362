//! Each thread takes one stretch of the file, so only its first and last windows can be shared with another.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::io::{Input, Output, csv_lines};
use crate::threads::{on_each, share};

const SIZE: i64 = 5000;

#[derive(Deserialize)]
#[expect(dead_code, reason = "every field is decoded")]
struct Visit {
    user: CompactString,
    item: CompactString,
    category: CompactString,
    behavior: CompactString,
    seconds: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    window_start: i64,
    window_end: i64,
    visitors: usize,
}

type Users = HashSet<CompactString>;

#[derive(Default)]
struct Stretch {
    inner: Vec<(i64, usize)>,
    edges: Vec<(i64, Users)>,
}

pub fn run(input: &Input) {
    let (mut counts, mut shared) = (BTreeMap::new(), BTreeMap::<i64, Users>::new());
    for stretch in on_each(|me| count(input, me)) {
        counts.extend(stretch.inner);
        for (window, users) in stretch.edges {
            shared.entry(window).or_default().extend(users);
        }
    }
    counts.extend(shared.iter().map(|(&window, users)| (window, users.len())));
    let mut output = Output::default();
    for (window, visitors) in counts {
        output.put(&Report { window_start: window * SIZE, window_end: (window + 1) * SIZE, visitors });
    }
    output.flush();
}

fn count(input: &Input, me: u64) -> Stretch {
    let (mut buffer, mut stretch) = (Vec::new(), Stretch::default());
    let (mut open, mut users) = (i64::MIN, Users::default());
    for chunk in share(input.chunks(), me) {
        csv_lines(input.read(chunk, &mut buffer), |visit: Visit| {
            if visit.behavior != "pv" {
                return;
            }
            let window = (visit.seconds * 1000).div_euclid(SIZE);
            if window != open && !users.is_empty() {
                assert!(window > open, "the input must be in time order");
                if stretch.edges.is_empty() {
                    stretch.edges.push((open, std::mem::take(&mut users)));
                } else {
                    stretch.inner.push((open, users.len()));
                    users.clear();
                }
            }
            open = window;
            users.insert(visit.user);
        });
    }
    if !users.is_empty() {
        stretch.edges.push((open, users));
    }
    stretch
}
