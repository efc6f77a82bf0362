//! Pairs within a window: an aggregate that gathers both sides, and their product when it closes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluiceway_connector::Timestamp;

use super::{Outer, Pairing, Symmetric};
use crate::aggregate::{Aggregate, Combining};
use crate::runtime::stamp::separate_siblings;
use crate::state::time_queue::{SortKey, sort_key};
use crate::stream::KeyOf;
use crate::window::{Session, Shape, Windowed, Windows};
use crate::{Data, Either, Key, KeyedStream, Stream};

/// The rule of [`Join::window`](super::Join::window).
///
/// A window's results come when it closes, with the time of its last millisecond. A pair is given for each window that
/// holds it, and so is a record whose window has none of the other stream's.
#[derive(Clone, Copy, Debug)]
pub struct SameWindow<W>(pub(super) W);

/// A record in a window join, with its place in the order of the job.
#[derive(Clone, Serialize, Deserialize)]
struct Placed<L, R>(SortKey, Either<L, R>);

impl<W> Symmetric for SameWindow<W> {}

impl<L: Data + Clone, R: Data + Clone, W: Windows> Pairing<L, R> for SameWindow<W> {
    fn is_late(&self, time: Timestamp, watermark: Timestamp) -> bool {
        Shape::<()>::is_late(&self.0, time, watermark)
    }

    fn pair<K: Key, Out: Send + 'static>(
        self,
        both: KeyedStream<K, Either<L, R>>,
        outer: Outer,
        combine: impl Fn(Option<&L>, Option<&R>) -> Option<Out> + Send + Sync + 'static,
    ) -> Stream<Out> {
        multiply(self.0.results(placed(both), Gather), outer, combine)
    }
}

impl<L: Data + Clone, R: Data + Clone> Pairing<L, R> for SameWindow<Session> {
    fn pair<K: Key, Out: Send + 'static>(
        self,
        both: KeyedStream<K, Either<L, R>>,
        outer: Outer,
        combine: impl Fn(Option<&L>, Option<&R>) -> Option<Out> + Send + Sync + 'static,
    ) -> Stream<Out> {
        multiply(self.0.results(placed(both), Gather), outer, combine)
    }
}

fn placed<K: Key, L: Data, R: Data>(both: KeyedStream<K, Either<L, R>>) -> KeyedStream<K, Placed<L, R>> {
    let KeyedStream { stream, key } = both;
    let placed = stream.batches("join", |_, mut records| {
        separate_siblings(&mut records);
        records.into_iter().map(|(stamp, record)| (stamp, Placed(sort_key(&stamp), record))).collect()
    });
    let key: KeyOf<K, Placed<L, R>> = Arc::new(move |Placed(_, record)| key(record));
    KeyedStream { stream: placed.part_of("join", "places"), key }
}

/// A key's records in one window.
type Sides<L, R> = (Vec<L>, Vec<R>);

fn multiply<K: Key, L: Data, R: Data, Out: Send + 'static>(
    windows: Stream<Windowed<K, Sides<L, R>>>,
    outer: Outer,
    combine: impl Fn(Option<&L>, Option<&R>) -> Option<Out> + Send + Sync + 'static,
) -> Stream<Out> {
    let step = windows.step;
    let pairs = windows.name("join").batches("join", move |_, windows| {
        let (mut out, mut paired) = (Vec::new(), Vec::new());
        for (stamp, Windowed { value: (lefts, rights), .. }) in windows {
            let mut emit = |left, right| combine(left, right).map(|result| out.push((stamp, result))).is_some();
            paired.clear();
            paired.resize(rights.len(), false);
            for left in &lefts {
                let mut alone = true;
                for (right, paired) in rights.iter().zip(&mut paired) {
                    if emit(Some(left), Some(right)) {
                        (alone, *paired) = (false, true);
                    }
                }
                if alone && outer.left {
                    emit(Some(left), None);
                }
            }
            for (right, _) in rights.iter().zip(&paired).filter(|&(_, &paired)| outer.right && !paired) {
                emit(None, Some(right));
            }
        }
        out
    });
    pairs.named_as(step)
}

/// Each side's records in the order of their times, however they arrived. So both inputs can be read side by side.
struct Gather;

impl<L: Data + Clone, R: Data + Clone> Aggregate<Placed<L, R>> for Gather {
    type Input = Placed<L, R>;
    type State = Vec<Placed<L, R>>;
    type Out = (Vec<L>, Vec<R>);

    const COMBINING: Combining = Combining::Afresh;
    const IGNORES_ORDER: bool = true;

    fn input(&self, record: &Placed<L, R>) -> Placed<L, R> {
        record.clone()
    }

    fn start(&self, record: Placed<L, R>) -> Self::State {
        vec![record]
    }

    fn add(&self, records: &mut Self::State, record: Placed<L, R>) {
        records.push(record);
    }

    fn merge(&self, records: &mut Self::State, later: &Self::State) {
        records.extend_from_slice(later);
    }

    fn finish(&self, records: &Self::State) -> Self::Out {
        let (mut sorted, mut lefts, mut rights) = (Vec::from_iter(records), Vec::new(), Vec::new());
        sorted.sort_by_key(|Placed(place, _)| *place);
        for Placed(_, record) in sorted {
            match record {
                Either::Left(record) => lefts.push(record.clone()),
                Either::Right(record) => rights.push(record.clone()),
            }
        }
        (lefts, rights)
    }

    fn describe(&self) -> String {
        "a join".to_owned()
    }
}
