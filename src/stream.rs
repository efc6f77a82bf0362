//! Streams, and how a step is added to one. Each operator's methods are in its own file.

use std::borrow::Cow;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_connector::{Error, Result};

use crate::runtime::batch::Batch;
use crate::runtime::graph::{Edge, Graph, Role, Step, Task, Time};
use crate::runtime::pipe::Pipe;
use crate::runtime::snapshot::BOOKKEEPING;
use crate::runtime::watch::KeyLabel;
use crate::runtime::worker::Site;

/// What can be kept as state or sent to another worker: any owned serde type.
pub trait Data: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Data for T {}

/// What a stream can be keyed by. Equal keys must serialize alike, so a `HashMap` or `HashSet` will not do.
pub trait Key: Data + Clone + PartialEq {}

impl<K: Data + Clone + PartialEq> Key for K {}

/// A stream of `T`: the output of one step of a [`Job`](crate::Job), and the input of the next.
///
/// Its methods only describe the job. A step that cannot work is reported by [`Job::run`](crate::Job::run), before any
/// record is read.
#[must_use = "a stream does nothing until it is written"]
pub struct Stream<T> {
    pub(crate) graph: Rc<RefCell<Graph>>,
    pub(crate) edge: usize,
    /// The step that [`name`](Self::name) names.
    pub(crate) step: usize,
    records: PhantomData<fn() -> T>,
}

/// A [`Stream`] whose records each have a key. One split's records reach each key in input order.
#[must_use = "a stream does nothing until it is written"]
pub struct KeyedStream<K: Clone, T> {
    pub(crate) stream: Stream<T>,
    pub(crate) key: KeyOf<K, T>,
}

pub(crate) type KeyOf<K, T> = Arc<dyn for<'a> Fn(&'a T) -> Cow<'a, K> + Send + Sync>;

/// A step's input or output on one worker.
pub(crate) type Port<T> = Pipe<Batch<T>>;

impl<T: Send + 'static> Stream<T> {
    /// Names the step that made this stream. Errors use the name, and checkpoints find the step's state by it.
    ///
    /// A step is otherwise called after its kind, such as `window` or `process`.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.graph.borrow_mut().rename(self.step, name.into());
        self
    }

    /// Gives each record a key. The function is called more than once, and must always give the same.
    pub fn key_by<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<K, T> {
        KeyedStream { stream: self, key: Arc::new(move |record| Cow::Owned(key(record))) }.showing_keys(as_json)
    }

    /// [`key_by`](Self::key_by) for a key that is part of the record, which then need not be cloned.
    pub fn key_by_ref<K: Key>(self, key: impl Fn(&T) -> &K + Send + Sync + 'static) -> KeyedStream<K, T> {
        KeyedStream { stream: self, key: Arc::new(move |record| Cow::Borrowed(key(record))) }.showing_keys(as_json)
    }

    /// Adds a step with one input and one output. `run` is its life on each worker.
    pub(crate) fn then<U: 'static>(
        self,
        role: Role,
        run: impl AsyncFn(Site, Port<T>, Port<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Stream<U> {
        let (run, edge) = (Arc::new(run), self.description());
        let step = add_step(&self.graph, role, vec![self.edge], vec![edge], move |site| {
            let (run, input, output) = (Arc::clone(&run), site.input(0), site.output(0));
            Box::pin(async move { run(site, input, output).await })
        });
        Stream::of(&self.graph, step, 0)
    }
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Says how the job's page spells a hot key, in place of its JSON.
    pub fn showing_keys(self, spell: fn(&K) -> String) -> Self {
        let key = Arc::clone(&self.key);
        let label: KeyLabel<T> = Arc::new(move |record| spell(&key(record)));
        self.stream.graph.borrow_mut().key_labels.insert(self.stream.edge, Box::new(label));
        self
    }
}

fn as_json<K: Serialize>(key: &K) -> String {
    serde_json::to_string(key).unwrap_or_default()
}

impl<T> Stream<T> {
    /// One of a step's outputs.
    pub(crate) fn of(graph: &Rc<RefCell<Graph>>, step: usize, nth: usize) -> Self {
        let edge = graph.borrow().steps[step].outputs[nth];
        Self { graph: Rc::clone(graph), edge, step, records: PhantomData }
    }

    pub(crate) fn description(&self) -> Edge {
        self.graph.borrow().edges[self.edge].clone()
    }

    /// Corrects what the stream inherited from the step's input.
    pub(crate) fn describe(self, change: impl FnOnce(&mut Edge)) -> Self {
        change(&mut self.graph.borrow_mut().edges[self.edge]);
        self
    }

    pub(crate) fn regrouped(self) -> Self {
        self.describe(|edge| edge.regrouped = true)
    }

    /// Lets [`name`](Self::name) reach past helper steps, to the one with the state.
    pub(crate) fn named_as(self, step: usize) -> Self {
        self.graph.borrow_mut().steps[self.step].role.finishes = Some(step);
        Self { step, ..self }
    }

    /// Makes the job refuse to run.
    pub(crate) fn refuse(&self, why: impl std::fmt::Display) {
        self.graph.borrow_mut().refuse(Error::lasting(why));
    }

    pub(crate) fn require_time(&self, what: &str) {
        if self.description().time == Time::None {
            self.refuse(format_args!("{what} needs a time; call `event_time` or `processing_time` before it"));
        }
    }
}

/// Returns the step's number.
pub(crate) fn add_step(
    graph: &RefCell<Graph>,
    mut role: Role,
    inputs: Vec<usize>,
    outputs: Vec<Edge>,
    start: impl Fn(Site) -> Task + Send + Sync + 'static,
) -> usize {
    let mut graph = graph.borrow_mut();
    let is_by_the_clock = !outputs.is_empty() && inputs.iter().any(|&edge| graph.edges[edge].time == Time::Processing);
    if let Some(shape) = role.shape.as_mut().filter(|shape| is_by_the_clock && *shape != BOOKKEEPING) {
        shape.push_str(", in processing time");
    }
    let first_output = graph.edges.len();
    graph.edges.extend(outputs);
    let outputs = (first_output..graph.edges.len()).collect();
    graph.steps.push(Step { role, inputs, outputs, start: Box::new(start) });
    graph.steps.len() - 1
}
