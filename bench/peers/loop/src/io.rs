//! Reading a file in chunks, decoding them, and writing JSON Lines.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use serde::Serialize;
use serde::de::DeserializeOwned;

const CHUNK: u64 = 256 << 10;

pub struct Input {
    file: File,
    len: u64,
}

impl Input {
    pub fn open(path: &str) -> Self {
        let file = File::open(path).expect("an input file");
        Self { len: file.metadata().unwrap().len(), file }
    }

    pub fn chunks(&self) -> u64 {
        self.len.div_ceil(CHUNK)
    }

    /// The lines that start inside a chunk.
    pub fn read<'a>(&self, chunk: u64, buffer: &'a mut Vec<u8>) -> &'a str {
        let (from, to) = ((chunk * CHUNK).saturating_sub(1), ((chunk + 1) * CHUNK).min(self.len));
        let last = (to - from - 1) as usize;
        let mut extra = 1024;
        let end = loop {
            buffer.resize(((to + extra).min(self.len) - from) as usize, 0);
            self.file.read_exact_at(buffer, from).unwrap();
            match memchr::memchr(b'\n', &buffer[last..]) {
                Some(at) => break last + at + 1,
                None if to + extra >= self.len => break buffer.len(),
                None => extra *= 8,
            }
        };
        let start = if chunk == 0 { 0 } else { memchr::memchr(b'\n', &buffer[..end]).map_or(end, |at| at + 1) };
        simdutf8::basic::from_utf8(&buffer[start..end]).expect("UTF-8")
    }
}

pub fn json_lines<T: DeserializeOwned>(text: &str, mut each: impl FnMut(T)) {
    serde_json::Deserializer::from_str(text).into_iter().for_each(|record| each(record.expect("a JSON record")));
}

pub fn csv_lines<T: DeserializeOwned>(text: &str, mut each: impl FnMut(T)) {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    reader.deserialize().for_each(|record| each(record.expect("a CSV record")));
}

#[derive(Default)]
pub struct Output(Vec<u8>);

impl Output {
    pub fn put(&mut self, record: &impl Serialize) {
        serde_json::to_writer(&mut self.0, record).unwrap();
        self.0.push(b'\n');
    }

    pub fn flush(&mut self) {
        std::io::stdout().write_all(&self.0).unwrap();
        self.0.clear();
    }
}
