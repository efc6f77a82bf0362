//! Reading single rows by key, for enriching a stream.

mod pool;
mod select;

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use lru::LruCache;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_connector::{Error, ErrorKind, Result, ServiceUri};
use tokio::sync::OnceCell;

use self::pool::Pool;
use self::select::Select;
use crate::Database;
use crate::dialect::TableName;

/// The outcome of one query, which everyone who asks for that key meanwhile shares.
type Answer<V> = Arc<OnceCell<Option<V>>>;
/// The text of each of a key's columns.
type KeyText = Vec<String>;

/// Finds a table's rows by a unique key, as any serde type whose fields are named like its columns.
///
/// It is made for `Stream::map_async`, and works on any async runtime. It keeps up to eight connections.
pub struct Lookup<V> {
    place: String,
    select: Select,
    pool: Pool,
    cache: Option<Cache<V>>,
}

struct Cache<V> {
    /// Each with when it was asked for.
    answers: Mutex<LruCache<KeyText, (Instant, Answer<V>)>>,
    ttl: Duration,
}

impl<V: DeserializeOwned + Clone> Lookup<V> {
    /// Connects, and checks that the table has a unique index on these columns, each an integer, text or UUID.
    pub fn open(database: Database, table: &str, key: &[&str]) -> Result<Self> {
        let place = format!("table {table} of {database}");
        let (name, key) = (TableName::from(table), Vec::from_iter(key.iter().map(|&column| column.to_owned())));
        // The caller may be on an async runtime, where a session cannot be used.
        let select = std::thread::scope(|threads| threads.spawn(|| Select::prepare(&database, &name, &key)).join());
        let select =
            select.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(|error| error.at(&place))?;
        Ok(Self { pool: Pool::start(&database, &select.sql)?, place, select, cache: None })
    }

    /// The same from a [`Database`]'s URI with `?table=NAME&key=A,B`.
    pub fn from_uri(mut uri: ServiceUri) -> Result<Self> {
        let (Some(table), Some(key)) = (uri.take::<String>("table")?, uri.take::<String>("key")?) else {
            return Err(Error::lasting("name the table and its key with ?table=NAME&key=A,B").at(uri));
        };
        Self::open(Database::from_uri(uri)?, &table, &Vec::from_iter(key.split(',').map(str::trim)))
    }

    /// Remembers the answers for so many keys, absent ones too, each for this long. Otherwise every call is a query.
    #[must_use]
    pub fn cache(self, keys: usize, ttl: Duration) -> Self {
        let cache = NonZeroUsize::new(keys).map(|keys| Cache { answers: Mutex::new(LruCache::sparse(keys)), ttl });
        Self { cache, ..self }
    }

    /// The row with this key, which is a tuple if it has several columns. A key with a `None` has no row.
    ///
    /// The error is passing while the server is away, and that of a bad record if the key or row does not fit its type.
    pub async fn get(&self, key: &(impl Serialize + ?Sized)) -> Result<Option<V>> {
        let found = async {
            let Some(key) = self.select.parameters(key)? else { return Ok(None) };
            match &self.cache {
                Some(cache) => cache.answer(&key).get_or_try_init(|| self.query(key)).await.cloned(),
                None => self.query(key).await,
            }
        };
        found.await.map_err(|error: Error| error.at(&self.place))
    }

    async fn query(&self, key: Vec<String>) -> Result<Option<V>> {
        let row = self.pool.ask(key).await?.as_deref().map(serde_json::from_str).transpose();
        row.map_err(|cause| bad(format_args!("the row does not fit its type: {cause}")))
    }
}

impl<V> Cache<V> {
    fn answer(&self, key: &[String]) -> Answer<V> {
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, answer)) = answers.get(key).filter(|(asked, _)| asked.elapsed() < self.ttl) {
            return Arc::clone(answer);
        }
        let answer = Answer::default();
        answers.put(key.to_vec(), (Instant::now(), Arc::clone(&answer)));
        answer
    }
}

fn bad(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::BadRecord, cause)
}
