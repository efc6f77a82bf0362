//! Counts of distinct values for each key. Over the whole stream,
//! [`count_distinct`](crate::window::WholeWindows::count_distinct) shares the work better.

use std::hash::Hash;

use datasketches::hll::{HllSketch, HllType, HllUnion};
use hashbrown::HashMap;
use hashbrown::hash_map::EntryRef;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Aggregate, Combining};
use crate::Data;
use crate::state::bloom::GrowingBloom;
use crate::state::key;

/// How many distinct values there are, exactly.
#[derive(Clone, Copy, Debug)]
pub struct Distinct<F>(pub F);

/// Each value, with the number of merged parts that hold it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Values<V: Hash + Eq>(HashMap<V, u32>);

impl<T, V: Data + Clone + Hash + Eq, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for Distinct<F> {
    type Input = V;
    type State = Values<V>;
    type Out = u64;

    const COMBINING: Combining = Combining::Retract;
    const IGNORES_ORDER: bool = true;

    fn input(&self, record: &T) -> V {
        self.0(record)
    }

    fn start(&self, value: V) -> Values<V> {
        Values([(value, 1)].into())
    }

    fn add(&self, values: &mut Values<V>, value: V) {
        values.0.entry(value).or_insert(1);
    }

    fn merge(&self, values: &mut Values<V>, later: &Values<V>) {
        later.0.iter().for_each(|(value, parts)| *values.0.entry_ref(value).or_default() += parts);
    }

    fn retract(&self, values: &mut Values<V>, part: &Values<V>) {
        for (value, parts) in &part.0 {
            match values.0.entry_ref(value) {
                EntryRef::Occupied(entry) if entry.get() == parts => drop(entry.remove()),
                entry => *entry.or_default() -= parts,
            }
        }
    }

    fn finish(&self, values: &Values<V>) -> u64 {
        values.0.len() as u64
    }

    fn describe(&self) -> String {
        "an exact distinct count".to_owned()
    }
}

/// How many distinct values there are, by a growing Bloom filter: never too high, and at most 0.1% too low.
///
/// Filters cannot merge, so a record is added to each of its windows.
#[derive(Clone, Copy, Debug)]
pub struct BloomDistinct<F>(F);

const BLOOM_RATE: f64 = 0.001;

impl<F> BloomDistinct<F> {
    /// Counts what `value` gives.
    pub fn of(value: F) -> Self {
        Self(value)
    }
}

impl<T, V: Serialize, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for BloomDistinct<F> {
    type Input = u64;
    type State = GrowingBloom;
    type Out = u64;

    const COMBINING: Combining = Combining::Separately;

    fn input(&self, record: &T) -> u64 {
        key::hash(&self.0(record))
    }

    fn start(&self, hash: u64) -> GrowingBloom {
        let mut filter = GrowingBloom::default();
        filter.insert(hash, BLOOM_RATE);
        filter
    }

    fn add(&self, filter: &mut GrowingBloom, hash: u64) {
        filter.insert(hash, BLOOM_RATE);
    }

    fn merge(&self, _: &mut GrowingBloom, _: &GrowingBloom) {
        unreachable!("windows that are kept separately are never merged");
    }

    fn finish(&self, filter: &GrowingBloom) -> u64 {
        filter.count()
    }

    fn describe(&self) -> String {
        "a distinct count by Bloom filter".to_owned()
    }
}

/// How many distinct values there are, by HyperLogLog.
#[derive(Clone, Copy, Debug)]
pub struct HllDistinct<F> {
    value: F,
    precision: u8,
}

impl<F> HllDistinct<F> {
    /// Counts what `value` gives, with a standard error of 0.8% in at most 16 KiB.
    pub fn of(value: F) -> Self {
        Self { value, precision: 14 }
    }

    /// Uses at most 2^`precision` bytes, for a standard error of 1.04 / 2^(`precision` / 2). It is kept to 4 to 21.
    #[must_use]
    pub fn precision(self, precision: u8) -> Self {
        Self { precision: precision.clamp(4, 21), ..self }
    }
}

/// A HyperLogLog sketch, stored in the format of Apache DataSketches.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "ByteBuf", try_from = "ByteBuf")]
pub struct Sketch(HllSketch);

impl From<Sketch> for ByteBuf {
    fn from(sketch: Sketch) -> Self {
        sketch.0.serialize().into()
    }
}

impl TryFrom<ByteBuf> for Sketch {
    type Error = datasketches::error::Error;

    fn try_from(bytes: ByteBuf) -> Result<Self, Self::Error> {
        HllSketch::deserialize(&bytes).map(Self)
    }
}

impl<T, V: Serialize, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for HllDistinct<F> {
    type Input = u64;
    type State = Sketch;
    type Out = u64;

    const IGNORES_ORDER: bool = true;

    fn input(&self, record: &T) -> u64 {
        key::hash(&(self.value)(record))
    }

    fn start(&self, hash: u64) -> Sketch {
        let mut sketch = HllSketch::new(self.precision, HllType::Hll8).expect("the precision is in range");
        sketch.update(hash);
        Sketch(sketch)
    }

    fn add(&self, sketch: &mut Sketch, hash: u64) {
        sketch.0.update(hash);
    }

    fn merge(&self, sketch: &mut Sketch, later: &Sketch) {
        let mut union = HllUnion::new(self.precision).expect("the precision is in range");
        union.update(&sketch.0);
        union.update(&later.0);
        sketch.0 = union.to_sketch(HllType::Hll8);
    }

    fn finish(&self, sketch: &Sketch) -> u64 {
        // The plain estimate is a little tighter, but depends on the order of the values.
        sketch.0.composite_estimate().round() as u64
    }

    fn describe(&self) -> String {
        format!("a distinct count by HyperLogLog of precision {}", self.precision)
    }
}
