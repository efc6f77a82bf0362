//! Describing a job, and running it.

mod program;
mod running;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use sluiceway_connector::{Result, Sink, Source};
use sluiceway_formats::Format;

pub use self::running::RunningJob;
use crate::io::{self, Feed, IterSource};
use crate::operators::read::read;
use crate::runtime::coordinator::Outlet;
use crate::runtime::graph::{Graph, Interleaving, OutletStep, Role};
use crate::runtime::snapshot::BOOKKEEPING;
use crate::stream::add_step;
use crate::{Generator, Location, Reject, Settings, Stopper, Stream, Summary};

/// A graph of streams, from its sources to its outputs.
///
/// Describe it by reading, transforming and writing streams. Then [`run`](Self::run) it, [`spawn`](Self::spawn) it
/// beside your program, or make it the program with [`main`](Self::main).
pub struct Job {
    name: String,
    settings: Settings,
    format: Format,
    rejects: Option<Arc<dyn Sink<Reject>>>,
    /// Those that it reads, so that a second reading of one gets a name of its own.
    locations: RefCell<Vec<Location>>,
    graph: Rc<RefCell<Graph>>,
    stopper: Stopper,
}

impl Job {
    /// An empty job. Its checkpoints carry its name, and no job of another name can resume from them.
    pub fn new(name: impl Into<String>, settings: Settings) -> Self {
        let (locations, graph, stopper) = Default::default();
        Self { name: name.into(), settings, format: Format::Json, rejects: None, locations, graph, stopper }
    }

    /// The format of standard input, and of files whose names do not give one. It is JSON Lines otherwise.
    #[must_use]
    pub fn assuming(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Sends bad and late records to a sink, in place of the one in the settings.
    #[must_use]
    pub fn with_rejects(self, sink: impl Sink<Reject>) -> Self {
        Self { rejects: Some(Arc::new(sink)), ..self }
    }

    /// Reads a file, a folder, a glob, standard input or a connector's URI.
    pub fn read<T: DeserializeOwned + Send + 'static>(&self, location: impl Into<Location>) -> Stream<T> {
        let location = location.into();
        let earlier = self.locations.borrow().iter().filter(|&other| *other == location).count();
        let stream = location.read(self, self.format, self.settings.follow).unwrap_or_else(|error| {
            self.graph.borrow_mut().refuse(error);
            self.read_from(Generator::empty())
        });
        if earlier > 0 {
            if location == "-".into() {
                stream.refuse("standard input can be read only once");
            }
            let name = format!("{} ({})", self.graph.borrow().name(stream.step), earlier + 1);
            self.graph.borrow_mut().rename(stream.step, name);
        }
        self.locations.borrow_mut().push(location);
        stream
    }

    /// Reads the union of the locations, or `otherwise` if there are none.
    pub fn read_or<T>(&self, locations: &[Location], otherwise: impl Source<T>) -> Stream<T>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let streams = locations.iter().map(|location| self.read(location));
        streams.reduce(Stream::union).unwrap_or_else(|| self.read_from(otherwise))
    }

    /// Reads a source.
    pub fn read_from<T: Send + 'static>(&self, source: impl Source<T>) -> Stream<T> {
        read(&self.graph, source)
    }

    /// Reads a finite iterator, which must not block. To resume, it is cloned and skips what was read.
    pub fn iter<I>(&self, records: I) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send> + Clone + Send + Sync + 'static,
    {
        self.read_from(IterSource(records))
    }

    /// Reads what your program sends, until it has dropped every [`Feed`]. Up to `capacity` records wait.
    pub fn channel<T: Send + 'static>(&self, capacity: usize) -> (Feed<T>, Stream<T>) {
        let (feed, source) = io::channel(capacity);
        (feed, self.read_from(source))
    }

    /// What can stop the job once it runs.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Runs the job until its input ends or it is stopped. It prints nothing, and leaves signals alone.
    pub fn run(self) -> Result<Summary> {
        self.spawn().join()
    }

    /// Starts the job on threads of its own.
    pub fn spawn(self) -> RunningJob {
        let Self { name, settings, rejects, graph, stopper, .. } = self;
        match rejects.map(Ok).or_else(|| settings.rejects.as_ref().map(Location::sink)) {
            Some(Ok(sink)) => {
                let role = Role::stateful("rejects", BOOKKEEPING, Interleaving::Erased);
                let step = add_step(&graph, role, Vec::new(), Vec::new(), |_| Box::pin(std::future::pending()));
                graph.borrow_mut().outlets.push(OutletStep { step, outlet: Outlet::Rejects(sink) });
            }
            Some(Err(error)) => graph.borrow_mut().refuse(error),
            None => {}
        }
        RunningJob::start(name, graph.take(), settings, stopper)
    }
}
