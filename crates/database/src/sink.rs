use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use sluiceway_connector::{
    Cause, Destination, Encoder, Error, Publisher, Result, ServiceUri, SinkContext, Support, Writer,
};

use crate::Database;
use crate::dialect::TableName;
use crate::encode::{self, Fault, RowEncoder};
use crate::load::{CountingLoader, Loader};
use crate::row::Action;

/// Writes records to a table, exactly once if the job takes checkpoints.
///
/// Each field of a struct or map goes to the column of its name, whatever the letter case and underscores. A value
/// that its column cannot hold exactly makes a bad record. A missing table or column ends the job at the first record.
///
/// ```
/// # use sluiceway_database::{Database, TableSink};
/// #[derive(serde::Serialize)]
/// struct Stock {
///     item_id: u64,
///     count: u32,
/// }
///
/// # #[cfg(feature = "postgres")] {
/// let shop = Database::postgres("localhost", "shop").login("jobs", "secret");
/// let sink = TableSink::new(shop, "stock").key(["item_id"]).delete_when(|stock: &Stock| stock.count == 0);
/// # }
/// ```
pub struct TableSink<T> {
    target: Target,
    deletes: Option<Predicate<T>>,
}

type Predicate<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;

/// All of the sink that does not depend on the records' type.
struct Target {
    database: Database,
    table: TableName,
    key: Vec<String>,
    marker: Option<String>,
    /// Set by `prepare`, to `None` if the table is missing.
    encoder: OnceLock<Option<Arc<RowEncoder>>>,
}

impl<T> TableSink<T> {
    /// Appends to `table`, which may be written `schema.table`.
    pub fn new(database: Database, table: &str) -> Self {
        let target = Target { database, table: table.into(), key: Vec::new(), marker: None, encoder: OnceLock::new() };
        Self { target, deletes: None }
    }

    /// Reads what [`Database::from_uri`] does, with the options `table`, `key` (names with commas between) and
    /// `delete` (see [`delete_field`](Self::delete_field)).
    pub fn from_uri(uri: ServiceUri) -> Result<Self> {
        Ok(Self { target: Target::from_uri(uri)?, deletes: None })
    }

    /// Upserts: a record updates the row that has its values in these columns, which need a unique index.
    #[must_use]
    pub fn key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.target.key = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Makes the records that `deletes` picks delete the row with their [`key`](Self::key).
    #[must_use]
    pub fn delete_when(self, deletes: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self { deletes: Some(Box::new(deletes)), ..self }
    }

    /// Makes the records whose `field` is true delete the row with their [`key`](Self::key). It needs no column.
    #[must_use]
    pub fn delete_field(mut self, field: impl Into<String>) -> Self {
        self.target.marker = Some(field.into());
        self
    }
}

impl<T: Serialize> TableSink<T> {
    fn encode_row(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Fault> {
        let Target { database, table, key, marker, .. } = &self.target;
        // Only a record can tell the fields, which is why a missing table is not an error sooner.
        let Some(encoder) = self.target.encoder().map_err(Fault::Fatal)? else {
            let create = encode::create_table(record, database.dialect, table, key)?;
            return Err(Fault::Fatal(Error::lasting(format_args!("it does not exist; create it with: {create}"))));
        };
        let deletes = self.deletes.as_ref().is_some_and(|deletes| deletes(record))
            || marker.as_ref().map_or(Ok(false), |marker| encode::is_marked(record, marker))?;
        encoder.encode(record, if deletes { Action::Delete } else { Action::Put }, out)
    }
}

impl<T: Serialize + 'static> Encoder<T> for TableSink<T> {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.encode_row(record, out).map_err(|fault| match fault {
            Fault::Fatal(error) => Cause::from(error.at(&self.target)),
            unfit => Cause::from(unfit),
        })
    }

    fn header(&self, _record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.target.encoder()?.iter().for_each(|encoder| encoder.header(out));
        Ok(())
    }
}

impl<T: 'static> Destination for TableSink<T> {
    fn name(&self) -> String {
        self.target.to_string()
    }

    fn identity(&self) -> String {
        let Target { database, table, .. } = &self.target;
        format!("{} database {}, table {table}", database.dialect.scheme(), database.name)
    }

    fn prepare(&self, _cx: &SinkContext) -> Result<Support> {
        self.target.prepare(self.deletes.is_some()).map_err(|error| error.at(&self.target))?;
        Ok(Support::ExactlyOnce)
    }

    fn writer(&self, _cx: &SinkContext) -> Result<Box<dyn Writer>> {
        Ok(Box::new(self.target.open()?))
    }

    fn publisher(&self, cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(CountingLoader::open(self.target.open()?, cx)?))
    }
}

impl<T> fmt::Debug for TableSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TableSink({})", self.target)
    }
}

impl Target {
    fn from_uri(mut uri: ServiceUri) -> Result<Self> {
        let table: String =
            uri.take("table")?.ok_or_else(|| Error::lasting("name the table with ?table=NAME").at(&uri))?;
        let key = uri.take::<String>("key")?;
        Ok(Self {
            table: table.as_str().into(),
            key: key.iter().flat_map(|key| key.split(',')).map(|name| name.trim().to_owned()).collect(),
            marker: uri.take("delete")?,
            database: Database::from_uri(uri)?,
            encoder: OnceLock::new(),
        })
    }

    fn prepare(&self, deletes: bool) -> Result<()> {
        if self.table.name.is_empty() || self.table.to_string().contains('\0') {
            return Err(Error::lasting("that is not a table's name"));
        }
        if self.key.is_empty() && (deletes || self.marker.is_some()) {
            return Err(Error::lasting("deleting needs a key; name its columns with ?key=A,B"));
        }
        let encoder = match self.database.connect()?.describe(&self.table)? {
            Some(table) => Some(Arc::new(RowEncoder::new(table.with_key(&self.key)?, self.marker.clone())?)),
            None => {
                tracing::warn!("{self} does not exist; the first record will stop the job and show how to create it");
                None
            }
        };
        self.encoder.get_or_init(|| encoder);
        Ok(())
    }

    fn encoder(&self) -> Result<&Option<Arc<RowEncoder>>> {
        self.encoder.get().ok_or_else(|| Error::lasting("the sink is used before it is prepared"))
    }

    fn open(&self) -> Result<Loader> {
        Loader::open(self.to_string(), self.database.clone(), self.encoder()?.clone())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table {} of {}", self.table, self.database)
    }
}
