//! One partition's progress through its queue.

use rdkafka::error::RDKafkaErrorCode as Code;
use sluiceway_connector::{Error, Result};

use super::position::{ALLOW_GAPS, Position};
use crate::client;
use crate::native::{Batch, Notice, PartitionQueue};

/// A [`Read`](sluiceway_connector::Read) that has no decoder yet.
pub(super) enum Next {
    Batch(Batch),
    Behind,
    CaughtUp,
    End,
}

pub(super) struct Partition {
    pub(super) queue: PartitionQueue,
    pub(super) position: Position,
    /// Whether it has been read since the reader last looked for neglected partitions.
    pub(super) attended: bool,
}

impl Partition {
    pub(super) fn read(&mut self, bytes: usize) -> Result<Next> {
        self.attended = true;
        if self.position.has_ended() {
            return Ok(Next::End);
        }
        let (mut caught_up_at, mut failure) = (None, None);
        let mut batch = self.queue.take(bytes, |notice| match notice {
            Notice::CaughtUp(offset) => caught_up_at = Some(offset),
            Notice::Failed(code, text) => failure = Some((code, text)),
        });
        match failure {
            Some((Code::AutoOffsetReset, _)) => {
                let next = batch.last_offset().map_or(self.position.next, |last| last + 1);
                return Err(Error::lasting(format_args!("offset {next} was deleted before it was read; {ALLOW_GAPS}")));
            }
            Some((code, text)) => return Err(client::error(code, text)),
            None => {}
        }
        // Transaction markers, aborted messages and compaction leave offsets that only a notice moves past.
        if let Some(next) = batch.last_offset().map(|last| last + 1).max(caught_up_at) {
            self.position.next = next;
        }
        if let Some(end) = self.position.end.filter(|_| self.position.has_ended()) {
            batch.cut_at(end);
            self.position.next = end;
        }
        Ok(if batch.last_offset().is_some() {
            Next::Batch(batch)
        } else if self.position.has_ended() {
            Next::End
        } else if self.queue.high_watermark().is_some_and(|high| self.position.next >= high) {
            Next::CaughtUp
        } else {
            // Also while a transaction is open: its messages are written, and would be late if the split went idle.
            Next::Behind
        })
    }
}
