//! Windows over the whole stream. With no key to share the work by, it is shared by value or by place in the input.

use std::str::FromStr;
use std::sync::Arc;

use sluiceway_connector::{Error, Result};

use super::report::{Every, KeyCount, combine};
use super::{Shape, Window, Windowed, Windows, operator};
use crate::aggregate::{Aggregate, BloomDistinct, Combining, HllDistinct};
use crate::runtime::stamp::Stamp;
use crate::{Data, Key, Stream};

/// How many parts the work is cut into, which is the most workers that it can use.
const SHARDS: u64 = 64;
/// Of one shard's sketch. The errors of the shards are independent, so their sum is within 0.4% on average.
const HLL_PRECISION: u8 = 10;

/// A stream cut into windows. See [`Stream::window`].
#[must_use = "windows do nothing until they are aggregated"]
pub struct WholeWindows<T, W> {
    stream: Stream<T>,
    windows: W,
}

/// How [`WholeWindows::count_distinct`] counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counting {
    /// By keeping every value.
    #[default]
    Exact,
    /// With growing Bloom filters: never too high, and at most 0.1% too low. Each open window has its own.
    Bloom,
    /// With HyperLogLog: within 2%, in at most 64 KiB for each pane.
    Hll,
}

impl FromStr for Counting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "exact" => Ok(Self::Exact),
            "bloom" => Ok(Self::Bloom),
            "hll" => Ok(Self::Hll),
            _ => Err(Error::lasting("expected exact, bloom or hll")),
        }
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Cuts the whole stream into windows. See [`KeyedStream::window`](crate::KeyedStream::window).
    pub fn window<W>(self, windows: W) -> WholeWindows<T, W> {
        WholeWindows { stream: self, windows }
    }
}

impl<T: Send + 'static, W: Windows> WholeWindows<T, W> {
    /// Gives the late records to a stream of their own. See
    /// [`KeyedWindows::split_late`](super::KeyedWindows::split_late).
    pub fn split_late(self) -> (Self, Stream<T>)
    where
        W: Clone,
    {
        let shape = self.windows.clone();
        let is_late = move |time, watermark| Shape::<T>::is_late(&shape, time, watermark);
        let (stream, late) = self.stream.split_late("window", is_late);
        (stream.window(self.windows), late)
    }

    /// Sums up the records of each window that has any. It uses every worker if the aggregate
    /// [ignores order](Aggregate::IGNORES_ORDER).
    pub fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> Stream<Windowed<(), A::Out>> {
        let shards = if A::IGNORES_ORDER && A::COMBINING != Combining::Separately { SHARDS } else { 1 };
        let shard = move |stamp: &Stamp, _: &T, _: &A::Input| (stamp.order.index / 16 % shards) as u8;
        let aggregate = Arc::new(aggregate);
        let partial = Partial(Arc::clone(&aggregate));
        combine(operator::aggregate(self.stream, self.windows, partial, shard, || Every), move |window, shards| {
            let total = shards.into_iter().map(|shard| shard.value).reduce(|mut total, shard| {
                aggregate.merge(&mut total, &shard);
                total
            });
            total.map(|total| Windowed { window, key: (), value: aggregate.finish(&total) })
        })
    }

    /// Counts the distinct values in each window that has any, on every worker.
    pub fn count_distinct<V: Key>(
        self,
        counting: Counting,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> Stream<Windowed<(), u64>> {
        let Self { stream, windows } = self;
        // A value is always in the same shard, so the shards' counts add up.
        let shard = |_: &Stamp, _: &T, hash: &u64| (hash >> 58) as u8;
        match counting {
            Counting::Exact => {
                sum(operator::aggregate(stream, windows, Presence, move |_, record, ()| value(record), || KeyCount))
            }
            Counting::Bloom => sum(operator::aggregate(stream, windows, BloomDistinct::of(value), shard, || Every)),
            Counting::Hll => sum(operator::aggregate(
                stream,
                windows,
                HllDistinct::of(value).precision(HLL_PRECISION),
                shard,
                || Every,
            )),
        }
    }

    /// Turns all of a window's records into any number of results. See
    /// [`KeyedWindows::apply`](super::KeyedWindows::apply).
    pub fn apply<I>(self, apply: impl Fn(Window, Vec<T>) -> I + Send + Sync + 'static) -> Stream<I::Item>
    where
        T: Data + Clone,
        I: IntoIterator<Item: Send + 'static>,
    {
        self.stream.key_by(|_| ()).window(self.windows).apply(move |(), window, records| apply(window, records))
    }
}

fn sum<K: Data>(counts: Stream<Windowed<K, u64>>) -> Stream<Windowed<(), u64>> {
    combine(counts, |window, counts| {
        [Windowed { window, key: (), value: counts.iter().map(|count| count.value).sum() }]
    })
}

/// Keeps nothing but the key.
struct Presence;

impl<T> Aggregate<T> for Presence {
    type Input = ();
    type State = ();
    type Out = ();

    const COMBINING: Combining = Combining::Retract;
    const IGNORES_ORDER: bool = true;

    fn input(&self, _: &T) {}
    fn start(&self, (): ()) {}
    fn add(&self, (): &mut (), (): ()) {}
    fn merge(&self, (): &mut (), (): &()) {}
    fn retract(&self, (): &mut (), (): &()) {}
    fn finish(&self, (): &()) {}

    fn describe(&self) -> String {
        "an exact count of the keys".to_owned()
    }
}

/// Gives its state as its result, to be merged with the other shards'.
struct Partial<A>(Arc<A>);

impl<T, A: Aggregate<T>> Aggregate<T> for Partial<A> {
    type Input = A::Input;
    type State = A::State;
    type Out = A::State;

    const COMBINING: Combining = A::COMBINING;
    const IGNORES_ORDER: bool = A::IGNORES_ORDER;

    fn input(&self, record: &T) -> A::Input {
        self.0.input(record)
    }

    fn start(&self, input: A::Input) -> A::State {
        self.0.start(input)
    }

    fn add(&self, state: &mut A::State, input: A::Input) {
        self.0.add(state, input);
    }

    fn merge(&self, state: &mut A::State, later: &A::State) {
        self.0.merge(state, later);
    }

    fn retract(&self, state: &mut A::State, part: &A::State) {
        self.0.retract(state, part);
    }

    fn finish(&self, state: &A::State) -> A::State {
        state.clone()
    }

    fn describe(&self) -> String {
        format!("{} of the whole stream", self.0.describe())
    }
}
