use std::collections::BTreeMap;
use std::marker::PhantomData;

use proptest::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use sluiceway_connector::Decoder;
use sluiceway_formats::{Csv, FileFormat, Header};

use crate::{assert_says, read, try_read, values, verdicts};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Visit {
    user_id: String,
    behavior: Behavior,
    timestamp: i64,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Behavior {
    Pv,
    Buy,
}

const UNTIDY: [&str; 17] = [
    "u1,pv,10\n007,buy,-20\n",
    "userId,behavior,timestamp\nu1,pv,10\n007,buy,-20",
    " USER_ID , Behavior ,TimeStamp\r\nu1,pv,10\r\n007,buy,-20\r\n",
    "User ID,behavior,timestamp\ru1,pv,10\r007,buy,-20\r",
    "timestamp,note,behavior,user-id\n10,5\" nail,pv,u1\n-20,\"a,\n\"\"b\"\"\",buy,007\n",
    "Visits, by user\n\nuserId,behavior,timestamp\nu1,pv,10\n007,buy,-20\n",
    "Visits;;\n;;\nuserId;behavior;timestamp\nu1;pv;10\n007;buy;-20\n;;\n",
    "# Exported: 2024, 1, 2\n# Source: shop\nuserId,behavior,timestamp\nu1,pv,10\n007,buy,-20\n",
    "Who,What,\nuserId,behavior,timestamp\nu1,pv,10\n007,buy,-20\n",
    "\n,,\nu1,pv,10\n  \n,,\n\n007,buy,-20\n\n",
    "u1;pv;10\n007;buy;-20\n",
    "u1\tpv\t10\n007\tbuy\t-20\n",
    "sep=;\r\nu1;pv;10\r\n007;buy;-20\r\n",
    "sep=:\nuserId:behavior:timestamp\nu1:pv:10\n007:buy:-20\n",
    "\"u1\";\"pv\";\"10\"\n\"007\";\"buy\";\"-20\"\n",
    "u1, pv, 10\n\"007\" , \"buy\", -20\n",
    "u1,pv,10,\n007,buy,-20,\n",
];

#[test]
fn untidy_files_read_as_the_clean_one_does() {
    let clean = [
        Visit { user_id: "u1".into(), behavior: Behavior::Pv, timestamp: 10 },
        Visit { user_id: "007".into(), behavior: Behavior::Buy, timestamp: -20 },
    ];
    for file in UNTIDY {
        assert_eq!(values::<Visit>(Csv::new(), file), clean, "{file:?}");
    }
}

#[test]
fn more_bytes_never_change_the_layout() {
    for file in UNTIDY.map(str::as_bytes) {
        let preamble = |head, last| FileFormat::<Visit>::layout(&Csv::new(), head, last).unwrap().map(|it| it.preamble);
        for early in (0..=file.len()).filter_map(|size| preamble(&file[..size], false)) {
            assert_eq!(Some(early), preamble(file, true));
        }
    }
}

#[test]
fn a_bad_row_is_bad_wherever_it_is() {
    let cases: [(&[u8], &str); 11] = [
        (b"u,pv,12ab", "field `timestamp` (column 3): `12ab` is not a whole number"),
        (b"u,pv,", "field `timestamp` (column 3): it is empty"),
        (b"u,pv,9223372036854775808", "is not in the range of i64"),
        (b"u,look,1", "field `behavior` (column 2): unknown variant `look`"),
        (b"u,pv", "the row has 2 columns"),
        (b"u,pv,1,2", "the row has 4 columns"),
        (b"Visits in March", "the row has 1 column,"),
        (b"timestamp,pv,1.5", "`1.5` is not a whole number"),
        (b"\xE9,pv,1", "not UTF-8"),
        (b"\"u,pv,1", "starts with a quote but does not end with one"),
        (b"\"u\"v,pv,1", "starts with a quote but does not end with one"),
    ];
    for (row, cause) in cases {
        for (header, at) in [(false, 0), (false, 1), (true, 1), (true, 2)] {
            let mut rows: Vec<&[u8]> = vec![b"a,pv,1", b"\"b\",pv,2"];
            rows.splice(..0, header.then_some(&b"userId,behavior,timestamp"[..]));
            rows.insert(at, row);
            let (good, bad) = verdicts(read::<Visit>(Csv::new(), rows.join(&b'\n')));
            assert_eq!((good.len(), bad.len(), bad[0].0), (2, 1, at as u64 + 1), "{bad:?}");
            assert_says(&bad[0].1, cause);
        }
    }
}

#[test]
fn an_unclear_header_is_explained() {
    let first_cause = |file| verdicts(read::<Visit>(Csv::new(), file)).1.remove(0).1;
    assert_says(&first_cause("who,what,when\nu,pv,1\n"), "must be named userId, behavior, timestamp");
    assert_says(&first_cause("userId,timestamp\nu,1\n"), "no column for the field `behavior`");
    let refusal = |file| try_read::<Visit>(Csv::new(), file).unwrap_err();
    assert_says(&refusal("u,12\nuserId,behavior,timestamp\n"), "line 1 looks like data");
    assert_says(&refusal("user_id,User ID,behavior,timestamp\n"), "columns 1 and 2 are both named `userId`");
}

#[test]
fn a_stated_header_or_delimiter_is_obeyed() {
    assert_eq!(values::<Visit>(Csv::new().header(Header::Yes), "who,what,when\nu,pv,1\n").len(), 1);
    assert_eq!(verdicts(read::<Visit>(Csv::new().header(Header::No), "userId,behavior,timestamp\nu,pv,1")).0, [2]);
    assert_eq!(values::<Visit>(Csv::new().delimiter(b' '), "a,b pv 1")[0].user_id, "a,b");
    assert_says(&try_read::<Visit>(Csv::new().delimiter(b'"'), "").unwrap_err(), "cannot be a CSV delimiter");
}

#[test]
fn a_record_of_only_text_tells_a_header_from_a_row() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Person {
        #[serde(alias = "who")]
        name: String,
        hobby: Option<String>,
    }
    let person = |name: &str, hobby: Option<&str>| [Person { name: name.into(), hobby: hobby.map(Into::into) }];
    assert_eq!(values::<Person>(Csv::new(), "Hobby,WHO\n,Tom\n"), person("Tom", None));
    assert_eq!(values::<Person>(Csv::new(), "name,sing\n"), person("name", Some("sing")));
    assert_eq!(values::<Person>(Csv::new(), "name,age,town\nTom,7,Rome\n"), person("Tom", None));
    assert_eq!(values::<Person>(Csv::new(), "name\nTom\n"), person("Tom", None));
}

#[test]
fn columns_fit_many_types() {
    type Wide = ((), IgnoredAny, PhantomData<u8>, Option<u8>, Option<u8>, bool, char, f64, u64, Vec<u8>);
    let row = values::<Wide>(Csv::new(), "x,1e999,y,,+7,TRUE,é,8.76E307,9007199254740993,\"[1,2]\"").remove(0);
    assert_eq!(
        row,
        ((), IgnoredAny, PhantomData, None, Some(7), true, 'é', 8.76E307, 9_007_199_254_740_993, vec![1, 2])
    );
    assert_eq!(values::<Vec<u8>>(Csv::new(), "1,2\n3\n"), [vec![1, 2], vec![3]]);
    assert_eq!(values::<u8>(Csv::new(), "1\n2\n"), [1, 2]);
    assert_says(&verdicts(read::<f64>(Csv::new(), "1e999")).1[0].1, "not in the range of f64");
}

#[test]
fn a_map_takes_its_keys_from_the_header() {
    let rows = values::<Value>(Csv::new(), "Report\n\na;b;c;d;e\n1.5;007;;x;123456789012345678901\n");
    assert_eq!(rows, [json!({"a": 1.5, "b": "007", "c": null, "d": "x", "e": "123456789012345678901"})]);
    assert_eq!(values::<Value>(Csv::new(), "a\nx\ny\n"), [json!({"a": "x"}), json!({"a": "y"})]);
    assert_says(&try_read::<BTreeMap<String, u8>>(Csv::new(), "1,2\n3,4\n").unwrap_err(), "a header must name");
}

#[test]
fn lines_are_counted_through_quoted_breaks() {
    let file = "\"a\r\n\nb\",pv,1\r\n\r\nc,pv,2\n";
    assert_eq!(verdicts(read::<Visit>(Csv::new(), file)), (vec![1, 5], vec![]));
    assert_eq!(values::<Visit>(Csv::new(), file)[0].user_id, "a\r\n\nb");
}

#[test]
fn the_number_of_columns_is_limited() {
    let (good, bad) = verdicts(read::<Vec<u8>>(Csv::new(), format!("1\n{}1\n", "1,".repeat(1 << 16))));
    assert_eq!(good, [1]);
    assert_says(&bad[0].1, "over 65536 columns");
}

#[test]
fn a_message_is_one_row() {
    let decode = |message: &str| Decoder::<(String, u8)>::decode(&Csv::new(), message.as_bytes());
    assert_eq!(decode("\"a\nb\",1\r\n").unwrap(), ("a\nb".into(), 1));
    assert_says(&decode("a,1\nb,2").unwrap_err().to_string(), "one row");
    assert!(decode("").is_err());
}

proptest! {
    /// One quote anywhere in a block sends all of it down the careful path.
    #[test]
    fn the_quick_path_agrees_with_the_careful_one(rows in "([aé1, ]|\n|\r\n){0,60}") {
        let csv = Csv::new().delimiter(b',').header(Header::No);
        let mut careful = read::<Vec<String>>(csv, format!("{rows}\n\"last\""));
        careful.pop();
        prop_assert_eq!(read(csv, rows), careful);
    }
}
