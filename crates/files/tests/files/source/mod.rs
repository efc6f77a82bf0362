mod conformance;
mod cutting;
mod following;
mod locations;
mod resuming;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::task::Waker;

use sluiceway_connector::{Decoded, Read, Reader, Result, Source, SourceContext};
use sluiceway_files::FileSource;
use sluiceway_formats::Lines;
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn at(&self, name: &str) -> String {
        self.0.path().join(name).into_os_string().into_string().unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = PathBuf::from(self.at(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self.at(name)
    }

    fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let mut file = fs::File::options().append(true).create(true).open(self.at(name)).unwrap();
        file.write_all(content.as_ref()).unwrap();
    }
}

/// `content`, compressed as the name says.
fn packed(name: &str, content: &[u8]) -> Vec<u8> {
    match Path::new(name).extension().and_then(|extension| extension.to_str()) {
        Some("gz") => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(content).unwrap();
            encoder.finish().unwrap()
        }
        Some("zst") => zstd::encode_all(content, 1).unwrap(),
        _ => content.to_vec(),
    }
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(unit).collect()
}

fn lines(location: &str) -> FileSource<String> {
    FileSource::new(location, Lines)
}

fn open<T>(source: &impl Source<T>, position: Option<Vec<u8>>) -> Result<Box<dyn Reader<T>>> {
    source.open(SourceContext { job: "test".into(), checkpoints: true, position, waker: Waker::noop().clone() })
}

#[derive(Debug, PartialEq)]
struct Record<T> {
    line: u64,
    value: Result<T, String>,
    original: Vec<u8>,
}

/// The records of a split's next chunk, or `None` if it has ended or caught up.
fn next<T>(reader: &mut dyn Reader<T>, split: usize, bytes: usize) -> Result<Option<Vec<Record<T>>>> {
    let chunk = match reader.read(split, bytes)? {
        Read::Chunk(chunk) => chunk,
        Read::Behind => return Ok(Some(Vec::new())),
        Read::CaughtUp | Read::End => return Ok(None),
    };
    let mut out = Decoded::default();
    chunk.decode(&mut out);
    let mut good = out.indexes.into_iter().zip(out.records).peekable();
    let mut bad = out.bad.into_iter().peekable();
    let mut records = Vec::new();
    chunk.originals(&mut |line, original| {
        let good = good.next_if(|good| good.0 == line).map(|good| Ok(good.1));
        let value = good.or_else(|| bad.next_if(|bad| bad.0 == line).map(|bad| Err(bad.1.to_string())));
        records.extend(value.map(|value| Record { line, value, original: original.into() }));
    });
    assert!(good.next().is_none() && bad.next().is_none(), "a record has no original");
    Ok(Some(records))
}

/// All that the splits have now, one after another.
fn drain<T>(reader: &mut dyn Reader<T>, bytes: usize) -> Result<Vec<Record<T>>> {
    let mut records = Vec::new();
    for split in 0..reader.splits()?.len() {
        while let Some(chunk) = next(reader, split, bytes)? {
            records.extend(chunk);
        }
    }
    Ok(records)
}

fn read_all<T>(source: &impl Source<T>) -> Result<Vec<Record<T>>> {
    drain(&mut *open(source, None)?, 256 << 10)
}

#[track_caller]
fn values<T>(records: Result<Vec<Record<T>>>) -> Vec<T> {
    records.unwrap().into_iter().map(|record| record.value.unwrap()).collect()
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, place: &str, cause: &str) {
    let message = result.err().expect("it should fail").to_string();
    assert!(message.starts_with(place) && message.contains(cause) && !message.contains('\n'), "{message}");
}
