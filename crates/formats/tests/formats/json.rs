use std::collections::BTreeMap;

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use sluiceway_connector::Decoder;
use sluiceway_formats::{AnyNumber, Json};

use crate::{assert_says, encode, read, values, verdicts};

#[derive(Debug, PartialEq, Deserialize)]
struct Item {
    id: u64,
    #[serde(default)]
    data: BTreeMap<String, Option<f64>>,
}

#[test]
fn a_bad_line_names_its_cause_and_spoils_no_other() {
    let cases: [(&[u8], &str); 13] = [
        (br#"{"id":12ab"#, "not valid JSON: expected `,` or `}` at byte 9"),
        (br#"{"id":1,"x":"open"#, "not valid JSON"),
        (b"{\"id\":1,\"x\":\"\xff\"}", "byte 14 (0xFF) is not UTF-8"),
        (br#"{"id":"7"}"#, "field `id`: invalid type: string \"7\", expected u64"),
        (br#"{"id":18446744073709551616}"#, "field `id`"),
        (br#"{"id":-1}"#, "field `id`"),
        (br#"{"id":1.5}"#, "field `id`"),
        (br#"{"data":{}}"#, "missing field `id`"),
        (br#"{"id":1,"data":{"a":NaN}}"#, "field `data.a`: not valid JSON"),
        (br#"{"id":1,"data":{"a":1e999}}"#, "field `data.a`: number out of range"),
        (br#"{"id":1,"data":{"a\n\u001b":[]}}"#, "field `data.a\\n\\u{1b}`"),
        (br#"{"id":1} {"id":2}"#, "trailing characters"),
        (br#"{"id":1}{"id":2}"#, "trailing characters"),
    ];
    for (line, cause) in cases {
        let (good, bad) = verdicts(read::<Item>(Json, [br#"{"id":1}"#, line, br#"{"id":3}"#].join(&b'\n')));
        assert_eq!((good, bad.len(), bad[0].0), (vec![1, 3], 1, 2));
        assert_says(&bad[0].1, cause);
        assert_eq!(Decoder::<Item>::decode(&Json, line).unwrap_err().to_string(), bad[0].1);
    }
}

#[test]
fn a_value_that_spans_lines_is_bad_even_beside_a_line_with_two() {
    let (good, bad) = verdicts(read::<Item>(Json, "{\"id\":1}\n{\"id\":\n2}\n{\"id\":3}{\"id\":4}\n{\"id\":5}\n"));
    assert_eq!((good, bad.iter().map(|bad| bad.0).collect()), (vec![1, 5], vec![2, 3, 4]));
}

#[test]
fn lines_that_only_look_like_objects_are_bad() {
    let bad_lines = |file| Vec::from_iter(verdicts(read::<Item>(Json, file)).1.into_iter().map(|bad| bad.0));
    assert_eq!(bad_lines("{\"id\":1}\n{\"id\":2}{\"id\":3}\n"), [2]);
    assert_eq!(bad_lines("{\"id\":1,\"x\":[{}\n{}]}\n{\"id\":2}{\"id\":3}\n"), [1, 2, 3]);
    assert_eq!(bad_lines("{\"id\":1}\n{\"id\":\r2}\n"), [2, 3]);
}

#[test]
fn blank_lines_spaces_and_any_line_end_are_passed_over() {
    let file = "\n{\"id\":1}  \r\n \t\r\n {\"id\":2}\r{\"id\":3}\n\u{feff}{\"id\":4}";
    assert_eq!(verdicts(read::<Item>(Json, file)), (vec![2, 4, 5, 6], vec![]));
}

#[test]
fn big_integers_are_exact_and_an_unread_field_cannot_fail() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let line = format!(r#"{{"a":123456789012345678901,"b":1e999,"c":"\ud800","d":{deep},"id":9007199254740993}}"#);
    assert_eq!(values::<Item>(Json, line)[0].id, 9_007_199_254_740_993);
}

#[test]
fn null_leaves_the_other_readings_alone() {
    let item = values::<Item>(Json, r#"{"id":1,"data":{"a":null,"b":0.5}}"#).remove(0);
    assert_eq!(Vec::from_iter(item.data.into_values()), [None, Some(0.5)]);
}

#[test]
fn any_number_is_nan_for_all_else() {
    let numbers = values::<Vec<AnyNumber>>(Json, r#"[1, -2, 0.5, null, true, "3", [4], {"a": [5]}, 6]"#).remove(0);
    let numbers = numbers.iter().map(|number| number.0.to_string());
    assert!(numbers.eq(["1", "-2", "0.5", "NaN", "NaN", "NaN", "NaN", "NaN", "6"]));
}

#[test]
fn null_for_an_enum_says_what_it_should_be() {
    assert_says(&verdicts(read::<Result<u8, u8>>(Json, "null")).1[0].1, "should be text that names one of");
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(values::<Value>(Json, nested(254)).len(), 1);
    for depth in [255, 1_000_000] {
        assert_says(&verdicts(read::<Value>(Json, nested(depth))).1[0].1, "nested too deeply");
    }
}

#[test]
fn a_whole_document_is_called_what_it_is() {
    let first_cause = |file| verdicts(read::<Item>(Json, file)).1.remove(0).1;
    assert_says(&first_cause(r#"[{"id":1},{"id":2}]"#), "one JSON array");
    assert_says(&first_cause("[\n  {\"id\":1}\n]"), "one JSON array");
    assert_says(&first_cause("{\n  \"id\": 1\n}"), "pretty-printed");
    assert_says(&first_cause("{ \"id\": 1,\n  \"data\": {} }"), "must be on one line");
}

#[test]
fn a_message_may_be_pretty_printed() {
    assert_eq!(Decoder::<Item>::decode(&Json, b"{\n  \"id\": 1\n}\n").unwrap().id, 1);
}

#[test]
fn a_long_value_gives_a_short_message() {
    let line = format!(r#"{{"id":"{}"}}"#, "é".repeat(100_000));
    assert_says(&verdicts(read::<Item>(Json, line)).1[0].1, "expected u64");
}

#[test]
fn output_is_valid_json_and_escapes_only_what_it_must() {
    let record = (f64::NAN, f64::INFINITY, u64::MAX, "商品 a/b <&> \"\n");
    assert_eq!(encode(&Json, &record), r#"[null,null,18446744073709551615,"商品 a/b <&> \"\n"]"#);
}

proptest! {
    #[test]
    fn doubles_come_back_bit_for_bit(bits: u64) {
        let number = f64::from_bits(bits);
        prop_assume!(number.is_finite());
        prop_assert_eq!(values::<f64>(Json, encode(&Json, &number))[0].to_bits(), bits);
    }

    #[test]
    fn any_spelling_gives_the_nearest_double(text in "-?(0|[1-9][0-9]{0,25})(\\.[0-9]{1,30})?(e-[0-3]?[0-9]{1,2}|E[0-9]{1,2})?") {
        prop_assert_eq!(values::<f64>(Json, &text)[0].to_bits(), text.parse::<f64>().unwrap().to_bits());
    }
}
