//! Pulsar's own client, in one process that ends with the tests.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use sluiceway_conformance::services;

static CLIENT: LazyLock<Mutex<(ChildStdin, BufReader<ChildStdout>)>> = LazyLock::new(|| {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]);
    java.arg("-Dlog4j2.loggerContextFactory=org.apache.logging.log4j.simple.SimpleLoggerContextFactory");
    java.arg("-cp").arg(services::folder().join("programs/pulsar/lib/*"));
    // By way of the workspace, as the pipeline tests compile this module too.
    java.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/pulsar/tests/pulsar/Client.java"));
    #[expect(clippy::zombie_processes, reason = "it exits when this process closes its input")]
    let child = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("cannot run java");
    Mutex::new((child.stdin.unwrap(), BufReader::new(child.stdout.unwrap())))
});

/// A message, and the partition or consumer that had it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Received {
    pub(crate) place: usize,
    pub(crate) key: String,
    pub(crate) value: Vec<u8>,
}

/// Sends keys and values in batches of so many, or none. `style` is a compression, `chunked` or `encrypted`.
pub(crate) fn send(topic: &str, style: &str, batch: usize, messages: &[(&str, Option<&[u8]>)]) {
    let mut command = format!("send {topic} {style} {batch} {}", messages.len());
    for (key, value) in messages {
        let value = value.map_or("-".into(), |value| BASE64_STANDARD.encode(value));
        command += &format!("\n{} {value}", BASE64_STANDARD.encode(key));
    }
    ask(&command);
}

pub(crate) fn ask(command: &str) -> Vec<Received> {
    let lines: Vec<_> = {
        let (input, output) = &mut *CLIENT.lock().unwrap();
        input.write_all(format!("{command}\n").as_bytes()).unwrap();
        let mut lines = Vec::new();
        while lines.last().is_none_or(|line: &String| line != "done" && !line.starts_with("failed")) {
            lines.push(output.lines().next().expect("the Java client has exited").unwrap());
        }
        lines
    };
    let (outcome, messages) = lines.split_last().unwrap();
    assert_eq!(outcome, "done");
    let parse = |line: &String| {
        let [place, key, value] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let decode = |text| BASE64_STANDARD.decode(text).unwrap();
        Received { place: place.parse().unwrap(), key: String::from_utf8(decode(key)).unwrap(), value: decode(value) }
    };
    messages.iter().map(parse).collect()
}
