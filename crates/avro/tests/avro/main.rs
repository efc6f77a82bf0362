//! `order.bin` is what the Python package `fastavro` wrote for [`order`] with `order.avsc`.

mod registry;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluiceway_avro::Avro;
use sluiceway_connector::{Cause, Decoder, Encoder, Timestamp};

const SCHEMA: &str = include_str!("order.avsc");
const ORDER: &[u8] = include_bytes!("order.bin");

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: i64,
    note: Option<String>,
    size: Size,
    price: String,
    at: Timestamp,
    stock: BTreeMap<String, f64>,
    parts: Vec<Order>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Size {
    Small,
    Large,
}

fn order() -> Order {
    let at = Timestamp::from_millis(1_709_214_330_123);
    let part =
        Order { id: -1, note: None, size: Size::Small, price: "-0.05".into(), at, stock: [].into(), parts: vec![] };
    let (price, stock) = ("123456789012345678.91".into(), [("a".into(), 1.5), ("b".into(), -2.0)].into());
    Order {
        id: 9_007_199_254_740_993,
        note: Some("lämp".into()),
        size: Size::Large,
        price,
        at,
        stock,
        parts: vec![part],
    }
}

fn encode(avro: &Avro, record: &impl Serialize) -> Result<Vec<u8>, Cause> {
    let mut out = Vec::new();
    avro.encode(record, &mut out).map(|()| out)
}

#[test]
fn it_reads_and_writes_what_another_implementation_does() {
    let avro = Avro::bare(SCHEMA).unwrap();
    assert_eq!(Decoder::<Order>::decode(&avro, ORDER).unwrap(), order());
    assert_eq!(encode(&avro, &order()).unwrap(), ORDER);
    let json: Value = avro.decode(ORDER).unwrap();
    assert_eq!((&json["at"], &json["channel"]), (&json!("2024-02-29T13:45:30.123Z"), &json!("web")));
    assert_eq!(encode(&avro, &json).unwrap(), ORDER);
}

#[test]
fn a_union_takes_the_branch_that_loses_nothing() {
    let avro = Avro::bare(r#"["null", "float", "double"]"#).unwrap();
    for number in [0.5, 1.234_567_890_123_45] {
        assert_eq!(Decoder::<f64>::decode(&avro, &encode(&avro, &number).unwrap()).unwrap(), number);
    }
}

#[test]
fn a_type_may_have_other_fields_than_the_schema() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Newer {
        id: Option<u64>,
        price: f64,
        coupon: Option<String>,
    }
    let newer: Newer = Avro::bare(SCHEMA).unwrap().decode(ORDER).unwrap();
    assert_eq!(newer, Newer { id: Some(9_007_199_254_740_993), price: 1.2345678901234568e17, coupon: None });
}

#[test]
fn a_message_that_is_cut_short_or_too_long_or_unfit_is_bad() {
    let avro = Avro::bare(SCHEMA).unwrap();
    let cause = |bytes: &[u8]| Decoder::<Order>::decode(&avro, bytes).unwrap_err().to_string();
    assert!((0..ORDER.len()).all(|end| cause(&ORDER[..end]).contains("does not fit its schema")));
    assert!(cause(&[ORDER, b"x"].concat()).contains("1 bytes are left over"));
    let narrow = Decoder::<BTreeMap<String, i32>>::decode(&avro, ORDER).unwrap_err().to_string();
    assert!(narrow.starts_with("field `id`") && narrow.contains("9007199254740993"), "{narrow}");
}

#[test]
fn a_record_that_the_schema_cannot_hold_is_bad() {
    let avro = Avro::bare(SCHEMA).unwrap();
    for (field, value, cause) in [
        ("id", json!(u64::MAX), "field `id`: invalid value"),
        ("id", json!(null), "field `id`: the schema does not allow null"),
        ("size", json!("Huge"), "field `size`: it is not one of"),
        ("price", json!("0.001"), "field `price`: it is not a decimal"),
        ("price", json!("1e999999999"), "field `price`: it is not a decimal"),
        ("at", json!("noon"), "field `at`: it is not a valid time"),
        ("colour", json!("red"), "the schema has no field `colour`"),
    ] {
        let mut record = json!(order());
        record[field] = value;
        let error = encode(&avro, &record).unwrap_err().to_string();
        assert!(error.starts_with(cause), "{error}");
    }
}
