//! A whole job on its usual threads, with its inputs and its clock in the test's hands.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use sluiceway_connector::{Error, Result, Timestamp};

use super::START;
use crate::runtime::clock::WallClock;
use crate::{Feed, Job, RunningJob, Settings, Stopper, Stream, Summary, Watermarks};

/// Feeds a job step by step. Each step returns once the job has done all that follows from it, or with its error.
///
/// Describe the job on the harness's inputs; the first step starts it. No input ever counts as idle.
///
/// ```
/// use std::time::Duration;
/// use sluiceway::Timestamp;
/// use sluiceway::aggregate::Count;
/// use sluiceway::testing::JobHarness;
/// use sluiceway::window::Tumbling;
///
/// let test = JobHarness::new();
/// let (clicks, stream) = test.timed_input(|&(_, second): &(char, i64)| Timestamp::from_secs(second));
/// let windows = stream.key_by(|&(page, _)| page).window(Tumbling::of(Duration::from_secs(60)));
/// let counts = windows.aggregate(Count).top(1, |_, &clicks| clicks).map(|best| best.value).collect();
///
/// clicks.send_all([('a', 1), ('a', 59), ('a', 61)])?;
/// assert!(counts.take().is_empty());
/// clicks.watermark(Timestamp::from_secs(60))?;
/// assert_eq!(counts.take(), [2]);
/// test.finish()?;
/// assert_eq!(counts.take(), [1]);
/// # Ok::<(), sluiceway::Error>(())
/// ```
pub struct JobHarness(Rc<Shared>);

/// One input of a [`JobHarness`]: a single split, which ends with the harness or by [`end`](Self::end).
pub struct Input<T> {
    feed: Rc<RefCell<Option<Feed<Fed<T>>>>>,
    timed: bool,
    harness: Rc<Shared>,
}

enum Fed<T> {
    Record(T),
    Watermark(Timestamp),
}

struct Shared {
    phase: RefCell<Phase>,
    clock: WallClock,
    stopper: Stopper,
    /// Each ends one input.
    endings: RefCell<Vec<Box<dyn FnOnce()>>>,
}

enum Phase {
    Described(Option<Box<Job>>),
    Running(RunningJob),
}

impl JobHarness {
    /// A job with the default settings, and its wall clock at [`START`].
    pub fn new() -> Self {
        Self::with_settings(Settings::default())
    }

    /// A job with these settings.
    pub fn with_settings(settings: Settings) -> Self {
        let clock = WallClock::manual(START);
        let job = Job::new("test", Settings { clock: clock.clone(), idle_timeout: Duration::MAX, ..settings });
        let (stopper, phase) = (job.stopper(), RefCell::new(Phase::Described(Some(Box::new(job)))));
        Self(Rc::new(Shared { phase, clock, stopper, endings: RefCell::default() }))
    }

    /// An endless input with no time, as a broker's would be. The job may give it one.
    ///
    /// # Panics
    ///
    /// If the job has started.
    #[track_caller]
    pub fn input<T: Send + 'static>(&self) -> (Input<T>, Stream<T>) {
        let (input, stream) = self.add_input(false);
        (input, records(stream))
    }

    /// An input with event time, whose watermark moves only by [`Input::watermark`].
    ///
    /// # Panics
    ///
    /// If the job has started.
    #[track_caller]
    pub fn timed_input<T: Send + 'static>(
        &self,
        time: impl Fn(&T) -> Timestamp + Send + Sync + 'static,
    ) -> (Input<T>, Stream<T>) {
        let (input, stream) = self.add_input(true);
        let by_hand = Watermarks::custom(|fed, _| if let Fed::Watermark(to) = fed { Some(*to) } else { None });
        let time = move |fed: &_| if let Fed::Record(record) = fed { time(record) } else { START };
        (input, records(stream.event_time_with(by_hand, time)))
    }

    /// The wall clock.
    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    /// Moves the wall clock on in one leap, for wall timers and processing time.
    pub fn advance_clock(&self, by: Duration) -> Result<()> {
        self.0.settle(by)
    }

    /// Ends every input, and waits for the job to finish.
    pub fn finish(self) -> Result<Summary> {
        self.0.endings.take().into_iter().for_each(|end| end());
        loop {
            match self.0.poll() {
                Poll::Ready(outcome) => return outcome,
                Poll::Pending => std::thread::park(),
            }
        }
    }

    #[track_caller]
    fn add_input<T: Send + 'static>(&self, timed: bool) -> (Input<T>, Stream<Fed<T>>) {
        let Phase::Described(Some(job)) = &*self.0.phase.borrow() else { panic!("the job has already started") };
        let (feed, stream) = job.channel(usize::MAX);
        let feed = Rc::new(RefCell::new(Some(feed)));
        let ending = Rc::clone(&feed);
        self.0.endings.borrow_mut().push(Box::new(move || drop(ending.take())));
        (Input { feed, timed, harness: Rc::clone(&self.0) }, stream)
    }
}

impl Default for JobHarness {
    fn default() -> Self {
        Self::new()
    }
}

/// Leaves out the watermarks, which do not count as read.
fn records<T: Send + 'static>(stream: Stream<Fed<T>>) -> Stream<T> {
    stream.batches("input", |turn, all| {
        let mut records = Vec::new();
        for (stamp, fed) in all {
            match fed {
                Fed::Record(record) => records.push((stamp, record)),
                Fed::Watermark(_) => turn.report().counts.read -= 1,
            }
        }
        records
    })
}

impl<T> Input<T> {
    /// Sends a record.
    pub fn send(&self, record: T) -> Result<()> {
        self.send_all([record])
    }

    /// Sends records, in order.
    pub fn send_all(&self, records: impl IntoIterator<Item = T>) -> Result<()> {
        self.feed(records.into_iter().map(Fed::Record))
    }

    /// Moves the watermark of a [`timed_input`](JobHarness::timed_input) up to and including this time.
    pub fn watermark(&self, watermark: Timestamp) -> Result<()> {
        if !self.timed {
            return Err(Error::lasting("only a `timed_input` takes watermarks"));
        }
        self.feed([Fed::Watermark(watermark)])
    }

    /// Ends this input alone.
    pub fn end(self) -> Result<()> {
        self.feed.take();
        self.harness.settle(Duration::ZERO)
    }

    fn feed(&self, all: impl IntoIterator<Item = Fed<T>>) -> Result<()> {
        let sent = match &*self.feed.borrow() {
            Some(feed) => all.into_iter().try_for_each(|fed| feed.send(fed)),
            None => Err(Error::lasting("the input has ended")),
        };
        // The job's own error says more than that it has ended.
        self.harness.settle(Duration::ZERO).and(sent)
    }
}

impl Shared {
    fn settle(&self, advance: Duration) -> Result<()> {
        self.clock.set(self.clock.now() + advance, &self.stopper);
        loop {
            match self.poll() {
                Poll::Ready(outcome) => return outcome.map(drop),
                Poll::Pending if self.clock.job_has_caught_up() => return Ok(()),
                Poll::Pending => std::thread::park(),
            }
        }
    }

    /// Starts the job if need be, and has this thread unparked when it ends.
    fn poll(&self) -> Poll<Result<Summary>> {
        let mut phase = self.phase.borrow_mut();
        if let Phase::Described(job) = &mut *phase
            && let Some(job) = job.take()
        {
            *phase = Phase::Running(job.spawn());
        }
        let Phase::Running(job) = &mut *phase else { return Poll::Pending };
        Pin::new(job).poll(&mut Context::from_waker(&Waker::from(Arc::new(Unpark(std::thread::current())))))
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
