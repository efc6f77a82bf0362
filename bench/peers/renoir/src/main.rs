//! `peer-renoir JOB FILE`: four of the jobs on Renoir, with two replicas and their default flags.
//!
//! Renoir has no timers, so there is no `matchmaking`, and `hot_items` misses the windows after the last record.
//! `dedup` keeps one copy of each article, but not always the first.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::iter::{Chain, Once, once};
use std::vec;

use renoir::operator::window::EventTimeWindow;
use renoir::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let [_, job, path] = &args[..] else { panic!("usage: peer-renoir JOB FILE") };
    let context = StreamContext::new(RuntimeConfig::local(2).unwrap());
    match job.as_str() {
        "hot_items" => hot_items(&context, path),
        "unique_visitors" => unique_visitors(&context, path),
        "dedup" => dedup(&context, path),
        "iot_alarms" => iot_alarms(&context, path),
        _ => panic!("unknown job {job}"),
    }
    context.execute_blocking();
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    user_id: u64,
    item_id: u64,
    category_id: u64,
    behavior: String,
    event_time_action: i64,
}

type Counts = HashMap<u64, u64>;

/// Renoir's windows start at each key's first record, not at the epoch. So time counts in panes here, windows are one
/// pane long, and the sliding is done by hand.
fn hot_items(context: &StreamContext, path: &str) {
    const SLIDE: i64 = 3000;
    const PANES: i64 = 20;
    let opening = serde_json::from_str::<Action>(&first_line(path)).unwrap().event_time_action.div_euclid(SLIDE) - 2;
    let (mut panes, mut sums) = (BTreeMap::<i64, Counts>::new(), Counts::new());
    context
        .stream_file(path)
        .map(|line| serde_json::from_str::<Action>(&line).unwrap())
        .filter(|action| action.behavior == "pv")
        .map(|action| (action.item_id, action.event_time_action.div_euclid(SLIDE)))
        .rich_flat_map(preceded_by(vec![(0, opening), (1, opening)]))
        .add_timestamps(|&(_, pane)| pane, watermarks(2))
        .group_by(|(item, _)| item % 2)
        .window(EventTimeWindow::tumbling(1))
        .fold((0, Counts::new()), |(label, counts), &(item, pane)| {
            *label = pane;
            *counts.entry(item).or_default() += 1;
        })
        .filter(move |(_, (pane, _))| *pane > opening)
        .rich_flat_map(move |(_, (pane, counts))| {
            for (&item, &count) in &counts {
                *sums.entry(item).or_default() += count;
            }
            panes.insert(pane, counts);
            for (item, count) in panes.remove(&(pane - PANES)).into_iter().flatten() {
                let sum = sums.get_mut(&item).unwrap();
                *sum -= count;
                if *sum == 0 {
                    sums.remove(&item);
                }
            }
            let mut top = Vec::new();
            sums.iter().for_each(|(&item, &count)| offer(&mut top, item, count));
            top.into_iter().map(move |(item, count)| ((pane + 1) * SLIDE, item, count))
        })
        .drop_key()
        .window_all(EventTimeWindow::tumbling(1))
        .fold((0, Vec::new()), |(label, top), &(end, item, count)| {
            *label = end;
            offer(top, item, count);
        })
        .for_each(|(_, (end, top))| {
            for (item, count) in top {
                println!(r#"{{"itemId":{item},"aggCount":{count},"reportTime":{end}}}"#);
            }
        });
}

/// Keeps the five largest counts, ties to the smaller item.
fn offer(top: &mut Vec<(u64, u64)>, item: u64, count: u64) {
    let place = top.partition_point(|&(other, views)| views > count || (views == count && other < item));
    if place < 5 {
        top.insert(place, (item, count));
        top.truncate(5);
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    user: String,
    item: String,
    category: String,
    behavior: String,
    seconds: i64,
}

fn unique_visitors(context: &StreamContext, path: &str) {
    let opening = first_line(path).rsplit(',').next().unwrap().parse::<i64>().unwrap().div_euclid(5) - 1;
    context
        .stream(CsvSource::<Visit>::new(path).has_headers(false))
        .filter(|visit| visit.behavior == "pv")
        .map(|visit| (visit.seconds.div_euclid(5), visit.user))
        .rich_flat_map(preceded_by((0..10).map(|digit| (opening, digit.to_string())).collect()))
        .add_timestamps(|&(window, _)| window, watermarks(1))
        .group_by(|(_, user)| user.bytes().last().unwrap_or(0) % 10)
        .window(EventTimeWindow::tumbling(1))
        .fold((0, HashSet::new()), |(label, users), (window, user)| {
            *label = *window;
            users.insert(user.clone());
        })
        .drop_key()
        .filter(move |(window, _)| *window > opening)
        .map(|(window, users)| (window, users.len()))
        .window_all(EventTimeWindow::tumbling(1))
        .fold((0, 0), |(label, sum), &(window, users)| (*label, *sum) = (window, *sum + users))
        .for_each(|(_, (window, visitors))| {
            let (start, end) = (window * 5000, (window + 1) * 5000);
            println!(r#"{{"windowStart":{start},"windowEnd":{end},"visitors":{visitors}}}"#);
        });
}

#[derive(Clone, Serialize, Deserialize)]
struct Article {
    uuid: String,
    title: Option<String>,
    url: Option<String>,
    ctime: Option<i64>,
    utime: Option<i64>,
}

fn dedup(context: &StreamContext, path: &str) {
    let (mut output, mut seen) = (Output::default(), false);
    context
        .stream_file(path)
        .map(|line| serde_json::from_str::<Article>(&line).unwrap())
        .group_by(|article| article.uuid.clone())
        // Each key gets its own copy of this closure, and so of `seen`.
        .rich_filter_map(move |(_, article)| (!std::mem::replace(&mut seen, true)).then_some(article))
        .for_each(move |(_, Article { uuid, title, url, ctime, utime })| {
            output.put(&json!({
                "msg_header": {"uuid": uuid, "ctime": ctime, "utime": utime, "duplicate_filter": 0, "duplicate": 0},
                "msg_body": {"title": title, "stocks": [], "url": url, "tags": []},
            }));
        });
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reading {
    device_id: u64,
    timestamp: i64,
    data: BTreeMap<String, f64>,
}

fn iot_alarms(context: &StreamContext, path: &str) {
    let mut output = Output::default();
    context
        .stream_file(path)
        .map(|line| serde_json::from_str::<Reading>(&line).unwrap())
        .filter_map(|Reading { device_id, timestamp, data }| {
            data.get("var2").filter(|&&value| value > 99.0).map(|&value| (device_id, timestamp, value))
        })
        .group_by(|&(device, ..)| device)
        .for_each(move |(_, (device, time, value))| {
            output.put(&json!({"deviceId": device, "timestamp": time, "alarmVar": "var2", "alarmValue": value}));
        });
}

/// A watermark `lag` behind the latest time, sent only when it moves.
fn watermarks<T>(lag: i64) -> impl FnMut(&T, &i64) -> Option<i64> + Clone {
    let mut latest = i64::MIN;
    move |_, &time| {
        (time > latest).then(|| {
            latest = time;
            time - lag
        })
    }
}

fn first_line(path: &str) -> String {
    BufReader::new(File::open(path).unwrap()).lines().next().unwrap().unwrap()
}

/// Renoir drops what is older than a key's first record, which may come from the replica that starts in the middle of
/// the file. So each replica first sends every key an early record.
fn preceded_by<T: Clone>(mut early: Vec<T>) -> impl FnMut(T) -> Chain<vec::IntoIter<T>, Once<T>> + Clone {
    move |record| std::mem::take(&mut early).into_iter().chain(once(record))
}

/// Buffered standard output that flushes when its replica ends.
#[derive(Clone, Default)]
struct Output(Vec<u8>);

impl Output {
    fn put(&mut self, record: &impl Serialize) {
        serde_json::to_writer(&mut self.0, record).unwrap();
        self.0.push(b'\n');
        if self.0.len() > 1 << 16 {
            self.flush();
        }
    }

    fn flush(&mut self) {
        std::io::stdout().write_all(&self.0).unwrap();
        self.0.clear();
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.flush();
    }
}
