use std::collections::BTreeSet;

use sluiceway_connector::Result;

use crate::kept::{self, Kept};
use crate::manifest::{Checkpoint, REREADS, StoredStep};
use crate::store::{IfAbsent, Store};

/// A location seen from outside. Nothing done through it disturbs a job that is running there.
pub struct Location {
    pub(crate) store: Store,
}

impl Location {
    /// Opens a folder that exists, or `s3://BUCKET/PATH`.
    pub fn open(location: &str) -> Result<Self> {
        Ok(Self { store: Store::open(location, IfAbsent::Fail)? })
    }

    /// Describes the checkpoint that the job would resume from.
    pub fn newest(&self) -> Result<Option<Summary>> {
        Ok(Checkpoint::newest(&self.store)?.map(|(_, checkpoint)| Summary::of(&checkpoint)))
    }

    /// Describes the kept checkpoints in order of name, or says what is wrong with each.
    pub fn kept(&self) -> Result<Vec<(String, Result<Summary>)>> {
        let describe = |name: String| {
            let checkpoint = Kept::at(&self.store, &name).and_then(|kept| kept.read()).transpose()?;
            Some((name, checkpoint.map(|checkpoint| Summary::of(&checkpoint))))
        };
        Ok(Kept::names(&self.store)?.into_iter().filter_map(describe).collect())
    }

    /// Reads every byte of the newest checkpoint, and fails with the first damage.
    pub fn verify(&self) -> Result<Summary> {
        let mut sound = BTreeSet::new();
        let newest = || Checkpoint::newest(&self.store)?.ok_or_else(|| kept::no_checkpoint(&self.store));
        let (mut id, mut checkpoint) = newest()?;
        let mut rereads = 0;
        loop {
            let verified: Result<()> = checkpoint.manifest.blocks().try_for_each(|block| {
                if !sound.contains(&(block.object, block.offset)) {
                    block.read(&self.store)?;
                    sound.insert((block.object, block.offset));
                }
                Ok(())
            });
            let Err(error) = verified else { return Ok(Summary::of(&checkpoint)) };
            // A running job may have moved on, and deleted what only the older checkpoint needed.
            let failed = id;
            (id, checkpoint) = newest()?;
            rereads += 1;
            if id == failed || rereads == REREADS {
                return Err(error);
            }
        }
    }

    /// Reads every byte of a kept checkpoint, and fails with the first damage.
    pub fn verify_kept(&self, name: &str) -> Result<Summary> {
        let kept = Kept::at(&self.store, name)?;
        let checkpoint = kept.require()?;
        checkpoint.manifest.blocks().try_for_each(|block| block.read(&kept.store).map(drop))?;
        Ok(Summary::of(&checkpoint))
    }

    /// Keeps the newest checkpoint under a name that no other has.
    pub fn keep(&self, name: &str) -> Result<Summary> {
        Ok(Summary::of(&Kept::at(&self.store, name)?.keep(&self.store)?))
    }

    /// Deletes a kept checkpoint. Runs that started from it do not need it.
    pub fn forget(&self, name: &str) -> Result<()> {
        Kept::at(&self.store, name)?.forget()
    }
}

/// What a checkpoint holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The job's name.
    pub job: String,
    /// The number of the checkpoint.
    pub number: u64,
    /// Whether the job had ended.
    pub finished: bool,
    /// The kept checkpoint that the run started from.
    pub started_from: Option<String>,
    /// In order of name.
    pub steps: Vec<StepSummary>,
    /// In order of name.
    pub sinks: Vec<SinkSummary>,
}

/// A step in a [`Summary`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepSummary {
    /// The step's name.
    pub name: String,
    /// How the job described it.
    pub shape: String,
    /// As in [`StepSnapshot`](crate::StepSnapshot).
    pub value: Vec<u8>,
    /// Whether it keeps entries by key.
    pub has_tables: bool,
    /// About how many entries are alive in its tables.
    pub entries: u64,
    /// The bytes stored for it, including entries that await compaction.
    pub bytes: u64,
}

impl StepSummary {
    pub(crate) fn of(name: &str, step: &StoredStep) -> Self {
        Self {
            name: name.to_owned(),
            shape: step.shape.clone(),
            value: step.value.clone(),
            has_tables: !step.tables.is_empty(),
            entries: step.tables.values().map(|table| table.live).sum(),
            bytes: step.bytes(),
        }
    }
}

/// A sink in a [`Summary`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SinkSummary {
    /// The sink's name.
    pub name: String,
    /// The identity of its destination.
    pub destination: String,
    /// How many records are known to be published, or `None` if it writes at once and so keeps no count.
    pub published: Option<u64>,
    /// How many more the checkpoint holds, which may or may not have arrived.
    pub pending: u64,
}

impl Summary {
    pub(crate) fn of(Checkpoint { manifest, pending }: &Checkpoint) -> Self {
        let steps = manifest.steps.iter().map(|(name, step)| StepSummary::of(name, step));
        let sinks = manifest.sinks.iter().map(|(name, sink)| SinkSummary {
            name: name.clone(),
            destination: sink.identity.clone(),
            published: sink.publishes.then_some(sink.slots[0].published),
            pending: pending.get(name).map_or(0, |output| output.len() as u64),
        });
        Self {
            job: manifest.job.clone(),
            number: manifest.number,
            finished: manifest.finished,
            started_from: manifest.origin.as_ref().map(|origin| origin.name.clone()),
            steps: steps.collect(),
            sinks: sinks.collect(),
        }
    }
}
