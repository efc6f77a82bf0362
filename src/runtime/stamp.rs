//! What every record carries: its event time, and its place in the order of the job.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sluiceway_cluster::wire::{self, Reader, Writer};
use sluiceway_connector::Timestamp;

/// The time of a record that has none.
pub(crate) const NO_TIME: Timestamp = Timestamp::MIN;

/// A record with its stamp.
pub(crate) type Stamped<T> = (Stamp, T);

/// The split and index of the input record or timer that caused a record.
pub(crate) type Origin = (SplitId, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) time: Timestamp,
    pub(crate) order: Order,
}

/// Every batch is sorted by this, so merging batches from several workers gives what one worker would have seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Order {
    /// The watermark of the record's split just before it. It comes first so that a timer's output falls between the
    /// records on either side of the moment it became due.
    pub(crate) watermark: Timestamp,
    pub(crate) split: SplitId,
    /// The line or offset, or for a step's own output the hash of its key.
    pub(crate) index: u64,
    /// Tells apart records with one cause. It is the middle of a range that [`separate_siblings`] divides.
    pub(crate) branch: u32,
}

impl Order {
    pub(crate) fn origin(&self) -> Origin {
        (self.split, self.index)
    }

    /// Whether it comes from input before the record at `bad`, which may have failed before it had a watermark.
    pub(crate) fn precedes(&self, bad: &Self) -> bool {
        self.origin() < bad.origin()
    }
}

const WHOLE_RANGE: u32 = 1 << 31;

impl Stamp {
    /// A record as its source gave it.
    #[inline]
    pub(crate) fn read(split: SplitId, index: u64) -> Self {
        Self { time: NO_TIME, order: Order { watermark: Timestamp::MIN, split, index, branch: WHOLE_RANGE } }
    }

    /// What a step emits when the watermark reaches `time`. It is never late for the next step.
    #[inline]
    pub(crate) fn fired(step: usize, time: Timestamp, index: u64) -> Self {
        let order = Order { watermark: just_before(time), split: SplitId::of_step(step), index, branch: WHOLE_RANGE };
        Self { time, order }
    }

    #[inline]
    pub(crate) fn event_time(&self) -> Option<Timestamp> {
        (self.time != NO_TIME).then_some(self.time)
    }

    /// Marks which input of a merge the record came by, where both may hold records with one cause.
    #[inline]
    pub(crate) fn mark_input(&mut self, second: bool) {
        self.order.branch = (u32::from(second) << 31) | (self.order.branch >> 1).max(1);
    }

    /// Writes it for another process, as its difference from the message's last stamp, which is a few bytes.
    #[inline]
    pub(crate) fn pack(&self, out: &mut Writer) {
        let Order { watermark, split, index, branch } = self.order;
        out.changes(0, [self.time.millis(), watermark.millis(), split.0.into(), index as i64, branch.into()]);
    }

    #[inline]
    pub(crate) fn unpack(from: &mut Reader<'_>) -> wire::Result<Self> {
        let [time, watermark, split, index, branch] = from.changes(0)?;
        let (watermark, split) = (Timestamp::from_millis(watermark), SplitId(split as u32));
        let order = Order { watermark, split, index: index as u64, branch: branch as u32 };
        Ok(Self { time: Timestamp::from_millis(time), order })
    }
}

#[inline]
pub(crate) fn just_before(time: Timestamp) -> Timestamp {
    Timestamp::from_millis(time.millis().saturating_sub(1))
}

#[inline]
pub(crate) fn just_after(time: Timestamp) -> Timestamp {
    Timestamp::from_millis(time.millis().saturating_add(1))
}

/// A source's split, or the step that made a record. Splits sort by source and then by number, and steps after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct SplitId(u32);

impl SplitId {
    const BITS: u32 = 22;
    pub(crate) const MAX_SPLITS: usize = 1 << Self::BITS;
    pub(crate) const MAX_SOURCES: usize = 1000;
    /// Sorts before every split.
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn new(source: usize, split: usize) -> Self {
        Self(((source as u32 + 1) << Self::BITS) | split as u32)
    }

    pub(crate) fn of_step(step: usize) -> Self {
        Self::new(Self::MAX_SOURCES, step)
    }

    /// The step that made the record, if one did.
    pub(crate) fn step(self) -> Option<usize> {
        self.0.checked_sub(Self::of_step(0).0).map(|step| step as usize)
    }

    /// The source's number and the split's, unless a step made the record.
    pub(crate) fn parts(self) -> Option<(usize, usize)> {
        let source = ((self.0 >> Self::BITS) as usize).checked_sub(1).filter(|&source| source < Self::MAX_SOURCES)?;
        Some((source, self.0 as usize % Self::MAX_SPLITS))
    }
}

/// Gives records with one cause distinct orders, so that they can part ways and still meet again in sequence.
///
/// Room runs out only when one input record has become some 2³⁰ others.
pub(crate) fn separate_siblings<T>(records: &mut [Stamped<T>]) {
    for siblings in records.chunk_by_mut(|a, b| a.0.order == b.0.order).filter(|siblings| siblings.len() > 1) {
        let middle = u64::from(siblings[0].0.order.branch);
        let radius = middle & middle.wrapping_neg();
        let child_radius = radius / (siblings.len() as u64).next_power_of_two();
        if child_radius > 0 {
            for (nth, (stamp, _)) in (0..).zip(siblings) {
                stamp.order.branch = (middle - radius + (2 * nth + 1) * child_radius) as u32;
            }
        }
    }
}

/// Walks sorted parts in merged order, a stretch of one part at a time.
#[inline]
pub(crate) fn merge_stretches<R>(
    parts: &[&[R]],
    order: impl Fn(&R) -> &Order,
    mut visit: impl FnMut(usize, Range<usize>),
) {
    let heads = parts.iter().enumerate().filter_map(|(part, records)| Some((order(records.first()?), part, 0)));
    let mut heads: BinaryHeap<_> = heads.map(Reverse).collect();
    let Some(Reverse((_, mut part, mut start))) = heads.pop() else { return };
    while let Some(mut rival) = heads.peek_mut() {
        let Reverse((bound, next_part, next_start)) = *rival;
        let records = parts[part];
        let end = match records.last() {
            Some(last) if order(last) <= bound => records.len(),
            _ => start + 1 + records[start + 1..].iter().take_while(|record| order(record) <= bound).count(),
        };
        visit(part, start..end);
        match records.get(end) {
            Some(record) => *rival = Reverse((order(record), part, end)),
            None => drop(PeekMut::pop(rival)),
        }
        (part, start) = (next_part, next_start);
    }
    visit(part, start..parts[part].len());
}

/// The records of sorted parts, in merged order.
pub(crate) struct Merged<T> {
    parts: Vec<std::vec::IntoIter<Stamped<T>>>,
    stretches: std::vec::IntoIter<(usize, usize)>,
    part: usize,
    left_in_stretch: usize,
}

impl<T> Merged<T> {
    pub(crate) fn new(parts: Vec<Vec<Stamped<T>>>) -> Self {
        let mut stretches = Vec::new();
        let slices: Vec<_> = parts.iter().map(Vec::as_slice).collect();
        merge_stretches(&slices, |record| &record.0.order, |part, range| stretches.push((part, range.len())));
        let parts = parts.into_iter().map(Vec::into_iter).collect();
        Self { parts, stretches: stretches.into_iter(), part: 0, left_in_stretch: 0 }
    }

    /// Something of each record, in merged order. None may have been taken yet.
    pub(crate) fn preview<U>(&self, look: impl Fn(&T) -> U) -> Vec<U> {
        let mut parts: Vec<_> = self.parts.iter().map(|part| part.as_slice().iter()).collect();
        let mut seen = Vec::with_capacity(self.size_hint().0);
        for &(part, len) in self.stretches.as_slice() {
            seen.extend(parts[part].by_ref().take(len).map(|(_, record)| look(record)));
        }
        seen
    }
}

impl<T> Iterator for Merged<T> {
    type Item = Stamped<T>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.left_in_stretch == 0 {
            (self.part, self.left_in_stretch) = self.stretches.next()?;
        }
        self.left_in_stretch -= 1;
        self.parts[self.part].next()
    }

    /// Unlike `next`, this never moves a record through an `Option`, which stalls the processor for many types.
    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(mut self, init: B, mut fold: F) -> B {
        let stretches = std::iter::once((self.part, self.left_in_stretch)).filter(|&(_, len)| len > 0);
        stretches
            .chain(self.stretches)
            .fold(init, |so_far, (part, len)| self.parts[part].by_ref().take(len).fold(so_far, &mut fold))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.parts.iter().map(ExactSizeIterator::len).sum();
        (left, Some(left))
    }
}

/// Sorted parts as one, with no copy when only one has records.
pub(crate) fn merge<T>(mut parts: Vec<Vec<Stamped<T>>>) -> Vec<Stamped<T>> {
    parts.retain(|part| !part.is_empty());
    if parts.len() <= 1 {
        return parts.pop().unwrap_or_default();
    }
    let mut merged = Vec::with_capacity(parts.iter().map(Vec::len).sum());
    Merged::new(parts).for_each(|record| merged.push(record));
    merged
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn merging_equals_sorting(mut parts in prop::collection::vec(prop::collection::vec(0..50_u64, 0..20), 0..6)) {
            parts.iter_mut().for_each(|part| part.sort_unstable());
            let mut sorted = parts.concat();
            sorted.sort_unstable();
            let stamp = |part: Vec<u64>| part.into_iter().map(|n| (Stamp::read(SplitId::FIRST, n), n)).collect();
            let merged = merge(parts.into_iter().map(stamp).collect());
            prop_assert_eq!(merged.into_iter().map(|(_, n)| n).collect::<Vec<_>>(), sorted);
        }

        #[test]
        fn siblings_stay_in_order_through_generations(fan_outs in prop::collection::vec(1..9_usize, 1..5)) {
            let mut records = vec![(Stamp::read(SplitId::FIRST, 0), ())];
            for fan_out in fan_outs {
                records = records.iter().enumerate().flat_map(|(n, record)| vec![*record; 1 + n % 2 * fan_out + fan_out]).collect();
                separate_siblings(&mut records);
                prop_assert!(records.is_sorted_by(|a, b| a.0.order < b.0.order));
            }
        }
    }
}
