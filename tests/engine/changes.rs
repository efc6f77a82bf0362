//! A job that is changed between a stop and a resume.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway::aggregate::{Count, Sum};
use sluiceway::window::Tumbling;
use sluiceway::{Data, Dedup, Job, Key, Result, Stream, Timestamp};

use crate::support::{Folder, Ledger, Topic, assert_mentions, join, run, settings, stop, wait_until};
use crate::watermarks::per_minute;

/// A job that has read 1 and 2 from its topic and stopped. Then 3 and 4 have come, and the topic has ended.
struct Stopped {
    folder: Folder,
    topic: Topic<i64>,
    output: Ledger,
}

impl Stopped {
    fn after<T: Data>(describe: impl FnOnce(Stream<i64>) -> Stream<T>) -> Self {
        let (folder, topic, output) = (Folder::new(), Topic::new("numbers", 1), Ledger::default());
        topic.send(0, [1, 2]);
        let job = Job::new("changing", folder.checkpointed(settings(2, 1)));
        describe(job.read_from(topic.clone()).name("input")).write_to(output.clone());
        let job = job.spawn();
        wait_until(|| topic.handed_out() == 2 || job.has_ended());
        stop(job);
        topic.send(0, [3, 4]);
        topic.end();
        Self { folder, topic, output }
    }

    /// All the output, from before and after.
    fn resume<T: Data>(&self, describe: impl FnOnce(Stream<i64>) -> Stream<T>) -> Result<Vec<T>> {
        self.resume_with(&[], |job| describe(self.input(job)))
    }

    fn resume_with<T: Data>(&self, dropped: &[&str], describe: impl FnOnce(&Job) -> Stream<T>) -> Result<Vec<T>> {
        let mut settings = self.folder.checkpointed(settings(3, 1));
        settings.drop_state = dropped.iter().map(|&name| name.to_owned()).collect();
        let job = Job::new("changing", settings);
        describe(&job).write_to(self.output.clone());
        run(job).map(|_| self.output.records())
    }

    fn input(&self, job: &Job) -> Stream<i64> {
        job.read_from(self.topic.clone()).name("input")
    }
}

fn total_by<K: Key>(numbers: Stream<i64>, key: fn(&i64) -> K) -> Stream<i64> {
    numbers.key_by(key).reduce(|total, number| total + number).name("total")
}

fn total(numbers: Stream<i64>) -> Stream<i64> {
    total_by(numbers, |_| 0_u8)
}

#[test]
fn stateless_steps_come_and_go() {
    let stopped = Stopped::after(|numbers| total(numbers.map(|number| number * 10)));
    assert_eq!(stopped.resume(|numbers| total(numbers.filter(|&it| it != 3)).map(|it| -it)), Ok(vec![10, 30, -34]));
}

#[test]
fn a_new_stateful_step_starts_empty_beside_the_others() {
    let changed = |numbers: Stream<i64>| total(numbers.key_by(|_| ()).dedup(Dedup::exact()));
    assert_eq!(Stopped::after(total).resume(changed), Ok(vec![1, 3, 6]));
}

#[test]
fn a_second_source_can_be_added_even_ahead_of_the_first() {
    let stopped = Stopped::after(per_minute);
    let minutes = stopped.resume_with(&[], |job| per_minute(job.iter([5, 61]).union(stopped.input(job))));
    assert_eq!(minutes, Ok(vec![(0, 5), (60, 1)]));
}

#[test]
fn a_key_can_become_wider_but_not_another_kind() {
    let stopped = Stopped::after(total);
    let error = stopped.resume(|numbers| total_by(numbers, |_| "0".to_owned())).unwrap_err();
    assert_mentions(error, &["`total`", "an integer", "text", "--drop-state 'total'"]);
    assert_eq!(stopped.resume(|numbers| total_by(numbers, |_| 0_i64)), Ok(vec![1, 3, 6, 10]));
}

#[test]
fn another_window_or_aggregate_is_refused_unless_its_state_is_dropped() {
    let windows = |numbers: Stream<i64>, seconds| {
        numbers.event_time(|&it| Timestamp::from_secs(it)).window(Tumbling::of(Duration::from_secs(seconds)))
    };
    let count = |numbers, seconds| windows(numbers, seconds).aggregate(Count).name("counts").map(|it| it.value);
    let stopped = Stopped::after(|numbers| count(numbers, 60));
    assert_mentions(stopped.resume(|numbers| count(numbers, 30)).unwrap_err(), &["`counts`", "of 1m", "of 30s"]);
    let sum = |numbers| windows(numbers, 60).aggregate(Sum(|&it: &i64| it)).name("counts");
    assert_mentions(stopped.resume(sum).unwrap_err(), &["`counts`", "a count", "a sum"]);
    assert_eq!(stopped.resume_with(&["counts"], |job| count(stopped.input(job), 30)), Ok(vec![2]));
}

#[test]
fn a_stateful_step_that_is_gone_is_refused_unless_its_state_is_dropped() {
    let stopped = Stopped::after(total);
    let renamed = |job: &Job| total(stopped.input(job)).name("sum");
    assert_mentions(stopped.resume_with(&["sum"], renamed).unwrap_err(), &["`total`", "does not have"]);
    assert_eq!(stopped.resume_with(&["total"], renamed), Ok(vec![1, 3, 3, 7]));
}

#[test]
fn another_input_is_refused_unless_its_position_is_dropped() {
    let stopped = Stopped::after(total);
    let other = |job: &Job| total(job.iter([100, 200, 300]).name("input"));
    assert_mentions(stopped.resume_with(&[], other).unwrap_err(), &["`input`", "numbers", "an iterator"]);
    assert_eq!(stopped.resume_with(&["input"], other), Ok(vec![1, 3, 103, 303, 603]));
}

#[test]
fn another_input_does_not_inherit_the_watermarks_of_the_last() {
    let (folder, topic, output) = (Folder::new(), Topic::new("numbers", 2), Ledger::default());
    let start = |dropped: Vec<String>, input: &dyn Fn(&Job) -> Stream<i64>| {
        let mut settings = folder.checkpointed(settings(2, 1));
        (settings.drop_state, settings.idle_timeout) = (dropped, Duration::MAX);
        let job = Job::new("changing", settings);
        per_minute(input(&job).name("input")).write_to(output.clone());
        job.spawn()
    };
    topic.send(0, [600]);
    let job = start(vec![], &|job| job.read_from(topic.clone()));
    wait_until(|| topic.handed_out() == 1);
    stop(job);
    join(start(vec!["input".to_owned()], &|job| job.iter([1]))).unwrap();
    assert_eq!(output.records::<(i64, u64)>(), [(0, 1), (600, 1)]);
}

fn with_state<S: Data + Default>(total: fn(&mut S) -> &mut i64) -> impl Fn(Stream<i64>) -> Stream<i64> {
    move |numbers| {
        let add = move |number, state: &mut S| {
            *total(state) += number;
            *total(state)
        };
        numbers.key_by(|_| ()).map_with_state(add).name("totals")
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Original {
    total: i64,
    note: Option<String>,
}

#[test]
fn state_can_gain_an_optional_field_and_rename_one_by_an_alias() {
    #[derive(Default, Serialize, Deserialize)]
    struct Grown {
        #[serde(alias = "total")]
        sum: i64,
        note: Option<String>,
        since: Option<Timestamp>,
        #[serde(default)]
        count: u32,
    }
    let stopped = Stopped::after(with_state(|state: &mut Original| &mut state.total));
    assert_eq!(stopped.resume(with_state(|state: &mut Grown| &mut state.sum)), Ok(vec![1, 3, 6, 10]));
}

#[test]
fn state_that_would_be_misread_or_lose_a_field_stops_the_job() {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Renamed {
        sum: i64,
        note: Option<String>,
    }
    #[derive(Default, Serialize, Deserialize)]
    struct Required {
        total: i64,
        note: Option<String>,
        count: u32,
    }
    let original = with_state(|state: &mut Original| &mut state.total);
    let stopped = Stopped::after(&original);
    let renamed = stopped.resume(with_state(|state: &mut Renamed| &mut state.sum));
    assert_mentions(renamed.unwrap_err(), &["`totals`", "`total`", "--drop-state"]);
    let required = stopped.resume(with_state(|state: &mut Required| &mut state.total));
    assert_mentions(required.unwrap_err(), &["`totals`", "`count`"]);
    assert_mentions(stopped.resume(with_state(|state: &mut i64| state)).unwrap_err(), &["`totals`"]);
    assert_eq!(stopped.resume(original), Ok(vec![1, 3, 6, 10]));
}

#[test]
fn state_of_an_unusual_type_comes_back() {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(tag = "type")]
    struct Unusual {
        #[serde(skip_deserializing)]
        cached: u8,
        by_pair: BTreeMap<(u8, u8), i64>,
    }
    let totals = with_state(|state: &mut Unusual| state.by_pair.entry((1, 2)).or_default());
    assert_eq!(Stopped::after(&totals).resume(totals), Ok(vec![1, 3, 6, 10]));
}

#[test]
fn a_finished_job_cannot_be_changed() {
    let stopped = Stopped::after(total);
    stopped.resume(total).unwrap();
    let grown = stopped.resume(|numbers| total(numbers).key_by(|_| ()).dedup(Dedup::exact().ttl(None)));
    assert_mentions(grown.unwrap_err(), &["had finished", "`dedup`"]);
}
