//! Which partition, batch and sequence id each record gets. A replay must repeat all three, so this is a stored format.

use bytes::BytesMut;
use sluiceway_connector::Output;

use crate::client::{Batch, Numbering};

/// The low bits of a sequence id hold the partition count, so that a replay can learn how its commit was routed.
const LAYOUT_BITS: u32 = 12;
pub(super) const MAX_PARTITIONS: u32 = 1 << LAYOUT_BITS;
const BATCH_BYTES: usize = 128 << 10;
/// Records with no key go to the partitions in turn, so many at a time.
const UNKEYED_RUN: u64 = 1024;

/// What a sequence id says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sequence {
    /// Within the slot's numbers for the output that held the message. Each partition's last takes the last of them.
    pub(super) number: u64,
    /// Among how many partitions that output was divided.
    pub(super) partitions: u32,
}

impl Sequence {
    pub(super) fn of(id: u64) -> Self {
        Self { number: id >> LAYOUT_BITS, partitions: (id % u64::from(MAX_PARTITIONS)) as u32 + 1 }
    }

    fn id(self) -> u64 {
        self.number << LAYOUT_BITS | u64::from(self.partitions - 1)
    }
}

pub(super) struct Packer {
    batch_bytes: usize,
    /// For each partition, its records' key hashes and indexes.
    routed: Vec<Vec<(u32, usize)>>,
    buffer: BytesMut,
}

impl Packer {
    pub(super) fn new(max_record_bytes: usize) -> Self {
        Self { batch_bytes: BATCH_BYTES.min(max_record_bytes), routed: Vec::new(), buffer: BytesMut::new() }
    }

    /// Divides records, numbered from `first`, among partitions, and gives `emit` each one's batches in order.
    ///
    /// `seen` is the last id that each partition's broker had taken. A broker drops a batch whole if it has seen its
    /// first id, so none may reach across that one, even if the size limit has changed since.
    pub(super) fn pack(
        &mut self,
        output: &Output,
        first: u64,
        seen: &[Option<u64>],
        mut emit: impl FnMut(usize, Vec<Batch>),
    ) {
        let (partitions, end) = (seen.len() as u32, first + output.len() as u64);
        self.route(output, first, partitions);
        self.buffer.reserve(output.size() + output.len() * Batch::MESSAGE_OVERHEAD);
        for (partition, routed) in self.routed.iter_mut().enumerate().filter(|(_, routed)| !routed.is_empty()) {
            // This brings each key's records together, still in their order.
            routed.sort_by_key(|&(hash, _)| hash);
            let (mut batches, mut packed, mut rest) = (Vec::new(), 0, &routed[..]);
            while let Some(&(_, head)) = rest.first() {
                let id_at = |offset| Sequence { number: end - (rest.len() - offset) as u64, partitions }.id();
                let key = output.get(head).key;
                let mut bytes = key.len();
                let fitting = rest.iter().enumerate().take_while(|&(offset, &(_, index))| {
                    let record = output.get(index);
                    bytes += key.len() + record.value.len() + Batch::MESSAGE_OVERHEAD;
                    offset == 0
                        || (record.key == key
                            && bytes <= self.batch_bytes
                            && Some(id_at(offset - 1)) != seen[partition])
                });
                let (members, later) = rest.split_at(fitting.count());
                let values = members.iter().map(|&(_, index)| output.get(index).value);
                let ids = Numbering { first: id_at(0), step: MAX_PARTITIONS.into() };
                let batch = Batch::pack(key, values, ids, &mut self.buffer);
                (packed, rest) = (packed + batch.size(), later);
                batches.push(batch);
                // The start of a large commit travels while the rest is packed.
                if packed >= BATCH_BYTES || rest.is_empty() {
                    emit(partition, std::mem::take(&mut batches));
                    packed = 0;
                }
            }
            routed.clear();
        }
    }

    fn route(&mut self, output: &Output, first: u64, partitions: u32) {
        self.routed.resize_with(partitions as usize, Vec::new);
        for (index, record) in output.iter().enumerate() {
            let hash = java_hash(record.key);
            let partition = match record.key {
                [] => ((first + index as u64) / UNKEYED_RUN % u64::from(partitions)) as u32,
                _ => hash % partitions,
            };
            self.routed[partition as usize].push((hash, index));
        }
    }
}

/// The Java client's default, `JavaStringHash`: `String.hashCode()` without its sign bit.
#[inline]
fn java_hash(key: &[u8]) -> u32 {
    let add = |hash: u32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let hash = match key.is_ascii() {
        true => key.iter().map(|&byte| byte.into()).fold(0, add),
        false => String::from_utf8_lossy(key).encode_utf16().fold(0, add),
    };
    hash & i32::MAX as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each batch as its partition, first number and count.
    fn packed(keys: &[&str], first: u64, seen: &[Option<u64>]) -> Vec<(usize, u64, u32)> {
        let (mut output, mut found) = (Output::default(), Vec::new());
        keys.iter().for_each(|key| output.push(key.as_bytes(), b"value"));
        Packer::new(1 << 20).pack(&output, first, seen, |partition, batches| {
            found.extend(batches.iter().map(|batch| (partition, Sequence::of(batch.first_id).number, batch.count)));
        });
        found
    }

    #[test]
    fn each_partition_ends_on_the_last_number_of_the_output() {
        assert_eq!(packed(&["a", "b", "c", "a", "b"], 10, &[None; 2]), [(0, 13, 2), (1, 12, 2), (1, 14, 1)]);
    }

    #[test]
    fn keys_with_one_hash_share_no_batch() {
        assert_eq!(packed(&["Aa", "BB", "Aa"], 0, &[None]), [(0, 0, 1), (0, 1, 1), (0, 2, 1)]);
    }

    #[test]
    fn no_batch_reaches_across_what_the_broker_has_seen() {
        let seen = Sequence { number: 2, partitions: 1 }.id();
        assert_eq!(packed(&["a"; 5], 0, &[Some(seen)]), [(0, 0, 3), (0, 3, 2)]);
    }

    #[test]
    fn the_layout_of_a_sequence_id_is_fixed() {
        assert_eq!(Sequence { number: 3, partitions: 4 }.id(), 3 * 4096 + 3);
        assert_eq!(Sequence::of(4095), Sequence { number: 0, partitions: MAX_PARTITIONS });
    }
}
