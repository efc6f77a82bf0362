//! A map whose function is async.
//!
//! The first worker takes every record, so that the limit on calls and the order of results hold for the whole job. It
//! keeps them in a [`Queue`], which is its state, while a [`Caller`] makes the calls on a thread of its own. Results
//! join later rounds.

mod caller;
mod queue;

use std::sync::Arc;
use std::time::Duration;

use sluiceway_connector::{Cause, Error, ErrorKind, Result};

use self::caller::Caller;
use self::queue::Queue;
use crate::runtime::batch::{Batch, Header};
use crate::runtime::exchange::{Arrival, shuffle};
use crate::runtime::graph::{Interleaving, Role};
use crate::runtime::pipe::both;
use crate::runtime::round::{Ending, Turn};
use crate::runtime::stamp::{Stamped, merge, separate_siblings};
use crate::runtime::worker::Site;
use crate::stream::Port;
use crate::{Data, Stream};

const MAX_CONCURRENCY: usize = 1_000_000;

/// How [`Stream::map_async`] makes its calls.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Calls {
    concurrency: usize,
    ordered: bool,
    timeout: Duration,
    retries: u32,
}

impl Calls {
    /// Up to so many at once in the whole job. Results keep the order of their records.
    pub fn ordered(concurrency: usize) -> Self {
        Self { concurrency, ordered: true, timeout: Duration::from_secs(60), retries: 0 }
    }

    /// Up to so many at once in the whole job. Results go on as they come, so one slow call holds up no other.
    pub fn unordered(concurrency: usize) -> Self {
        Self { ordered: false, ..Self::ordered(concurrency) }
    }

    /// How long each try may take before it is dropped and counts as failed: 60 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How often to try a failed call again, after pauses that double from 50 ms to 2 s: never.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// How many records may wait before reading pauses: enough to keep quick calls busy until it has resumed.
    fn queue_limit(self) -> usize {
        (16 * self.concurrency).max(1024)
    }
}

impl<T: Data + Clone> Stream<T> {
    /// Turns each record into another by an async call, such as to a service.
    ///
    /// The calls run on a single-threaded Tokio runtime of their own, so they must not block. A result keeps its
    /// record's time, and the watermark waits for it. Checkpoints do not wait: they hold the records whose results are
    /// not out, and after a crash those calls are made again.
    ///
    /// A call that fails every try makes its record a bad one, unless it fails with an [`Error`] of ours. A lasting
    /// one ends the job at once, and a passing one restarts it from its last checkpoint.
    ///
    /// ```
    /// use std::time::Duration;
    /// use sluiceway::{Calls, Job, Settings};
    ///
    /// # async fn price_of(item: u32) -> std::io::Result<u32> { Ok(10 * item) }
    /// let job = Job::new("prices", Settings::default());
    /// let calls = Calls::ordered(100).timeout(Duration::from_secs(2)).retries(3);
    /// let prices = job.iter([1, 2]).map_async(calls, async |item| Ok((item, price_of(item).await?))).collect();
    /// job.run()?;
    /// assert_eq!(prices.take(), [(1, 10), (2, 20)]);
    /// # Ok::<(), sluiceway::Error>(())
    /// ```
    pub fn map_async<U: Send + 'static>(
        self,
        calls: Calls,
        call: impl AsyncFn(T) -> Result<U, Cause> + Send + Sync + 'static,
    ) -> Stream<U> {
        if !(1..=MAX_CONCURRENCY).contains(&calls.concurrency) {
            self.refuse(format_args!("the concurrency of `map_async` must be from 1 to {MAX_CONCURRENCY}"));
        }
        if calls.timeout.is_zero() {
            self.refuse("the time-out of `map_async` must not be zero");
        }
        let role = Role::stateful("map_async", "records waiting for their calls", Interleaving::PassedOn);
        let call = Arc::new(call);
        let results = self.then(role, async move |site, input, output| {
            let caller = (site.worker() == 0).then(|| Caller::start(&site, calls, Arc::clone(&call))).transpose()?;
            run(&site, calls, caller, input, output).await
        });
        results.regrouped()
    }
}

async fn run<T: Data + Clone, U>(
    site: &Site,
    calls: Calls,
    caller: Option<Caller<T, U>>,
    input: Port<T>,
    output: Port<U>,
) -> Result<()> {
    let ((mut scatter, mut gather), (mut announce, mut announced)) = (shuffle(site), site.channel());
    let mut queue = Queue::new(site.restore_value()?.unwrap_or_default());
    site.restore_table(&mut queue)?;
    caller.iter().for_each(|caller| caller.submit(queue.waiting_from(0)));
    let funnel = async {
        loop {
            let Batch { header, mut records } = input.next().await;
            separate_siblings(&mut records);
            records.into_iter().for_each(|(stamp, record)| scatter.push(0, stamp, record));
            scatter.send(header);
        }
    };
    let serve = async {
        loop {
            let Arrival { header: Header { turn, mut progress }, parts, .. } = gather.next().await;
            let mut results = Vec::new();
            if let Some(caller) = &caller {
                let first = queue.push(merge(parts), progress);
                caller.submit(queue.waiting_from(first));
                queue.complete(caller.take_outcomes());
                let released;
                (released, progress) = if calls.ordered { queue.release_in_order() } else { queue.release_any() };
                results = sift(site, &turn, released)?;
                report(site, &turn, calls, &queue);
                site.save_value(&turn, queue.outline())?;
                site.save_table(&turn, &mut queue, crate::Timestamp::MIN)?;
            }
            announce.send_all(progress);
            let progress = announced.next().await[0];
            output.send(Header { turn, progress }.with(results));
        }
    };
    both(funnel, serve).await
}

/// Keeps the results, and deals with the failures.
fn sift<T: Data, U>(
    site: &Site,
    turn: &Turn,
    released: Vec<Stamped<(T, Result<U, Cause>)>>,
) -> Result<Vec<Stamped<U>>> {
    let mut results = Vec::with_capacity(released.len());
    for (stamp, (record, outcome)) in released {
        match outcome {
            Ok(result) => results.push((stamp, result)),
            Err(cause) => match cause.downcast_ref::<Error>().filter(|error| error.kind() != ErrorKind::BadRecord) {
                Some(error) => return Err(error.clone().at(format_args!("`{}`", site.name()))),
                None => {
                    turn.reject(&stamp, format_args!("`{}`: {cause}", site.name()), serde_json::to_vec(&record).ok())
                }
            },
        }
    }
    Ok(results)
}

fn report<T, U>(site: &Site, turn: &Turn, calls: Calls, queue: &Queue<T, U>) {
    let feedback = &mut turn.report().feedback;
    feedback.backlog |= queue.can_release();
    feedback.awaits_calls |= queue.len() > 0;
    feedback.saturated |= queue.len() >= calls.queue_limit();
    if turn.round.last == Some(Ending::Stopped) && turn.round.checkpoint.is_none() && queue.len() > 0 {
        let (name, left) = (site.name(), queue.len());
        tracing::warn!(
            "`{name}` stops with {left} records unanswered; with --checkpoints the next run would take them"
        );
    }
}
