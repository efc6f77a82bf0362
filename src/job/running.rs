use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::{Condvar, Mutex};
use sluiceway_connector::{Error, Result};

use crate::monitor::run_in_view;
use crate::runtime::control::guarded;
use crate::runtime::graph::Graph;
use crate::{Settings, Stopper, Summary};

/// A job on threads of its own. [`join`](Self::join) it, or await it from any async runtime.
///
/// Dropping it asks the job to stop, without waiting.
#[must_use = "dropping it stops the job"]
pub struct RunningJob {
    end: Arc<End>,
    stopper: Stopper,
}

#[derive(Default)]
struct End {
    /// The outcome once there is one, and the task that awaits it.
    state: Mutex<(Option<Result<Summary>>, Option<Waker>)>,
    reached: Condvar,
}

impl End {
    fn reach(&self, outcome: Result<Summary>) {
        let (_, waker) = std::mem::replace(&mut *self.state.lock(), (Some(outcome), None));
        self.reached.notify_all();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl RunningJob {
    pub(super) fn start(name: String, graph: Graph, settings: Settings, stopper: Stopper) -> Self {
        let end = Arc::<End>::default();
        let (shared, stopping) = (Arc::clone(&end), stopper.clone());
        let run = move || guarded(name.clone(), || run_in_view(name, graph, settings, stopping));
        let thread = std::thread::Builder::new().name("sluiceway".to_owned());
        if let Err(cause) = thread.spawn(move || shared.reach(run())) {
            end.reach(Err(Error::lasting(format_args!("cannot start a thread: {cause}"))));
        }
        Self { end, stopper }
    }

    /// Asks the job to stop. See [`Stopper`].
    pub fn stop(&self) {
        self.stopper.stop();
    }

    /// Whether the job has ended, so that [`join`](Self::join) would not wait.
    pub fn has_ended(&self) -> bool {
        self.end.state.lock().0.is_some()
    }

    /// Blocks until the job ends.
    pub fn join(self) -> Result<Summary> {
        let mut state = self.end.state.lock();
        loop {
            match state.0.take() {
                Some(outcome) => return outcome,
                None => self.end.reached.wait(&mut state),
            }
        }
    }
}

impl Future for RunningJob {
    type Output = Result<Summary>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.end.state.lock();
        state.1 = Some(cx.waker().clone());
        state.0.clone().map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        self.stop();
    }
}
