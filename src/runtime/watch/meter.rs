//! What a worker measures. It is paid for by the batch, and never by the record.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sluiceway_connector::Timestamp;

use crate::runtime::batch::Batch;
use crate::runtime::graph::Graph;

/// The keys of so many records are noted, so often at most, on each keyed edge.
const KEYS: usize = 4;
const KEY_PACE: Duration = Duration::from_millis(10);
const KEY_LETTERS: usize = 80;

/// Spells a record's key for a person.
pub(crate) type KeyLabel<T> = Arc<dyn Fn(&T) -> String + Send + Sync>;

/// One worker's, since its last report.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Measures {
    pub(crate) worker: usize,
    /// By edge: its records, and its watermark if a batch has passed.
    pub(crate) edges: Vec<(u64, Option<Timestamp>)>,
    /// By step: the nanoseconds in it, and the bytes that its state now takes in memory.
    pub(crate) steps: Vec<(u64, u64)>,
    /// A sample, each with its edge.
    pub(crate) keys: Vec<(usize, String)>,
}

/// The step that each worker of a process is in, and since when.
pub(crate) struct Activity(Vec<Mutex<Option<(usize, Instant)>>>);

impl Activity {
    pub(crate) fn new(threads: usize) -> Self {
        Self((0..threads).map(|_| Mutex::default()).collect())
    }

    pub(crate) fn longest(&self) -> Option<(usize, Duration)> {
        let current = self.0.iter().filter_map(|thread| *thread.lock());
        current.min_by_key(|&(_, since)| since).map(|(step, since)| (step, since.elapsed()))
    }
}

pub(crate) struct Meter {
    measures: RefCell<Measures>,
    thread: usize,
}

impl Meter {
    pub(crate) fn new(graph: &Graph, worker: usize, thread: usize) -> Self {
        let (edges, steps) = (vec![(0, None); graph.edges.len()], vec![(0, 0); graph.steps.len()]);
        Self { measures: RefCell::new(Measures { worker, edges, steps, keys: Vec::new() }), thread }
    }

    pub(crate) fn time<T>(&self, step: usize, activity: &Activity, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        *activity.0[self.thread].lock() = Some((step, start));
        let outcome = work();
        *activity.0[self.thread].lock() = None;
        self.measures.borrow_mut().steps[step].0 += start.elapsed().as_nanos() as u64;
        outcome
    }

    pub(crate) fn state_takes(&self, step: usize, bytes: usize) {
        self.measures.borrow_mut().steps[step].1 = bytes as u64;
    }

    /// What is shown each batch of an edge.
    pub(crate) fn tap<T>(self: Rc<Self>, edge: usize, label: Option<KeyLabel<T>>) -> impl Fn(&Batch<T>) {
        let next_sample = Cell::new(Instant::now());
        move |Batch { header, records }| {
            let Measures { edges, keys, .. } = &mut *self.measures.borrow_mut();
            edges[edge] = (edges[edge].0 + records.len() as u64, Some(header.progress.watermark));
            if let Some(label) = label.as_ref().filter(|_| !records.is_empty() && next_sample.get() <= Instant::now()) {
                next_sample.set(Instant::now() + KEY_PACE);
                let sample = (0..KEYS.min(records.len())).map(|_| &records[fastrand::usize(..records.len())].1);
                keys.extend(sample.map(|record| (edge, label(record).chars().take(KEY_LETTERS).collect())));
            }
        }
    }

    pub(crate) fn take(&self) -> Measures {
        let mut measures = self.measures.borrow_mut();
        let keys = std::mem::take(&mut measures.keys);
        let taken = Measures { keys, ..measures.clone() };
        measures.edges.fill((0, None));
        measures.steps.iter_mut().for_each(|(nanos, _)| *nanos = 0);
        taken
    }
}
