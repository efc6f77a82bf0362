use std::cmp::Ordering;

use super::{Aggregate, Combining, Number};
use crate::Data;

/// How many records there are.
#[derive(Clone, Copy, Debug)]
pub struct Count;

impl<T> Aggregate<T> for Count {
    type Input = ();
    type State = u64;
    type Out = u64;

    const COMBINING: Combining = Combining::Retract;
    const IGNORES_ORDER: bool = true;

    fn input(&self, _: &T) {}

    fn start(&self, (): ()) -> u64 {
        1
    }

    fn merge(&self, count: &mut u64, later: &u64) {
        *count += later;
    }

    fn retract(&self, count: &mut u64, part: &u64) {
        *count -= part;
    }

    fn finish(&self, count: &u64) -> u64 {
        *count
    }

    fn describe(&self) -> String {
        "a count".to_owned()
    }
}

/// The sum of a number, as in `Sum(|fare: &Fare| fare.tip)`.
#[derive(Clone, Copy, Debug)]
pub struct Sum<F>(pub F);

impl<T, N: Number, F: Fn(&T) -> N + Send + Sync + 'static> Aggregate<T> for Sum<F> {
    type Input = N;
    type State = N::Total;
    type Out = N::Total;

    const COMBINING: Combining = if N::EXACT { Combining::Retract } else { Combining::Merge };
    const IGNORES_ORDER: bool = N::EXACT;

    fn input(&self, record: &T) -> N {
        self.0(record)
    }

    fn start(&self, number: N) -> N::Total {
        number.into()
    }

    fn merge(&self, total: &mut N::Total, later: &N::Total) {
        *total += *later;
    }

    fn retract(&self, total: &mut N::Total, part: &N::Total) {
        *total -= *part;
    }

    fn finish(&self, total: &N::Total) -> N::Total {
        *total
    }

    fn describe(&self) -> String {
        "a sum".to_owned()
    }
}

/// The mean of a number.
#[derive(Clone, Copy, Debug)]
pub struct Mean<F>(pub F);

impl<T, N: Number, F: Fn(&T) -> N + Send + Sync + 'static> Aggregate<T> for Mean<F> {
    type Input = N;
    type State = (N::Total, u64);
    type Out = f64;

    const COMBINING: Combining = <Sum<F> as Aggregate<T>>::COMBINING;
    const IGNORES_ORDER: bool = N::EXACT;

    fn input(&self, record: &T) -> N {
        self.0(record)
    }

    fn start(&self, number: N) -> Self::State {
        (number.into(), 1)
    }

    fn merge(&self, (total, count): &mut Self::State, later: &Self::State) {
        *total += later.0;
        *count += later.1;
    }

    fn retract(&self, (total, count): &mut Self::State, part: &Self::State) {
        *total -= part.0;
        *count -= part.1;
    }

    fn finish(&self, &(total, count): &Self::State) -> f64 {
        N::approximate(total) / count as f64
    }

    fn describe(&self) -> String {
        "a mean".to_owned()
    }
}

macro_rules! extreme {
    ($(#[$doc:meta])* $name:ident, $wins:path, $description:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name<F>(pub F);

        impl<T, V: Data + Clone + PartialOrd, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for $name<F> {
            type Input = V;
            type State = V;
            type Out = V;

            const IGNORES_ORDER: bool = true;

            fn input(&self, record: &T) -> V {
                self.0(record)
            }

            fn start(&self, value: V) -> V {
                value
            }

            fn merge(&self, best: &mut V, other: &V) {
                if other.partial_cmp(best) == Some($wins) || V::partial_cmp(best, best).is_none() {
                    best.clone_from(other);
                }
            }

            fn finish(&self, best: &V) -> V {
                best.clone()
            }

            fn describe(&self) -> String {
                $description.to_owned()
            }
        }
    };
}

extreme! {
    /// The least of a value. NaN counts only if there is nothing else.
    Min, Ordering::Less, "a minimum"
}

extreme! {
    /// The greatest of a value. NaN counts only if there is nothing else.
    Max, Ordering::Greater, "a maximum"
}

/// The records combined into one, by an associative function.
#[derive(Clone, Copy, Debug)]
pub struct Reduce<F>(pub F);

impl<T: Data + Clone, F: Fn(T, T) -> T + Send + Sync + 'static> Aggregate<T> for Reduce<F> {
    type Input = T;
    type State = T;
    type Out = T;

    fn input(&self, record: &T) -> T {
        record.clone()
    }

    fn start(&self, record: T) -> T {
        record
    }

    fn add(&self, so_far: &mut T, record: T) {
        *so_far = self.0(so_far.clone(), record);
    }

    fn merge(&self, so_far: &mut T, later: &T) {
        self.add(so_far, later.clone());
    }

    fn finish(&self, result: &T) -> T {
        result.clone()
    }

    fn describe(&self) -> String {
        "a reduction".to_owned()
    }
}

/// All the records.
#[derive(Clone, Copy, Debug)]
pub struct Collect;

impl<T: Data + Clone> Aggregate<T> for Collect {
    type Input = T;
    type State = Vec<T>;
    type Out = Vec<T>;

    const COMBINING: Combining = Combining::Afresh;

    fn input(&self, record: &T) -> T {
        record.clone()
    }

    fn start(&self, record: T) -> Vec<T> {
        vec![record]
    }

    fn add(&self, records: &mut Vec<T>, record: T) {
        records.push(record);
    }

    fn merge(&self, records: &mut Vec<T>, later: &Vec<T>) {
        records.extend_from_slice(later);
    }

    fn finish(&self, records: &Vec<T>) -> Vec<T> {
        records.clone()
    }

    fn describe(&self) -> String {
        "all the records".to_owned()
    }
}
