use std::path::Path;

use sluiceway_connector::{Cause, Decoder, Message};
use sluiceway_formats::{ByLine, Format, Lines};

use crate::{assert_says, encode, read, values, verdicts};

#[test]
fn a_name_gives_the_format() {
    let of = |name| Format::of_path(Path::new(name));
    assert_eq!(["a.jsonl", "a.b/c.JSON.GZ", "a.ndjson.zst"].map(of), [Some(Format::Json); 3]);
    assert_eq!(["a.CSV", "a.tsv.gz"].map(of), [Some(Format::Csv); 2]);
    assert_eq!(["news.txt", "a.gz", "csv", "a.csv/b", "-"].map(of), [None; 5]);
    assert_eq!(encode(&*Format::Json.encoder_for(Path::new("a.TSV.zst")), &(1, 2)), "1\t2");
    assert_eq!("CSV".parse(), Ok(Format::Csv));
    assert_says(&"avro".parse::<Format>().unwrap_err().to_string(), "json, csv or lines");
}

#[test]
fn each_format_reads_back_its_message() {
    let text = " \"a\", \\b ".to_owned();
    for format in [Format::Json, Format::Csv, Format::Lines] {
        let bytes = encode(&*format.encoder(), &text);
        let message = Message { value: Some(bytes.as_bytes()), ..Message::default() };
        assert_eq!(format.decoder().decode(&message).unwrap(), Some(text.clone()));
    }
}

#[test]
fn lines_are_kept_as_they_are() {
    assert_eq!(values(Lines, " a \r\n\n\"b\"\rc"), [" a ", "", "\"b\"", "c"]);
    assert_eq!(verdicts(read(Lines, b"a\n\xff\nb")).0, [1, 3]);
}

#[test]
fn any_decoder_reads_a_file_of_lines() {
    struct Length;
    impl Decoder<usize> for Length {
        fn decode(&self, line: &[u8]) -> Result<usize, Cause> {
            Ok(line.len())
        }
    }
    assert_eq!(read(ByLine::new(Length), "ab\r\n\nc"), [(1, Ok(2)), (3, Ok(1))]);
}
