//! The object that makes a checkpoint: it describes the state and the sinks, and holds the pending output.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sluiceway_connector::{Error, Output, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::state::{Block, Table};
use crate::store::{DataId, Object, Store, WriteId};
use crate::varint;

const MAGIC: &[u8; 8] = b"SLUICEWY";
const VERSION: u32 = 1;

/// Present once a location has held a checkpoint, so that one whose manifest is lost does not pass for a new one.
pub(crate) const STARTED: &str = "sluiceway-checkpoints";

/// How often a reader starts over when a running job has removed what it was about to read.
pub(crate) const REREADS: usize = 20;

/// Output that a checkpoint holds, by sink. No `Output` in it is empty.
pub(crate) type Pending = BTreeMap<String, Output>;

/// Fields are stored by position, here and in all that it contains, so any change needs a new [`VERSION`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) job: String,
    /// Random, and fixed by the first checkpoint.
    pub(crate) run_id: u64,
    /// The kept checkpoint that the run started from.
    pub(crate) origin: Option<Origin>,
    /// The epoch that took the checkpoint, as sinks are told it.
    pub(crate) sink_epoch: u64,
    /// Added to the location's epochs for sinks, so that theirs goes on rising when a kept checkpoint moves.
    pub(crate) epoch_offset: u64,
    pub(crate) number: u64,
    pub(crate) finished: bool,
    pub(crate) steps: BTreeMap<String, StoredStep>,
    pub(crate) sinks: BTreeMap<String, StoredSink>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// As the user wrote it.
    pub(crate) name: String,
    pub(crate) fingerprint: Fingerprint,
}

/// Tells one checkpoint from another, wherever they are stored: run id, sinks' epoch and number.
pub(crate) type Fingerprint = [u64; 3];

/// What a checkpoint holds of one step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredStep {
    /// As in [`StepSnapshot`](crate::StepSnapshot).
    pub shape: String,
    /// As in [`StepSnapshot`](crate::StepSnapshot).
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
    pub(crate) tables: BTreeMap<String, Table>,
}

impl StoredStep {
    /// About how many entries of the table are alive.
    pub fn entries(&self, table: &str) -> u64 {
        self.tables.get(table).map_or(0, |table| table.live)
    }

    /// The bytes stored for it, including entries that await compaction.
    pub fn bytes(&self) -> u64 {
        self.value.len() as u64 + self.tables.values().flat_map(Table::blocks).map(|block| block.len).sum::<u64>()
    }

    /// The names of its tables.
    pub fn tables(&self) -> impl Iterator<Item = &str> {
        self.tables.keys().map(String::as_str)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSink {
    pub(crate) identity: String,
    pub(crate) publishes: bool,
    /// Whether the destination has been made ours. Until a checkpoint says so, nothing is written to it.
    pub(crate) opened: bool,
    pub(crate) slots: [Slot; 1],
}

/// A slot's progress, not counting the pending output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub(crate) published: u64,
    pub(crate) cursor: u64,
}

impl Manifest {
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        [self.run_id, self.sink_epoch, self.number]
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.steps.values().flat_map(|step| step.tables.values()).flat_map(Table::blocks)
    }

    pub(crate) fn objects(&self) -> BTreeSet<DataId> {
        self.blocks().map(|block| block.object).collect()
    }

    pub(crate) fn encode(&self, pending: &Pending) -> Result<Bytes> {
        let description = rmp_serde::to_vec(self).map_err(Error::lasting)?;
        let output_bytes: usize = pending.values().map(|output| output.size() + 4 * output.len()).sum();
        let mut out = Vec::with_capacity(description.len() + output_bytes + 1024);
        out.extend_from_slice(MAGIC);
        out.extend_from_slice(&VERSION.to_le_bytes());
        varint::put_bytes(&mut out, &description);
        for (sink, output) in pending {
            varint::put_bytes(&mut out, sink.as_bytes());
            varint::put(&mut out, 0); // The slot.
            varint::put_bytes(&mut out, &output.header);
            varint::put(&mut out, output.len());
            for record in output.iter() {
                varint::put_bytes(&mut out, record.key);
                varint::put_bytes(&mut out, record.value);
            }
        }
        out.extend_from_slice(&xxh3_64(&out).to_le_bytes());
        Ok(out.into())
    }
}

/// A manifest object, read back.
#[derive(Default)]
pub(crate) struct Checkpoint {
    pub(crate) manifest: Manifest,
    pub(crate) pending: Pending,
}

impl Checkpoint {
    pub(crate) fn read(store: &Store, name: &str) -> Result<Option<Self>> {
        let Some(bytes) = store.read(name)? else { return Ok(None) };
        let (version, body) =
            unwrap(&bytes).ok_or_else(|| store.damaged(name, "is cut short or has a wrong checksum"))?;
        if version != VERSION {
            return Err(Error::lasting(format_args!(
                "{} is in checkpoint format {version}, but this build reads only format {VERSION}; use a newer \
                 Sluiceway",
                store.place(name)
            )));
        }
        Self::decode(body).map(Some).ok_or_else(|| store.damaged(name, "cannot be decoded"))
    }

    /// The newest checkpoint of a location. An older one never stands in for it, since its output may be out.
    pub(crate) fn newest(store: &Store) -> Result<Option<(WriteId, Self)>> {
        for _ in 0..REREADS {
            let names = store.list()?;
            match newest_in(&names) {
                Some(id) => {
                    if let Some(checkpoint) = Self::read(store, &id.manifest_name())? {
                        return Ok(Some((id, checkpoint)));
                    }
                }
                None if names.iter().any(|name| name == STARTED) => {}
                None => return Ok(None),
            }
        }
        Err(store.missing("*.manifest"))
    }

    /// How many records the sink will have published once the pending ones are out.
    pub(crate) fn total(&self, sink: &str) -> u64 {
        let published = self.manifest.sinks.get(sink).map_or(0, |stored| stored.slots[0].published);
        published + self.pending.get(sink).map_or(0, |output| output.len() as u64)
    }

    fn decode(mut body: &[u8]) -> Option<Self> {
        let body = &mut body;
        let manifest: Manifest = rmp_serde::from_slice(varint::take_bytes(body)?).ok()?;
        let mut pending = Pending::new();
        while !body.is_empty() {
            let sink = str::from_utf8(varint::take_bytes(body)?).ok()?;
            manifest.sinks.get(sink)?.slots.get(varint::take(body)?)?;
            let output = pending.entry(sink.to_owned()).or_default();
            output.header = varint::take_bytes(body)?.to_vec();
            for _ in 0..varint::take(body)? {
                output.push(varint::take_bytes(body)?, varint::take_bytes(body)?);
            }
        }
        Some(Self { manifest, pending })
    }
}

pub(crate) fn newest_in(names: &[String]) -> Option<WriteId> {
    let manifests =
        names.iter().filter_map(|name| Object::parse(name)).filter(|object| matches!(object, Object::Manifest(_)));
    manifests.map(Object::write).max()
}

/// Checks the envelope, which every version shares, and returns the version and the body.
fn unwrap(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (checked, checksum) = bytes.split_last_chunk()?;
    let (version, body) = checked.strip_prefix(MAGIC)?.split_first_chunk()?;
    (xxh3_64(checked) == u64::from_le_bytes(*checksum)).then_some((u32::from_le_bytes(*version), body))
}
