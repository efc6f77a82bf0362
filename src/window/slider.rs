//! Putting a window's results together from its panes, without going through all of them each time.

use std::borrow::Cow;

use super::Window;
use super::report::Report;
use crate::Key;
use crate::aggregate::{Aggregate, Combining};
use crate::state::map::{KeyMap, Slot};
use crate::state::panes::{PaneTable, Span};

/// With no more panes than this to a window, merging them afresh is quickest.
const FEW_PANES: i64 = 2;

/// Derived from the panes, so checkpoints need not hold it.
pub(super) enum Slider<K, S> {
    /// Merges the window's panes each time.
    Afresh(KeyMap<K, S>),
    /// Keeps each key's total, with how many panes it is made of, and takes out each pane as it leaves.
    Retracting(KeyMap<K, (S, u32)>),
    /// Merges each pane twice in all: once forwards as it arrives, and once backwards when the next block starts.
    ///
    /// Blocks lie at fixed window numbers, so even a float sum does not depend on when the job was restored.
    Blocks { keys: KeyMap<K, BlockParts<S>>, length: i64, block: Option<i64> },
}

pub(super) struct BlockParts<S> {
    /// For the panes that entered by the block's first window, latest first: a pane's last window, and its state merged
    /// with that of all later ones.
    suffixes: Vec<(i64, S)>,
    /// The panes that entered since and last through the block.
    prefix: Option<S>,
    /// Those that entered since and leave within it, as panes of late records do.
    brief: Vec<(i64, S)>,
}

impl<K: Key, S: Clone> Slider<K, S> {
    pub(super) fn new(combining: Combining, overlap: i64) -> Self {
        match combining {
            Combining::Retract if overlap > 1 => Self::Retracting(KeyMap::default()),
            Combining::Merge if overlap > FEW_PANES => {
                Self::Blocks { keys: KeyMap::default(), length: overlap, block: None }
            }
            _ => Self::Afresh(KeyMap::default()),
        }
    }

    /// Whether window `number` merges the same panes in another way than the one before, which can change a float.
    pub(super) fn regroups_at(&self, number: i64) -> bool {
        matches!(self, Self::Blocks { length, .. } if number % length == 0)
    }

    /// Moves to window `number`, for which the `entering` panes are new.
    pub(super) fn enter<T, E>(
        &mut self,
        aggregate: &impl Aggregate<T, State = S>,
        panes: &PaneTable<K, S, E>,
        entering: &[Span],
        number: i64,
    ) {
        match self {
            Self::Afresh(merged) => {
                merged.clear();
                for span in panes.entered().filter(|_| panes.entered().len() > 1) {
                    merged.merge_from(panes.get(span), S::clone, |state, other| aggregate.merge(state, other));
                }
            }
            Self::Retracting(totals) => {
                for &span in entering {
                    totals.merge_from(
                        panes.get(span),
                        |state| (state.clone(), 1),
                        |(total, panes), state| {
                            aggregate.merge(total, state);
                            *panes += 1;
                        },
                    );
                }
            }
            Self::Blocks { keys, length, block } => {
                let first = number - number.rem_euclid(*length);
                let mut recent = entering.to_vec();
                if block.replace(first) != Some(first) {
                    keys.clear();
                    for span in panes.entered().rev().filter(|span| span.first <= first) {
                        add_parts(keys, panes.get(span), |parts, state| parts.add_suffix(aggregate, span.last, state));
                    }
                    recent = panes.entered().filter(|span| span.first > first).collect();
                    recent.sort_unstable();
                }
                for span in recent {
                    add_parts(keys, panes.get(span), |parts, state| match &mut parts.prefix {
                        _ if span.last < first + *length - 1 => parts.brief.push((span.last, state.clone())),
                        Some(prefix) => aggregate.merge(prefix, state),
                        None => parts.prefix = Some(state.clone()),
                    });
                }
                keys.retain(|slot| slot.value.drop_before(number));
            }
        }
    }

    pub(super) fn report<T, A: Aggregate<T, State = S>, E, R: Report<K, A::Out>>(
        &self,
        aggregate: &A,
        panes: &PaneTable<K, S, E>,
        window: Window,
        report: &mut R,
        emit: impl FnMut(u64, R::Out),
    ) {
        match self {
            Self::Afresh(merged) => {
                let only = panes.entered().next().filter(|_| panes.entered().len() == 1);
                let keys = only.map_or(merged, |span| panes.get(span));
                report.window(window, keys.slots(), |state| aggregate.finish(state), emit);
            }
            Self::Retracting(totals) => report.window(window, totals.slots(), |(sum, _)| aggregate.finish(sum), emit),
            Self::Blocks { keys, .. } => report.window(window, keys.slots(), |parts| parts.finish(aggregate), emit),
        }
    }

    pub(super) fn leave<T>(&mut self, aggregate: &impl Aggregate<T, State = S>, pane: &KeyMap<K, S>) {
        let Self::Retracting(totals) = self else { return };
        for Slot { hash, key, value } in pane.slots() {
            let Some(position) = totals.position(*hash, key) else { continue };
            match totals.at(position).1 {
                (_, 1) => drop(totals.swap_remove(position)),
                (total, panes) => {
                    aggregate.retract(total, value);
                    *panes -= 1;
                }
            }
        }
    }
}

fn add_parts<K: Key, S>(
    keys: &mut KeyMap<K, BlockParts<S>>,
    pane: &KeyMap<K, S>,
    add: impl Fn(&mut BlockParts<S>, &S),
) {
    let start = |state: &S| {
        let mut parts = BlockParts { suffixes: Vec::new(), prefix: None, brief: Vec::new() };
        add(&mut parts, state);
        parts
    };
    keys.merge_from(pane, start, &add);
}

impl<S: Clone> BlockParts<S> {
    fn add_suffix<T>(&mut self, aggregate: &impl Aggregate<T, State = S>, last: i64, state: &S) {
        let mut suffix = state.clone();
        if let Some((_, later)) = self.suffixes.last() {
            aggregate.merge(&mut suffix, later);
        }
        self.suffixes.push((last, suffix));
    }

    /// Says whether anything is left.
    fn drop_before(&mut self, window: i64) -> bool {
        while self.suffixes.pop_if(|(last, _)| *last < window).is_some() {}
        self.brief.retain(|(last, _)| *last >= window);
        self.states().next().is_some()
    }

    fn states(&self) -> impl Iterator<Item = &S> {
        let ending = self.brief.iter().chain(self.suffixes.last()).map(|(_, state)| state);
        ending.chain(&self.prefix)
    }

    fn finish<T, A: Aggregate<T, State = S>>(&self, aggregate: &A) -> A::Out {
        let mut states = self.states();
        let mut total = Cow::Borrowed(states.next().expect("keys with no part are dropped"));
        states.for_each(|state| aggregate.merge(total.to_mut(), state));
        aggregate.finish(&total)
    }
}
