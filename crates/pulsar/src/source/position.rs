//! What a checkpoint stores.

use serde::{Deserialize, Serialize};
use sluiceway_connector::{Result, Share, codec};

use crate::client::EntryId;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) partitions: Vec<Position>,
}

impl Saved {
    /// One position from those of a cluster's readers.
    pub(super) fn join(positions: &[&[u8]]) -> Result<Vec<u8>> {
        let lists = positions.iter().map(|bytes| Ok(codec::decode::<Self>(bytes)?.partitions));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        codec::encode(&Self { partitions: Share::join(&lists).into_iter().copied().collect() })
    }
}

/// How far one partition has been handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) at: Bookmark,
    /// How many messages the job has read, which numbers them.
    pub(super) count: u64,
    /// The last entry of a finite read.
    pub(super) end: Option<EntryId>,
    pub(super) ended: bool,
}

/// A place between two messages.
///
/// It stays on an entry that has been read whole, since only that entry's presence proves that none after it is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Bookmark {
    pub(super) entry: EntryId,
    /// How many of the entry's messages lie before it.
    pub(super) taken: u32,
    /// Whether the entry must still exist. It need not if the partition was seen to be empty.
    pub(super) anchored: bool,
}

impl Bookmark {
    pub(super) const EARLIEST: Self = Self { entry: EntryId::EARLIEST, taken: 0, anchored: false };

    pub(super) fn within(entry: EntryId, taken: u32) -> Self {
        Self { entry, taken, anchored: true }
    }

    pub(super) fn after(entry: EntryId) -> Self {
        Self::within(entry, u32::MAX)
    }

    /// Whether the whole entry lies before it.
    pub(super) fn is_past(self, entry: EntryId) -> bool {
        entry == EntryId::EARLIEST || (self.entry, self.taken) >= (entry, u32::MAX)
    }

    /// What the broker may delete once a checkpoint holds this bookmark.
    pub(super) fn releases(self) -> Option<EntryId> {
        self.anchored.then_some(EntryId { entry: self.entry.entry - 1, ..self.entry })
    }
}
