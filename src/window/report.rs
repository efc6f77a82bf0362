//! What a worker emits for a window. Most results of a top-N or a count of keys never have to exist.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::{Window, Windowed};
use crate::runtime::batch::Batch;
use crate::runtime::exchange::{Arrival, shuffle};
use crate::runtime::graph::Role;
use crate::runtime::pipe::both;
use crate::runtime::stamp::{Merged, Stamp};
use crate::state::key;
use crate::state::map::Slot;
use crate::{Data, Stream};

pub(super) trait Report<K, V>: 'static {
    type Out: Send + 'static;

    /// Emits results for these keys, each with a number by which they are in order and distinct among workers.
    fn window<S>(
        &mut self,
        window: Window,
        keys: &[Slot<K, S>],
        finish: impl Fn(&S) -> V,
        emit: impl FnMut(u64, Self::Out),
    );

    /// Emits the last window's results for one with the same records, if it has kept them.
    fn repeat(&mut self, _window: Window, _emit: impl FnMut(u64, Self::Out)) -> bool {
        false
    }

    /// The work of a window whose panes hold so many entries, in results.
    fn cost(&self, entries: usize, _changed: bool) -> usize {
        entries
    }
}

/// Looking at a key is this much cheaper than emitting its result.
const LOOKS_PER_RESULT: usize = 32;

pub(super) struct Every;

impl<K: Data + Clone, V: Send + 'static> Report<K, V> for Every {
    type Out = Windowed<K, V>;

    fn window<S>(
        &mut self,
        window: Window,
        keys: &[Slot<K, S>],
        finish: impl Fn(&S) -> V,
        mut emit: impl FnMut(u64, Self::Out),
    ) {
        let mut order: Vec<_> = keys.iter().map(|slot| (slot.hash, slot)).collect();
        order.sort_unstable_by_key(|&(hash, _)| hash);
        for (hash, slot) in order {
            emit(hash, Windowed { window, key: slot.key.clone(), value: finish(&slot.value) });
        }
    }
}

/// How many keys this worker has.
pub(super) struct KeyCount;

impl<K, V> Report<K, V> for KeyCount {
    type Out = Windowed<(), u64>;

    fn window<S>(
        &mut self,
        window: Window,
        keys: &[Slot<K, S>],
        _: impl Fn(&S) -> V,
        mut emit: impl FnMut(u64, Self::Out),
    ) {
        emit(keys.first().map_or(0, |slot| slot.hash), Windowed { window, key: (), value: keys.len() as u64 });
    }

    fn cost(&self, entries: usize, changed: bool) -> usize {
        1 + usize::from(changed) * entries / LOOKS_PER_RESULT
    }
}

/// This worker's best keys. Equal ranks go by hash, so that even they do not depend on the workers.
pub(super) struct Best<K, V, F> {
    pub(super) limit: usize,
    pub(super) rank: Arc<F>,
    pub(super) last: Vec<(u64, K, V)>,
}

impl<K: Data + Clone, V: Clone + Send + 'static, R: Ord, F: Fn(&K, &V) -> R + 'static> Report<K, V> for Best<K, V, F> {
    type Out = Windowed<K, V>;

    fn window<S>(
        &mut self,
        window: Window,
        keys: &[Slot<K, S>],
        finish: impl Fn(&S) -> V,
        emit: impl FnMut(u64, Self::Out),
    ) {
        let ranked = |(position, slot): (usize, &Slot<K, S>)| {
            ((self.rank)(&slot.key, &finish(&slot.value)), Reverse(slot.hash), position)
        };
        let mut candidates = keys.iter().enumerate().map(ranked);
        let mut best: BinaryHeap<_> = candidates.by_ref().take(self.limit).map(Reverse).collect();
        while let Some(mut worst) = best.peek_mut()
            && let Some(better) = candidates.find(|candidate| *candidate > worst.0)
        {
            worst.0 = better;
        }
        let best = best.into_iter().map(|Reverse((.., position))| &keys[position]);
        self.last = best.map(|slot| (slot.hash, slot.key.clone(), finish(&slot.value))).collect();
        self.last.sort_unstable_by_key(|&(hash, ..)| hash);
        self.repeat(window, emit);
    }

    fn repeat(&mut self, window: Window, mut emit: impl FnMut(u64, Self::Out)) -> bool {
        self.last.iter().cloned().for_each(|(hash, key, value)| emit(hash, Windowed { window, key, value }));
        true
    }

    fn cost(&self, entries: usize, changed: bool) -> usize {
        self.limit.min(entries) + usize::from(changed) * entries / LOOKS_PER_RESULT
    }
}

/// Brings the workers' results for each window together, in the order of their hashes, and emits what `combine` makes
/// of them. It needs no state, because all workers fire a window in the same round.
pub(super) fn combine<K: Data, V: Data, I: IntoIterator<Item: Send + 'static>>(
    results: Stream<Windowed<K, V>>,
    combine: impl Fn(Window, Vec<Windowed<K, V>>) -> I + Send + Sync + 'static,
) -> Stream<I::Item> {
    let window_step = results.step;
    let combined = results.then(Role::stateless("combine windows"), async move |site, input, output| {
        let (mut scatter, mut gather) = shuffle(&site);
        let route = async {
            loop {
                let Batch { header, records } = input.next().await;
                records.into_iter().for_each(|(stamp, result)| scatter.push(key::hash(&stamp.time), stamp, result));
                scatter.send(header);
            }
        };
        let join = async {
            loop {
                let Arrival { header, parts, .. } = gather.next().await;
                let (mut results, mut out) = (Merged::new(parts).map(|(_, result)| result).peekable(), Vec::new());
                while let Some(&Windowed { window, .. }) = results.peek() {
                    let same =
                        std::iter::from_fn(|| results.next_if(|result: &Windowed<K, V>| result.window == window));
                    let stamps = (0..).map(|index| Stamp::fired(window_step, window.last(), index));
                    out.extend(stamps.zip(combine(window, same.collect())));
                }
                output.send(header.with(out));
            }
        };
        both(route, join).await
    });
    combined.named_as(window_step)
}
