use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::try_join_all;
use sluiceway_connector::{Error, Output, Result};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::Target;
use super::lane::Lane;
use super::packing::{MAX_PARTITIONS, Packer};
use crate::client::{Batch, Cluster, Network, OPEN_PATIENCE, Partitions, Producer, Retry};
use crate::{PulsarTopic, lock};

type StillOwner = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// A producer of one name on every partition of a topic.
pub(super) struct Outlet {
    /// For each partition, the last sequence id that its broker had taken under this name when it was opened.
    pub(super) seen: Vec<Option<u64>>,
    identity: Arc<Identity>,
    lanes: Vec<UnboundedSender<Vec<Batch>>>,
    plain: bool,
    newest_count: Arc<AtomicU32>,
    packer: Packer,
    backlog: Arc<Backlog>,
    network: Network,
}

impl Outlet {
    pub(super) fn open(target: &Target, name: String, still_owner: Option<StillOwner>) -> Result<Self> {
        let (network, cluster) = (Network::start()?, Cluster::new(&target.topic)?);
        let mut layout = network.block_on(cluster.partitions(target.create))?;
        let mut outlet = Self {
            seen: Vec::new(),
            identity: Arc::new(Identity { cluster: cluster.clone(), name, still_owner }),
            lanes: Vec::new(),
            plain: layout.plain,
            newest_count: Arc::new(layout.count.into()),
            packer: Packer::new(target.survey()?.max_record_bytes),
            backlog: Arc::default(),
            network,
        };
        outlet.open_new_partitions()?;
        if !layout.plain {
            let newest_count = outlet.newest_count.clone();
            outlet.network.spawn(async move {
                loop {
                    layout = cluster.more_partitions(layout).await;
                    newest_count.store(layout.count, Relaxed);
                }
            });
        }
        Ok(outlet)
    }

    pub(super) fn topic(&self) -> &PulsarTopic {
        &self.identity.cluster.topic
    }

    /// Opens any partitions that have been added, and returns how many there are.
    pub(super) fn open_new_partitions(&mut self) -> Result<usize> {
        let layout = Partitions { count: self.newest_count.load(Relaxed), plain: self.plain };
        if layout.count > MAX_PARTITIONS {
            return Err(Error::lasting(format_args!("it has more than {MAX_PARTITIONS} partitions")));
        }
        let (new, identity) = (self.lanes.len() as u32..layout.count, &self.identity);
        if !new.is_empty() {
            let opening = new.map(|index| async move {
                let partition = identity.cluster.partition_name(layout, index);
                let producer =
                    Retry::within(OPEN_PATIENCE).run(&partition, || identity.open_producer(&partition)).await;
                producer.map(|producer| (partition, producer))
            });
            for (partition, producer) in self.network.block_on(try_join_all(opening))? {
                let (lane, incoming) = unbounded_channel();
                self.seen.push(producer.last_sequence_id);
                self.lanes.push(lane);
                self.network
                    .spawn(Lane::new(identity.clone(), partition, self.backlog.clone(), incoming).run(producer));
            }
        }
        Ok(self.lanes.len())
    }

    /// Queues the records, numbered from `first`, for the first so many partitions, and names each that gets any.
    pub(super) fn send(&mut self, output: &Output, first: u64, partitions: usize, mut reached: impl FnMut(usize)) {
        self.packer.pack(output, first, &self.seen[..partitions], |partition, batches| {
            lock(&self.backlog.state).bytes += batches.iter().map(Backlog::weight).sum::<usize>();
            // A lane that has gone has left its error in the backlog.
            let _ = self.lanes[partition].send(batches);
            reached(partition);
        });
    }

    /// Waits until at most so many bytes are unconfirmed, giving up if none is confirmed for as long as `patience`.
    pub(super) fn wait(&self, bytes: usize, patience: Duration) -> Result<()> {
        let mut state = lock(&self.backlog.state);
        loop {
            state.failure.clone().map_or(Ok(()), Err)?;
            let before = state.bytes;
            if before <= bytes {
                return Ok(());
            }
            state.awaited = Some(bytes);
            let waiting = |state: &mut BacklogState| state.bytes > bytes && state.failure.is_none();
            state = self
                .backlog
                .changed
                .wait_timeout_while(state, patience, waiting)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
            state.awaited = None;
            if state.bytes == before && state.failure.is_none() {
                let why = state.trouble.as_ref().map(|trouble| format!(": {trouble}")).unwrap_or_default();
                return Err(Error::passing(format_args!("no message has been confirmed for {patience:?}{why}")));
            }
        }
    }
}

/// Who an outlet's producers are.
pub(super) struct Identity {
    cluster: Arc<Cluster>,
    name: String,
    /// Set if a newer run would use the same name.
    still_owner: Option<StillOwner>,
}

impl Identity {
    pub(super) async fn open_producer(&self, partition: &str) -> Result<Producer> {
        let producer = Producer::open(&self.cluster, partition, &self.name).await?;
        // A broker gives a name to one producer at a time, so nobody else can publish between this check and its use.
        if let Some(still_owner) = self.still_owner.clone() {
            tokio::task::spawn_blocking(move || still_owner()).await.map_err(Error::lasting)??;
        }
        Ok(producer)
    }
}

/// What an outlet's lanes have yet to get confirmed.
#[derive(Default)]
pub(super) struct Backlog {
    state: Mutex<BacklogState>,
    changed: Condvar,
}

#[derive(Default)]
struct BacklogState {
    bytes: usize,
    /// The size that a caller waits for.
    awaited: Option<usize>,
    /// The latest error that a lane is riding out.
    trouble: Option<Error>,
    failure: Option<Error>,
}

impl Backlog {
    /// The memory that a batch takes, which is never zero.
    pub(super) fn weight(batch: &Batch) -> usize {
        size_of::<Batch>() + batch.size()
    }

    pub(super) fn release(&self, bytes: usize) {
        let mut state = lock(&self.state);
        state.bytes -= bytes;
        if state.awaited.is_some_and(|awaited| state.bytes <= awaited) {
            self.changed.notify_all();
        }
    }

    pub(super) fn note(&self, trouble: Error) {
        lock(&self.state).trouble = Some(trouble);
    }

    pub(super) fn fail(&self, error: Error) {
        lock(&self.state).failure = Some(error);
        self.changed.notify_all();
    }
}
