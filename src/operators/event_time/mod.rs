//! Giving records their times, and streams their watermarks.
//!
//! A split's chunks are decoded side by side, so a worker first stamps each record with the watermark of its chunk
//! alone. The workers then share how far each chunk got, and raise the stamps to what the chunks before had reached.

mod clocks;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sluiceway_connector::{Result, Timestamp};

use self::clocks::{Clocks, News, Piece};
use crate::Stream;
use crate::runtime::batch::{Batch, Progress};
use crate::runtime::graph::{Role, Time};
use crate::runtime::pipe::{both, pipe};
use crate::runtime::round::Turn;
use crate::runtime::stamp::{NO_TIME, Stamp, Stamped, just_before};
use crate::runtime::worker::Site;
use crate::stream::Port;

/// No time is further from 1970 than this many milliseconds, which leaves windows room for their arithmetic.
pub(crate) const TIME_LIMIT: i64 = 1 << 61;
/// A time further ahead of the wall clock than this moves no watermark.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
/// Seconds from 1973 to 2286, read as milliseconds. Smaller times are more likely a test's.
const SECONDS_AS_MILLIS: Range<i64> = 100_000_000..10_000_000_000;
const ENDLESS_DISORDER: Duration = Duration::from_secs(3);

/// How records move their split's watermark. See [`Stream::event_time_with`].
pub struct Watermarks<T>(Rule<T>);

type Proposal<T> = Box<dyn Fn(&T, Timestamp) -> Option<Timestamp> + Send + Sync>;

enum Rule<T> {
    AsTheJobSays,
    Disorder(Duration),
    Custom(Proposal<T>),
}

impl<T> Watermarks<T> {
    /// A record may be this far behind its split's newest time.
    pub fn out_of_orderness(bound: Duration) -> Self {
        Self(Rule::Disorder(bound))
    }

    /// No record is late, and windows close when the input ends.
    pub fn at_the_end() -> Self {
        Self::out_of_orderness(Duration::MAX)
    }

    /// After each record, its split's watermark rises to what `propose` says of the record and its time, if anything.
    pub fn custom(propose: impl Fn(&T, Timestamp) -> Option<Timestamp> + Send + Sync + 'static) -> Self {
        Self(Rule::Custom(Box::new(propose)))
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Gives each record the time at which it happened, or `None`. Each file or partition has its own watermark.
    ///
    /// The bound on disorder is the job's [`out_of_orderness`](crate::Settings::out_of_orderness). A time over an hour
    /// ahead of the wall clock moves no watermark. Call this before any keyed step, and before a filter if the
    /// records that it drops should still move time on.
    pub fn event_time<R: Into<Option<Timestamp>>>(self, time: impl Fn(&T) -> R + Send + Sync + 'static) -> Self {
        self.event_time_with(Watermarks(Rule::AsTheJobSays), time)
    }

    /// [`event_time`](Self::event_time) with watermarks of this stream's own.
    pub fn event_time_with<R: Into<Option<Timestamp>>>(
        self,
        watermarks: Watermarks<T>,
        time: impl Fn(&T) -> R + Send + Sync + 'static,
    ) -> Self {
        let assigner = Assigner { time, rule: watermarks.0, has_warned: Default::default() };
        self.assign_time("event_time", Time::Event, async move |site, input, output| {
            assigner.run(&site, input, output).await
        })
    }

    /// Gives each record the time at which it is read. The watermark then follows the wall clock, and so do windows
    /// and timers. Results depend on when the job runs.
    pub fn processing_time(self) -> Self {
        self.assign_time("processing_time", Time::Processing, async |_, input, output| {
            loop {
                let mut batch = input.next().await;
                let (time, watermark) = (batch.header.turn.round.now, just_before(batch.header.turn.round.now));
                batch.records.iter_mut().for_each(|(stamp, _)| (stamp.time, stamp.order.watermark) = (time, watermark));
                if !batch.header.progress.has_ended() {
                    batch.header.progress = Progress { watermark, idle: false };
                }
                output.send(batch);
            }
        })
    }

    fn assign_time(
        self,
        kind: &str,
        time: Time,
        run: impl AsyncFn(Site, Port<T>, Port<T>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let before = self.description();
        if before.time != Time::None {
            self.refuse(format_args!("`{kind}` is given a stream that already has a time"));
        } else if before.regrouped {
            self.refuse(format_args!("`{kind}` must come before any keyed step, `rebalance` or `map_async`"));
        }
        let stream = self.then(Role::stateless(kind), run);
        let step = stream.step;
        stream.describe(|edge| {
            edge.time = time;
            edge.origins = before.sources().into_iter().map(|source| (source, Some(step))).collect();
        })
    }
}

struct Assigner<T, F> {
    time: F,
    rule: Rule<T>,
    /// Of a time in the future, and of one in 1970.
    has_warned: [AtomicBool; 2],
}

impl<T, R: Into<Option<Timestamp>>, F: Fn(&T) -> R> Assigner<T, F> {
    async fn run(&self, site: &Site, input: Port<T>, output: Port<T>) -> Result<()> {
        let ((mut outbox, mut inbox), (stamped, waiting)) = (site.channel(), pipe());
        let mut clocks = Clocks::restore(site)?;
        let bounds: Vec<_> = site.graph().sources.iter().map(|it| self.bound(site, it.source.info().finite)).collect();
        let stamp = async {
            loop {
                let mut batch = input.next().await;
                let pieces = self.stamp_batch(&mut batch, &bounds);
                outbox.send_all(clocks::news(site, &batch.header.turn, pieces));
                stamped.send(batch);
            }
        };
        let settle = async {
            loop {
                let news: Vec<News> = inbox.next().await;
                let mut batch: Batch<T> = waiting.next().await;
                let mut splits = 0;
                let starts = clocks.take_in(site, &batch.header.turn, news);
                for records in batch.records.chunk_by_mut(|a, b| a.0.order.split == b.0.order.split) {
                    let start = starts.before(&records[0].0.order);
                    let behind = records.iter_mut().take_while(|(stamp, _)| stamp.order.watermark < start);
                    behind.for_each(|(stamp, _)| stamp.order.watermark = start);
                    splits += 1;
                }
                if splits > 1 {
                    batch.records.sort_by_key(|(stamp, _)| stamp.order.watermark);
                }
                batch.header.progress = clocks.progress(site, &batch.header)?;
                output.send(batch);
            }
        };
        both(stamp, settle).await
    }

    /// How many milliseconds a split's watermark stays behind its newest time, if it moves at all.
    fn bound(&self, site: &Site, finite: bool) -> Option<i64> {
        let bound = match self.rule {
            Rule::Disorder(bound) => Some(bound),
            _ => site.settings().out_of_orderness.or((!finite).then_some(ENDLESS_DISORDER)),
        };
        bound.and_then(|bound| i64::try_from(bound.as_millis() + 1).ok())
    }

    fn stamp_batch(&self, batch: &mut Batch<T>, bounds: &[Option<i64>]) -> Vec<Piece> {
        let (turn, mut pieces, mut has_bad) = (&batch.header.turn, Vec::new(), false);
        for records in batch.records.chunk_by_mut(|a, b| a.0.order.split == b.0.order.split) {
            let first = records[0].0.order;
            let watermark = match (&self.rule, first.split.parts().and_then(|(source, _)| bounds[source])) {
                (Rule::Custom(propose), _) => self.stamp_piece(turn, records, &mut has_bad, propose),
                (_, Some(lag)) => self.stamp_piece(turn, records, &mut has_bad, |_, time| {
                    Some(Timestamp::from_millis(time.millis().saturating_sub(lag)))
                }),
                (_, None) => self.stamp_piece(turn, records, &mut has_bad, |_, _| None),
            };
            pieces.push(Piece { split: first.split, first_index: first.index, watermark });
        }
        if has_bad {
            batch.records.retain(|(stamp, _)| stamp.time != Timestamp::MAX);
        }
        pieces
    }

    /// Returns the watermark after the records. A bad one is marked with the greatest time.
    #[inline]
    fn stamp_piece(
        &self,
        turn: &Turn,
        records: &mut [Stamped<T>],
        has_bad: &mut bool,
        propose: impl Fn(&T, Timestamp) -> Option<Timestamp>,
    ) -> Timestamp {
        let (mut watermark, horizon) = (Timestamp::MIN, turn.round.now + CLOCK_SKEW);
        for (stamp, record) in records {
            let time = (self.time)(record).into();
            (stamp.time, stamp.order.watermark) = (time.unwrap_or(NO_TIME), watermark);
            match time {
                Some(time) if (-TIME_LIMIT..=horizon.millis()).contains(&time.millis()) => {
                    if SECONDS_AS_MILLIS.contains(&time.millis()) {
                        self.warn_of_seconds(turn, stamp);
                    }
                    watermark = watermark.max(propose(record, time).unwrap_or(Timestamp::MIN).min(horizon));
                }
                Some(time) if time.millis().unsigned_abs() <= TIME_LIMIT as u64 => self.warn_of_future(turn, stamp),
                Some(time) => {
                    turn.reject(stamp, format_args!("its time, {time}, is out of range"), None);
                    (stamp.time, *has_bad) = (Timestamp::MAX, true);
                }
                None => {}
            }
        }
        watermark
    }

    #[cold]
    fn warn_of_future(&self, turn: &Turn, stamp: &Stamp) {
        // Any time since 1973, read in a unit a thousand times too large, falls after the year 5000.
        let hint = match stamp.time.millis() {
            ..100_000_000_000_000 => "",
            _ => "; the unit is probably a thousand times smaller, as when milliseconds are read as seconds",
        };
        self.warn_once(0, turn, stamp, || {
            format!("is over an hour ahead of the clock, so it moves no watermark{hint}")
        });
    }

    #[cold]
    fn warn_of_seconds(&self, turn: &Turn, stamp: &Stamp) {
        self.warn_once(1, turn, stamp, || "is in 1970; the unit is probably seconds, not milliseconds".to_owned());
    }

    fn warn_once(&self, kind: usize, turn: &Turn, stamp: &Stamp, what: impl FnOnce() -> String) {
        if !self.has_warned[kind].load(Ordering::Relaxed) && !self.has_warned[kind].swap(true, Ordering::Relaxed) {
            turn.report().warnings.push((stamp.order, format!("its time, {}, {}", stamp.time, what())));
        }
    }
}
