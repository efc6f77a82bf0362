//! The thread that makes a step's calls. It starts one as soon as another ends, and never waits for a round.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use sluiceway_connector::{Backoff, Cause, Error, ErrorKind, Result};
use tokio::runtime::Builder;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

use super::Calls;
use crate::duration::Spelled;
use crate::runtime::control::{Control, guarded};
use crate::runtime::worker::Site;

/// By the number of the record.
type Outcomes<U> = Vec<(u64, Result<U, Cause>)>;

/// Dropping it cancels the calls.
pub(super) struct Caller<T, U> {
    records: UnboundedSender<Vec<(u64, T)>>,
    places: Arc<Semaphore>,
    outcomes: Arc<Mutex<Outcomes<U>>>,
}

impl<T: Clone + Send + 'static, U: Send + 'static> Caller<T, U> {
    pub(super) fn start<F>(site: &Site, calls: Calls, call: Arc<F>) -> Result<Self>
    where
        F: AsyncFn(T) -> Result<U, Cause> + Send + Sync + 'static,
    {
        let (records, arrivals) = unbounded_channel();
        let (places, outcomes) = (Arc::new(Semaphore::new(calls.concurrency)), Arc::default());
        let caller = Self { records, places: Arc::clone(&places), outcomes: Arc::clone(&outcomes) };
        let desk = Desk { name: site.name().to_owned(), calls, call, outcomes, control: site.control() };
        let failed = |cause| Error::lasting(format_args!("`{}` cannot start its thread: {cause}", site.name()));
        let runtime = Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let serve = move || LocalSet::new().block_on(&runtime, Rc::new(desk).serve(arrivals, places));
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

impl<T, U> Drop for Caller<T, U> {
    fn drop(&mut self) {
        self.places.close();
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

impl<F: 'static, U: 'static> Desk<F, U> {
    async fn serve<T>(self: Rc<Self>, mut arrivals: UnboundedReceiver<Vec<(u64, T)>>, places: Arc<Semaphore>)
    where
        T: Clone + 'static,
        F: AsyncFn(T) -> Result<U, Cause>,
    {
        while let Some(records) = arrivals.recv().await {
            for (number, record) in records {
                let Ok(place) = Arc::clone(&places).acquire_owned().await else { return };
                let desk = Rc::clone(&self);
                spawn_local(async move {
                    desk.deliver(number, desk.call_with_retries(record)).await;
                    drop(place);
                });
            }
        }
    }

    async fn deliver(&self, number: u64, call: impl Future<Output = Result<U, Cause>>) {
        let mut call = pin!(call);
        let unwound = poll_fn(|cx| match guarded(&self.name, || Ok(call.as_mut().poll(cx))) {
            Ok(polled) => polled.map(Ok),
            Err(panic) => Poll::Ready(Err(panic)),
        });
        match unwound.await {
            Ok(outcome) => {
                self.outcomes.lock().push((number, outcome));
                self.control.summon();
            }
            Err(panic) => self.control.fail(panic),
        }
    }

    async fn call_with_retries<T: Clone>(&self, record: T) -> Result<U, Cause>
    where
        F: AsyncFn(T) -> Result<U, Cause>,
    {
        let limit = self.calls.timeout;
        let too_slow = |_| Err(format!("the call took more than {}", Spelled(limit)).into());
        let try_once = async |record| timeout(limit, (self.call)(record)).await.unwrap_or_else(too_slow);
        let mut backoff = Backoff::default();
        for _ in 0..self.calls.retries {
            match try_once(record.clone()).await {
                Err(cause) if cause.downcast_ref::<Error>().is_none_or(|error| error.kind() == ErrorKind::Passing) => {
                    tracing::debug!("`{}` will try a call again: {cause}", self.name);
                    sleep(backoff.next_pause()).await;
                }
                outcome => return outcome,
            }
        }
        try_once(record).await
    }
}
