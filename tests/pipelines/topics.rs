//! Quiet partitions, and topics that end.

use std::time::{Duration, Instant};

use crate::harness::{Folder, Workload, assert_same_rows, rows};
use crate::services::{Input, Kafka, Output, Pulsar};

const START: u64 = 1_700_000_040_000;
const BY_THE_MINUTE: &str = "hot_items --size 1m --slide 1m --idle-timeout 500ms --output out";

fn view_at(second: u64) -> [String; 1] {
    [format!(r#"{{"itemId":7,"behavior":"pv","eventTimeAction":{}}}"#, START + second * 1000)]
}

fn one_view_until(second: u64) -> String {
    format!(r#"{{"itemId":7,"aggCount":1,"reportTime":{}}}"#, START + second * 1000) + "\n"
}

#[test]
#[ignore = "needs kafka"]
fn quiet_partitions_do_not_hold_a_window_open() {
    let (kafka, folder) = (Kafka::take(), Folder::new());
    let topic = kafka.topic("json");
    // One at a time, so that both reach the first partition.
    [1, 70].into_iter().for_each(|second| topic.append(&view_at(second)));
    let mut job = folder.start(&format!("{BY_THE_MINUTE} {}", topic.flags()));
    job.until("the first window closes", || folder.size("out") > 0);
    job.until_it_says("every input is quiet");
    assert!(job.log().contains(&topic.name) && job.log().contains("--advance-when-idle"), "{}", job.log());
    job.stop("INT").success("2 read, 1 written");
    assert_eq!(folder.read("out"), one_view_until(60));
}

#[test]
#[ignore = "needs kafka"]
fn a_partition_that_never_has_a_record_is_named() {
    let (kafka, folder) = (Kafka::take(), Folder::new());
    let topic = kafka.topic("json");
    let mut job = folder.start(&format!("hot_items {} --idle-timeout never --checkpoints state", topic.flags()));
    job.until("it has started", || folder.size("state/epochs/e000001") > 0);
    std::thread::sleep(Duration::from_secs(1));
    topic.append(&view_at(1));
    job.until_it_says("waits for the first record of");
}

#[test]
#[ignore = "needs kafka"]
fn the_clock_closes_a_window_on_request() {
    let (kafka, folder) = (Kafka::take(), Folder::new());
    let topic = kafka.topic("json");
    topic.append(&view_at(59));
    let started = Instant::now();
    let mut job = folder.start(&format!("{BY_THE_MINUTE} {} --advance-when-idle --out-of-orderness 1s", topic.flags()));
    job.until("the window closes", || folder.size("out") > 0);
    assert!(started.elapsed() >= Duration::from_secs(2), "event time ran ahead of the clock");
    assert_eq!(folder.read("out"), one_view_until(60));
}

#[test]
#[ignore = "needs kafka"]
fn silent_rules_hold_nothing_back_and_apply_once_they_come() {
    let (kafka, folder) = (Kafka::take(), Folder::new());
    let (readings, rules) = (kafka.topic("json"), kafka.topic("json"));
    let reading = [r#"{"deviceId":1,"timestamp":5,"data":{"heat":9,"noise":3}}"#.to_owned()];
    let flags = format!("{} --rules {} --idle-timeout never", readings.flags(), rules.uri());
    let mut job = folder.start(&format!("iot_alarms --above heat=8 --output out {flags}"));
    readings.append(&reading);
    job.until("an alarm", || folder.size("out") > 0);
    assert_eq!(rows(&folder.read("out")).len(), 1);

    rules.append(&[r#"{"var":"noise","above":2}"#.to_owned()]);
    job.until("the rule applies", || {
        readings.append(&reading);
        folder.read("out").contains("noise")
    });
}

fn ends_where_it_first_stood(topic: &dyn Input) {
    let (folder, workload) = (Folder::new(), Workload::HotItems);
    let expected = folder.run(&workload.in_files(&folder, 9000)).success("finished").rows();
    topic.append(&workload.records(1, 9000));

    let command = format!("hot_items {}&until=end --output out --checkpoints state", topic.flags());
    let command = command + " --out-of-orderness 3s --checkpoint-interval 5ms";
    let mut job = folder.start(&format!("{command} --chunk-bytes 1"));
    job.until("the first row", || folder.size("out") > 0);
    assert!(job.kill().was_killed());
    topic.append(&workload.records(2, 300));
    folder.run(&command).success("9000 read");
    folder.run(&command).success("already finished");
    assert_same_rows(&rows(&folder.read("out")), &expected);
}

#[test]
#[ignore = "needs kafka"]
fn a_finite_kafka_topic_ends_where_it_first_stood() {
    ends_where_it_first_stood(&Kafka::take().topic("json"));
}

#[test]
#[ignore = "needs pulsar"]
fn a_finite_pulsar_topic_ends_where_it_first_stood() {
    ends_where_it_first_stood(&Pulsar::take().topic("actions"));
}
