//! What windows and joins are put together from. To their users, each is one step with one name.

use std::convert::identity;

use sluiceway_connector::Timestamp;

use crate::runtime::batch::Batch;
use crate::runtime::graph::{Interleaving, Role};
use crate::runtime::round::Turn;
use crate::runtime::snapshot::BOOKKEEPING;
use crate::runtime::stamp::Stamp;
use crate::{Data, Either, Key, KeyedStream, Process, Stream};

impl<T: Send + 'static> Stream<T> {
    /// Makes the last step a part of the next, which is of this `kind`.
    pub(crate) fn part_of(self, kind: &str, part: &'static str) -> Self {
        self.graph.borrow_mut().steps[self.step].role.part = Some(part);
        self.name(format!("{kind} ({part})"))
    }

    /// Says what the last step's state is for. A checkpoint in which it was for anything else is refused.
    pub fn serving(self, purpose: &str) -> Self {
        if let Some(shape) = &mut self.graph.borrow_mut().steps[self.step].role.shape {
            *shape = format!("{purpose}, with {shape}");
        }
        self
    }

    /// Adds a step that changes or drops each record, given the watermark that it must be ahead of.
    pub(crate) fn admit<U: 'static>(
        self,
        admit: impl Fn(&Turn, &mut Stamp, T, Timestamp) -> Option<U> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.then(Role::stateful("admit", BOOKKEEPING, Interleaving::PassedOn), async move |site, input, output| {
            // A split that wakes from idleness may be behind the stream.
            let mut passed = site.restore_value()?.unwrap_or(Timestamp::MIN);
            loop {
                let Batch { header, records } = input.next().await;
                let mut admitted = Vec::with_capacity(records.len());
                for (mut stamp, record) in records {
                    let watermark = stamp.order.watermark.max(passed);
                    if let Some(record) = admit(&header.turn, &mut stamp, record, watermark) {
                        admitted.push((stamp, record));
                    }
                }
                passed = passed.max(header.progress.watermark);
                site.save_value(&header.turn, &passed)?;
                output.send(header.with(admitted));
            }
        })
    }

    /// The records for the next step, and those that `is_late` accepts by their time and watermark.
    pub(crate) fn split_late(
        self,
        kind: &str,
        is_late: impl Fn(Timestamp, Timestamp) -> bool + Send + Sync + 'static,
    ) -> (Self, Self) {
        let judged = self.admit(move |_, stamp, record, watermark| {
            let late = stamp.event_time().is_some_and(|time| time <= watermark && is_late(time, watermark));
            Some(if late { Either::Right(record) } else { Either::Left(record) })
        });
        let (on_time, late) = judged.part_of(kind, "lateness").split(identity);
        (on_time.part_of(kind, "late records"), late)
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Runs the function behind a built-in step. `shape` is the settings without which its state means something else.
    pub(crate) fn process_as<P: Process<K, T> + Send + Sync>(
        self,
        kind: &str,
        shape: &str,
        function: P,
    ) -> Stream<P::Out> {
        self.process(function).serving(shape).name(kind)
    }

    /// [`process_as`](Self::process_as) over the records in the order of their times, without the late ones.
    pub(crate) fn process_in_time_order<P: Process<K, T> + Send + Sync>(
        self,
        kind: &str,
        shape: &str,
        function: P,
    ) -> Stream<P::Out> {
        let stream = self.stream.in_time_order().serving(shape).part_of(kind, "order");
        Self { stream, ..self }.process_as(kind, shape, function)
    }
}
