use std::collections::BTreeMap;

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use sluiceway_connector::Encoder;
use sluiceway_formats::{Csv, Header};

use crate::{assert_says, encode, values};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Report {
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<i64>,
    tags: Vec<String>,
}

fn header<T: Serialize>(csv: Csv, record: &T) -> String {
    let mut out = Vec::new();
    Encoder::header(&csv, record, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn a_struct_has_a_header_and_keeps_its_columns() {
    assert_eq!(header(Csv::new(), &Report::default()), "text,count,tags");
    assert_eq!(encode(&Csv::new(), &Report::default()), ",,[]");
    assert_eq!(header(Csv::new().header(Header::No), &Report::default()), "");
    assert_eq!(header(Csv::new(), &(1, 2)), "");
}

#[test]
fn formulas_are_guarded_and_numbers_are_not() {
    let record = ("=1+1", "@cmd", "-2+3", "\t+a", "a;=b", "-5", "+1.5", "-", -7, -0.5);
    assert_eq!(encode(&Csv::new(), &record), "'=1+1,'@cmd,'-2+3,\"'\t+a\",\"a;=b\",-5,+1.5,-,-7,-0.5");
    assert_eq!(encode(&Csv::new().guard_formulas(false), &"=1+1"), "=1+1");
}

#[test]
fn a_row_of_nothing_is_still_a_row() {
    let row = encode(&Csv::new(), &(None::<u8>, ""));
    assert_eq!(values::<(Option<u8>, String)>(Csv::new(), row), [(None, String::new())]);
}

#[test]
fn a_map_is_refused_because_its_columns_could_shift() {
    let refusal = Csv::new().encode(&BTreeMap::from([("a", 1)]), &mut Vec::new()).unwrap_err();
    assert_says(&refusal.to_string(), "no fixed columns");
}

proptest! {
    #[test]
    fn what_is_written_reads_back(
        text in "[a é,;\"\\\\\t\r\n=n\u{a0}\u{c}]{0,8}",
        count: Option<i64>,
        tags in prop::collection::vec("[a,\"\n]{0,3}", 0..3),
        delimiter in prop::sample::select(&b",;\t|"[..]),
    ) {
        let (csv, report) = (Csv::new().delimiter(delimiter).guard_formulas(false), Report { text, count, tags });
        let file = format!("{}\n{}\n", header(csv, &report), encode(&csv, &report));
        prop_assert_eq!(values::<Report>(Csv::new(), file), [report]);
    }
}
