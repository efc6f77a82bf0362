//! The formats, through their public traits.

mod changes;
mod csv_read;
mod csv_write;
mod json;
mod named;

use sluiceway_connector::{Decoded, Encoder};
use sluiceway_formats::{Block, FileFormat, text};

/// Each record with its line. A bad one is its cause.
type Records<T> = Vec<(u64, Result<T, String>)>;

/// Reads a whole file as one block.
fn try_read<T: 'static>(format: impl FileFormat<T>, file: impl AsRef<[u8]>) -> Result<Records<T>, String> {
    let file = file.as_ref();
    let layout = format.layout(file, true).map_err(|cause| cause.to_string())?.expect("it has seen the whole file");
    let bytes = &file[layout.preamble.bytes..];
    let mut out = Decoded::default();
    layout
        .decoder
        .decode(Block { bytes, first: layout.preamble.count + 1, count: text::extent(bytes).count }, &mut out);
    let good = out.indexes.into_iter().zip(out.records.into_iter().map(Ok));
    let mut records: Records<T> =
        good.chain(out.bad.iter().map(|(line, cause)| (*line, Err(cause.to_string())))).collect();
    records.sort_by_key(|(line, _)| *line);
    Ok(records)
}

fn read<T: 'static>(format: impl FileFormat<T>, file: impl AsRef<[u8]>) -> Records<T> {
    try_read(format, file).unwrap()
}

/// The records of a file that has no bad one.
#[track_caller]
fn values<T: 'static>(format: impl FileFormat<T>, file: impl AsRef<[u8]>) -> Vec<T> {
    let context = file.as_ref().escape_ascii().to_string();
    read(format, file).into_iter().map(|(_, record)| record.expect(&context)).collect()
}

/// The lines of the good records, and the lines and causes of the bad.
fn verdicts<T>(records: Records<T>) -> (Vec<u64>, Vec<(u64, String)>) {
    let good = records.iter().filter(|(_, record)| record.is_ok()).map(|(line, _)| *line).collect();
    (good, records.into_iter().filter_map(|(line, record)| Some((line, record.err()?))).collect())
}

fn encode<T>(encoder: &(impl Encoder<T> + ?Sized), record: &T) -> String {
    let mut out = b"kept".to_vec();
    encoder.encode(record, &mut out).unwrap();
    String::from_utf8(out).unwrap().strip_prefix("kept").unwrap().to_owned()
}

#[track_caller]
fn assert_says(message: &str, part: &str) {
    assert!(message.contains(part), "{message:?} does not say {part:?}");
    assert!(message.len() < 600 && !message.contains(char::is_control), "{message:?} is not one short line");
}
