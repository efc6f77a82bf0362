use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::{Condvar, Mutex};
use sluiceway_connector::{Error, ErrorKind, Read, Reader, Result, Source, SourceContext, SourceInfo, Split, codec};

use super::iter::Values;
use super::{only_split, records_in};

const NAME: &str = "a channel";

/// Sends records into a job. The stream ends when every clone has been dropped. See [`Job::channel`](crate::Job::channel).
pub struct Feed<T>(Arc<End<T>>);

struct Shared<T> {
    state: Mutex<State<T>>,
    has_room: Condvar,
    capacity: usize,
}

struct State<T> {
    queue: VecDeque<T>,
    waker: Waker,
    /// Tells its positions from those of an earlier run's channel.
    id: u64,
    /// How many records the job has taken.
    taken: u64,
    /// Whether either end has gone.
    closed: bool,
}

/// One end, which closes the channel when it is dropped.
struct End<T>(Arc<Shared<T>>);

impl<T> Drop for End<T> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.closed = true;
        state.waker.wake_by_ref();
        self.0.has_room.notify_all();
    }
}

pub(crate) fn channel<T: Send + 'static>(capacity: usize) -> (Feed<T>, impl Source<T>) {
    let (waker, id) = (Waker::noop().clone(), fastrand::u64(..));
    let state = Mutex::new(State { queue: VecDeque::new(), waker, id, taken: 0, closed: false });
    let shared = Arc::new(Shared { state, has_room: Condvar::new(), capacity: capacity.max(1) });
    (Feed(Arc::new(End(Arc::clone(&shared)))), End(shared))
}

impl<T> Feed<T> {
    /// Sends a record, and blocks while the channel is full. It fails once the job has ended.
    pub fn send(&self, record: T) -> Result<()> {
        let Shared { state, has_room, capacity } = &*self.0.0;
        let mut state = state.lock();
        has_room.wait_while(&mut state, |state| state.queue.len() >= *capacity && !state.closed);
        if state.closed {
            return Err(Error::new(ErrorKind::Closed, "the job has ended"));
        }
        state.queue.push_back(record);
        state.waker.wake_by_ref();
        Ok(())
    }
}

impl<T> Clone for Feed<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static> Source<T> for End<T> {
    fn info(&self) -> SourceInfo {
        SourceInfo { name: NAME.to_owned(), identity: NAME.to_owned(), ..SourceInfo::default() }
    }

    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<T>>> {
        let mut state = self.0.state.lock();
        if state.taken > 0 && cx.saved()? != Some((state.id, state.taken)) {
            return Err(Error::lasting("the job must restart, but what it has taken cannot be read again").at(NAME));
        }
        state.waker = cx.waker;
        Ok(Box::new(ChannelReader { splits: only_split(NAME), shared: Arc::clone(&self.0) }))
    }
}

struct ChannelReader<T> {
    splits: [Split; 1],
    shared: Arc<Shared<T>>,
}

impl<T: Send + 'static> Reader<T> for ChannelReader<T> {
    fn splits(&mut self) -> Result<&[Split]> {
        Ok(&self.splits)
    }

    fn read(&mut self, _: usize, bytes: usize) -> Result<Read<T>> {
        let mut state = self.shared.state.lock();
        let count = records_in(bytes).min(state.queue.len());
        let records = state.queue.drain(..count).collect();
        self.shared.has_room.notify_all();
        Ok(Values::take(records, &mut state.taken).unwrap_or(if state.closed { Read::End } else { Read::CaughtUp }))
    }

    fn position(&mut self, _: u64) -> Result<Vec<u8>> {
        let state = self.shared.state.lock();
        codec::encode(&(state.id, state.taken))
    }
}
