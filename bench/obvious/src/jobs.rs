//! The four jobs with one input, with the examples' default flags.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sluiceway::aggregate::Count;
use sluiceway::formats::Format;
use sluiceway::window::{Counting, Sliding, Tumbling};
use sluiceway::{Dedup, Generator, Job, JobArgs, Timestamp};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    user_id: u64,
    item_id: u64,
    category_id: u64,
    behavior: String,
    event_time_action: Timestamp,
    context: Option<ActionContext>,
}

#[derive(Serialize, Deserialize)]
struct ActionContext {
    page: Page,
}

#[derive(Serialize, Deserialize)]
struct Page {
    path: Vec<String>,
    referrer: Referrer,
}

#[derive(Serialize, Deserialize)]
struct Referrer {
    site: String,
    rank: u32,
}

pub(crate) fn hot_items(args: JobArgs) -> Job {
    let job = Job::new("hot-items", args.settings);
    job.read_or::<Action>(&args.input, Generator::empty())
        .event_time(|action| action.event_time_action)
        .filter(|action| action.behavior == "pv")
        .key_by(|action| action.item_id)
        .window(Sliding::of(Duration::from_secs(60)).every(Duration::from_secs(3)))
        .aggregate(Count)
        .top(5, |&item, &views| (views, Reverse(item)))
        .map(|hot| json!({"itemId": hot.key, "aggCount": hot.value, "reportTime": hot.window.end}))
        .write(args.output);
    job
}

#[derive(Serialize, Deserialize)]
struct Visit {
    user: String,
    item: String,
    category: String,
    behavior: String,
    seconds: i64,
}

pub(crate) fn unique_visitors(args: JobArgs) -> Job {
    let job = Job::new("unique-visitors", args.settings).assuming(Format::Csv);
    job.read_or::<Visit>(&args.input, Generator::empty())
        .event_time(|visit| Timestamp::from_secs(visit.seconds))
        .filter(|visit| visit.behavior == "pv")
        .window(Tumbling::of(Duration::from_secs(5)))
        .count_distinct(Counting::Exact, |visit| visit.user.clone())
        .map(|count| json!({"windowStart": count.window.start, "windowEnd": count.window.end, "visitors": count.value}))
        .write(args.output);
    job
}

#[derive(Serialize, Deserialize)]
struct Article {
    uuid: String,
    title: Option<String>,
    url: Option<String>,
    ctime: Option<i64>,
    utime: Option<i64>,
}

pub(crate) fn dedup(args: JobArgs) -> Job {
    let job = Job::new("dedup", args.settings);
    job.read_or::<Article>(&args.input, Generator::empty())
        .key_by(|article| article.uuid.clone())
        .dedup(Dedup::exact())
        .map(|Article { uuid, title, url, ctime, utime }| {
            json!({
                "msg_header": {"uuid": uuid, "ctime": ctime, "utime": utime, "duplicate_filter": 0, "duplicate": 0},
                "msg_body": {"title": title, "stocks": [], "url": url, "tags": []},
            })
        })
        .write(args.output);
    job
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reading {
    device_id: u64,
    timestamp: Timestamp,
    data: HashMap<String, f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Alarm {
    device_id: u64,
    timestamp: Timestamp,
    alarm_var: String,
    alarm_value: f64,
}

pub(crate) fn iot_alarms(args: JobArgs, (name, limit): (String, f64)) -> Job {
    let job = Job::new("iot-alarms", args.settings);
    job.read_or(&args.input, Generator::empty())
        .flat_map(move |Reading { device_id, timestamp, data }| {
            let too_high = data.get(&name).filter(|&&value| value > limit);
            too_high.map(|&alarm_value| Alarm { device_id, timestamp, alarm_var: name.clone(), alarm_value })
        })
        .key_by(|alarm| alarm.device_id)
        .write(args.output);
    job
}
