//! What process 0 and a follower tell each other.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sluiceway_cluster::wire::{self, Reader, Wire, Writer};
use sluiceway_connector::{Error, Result, Timestamp};

use crate::runtime::coordinator::Encoded;
use crate::runtime::leader::{Positions, Repeat};
use crate::runtime::round::{Ending, Originals, Report};
use crate::runtime::stamp::{NO_TIME, Origin, SplitId, Stamp};
use crate::runtime::watch::Pulse;
use crate::summary::{Counts, Outcome};

/// From process 0. The first is a start or a verdict, and the last a verdict.
#[derive(Serialize, Deserialize)]
pub(super) enum Directive {
    Start(Start),
    Round(Plan),
    CheckpointCompleted(u64),
    Question(Question),
    Verdict(Verdict),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    /// The bytes that some rejects were read from, in a round that is still in flight.
    Originals { round: u64, wanted: BTreeSet<Origin> },
    /// A block of state that its reports left out, by number. Together they may be more than memory holds.
    Block(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) attempt: u64,
    pub(super) threads: usize,
    /// The description of the checkpoint to restore.
    pub(super) checkpoint: Option<ByteBuf>,
    pub(super) positions: Positions,
    pub(super) is_watched: bool,
}

/// A round, without its input.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) number: u64,
    pub(crate) now: Timestamp,
    pub(crate) repeats: Vec<Repeat>,
    /// Whether a follower may add chunks of its own splits.
    pub(crate) reads: bool,
    pub(crate) ended: Vec<bool>,
    pub(crate) checkpoint: Option<u64>,
    pub(crate) last: Option<Ending>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Verdict {
    /// The job will start again from its last checkpoint, for this reason.
    Again(Error),
    End(Result<(Outcome, Counts)>),
}

/// From a follower.
#[derive(Serialize, Deserialize)]
pub(super) enum Note {
    /// Its splits need a round, at once if they have a backlog.
    News {
        backlog: bool,
    },
    /// Its workers have finished the oldest round that it had not reported.
    Finished {
        reports: Vec<Report>,
        intake: Intake,
    },
    Originals(Originals),
    Block(ByteBuf),
    Pulse(Pulse),
    Stop,
    Failed(Error),
}

/// What a follower read of its own splits in a round.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Intake {
    pub(super) any: bool,
    pub(super) ended: Vec<SplitId>,
    /// If the round takes a checkpoint.
    pub(super) positions: Option<Positions>,
}

/// A note, with any output for the sinks, by outlet.
pub(super) struct Envelope {
    pub(super) note: Note,
    pub(super) outputs: Vec<(usize, Encoded)>,
}

impl From<Note> for Envelope {
    fn from(note: Note) -> Self {
        Self { note, outputs: Vec::new() }
    }
}

impl Wire for Envelope {
    fn put(&self, out: &mut Writer) -> wire::Result<()> {
        self.note.put(out)?;
        out.number(self.outputs.len() as u64);
        for (outlet, Encoded { output, orders }) in &self.outputs {
            out.number(*outlet as u64);
            out.bytes(&output.header);
            out.number(orders.len() as u64);
            out.number(output.size() as u64);
            out.reserve(output.size() + 8 * orders.len());
            for (record, &order) in output.iter().zip(orders) {
                Stamp { time: NO_TIME, order }.pack(out);
                out.bytes(record.key);
                out.bytes(record.value);
            }
        }
        Ok(())
    }

    fn take(from: &mut Reader<'_>) -> wire::Result<Self> {
        let note = Note::take(from)?;
        let outputs = (0..from.count()?).map(|_| {
            let (outlet, mut encoded) = (from.number()? as usize, Encoded::default());
            encoded.output.header = from.bytes()?.to_vec();
            let records = from.count()?;
            encoded.output.reserve(records, from.count()?);
            encoded.orders.reserve(records);
            for _ in 0..records {
                encoded.orders.push(Stamp::unpack(from)?.order);
                encoded.output.push(from.bytes()?, from.bytes()?);
            }
            Ok((outlet, encoded))
        });
        Ok(Self { note, outputs: outputs.collect::<wire::Result<_>>()? })
    }
}

pub(super) fn encode(message: &impl Wire) -> Vec<u8> {
    wire::encode(message).expect("the engine's own types always serialize")
}

pub(super) fn decode<M: Wire>(bytes: &[u8]) -> Result<M> {
    wire::decode(bytes).map_err(|cause| Error::lasting(cause).at("a message from another process makes no sense"))
}
