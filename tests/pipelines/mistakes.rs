//! A wrong address, password, topic or column ends the job within seconds, and the error says which.

use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use crate::harness::Folder;
use crate::services::{Kafka, MYSQL, Output, POSTGRES, Pulsar, RabbitMq, Table};

/// Tries each URI under each flag, with and without checkpoints, all at once.
fn are_refused(flags: &[&str], mistakes: &[(String, &str)]) {
    let refuses = |command: String, words: &str| {
        let started = Instant::now();
        let log = Folder::new().run(&command).failure(&[words]).log;
        assert!(started.elapsed() < Duration::from_secs(20), "it took {:?} to say {log}", started.elapsed());
        assert!(!log.contains("hunter2") && !log.contains(":sluiceway@"), "{log}");
    };
    thread::scope(|threads| {
        for (uri, words) in mistakes {
            for (flag, more) in flags.iter().flat_map(|flag| [(flag, ""), (flag, "--checkpoints state")]) {
                threads.spawn(move || refuses(format!("hot_items {flag} {uri} {more}"), words));
            }
        }
    });
}

/// An address that nothing listens on, and the output's URI with that in place of its own.
fn wrong_address(output: &dyn Output) -> (String, String) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    (output.uri().replace(&output.proxy().address().to_string(), &address), address)
}

#[test]
#[ignore = "needs kafka"]
fn kafka() {
    let kafka = Kafka::take();
    let topic = kafka.topic("json");
    let (unreachable, address) = wrong_address(&topic);
    let mistakes = [
        (unreachable, address.as_str()),
        (format!("kafka://sluiceway:hunter2@127.0.0.1:9094/{}", topic.name), "uthentication"),
        (topic.uri().replace(&topic.name, "misspelt"), "misspelt: the topic does not exist"),
    ];
    are_refused(&["--input", "--output"], &mistakes);
}

#[test]
#[ignore = "needs pulsar"]
fn pulsar() {
    let pulsar = Pulsar::take();
    let topic = pulsar.topic("actions");
    let (unreachable, address) = wrong_address(&topic);
    let mistakes = [
        (unreachable, address.as_str()),
        (topic.uri() + "&token=hunter2", "token"),
        (topic.uri().replace("actions", "misspelt"), "misspelt: there is no such topic"),
    ];
    are_refused(&["--input", "--output"], &mistakes);
}

#[test]
#[ignore = "needs rabbitmq"]
fn rabbitmq() {
    let queue = RabbitMq::take();
    let (unreachable, address) = wrong_address(&queue);
    let mistakes = [
        (unreachable, address.as_str()),
        (queue.uri().replace(":guest@", ":hunter2@"), "Login was refused"),
        (queue.uri().replace("queue=", "exchange="), "no exchange"),
    ];
    are_refused(&["--output"], &mistakes);
}

const MISSPELT_COLUMN: &str = "itemId BIGINT, views BIGINT, reportTime BIGINT";

fn database(table: &Table, wrong_password: &str) {
    let (unreachable, address) = wrong_address(table);
    let mistakes = [
        (unreachable, address.as_str()),
        (table.uri().replace(":sluiceway@", ":hunter2@"), wrong_password),
        (table.uri().replace(&table.name, "misspelt"), "CREATE TABLE"),
        (table.uri(), r#"no column for "aggCount""#),
    ];
    are_refused(&["--output"], &mistakes);
    assert!(table.rows().is_empty());
}

#[test]
#[ignore = "needs mysql"]
fn mysql() {
    database(&MYSQL.table(MISSPELT_COLUMN, "'a row'"), "Access denied");
}

#[test]
#[ignore = "needs postgres"]
fn postgres() {
    database(&POSTGRES.table(MISSPELT_COLUMN, "'a row'"), "password authentication failed");
}
