//! The splits, for whoever watches the job.

use sluiceway_connector::Backlog;

use super::{Inputs, locate};
use crate::runtime::stamp::SplitId;
use crate::runtime::watch::{InputView, Left, SplitView};

/// So many of each kind are listed.
const PARTITIONS: usize = 256;
const FILES: usize = 8;

impl Inputs {
    pub(crate) fn view(&self) -> InputView {
        let mut live = self.live.clone();
        live.sort_by_key(|&id| (self.state(id).status, self.state(id).watermark));
        let files = || self.in_sequence.iter().map(|&(_, id)| id).chain(self.by_lag.iter().map(|it| it.id));
        let listed =
            live.iter().take(PARTITIONS).map(|&id| (id, true)).chain(files().take(FILES).map(|id| (id, false)));
        let splits = listed.map(|(id, is_live)| {
            let state = self.state(id);
            SplitView {
                name: state.split.name.clone(),
                source: locate(id).0,
                status: state.status,
                is_live,
                is_caught_up: state.is_caught_up(),
                watermark: state.timed.then_some(state.watermark),
                left: self.left(id).unwrap_or_default(),
            }
        });
        let all: Vec<_> = live.iter().copied().chain(files()).map(|id| self.left(id)).collect();
        InputView {
            splits: splits.collect(),
            is_partial: all.iter().any(Option::is_none),
            left: all.into_iter().flatten().sum(),
        }
    }

    fn left(&self, id: SplitId) -> Option<Left> {
        self.source(id).reader.backlog(locate(id).1).map(|backlog| match backlog {
            Backlog::Bytes(bytes) => Left { bytes, records: 0 },
            Backlog::Records(records) => Left { bytes: 0, records },
        })
    }
}
