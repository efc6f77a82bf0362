//! A thread that, once a second, looks for new partitions, checks that every leader answers, and commits offsets.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;
use sluiceway_connector::{Error, Result};

use super::position;
use crate::Topic;
use crate::client::{self, Client, Consumer};

const INTERVAL: Duration = Duration::from_secs(1);
/// With the interval, this notices an outage before a split counts as idle, which by default takes five seconds.
const TIMEOUT: Duration = Duration::from_secs(3);
/// Unchanged offsets are committed again this often, in case they were lost or would expire.
const RESEND: Duration = Duration::from_secs(60);

/// Each with its partition.
pub(super) type Offsets = Vec<(usize, i64)>;

pub(super) struct Monitor {
    shared: Arc<Shared>,
    /// Dropped to stop the thread.
    stop: Option<Sender<Infallible>>,
    /// Disconnected when it has finished.
    stopped: Receiver<Infallible>,
}

struct Shared {
    partitions: AtomicUsize,
    in_touch: AtomicBool,
    /// The offsets of the last checkpoint that completed.
    checkpointed: Mutex<Offsets>,
    /// Where each partition ended when last asked.
    ends: Mutex<Vec<i64>>,
}

impl Shared {
    fn checkpointed(&self) -> MutexGuard<'_, Offsets> {
        self.checkpointed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ends(&self) -> MutexGuard<'_, Vec<i64>> {
        self.ends.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Monitor {
    pub(super) fn start(consumer: Arc<Consumer>, topic: Topic, partitions: usize, waker: Waker) -> Result<Self> {
        let (checkpointed, ends) = Default::default();
        let shared = Arc::new(Shared { partitions: partitions.into(), in_touch: true.into(), checkpointed, ends });
        let watch = Watch { consumer, topic, shared: shared.clone(), waker };
        let ((stop, stopping), (running, stopped)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::Builder::new().name("kafka-monitor".into()).spawn(move || {
            watch.run(&stopping);
            drop(running);
        });
        thread.map_err(Error::lasting)?;
        Ok(Self { shared, stop: Some(stop), stopped })
    }

    /// How many partitions the topic has now.
    pub(super) fn partitions(&self) -> usize {
        self.shared.partitions.load(Relaxed)
    }

    pub(super) fn end(&self, partition: usize) -> Option<i64> {
        self.shared.ends().get(partition).copied()
    }

    /// Whether every partition's leader answered when last asked.
    pub(super) fn in_touch(&self) -> bool {
        self.shared.in_touch.load(Relaxed)
    }

    /// Has these offsets committed soon.
    pub(super) fn commit(&self, offsets: Offsets) {
        *self.shared.checkpointed() = offsets;
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.stop = None;
        // If the brokers are away, the thread finishes on its own once its requests time out.
        let _ = self.stopped.recv_timeout(TIMEOUT);
    }
}

struct Watch {
    consumer: Arc<Consumer>,
    topic: Topic,
    shared: Arc<Shared>,
    waker: Waker,
}

impl Watch {
    fn run(self, stopping: &Receiver<Infallible>) {
        let (mut sent, mut sent_at) = (Vec::new(), Instant::now());
        while stopping.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            self.check_brokers();
            let offsets = self.shared.checkpointed().clone();
            if (offsets != sent || sent_at.elapsed() > RESEND) && self.commit(&offsets, CommitMode::Async) {
                (sent, sent_at) = (offsets, Instant::now());
            }
            self.waker.wake_by_ref();
        }
        let offsets = self.shared.checkpointed().clone();
        self.commit(&offsets, CommitMode::Sync);
    }

    fn check_brokers(&self) {
        let answer = self.count_and_reach_partitions();
        let was_in_touch = self.shared.in_touch.swap(answer.is_ok(), Relaxed);
        self.consumer.serve_events();
        let events = self.consumer.context();
        match answer {
            Ok(()) if was_in_touch => events.forget_trouble(),
            Ok(()) => tracing::info!("{}: the brokers are back", self.topic),
            Err(failure) if was_in_touch => {
                tracing::warn!("{}: {}; still trying", self.topic, events.explain(&failure))
            }
            Err(_) => {}
        }
    }

    fn count_and_reach_partitions(&self) -> KafkaResult<()> {
        let partitions = self.consumer.count_partitions(self.topic.name(), TIMEOUT)?;
        self.shared.partitions.fetch_max(partitions, Relaxed);
        let ends = position::bounds(&self.consumer, self.topic.name(), partitions, Offset::End, TIMEOUT)?;
        *self.shared.ends() = ends;
        Ok(())
    }

    /// Says whether the offsets were sent. Only lag monitors depend on them, so a failure is merely logged.
    fn commit(&self, offsets: &Offsets, mode: CommitMode) -> bool {
        if offsets.is_empty() || !self.shared.in_touch.load(Relaxed) {
            return false;
        }
        client::offset_list(
            self.topic.name(),
            offsets.iter().map(|&(partition, next)| (partition, Offset::Offset(next))),
        )
        .and_then(|offsets| self.consumer.commit(&offsets, mode))
        .inspect_err(|why| tracing::warn!("{}: offsets for lag monitors were not committed: {why}", self.topic))
        .is_ok()
    }
}
