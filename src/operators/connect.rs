//! Two streams of different types, handled by one function with one state.

use sluiceway_connector::{Cause, Timestamp};

use crate::{Context, Data, Either, Key, KeyedStream, Process, Stream};

/// Two streams side by side. See [`Stream::connect`].
#[must_use = "a stream does nothing until it is written"]
pub struct Connected<L, R>(Stream<Either<L, R>>);

/// Two streams with keys of one type. See [`Connected::key_by`].
#[must_use = "a stream does nothing until it is written"]
pub struct KeyedConnected<K: Clone, L, R>(pub(crate) KeyedStream<K, Either<L, R>>);

/// A [`Process`] with two inputs.
pub trait CoProcess<K, L, R>: 'static {
    /// What is kept for each key. See [`Process::State`].
    type State: Data + Default;
    /// What it emits.
    type Out: Send + 'static;

    /// Takes a record of the first stream.
    fn left(&self, record: L, state: &mut Self::State, cx: &mut Context<'_, K, Self::Out>);

    /// Takes a record of the second stream.
    fn right(&self, record: R, state: &mut Self::State, cx: &mut Context<'_, K, Self::Out>);

    /// See [`Process::timer`].
    fn timer(&self, _at: Timestamp, _state: &mut Self::State, _cx: &mut Context<'_, K, Self::Out>) {}

    /// See [`Process::wall_timer`].
    fn wall_timer(&self, at: Timestamp, state: &mut Self::State, cx: &mut Context<'_, K, Self::Out>) {
        self.timer(at, state, cx);
    }
}

impl<L: Send + 'static> Stream<L> {
    /// Brings in a stream of another type. If only one of the two has a time, the other does not hold it back.
    pub fn connect<R: Send + 'static>(self, right: Stream<R>) -> Connected<L, R> {
        Connected(self.map(Either::Left).merge(right.map(Either::Right), "connect"))
    }
}

impl<L: Send + 'static, R: Send + 'static> Connected<L, R> {
    /// Turns the records of both streams into one type.
    pub fn map<U: Send + 'static>(
        self,
        left: impl Fn(L) -> U + Send + Sync + 'static,
        right: impl Fn(R) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.0.map(move |record| match record {
            Either::Left(record) => left(record),
            Either::Right(record) => right(record),
        })
    }

    /// Takes both streams' records in the order of their times. See [`Stream::in_time_order`].
    pub fn in_time_order(self) -> Self
    where
        L: Data,
        R: Data,
    {
        Self(self.0.in_time_order())
    }

    /// Names the last step. See [`Stream::name`].
    pub fn name(self, name: impl Into<String>) -> Self {
        Self(self.0.name(name))
    }

    /// Gives the records of both streams keys. See [`Stream::key_by`].
    pub fn key_by<K: Key>(
        self,
        left: impl Fn(&L) -> K + Send + Sync + 'static,
        right: impl Fn(&R) -> K + Send + Sync + 'static,
    ) -> KeyedConnected<K, L, R> {
        KeyedConnected(self.0.key_by(move |record| match record {
            Either::Left(record) => left(record),
            Either::Right(record) => right(record),
        }))
    }

    /// [`key_by`](Self::key_by) for keys that are part of the records.
    pub fn key_by_ref<K: Key>(
        self,
        left: impl Fn(&L) -> &K + Send + Sync + 'static,
        right: impl Fn(&R) -> &K + Send + Sync + 'static,
    ) -> KeyedConnected<K, L, R> {
        KeyedConnected(self.0.key_by_ref(move |record| match record {
            Either::Left(record) => left(record),
            Either::Right(record) => right(record),
        }))
    }
}

impl<K: Key, L: Data, R: Data> KeyedConnected<K, L, R> {
    /// Runs a function with state and timers for each key, over both streams.
    pub fn process<P: CoProcess<K, L, R> + Send + Sync>(self, function: P) -> Stream<P::Out> {
        self.0.process(BothSides(function))
    }

    /// See [`KeyedStream::process_with`].
    pub fn process_with<P: CoProcess<K, L, R>>(
        self,
        make: impl Fn() -> Result<P, Cause> + Send + Sync + 'static,
    ) -> Stream<P::Out> {
        self.0.process_with(move || make().map(BothSides))
    }
}

/// A [`CoProcess`] as a [`Process`].
pub struct BothSides<P>(pub(crate) P);

impl<K, L, R, P: CoProcess<K, L, R>> Process<K, Either<L, R>> for BothSides<P> {
    type State = P::State;
    type Out = P::Out;

    #[inline]
    fn record(&self, record: Either<L, R>, state: &mut P::State, cx: &mut Context<'_, K, P::Out>) {
        match record {
            Either::Left(record) => self.0.left(record, state, cx),
            Either::Right(record) => self.0.right(record, state, cx),
        }
    }

    #[inline]
    fn timer(&self, at: Timestamp, state: &mut P::State, cx: &mut Context<'_, K, P::Out>) {
        self.0.timer(at, state, cx);
    }

    fn wall_timer(&self, at: Timestamp, state: &mut P::State, cx: &mut Context<'_, K, P::Out>) {
        self.0.wall_timer(at, state, cx);
    }
}
