//! What the tests share: settings, waits that fail rather than hang, and sources and sinks that a test controls.

mod faults;
mod ledger;
mod log;
#[path = "../../jobs/harness/ports.rs"]
mod ports;
mod topic;

use std::num::NonZeroUsize;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use sluiceway::{Job, Result, RunningJob, Secret, Settings, Summary};
use tempfile::TempDir;

pub(crate) use self::faults::{Flaky, Fuse};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::log::logged;
pub(crate) use self::ports::free_addresses;
pub(crate) use self::topic::{Tail, Topic};

/// Only a hang takes this long, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
/// What a record in memory counts as.
pub(crate) const RECORD_BYTES: usize = 64;

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// So many workers, which each take about so many records at a time.
pub(crate) fn settings(workers: usize, records: usize) -> Settings {
    log::capture();
    let mut settings = Settings::default();
    settings.parallelism = NonZeroUsize::new(workers);
    settings.chunk_bytes = records * RECORD_BYTES;
    settings
}

/// The settings for each process of a cluster, whose processes are threads of the test.
pub(crate) fn cluster(processes: usize, settings: &Settings) -> Vec<Settings> {
    let hosts = free_addresses(processes);
    let member = |process| {
        let mut own = settings.clone();
        (own.hosts, own.process, own.cluster_secret) = (hosts.clone(), Some(process), Some(Secret::new("tests")));
        own
    };
    (0..processes).map(member).collect()
}

/// Runs a job as every process of a cluster, and gives how each ended.
pub(crate) fn run_cluster(members: Vec<Settings>, job: impl FnMut(Settings) -> Job) -> Vec<Result<Summary>> {
    let running: Vec<_> = members.into_iter().map(job).map(Job::spawn).collect();
    running.into_iter().map(join).collect()
}

pub(crate) fn join(job: RunningJob) -> Result<Summary> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || sender.send(job.join()));
    receiver.recv_timeout(PATIENCE).expect("the job hangs")
}

pub(crate) fn run(job: Job) -> Result<Summary> {
    join(job.spawn())
}

pub(crate) fn stop(job: RunningJob) -> Summary {
    job.stop();
    join(job).unwrap()
}

#[track_caller]
pub(crate) fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(millis(2));
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}

/// A folder that is removed after the test.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.0.path().display())
    }

    /// Returns the file's path.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::create_dir_all(self.0.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, name: &str) -> Vec<T> {
        let text = std::fs::read_to_string(self.path(name)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The settings, with frequent checkpoints in this folder.
    pub(crate) fn checkpointed(&self, mut settings: Settings) -> Settings {
        settings.checkpoints = Some(self.path("checkpoints"));
        settings.checkpoint_interval = millis(5);
        settings
    }
}
