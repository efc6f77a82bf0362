//! The most viewed items in sliding windows of event time. Usually from Kafka to MySQL.

use std::cmp::Reverse;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use sluiceway::aggregate::Count;
use sluiceway::window::Sliding;
use sluiceway::{Generator, Job, JobArgs, Random, Timestamp, parse_duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Reports the most viewed items of each window.
#[derive(Parser)]
struct Args {
    /// How long a window is
    #[arg(long, default_value = "1m", value_parser = parse_duration)]
    size: Duration,
    /// How often one starts
    #[arg(long, default_value = "3s", value_parser = parse_duration)]
    slide: Duration,
    /// How many items to report for each
    #[arg(long, default_value_t = 5)]
    top: usize,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    item_id: u64,
    behavior: Behavior,
    event_time_action: Timestamp,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
enum Behavior {
    #[serde(rename = "pv")]
    View,
    #[serde(other)]
    Other,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    item_id: u64,
    agg_count: u64,
    report_time: Timestamp,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let job = Job::new("hot-items", args.job.settings);
    job.read_or(&args.job.input, Generator::new(10_000, made_up))
        .event_time(|action| action.event_time_action)
        .filter(|action| action.behavior == Behavior::View)
        .key_by(|action| action.item_id)
        .window(Sliding::of(args.size).every(args.slide))
        .aggregate(Count)
        .top(args.top, |&item, &views| (views, Reverse(item)))
        .map(|hot| Report { item_id: hot.key, agg_count: hot.value, report_time: hot.window.end })
        .write(args.job.output);
    job.main()
}

fn made_up(number: u64, random: &mut Random) -> Action {
    Action {
        item_id: 1000_f64.powf(random.unit()) as u64,
        behavior: *random.pick(&[Behavior::View, Behavior::View, Behavior::Other]),
        event_time_action: Timestamp::from_millis(1_511_658_000_000 + 3 * number as i64),
    }
}
