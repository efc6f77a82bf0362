//! How the threads of a run wake each other and come to an end.

use std::any::Any;
use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sluiceway_connector::{Error, Result};

/// Asks a running job to stop, from any thread.
///
/// The job reads no further, writes what is ready and takes a last checkpoint. Open windows stay open.
#[derive(Clone, Debug, Default)]
pub struct Stopper(Arc<StopRequest>);

#[derive(Debug, Default)]
struct StopRequest {
    since: OnceLock<Instant>,
    waker: Mutex<Option<Waker>>,
}

impl Stopper {
    /// Returns at once; the job's `run` returns when it has stopped.
    pub fn stop(&self) {
        self.0.since.get_or_init(Instant::now);
        self.wake_job();
    }

    pub(crate) fn wake_job(&self) {
        self.0.waker.lock().iter().for_each(Waker::wake_by_ref);
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.0.since.get().is_some()
    }

    /// Whether a stop has waited long enough for a service that is away.
    pub(crate) fn is_overdue(&self) -> bool {
        self.0.since.get().is_some_and(|since| since.elapsed() > Duration::from_secs(10))
    }

    pub(crate) fn wakes(&self, waker: Waker) {
        *self.0.waker.lock() = Some(waker);
    }
}

/// Shared by all threads of one attempt to run a job.
pub(crate) struct Control {
    workers: Vec<OnceLock<Thread>>,
    coordinator: Thread,
    /// Set when a source may have news. While it is set, further news wakes no one.
    news: AtomicBool,
    /// Set when a step has results from outside, which wait for a round.
    summons: AtomicBool,
    failure: OnceLock<Error>,
    remote_messages: AtomicUsize,
}

impl Control {
    /// To be called on the coordinator's thread.
    pub(crate) fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self {
            workers: (0..workers).map(|_| OnceLock::new()).collect(),
            coordinator: std::thread::current(),
            news: AtomicBool::new(true),
            summons: AtomicBool::new(false),
            failure: OnceLock::new(),
            remote_messages: AtomicUsize::new(0),
        })
    }

    pub(crate) fn enlist(&self, worker: usize) {
        self.workers[worker].get_or_init(std::thread::current);
    }

    pub(crate) fn wake_workers(&self) {
        self.workers.iter().filter_map(OnceLock::get).for_each(Thread::unpark);
    }

    /// Wakes the first worker, which alone keeps watch while the job is quiet.
    pub(crate) fn wake_watcher(&self) {
        self.workers[0].get().inspect(|thread| thread.unpark());
    }

    pub(crate) fn wake_coordinator(&self) {
        self.coordinator.unpark();
    }

    pub(crate) fn has_news(&self) -> bool {
        self.news.load(SeqCst)
    }

    pub(crate) fn clear_news(&self) {
        self.news.store(false, SeqCst);
    }

    /// Asks for a round, from any thread.
    pub(crate) fn summon(&self) {
        if !self.summons.swap(true, SeqCst) {
            self.wake_watcher();
        }
    }

    pub(crate) fn is_summoned(&self) -> bool {
        self.summons.load(SeqCst)
    }

    pub(crate) fn clear_summons(&self) {
        self.summons.store(false, SeqCst);
    }

    /// Ends the attempt. The first failure is the one reported.
    pub(crate) fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.wake_workers();
        self.wake_coordinator();
    }

    pub(crate) fn count_remote_messages(&self, count: usize) {
        if count > 0 {
            self.remote_messages.fetch_add(count, SeqCst);
        }
    }

    pub(crate) fn remote_messages(&self) -> usize {
        self.remote_messages.load(SeqCst)
    }

    pub(crate) fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// Runs a thread's work, and ends the attempt if that fails or panics.
    pub(crate) fn supervise(&self, name: &str, work: impl FnOnce() -> Result<()>) {
        if let Err(error) = guarded(name, work) {
            self.fail(error);
        }
    }
}

/// What sources wake.
impl Wake for Control {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.news.swap(true, SeqCst) {
            self.wake_watcher();
        }
    }
}

/// The link to another process has failed.
pub(crate) fn lost(process: &str, cause: &io::Error) -> Error {
    Error::passing(format_args!("lost {process}: {cause}"))
}

/// Turns a panic in users' code into an error that says where.
pub(crate) fn guarded<T>(name: impl Display, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(Error::lasting(format_args!("`{name}` panicked: {}", message(&*panic)))))
}

fn message(panic: &dyn Any) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
