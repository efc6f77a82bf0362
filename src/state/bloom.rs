//! A Bloom filter that grows, so that its error holds however many keys arrive.

use fastbloom::BloomFilter;
use serde::{Deserialize, Serialize};
use sluiceway_checkpoint::Entry;
use sluiceway_connector::{Result, codec};

use super::key::{self, KEY_GROUPS};
use super::map::Marks;
use super::spill::Scale;
use super::{Changes, NEVER, Table};

/// How many keys the first filter is made for. Each next one takes twice as many.
const FIRST_CAPACITY: u64 = 256;

/// A chain of filters. The k-th has the error `rate × 0.1 × 0.8ᵏ`, so that together they stay under half the rate.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GrowingBloom {
    filters: Vec<Filter>,
    /// How many keys it has taken for new.
    count: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "StoredFilter", try_from = "StoredFilter")]
struct Filter(BloomFilter);

impl GrowingBloom {
    /// Adds the key with this hash, and says whether it seemed new.
    #[inline]
    pub(crate) fn insert(&mut self, hash: u64, rate: f64) -> bool {
        // The keys of one filter have their top bits in common.
        let hash = key::spread(hash);
        if self.filters.iter().rev().any(|filter| filter.0.contains_hash(hash)) {
            return false;
        }
        let length = self.filters.len();
        if self.count == FIRST_CAPACITY * ((1 << length) - 1) {
            let rate = rate * 0.1 * 0.8_f64.powi(length as i32);
            let filter = BloomFilter::with_false_pos(rate).seed(&0).expected_items((FIRST_CAPACITY << length) as usize);
            self.filters.push(Filter(filter));
        }
        if let Some(newest) = self.filters.last_mut() {
            newest.0.insert_hash(hash);
        }
        self.count += 1;
        true
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }
}

#[derive(Serialize, Deserialize)]
struct StoredFilter {
    hashes: u32,
    #[serde(with = "serde_bytes")]
    bits: Vec<u8>,
}

impl From<Filter> for StoredFilter {
    fn from(Filter(filter): Filter) -> Self {
        Self { hashes: filter.num_hashes(), bits: filter.iter().flat_map(u64::to_le_bytes).collect() }
    }
}

impl TryFrom<StoredFilter> for Filter {
    type Error = &'static str;

    fn try_from(StoredFilter { hashes, bits }: StoredFilter) -> Result<Self, Self::Error> {
        match bits.as_chunks() {
            (words @ [_, ..], []) => {
                let words = words.iter().copied().map(u64::from_le_bytes).collect();
                Ok(Self(BloomFilter::from_vec(words).seed(&0).hashes(hashes)))
            }
            _ => Err("a Bloom filter is not a whole number of words"),
        }
    }
}

/// A growing filter for each key group, which lets the groups change workers.
pub(crate) struct BloomTable {
    groups: Vec<GrowingBloom>,
    changed: Marks,
}

impl BloomTable {
    pub(crate) fn new() -> Self {
        Self { groups: vec![GrowingBloom::default(); KEY_GROUPS], changed: Marks::default() }
    }

    #[inline]
    pub(crate) fn insert(&mut self, hash: u64, rate: f64) -> bool {
        let group = usize::from(key::group(hash));
        let is_new = self.groups[group].insert(hash, rate);
        if is_new {
            self.changed.set(group);
        }
        is_new
    }
}

impl Table for BloomTable {
    fn restore(&mut self, entry: Entry<'_>) -> Result<()> {
        self.groups[usize::from(key::group(entry.hash))] = codec::decode(entry.value.unwrap_or_default())?;
        Ok(())
    }

    fn save(&mut self, changes: &mut Changes) -> Result<u64> {
        for group in self.changed.drain() {
            changes.put(key::first_hash(group), NEVER, &group, &self.groups[group])?;
        }
        Ok(self.groups.iter().filter(|filter| filter.count > 0).count() as u64)
    }

    fn items(&self) -> usize {
        self.groups.iter().map(|group| group.filters.len()).sum()
    }

    /// Every key looks all over its filters, so they stay in memory, and leave that much less to other tables.
    fn weigh(&self, scale: &mut Scale) {
        self.groups.iter().flat_map(|group| &group.filters).for_each(|filter| scale.add(filter.0.num_bits() / 8));
    }
}
