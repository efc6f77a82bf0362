//! Keyed state that is forgotten after a while.
//!
//! Each call judges for itself whether its key's state has expired. A sweep frees only what every later call would
//! judge so too, and therefore never changes a result.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway_connector::{Cause, Timestamp};

use super::connect::BothSides;
use super::per_worker::Shared;
use super::process::Machine;
use super::reduce::{MapWithState, Reduce};
use crate::{CoProcess, Context, Data, Key, KeyedConnected, KeyedStream, Process, Stream};

/// A keyed stream whose next step forgets its state. See [`KeyedStream::ttl`].
#[must_use = "a stream does nothing until it is written"]
pub struct Expiring<S> {
    keyed: S,
    ttl: Duration,
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Makes the next step forget a key's state once the key has had no record for this long.
    ///
    /// A call happens at the time of its record or timer, or at the watermark if that is later, and finds the default
    /// state if that is `ttl` or more after the key's latest record. Timers still fire, and do not keep state alive.
    /// Memory and checkpoint space are freed as the watermark moves on.
    pub fn ttl(self, ttl: Duration) -> Expiring<Self> {
        Expiring { keyed: self, ttl }
    }
}

impl<K: Key, L: Data, R: Data> KeyedConnected<K, L, R> {
    /// See [`KeyedStream::ttl`].
    pub fn ttl(self, ttl: Duration) -> Expiring<Self> {
        Expiring { keyed: self, ttl }
    }
}

impl<K: Key, T: Data> Expiring<KeyedStream<K, T>> {
    /// See [`KeyedStream::process`].
    pub fn process<P: Process<K, T> + Send + Sync>(self, function: P) -> Stream<P::Out> {
        let function = Arc::new(function);
        self.process_with(move || Ok(Shared(Arc::clone(&function))))
    }

    /// See [`KeyedStream::process_with`].
    pub fn process_with<P: Process<K, T>>(
        self,
        make: impl Fn() -> Result<P, Cause> + Send + Sync + 'static,
    ) -> Stream<P::Out> {
        let Self { keyed, ttl } = self;
        keyed.stream.require_time("state with a time to live");
        if ttl < Duration::from_millis(1) {
            keyed.stream.refuse("a time to live must be at least 1 ms");
        }
        let mut swept = Timestamp::MIN;
        let sweep = move |machine: &mut Machine<K, T, Forgetful<P>>| {
            // So a key is looked at no more than three times after each of its records.
            if machine.watermark() > swept + ttl / 2 {
                swept = machine.watermark();
                machine.table().forget(|keyed| keyed.0.expire(swept, ttl));
            }
            machine.table().forget_spilled(|keyed| keyed.0.expire(swept, ttl))
        };
        keyed.add_process("expiring state", move || Ok(Forgetful { function: make()?, ttl }), sweep)
    }

    /// See [`KeyedStream::reduce`].
    pub fn reduce(self, combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Stream<T>
    where
        T: Clone,
    {
        self.process(Reduce(combine)).name("reduce")
    }

    /// See [`KeyedStream::map_with_state`].
    pub fn map_with_state<S, U>(self, map: impl Fn(T, &mut S) -> U + Send + Sync + 'static) -> Stream<U>
    where
        S: Data + Default,
        U: Send + 'static,
    {
        self.process(MapWithState(map, PhantomData)).name("map_with_state")
    }
}

impl<K: Key, L: Data, R: Data> Expiring<KeyedConnected<K, L, R>> {
    /// See [`KeyedConnected::process`].
    pub fn process<P: CoProcess<K, L, R> + Send + Sync>(self, function: P) -> Stream<P::Out> {
        self.keyed.0.ttl(self.ttl).process(BothSides(function))
    }

    /// See [`KeyedStream::process_with`].
    pub fn process_with<P: CoProcess<K, L, R>>(
        self,
        make: impl Fn() -> Result<P, Cause> + Send + Sync + 'static,
    ) -> Stream<P::Out> {
        self.keyed.0.ttl(self.ttl).process_with(move || make().map(BothSides))
    }
}

/// When the state was last renewed, and the state. With no time it does not age.
#[derive(Default, Serialize, Deserialize)]
struct Leased<S>(Option<Timestamp>, S);

impl<S: Default> Leased<S> {
    /// Says whether it has expired.
    #[inline]
    fn expire(&mut self, now: Timestamp, ttl: Duration) -> bool {
        let expired = self.0.is_some_and(|renewed| now >= renewed + ttl);
        if expired {
            *self = Self::default();
        }
        expired
    }
}

struct Forgetful<P> {
    function: P,
    ttl: Duration,
}

impl<P> Forgetful<P> {
    /// The state as this call should find it.
    #[inline]
    fn open<'s, K, Out, S: Default>(
        &self,
        leased: &'s mut Leased<S>,
        cx: &Context<'_, K, Out>,
        renews: bool,
    ) -> &'s mut S {
        let now = cx.watermark().max(cx.time().unwrap_or(Timestamp::MIN));
        leased.expire(now, self.ttl);
        if now > Timestamp::MIN && (renews || leased.0.is_none()) {
            leased.0 = leased.0.max(Some(now));
        }
        &mut leased.1
    }
}

impl<K, T, P: Process<K, T>> Process<K, T> for Forgetful<P> {
    type State = Leased<P::State>;
    type Out = P::Out;

    #[inline]
    fn record(&self, record: T, leased: &mut Self::State, cx: &mut Context<'_, K, P::Out>) {
        self.function.record(record, self.open(leased, cx, true), cx);
    }

    #[inline]
    fn timer(&self, at: Timestamp, leased: &mut Self::State, cx: &mut Context<'_, K, P::Out>) {
        self.function.timer(at, self.open(leased, cx, false), cx);
    }

    fn wall_timer(&self, at: Timestamp, leased: &mut Self::State, cx: &mut Context<'_, K, P::Out>) {
        self.function.wall_timer(at, self.open(leased, cx, false), cx);
    }
}
