//! What SQL's stateful operators do with each row. The engine shuffles, keeps and checkpoints their state.

mod accumulator;
mod bag;
pub(crate) mod changes;
pub(crate) mod group;
pub(crate) mod join;
pub(crate) mod over;
pub(crate) mod rank;
pub(crate) mod table;
pub(crate) mod window;

use serde::{Deserialize, Serialize};
use sluiceway::{KeyedStream, Stream};

pub(crate) use self::accumulator::Calls;
pub(crate) use self::bag::Bag;
use crate::value::{Change, Row};

/// A change on its way to the worker that has its key.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Keyed(pub(crate) Row, pub(crate) Change);

/// A record that starts with its key.
pub(crate) trait HasKey: Send + 'static {
    fn key(&self) -> &Row;
}

impl HasKey for Keyed {
    #[inline]
    fn key(&self) -> &Row {
        &self.0
    }
}

pub(crate) trait ByKey<T> {
    fn by_key(self) -> KeyedStream<Row, T>;
}

impl<T: HasKey> ByKey<T> for Stream<T> {
    fn by_key(self) -> KeyedStream<Row, T> {
        self.key_by_ref(T::key).showing_keys(|key| format!("({key})"))
    }
}
