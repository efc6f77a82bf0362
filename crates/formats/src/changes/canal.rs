use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use sluiceway_connector::Cause;

use super::Op;
use crate::Datum;

/// A message of Canal: some changes to one table.
///
/// Canal sends every value as text, and a field of `T` that is a number or a boolean gets it parsed.
///
/// ```
/// use sluiceway_formats::changes::{Canal, Op};
///
/// let message: Canal<(u32,)> = serde_json::from_str(r#"{"data":[{"id":"7"}],"type":"DELETE"}"#)?;
/// assert_eq!(Vec::from_iter(message), [(Op::Delete, (7,))]);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "CanalMessage<Value>", bound(deserialize = "T: DeserializeOwned"))]
pub struct Canal<T> {
    /// Where the table is, if the message says.
    pub database: Option<String>,
    /// Its name, likewise.
    pub table: Option<String>,
    /// In order. A change of the table's definition has none.
    pub changes: Vec<(Op, T)>,
}

/// A row, by the names of its columns.
type Cells<V> = BTreeMap<String, V>;

/// A message of Canal whose values are each a `V`, for a topic with tables of several types.
#[derive(Clone, Debug, Deserialize)]
pub struct CanalMessage<V> {
    /// Where the table is, if the message says.
    pub database: Option<String>,
    /// Its name, likewise.
    pub table: Option<String>,
    data: Option<Vec<Cells<V>>>,
    /// For each row, only the columns that have changed.
    old: Option<Vec<Cells<V>>>,
    #[serde(rename = "type")]
    kind: String,
    #[serde(default, rename = "isDdl")]
    is_ddl: bool,
}

impl<V: Clone> CanalMessage<V> {
    /// Its changes, each with the whole row.
    pub fn changes(self) -> Result<Vec<(Op, Cells<V>)>, Cause> {
        let op = match &*self.kind {
            "INSERT" => Op::Insert,
            "UPDATE" => Op::UpdateAfter,
            "DELETE" => Op::Delete,
            kind if kind == "CREATE" || self.is_ddl && kind != "TRUNCATE" => return Ok(Vec::new()),
            kind => return Err(format!("the type `{kind}` is not supported").into()),
        };
        let (mut changes, mut old) = (Vec::new(), self.old.into_iter().flatten());
        for row in self.data.into_iter().flatten() {
            if op == Op::UpdateAfter {
                let mut before = row.clone();
                before.extend(old.next().ok_or("an update has no `old` values")?);
                changes.push((Op::UpdateBefore, before));
            }
            changes.push((op, row));
        }
        Ok(changes)
    }
}

impl<T: DeserializeOwned> TryFrom<CanalMessage<Value>> for Canal<T> {
    type Error = Cause;

    fn try_from(mut message: CanalMessage<Value>) -> Result<Self, Cause> {
        let (database, table) = (message.database.take(), message.table.take());
        let changes = message.changes()?.into_iter().map(|(op, cells)| {
            Ok((op, Datum::decode(|| Datum::record(cells.iter().map(|(name, value)| (&**name, value.into()))))?))
        });
        Ok(Self { database, table, changes: changes.collect::<Result<_, Cause>>()? })
    }
}

impl<T: Serialize> Serialize for Canal<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rows = |adds| Vec::from_iter(self.changes.iter().filter(|(op, _)| op.adds() == adds).map(|(_, row)| row));
        let (kind, data, old) = match (rows(false), rows(true)) {
            (removed, added) if removed.is_empty() => ("INSERT", added, None),
            (removed, added) if added.is_empty() => ("DELETE", removed, None),
            (removed, added) if removed.len() == added.len() => ("UPDATE", added, Some(removed)),
            _ => return Err(serde::ser::Error::custom("one message holds only inserts, updates or deletes")),
        };
        let mut message = serializer.serialize_map(None)?;
        message.serialize_entry("data", &data)?;
        old.iter().try_for_each(|old| message.serialize_entry("old", old))?;
        self.database.iter().try_for_each(|name| message.serialize_entry("database", name))?;
        self.table.iter().try_for_each(|name| message.serialize_entry("table", name))?;
        message.serialize_entry("type", kind)?;
        message.end()
    }
}

/// As in Flink, each half of an update is a message of its own.
impl<T> From<(Op, T)> for Canal<T> {
    fn from(change: (Op, T)) -> Self {
        Self { database: None, table: None, changes: vec![change] }
    }
}

impl<T> IntoIterator for Canal<T> {
    type Item = (Op, T);
    type IntoIter = std::vec::IntoIter<(Op, T)>;

    fn into_iter(self) -> Self::IntoIter {
        self.changes.into_iter()
    }
}
