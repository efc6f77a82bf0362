//! What only a cluster has: records that cross between processes, and splits that each reads for itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use sluiceway::aggregate::Count;
use sluiceway::window::Tumbling;
use sluiceway::{Calls, Job, Outcome, Reject, RunningJob, Settings, Timestamp};

use crate::support::{
    Folder, Ledger, Tail, Topic, assert_mentions, cluster, join, millis, run_cluster, settings, wait_until,
};

fn start(members: Vec<Settings>, job: impl FnMut(Settings) -> Job) -> Vec<RunningJob> {
    members.into_iter().map(job).map(Job::spawn).collect()
}

fn assert_all_end(processes: Vec<RunningJob>, outcome: Outcome) {
    processes.into_iter().for_each(|process| assert_eq!(join(process).unwrap().outcome, outcome));
}

#[test]
fn awkward_records_cross_unchanged_to_the_callback_of_each_process() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Record {
        id: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        patch: Option<Option<u8>>,
        #[serde(flatten)]
        rest: BTreeMap<String, Value>,
    }
    let record =
        |id| Record { id, note: None, patch: Some(None), rest: [("x".into(), json!([id, null, -0.5]))].into() };
    let records: Vec<_> = (0..200).map(record).collect();
    let mut shares = Vec::new();
    let ends = run_cluster(cluster(3, &settings(1, 8)), |settings| {
        let job = Job::new("awkward", settings);
        shares.push(job.iter(records.clone()).rebalance().collect());
        job
    });
    assert!(ends.into_iter().all(|end| end.unwrap().counts.written == 200));
    let shares: Vec<_> = shares.iter().map(|share| share.take()).collect();
    assert!(shares.iter().all(|share| !share.is_empty() && share.is_sorted_by_key(|record| record.id)));
    let mut all = shares.concat();
    all.sort_by_key(|record| record.id);
    assert_eq!(all, records);
}

#[test]
fn a_record_that_cannot_cross_ends_the_job() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Unsendable(#[serde(serialize_with = "refuse")] u8);
    fn refuse<S: Serializer>(_: &u8, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("it is private"))
    }
    let ends = run_cluster(cluster(2, &settings(1, 8)), |settings| {
        let job = Job::new("private", settings);
        job.iter((0..50).map(Unsendable)).rebalance().for_each(drop);
        job
    });
    ends.into_iter().for_each(|end| assert_mentions(end.unwrap_err(), &["`rebalance`", "it is private"]));
}

#[test]
fn a_panic_in_one_process_ends_them_all() {
    let folder = Folder::new();
    let ends = run_cluster(cluster(3, &folder.checkpointed(settings(2, 8))), |settings| {
        let (is_last, job) = (settings.process == Some(2), Job::new("panics", settings));
        job.iter(0..500).rebalance().map(move |_| assert!(!is_last, "out of luck")).name("luck").for_each(drop);
        job
    });
    ends.into_iter().for_each(|end| assert_mentions(end.unwrap_err(), &["process 2", "`luck` panicked: out of luck"]));
}

#[test]
fn async_calls_keep_their_order() {
    let output = Ledger::default();
    let ends = run_cluster(cluster(2, &settings(1, 8)), |settings| {
        let job = Job::new("calls", settings);
        job.iter(0..100_u32).rebalance().map_async(Calls::ordered(10), async |n| Ok(2 * n)).write_to(output.clone());
        job
    });
    assert!(ends.iter().all(Result::is_ok));
    assert_eq!(output.records::<u32>(), Vec::from_iter((0..200).step_by(2)));
}

#[test]
fn each_process_reads_its_own_splits_and_any_number_resumes_them() {
    let (folder, topic, output) = (Folder::new(), Topic::new("numbers", 5), Ledger::default());
    for (run, processes) in [3, 2, 4].into_iter().enumerate() {
        let running = start(cluster(processes, &folder.checkpointed(settings(2, 3))), |settings| {
            let (process, job) = (settings.process.unwrap(), Job::new("splits", settings));
            job.read_from(topic.clone()).map(move |record| (record, process)).write_to(output.clone());
            job
        });
        // One at a time, so that each process must ask for a round by itself.
        for partition in 0..5 {
            topic.send(partition, (0..20).map(|nth| (partition, 20 * run + nth)));
            wait_until(|| output.len() == 100 * run + 20 * (partition + 1));
        }
        let written = output.records::<((usize, usize), usize)>();
        assert!(written[100 * run..].iter().all(|&((partition, _), process)| partition % processes == process));
        if run < 2 {
            running[1].stop();
            assert_all_end(running, Outcome::Stopped);
        } else {
            topic.end();
            assert_all_end(running, Outcome::Finished);
        }
    }
    let written = output.records::<((usize, usize), usize)>();
    for partition in 0..5 {
        assert!(written.iter().filter(|((of, _), _)| *of == partition).map(|((_, nth), _)| *nth).eq(0..60));
    }
}

#[test]
fn another_process_holds_the_watermark_until_its_split_is_idle_and_gives_up_its_late_records() {
    let (topic, output, rejects) = (Topic::new("clicks", 2), Ledger::default(), Ledger::default());
    let mut settings = settings(1, 8);
    (settings.idle_timeout, settings.out_of_orderness) = (millis(50), Some(Duration::ZERO));
    topic.set_tail(1, Tail::Behind);
    topic.send(0, [1, 2, 15, 25]);
    let running = start(cluster(2, &settings), |settings| {
        let job = Job::new("clicks", settings).with_rejects(rejects.clone());
        let clicks = job.read_from(topic.clone()).event_time(|&time| Timestamp::from_millis(time));
        clicks.window(Tumbling::of(millis(10))).aggregate(Count).map(|it| it.value).write_to(output.clone());
        job
    });
    wait_until(|| topic.handed_out() == 4);
    std::thread::sleep(millis(100));
    topic.send(1, [3]);
    topic.set_tail(1, Tail::CaughtUp);
    wait_until(|| output.len() == 2);
    assert_eq!(output.records::<u64>(), [3, 1]);

    topic.send(1, [4]);
    topic.end();
    assert_all_end(running, Outcome::Finished);
    let late: Vec<_> = rejects.records::<Reject>().into_iter().map(|it| (it.place, it.content.unwrap())).collect();
    assert_eq!(late, [("clicks, partition 1, offset 1".to_owned(), "message 1".to_owned())]);
}

#[test]
fn no_process_reads_before_the_rules_are_in() {
    let (rules, numbers, output) = (Topic::new("rules", 2), Topic::new("numbers", 2), Ledger::default());
    (0..2).for_each(|partition| rules.send(partition, (0..50).map(|nth| 50 * partition + nth)));
    (0..2).for_each(|partition| numbers.send(partition, [partition]));
    [&rules, &numbers].into_iter().for_each(Topic::end);
    let ends = run_cluster(cluster(2, &settings(1, 1)), |settings| {
        let job = Job::new("rules", settings);
        let known = job.read_from(rules.clone()).broadcast(|known: &mut BTreeSet<usize>, rule| known.extend([rule]));
        job.read_from(numbers.clone())
            .with_broadcast(known, |_, known, out| out.emit(known.len()))
            .write_to(output.clone());
        job
    });
    assert!(ends.iter().all(Result::is_ok));
    assert_eq!(output.records::<usize>(), [100, 100]);
}
