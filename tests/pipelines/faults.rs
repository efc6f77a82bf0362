//! A job that is fed as it runs, under kills, crashes of its servers and lost replies, gives an undisturbed run's rows.

use std::slice::Chunks;

use fastrand::Rng;
use serde_json::Value;
use sluiceway_conformance::services;

use crate::harness::{Folder, Running, Workload, assert_same_rows, next_parallelism, pause_up_to, rows};
use crate::services::{GrowingFile, Input, Kafka, MYSQL, Output, PARTITIONS, POSTGRES, Pulsar, RabbitMq};

const KILLS: usize = 20;
/// Enough records to close a window.
const HELPING: usize = 70 * PARTITIONS;
const HELPINGS: usize = 48;

#[test]
#[ignore = "needs kafka and mysql"]
fn hot_items_from_kafka_to_mysql() {
    let kafka = Kafka::take();
    let table = MYSQL.table(
        "id BIGINT AUTO_INCREMENT PRIMARY KEY, itemId BIGINT, aggCount BIGINT, reportTime DATETIME(3)",
        "JSON_OBJECT('itemId', itemId, 'aggCount', aggCount,
            'reportTime', TIMESTAMPDIFF(MICROSECOND, '1970-01-01', reportTime) DIV 1000)",
    );
    survives(Workload::HotItems, "", &kafka.topic("json"), &table, &["kafka", "mysql"]);
}

#[test]
#[ignore = "needs kafka and postgres"]
fn unique_visitors_from_kafka_to_postgres() {
    let kafka = Kafka::take();
    let table = POSTGRES.table(
        "windowStart BIGINT, windowEnd BIGINT, visitors INTEGER",
        "json_build_object('windowStart', windowStart, 'windowEnd', windowEnd, 'visitors', visitors)::text",
    );
    survives(Workload::UniqueVisitors, "--size 20s --slide 1s", &kafka.topic("csv"), &table, &["kafka", "postgres"]);
}

#[test]
#[ignore = "needs rabbitmq"]
fn dedup_from_a_file_to_rabbitmq() {
    survives(Workload::Dedup, "--by-title", &GrowingFile::new(), &RabbitMq::take(), &["rabbitmq"]);
}

#[test]
#[ignore = "needs kafka"]
fn iot_alarms_from_kafka_to_kafka() {
    let kafka = Kafka::take();
    alarms_survive_in_order(&kafka.topic("json"), &kafka.topic("json"), "kafka");
}

#[test]
#[ignore = "needs pulsar"]
fn iot_alarms_from_pulsar_to_pulsar() {
    let pulsar = Pulsar::take();
    alarms_survive_in_order(&pulsar.topic("readings"), &pulsar.topic("alarms"), "pulsar");
}

/// Each device's readings are in one partition, so its alarms have an order to keep.
fn alarms_survive_in_order(input: &dyn Input, output: &dyn Output, server: &str) {
    let flags = "--above var2=0.8 --below var1=0.1";
    let by_device = survives(Workload::IotAlarms, flags, input, output, &[server]).map(|mut rows| {
        rows.sort_by_cached_key(|row| serde_json::from_str::<Value>(row).unwrap()["deviceId"].as_u64());
        rows
    });
    assert!(by_device[0] == by_device[1], "a device's alarms are out of order");
}

/// Gives the rows that were found, and those expected.
fn survives(
    workload: Workload,
    flags: &str,
    input: &dyn Input,
    output: &dyn Output,
    servers: &[&str],
) -> [Vec<String>; 2] {
    let (folder, mut records) = (Folder::new(), workload.records(1, (HELPING * HELPINGS) as u64));
    (0..PARTITIONS).for_each(|_| records.extend(workload.closing_record()));
    folder.write("input", records.join("\n"));
    let command = format!("{} {flags}", workload.example());
    let expected = folder.run(&format!("{command} --input input")).success("finished").rows();

    let command = format!("{command} {} --output {}", input.flags(), output.uri());
    // Which records are late must not depend on how long a fault lasts.
    let command = command + " --idle-timeout never --checkpoints state --checkpoint-interval 50ms --chunk-bytes 2000";
    let mut pipeline = Pipeline { input, output, helpings: records.chunks(HELPING) };
    let (mut random, mut parallelism) = (Rng::with_seed(1), 1);
    let mut start = |random: &mut Rng| {
        parallelism = next_parallelism(parallelism, random);
        folder.start(&format!("{command} --parallelism {parallelism}"))
    };

    for life in 0..KILLS {
        let mut job = start(&mut random);
        // Some lives wait for no progress, and so end in the start, the restore or the replay.
        if life % 4 != 3 {
            pipeline.advance(&mut job);
        }
        match life {
            4 => {
                pipeline.lose_a_reply(&mut job);
                pipeline.advance(&mut job);
            }
            12 => servers.iter().for_each(|server| pipeline.crash(server, &mut job)),
            _ => {}
        }
        if matches!(life, 8 | 16) {
            pipeline.lose_a_reply(&mut job);
        } else {
            pipeline.feed();
            pause_up_to(100, &mut random);
        }
        let exit = job.kill();
        print!("life {life}:\n{}", exit.log);
        assert!(exit.was_killed(), "the job ended by itself");
    }

    let mut job = start(&mut random);
    input.append(&pipeline.helpings.flatten().cloned().collect::<Vec<_>>());
    job.until("every row is out", || output.rows().len() >= expected.len());
    job.stop("TERM").success("stopped");
    let found = rows(&output.rows().join("\n"));
    assert_same_rows(&found, &expected);
    [found, expected]
}

struct Pipeline<'a> {
    input: &'a dyn Input,
    output: &'a dyn Output,
    helpings: Chunks<'a, String>,
}

impl Pipeline<'_> {
    fn feed(&mut self) {
        self.input.append(self.helpings.next().expect("the input has run out"));
    }

    fn advance(&mut self, job: &mut Running) {
        let before = self.output.progress();
        self.feed();
        job.until("more output", || self.output.progress() > before);
    }

    fn lose_a_reply(&mut self, job: &mut Running) {
        let before = self.output.proxy().lost_replies();
        self.output.lose_next_reply();
        self.feed();
        job.until("a commit", || self.output.proxy().lost_replies() > before);
    }

    /// The job has to ride this out by itself.
    fn crash(&mut self, server: &str, job: &mut Running) {
        self.feed();
        services::kill(server);
        // Output that falls due meanwhile has to wait.
        if !self.input.flags().contains(&format!("{server}://")) {
            self.feed();
        }
        services::up(server);
        // What first shows may be from before the crash.
        (0..2).for_each(|_| self.advance(job));
    }
}
