use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::task::Wake;
use std::thread;
use std::time::{Duration, Instant};

use sluiceway_connector::{Chunk, Decoded, Read, Reader, Source, SourceContext, Split};

use crate::{PATIENCE, Row};

/// An open source, driven as the engine would: after a read that finds nothing, it waits for the waker.
///
/// It panics on an error, on an index that does not rise, and on a list of splits that changes other than by growing.
pub struct Reading {
    /// What each split has given since the source was opened.
    pub splits: Vec<SplitLog>,
    /// How many bytes each read asks for.
    pub chunk_bytes: usize,
    /// How long each wait may last.
    pub patience: Duration,
    reader: Box<dyn Reader<Row>>,
    alarm: Arc<Alarm>,
    checkpoint: u64,
    first_position: Vec<u8>,
}

/// What one split has given.
#[derive(Clone, Debug)]
pub struct SplitLog {
    /// The split.
    pub split: Split,
    /// Its good records.
    pub rows: Vec<Row>,
    /// The original bytes of its bad records.
    pub bad: Vec<Vec<u8>>,
    /// The indexes of its records, good and bad.
    pub indexes: Vec<u64>,
    /// Its latest answer, or `Behind` before the first.
    pub answer: Answer,
}

/// A [`Read`] without its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are those of `Read`")]
pub enum Answer {
    Chunk,
    Behind,
    CaughtUp,
    End,
}

#[derive(Default)]
struct Alarm {
    rung: Mutex<bool>,
    changed: Condvar,
    wakes: AtomicUsize,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, SeqCst);
        *self.rung.lock().unwrap() = true;
        self.changed.notify_all();
    }
}

impl Alarm {
    fn wait(&self, timeout: Duration) -> bool {
        let (mut rung, _) = self.changed.wait_timeout_while(self.rung.lock().unwrap(), timeout, |rung| !*rung).unwrap();
        std::mem::take(&mut rung)
    }
}

impl Reading {
    /// Opens the source for a job with checkpoints, at a saved position or else afresh.
    pub fn open(source: &dyn Source<Row>, position: Option<&[u8]>) -> Self {
        let alarm = Arc::<Alarm>::default();
        let (job, position) = ("conformance".into(), position.map(Vec::from));
        let cx = SourceContext { job, checkpoints: true, position, waker: alarm.clone().into() };
        let mut reader = source.open(cx).expect("the source did not open");
        let first_position = reader.position(1).expect("the reader gave no position");
        let (splits, chunk_bytes, patience) = (Vec::new(), 64 << 10, PATIENCE);
        let mut reading = Self { splits, chunk_bytes, patience, reader, alarm, checkpoint: 1, first_position };
        reading.list_splits();
        reading
    }

    /// The reader itself, for a call that is expected to fail.
    pub fn reader(&mut self) -> &mut dyn Reader<Row> {
        &mut *self.reader
    }

    /// The position taken before anything was read.
    pub fn first_position(&self) -> &[u8] {
        &self.first_position
    }

    /// Starts a checkpoint, and returns its position.
    pub fn position(&mut self) -> Vec<u8> {
        self.checkpoint += 1;
        self.reader.position(self.checkpoint).expect("the reader gave no position")
    }

    /// The number of the checkpoint that was started last.
    pub fn last_checkpoint(&self) -> u64 {
        self.checkpoint
    }

    /// Starts a checkpoint and completes it, and returns its position.
    pub fn checkpoint(&mut self) -> Vec<u8> {
        let position = self.position();
        self.reader.checkpoint_completed(self.checkpoint).expect("the reader failed on a completed checkpoint");
        position
    }

    /// The good records so far, split after split.
    pub fn rows(&self) -> Vec<Row> {
        self.splits.iter().flat_map(|log| log.rows.clone()).collect()
    }

    /// How many records have come, good and bad.
    pub fn count(&self) -> usize {
        self.splits.iter().map(|log| log.indexes.len()).sum()
    }

    /// Reads until at least so many records have come in all.
    #[track_caller]
    pub fn read_to(&mut self, count: usize) {
        self.read_until(&format!("{count} records"), |_| true, |reading| reading.count() >= count);
    }

    /// Reads until so many splits are listed, and the latest answer of each is `CaughtUp` or `End`.
    #[track_caller]
    pub fn settle(&mut self, splits: usize) {
        let settled = |log: &SplitLog| matches!(log.answer, Answer::CaughtUp | Answer::End);
        let done = |reading: &Self| reading.splits.len() >= splits && reading.splits.iter().all(settled);
        self.read_until("every split to catch up or end", |_| true, done);
    }

    /// Reads the `chosen` splits in turn until `done`, which is asked after every read.
    #[track_caller]
    pub fn read_until(&mut self, goal: &str, chosen: impl Fn(usize) -> bool, done: impl Fn(&Self) -> bool) {
        let mut deadline = Instant::now() + self.patience;
        loop {
            self.list_splits();
            let before = self.count();
            let mut busy = false;
            for split in (0..self.splits.len()).filter(|&split| chosen(split)) {
                if done(self) {
                    return;
                }
                busy |= self.read(split) == Answer::Chunk;
            }
            if done(self) {
                return;
            }
            if self.count() > before {
                deadline = Instant::now() + self.patience;
            }
            if self.reader.wants_checkpoint() {
                self.checkpoint();
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || !(busy || self.alarm.wait(left)) {
                self.give_up(goal, chosen);
            }
        }
    }

    /// Reads a split once.
    pub fn read(&mut self, split: usize) -> Answer {
        let read = self.reader.read(split, self.chunk_bytes).expect("a read failed");
        let log = &mut self.splits[split];
        let answer = match read {
            Read::Chunk(chunk) => {
                log.add(&*chunk);
                Answer::Chunk
            }
            Read::Behind => Answer::Behind,
            Read::CaughtUp => Answer::CaughtUp,
            Read::End => Answer::End,
        };
        assert!(log.answer != Answer::End || answer == Answer::End, "{} went on after its end", log.split.name);
        log.answer = answer;
        answer
    }

    /// How many times the waker has been woken.
    pub(super) fn wakes(&self) -> usize {
        self.alarm.wakes.load(SeqCst)
    }

    /// Waits, without reading, until the waker has been woken more than so many times.
    pub(super) fn await_wake(&self, wakes: usize) {
        let deadline = Instant::now() + self.patience;
        while self.wakes() <= wakes {
            let left = deadline.saturating_duration_since(Instant::now());
            assert!(self.alarm.wait(left), "a new record came without waking the waker");
        }
    }

    /// Drops the reader, and waits for its threads to let go of the waker.
    pub(super) fn close(self) {
        let Self { reader, alarm, patience, .. } = self;
        let (start, limit) = (Instant::now(), patience / 3);
        drop(reader);
        assert!(start.elapsed() < limit, "dropping the reader took {:?}", start.elapsed());
        while Arc::strong_count(&alarm) > 1 {
            assert!(start.elapsed() < limit, "something still holds the waker of a dropped reader");
            thread::sleep(Duration::from_millis(5));
        }
    }

    fn list_splits(&mut self) {
        let listed = self.reader.splits().expect("the reader listed no splits");
        let kept = self.splits.iter().map(|log| &log.split).eq(listed.iter().take(self.splits.len()));
        assert!(kept, "the list of splits may only grow, but became {listed:?}");
        let names: HashSet<_> = listed.iter().map(|split| &split.name).collect();
        assert_eq!(names.len(), listed.len(), "two splits share a name in {listed:?}");
        self.splits.extend(listed[self.splits.len()..].iter().cloned().map(SplitLog::new));
    }

    #[track_caller]
    fn give_up(&mut self, goal: &str, chosen: impl Fn(usize) -> bool) -> ! {
        for split in (0..self.splits.len()).filter(|&split| chosen(split)) {
            let (before, now) = (self.splits[split].answer, self.read(split));
            assert_eq!(before, now, "waiting for {goal}, a split changed its answer without waking the waker");
        }
        let state: Vec<_> = self.splits.iter().map(|log| (&log.split.name, log.indexes.len(), log.answer)).collect();
        panic!("waited {:?} for {goal}; the splits, their counts and answers are {state:?}", self.patience);
    }
}

impl SplitLog {
    fn new(split: Split) -> Self {
        Self { split, rows: Vec::new(), bad: Vec::new(), indexes: Vec::new(), answer: Answer::Behind }
    }

    fn add(&mut self, chunk: &dyn Chunk<Row>) {
        let name = &self.split.name;
        let mut decoded = Decoded::default();
        chunk.decode(&mut decoded);
        assert_eq!(decoded.records.len(), decoded.indexes.len(), "{name}: each record needs an index");

        let mut indexes = decoded.indexes.clone();
        if !decoded.bad.is_empty() {
            let mut originals = HashMap::new();
            chunk.originals(&mut |index, bytes| drop(originals.insert(index, bytes.to_vec())));
            for (index, cause) in &decoded.bad {
                assert!(!cause.to_string().is_empty(), "{name}: the bad record at {index} has no cause");
                let original = originals.remove(index);
                self.bad.push(original.unwrap_or_else(|| panic!("{name}: the bad record at {index} has no original")));
                indexes.push(*index);
            }
            indexes.sort_unstable();
        }
        let rising =
            decoded.indexes.is_sorted() && self.indexes.last().into_iter().chain(&indexes).is_sorted_by(|a, b| a < b);
        assert!(rising, "{name}: indexes must rise, but after {:?} came {:?}", self.indexes.last(), decoded.indexes);
        self.indexes.append(&mut indexes);
        self.rows.append(&mut decoded.records);
    }
}
