//! Windows of a number of records.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluiceway_connector::Timestamp;

use super::Shape;
use crate::aggregate::Aggregate;
use crate::runtime::graph::Time;
use crate::runtime::stamp::NO_TIME;
use crate::state::queue::Queue;
use crate::{Context, Key, KeyedStream, Process, Stream};

/// Windows of a number of each key's records, in input order. They need no time, and a result is `(key, value)`.
///
/// When the input ends, a key with records since its last result has one more. That has no time, so no window or join
/// can follow unless you choose [`complete_only`](Self::complete_only).
#[derive(Clone, Copy, Debug)]
pub struct CountWindows {
    size: u32,
    slide: u32,
    complete_only: bool,
}

impl CountWindows {
    /// Windows of so many records, which tumble until they are given a slide.
    pub fn of(size: u32) -> Self {
        Self { size, slide: size, complete_only: false }
    }

    /// Gives a result after every so many records, over the latest `size`, or over all while there are fewer.
    #[must_use]
    pub fn every(self, slide: u32) -> Self {
        Self { slide, ..self }
    }

    /// Gives no result at the end of the input. Each then has the time of its window's last record.
    #[must_use]
    pub fn complete_only(self) -> Self {
        Self { complete_only: true, ..self }
    }
}

impl<T: Send + 'static> Shape<T> for CountWindows {
    type Result<K: Key, V: Send + 'static> = (K, V);

    fn is_late(&self, _: Timestamp, _: Timestamp) -> bool {
        false
    }

    fn results<K: Key, A: Aggregate<T>>(self, keyed: KeyedStream<K, T>, aggregate: A) -> Stream<(K, A::Out)> {
        let (Self { size, slide, complete_only }, KeyedStream { stream, key }) = (self, keyed);
        if !(1..=size).contains(&slide) {
            stream.refuse("a count window needs a size of at least 1, and a slide from 1 up to its size");
        }
        let kind = if complete_only { "complete windows" } else { "windows" };
        let shape = format!("{} over {kind} of {size} records every {slide}", aggregate.describe());
        let aggregate = Arc::new(aggregate);
        let counter = Counter { windows: self, aggregate: Arc::clone(&aggregate), records: PhantomData };
        let inputs = stream.map(move |record| (key(&record).into_owned(), aggregate.input(&record)));
        let results =
            inputs.part_of("window", "input").key_by_ref(|(key, _)| key).process_as("window", &shape, counter);
        if complete_only {
            return results;
        }
        let step = results.step;
        let timeless = results.batches("window", |_, mut results| {
            results.iter_mut().for_each(|(stamp, _)| stamp.time = NO_TIME);
            results
        });
        timeless.describe(|edge| edge.time = Time::None).named_as(step)
    }
}

struct Counter<T, A> {
    windows: CountWindows,
    aggregate: Arc<A>,
    records: PhantomData<fn(T)>,
}

#[derive(Serialize, Deserialize)]
struct Filling<S> {
    /// How many records have come since the last result.
    unreported: u32,
    /// The windows that have any, the next to end first.
    open: Queue<S>,
}

impl<S> Default for Filling<S> {
    fn default() -> Self {
        Self { unreported: 0, open: Queue::default() }
    }
}

impl<T, A: Aggregate<T>> Counter<T, A> {
    fn close_next<K: Key>(&self, filling: &mut Filling<A::State>, cx: &mut Context<'_, K, (K, A::Out)>) {
        filling.unreported = 0;
        if let Some(state) = filling.open.remove(0) {
            cx.emit((cx.key().clone(), self.aggregate.finish(&state)));
        }
    }
}

impl<K: Key, T: 'static, A: Aggregate<T>> Process<K, (K, A::Input)> for Counter<T, A> {
    type State = Filling<A::State>;
    type Out = (K, A::Out);

    fn record(&self, (_, input): (K, A::Input), filling: &mut Self::State, cx: &mut Context<'_, K, Self::Out>) {
        let CountWindows { size, slide, complete_only } = self.windows;
        let windows = (u64::from(filling.unreported) + u64::from(size)) / u64::from(slide);
        for (index, input) in std::iter::repeat_n(input, windows as usize).enumerate() {
            match filling.open.get_mut(index) {
                Some(state) => self.aggregate.add(state, input),
                None => filling.open.push_back(self.aggregate.start(input)),
            }
        }
        filling.unreported += 1;
        if filling.unreported == slide {
            self.close_next(filling, cx);
        } else if !complete_only {
            cx.timer_at(Timestamp::MAX);
        }
    }

    fn timer(&self, _: Timestamp, filling: &mut Self::State, cx: &mut Context<'_, K, Self::Out>) {
        if filling.unreported > 0 {
            self.close_next(filling, cx);
        }
    }
}
