//! Where a file is cut, and where a job resumes, never changes what is read.

use std::fmt::Debug;

use proptest::prelude::*;
use proptest::sample::select;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sluiceway_connector::{Cause, Decoded, MAX_RECORD_BYTES};
use sluiceway_files::FileSource;
use sluiceway_formats::{Block, BlockDecoder, Extent, FileFormat, Format, Framing, Layout};

use super::{Folder, Record, assert_fails, drain, lines, next, open, packed, read_all, utf16, values};

#[derive(Debug, PartialEq, Deserialize)]
struct Pair {
    name: String,
    id: u8,
}

const JSON: &[&str] = &[
    "{\"name\":\"é🦀\",\"id\":1}\n",
    "{\"name\":\"b\",\"id\":2}\r\n",
    "{\"name\":\"c\",\"id\":3}",
    "{\"name\":\"d\",",
    "\"id\":4}",
    "\n",
    "\r",
    " ",
];

const CSV: &[&str] =
    &["name,id\n", "é🦀,1\n", "b,2\r\n", "\"c\nd\",3\n", "e;4\n", "\"", "\"\"", ",", ",5", "x", "\n", "\r", " "];

/// A file, how it is stored, and a round of chunk sizes, each with whether the job restarts after it.
#[derive(Debug)]
struct Case {
    text: String,
    name: &'static str,
    encoding: u8,
    reads: Vec<(usize, bool)>,
}

fn case(parts: &'static [&'static str]) -> impl Strategy<Value = Case> {
    let text = prop::collection::vec(select(parts), 0..40).prop_map(|parts| parts.concat());
    let reads = prop::collection::vec((1..80_usize, any::<bool>()), 1..5);
    (text, select(&["in", "in", "in.gz", "in.zst"][..]), 0..4_u8, reads)
        .prop_map(|(text, name, encoding, reads)| Case { text, name, encoding, reads })
}

fn reads_as_if_whole<T: DeserializeOwned + Debug + PartialEq + 'static>(format: Format, case: &Case) {
    let folder = Folder::new();
    let whole = read_all(&FileSource::<T>::by_name(&folder.write("plain", &case.text), format));
    let encoded = match case.encoding {
        0 => case.text.clone().into_bytes(),
        1 => format!("\u{feff}{}", case.text).into_bytes(),
        2 => utf16(&case.text, u16::to_le_bytes),
        _ => utf16(&case.text, u16::to_be_bytes),
    };
    let source = FileSource::<T>::by_name(&folder.write(case.name, packed(case.name, &encoded)), format);
    let Ok(whole) = whole else { return assert!(read_all(&source).is_err()) };
    assert_eq!(read_in_pieces(&source, &case.reads), whole);

    // Followed as it is written, it gives the same records, though perhaps not yet the last of them.
    let growing = FileSource::<T>::by_name(&folder.write("growing", ""), format).follow();
    let (mut reader, mut records) = (open(&growing, None).unwrap(), Vec::new());
    for written in encoded.chunks(case.reads[0].0) {
        folder.append("growing", written);
        records.extend(drain(&mut *reader, 1000).unwrap());
    }
    assert_eq!(records, whole[..records.len()]);
}

fn read_in_pieces<T: 'static>(source: &FileSource<T>, reads: &[(usize, bool)]) -> Vec<Record<T>> {
    let (mut reader, mut records) = (open(source, None).unwrap(), Vec::new());
    for &(bytes, restart) in reads.iter().cycle() {
        let Some(chunk) = next(&mut *reader, 0, bytes).unwrap() else { break };
        records.extend(chunk);
        if restart {
            reader = open(source, Some(reader.position(1).unwrap())).unwrap();
        }
    }
    records
}

proptest! {
    #[test]
    fn json_lines(case in case(JSON)) {
        reads_as_if_whole::<Pair>(Format::Json, &case);
    }

    #[test]
    fn csv_into_a_struct(case in case(CSV)) {
        reads_as_if_whole::<Pair>(Format::Csv, &case);
    }

    #[test]
    fn csv_into_lists(case in case(CSV)) {
        reads_as_if_whole::<Vec<String>>(Format::Csv, &case);
    }

    #[test]
    fn plain_lines(case in case(CSV)) {
        reads_as_if_whole::<String>(Format::Lines, &case);
    }
}

#[test]
fn a_long_file_resumes_with_its_header_and_line_numbers() {
    let rows: String = (0..20_000).map(|row| format!("{},\"row\n{row}\"\n", row % 256)).collect();
    let text = format!("Title\nid,name\n{rows}");
    let folder = Folder::new();
    for (name, bytes) in
        [("a.csv", text.clone().into()), ("b.csv.gz", text.clone().into()), ("c.csv", utf16(&text, u16::to_le_bytes))]
    {
        let source = FileSource::<Pair>::by_name(&folder.write(name, packed(name, &bytes)), Format::Json);
        let records = read_in_pieces(&source, &[(1, true), (70_000, false), (20_000, true)]);
        assert_eq!(records.len(), 20_000);
        for (row, record) in (0..).zip(records) {
            assert_eq!(
                (record.line, record.value),
                (3 + 2 * row, Ok(Pair { name: format!("row\n{row}"), id: row as u8 }))
            );
        }
    }
}

#[test]
fn a_line_past_the_limit_is_one_bad_record() {
    let line = |size| "x".repeat(size);
    let folder = Folder::new();
    let path = folder.write(
        "in",
        format!("{}\n{}\r\nlast\n{}", line(MAX_RECORD_BYTES), line(MAX_RECORD_BYTES + 1), line(MAX_RECORD_BYTES * 2)),
    );
    for reads in [&[(256 << 10, false)][..], &[(usize::MAX, true), (1, false), (1, false), (1, false)]] {
        let records = read_in_pieces(&lines(&path), reads).into_iter();
        let sizes: Vec<_> = records.map(|record| (record.line, record.value.map(|line| line.len()))).collect();
        let too_large = || Err("the record is larger than 16 MiB".to_owned());
        assert_eq!(sizes, [(1, Ok(MAX_RECORD_BYTES)), (2, too_large()), (3, Ok(4)), (4, too_large())]);
    }
}

#[test]
fn what_makes_a_record_too_large_is_named() {
    let (folder, filler) = (Folder::new(), "x".repeat(MAX_RECORD_BYTES / 2));
    let read =
        |name, text: String| read_all(&FileSource::<Pair>::by_name(&folder.write(name, text), Format::Json)).unwrap();
    let array = read("a.json", format!("[{{\"name\":\"{filler}{filler}\"}}]"));
    assert!(array[0].value.as_ref().unwrap_err().contains("one JSON array"));
    let rows = read("a.csv", format!("a,1\n\"b,2\n{filler},3\n{filler},4\n"));
    assert!(rows[1].value.as_ref().unwrap_err().contains("quote"));
    assert_eq!(rows[1].original, b"\"b,2");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (row.line, row.value.is_ok()))),
        [(1, true), (2, false), (3, true), (4, true)]
    );
}

#[test]
fn invalid_utf16_is_a_bad_record() {
    let file = [utf16("a\n", u16::to_le_bytes), vec![0x00, 0xD8, b'\n', 0, b'b', 0, b'\n', 0, b'c']].concat();
    let folder = Folder::new();
    let records = read_all(&lines(&folder.write("in", file))).unwrap();
    assert_eq!(Vec::from_iter(records.iter().map(|record| record.value.is_ok())), [true, false, true, false]);
}

#[test]
fn an_archive_may_have_many_members_but_must_be_whole() {
    let folder = Folder::new();
    for name in ["in.gz", "in.zst"] {
        let archive = [packed(name, b"a\nb"), packed(name, b"c\n")].concat();
        assert_eq!(values(read_all(&lines(&folder.write(name, &archive)))), ["a", "bc"]);
        for size in [0, 5, archive.len() - 1] {
            assert_fails(read_all(&lines(&folder.write(name, &archive[..size]))), &folder.at(name), "truncated");
        }
        assert_fails(
            read_all(&lines(&folder.write(name, "plain text, not packed"))),
            &folder.at(name),
            "cannot be unpacked",
        );
    }
}

/// Big-endian 16-bit numbers, end to end.
struct Words;

impl FileFormat<u16> for Words {
    fn layout(&self, _head: &[u8], _last: bool) -> Result<Option<Layout<u16>>, Cause> {
        Ok(Some(Layout::new(Self)))
    }

    fn is_text(&self) -> bool {
        false
    }
}

impl Framing for Words {
    fn cut(&self, bytes: &[u8]) -> Extent {
        Extent { bytes: bytes.len() / 2 * 2, count: bytes.len() as u64 / 2 }
    }

    fn originals(&self, block: Block<'_>, visit: &mut dyn FnMut(u64, &[u8])) {
        (block.first..).zip(block.bytes.chunks(2)).for_each(|(number, word)| visit(number, word));
    }
}

impl BlockDecoder<u16> for Words {
    fn decode(&self, block: Block<'_>, out: &mut Decoded<u16>) {
        self.originals(block, &mut |number, word| {
            out.push(number, word.try_into().map(u16::from_be_bytes).map_err(Cause::from))
        });
    }
}

#[test]
fn a_binary_format_gets_its_bytes_untouched() {
    let folder = Folder::new();
    let records = read_in_pieces(&FileSource::new(&folder.write("in", b"\xFF\xFE\r\n\0"), Words), &[(1, true)]);
    let words: Vec<_> = records.into_iter().map(|record| (record.line, record.value.ok())).collect();
    assert_eq!(words, [(1, Some(0xFFFE)), (2, Some(0x0D0A)), (3, None)]);
}
