//! A pipeline as data, and how to draw one at random.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::logic::{KEYS, Row};

#[derive(Clone, Debug)]
pub(super) struct Pipeline {
    pub(super) input: Input,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(super) struct Input {
    /// Each row with its time. A single split is in memory, and several are files.
    pub(super) splits: Vec<Vec<(i64, Row)>>,
    pub(super) disorder: Option<i64>,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    /// Gives rows other keys, so that the next keyed step moves them.
    Map,
    Filter,
    FlatMap,
    TryMap,
    TryFilter,
    TryFlatMap,
    Reduce,
    Process,
    InTimeOrder,
    Dedup {
        ttl: Option<i64>,
    },
    Window(Shape, Summing),
    /// Two branches, and their union.
    Fork(Vec<Step>, Vec<Step>),
    Split(Vec<Step>, Vec<Step>),
    /// A branch of the stream is broadcast to the stream itself.
    Feedforward(Vec<Step>),
    Union(Pipeline),
    Connect(Pipeline),
    Broadcast(Pipeline),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub(super) size: i64,
    pub(super) slide: i64,
    pub(super) offset: i64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Summing {
    Aggregate(Measure, Scope),
    Reduce,
    Apply,
    ApplyToWhole,
    CountDistinct,
}

/// Between them they have each built-in exact aggregate, and each way of combining.
#[derive(Clone, Copy, Debug)]
pub(super) enum Measure {
    CountSumDistinct,
    MinMaxMean,
    FloatSum,
    Separately,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Scope {
    EachKey,
    Top(usize),
    Whole,
}

pub(super) fn pipeline() -> impl Strategy<Value = Pipeline> {
    let branch = || vec(plain_step(), 0..3);
    let other = || (input(), branch()).prop_map(|(input, steps)| Pipeline { input, steps });
    let merge = prop_oneof![
        (branch(), branch()).prop_map(|(left, right)| Step::Fork(left, right)),
        (branch(), branch()).prop_map(|(left, right)| Step::Split(left, right)),
        branch().prop_map(Step::Feedforward),
        other().prop_map(Step::Union),
        other().prop_map(Step::Connect),
        other().prop_map(Step::Broadcast),
    ];
    (input(), vec(prop_oneof![4 => plain_step(), 1 => merge], 1..7))
        .prop_map(|(input, steps)| Pipeline { input, steps })
}

fn plain_step() -> BoxedStrategy<Step> {
    use Step::*;
    prop_oneof![
        4 => select(vec![Map, Map, Filter, FlatMap, FlatMap, TryMap, TryFilter, TryFlatMap]),
        4 => select(vec![Reduce, Process, Process, InTimeOrder]),
        1 => option::of(1..40_i64).prop_map(|ttl| Dedup { ttl }),
        3 => (shape(), summing()).prop_map(|(shape, summing)| Window(shape, summing)),
    ]
    .boxed()
}

fn shape() -> impl Strategy<Value = Shape> {
    let lengths = prop_oneof![1 => (1..30_i64).prop_map(|size| (size, size)), 2 => (1..50_i64, 3..15_i64)];
    (lengths, 0..20_i64).prop_map(|((size, slide), offset)| Shape { size, slide, offset })
}

fn summing() -> impl Strategy<Value = Summing> {
    let measure = select(vec![Measure::CountSumDistinct, Measure::MinMaxMean, Measure::FloatSum, Measure::Separately]);
    let scope = prop_oneof![Just(Scope::EachKey), (1..4_usize).prop_map(Scope::Top), Just(Scope::Whole)];
    prop_oneof![
        3 => (measure, scope).prop_map(|(measure, scope)| Summing::Aggregate(measure, scope)),
        1 => select(vec![Summing::Reduce, Summing::Apply, Summing::ApplyToWhole, Summing::CountDistinct]),
    ]
}

fn input() -> impl Strategy<Value = Input> {
    (vec(split(), 1..4), option::weighted(0.8, 0..15_i64)).prop_map(|(splits, disorder)| Input { splits, disorder })
}

/// Time starts on either side of 1970 and mostly creeps on, with gaps and stragglers.
fn split() -> impl Strategy<Value = Vec<(i64, Row)>> {
    let (stride, delay) = (prop_oneof![20 => 0..5_i64, 1 => 20..150_i64], prop_oneof![4 => 0..4_i64, 1 => 0..50_i64]);
    let row = (0..KEYS, 0..100_i64).prop_map(|(key, value)| Row { key, value });
    (-150..50_i64, vec((stride, delay, row), 0..40)).prop_map(|(mut clock, rows)| {
        let timed = |(stride, delay, row)| {
            clock += stride;
            (clock - delay, row)
        };
        rows.into_iter().map(timed).collect()
    })
}
