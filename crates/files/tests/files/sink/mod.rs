mod at_once;
mod conformance;
mod file;
mod folder;
mod locations;
#[cfg(unix)]
mod streams;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use sluiceway_conformance::sink::Run;
use sluiceway_conformance::{Row, SinkFixture, unique_name};
use sluiceway_connector::{ErrorKind, Result, Sink, SinkContext};
use sluiceway_files::FileSink;
use tempfile::TempDir;

/// An output in a temporary folder.
struct Place {
    root: TempDir,
    path: PathBuf,
    part_size: u64,
}

impl Place {
    fn new(name: &str) -> Self {
        let root = TempDir::new().unwrap();
        Self { path: root.path().join(name), root, part_size: 1 << 20 }
    }

    fn part_size(self, part_size: u64) -> Self {
        Self { part_size, ..self }
    }

    fn start(&self) -> Run {
        Run::fresh(self.sink())
    }

    fn start_overwriting(&self) -> Run {
        Run::with_context(self.sink(), SinkContext { overwrite: true, ..SinkContext::fresh(unique_name("slot-")) })
    }

    /// Why a fresh run cannot start.
    fn refusal(&self) -> String {
        self.failure(self.sink().prepare(&SinkContext::fresh("slot")))
    }

    /// The message of an error that must end the job and name this place.
    #[track_caller]
    fn failure<T>(&self, result: Result<T>) -> String {
        let error = result.err().expect("it should have failed");
        assert_eq!(error.kind(), ErrorKind::Lasting);
        assert!(error.to_string().starts_with(self.path.to_str().unwrap()), "{error}");
        error.to_string()
    }

    /// Everything in the folder, hidden or not, sorted.
    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.path).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn files(&self) -> Vec<PathBuf> {
        if !self.path.is_dir() {
            return vec![self.path.clone()];
        }
        self.names().iter().filter(|name| name.starts_with("part-")).map(|name| self.path.join(name)).collect()
    }

    fn text(&self) -> String {
        self.files().iter().map(|path| text(path)).collect()
    }
}

impl SinkFixture for Place {
    fn sink(&self) -> Box<dyn Sink<Row>> {
        Box::new(FileSink::by_name(self.path.to_str().unwrap()).part_size(self.part_size))
    }

    fn read_back(&self) -> Vec<Row> {
        self.text()
            .split_inclusive('\n')
            .map(|line| Row::from_json(line.strip_suffix('\n').unwrap().as_bytes()))
            .collect()
    }

    fn large_commit_rows(&self) -> u64 {
        20_000
    }
}

/// A file's text. An archive must be whole.
fn text(path: &Path) -> String {
    let (bytes, mut text) = (fs::read(path).unwrap(), String::new());
    let mut reader: Box<dyn Read> = match path.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(&bytes[..])),
        Some("zst") => Box::new(zstd::Decoder::new(&bytes[..]).unwrap()),
        _ => Box::new(&bytes[..]),
    };
    reader.read_to_string(&mut text).unwrap();
    text
}

fn write(run: &Run, rows: &[Row]) {
    let mut writer = run.writer();
    writer.write(&run.encode(rows)).unwrap();
    writer.flush().unwrap();
}

#[track_caller]
fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}
