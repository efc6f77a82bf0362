//! Distinct viewers in each window, counted on every core. Usually from a CSV file to the terminal.

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use compact_str::{CompactString, ToCompactString};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sluiceway::formats::Format;
use sluiceway::window::{Counting, Sliding, Windowed};
use sluiceway::{Generator, Job, JobArgs, Random, Timestamp, parse_duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Counts the distinct viewers of each window.
#[derive(Parser)]
struct Args {
    /// How long a window is
    #[arg(long, default_value = "5s", value_parser = parse_duration)]
    size: Duration,
    /// How often one starts [default: its size]
    #[arg(long, value_parser = parse_duration)]
    slide: Option<Duration>,
    /// `exact`, or within 2% by `bloom` or `hll`
    #[arg(long, default_value = "exact")]
    count: Counting,
    #[command(flatten)]
    job: JobArgs,
}

/// With no header, columns go by position, so the unused ones have fields too.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    user_id: CompactString,
    #[serde(rename = "itemId", default)]
    _item_id: IgnoredAny,
    #[serde(rename = "categoryId", default)]
    _category_id: IgnoredAny,
    behavior: Behavior,
    timestamp: i64,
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
    window_start: Timestamp,
    window_end: Timestamp,
    visitors: u64,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let job = Job::new("unique-visitors", args.job.settings).assuming(Format::Csv);
    job.read_or(&args.job.input, Generator::new(10_000, made_up))
        .event_time(|action| Timestamp::from_secs(action.timestamp))
        .filter(|action| action.behavior == Behavior::View)
        .window(Sliding::of(args.size).every(args.slide.unwrap_or(args.size)))
        .count_distinct(args.count, |action| action.user_id.clone())
        .map(|Windowed { window, value, .. }| Report {
            window_start: window.start,
            window_end: window.end,
            visitors: value,
        })
        .write(args.job.output);
    job.main()
}

fn made_up(number: u64, random: &mut Random) -> Action {
    Action {
        user_id: random.below(1000).to_compact_string(),
        _item_id: IgnoredAny,
        _category_id: IgnoredAny,
        behavior: *random.pick(&[Behavior::View, Behavior::View, Behavior::Other]),
        timestamp: 1_511_658_000 + number as i64 / 100,
    }
}
