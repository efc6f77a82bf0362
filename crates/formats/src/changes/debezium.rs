use std::iter::Flatten;

use serde::ser::{Error, SerializeStruct};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Op;

/// A message of Debezium, with or without its schema: a row before a change and after it.
///
/// ```
/// use sluiceway_formats::changes::{Debezium, Op};
///
/// let message: Debezium<(u32,)> = serde_json::from_str(r#"{"before":[1],"after":[2],"op":"u"}"#)?;
/// assert_eq!(Vec::from_iter(message), [(Op::UpdateBefore, (1,)), (Op::UpdateAfter, (2,))]);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Option<Event<T>>")]
pub struct Debezium<T> {
    /// An insert has none.
    pub before: Option<T>,
    /// A delete has none.
    pub after: Option<T>,
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct Event<T> {
    before: Option<T>,
    after: Option<T>,
    op: Option<String>,
    /// Beside a schema, the event is in here. That of a tombstone is null.
    #[serde(default, deserialize_with = "present")]
    payload: Option<Option<Box<Self>>>,
}

fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl<T> TryFrom<Option<Event<T>>> for Debezium<T> {
    type Error = String;

    fn try_from(event: Option<Event<T>>) -> Result<Self, String> {
        let Some(Event { before, after, op, payload }) = event else { return Ok(Self { before: None, after: None }) };
        let missing = "the row before or after the change is missing; PostgreSQL sends both with REPLICA IDENTITY FULL";
        let required = |row: Option<T>| row.map(Some).ok_or(missing);
        match (op.as_deref(), payload) {
            (Some("c" | "r"), _) => Ok(Self { before: None, after: required(after)? }),
            (Some("u"), _) => Ok(Self { before: required(before)?, after: required(after)? }),
            (Some("d"), _) => Ok(Self { before: required(before)?, after: None }),
            (Some(op), _) => Err(format!("the op `{op}` is not supported")),
            (None, Some(payload)) => payload.map(|event| *event).try_into(),
            (None, None) => Err("it has no `op`, so it is not from Debezium".to_owned()),
        }
    }
}

impl<T: Serialize> Serialize for Debezium<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let op = match (&self.before, &self.after) {
            (None, None) => return Err(S::Error::custom("a change needs a row")),
            (None, Some(_)) => "c",
            (Some(_), Some(_)) => "u",
            (Some(_), None) => "d",
        };
        let mut event = serializer.serialize_struct("Debezium", 3)?;
        event.serialize_field("before", &self.before)?;
        event.serialize_field("after", &self.after)?;
        event.serialize_field("op", op)?;
        event.end()
    }
}

/// As in Flink, each half of an update is a message of its own.
impl<T> From<(Op, T)> for Debezium<T> {
    fn from((op, row): (Op, T)) -> Self {
        if op.adds() { Self { before: None, after: Some(row) } } else { Self { before: Some(row), after: None } }
    }
}

impl<T> IntoIterator for Debezium<T> {
    type Item = (Op, T);
    type IntoIter = Flatten<std::array::IntoIter<Option<(Op, T)>, 2>>;

    fn into_iter(self) -> Self::IntoIter {
        let is_update = self.before.is_some() && self.after.is_some();
        let (removal, addition) =
            if is_update { (Op::UpdateBefore, Op::UpdateAfter) } else { (Op::Delete, Op::Insert) };
        [self.before.map(|row| (removal, row)), self.after.map(|row| (addition, row))].into_iter().flatten()
    }
}
