//! A checkpoint's state as JSON.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluiceway::aggregate::Count;
use sluiceway::inspect::State;
use sluiceway::window::Tumbling;
use sluiceway::{Context, Dedup, Job, Process, StateList, Timestamp};

use crate::support::{Folder, Topic, assert_mentions, settings, stop, wait_until};

struct Remember;

#[derive(Default, Serialize, Deserialize)]
struct Seen {
    seconds: StateList<i64>,
}

impl Process<String, (String, i64)> for Remember {
    type State = Seen;
    type Out = (String, i64);

    fn record(&self, visit: (String, i64), seen: &mut Seen, cx: &mut Context<'_, String, Self::Out>) {
        if visit.1 < 0 {
            *seen = Seen::default()
        } else {
            seen.seconds.push(visit.1)
        }
        if visit.0 == "ada" {
            cx.timer_at(Timestamp::from_secs(9000));
        }
        cx.emit(visit);
    }
}

#[test]
fn each_kind_of_table_prints_its_newest_entries() {
    let (folder, topic) = (Folder::new(), Topic::new("visits", 1));
    let visits = [("bo", 0)].into_iter().chain((0..200).map(|second| ("ada", second))).chain([("bo", -1)]);
    for visits in Vec::from_iter(visits.map(|(name, second)| (name.to_owned(), second))).chunks(150) {
        let (job, goal) = (Job::new("visits", folder.checkpointed(settings(2, 10))), topic.handed_out() + visits.len());
        job.read_from(topic.clone())
            .event_time(|&(_, second): &(String, i64)| Timestamp::from_secs(second.abs()))
            .key_by(|(name, _)| name.clone())
            .process(Remember)
            .key_by(|(name, second)| (name.clone(), second.signum()))
            .dedup(Dedup::exact())
            .key_by(|(name, _)| name.clone())
            .window(Tumbling::of(Duration::from_secs(3600)))
            .aggregate(Count)
            .results()
            .for_each(drop);
        let job = job.spawn();
        topic.send(0, visits.to_vec());
        wait_until(|| topic.handed_out() == goal);
        stop(job);
    }
    let state = |step| {
        let (mut lines, location) = (Vec::new(), &folder.path("checkpoints"));
        State { location, kept: None, step, spell: &|_, _| None }.each(&mut |line| {
            lines.push(line);
            Ok(())
        })?;
        lines.sort_by_key(|line| line["key"].to_string());
        Ok::<_, sluiceway::Error>(Value::from(lines))
    };
    let seconds = Vec::from_iter(0..200);
    let ada = json!({"key": "ada", "value": {"seconds": seconds}, "timers": [9_000_000], "wall_timers": []});
    assert_eq!(state("process").unwrap(), json!([ada]));
    let keys = [("ada", 0), ("ada", 1), ("bo", -1), ("bo", 0)].map(|key| json!({ "key": key }));
    assert_eq!(state("dedup").unwrap(), json!(keys));
    let pane = |key| json!({"key": key, "value": 2, "windows": [0, 0], "expires": "1970-01-01T00:59:59.999Z"});
    assert_eq!(state("window").unwrap(), json!([pane("ada"), pane("bo")]));
    assert_eq!(state("read visits").unwrap(), json!([{"value": [202]}]));
    assert_mentions(state("widow").unwrap_err(), &["no step `widow`", "`window`"]);
}
