//! The part that a process plays in reading the sources that a cluster shares.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sluiceway_connector::{Backlog, Error, Result, Sharing, SourceInfo, Split};

use super::{Inputs, Reading, locate};
use crate::Settings;
use crate::runtime::control::guarded;
use crate::runtime::leader::MAX_ROUNDS_IN_FLIGHT;
use crate::runtime::leader::reader::{AnyRead, AnyReader};
use crate::runtime::round::Assignment;
use crate::runtime::seat::Seat;
use crate::runtime::stamp::SplitId;
use crate::settings::CHUNK_BYTES;
use crate::state::spill::Budget;

/// By source, for those that have one.
pub(crate) type Positions = Vec<Option<ByteBuf>>;

/// A read that the leader made of a source shared by chunk, for the other processes to make too.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Repeat {
    pub(super) split: SplitId,
    pub(super) bytes: usize,
    /// Who decodes the chunk, and its size, unless the split ended.
    pub(super) chunk: Option<(usize, usize)>,
}

/// How a source is shared in this job, given what it offers.
pub(super) fn sharing(offered: Sharing, info: &SourceInfo, preloaded: bool, seat: Seat) -> Sharing {
    match (offered, info.finite && info.sequential) {
        _ if seat.share.processes == 1 => Sharing::Alone,
        (Sharing::ByChunk, true) => offered,
        // Only the leader can hold the other sources back until a preloaded one is read.
        (Sharing::BySplit(_), false) if !preloaded => offered,
        _ => Sharing::Alone,
    }
}

/// A round costs a cluster many more wake-ups, so unless told otherwise it takes larger chunks, as memory allows.
pub(super) fn chunk_bytes(settings: &Settings, seat: Seat) -> usize {
    if seat.share.processes == 1 || settings.chunk_bytes != CHUNK_BYTES {
        return settings.chunk_bytes.max(1);
    }
    (Budget::of(settings).output / MAX_ROUNDS_IN_FLIGHT / seat.workers()).clamp(CHUNK_BYTES, 4 * CHUNK_BYTES)
}

impl Inputs {
    pub(crate) fn shares_splits(&self) -> bool {
        self.sources.iter().any(|source| matches!(source.sharing, Sharing::BySplit(_)))
    }

    /// Where the other processes open the shared sources.
    pub(crate) fn starting_points(&mut self) -> Result<Positions> {
        self.positions_where(0, |sharing| !matches!(sharing, Sharing::Alone))
    }

    /// What a follower adds to a checkpoint.
    pub(crate) fn own_positions(&mut self, checkpoint: u64) -> Result<Positions> {
        self.positions_where(checkpoint, |sharing| matches!(sharing, Sharing::BySplit(_)))
    }

    fn positions_where(&mut self, checkpoint: u64, wanted: fn(Sharing) -> bool) -> Result<Positions> {
        let positions = self.sources.iter_mut();
        positions
            .map(|it| wanted(it.sharing).then(|| it.reader.position(checkpoint).map(ByteBuf::from)).transpose())
            .collect()
    }

    /// Makes the leader's reads, and keeps the chunks that are for this process.
    pub(crate) fn repeat(&mut self, repeats: &[Repeat], reading: &mut Reading) -> Result<()> {
        for &Repeat { split: id, bytes, chunk } in repeats {
            let (source, split) = locate(id);
            let source = &mut self.sources[source];
            let differs =
                || Error::lasting("its input differs from that of process 0").at(format_args!("`{}`", source.name));
            let read = guarded(&source.name, || {
                source.reader.splits()?.get(split).ok_or_else(differs)?;
                loop {
                    match source.reader.read(split, bytes)? {
                        AnyRead::Behind => {}
                        read => return Ok(read),
                    }
                }
            })?;
            match (read, chunk) {
                (AnyRead::Chunk(raw, typed), Some((worker, size))) if raw.size() == size => {
                    let is_ours = self.seat.local().contains(&worker);
                    reading.chunks.extend(is_ours.then_some(Assignment { worker, split: id, raw, typed }));
                }
                (AnyRead::End, None) => {}
                _ => return Err(differs()),
            }
        }
        Ok(())
    }

    /// A follower has read one of its splits to the end.
    pub(in crate::runtime::leader) fn ended_elsewhere(&mut self, id: SplitId) {
        let (source, split) = locate(id);
        let source = &mut self.sources[source];
        source.unfinished -= usize::from(split < source.splits.len());
    }
}

/// What a follower has in place of a source that the leader reads alone.
pub(super) struct Elsewhere;

impl AnyReader for Elsewhere {
    fn splits(&mut self) -> Result<&[Split]> {
        Ok(&[])
    }

    fn read(&mut self, _: usize, _: usize) -> Result<AnyRead> {
        Ok(AnyRead::End)
    }

    fn position(&mut self, _: u64) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn checkpoint_completed(&mut self, _: u64) -> Result<()> {
        Ok(())
    }

    fn wants_checkpoint(&self) -> bool {
        false
    }

    fn backlog(&self, _: usize) -> Option<Backlog> {
        None
    }
}
