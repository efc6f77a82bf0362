use serde::{Deserialize, Serialize};
use sluiceway_connector::{Cause, Decoder};
use sluiceway_formats::Json;
use sluiceway_formats::changes::{Canal, Debezium, Op};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Stock {
    id: u64,
    sold_out: bool,
}

const OLD: Stock = Stock { id: 9_007_199_254_740_993, sold_out: false };
const NEW: Stock = Stock { sold_out: true, ..OLD };

fn changes<M: serde::de::DeserializeOwned + IntoIterator>(json: &str) -> Result<Vec<M::Item>, Cause> {
    Decoder::<M>::decode(&Json, json.as_bytes()).map(Vec::from_iter)
}

#[test]
fn debezium_is_read_with_or_without_its_schema() {
    let update = serde_json::to_string(&Debezium { before: Some(OLD), after: Some(NEW) }).unwrap();
    for json in [update.clone(), format!(r#"{{"schema":{{"type":"struct"}},"payload":{update}}}"#)] {
        assert_eq!(changes::<Debezium<Stock>>(&json).unwrap(), [(Op::UpdateBefore, OLD), (Op::UpdateAfter, NEW)]);
    }
    for tombstone in ["null", r#"{"schema":null,"payload":null}"#] {
        assert_eq!(changes::<Debezium<Stock>>(tombstone).unwrap(), []);
    }
    for (json, cause) in [("{}", "not from Debezium"), (r#"{"op":"t"}"#, "`t` is not"), (r#"{"op":"d"}"#, "REPLICA")] {
        assert!(changes::<Debezium<Stock>>(json).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn canal_has_text_for_values_and_only_the_old_ones_that_changed() {
    let update = r#"{"data":[{"id":"9007199254740993","sold_out":"1"}],"old":[{"sold_out":"0"}],"type":"UPDATE"}"#;
    let expected = [(Op::UpdateBefore, OLD), (Op::UpdateAfter, NEW)];
    assert_eq!(changes::<Canal<Stock>>(update).unwrap(), expected);
    let again = serde_json::to_string(&serde_json::from_str::<Canal<Stock>>(update).unwrap()).unwrap();
    assert_eq!(changes::<Canal<Stock>>(&again).unwrap(), expected);
    assert_eq!(changes::<Canal<Stock>>(r#"{"data":null,"type":"ALTER","isDdl":true}"#).unwrap(), []);
    let unfit = changes::<Canal<Stock>>(r#"{"data":[{"id":"x"}],"type":"INSERT"}"#).unwrap_err().to_string();
    assert!(unfit.contains("field `id`"), "{unfit}");
}

#[test]
fn a_single_change_is_written_as_flink_does() {
    let change = (Op::UpdateBefore, 7);
    assert_eq!(serde_json::to_string(&Debezium::from(change)).unwrap(), r#"{"before":7,"after":null,"op":"d"}"#);
    assert_eq!(serde_json::to_string(&Canal::from(change)).unwrap(), r#"{"data":[7],"type":"DELETE"}"#);
}
