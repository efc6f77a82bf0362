//! Rows on the disk, by key. Only this file knows `lsm-tree`, the engine under `fjall`.
//!
//! A table spills in sorted batches and a crash loses nothing that matters, so it needs no journal and no memtable.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::thread::JoinHandle;

use bytesize::ByteSize;
use fastbloom::BloomFilter;
use lsm_tree::compaction::filter::Context;
use lsm_tree::compaction::{CompactionFilter, Factory, ItemAccessor, Leveled, Verdict};
use lsm_tree::config::{BlockSizePolicy, PinningPolicy, RestartIntervalPolicy};
use lsm_tree::{
    AbstractTree, AnyTree, Cache, Config, DescriptorTable, Guard, InternalValue, SeqNo, SequenceNumberCounter, Slice,
    ValueType,
};
use sluiceway_connector::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::disk::Folder;
use super::{Bucket, Budget, Disk, Scratch};

/// There are no snapshots: every read is of the newest rows, and no older one need be kept.
const NEWEST: SeqNo = SeqNo::MAX;
/// How many batches gather before they are merged. A lookup asks the filter of each.
const BATCHES: u64 = 8;
/// `lsm-tree` cuts a batch into files of this size.
const FILE_BYTES: u64 = 64 << 20;
const OPEN_FILES: usize = 64;

/// Shared by a worker's stores.
pub(super) type Caches = (Arc<Cache>, Arc<DescriptorTable>);

/// When a row dies, given its key and value. It must not decrease for a key.
type Expiry = fn(&[u8], &[u8]) -> i64;

/// Takes a row's key and value, and says whether to go on.
type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool>;

pub(crate) struct Store {
    tree: AnyTree,
    batch_numbers: SequenceNumberCounter,
    sieve: Sieve,
    reaper: Reaper,
    merging: Option<JoinHandle<lsm_tree::Result<()>>>,
    /// The size of the largest batch.
    batch_bytes: u64,
    /// Whether a batch has come since the last merge began.
    has_grown: bool,
    budget: Budget,
    scratch: Scratch,
    _folder: Folder,
}

pub(crate) struct Row(Slice, Slice);

impl Row {
    /// Empties the bucket. One that is empty already deletes the key.
    #[inline]
    pub(crate) fn new(key: &[u8], bucket: &mut Bucket) -> Self {
        let row = Self(key.into(), bucket.0.as_slice().into());
        bucket.0.clear();
        row
    }
}

impl Store {
    /// The store in `place`, which is made on first use.
    pub(crate) fn of<'a>(place: &'a mut Option<Box<Self>>, disk: &Disk, expiry: Expiry) -> Result<&'a mut Self> {
        match place {
            Some(store) => Ok(store),
            None => Ok(place.insert(Box::new(Self::open(disk, expiry).map_err(|error| failed(&disk.scratch, error))?))),
        }
    }

    fn open(Disk { ledger, scratch, .. }: &Disk, expiry: Expiry) -> lsm_tree::Result<Self> {
        let (budget, folder) = (ledger.budget, Folder::new(&scratch.root)?);
        let (blocks, files) = ledger.caches.get_or_init(|| {
            (Arc::new(Cache::with_capacity_bytes(budget.cache as u64)), Arc::new(DescriptorTable::new(OPEN_FILES)))
        });
        let reaper = Reaper { expiry, horizon: Arc::new(AtomicI64::new(i64::MIN)), cancelled: Arc::default() };
        let batch_numbers = SequenceNumberCounter::default();
        // Only the filters of the newest files stay in memory whole. All else passes through the cache in small parts.
        let tree = Config::new(folder.path(), batch_numbers.clone(), Default::default())
            .use_cache(Arc::clone(blocks))
            .use_descriptor_table(Some(Arc::clone(files)))
            .data_block_size_policy(BlockSizePolicy::all(2048))
            .data_block_restart_interval_policy(RestartIntervalPolicy::all(8))
            .index_block_partitioning_policy(PinningPolicy::all(true))
            .filter_block_partitioning_policy(PinningPolicy::new([false, true]))
            .filter_block_pinning_policy(PinningPolicy::new([true, false]))
            .with_compaction_filter_factory(Some(Arc::new(reaper.clone())))
            .open()?;
        let (sieve, scratch) =
            (Sieve::new(budget.sieves.min(4 * budget.tables) / ledger.holders.get().max(1)), scratch.clone());
        Ok(Self {
            tree,
            batch_numbers,
            sieve,
            reaper,
            merging: None,
            batch_bytes: 0,
            has_grown: false,
            budget,
            scratch,
            _folder: folder,
        })
    }

    pub(crate) fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<impl AsRef<[u8]> + use<>>> {
        if !self.sieve.may_have(key) {
            return Ok(None);
        }
        self.tree.get(key, NEWEST).map_err(|error| failed(&self.scratch, error))
    }

    /// Shows the rows in a range of keys, in order.
    pub(crate) fn scan(&self, keys: RangeInclusive<&[u8]>, visit: Visit<'_>) -> Result<()> {
        for row in self.tree.range::<&[u8], _>(keys, NEWEST, None) {
            let (key, value) = row.into_inner().map_err(|error| failed(&self.scratch, error))?;
            if !visit(&key, &value)? {
                break;
            }
        }
        Ok(())
    }

    /// Adds rows, which come in the order of their keys, or fail to be encoded.
    pub(crate) fn write(&mut self, rows: &mut dyn Iterator<Item = Result<Row>>) -> Result<()> {
        if self.tree.l0_run_count() as u64 >= 3 * BATCHES {
            self.await_merge()?;
        }
        let (before, mut sieve, mut refusal) = (self.tree.disk_space(), std::mem::take(&mut self.sieve), None);
        let checked = rows.map(|row| self.check(row)).map_while(|row| row.map_err(|error| refusal = Some(error)).ok());
        self.add(checked.inspect(|row| sieve.insert(&row.0))).map_err(|error| failed(&self.scratch, error))?;
        self.batch_bytes = self.batch_bytes.max(self.tree.disk_space().saturating_sub(before));
        (self.sieve, self.has_grown) = (sieve, true);
        refusal.map_or(Ok(()), Err)
    }

    fn check(&self, row: Result<Row>) -> Result<Row> {
        let row = row.map_err(|cause| self.scratch.unwritable(cause))?;
        if row.1.len() > self.budget.total {
            let (step, size) = (&self.scratch.step, ByteSize(row.1.len() as u64));
            return Err(Error::lasting(format_args!(
                "one key of `{step}` holds {size}, and must fit in memory; give more --memory, or split the key"
            )));
        }
        Ok(row)
    }

    fn add(&self, rows: impl Iterator<Item = Row>) -> lsm_tree::Result<()> {
        // A flushed file keeps its filter in memory, which makes lookups quick. An ingested one does not.
        if self.tree.pinned_filter_size() < self.budget.filters {
            let number = self.batch_numbers.next();
            let rows = rows.map(|Row(key, value)| {
                let kind = if value.is_empty() { ValueType::Tombstone } else { ValueType::Value };
                Ok(InternalValue::from_components(key, value, number, kind))
            });
            return match self.tree.flush_to_tables(rows)? {
                Some((files, _)) if !files.is_empty() => self.tree.register_tables(&files, None, None, &[], NEWEST),
                _ => Ok(()),
            };
        }
        let mut batch = self.tree.ingestion()?;
        for Row(key, value) in rows {
            if value.is_empty() { batch.write_tombstone(key)? } else { batch.write(key, value)? }
        }
        batch.finish()
    }

    /// Keeps merging going, beside the worker. At most `live` rows outlast `horizon` and have not been replaced.
    pub(crate) fn tend(&mut self, live: usize, horizon: i64) -> Result<()> {
        self.reaper.horizon.store(horizon, Relaxed);
        if self.merging.as_ref().is_some_and(|merging| !merging.is_finished()) {
            return Ok(());
        }
        self.await_merge()?;
        let is_mostly_dead = self.tree.approximate_len() > 4 * live;
        if std::mem::take(&mut self.has_grown) || is_mostly_dead {
            let (tree, batch_bytes) = (self.tree.clone(), self.batch_bytes.max(1));
            let merge =
                move || if is_mostly_dead { tree.major_compact(FILE_BYTES, NEWEST) } else { level(&tree, batch_bytes) };
            let thread = std::thread::Builder::new().name("scratch-upkeep".into()).spawn(merge);
            self.merging = Some(thread.map_err(|cause| Error::lasting(cause).at("cannot start a thread"))?);
        }
        Ok(())
    }

    fn await_merge(&mut self) -> Result<()> {
        match self.merging.take().map(JoinHandle::join) {
            Some(Ok(outcome)) => outcome.map_err(|error| failed(&self.scratch, error)),
            Some(Err(_)) => Err(self.scratch.failed("merging its files panicked")),
            None => Ok(()),
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.reaper.cancelled.store(true, Relaxed);
        let _ = self.await_merge();
    }
}

/// Merges until the levels are in shape. The first takes `BATCHES²` batches, so a small store needs no other.
fn level(tree: &AnyTree, batch_bytes: u64) -> lsm_tree::Result<()> {
    let files = u8::try_from(BATCHES * batch_bytes.div_ceil(FILE_BYTES)).unwrap_or(u8::MAX);
    let file_bytes = (BATCHES * batch_bytes).clamp(1 << 20, BATCHES * FILE_BYTES);
    let strategy = Arc::new(Leveled::default().with_l0_threshold(files).with_table_target_size(file_bytes));
    let shape = || (tree.disk_space(), (0..).map_while(|level| tree.level_table_count(level)).collect::<Vec<_>>());
    loop {
        let before = shape();
        tree.compact(Arc::clone(&strategy) as _, NEWEST)?;
        if shape() == before {
            return Ok(());
        }
    }
}

#[cold]
fn failed(scratch: &Scratch, error: lsm_tree::Error) -> Error {
    match error {
        lsm_tree::Error::Io(cause) => scratch.failed(cause),
        damage => scratch.failed(format_args!("a file is damaged ({damage:?})")),
    }
}

/// One filter for all keys, so that a new key costs a cache miss or two and not a look at each level.
///
/// It cannot forget. Once it is too full to help it is dropped, and the tree's own filters take over.
#[derive(Default)]
struct Sieve {
    filter: Option<BloomFilter>,
    /// How many more keys it can take.
    room: usize,
}

impl Sieve {
    fn new(bytes: usize) -> Self {
        let bits = 8 * bytes.max(64);
        Self { filter: Some(BloomFilter::with_num_bits(bits).seed(&0).hashes(3)), room: bits / 2 }
    }

    fn insert(&mut self, key: &[u8]) {
        if self.filter.as_mut().is_some_and(|filter| !filter.insert_hash(xxh3_64(key))) {
            self.room -= 1;
            self.filter.take_if(|_| self.room == 0);
        }
    }

    fn may_have(&self, key: &[u8]) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.contains_hash(xxh3_64(key)))
    }
}

/// Drops dead rows from a merge, and ends one that is no longer wanted.
#[derive(Clone)]
struct Reaper {
    expiry: Expiry,
    horizon: Arc<AtomicI64>,
    cancelled: Arc<AtomicBool>,
}

impl Factory for Reaper {
    fn name(&self) -> &str {
        "expiry"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(self.clone())
    }
}

impl CompactionFilter for Reaper {
    fn filter_item(&mut self, row: ItemAccessor<'_>, _: &Context) -> lsm_tree::Result<Verdict> {
        if self.cancelled.load(Relaxed) {
            return Err(std::io::Error::other("cancelled").into());
        }
        let horizon = self.horizon.load(Relaxed);
        let is_dead = horizon > i64::MIN && (self.expiry)(row.key(), &row.value()?) <= horizon;
        Ok(if is_dead { Verdict::Destroy } else { Verdict::Keep })
    }
}
