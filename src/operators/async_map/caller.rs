//! The thread that makes a step's calls. It starts one as soon as another ends, and never waits for a round.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use sluiceway_connector::{Backoff, Cause, Error, ErrorKind, Result};
use tokio::runtime::Builder;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::coop::{consume_budget, unconstrained};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, Sleep, sleep};

use super::Calls;
use crate::duration::Spelled;
use crate::runtime::control::{Control, guarded};
use crate::runtime::worker::Site;

/// By the number of the record.
type Outcomes<U> = Vec<(u64, Result<U, Cause>)>;

/// Dropping it cancels the calls.
pub(super) struct Caller<T, U> {
    records: UnboundedSender<Vec<(u64, T)>>,
    outcomes: Arc<Mutex<Outcomes<U>>>,
}

impl<T: Clone + Send + 'static, U: Send + 'static> Caller<T, U> {
    pub(super) fn start<F>(site: &Site, calls: Calls, call: Arc<F>) -> Result<Self>
    where
        F: AsyncFn(T) -> Result<U, Cause> + Send + Sync + 'static,
    {
        let (records, arrivals) = unbounded_channel();
        let outcomes = Arc::default();
        let caller = Self { records, outcomes: Arc::clone(&outcomes) };
        let desk = Desk { name: site.name().to_owned(), calls, call, outcomes, control: site.control() };
        let failed = |cause| Error::lasting(format_args!("`{}` cannot start its thread: {cause}", site.name()));
        let runtime = Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let serve = move || LocalSet::new().block_on(&runtime, Rc::new(desk).serve(arrivals));
        std::thread::Builder::new().name("async calls".to_owned()).spawn(serve).map_err(failed)?;
        Ok(caller)
    }
}

impl<T, U> Caller<T, U> {
    pub(super) fn submit(&self, records: Vec<(u64, T)>) {
        if !records.is_empty() {
            // The thread listens for as long as this sender lives.
            let _ = self.records.send(records);
        }
    }

    pub(super) fn take_outcomes(&self) -> Outcomes<U> {
        std::mem::take(&mut self.outcomes.lock())
    }
}

/// What the calls share.
struct Desk<F, U> {
    name: String,
    calls: Calls,
    call: Arc<F>,
    outcomes: Arc<Mutex<Outcomes<U>>>,
    control: Arc<Control>,
}

/// The records whose calls have not started. Each task that takes from them holds one reference.
type Backlog<T> = Rc<RefCell<VecDeque<(u64, T)>>>;

impl<F: 'static, U: 'static> Desk<F, U> {
    async fn serve<T>(self: Rc<Self>, mut arrivals: UnboundedReceiver<Vec<(u64, T)>>)
    where
        T: Clone + 'static,
        F: AsyncFn(T) -> Result<U, Cause>,
    {
        let backlog = Backlog::default();
        while let Some(records) = arrivals.recv().await {
            let free_places = self.calls.concurrency + 1 - Rc::strong_count(&backlog);
            for _ in 0..free_places.min(records.len()) {
                spawn_local(Rc::clone(&self).work_off(Rc::clone(&backlog)));
            }
            backlog.borrow_mut().extend(records);
        }
    }

    /// Makes one call after another. A task and a timer for each call would cost more than a quick call does.
    async fn work_off<T: Clone>(self: Rc<Self>, backlog: Backlog<T>)
    where
        F: AsyncFn(T) -> Result<U, Cause>,
    {
        let next = || backlog.borrow_mut().pop_front();
        let mut calls = pin!(async {
            let mut timer = pin!(sleep(self.calls.timeout));
            while let Some((number, record)) = next() {
                let outcome = self.call_with_retries(record, timer.as_mut()).await;
                self.outcomes.lock().push((number, outcome));
                self.control.summon();
                // Calls that never wait must not keep the others, or the job's end, from their turn.
                consume_budget().await;
            }
        });
        poll_fn(|cx| {
            guarded(&self.name, || Ok(calls.as_mut().poll(cx))).unwrap_or_else(|panic| {
                self.control.fail(panic);
                Poll::Ready(())
            })
        })
        .await;
    }

    async fn call_with_retries<T: Clone>(&self, record: T, mut timer: Pin<&mut Sleep>) -> Result<U, Cause>
    where
        F: AsyncFn(T) -> Result<U, Cause>,
    {
        let mut backoff = Backoff::default();
        for _ in 0..self.calls.retries {
            match self.try_once(record.clone(), timer.as_mut()).await {
                Err(cause) if cause.downcast_ref::<Error>().is_none_or(|error| error.kind() == ErrorKind::Passing) => {
                    tracing::debug!("`{}` will try a call again: {cause}", self.name);
                    sleep(backoff.next_pause()).await;
                }
                outcome => return outcome,
            }
        }
        self.try_once(record, timer).await
    }

    async fn try_once<T>(&self, record: T, mut timer: Pin<&mut Sleep>) -> Result<U, Cause>
    where
        F: AsyncFn(T) -> Result<U, Cause>,
    {
        let limit = self.calls.timeout;
        if let Some(deadline) = Instant::now().checked_add(limit) {
            timer.as_mut().reset(deadline);
        }
        let mut call = pin!((self.call)(record));
        poll_fn(|cx| match call.as_mut().poll(cx) {
            // A call that uses up the task's budget at every poll must still time out.
            Poll::Pending => pin!(unconstrained(timer.as_mut()))
                .poll(cx)
                .map(|()| Err(format!("the call took more than {}", Spelled(limit)).into())),
            Poll::Ready(outcome) => Poll::Ready(outcome),
        })
        .await
    }
}
