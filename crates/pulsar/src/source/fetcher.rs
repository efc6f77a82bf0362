use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use sluiceway_connector::{Error, Result};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

use super::chunk::Piece;
use super::feed::{Feed, Status};
use super::position::Bookmark;
use crate::client::{Cluster, Consumer, Entry, EntryId, Event, Retry, Standing, Subscription};

/// How often to ask whether there is more: while messages flow, and once they have all been read.
const ASK_WHEN_BEHIND: Duration = Duration::from_millis(100);
const ASK_WHEN_CAUGHT_UP: Duration = Duration::from_secs(5);
/// Permits count messages, so a run of large ones can overfill a feed. This far over, the cursor is closed.
const OVERFLOW_BYTES: usize = 64 << 20;

/// An open reader on a partition.
pub(super) struct Cursor {
    consumer: Consumer,
    events: UnboundedReceiver<Event>,
    /// As it was opened.
    pub(super) standing: Standing,
}

impl Cursor {
    pub(super) async fn open(cluster: &Cluster, partition: &str, from: EntryId) -> Result<Self> {
        let (consumer, events) = Consumer::open(cluster, partition, Subscription::Reader { from }).await?;
        Ok(Self { standing: consumer.standing().await?, consumer, events })
    }

    /// The start of what the partition still holds, if the cursor was opened before that.
    pub(super) fn oldest(&self) -> Bookmark {
        match self.standing.last {
            EntryId::EARLIEST => Bookmark::EARLIEST,
            _ => Bookmark::within(EntryId { entry: 0, ..self.standing.acknowledged }, 0),
        }
    }

    /// Where it really starts, having been opened at the bookmark. A broker skips what is gone without a word.
    pub(super) fn confirm(&self, bookmark: Bookmark, partition: &str, allow_gap: bool) -> Result<Bookmark> {
        // Whole ledgers are deleted, oldest first. A partition that ends too soon has been replaced.
        let gone = self.standing.acknowledged.ledger > bookmark.entry.ledger || self.standing.last < bookmark.entry;
        if !gone {
            return Ok(if bookmark == Bookmark::EARLIEST { self.oldest() } else { bookmark });
        }
        if bookmark.anchored {
            let gap = format!("message {} has been deleted, and perhaps unread ones after it", bookmark.entry);
            if !allow_gap {
                return Err(Error::lasting(format_args!(
                    "{partition}: {gap}; give `allow_gap=true` to go on from the oldest that is left"
                )));
            }
            tracing::warn!("{partition}: {gap}; going on from the oldest that is left");
        }
        Ok(self.oldest())
    }
}

/// Keeps one partition's feed full, through any number of reconnections.
pub(super) struct Fetcher {
    pub(super) cluster: Arc<Cluster>,
    pub(super) partition: String,
    pub(super) feed: Arc<Feed>,
    /// How far the feed has been filled.
    pub(super) fetched: Bookmark,
    pub(super) end: Option<EntryId>,
    pub(super) allow_gap: bool,
    /// Whether a subscription keeps the broker from deleting the entry that was read last.
    pub(super) held: bool,
    pub(super) status: Status,
    /// The newest entry that the present cursor has been told of.
    pub(super) newest: EntryId,
    /// Where the present cursor was opened, and so known to miss nothing.
    pub(super) confirmed: EntryId,
}

impl Fetcher {
    pub(super) async fn run(mut self, cursor: Cursor) {
        if let Err(error) = self.fetch_to_end(cursor).await {
            self.feed.fail(error.at(&self.cluster.topic));
        }
    }

    async fn fetch_to_end(&mut self, mut cursor: Cursor) -> Result<()> {
        while let Err(error) = self.fetch(cursor).await {
            // With no hold, a broker deletes what has been read as soon as it reloads the topic.
            let allow_gap = self.allow_gap || (!self.held && self.status == Status::CaughtUp);
            self.set_status(Status::Behind);
            while self.feed.bytes() >= self.feed.capacity {
                self.feed.room.notified().await;
            }
            let mut retry = Retry::forever();
            retry.after(error, &self.partition).await?;
            let reopen = || Cursor::open(&self.cluster, &self.partition, self.fetched.entry);
            cursor = retry.run(&self.partition, reopen).await?;
            self.move_to(cursor.confirm(self.fetched, &self.partition, allow_gap)?);
        }
        Ok(())
    }

    /// Returns at the end of a finite read, or with the reason why the cursor is of no further use.
    async fn fetch(&mut self, cursor: Cursor) -> Result<()> {
        let Cursor { consumer, mut events, standing } = cursor;
        let (mut arrived, mut pieces, mut permits) = (Vec::new(), Vec::new(), Permits::default());
        (self.newest, self.confirmed) = (standing.last, self.fetched.entry);
        self.judge(standing)?;
        let mut question = pin!(ask(&consumer, self.fetched, self.status));
        while self.status != Status::Ended {
            match self.feed.bytes().checked_sub(self.feed.capacity) {
                None => permits.top_up(&consumer, self.feed.capacity),
                Some(..OVERFLOW_BYTES) => {}
                Some(_) => return Err(Error::passing("too many large messages came at once")),
            }
            tokio::select! {
                biased;
                1.. = events.recv_many(&mut arrived, 1024) => {
                    let before = self.status;
                    let outcome = self.admit_all(&mut arrived, &mut pieces, &mut permits);
                    self.feed.push(&mut pieces, self.status);
                    outcome?;
                    if before == Status::CaughtUp && self.status != before {
                        question.set(ask(&consumer, self.fetched, self.status));
                    }
                }
                answer = &mut question => {
                    self.judge(answer?)?;
                    question.set(ask(&consumer, self.fetched, self.status));
                }
                () = self.feed.room.notified() => {}
            }
        }
        Ok(())
    }

    fn admit_all(&mut self, events: &mut Vec<Event>, pieces: &mut Vec<Piece>, permits: &mut Permits) -> Result<()> {
        for event in events.drain(..) {
            match event {
                Event::Entry(entry) => {
                    permits.spend(&entry);
                    if entry.id.ledger > self.fetched.entry.ledger && self.status != Status::Ended {
                        self.doubt_jump()?;
                    }
                    pieces.extend(self.admit(entry));
                }
                Event::Ended(error) if self.status != Status::Ended => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// The part of the entry that is new and lies before the end.
    fn admit(&mut self, entry: Arc<Entry>) -> Option<Piece> {
        if self.end.is_some_and(|end| entry.id > end) {
            self.status = Status::Ended;
            return None;
        }
        if self.fetched.is_past(entry.id) {
            return None;
        }
        let messages = if entry.id == self.fetched.entry { self.fetched.taken } else { 0 }..entry.count;
        self.fetched = Bookmark::after(entry.id);
        self.status = if self.end == Some(entry.id) { Status::Ended } else { Status::Behind };
        (!messages.is_empty()).then_some(Piece { entry, messages })
    }

    /// Decides from the broker's word whether anything is left to fetch. Silence would not show it.
    fn judge(&mut self, standing: Standing) -> Result<()> {
        self.newest = self.newest.max(standing.last);
        if standing.acknowledged >= self.newest || standing.acknowledged.ledger > self.fetched.entry.ledger {
            self.doubt_jump()?;
        }
        // The broker itself acknowledges what it withholds, such as markers and aborted transactions.
        let done_with = |entry| self.fetched.is_past(entry) || standing.acknowledged >= entry;
        let status = match self.end {
            Some(end) if done_with(end.min(standing.last)) => Status::Ended,
            None if done_with(standing.last) => Status::CaughtUp,
            _ => Status::Behind,
        };
        if standing.last == EntryId::EARLIEST && self.status == Status::CaughtUp {
            // Everything was read before it expired, so there is no gap.
            self.move_to(Bookmark { anchored: false, ..self.fetched });
        }
        self.set_status(status);
        Ok(())
    }

    /// A broker moves a cursor past what it deletes without a word. So one that jumps while it has a backlog is given
    /// up, and opening the next either finds its place again or shows the gap.
    fn doubt_jump(&mut self) -> Result<()> {
        let Bookmark { entry, anchored, .. } = self.fetched;
        if anchored && self.newest > entry && self.confirmed != entry {
            self.status = Status::Behind;
            return Err(Error::passing("the cursor has jumped"));
        }
        Ok(())
    }

    fn set_status(&mut self, status: Status) {
        self.status = status;
        self.feed.set_status(status);
    }

    fn move_to(&mut self, bookmark: Bookmark) {
        self.fetched = bookmark;
        self.feed.move_to(bookmark);
    }
}

/// After a pause, tells the broker what has been fetched and asks where the partition ends.
async fn ask(consumer: &Consumer, fetched: Bookmark, status: Status) -> Result<Standing> {
    sleep(if status == Status::CaughtUp { ASK_WHEN_CAUGHT_UP } else { ASK_WHEN_BEHIND }).await;
    if fetched == Bookmark::after(fetched.entry) {
        consumer.acknowledge(fetched.entry).await?;
    }
    consumer.standing().await
}

/// How many messages the broker may still send, kept near what would fill half a feed.
struct Permits {
    outstanding: i64,
    message_bytes: usize,
}

impl Default for Permits {
    fn default() -> Self {
        Self { outstanding: 0, message_bytes: 16 << 10 }
    }
}

impl Permits {
    fn spend(&mut self, entry: &Entry) {
        self.outstanding -= i64::from(entry.count);
        self.message_bytes = (self.message_bytes * 3 + entry.size() / entry.count.max(1) as usize) / 4;
    }

    fn top_up(&mut self, consumer: &Consumer, capacity: usize) {
        let window = (capacity / 2 / self.message_bytes.max(1)).max(2) as i64;
        if self.outstanding <= window / 2 {
            let more = (window - self.outstanding).min(i32::MAX.into());
            consumer.permit(more as u32);
            self.outstanding += more;
        }
    }
}
