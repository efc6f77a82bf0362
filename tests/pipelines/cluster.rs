//! Three processes that share a topic's partitions, and are each killed in turn, write the rows of one.

use crate::harness::{Cluster, Folder, Workload, assert_same_rows, pause_up_to, rows};
use crate::services::{Input, Kafka, MYSQL, Output, PARTITIONS, Pulsar};

const HELPING: usize = 200 * PARTITIONS;

#[test]
#[ignore = "needs kafka and mysql"]
fn hot_items_on_three_processes_from_kafka_to_mysql() {
    let kafka = Kafka::take();
    let table = MYSQL.table(
        "id BIGINT AUTO_INCREMENT PRIMARY KEY, itemId BIGINT, aggCount BIGINT, reportTime BIGINT",
        "JSON_OBJECT('itemId', itemId, 'aggCount', aggCount, 'reportTime', reportTime)",
    );
    survives(&kafka.topic("json"), &table);
}

#[test]
#[ignore = "needs pulsar"]
fn hot_items_on_three_processes_from_pulsar_to_pulsar() {
    let pulsar = Pulsar::take();
    survives(&pulsar.topic("actions"), &pulsar.topic("reports"));
}

fn survives(topic: &dyn Input, output: &dyn Output) {
    let (folder, workload, count) = (Folder::new(), Workload::HotItems, 8 * HELPING as u64);
    let expected = folder.run(&workload.in_files(&folder, count)).success("finished").rows();
    let records = workload.records(1, count);
    let mut helpings = records.chunks(HELPING);

    let flags = "--checkpoints state --checkpoint-interval 20ms --idle-timeout never --chunk-bytes 2000";
    let line = format!("hot_items {} --output {} {flags}", topic.flags(), output.uri());
    let (three, mut random) = (Cluster::new(&folder, &line, 3), fastrand::Rng::with_seed(3));
    let mut processes = three.start_all();
    for victim in [Some(1), Some(0), Some(2), None] {
        let before = output.progress();
        topic.append(helpings.next().unwrap());
        processes[0].until("more rows", || output.progress() > before);
        topic.append(helpings.next().unwrap());
        pause_up_to(30, &mut random);
        if let Some(victim) = victim {
            assert!(processes.remove(victim).kill().was_killed());
            processes.insert(victim, three.start(victim));
            processes[victim].until_it_says("running");
        }
    }
    processes[1].signal("TERM");
    Cluster::success(processes, "stopped");

    let mut processes = Cluster::new(&folder, &line, 2).start_all();
    topic.append(&vec![workload.closing_record().unwrap(); PARTITIONS]);
    processes[0].until("all rows", || output.progress() >= expected.len());
    processes[0].signal("TERM");
    Cluster::success(processes, &format!("{} read", records.len() + PARTITIONS));
    assert_same_rows(&rows(&output.rows().join("\n")), &expected);
}

#[test]
#[ignore = "needs kafka"]
fn the_five_jobs_on_three_processes_end_with_a_finite_topic() {
    let (kafka, folder) = (Kafka::take(), Folder::new());
    let fill = |workload: Workload, seed, format| {
        let topic = kafka.topic(format);
        topic.append(&workload.records(seed, 1500));
        format!("{}&until=end", topic.uri())
    };
    let lines = [
        format!("dedup --input {}", fill(Workload::Dedup, 1, "json")),
        format!("hot_items --input {}", fill(Workload::HotItems, 1, "json")),
        format!("iot_alarms --above var2=0.8 --input {}", fill(Workload::IotAlarms, 1, "json")),
        format!("unique_visitors --input {}", fill(Workload::UniqueVisitors, 1, "csv")),
        format!(
            "matchmaking --left {} --right {}",
            fill(Workload::Matchmaking, 1, "json"),
            fill(Workload::Matchmaking, 2, "json")
        ),
    ];
    for line in lines {
        let alone = folder.run(&line).success("finished");
        let together = Cluster::success(Cluster::new(&folder, &line, 3).start_all(), "finished");
        assert_eq!(together.counts(), alone.counts());
        // Which of two partitions' copies comes first is left to chance.
        if !line.starts_with("dedup") {
            assert_same_rows(&together.rows(), &alone.rows());
        }
    }
}
