//! A running value for each key.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::{Context, Data, Key, KeyedStream, Process, Stream};

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Combines each record with the key's result so far, and emits every new result.
    pub fn reduce(self, combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Stream<T>
    where
        T: Clone,
    {
        self.process(Reduce(combine)).name("reduce")
    }

    /// Turns each record into another, given the key's state to read and change: a [`Process`] with no timers.
    pub fn map_with_state<S, U>(self, map: impl Fn(T, &mut S) -> U + Send + Sync + 'static) -> Stream<U>
    where
        S: Data + Default,
        U: Send + 'static,
    {
        self.process(MapWithState(map, PhantomData)).name("map_with_state")
    }
}

pub(super) struct Reduce<F>(pub(super) F);

/// Not an `Option`, whose stored form cannot tell `Some(None)` from `None`.
#[derive(Default, Serialize, Deserialize)]
pub(super) enum SoFar<T> {
    #[default]
    Nothing,
    Reduced(T),
}

impl<K, T: Data + Clone, F: Fn(T, T) -> T + Send + Sync + 'static> Process<K, T> for Reduce<F> {
    type State = SoFar<T>;
    type Out = T;

    fn record(&self, record: T, so_far: &mut SoFar<T>, cx: &mut Context<'_, K, T>) {
        let result = match std::mem::take(so_far) {
            SoFar::Nothing => record,
            SoFar::Reduced(earlier) => (self.0)(earlier, record),
        };
        cx.emit(result.clone());
        *so_far = SoFar::Reduced(result);
    }
}

pub(super) struct MapWithState<F, S>(pub(super) F, pub(super) PhantomData<fn(&mut S)>);

impl<K, T, S, U, F> Process<K, T> for MapWithState<F, S>
where
    S: Data + Default,
    U: Send + 'static,
    F: Fn(T, &mut S) -> U + Send + Sync + 'static,
{
    type State = S;
    type Out = U;

    fn record(&self, record: T, state: &mut S, cx: &mut Context<'_, K, U>) {
        cx.emit((self.0)(record, state));
    }
}
