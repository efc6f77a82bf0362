use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use sluiceway_checkpoint::{Checkpoints, Entry, Options, Segment, Snapshot, StepSnapshot, TableChanges};
use sluiceway_connector::{
    Commit, Destination, Error, ErrorKind, Output, Publisher, Result, SinkContext, Support, Writer,
};
use tempfile::TempDir;

pub(crate) const AT_ONCE: &dyn Fn() -> bool = &|| true;

pub(crate) fn options(location: impl Into<String>) -> Options {
    Options { location: location.into(), job: "job".into(), start_from: None }
}

/// Opens and recovers a job that has no sink.
pub(crate) fn start(options: &Options) -> Checkpoints {
    let mut checkpoints = Checkpoints::open(options).unwrap();
    checkpoints.recover(AT_ONCE).unwrap();
    checkpoints
}

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn options(&self) -> Options {
        options(self.path().to_str().unwrap())
    }

    pub(crate) fn start(&self) -> Checkpoints {
        start(&self.options())
    }

    /// In order of name.
    pub(crate) fn files(&self, extension: &str) -> Vec<PathBuf> {
        let paths = self.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect();
        files.sort();
        files
    }
}

pub(crate) fn hash(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

pub(crate) fn push(segment: &mut Segment, key: u64, value: Option<&[u8]>, expires: i64) {
    segment.push(Entry { hash: hash(key), expires, key: &key.to_be_bytes(), value });
}

/// Sets each key to the value, for ever.
pub(crate) fn segment(keys: impl IntoIterator<Item = u64>, value: &[u8]) -> Segment {
    let mut segment = Segment::default();
    keys.into_iter().for_each(|key| push(&mut segment, key, Some(value), i64::MAX));
    segment
}

pub(crate) fn snapshot_of(changes: TableChanges) -> Snapshot {
    let step = StepSnapshot { shape: "shape".into(), value: vec![7], tables: [("table".into(), changes)].into() };
    Snapshot { steps: [("step".into(), step)].into(), ..Snapshot::default() }
}

pub(crate) fn snapshot(segment: Segment, live: u64) -> Snapshot {
    snapshot_of(TableChanges { segments: vec![segment], live, ..TableChanges::default() })
}

pub(crate) fn try_contents(checkpoints: &Checkpoints) -> Result<BTreeMap<u64, Vec<u8>>> {
    let mut contents = BTreeMap::new();
    checkpoints.restored().unwrap().replay("step", "table", 0..=u64::MAX, &mut |entry| {
        let key = u64::from_be_bytes(entry.key.try_into().unwrap());
        match entry.value {
            Some(value) => contents.insert(key, value.to_vec()),
            None => contents.remove(&key),
        };
        Ok(())
    })?;
    Ok(contents)
}

pub(crate) fn contents(checkpoints: &Checkpoints) -> BTreeMap<u64, Vec<u8>> {
    try_contents(checkpoints).unwrap()
}

pub(crate) fn keys(checkpoints: &Checkpoints) -> Vec<u64> {
    contents(checkpoints).into_keys().collect()
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.map(drop).expect_err("it should fail");
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
    assert!(!error.to_string().contains('\n'));
}

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T>, words: &str) {
    assert_fails(result, ErrorKind::Lasting, words);
}

/// Runs the calling test again in a process that the shell commands have prepared. Returns true in that process.
pub(crate) fn in_child(commands: &str) -> bool {
    if std::env::var_os("IN_CHILD").is_some() {
        return true;
    }
    let child = Command::new("sh")
        .args(["-ec", &format!("{commands}; exec \"$0\" --include-ignored --exact \"$1\"")])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env_clear()
        .env("IN_CHILD", "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(child.status.success() && report.contains(" 1 passed"), "{report}");
    false
}

/// A destination in memory that stores a count with its records.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    name: &'static str,
    pub(crate) rows: Arc<Mutex<Rows>>,
    slot: String,
}

#[derive(Debug, Default)]
pub(crate) struct Rows {
    records: Vec<String>,
    counts: BTreeMap<String, u64>,
    pub(crate) opens: Vec<SinkContext>,
    /// How many calls of `publish` are yet to fail.
    pub(crate) outages: u32,
}

impl Table {
    pub(crate) fn new(name: &'static str) -> Self {
        Self { name, rows: Arc::default(), slot: String::new() }
    }

    pub(crate) fn records(&self) -> String {
        self.rows.lock().unwrap().records.join(" ")
    }

    pub(crate) fn fail(&self, times: u32) {
        self.rows.lock().unwrap().outages = times;
    }

    /// Starts a job that has this as its sink `out`, up to where it would read its first record.
    pub(crate) fn start(&self, options: &Options, publishes: bool) -> Result<Checkpoints> {
        let mut checkpoints = Checkpoints::open(options)?;
        checkpoints.attach("out", Arc::new(self.clone()), true, publishes)?;
        checkpoints.recover(AT_ONCE)?;
        if checkpoints.restored().is_none() {
            checkpoints.commit(Snapshot::default(), AT_ONCE)?;
        }
        Ok(checkpoints)
    }

    fn open(&self, cx: &SinkContext) -> Box<Self> {
        self.rows.lock().unwrap().opens.push(cx.clone());
        Box::new(Self { slot: cx.slot.clone(), ..self.clone() })
    }
}

/// A snapshot with the words as output for the sink `out`.
pub(crate) fn emitting(words: &str) -> Snapshot {
    let mut output = Output::default();
    words.split(' ').for_each(|word| output.push(b"", word.as_bytes()));
    Snapshot { outputs: [("out".into(), output)].into(), ..Snapshot::default() }
}

impl Destination for Table {
    fn name(&self) -> String {
        self.name.into()
    }

    fn prepare(&self, _: &SinkContext) -> Result<Support> {
        Ok(Support::ExactlyOnce)
    }

    fn writer(&self, cx: &SinkContext) -> Result<Box<dyn Writer>> {
        Ok(self.open(cx))
    }

    fn publisher(&self, cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(self.open(cx))
    }
}

impl Publisher for Table {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        let rows = &mut *self.rows.lock().unwrap();
        if rows.outages > 0 {
            rows.outages -= 1;
            return Err(Error::passing("the table is away"));
        }
        let skip = commit.already_published(rows.counts.get(&self.slot).copied())?;
        rows.records.extend(commit.output.iter().skip(skip).map(|record| String::from_utf8_lossy(record.value).into()));
        rows.counts.insert(self.slot.clone(), commit.end());
        Ok(0)
    }
}

impl Writer for Table {
    fn write(&mut self, _: &Output) -> Result<()> {
        unreachable!("only a job writes")
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
