//! A worker thread: every step of the graph, as tasks that it polls in turn.

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use sluiceway_checkpoint::Restored;
use sluiceway_connector::{Result, Timestamp};

use super::batch::Batch;
use super::control::{Control, guarded};
use super::graph::{Edge, Graph, Step, Task, Time};
use super::mesh::{Inbox, Mesh, Outbox};
use super::pipe::{Pipe, pipe};
use super::round::Turn;
use super::run::Attempt;
use super::stamp::just_after;
use super::watch::{KeyLabel, Meter};
use crate::Settings;
use crate::state::Keeping;
use crate::state::spill::Ledger;

/// Takes rounds through the graph until the last is done or the attempt fails.
pub(crate) fn work(attempt: &Arc<Attempt>, mesh: Mesh) -> Result<()> {
    let index = mesh.index();
    let thread = index - attempt.seat.local().start;
    attempt.control.enlist(thread);
    let worker = Rc::new(Worker {
        attempt: Arc::clone(attempt),
        index,
        mesh: RefCell::new(mesh),
        may_lag: attempt.graph.which_may_lag(),
        edges: RefCell::new(attempt.graph.edges.iter().map(|_| None).collect()),
        sources: RefCell::default(),
        ledger: Ledger::new(&attempt.settings),
        meter: attempt.activity.as_ref().map(|_| Rc::new(Meter::new(&attempt.graph, index, thread))),
    });
    let site = |step| Site { worker: Rc::clone(&worker), step, keeping: RefCell::default() };
    let mut tasks: Vec<Task> = attempt.graph.steps.iter().enumerate().map(|(n, step)| (step.start)(site(n))).collect();
    // From here on only steps hold the edges, so one that no step reads has a single end.
    worker.edges.take();

    let mut turns = VecDeque::<Rc<Turn>>::new();
    while attempt.control.failure().is_none() {
        worker.mesh.borrow_mut().refresh();
        for (step, task) in tasks.iter_mut().enumerate() {
            let mut poll = || match task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(outcome) => outcome,
                Poll::Pending => Ok(()),
            };
            guarded(attempt.graph.name(step), || match worker.meter.as_ref().zip(attempt.activity.as_ref()) {
                Some((meter, activity)) => meter.time(step, activity, poll),
                None => poll(),
            })?;
        }
        while let Some(turn) = turns.pop_front_if(|turn| Rc::strong_count(turn) == 1) {
            turn.report().measures = worker.meter.as_ref().map(|meter| meter.take());
            attempt.hand_in(&turn.round, std::mem::take(&mut turn.report()));
            if turn.round.last.is_some() {
                // Peers may still wait for this worker's messages, but all of those have been sent.
                return Ok(());
            }
        }
        // New input comes last, so that what is under way leaves while it is still in the cache.
        match attempt.rounds.next_round(thread)? {
            Ok(round) => {
                let turn = Rc::new(Turn::new(round));
                worker.sources.borrow().iter().for_each(|source| source.send(Rc::clone(&turn)));
                turns.push_back(turn);
            }
            // Users' code may have parked the thread, and used up the wake-up that came with a failure.
            Err(_) if attempt.control.failure().is_some() => {}
            Err(wait) => {
                let limit = wait.until.map(|deadline| deadline.saturating_duration_since(Instant::now()));
                worker.mesh.borrow_mut().wait(limit);
            }
        }
    }
    Ok(())
}

struct Worker {
    attempt: Arc<Attempt>,
    index: usize,
    mesh: RefCell<Mesh>,
    may_lag: Vec<bool>,
    /// Each a `Pipe<Batch<T>>`, while the steps are being connected.
    edges: RefCell<Vec<Option<Box<dyn Any>>>>,
    sources: RefCell<Vec<Pipe<Rc<Turn>>>>,
    ledger: Rc<Ledger>,
    meter: Option<Rc<Meter>>,
}

/// Where a step runs: its place in the graph, on one worker.
pub(crate) struct Site {
    worker: Rc<Worker>,
    pub(crate) step: usize,
    pub(crate) keeping: RefCell<Keeping>,
}

impl Site {
    pub(crate) fn worker(&self) -> usize {
        self.worker.index
    }

    /// In all processes.
    pub(crate) fn workers(&self) -> usize {
        self.worker.attempt.seat.workers()
    }

    /// Whether this is the first worker of its process.
    pub(crate) fn speaks_for_process(&self) -> bool {
        self.worker.index == self.worker.attempt.seat.local().start
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.worker.attempt.settings
    }

    pub(crate) fn ledger(&self) -> &Rc<Ledger> {
        &self.worker.ledger
    }

    pub(crate) fn meter(&self) -> Option<&Rc<Meter>> {
        self.worker.meter.as_ref()
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.worker.attempt.graph
    }

    pub(crate) fn control(&self) -> Arc<Control> {
        Arc::clone(&self.worker.attempt.control)
    }

    pub(crate) fn restored(&self) -> Option<Arc<Restored>> {
        self.worker.attempt.restored.lock().clone()
    }

    pub(crate) fn name(&self) -> &str {
        self.graph().name(self.step)
    }

    pub(crate) fn may_lag(&self) -> bool {
        self.worker.may_lag[self.step]
    }

    pub(crate) fn description(&self) -> &Step {
        &self.graph().steps[self.step]
    }

    pub(crate) fn input_edge(&self) -> &Edge {
        &self.graph().edges[self.description().inputs[0]]
    }

    /// Where the watermark follows the wall clock, asks for the round that will take it past `due`.
    pub(crate) fn wake_for(&self, turn: &Turn, due: Option<Timestamp>) {
        if let (Time::Processing, Some(due)) = (self.input_edge().time, due) {
            turn.wake_at(just_after(due));
        }
    }

    pub(crate) fn input<T: 'static>(&self, nth: usize) -> Pipe<Batch<T>> {
        self.edge(self.description().inputs[nth])
    }

    pub(crate) fn output<T: 'static>(&self, nth: usize) -> Pipe<Batch<T>> {
        self.edge(self.description().outputs[nth])
    }

    /// Every round as it starts, for a step with no input.
    pub(crate) fn turns(&self) -> Pipe<Rc<Turn>> {
        let (sender, receiver) = pipe();
        self.worker.sources.borrow_mut().push(sender);
        receiver
    }

    /// A channel to the same step on every worker. A step must open its channels before it first awaits.
    pub(crate) fn channel<M>(&self) -> (Outbox<M>, Inbox<M>) {
        self.worker.mesh.borrow_mut().channel(self.name())
    }

    fn edge<T: 'static>(&self, edge: usize) -> Pipe<Batch<T>> {
        let mut edges = self.worker.edges.borrow_mut();
        let pipe = edges[edge].get_or_insert_with(|| {
            let label = self.graph().key_labels.get(&edge).and_then(|label| label.downcast_ref::<KeyLabel<T>>());
            Box::new(Pipe::<Batch<T>>::new(
                self.meter().map(|it| Box::new(Rc::clone(it).tap(edge, label.cloned())) as _),
            ))
        });
        pipe.downcast_ref::<Pipe<Batch<T>>>().expect("an edge carries one type").clone()
    }
}
