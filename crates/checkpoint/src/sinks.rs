//! The sinks' half of the protocol: whose each destination is, and how much of the output it holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluiceway_connector::{Commit, Destination, Error, Output, Publisher, Result, SinkContext};
use xxhash_rust::xxh3::xxh3_64;

use crate::epoch::Epoch;
use crate::manifest::{Checkpoint, Pending, Slot, StoredSink};

pub(crate) struct Sinks {
    epoch: Arc<Epoch>,
    run_id: u64,
    pub(crate) sink_epoch: u64,
    /// What the next manifest will say. A sink that left the job stays, as its count must go on if it comes back.
    pub(crate) stored: BTreeMap<String, StoredSink>,
    /// The newest checkpoint's output, less what is known to be published.
    pub(crate) pending: Pending,
    attached: BTreeMap<String, Attached>,
    /// When starting from a kept checkpoint, the one that the location held until now.
    pub(crate) superseded: Option<Box<Checkpoint>>,
}

struct Attached {
    destination: Arc<dyn Destination>,
    overwrite: bool,
    publisher: Option<Box<dyn Publisher>>,
}

impl Sinks {
    pub(crate) fn new(epoch: Arc<Epoch>, Checkpoint { manifest, pending }: Checkpoint) -> Self {
        let (run_id, sink_epoch, stored) = (manifest.run_id, manifest.epoch_offset + epoch.number, manifest.sinks);
        Self { epoch, run_id, sink_epoch, stored, pending, attached: BTreeMap::new(), superseded: None }
    }

    pub(crate) fn context(&self, sink: &str, overwrite: bool) -> SinkContext {
        // The hash keeps apart names that differ only in what a slot cannot hold.
        let readable: String = sink.chars().take(24).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        let slot = format!("{:016x}-{readable}-{:08x}", self.run_id, xxh3_64(sink.as_bytes()) as u32);
        let resumed = self.stored.get(sink).is_some_and(|stored| stored.opened);
        let epoch = self.epoch.clone();
        let still_owner = Arc::new(move || epoch.check());
        SinkContext { slot, epoch: self.sink_epoch, resumed, overwrite: overwrite && !resumed, still_owner }
    }

    pub(crate) fn attach(
        &mut self,
        sink: &str,
        destination: Arc<dyn Destination>,
        overwrite: bool,
        publishes: bool,
    ) -> Result<()> {
        let new = StoredSink { identity: destination.identity(), publishes, opened: false, slots: [Slot::default()] };
        let stored = match self.stored.get(sink).filter(|old| old.opened) {
            None => new,
            Some(old) if old.identity != new.identity && self.superseded.is_some() => {
                if let Some(output) = self.pending.remove(sink) {
                    tracing::warn!(
                        "sink `{sink}`: the kept checkpoint's last {} records are for {}, and are left to the job \
                         that made it",
                        output.len(),
                        old.identity
                    );
                }
                new
            }
            Some(old) => {
                self.check_continues(sink, old, &new).map_err(|error| error.at(format_args!("sink `{sink}`")))?;
                StoredSink { publishes, ..old.clone() }
            }
        };
        self.stored.insert(sink.to_owned(), stored);
        self.attached.insert(sink.to_owned(), Attached { destination, overwrite, publisher: None });
        Ok(())
    }

    fn check_continues(&self, sink: &str, old: &StoredSink, new: &StoredSink) -> Result<()> {
        let pending = self.pending.get(sink).map_or(0, Output::len) as u64;
        let went_further = |newer: &Checkpoint| {
            newer.manifest.run_id == self.run_id
                && newer.manifest.sinks.get(sink).is_some_and(|stored| stored.identity == old.identity)
                && newer.total(sink) > old.slots[0].published + pending
        };
        Err(Error::lasting(if old.identity != new.identity {
            format!(
                "the checkpoint's output went to {}, not to {}; give the same output as before, or start afresh with \
                 another checkpoint location",
                old.identity, new.identity
            )
        } else if new.publishes && !old.publishes {
            "it was written at least once, so it may hold output that no checkpoint knows of; go on with \
             at-least-once delivery, or start afresh with another output"
                .to_owned()
        } else if !new.publishes && pending > 0 {
            format!(
                "the checkpoint holds {pending} records that may not be published yet; run once more with exactly-once \
                 delivery, and stop cleanly, before changing it"
            )
        } else if new.publishes && self.superseded.as_deref().is_some_and(went_further) {
            format!(
                "{} has had more output since that checkpoint was kept, which would be written twice; resume from the \
                 newest checkpoint, or give another output",
                old.identity
            )
        } else {
            return Ok(());
        }))
    }

    /// Refuses output that could not be published exactly once.
    pub(crate) fn check_publishable(&self, pending: &Pending) -> Result<()> {
        for (sink, output) in pending {
            let cause = match self.stored.get(sink).filter(|_| self.attached.contains_key(sink)) {
                None => "the job no longer has that sink; run once more with it, and stop cleanly, before removing it",
                Some(stored) if !stored.publishes => "that sink does not publish from checkpoints",
                Some(stored) if !stored.opened => "a checkpoint without output must come first",
                Some(_) => continue,
            };
            let records = output.len();
            return Err(Error::lasting(format_args!(
                "the checkpoint holds {records} records for `{sink}`, but {cause}"
            )));
        }
        Ok(())
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.attached.keys().cloned().collect()
    }

    /// Opens the sink if need be, and publishes what is pending. It may be called again after any error.
    pub(crate) fn deliver(&mut self, sink: &str) -> Result<()> {
        let Some(overwrite) = self.attached.get(sink).map(|attached| attached.overwrite) else { return Ok(()) };
        let cx = self.context(sink, overwrite);
        let (Some(attached), Some(stored)) = (self.attached.get_mut(sink), self.stored.get_mut(sink)) else {
            return Ok(());
        };
        let delivered = if stored.publishes {
            let [slot] = &mut stored.slots;
            attached.publish(&cx, slot, self.pending.get(sink).unwrap_or(&Output::default()))
        } else {
            attached.make_ours(&cx)
        };
        delivered.map_err(|error| self.epoch.explain(error))?;
        stored.opened = true;
        self.pending.remove(sink);
        Ok(())
    }
}

impl Attached {
    fn publish(&mut self, cx: &SinkContext, slot: &mut Slot, output: &Output) -> Result<()> {
        let mut publisher = match self.publisher.take() {
            Some(publisher) => publisher,
            None => (cx.still_owner)().and_then(|()| self.destination.publisher(cx))?,
        };
        let commit = Commit { first: slot.published, cursor: slot.cursor, output };
        *slot = Slot { cursor: publisher.publish(&commit)?, published: commit.end() };
        self.publisher = Some(publisher);
        Ok(())
    }

    /// Does the first open of a sink that writes at once. Whatever that replaces or refuses must be dealt with before a
    /// checkpoint calls the destination ours, and that checkpoint must come before the job's own writer.
    fn make_ours(&self, cx: &SinkContext) -> Result<()> {
        if cx.resumed || !(cx.overwrite || self.destination.path().is_some()) {
            return Ok(());
        }
        (cx.still_owner)()?;
        self.destination.writer(cx)?.flush()
    }
}
