use std::collections::BTreeMap;
use std::net::IpAddr;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluiceway_cluster::wire::{Reader, Result, Wire, Writer, decode, encode};

/// Every shape of serde's data model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    Numbers(u8, i16, u64, i64, u128, i128),
    Scalars { truth: bool, letter: char, text: String, nothing: () },
    Bytes(serde_bytes::ByteBuf),
    Maybe(Option<Option<Box<Shape>>>),
    List(Vec<Shape>),
    Map(BTreeMap<(i8, String), Shape>),
}

fn shapes() -> impl Strategy<Value = Shape> {
    let leaf = prop_oneof![
        Just(Shape::Unit),
        (any::<(u8, i16, u64, i64, u128, i128)>(), 0..64).prop_map(|((a, b, c, d, e, f), shift)| Shape::Numbers(
            a,
            b,
            c >> shift,
            d >> shift,
            e,
            f
        )),
        any::<(bool, char, String)>().prop_map(|(truth, letter, text)| Shape::Scalars {
            truth,
            letter,
            text,
            nothing: ()
        }),
        any::<Vec<u8>>().prop_map(|bytes| Shape::Bytes(bytes.into())),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            proptest::option::of(proptest::option::of(inner.clone().prop_map(Box::new))).prop_map(Shape::Maybe),
            vec(inner.clone(), 0..4).prop_map(Shape::List),
            btree_map(any::<(i8, String)>(), inner, 0..4).prop_map(Shape::Map),
        ]
    })
}

#[derive(Debug, PartialEq)]
struct Series(Vec<[i64; 3]>);

impl Wire for Series {
    fn put(&self, out: &mut Writer) -> Result<()> {
        out.number(self.0.len() as u64);
        self.0.iter().for_each(|&fields| out.changes(1, fields));
        Ok(())
    }

    fn take(from: &mut Reader<'_>) -> Result<Self> {
        (0..from.count()?).map(|_| from.changes(1)).collect::<Result<_>>().map(Self)
    }
}

fn through<T: Wire>(value: &T) -> T {
    decode(&encode(value).unwrap()).unwrap()
}

proptest! {
    #[test]
    fn every_shape_comes_back(shape in shapes()) {
        prop_assert_eq!(through(&shape), shape);
    }

    #[test]
    fn floats_come_back_bit_for_bit(bits in any::<(u32, u64)>()) {
        let (single, double) = through(&(f32::from_bits(bits.0), f64::from_bits(bits.1)));
        prop_assert_eq!((single.to_bits(), double.to_bits()), bits);
    }

    #[test]
    fn changes_come_back(rows in vec([any::<i64>().boxed(), (0..2_i64).boxed(), (-300..300_i64).boxed()], 0..20)) {
        let series = Series(rows);
        prop_assert_eq!(through(&series), series);
    }

    #[test]
    fn a_message_that_is_cut_short_is_an_error(shape in shapes(), cut in any::<prop::sample::Index>()) {
        let bytes = encode(&shape).unwrap();
        prop_assert!(decode::<Shape>(&bytes[..cut.index(bytes.len())]).is_err());
    }
}

#[test]
fn serde_attributes_survive() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Record {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        absent: Option<u8>,
        untagged: Vec<Untagged>,
        internal: Internal,
        adjacent: Vec<Adjacent>,
        null: Option<Value>,
        #[serde(flatten)]
        rest: BTreeMap<String, Value>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(i32),
        Pair { left: Option<Option<u8>>, right: Adjacent },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Internal {
        Login { address: IpAddr, result: std::result::Result<(), String> },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "t", content = "c")]
    enum Adjacent {
        Nothing,
        Some(u8, f32),
    }

    let record = Record {
        absent: None,
        untagged: vec![Untagged::Number(-4), Untagged::Pair { left: Some(None), right: Adjacent::Some(1, 0.1) }],
        internal: Internal::Login { address: [127, 0, 0, 1].into(), result: Ok(()) },
        adjacent: vec![Adjacent::Nothing, Adjacent::Some(2, -0.5)],
        null: Some(Value::Null),
        rest: [("extra".to_owned(), json!({"list": [1, -2, 2.5, u64::MAX, null, "text"]}))].into(),
    };
    assert_eq!(through(&record), record);
}

#[test]
fn a_name_is_spelt_once() {
    #[derive(Serialize, Deserialize)]
    struct Record {
        a_name_that_is_rather_long: bool,
    }
    let size = |count| encode(&Vec::from_iter((0..count).map(|_| Record { a_name_that_is_rather_long: true })));
    assert_eq!(size(101).unwrap().len() - size(1).unwrap().len(), 100 * 4);
}

#[test]
fn a_message_may_have_any_number_of_names() {
    struct Wide;
    impl Wire for Wide {
        fn put(&self, out: &mut Writer) -> Result<()> {
            use serde::ser::{SerializeStruct, Serializer};
            let names: Vec<&'static str> = (0..300).map(|nth| &*nth.to_string().leak()).collect();
            let mut fields = out.serialize_struct("Wide", 600)?;
            names.iter().chain(&names).try_for_each(|name| fields.serialize_field(name, name))?;
            fields.end()
        }

        fn take(from: &mut Reader<'_>) -> Result<Self> {
            let fields = BTreeMap::<String, String>::take(from)?;
            assert!(fields.len() == 300 && fields.iter().all(|(name, value)| name == value));
            Ok(Self)
        }
    }
    through(&Wide);
}
