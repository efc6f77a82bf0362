//! The commit protocol.
//!
//! A checkpoint is *complete* once its manifest is stored and the next epoch is then found unclaimed. Every later run
//! starts from it or from a descendant. Only then is its output published, and only then are older objects deleted.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use sluiceway_connector::{Destination, Result, SinkContext};

use crate::cleanup::Sweep;
use crate::compaction::Compactions;
use crate::epoch::Epoch;
use crate::host::{Host, Limits, Machine, Task};
use crate::kept::Kept;
use crate::manifest::{Checkpoint, Manifest, Pending};
use crate::sinks::Sinks;
use crate::start::{self, Start};
use crate::state::{self, Packer};
use crate::store::{IfAbsent, Store, WriteId};
use crate::{Conditions, Options, Restored, Snapshot};

/// One run's hold on a location.
///
/// [`open`](Self::open) it, [`attach`](Self::attach) every sink and [`recover`](Self::recover). If nothing was
/// [`restored`](Self::restored), [`commit`](Self::commit) a snapshot without output next, which fixes the run's id.
/// Only then open writers, with a new [`sink_context`](Self::sink_context).
pub struct Checkpoints {
    host: Arc<dyn Host>,
    epoch: Arc<Epoch>,
    sinks: Sinks,
    /// The newest checkpoint, as this run will store it. It has number 0 until a fresh run commits.
    newest: Arc<Restored>,
    /// Its manifest, if this run has completed one and has not tried to store another since.
    complete: Option<WriteId>,
    /// Older checkpoints, which someone may still be reading.
    older: Vec<Weak<Restored>>,
    compactions: Compactions,
    sweeping: Option<Task<()>>,
}

/// What a commit wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommitStats {
    /// The number of the checkpoint. The first is 1.
    pub number: u64,
    /// Its changes, output and manifest, without the work of compaction.
    pub bytes: u64,
}

impl Checkpoints {
    /// Takes the location over from any run that is using it, and reads its newest checkpoint.
    pub fn open(options: &Options) -> Result<Self> {
        Self::open_if(options, &Conditions::default())
    }

    /// [`open`](Self::open), unless the conditions refuse it. A run that is using the location is then left alone.
    pub fn open_if(options: &Options, conditions: &Conditions<'_>) -> Result<Self> {
        Self::open_on(
            Store::open(&options.location, IfAbsent::Create)?,
            options,
            conditions,
            Arc::new(Machine(Limits::DEFAULT)),
        )
    }

    /// Keeps commits and compactions to about so many bytes of memory, by working in smaller parts.
    #[must_use]
    pub fn within(self, memory: usize) -> Self {
        Self { host: Arc::new(Machine(Limits::within(memory))), ..self }
    }

    pub(crate) fn open_on(
        store: Store,
        options: &Options,
        conditions: &Conditions<'_>,
        host: Arc<dyn Host>,
    ) -> Result<Self> {
        let (epoch, start) = start::take_over(store, options, conditions, &*host)?;
        let epoch = Arc::new(epoch);
        let (checkpoint, superseded) = match start {
            Start::Fresh => {
                let manifest = Manifest { job: options.job.clone(), run_id: host.random()?, ..Manifest::default() };
                (Checkpoint { manifest, pending: Pending::new() }, None)
            }
            Start::Resumed(checkpoint) => (checkpoint, None),
            Start::FromKept { kept, superseded } => (kept, Some(superseded)),
        };
        let newest = Arc::new(Restored { manifest: checkpoint.manifest.clone(), epoch: epoch.clone() });
        let mut sinks = Sinks::new(epoch.clone(), checkpoint);
        sinks.superseded = superseded;
        let compactions = Compactions::default();
        Ok(Self { host, epoch, sinks, newest, complete: None, older: Vec::new(), compactions, sweeping: None })
    }

    /// The newest checkpoint, whether this run found it or committed it.
    pub fn restored(&self) -> Option<Arc<Restored>> {
        (self.newest.number() > 0).then(|| self.newest.clone())
    }

    /// The number that the next commit will have.
    pub fn next_number(&self) -> u64 {
        self.newest.number() + 1
    }

    /// What to prepare or open a sink with. It says `resumed` once the sink has had its first open.
    pub fn sink_context(&self, sink: &str, overwrite: bool) -> SinkContext {
        self.sinks.context(sink, overwrite)
    }

    /// Introduces a sink, which either `publishes` from checkpoints or writes at once.
    ///
    /// It refuses another destination than the checkpoint's, and a change of delivery that would lose or double output.
    /// A run that starts from a kept checkpoint may have new destinations, which get only the output after it.
    pub fn attach(
        &mut self,
        sink: &str,
        destination: Arc<dyn Destination>,
        overwrite: bool,
        publishes: bool,
    ) -> Result<()> {
        self.sinks.attach(sink, destination, overwrite, publishes)
    }

    /// Opens the sinks and publishes the restored checkpoint's output again. A fresh run has nothing to recover.
    pub fn recover(&mut self, give_up: &dyn Fn() -> bool) -> Result<()> {
        if self.restored().is_none() {
            return Ok(());
        }
        self.sinks.check_publishable(&self.sinks.pending)?;
        // A fenced run may have stored the restored manifest, and another may yet store a rival to it. Storing it under
        // this epoch settles which one counts, before anything is done on its word.
        if self.complete.is_none() || self.sinks_have_moved() {
            self.store_again(give_up)?;
        }
        if self.newest.finished() && self.sinks.pending.is_empty() {
            return Ok(());
        }
        self.deliver(give_up)
    }

    /// Stores a checkpoint and publishes its output. Passing faults are retried until `give_up` returns true.
    ///
    /// After an error the snapshot may or may not count: go on, if at all, from [`restored`](Self::restored).
    pub fn commit(&mut self, snapshot: Snapshot, give_up: &dyn Fn() -> bool) -> Result<CommitStats> {
        // The next manifest will not hold the last one's output.
        if !self.sinks.pending.is_empty() {
            self.recover(give_up)?;
        }
        let Snapshot { mut steps, outputs: mut pending, finished } = snapshot;
        pending.retain(|_, output| !output.is_empty());
        self.sinks.check_publishable(&pending)?;
        if finished {
            steps.values_mut().for_each(|step| step.tables = BTreeMap::new());
        }

        let number = self.next_number();
        let mut manifest =
            Manifest { number, finished, sink_epoch: self.sinks.sink_epoch, ..self.newest.manifest.clone() };
        self.compactions.install(&mut manifest).map_err(|error| self.epoch.explain(error))?;
        let (write, limits) = (self.epoch.next_write(), self.host.limits());
        let put = |name: &str, parts: &[Bytes]| self.put(name, parts, give_up);
        let mut packer = Packer::new(write, limits.object_bytes, &put);
        state::apply(&mut manifest, steps, &mut packer, limits.small_bytes)?;
        let bytes = packer.written() + self.store(write, manifest, Some(pending), give_up)?;

        self.deliver(give_up)?;
        self.compactions.start(&self.newest, &*self.host)?;
        self.start_sweep()?;
        Ok(CommitStats { number, bytes })
    }

    /// Records that the last output is published, cleans up, and keeps the last checkpoint if it is given a name.
    pub fn close(mut self, keep_as: Option<&str>) -> Result<()> {
        self.compactions = Compactions::default();
        self.sweeping = None;
        if self.complete.is_some() && self.sinks_have_moved() {
            self.store_again(&|| true)?;
        }
        self.older.clear();
        if let Some(Err(error)) = self.sweep().map(|sweep| sweep.run(&self.epoch.store)) {
            tracing::warn!("{error}; old checkpoints are left for the next run to remove");
        }
        if let Some(name) = keep_as {
            self.epoch.check()?;
            Kept::at(&self.epoch.store, name)?.keep(&self.epoch.store)?;
        }
        Ok(())
    }

    fn deliver(&mut self, give_up: &dyn Fn() -> bool) -> Result<()> {
        for sink in self.sinks.names() {
            self.host.retry(give_up, || self.sinks.deliver(&sink))?;
        }
        // A publisher's first open is recorded along with its first output. A writer's output will not wait for that.
        let recorded = |name: &str| self.newest.manifest.sinks.get(name).is_some_and(|sink| sink.opened);
        if self.sinks.stored.iter().any(|(name, sink)| sink.opened && !sink.publishes && !recorded(name)) {
            self.store_again(give_up)?;
        }
        Ok(())
    }

    fn sinks_have_moved(&self) -> bool {
        self.sinks.stored != self.newest.manifest.sinks
    }

    /// Stores the newest checkpoint once more, with the sinks as they now stand.
    fn store_again(&mut self, give_up: &dyn Fn() -> bool) -> Result<()> {
        self.store(self.epoch.next_write(), self.newest.manifest.clone(), None, give_up).map(drop)
    }

    /// Makes `manifest` the newest complete checkpoint, with new output or with what is pending, and returns its size.
    fn store(
        &mut self,
        write: WriteId,
        mut manifest: Manifest,
        output: Option<Pending>,
        give_up: &dyn Fn() -> bool,
    ) -> Result<u64> {
        manifest.sinks = self.sinks.stored.clone();
        let bytes = manifest.encode(output.as_ref().unwrap_or(&self.sinks.pending))?;
        let size = bytes.len() as u64;
        // Even a write that fails may arrive, and may list objects that a sweep for the last manifest would delete.
        self.complete = None;
        self.put(&write.manifest_name(), &[bytes], give_up)?;
        self.host.retry(give_up, || self.epoch.check())?;

        self.complete = Some(write);
        self.older.retain(|older| older.strong_count() > 0);
        self.older.push(Arc::downgrade(&self.newest));
        self.newest = Arc::new(Restored { manifest, epoch: self.epoch.clone() });
        if let Some(output) = output {
            self.sinks.pending = output;
        }
        self.sinks.superseded = None;
        Ok(size)
    }

    fn put(&self, name: &str, parts: &[Bytes], give_up: &dyn Fn() -> bool) -> Result<()> {
        self.host.retry(give_up, || self.epoch.store.create(name, parts).map_err(|error| self.epoch.explain(error)))
    }

    fn start_sweep(&mut self) -> Result<()> {
        match self.sweeping.as_mut().map(Task::poll) {
            Some(None) => return Ok(()),
            Some(Some(Err(error))) => tracing::warn!("{error}; old checkpoints are left until the next clean-up"),
            Some(Some(Ok(()))) | None => {}
        }
        self.sweeping = None;
        if let Some(sweep) = self.sweep() {
            let store = self.epoch.store.clone();
            self.sweeping = Some(Task::spawn(&*self.host, move || sweep.run(&store))?);
        }
        Ok(())
    }

    fn sweep(&self) -> Option<Sweep> {
        let complete = self.complete?;
        let in_use = self.older.iter().filter_map(Weak::upgrade).chain([self.newest.clone()]);
        let needed = in_use.flat_map(|restored| restored.manifest.objects()).chain(self.compactions.inputs()).collect();
        Some(Sweep { complete, needed, unfinished: self.compactions.writes().collect() })
    }
}
