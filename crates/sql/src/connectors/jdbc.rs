//! `jdbc`: writing to MySQL and PostgreSQL, and looking rows up in them.

use std::sync::Arc;
use std::time::Duration;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Map;
use sluiceway::connector::{Cause, ServiceUri};
use sluiceway::database::{Database, Lookup, TableSink};
use sluiceway::{Calls, Stream, Written};

use super::{Changes, Connector, Options, physical_columns};
use crate::catalog::Table;
use crate::error::fail;
use crate::formats::json::{self, Json, Style};
use crate::formats::{Codec, Columns};
use crate::operators::Keyed;
use crate::types::Type;
use crate::value::{Change, Row, Value};
use crate::{Error, Result};

/// Parameters of a URL that only steer Java's drivers. Times are stored as they are, and text is always UTF-8.
const JAVA_ONLY: &str = "serverTimezone useUnicode characterEncoding rewriteBatchedStatements reWriteBatchedInserts \
                         allowPublicKeyRetrieval autoReconnect stringtype";
/// How many rows may wait for their lookups, on each worker.
const CONCURRENCY: usize = 100;

pub(super) struct Jdbc {
    database: Database,
    table: String,
    columns: Columns,
    key: Vec<String>,
    /// How many answers are kept, and for how long.
    cache: (usize, Duration),
    retries: u32,
}

impl Jdbc {
    pub(super) fn new(table: &Table, options: &Options) -> Result<Self> {
        options.accept(&["driver", "connection.max-retry-timeout", "lookup.cache"]);
        options.accept(&["sink.buffer-flush.max-rows", "sink.buffer-flush.interval", "sink.max-retries"]);
        let rows = options.number("lookup.partial-cache.max-rows")?.or(options.number("lookup.cache.max-rows")?);
        let ttl =
            options.duration("lookup.partial-cache.expire-after-write")?.or(options.duration("lookup.cache.ttl")?);
        Ok(Self {
            database: database(options).map_err(|error| options.fault("url", error))?,
            table: options.require("table-name")?.to_owned(),
            columns: physical_columns(table),
            key: table.primary_key.iter().map(|&nth| table.columns[nth].field.name().to_owned()).collect(),
            cache: (rows.or(ttl.map(|_| 100_000)).unwrap_or(0), ttl.unwrap_or(Duration::MAX)),
            retries: options.number("lookup.max-retries")?.unwrap_or(3),
        })
    }
}

fn database(options: &Options) -> Result<Database> {
    let Some(url) = options.require("url")?.strip_prefix("jdbc:") else {
        fail!("'url' must start with jdbc:mysql:// or jdbc:postgresql://")
    };
    let mut uri: ServiceUri = url.parse()?;
    uri.take_all(|name| JAVA_ONLY.split_whitespace().any(|known| known == name));
    let tls = uri.take("useSSL")?.or(uri.take("ssl")?);
    uri.user = options.get("username").map(str::to_owned).or(uri.take("user")?).or(uri.user);
    uri.password = options.get("password").map(str::to_owned).or(uri.take("password")?).or(uri.password);
    Ok(tls.into_iter().fold(Database::from_uri(uri)?, Database::tls))
}

impl Connector for Jdbc {
    fn takes(&self) -> Changes {
        if self.key.is_empty() { Changes::Inserts } else { Changes::Upserts }
    }

    fn read(&self, _: &sluiceway::Job, _: Vec<bool>) -> Result<Stream<Change>> {
        fail!("a jdbc table cannot be scanned; join it FOR SYSTEM_TIME AS OF a processing time")
    }

    fn write(&self, changes: Stream<Change>) -> Result<Written> {
        let mut sink = TableSink::new(self.database.clone(), &self.table);
        if !self.key.is_empty() {
            sink = sink.key(&self.key).delete_when(|Named(_, change): &Named| !change.0.adds());
        }
        let columns = self.columns.clone();
        // Each worker has its own, or all would contend for one count of references.
        let own = move || Ok(Arc::new(columns.clone()));
        Ok(changes.map_with(own, |columns, change| Named(Arc::clone(columns), change)).write_to(sink))
    }

    fn can_look_up(&self) -> bool {
        true
    }

    fn look_up(&self, rows: Stream<Keyed>, key: &[usize]) -> Result<Stream<Change>> {
        if let Some((name, _)) = self.columns.iter().find(|column| matches!(column.1, Type::Decimal(16.., _))) {
            return Err(Error::unsupported(format_args!("looking up `{name}`, a DECIMAL of more than 15 digits,")));
        }
        let names: Vec<_> = key.iter().map(|&column| &*self.columns[column].0).collect();
        let table = Lookup::open(self.database.clone(), &self.table, &names)?.cache(self.cache.0, self.cache.1);
        let finder = Arc::new(Finder { table, json: Json::new(self.columns.clone()) });
        let calls = Calls::ordered(CONCURRENCY).retries(self.retries);
        Ok(rows.map_async(calls, async move |Keyed(key, Change(op, row))| {
            Ok(Change(op, row.joined(&finder.find(key).await?)))
        }))
    }
}

struct Finder {
    table: Lookup<Map<String, serde_json::Value>>,
    json: Json,
}

impl Finder {
    /// The row's values, and whether there is one.
    async fn find(&self, key: Row) -> Result<Row, Cause> {
        let part = |value: Value<'_>| match value {
            Value::Null => serde_json::Value::Null,
            Value::Int(number) => number.into(),
            other => other.text().into(),
        };
        let columns = &self.json.columns;
        let Some(found) = self.table.get(&Vec::from_iter(key.values().map(part))).await? else {
            return Ok(Row::nulls(columns.len()).extended(|out| Value::Bool(false).write(out)));
        };
        let member = |(name, _): &(String, _)| {
            let value =
                found.get(name).or_else(|| found.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|it| it.1));
            value.map(|value| (name.clone(), value.clone())).ok_or_else(|| format!("the table has no column `{name}`"))
        };
        let json = serde_json::to_vec(&columns.iter().map(member).collect::<Result<Map<_, _>, _>>()?)?;
        Row::try_build(|out| self.json.decode(&json, &[], out).map(|_| Value::Bool(true).write(out)))
    }
}

/// A row as the map that the sink takes.
struct Named(Arc<Columns>, Change);

impl Serialize for Named {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        self.0
            .iter()
            .zip(self.1.1.values())
            .try_for_each(|((name, ty), value)| map.serialize_entry(name, &Cell(value, ty)))?;
        map.end()
    }
}

struct Cell<'a>(Value<'a>, &'a Type);

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self(Value::Null, _) => serializer.serialize_none(),
            Self(Value::Bool(truth), _) => serializer.serialize_bool(truth),
            Self(Value::Float(number), Type::Float) => serializer.serialize_f32(number as f32),
            Self(Value::Float(number), _) => serializer.serialize_f64(number),
            Self(value, Type::Integer(_)) => serializer.serialize_i64(value.int()),
            Self(value, Type::Text) => serializer.serialize_str(value.text()),
            Self(value, Type::Bytes) => serializer.serialize_bytes(value.bytes()),
            Self(value, Type::Array(element)) => serializer.collect_seq(value.parts().map(|part| Cell(part, element))),
            Self(value, ty) => {
                let mut text = Vec::new();
                if ty.is_nested() {
                    json::write(value, ty, Style::default(), &mut text);
                    let json: serde_json::Value = serde_json::from_slice(&text).map_err(serde::ser::Error::custom)?;
                    return json.serialize(serializer);
                }
                json::write_plain(value, ty, b'T', &mut text);
                serializer.serialize_str(Value::Bytes(&text).text())
            }
        }
    }
}
