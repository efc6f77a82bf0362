//! Steps that look at one record at a time. They run on the worker that has the batch, while it is in the cache.

use serde::Serialize;
use sluiceway_connector::{Cause, Timestamp};

use crate::Stream;
use crate::runtime::batch::Batch;
use crate::runtime::graph::Role;
use crate::runtime::round::Turn;
use crate::runtime::stamp::{Stamp, Stamped};

impl<T: Send + 'static> Stream<T> {
    /// Turns each record into another.
    pub fn map<U: Send + 'static>(self, map: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        self.batches("map", move |_, records| records.into_iter().map(|(stamp, record)| (stamp, map(record))).collect())
    }

    /// Keeps the records for which `keep` is true.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.batches("filter", move |turn, mut records| {
            let before = records.len();
            records.retain(|(_, record)| keep(record));
            turn.report().counts.filtered += (before - records.len()) as u64;
            records
        })
    }

    /// Turns each record into any number of others. An `Option` will do.
    pub fn flat_map<I>(self, expand: impl Fn(T) -> I + Send + Sync + 'static) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Send + 'static>,
    {
        self.batches("flat_map", move |turn, records| expand_each(turn, records, |_, record| Some(expand(record))))
    }

    /// [`map`](Self::map) with a function that can fail, which makes the record a bad one.
    ///
    /// The record is only lent, so that the rejects can have it whole.
    pub fn try_map<U, E>(self, map: impl Fn(&T) -> Result<U, E> + Send + Sync + 'static) -> Stream<U>
    where
        T: Serialize,
        U: Send + 'static,
        E: Into<Cause>,
    {
        self.try_expand("try_map", move |record| map(&record).map(Some).map_err(|cause| (record, cause.into())))
    }

    /// [`filter`](Self::filter) with a function that can fail, which makes the record a bad one.
    pub fn try_filter<E>(self, keep: impl Fn(&T) -> Result<bool, E> + Send + Sync + 'static) -> Self
    where
        T: Serialize,
        E: Into<Cause>,
    {
        self.try_expand("try_filter", move |record| match keep(&record) {
            Ok(keep) => Ok(keep.then_some(record)),
            Err(cause) => Err((record, cause.into())),
        })
    }

    /// [`flat_map`](Self::flat_map) with a function that can fail, which makes the record a bad one.
    pub fn try_flat_map<I, E>(self, expand: impl Fn(&T) -> Result<I, E> + Send + Sync + 'static) -> Stream<I::Item>
    where
        T: Serialize,
        I: IntoIterator<Item: Send + 'static>,
        E: Into<Cause>,
    {
        self.try_expand("try_flat_map", move |record| expand(&record).map_err(|cause| (record, cause.into())))
    }

    /// Pairs each record with its time, if it has one.
    pub fn with_time(self) -> Stream<(Option<Timestamp>, T)> {
        self.batches("with_time", |_, records| {
            records.into_iter().map(|(stamp, record)| (stamp, (stamp.event_time(), record))).collect()
        })
    }

    fn try_expand<I>(
        self,
        kind: &str,
        expand: impl Fn(T) -> Result<I, (T, Cause)> + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        T: Serialize,
        I: IntoIterator<Item: Send + 'static>,
    {
        self.batches(kind, move |turn, records| {
            expand_each(turn, records, |stamp, record| {
                expand(record)
                    .map_err(|(record, cause)| turn.reject(stamp, cause, serde_json::to_vec(&record).ok()))
                    .ok()
            })
        })
    }

    /// Adds a step that changes each batch's records, and keeps their stamps in order.
    pub(crate) fn batches<U: 'static>(
        self,
        kind: &str,
        change: impl Fn(&Turn, Vec<Stamped<T>>) -> Vec<Stamped<U>> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.then(Role::stateless(kind), async move |_, input, output| {
            loop {
                let Batch { header, records } = input.next().await;
                let records = change(&header.turn, records);
                output.send(header.with(records));
            }
        })
    }
}

/// Replaces each record by its results, and counts those that had none. `None` is a record that has been rejected.
fn expand_each<T, I: IntoIterator>(
    turn: &Turn,
    records: impl IntoIterator<Item = Stamped<T>>,
    mut expand: impl FnMut(&Stamp, T) -> Option<I>,
) -> Vec<Stamped<I::Item>> {
    let (mut out, mut barren) = (Vec::new(), 0);
    records.into_iter().for_each(|(stamp, record)| {
        let before = out.len();
        if let Some(results) = expand(&stamp, record) {
            results.into_iter().for_each(|result| out.push((stamp, result)));
            barren += u64::from(out.len() == before);
        }
    });
    turn.report().counts.filtered += barren;
    out
}
