//! One destination of each kind. The two that a fresh run overwrites begin with a stranger's data.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use sluiceway_connector::{Commit, Destination, Output, Publisher, Result, SinkContext, Support, Writer};

use super::world::{Bug, Effect, Process, lock};

const STRANGER: &[u8] = b"a stranger's data";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Stores a count with its records, as a database or a broker does.
    Table,
    /// Is written at offsets.
    File,
    /// Is appended to at once.
    Log,
}

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::Table, Self::File, Self::Log];

    pub(super) fn name(self) -> String {
        format!("{self:?}")
    }
}

pub(super) struct Destinations {
    records: [Vec<Vec<u8>>; 3],
    counts: BTreeMap<String, u64>,
}

impl Destinations {
    pub(super) fn new() -> Self {
        Self { records: [vec![], vec![STRANGER.to_vec(); 100], vec![STRANGER.to_vec()]], counts: BTreeMap::new() }
    }

    pub(super) fn records(&self, kind: Kind) -> &[Vec<u8>] {
        &self.records[kind as usize]
    }
}

#[derive(Clone)]
pub(super) struct ModelSink {
    process: Arc<Process>,
    kind: Kind,
    slot: String,
}

impl ModelSink {
    pub(super) fn new(process: &Arc<Process>, kind: Kind) -> Self {
        Self { process: process.clone(), kind, slot: String::new() }
    }

    fn open(&self, cx: &SinkContext) -> Result<Box<Self>> {
        let world = &self.process.world;
        let (effect, told) = self.process.step("open", &self.name());
        let fresh = !cx.resumed || world.bug == Some(Bug::ResumedIgnored);
        if effect == Effect::Whole && fresh && self.kind != Kind::Table {
            // A destination has to shut others out between asking whose turn it is and destroying data.
            self.process.holds_lock.store(true, SeqCst);
            let owner = (cx.still_owner)();
            self.process.holds_lock.store(false, SeqCst);
            owner?;
            let replaced = std::mem::take(&mut lock(&world.destinations).records[self.kind as usize]);
            if replaced.iter().any(|record| record != STRANGER) {
                world.violation(format!("process {} wiped the job's own output in {:?}", self.process.id, self.kind));
            }
        }
        told.map(|()| Box::new(Self { slot: cx.slot.clone(), ..self.clone() }))
    }

    /// The records that arrive, and what the process is told.
    fn send(&self, step: &str, output: &Output) -> (Vec<Vec<u8>>, Result<()>) {
        let (effect, told) = self.process.step(step, &format!("{} records to {:?}", output.len(), self.kind));
        let arriving = match effect {
            Effect::None | Effect::Later => 0,
            Effect::Half => output.len() / 2,
            Effect::Whole => output.len(),
        };
        (output.iter().take(arriving).map(|record| record.value.to_vec()).collect(), told)
    }
}

impl Destination for ModelSink {
    fn name(&self) -> String {
        self.kind.name()
    }

    fn prepare(&self, _: &SinkContext) -> Result<Support> {
        Ok(Support::ExactlyOnce)
    }

    fn writer(&self, cx: &SinkContext) -> Result<Box<dyn Writer>> {
        Ok(self.open(cx)?)
    }

    fn publisher(&self, cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(self.open(cx)?)
    }
}

impl Publisher for ModelSink {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        let (arriving, told) = self.send("publish", commit.output);
        let world = &self.process.world;
        let Destinations { records, counts } = &mut *lock(&world.destinations);
        let records = &mut records[self.kind as usize];
        if self.kind == Kind::Table {
            let skip = commit
                .already_published(counts.get(&self.slot).copied())
                .map_err(|error| told.clone().err().unwrap_or(error))?;
            let count = commit.first + arriving.len().max(skip) as u64;
            records.extend(arriving.into_iter().skip(if world.bug == Some(Bug::CountIgnored) { 0 } else { skip }));
            counts.insert(self.slot.clone(), count);
        } else {
            for (offset, record) in (commit.cursor as usize..).zip(arriving) {
                match records.get(offset) {
                    None if offset == records.len() => records.push(record),
                    Some(old) if *old == record => {}
                    old => world.violation(format!("process {} wrote over {old:?} at {offset}", self.process.id)),
                }
            }
        }
        told.map(|()| commit.cursor + commit.output.len() as u64)
    }
}

impl Writer for ModelSink {
    fn write(&mut self, output: &Output) -> Result<()> {
        let (arriving, told) = self.send("append", output);
        lock(&self.process.world.destinations).records[self.kind as usize].extend(arriving);
        told
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
