use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use sluiceway_connector::{Commit, Error, ErrorKind, Output, Publisher, Result, Sink, SinkContext, Support, Writer};

use crate::{PATIENCE, Row, unique_name};

/// One start of a job, driving a sink as the engine would.
pub struct Run {
    /// What the sink is opened with.
    pub cx: SinkContext,
    /// What the sink promised.
    pub support: Support,
    /// How long to keep trying after passing errors.
    pub patience: Duration,
    sink: Box<dyn Sink<Row>>,
    publisher: Option<Box<dyn Publisher>>,
    newest_epoch: Arc<AtomicU64>,
    /// The `first` and `cursor` of the next commit.
    next: (u64, u64),
}

/// A commit, as a checkpoint holds it.
#[derive(Clone, Debug)]
pub struct Pending {
    first: u64,
    cursor: u64,
    output: Output,
}

impl Pending {
    /// What a publisher is given.
    pub fn commit(&self) -> Commit<'_> {
        Commit { first: self.first, cursor: self.cursor, output: &self.output }
    }
}

impl Run {
    /// Prepares the sink for a first run, in a new slot.
    pub fn fresh(sink: Box<dyn Sink<Row>>) -> Self {
        Self::with_context(sink, SinkContext::fresh(unique_name("slot-")))
    }

    /// Prepares the sink for a run with this context.
    pub fn with_context(sink: Box<dyn Sink<Row>>, cx: SinkContext) -> Self {
        let newest_epoch = Arc::new(AtomicU64::new(cx.epoch));
        Self::prepare(sink, cx, newest_epoch)
    }

    /// Prepares the sink for a later run in the same slot, which takes over from this one.
    ///
    /// Its first commit should be one that a checkpoint holds, or else follows this run's last.
    pub fn resume(&self, sink: Box<dyn Sink<Row>>) -> Self {
        let epoch = self.newest_epoch.fetch_add(1, SeqCst) + 1;
        let cx = SinkContext { epoch, resumed: true, ..self.cx.clone() };
        Self { patience: self.patience, next: self.next, ..Self::prepare(sink, cx, self.newest_epoch.clone()) }
    }

    fn prepare(sink: Box<dyn Sink<Row>>, mut cx: SinkContext, newest_epoch: Arc<AtomicU64>) -> Self {
        let (epoch, newest) = (cx.epoch, newest_epoch.clone());
        let fenced = || Error::new(ErrorKind::Fenced, "a newer run has taken over");
        cx.still_owner = Arc::new(move || if newest.load(SeqCst) == epoch { Ok(()) } else { Err(fenced()) });
        let support = sink.prepare(&cx).expect("the sink could not be prepared");
        Self { cx, support, patience: PATIENCE, sink, publisher: None, newest_epoch, next: (0, 0) }
    }

    /// The rows as the sink encodes them, each under its [key](Row::key).
    pub fn encode(&self, rows: &[Row]) -> Output {
        let mut output = Output::default();
        if let Some(first) = rows.first() {
            self.sink.header(first, &mut output.header).expect("the sink gave no header");
        }
        for row in rows {
            let key = row.key().into_bytes();
            output.push_with(&key, |out| self.sink.encode_keyed(&key, row, out)).expect("the sink refused a row");
        }
        output
    }

    /// Opens the sink's writer.
    pub fn writer(&self) -> Box<dyn Writer> {
        self.sink.writer(&self.cx).expect("the writer did not open")
    }

    /// The commit of these rows that follows the last one published.
    pub fn stage(&self, rows: &[Row]) -> Pending {
        Pending { first: self.next.0, cursor: self.next.1, output: self.encode(rows) }
    }

    /// Stages and publishes the rows, and returns their commit.
    #[track_caller]
    pub fn commit(&mut self, rows: &[Row]) -> Pending {
        let pending = self.stage(rows);
        self.publish(&pending).expect("a commit failed");
        pending
    }

    /// Publishes a commit, trying again after each passing error. Returns the next cursor.
    pub fn publish(&mut self, pending: &Pending) -> Result<u64> {
        let deadline = Instant::now() + self.patience;
        loop {
            match self.publish_once(pending) {
                Err(error) if error.kind() == ErrorKind::Passing && Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(100));
                }
                result => return result,
            }
        }
    }

    /// Gives a commit to the publisher, opening one if need be, and dropping it after an error.
    pub fn publish_once(&mut self, pending: &Pending) -> Result<u64> {
        let mut publisher = self.publisher.take().map_or_else(|| self.sink.publisher(&self.cx), Ok)?;
        self.cx.resumed = true;
        let commit = pending.commit();
        let cursor = publisher.publish(&commit)?;
        self.next = (commit.end(), cursor);
        self.publisher = Some(publisher);
        Ok(cursor)
    }

    /// Drops the publisher, as the end of its process would.
    pub fn stop(&mut self) {
        self.publisher = None;
    }
}
