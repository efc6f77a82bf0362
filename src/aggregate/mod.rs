//! Aggregates: what sums up the records of a window.
//!
//! [`Count`], [`Sum`], [`Mean`], [`Min`], [`Max`] and [`Distinct`] are exact. [`BloomDistinct`] and [`HllDistinct`]
//! trade a stated error for memory. A pair of aggregates gives a pair of results. For your own, implement
//! [`Aggregate`].

mod basic;
mod distinct;
mod number;

pub use self::basic::{Collect, Count, Max, Mean, Min, Reduce, Sum};
pub use self::distinct::{BloomDistinct, Distinct, HllDistinct};
pub use self::number::Number;
use crate::Data;

/// Sums up records in parts that merge, so that each record is added once however many windows it is in.
///
/// ```
/// use sluiceway::aggregate::Aggregate;
///
/// /// The distance between the lowest and the highest reading.
/// struct Spread;
///
/// impl Aggregate<f64> for Spread {
///     type Input = f64;
///     type State = (f64, f64);
///     type Out = f64;
///
///     fn input(&self, reading: &f64) -> f64 { *reading }
///     fn start(&self, reading: f64) -> (f64, f64) { (reading, reading) }
///     fn merge(&self, (low, high): &mut (f64, f64), later: &(f64, f64)) {
///         (*low, *high) = (low.min(later.0), high.max(later.1));
///     }
///     fn finish(&self, (low, high): &(f64, f64)) -> f64 { high - low }
/// }
/// ```
pub trait Aggregate<T>: Send + Sync + 'static {
    /// What it needs of a record. Only this is sent to the key's worker.
    type Input: Data + Clone;
    /// The summary of one or more records.
    type State: Data + Clone;
    /// Its result.
    type Out: Send + 'static;

    /// How overlapping windows share the work.
    const COMBINING: Combining = Combining::Merge;

    /// Whether the result is exactly the same for any order of the records. Files are then read side by side, which
    /// keeps less state open, and a window over the whole stream uses every worker.
    const IGNORES_ORDER: bool = false;

    /// Takes what it needs from a record.
    fn input(&self, record: &T) -> Self::Input;

    /// The summary of one record.
    fn start(&self, input: Self::Input) -> Self::State;

    /// Adds a record.
    #[inline]
    fn add(&self, state: &mut Self::State, input: Self::Input) {
        self.merge(state, &self.start(input));
    }

    /// Adds the summary of other records, which are mostly later ones.
    fn merge(&self, state: &mut Self::State, later: &Self::State);

    /// Takes out a part that was merged in. It is called only for [`Combining::Retract`], which must implement it.
    fn retract(&self, _state: &mut Self::State, _part: &Self::State) {
        panic!("an aggregate that combines by `Retract` must implement `retract`");
    }

    /// The result.
    fn finish(&self, state: &Self::State) -> Self::Out;

    /// Such as `a count`. A checkpoint taken with another description is refused.
    fn describe(&self) -> String {
        "an aggregate".to_owned()
    }
}

/// How an [`Aggregate`]'s windows are put together from their panes. It affects only speed and memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combining {
    /// Merge each pane as it enters and retract it as it leaves. This is the quickest, but must be exact.
    Retract,
    /// Keep partial merges, at a constant cost for each result whatever the overlap.
    Merge,
    /// Merge all of a window's panes each time, for a state that grows with its records.
    Afresh,
    /// Add each record to each of its windows, for a state that cannot merge.
    Separately,
}

impl<T, A: Aggregate<T>, B: Aggregate<T>> Aggregate<T> for (A, B) {
    type Input = (A::Input, B::Input);
    type State = (A::State, B::State);
    type Out = (A::Out, B::Out);

    // Each way serves all that are listed before it.
    const COMBINING: Combining = if A::COMBINING as u8 > B::COMBINING as u8 { A::COMBINING } else { B::COMBINING };
    const IGNORES_ORDER: bool = A::IGNORES_ORDER && B::IGNORES_ORDER;

    fn input(&self, record: &T) -> Self::Input {
        (self.0.input(record), self.1.input(record))
    }

    fn start(&self, input: Self::Input) -> Self::State {
        (self.0.start(input.0), self.1.start(input.1))
    }

    fn add(&self, state: &mut Self::State, input: Self::Input) {
        self.0.add(&mut state.0, input.0);
        self.1.add(&mut state.1, input.1);
    }

    fn merge(&self, state: &mut Self::State, later: &Self::State) {
        self.0.merge(&mut state.0, &later.0);
        self.1.merge(&mut state.1, &later.1);
    }

    fn retract(&self, state: &mut Self::State, part: &Self::State) {
        self.0.retract(&mut state.0, &part.0);
        self.1.retract(&mut state.1, &part.1);
    }

    fn finish(&self, state: &Self::State) -> Self::Out {
        (self.0.finish(&state.0), self.1.finish(&state.1))
    }

    fn describe(&self) -> String {
        format!("{} and {}", self.0.describe(), self.1.describe())
    }
}
