//! Windows for each key.

use std::cmp::Reverse;
use std::sync::Arc;

use sluiceway_connector::Timestamp;

use super::report::{Best, Every, Report, combine};
use super::{Window, Windowed, Windows, operator};
use crate::aggregate::{Aggregate, Collect, Reduce};
use crate::{Data, Key, KeyedStream, Stream};

/// A way to cut each key's records into windows. See the [list of shapes](super).
pub trait Shape<T>: Send + Sync + 'static {
    /// One key's result for one window.
    type Result<K: Key, V: Send + 'static>: Send + 'static;

    /// Whether a record of this time is left out of all its windows, once its split has this watermark.
    fn is_late(&self, time: Timestamp, watermark: Timestamp) -> bool;

    /// Adds the steps behind [`Aggregated::results`].
    fn results<K: Key, A: Aggregate<T>>(
        self,
        keyed: KeyedStream<K, T>,
        aggregate: A,
    ) -> Stream<Self::Result<K, A::Out>>;
}

impl<T: Send + 'static, W: Windows> Shape<T> for W {
    type Result<K: Key, V: Send + 'static> = Windowed<K, V>;

    fn is_late(&self, time: Timestamp, watermark: Timestamp) -> bool {
        let last = self.window(self.last_starting_by(time)).last();
        (time..=watermark).contains(&last)
    }

    fn results<K: Key, A: Aggregate<T>>(self, keyed: KeyedStream<K, T>, aggregate: A) -> Stream<Windowed<K, A::Out>> {
        keyed.window(self).aggregate(aggregate).report(|| Every)
    }
}

/// A keyed stream cut into windows. See [`KeyedStream::window`].
#[must_use = "windows do nothing until they are aggregated"]
pub struct KeyedWindows<K: Clone, T, W> {
    keyed: KeyedStream<K, T>,
    windows: W,
}

/// An aggregate for each key and window, of which you take [`results`](Self::results) or only the [`top`](Self::top).
#[must_use = "a stream does nothing until it is written"]
pub struct Aggregated<K: Clone, T, W, A> {
    windows: KeyedWindows<K, T, W>,
    aggregate: A,
}

impl<K: Key, T: Send + 'static> KeyedStream<K, T> {
    /// Cuts each key's records into windows, which close as the watermark passes their last millisecond.
    ///
    /// A record is left out of the windows that its split's watermark had passed, and is late if that is all of them.
    pub fn window<W>(self, windows: W) -> KeyedWindows<K, T, W> {
        KeyedWindows { keyed: self, windows }
    }
}

impl<K: Key, T: Send + 'static, W: Shape<T>> KeyedWindows<K, T, W> {
    /// Gives the late records to a stream of their own, in place of the count of late records and the rejects.
    pub fn split_late(self) -> (Self, Stream<T>)
    where
        W: Clone,
    {
        let Self { keyed: KeyedStream { stream, key }, windows } = self;
        let shape = windows.clone();
        let (stream, late) = stream.split_late("window", move |time, watermark| shape.is_late(time, watermark));
        (KeyedStream { stream, key }.window(windows), late)
    }

    /// Sums up each key's records in each window where it has any.
    pub fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> Aggregated<K, T, W, A> {
        Aggregated { windows: self, aggregate }
    }

    /// Combines each key's records in each window into one. The function must be associative.
    pub fn reduce(self, combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Stream<W::Result<K, T>>
    where
        T: Data + Clone,
    {
        self.aggregate(Reduce(combine)).results()
    }

    /// Turns all of a key's records in a window into any number of results. They are all kept until it closes.
    ///
    /// The records come in input order within each pane, so in a tumbling window they are in input order throughout.
    pub fn apply<I>(self, apply: impl Fn(K, Window, Vec<T>) -> I + Send + Sync + 'static) -> Stream<I::Item>
    where
        T: Data + Clone,
        W: Shape<T, Result<K, Vec<T>> = Windowed<K, Vec<T>>>,
        I: IntoIterator<Item: Send + 'static>,
    {
        let windows = self.aggregate(Collect).results();
        let step = windows.step;
        windows.flat_map(move |Windowed { window, key, value }| apply(key, window, value)).named_as(step)
    }
}

impl<K: Key, T: Send + 'static, W: Shape<T>, A: Aggregate<T>> Aggregated<K, T, W, A> {
    /// Every key's result. Its event time is the window's last millisecond, unless the shape says otherwise.
    pub fn results(self) -> Stream<W::Result<K, A::Out>> {
        self.windows.windows.results(self.windows.keyed, self.aggregate)
    }
}

impl<K: Key, T: Send + 'static, W: Windows, A: Aggregate<T>> Aggregated<K, T, W, A> {
    /// For each window, the `limit` results with the greatest rank, best first.
    ///
    /// The others are dropped where they are computed, which makes this far quicker than ranking
    /// [`results`](Self::results).
    pub fn top<R: Ord>(
        self,
        limit: usize,
        rank: impl Fn(&K, &A::Out) -> R + Send + Sync + 'static,
    ) -> Stream<Windowed<K, A::Out>>
    where
        A::Out: Data + Clone,
    {
        if limit == 0 {
            self.windows.keyed.stream.refuse("a top-N must keep at least one result");
        }
        let rank = Arc::new(rank);
        let final_rank = Arc::clone(&rank);
        let candidates = self.report(move || Best { limit, rank: Arc::clone(&rank), last: Vec::new() });
        combine(candidates, move |_, mut results| {
            results.sort_by_cached_key(|result| Reverse(final_rank(&result.key, &result.value)));
            results.into_iter().take(limit)
        })
    }

    fn report<R: Report<K, A::Out>>(self, report: impl Fn() -> R + Send + Sync + 'static) -> Stream<R::Out> {
        let KeyedWindows { keyed: KeyedStream { stream, key }, windows } = self.windows;
        operator::aggregate(stream, windows, self.aggregate, move |_, record, _| key(record).into_owned(), report)
    }
}
