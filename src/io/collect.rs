use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use parking_lot::Mutex;
use sluiceway_connector::{Error, ErrorKind};

use crate::Stream;

/// The records of a stream, gathered in memory. See [`Stream::collect`].
pub struct Collected<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collected<T> {
    /// The records that have arrived since the last call, in order.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock())
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Gathers the records in memory, without limit.
    pub fn collect(self) -> Collected<T> {
        let records = Arc::<Mutex<Vec<T>>>::default();
        let shared = Arc::clone(&records);
        self.for_each(move |record| shared.lock().push(record));
        Collected(records)
    }

    /// Sends the records to your program. The job waits while `capacity` are unread, and stops if the receiver is dropped.
    pub fn into_channel(self, capacity: usize) -> Receiver<T> {
        let (sender, receiver) = sync_channel(capacity);
        let closed = |_| Error::new(ErrorKind::Closed, "the receiver was dropped");
        self.try_for_each(move |record| sender.send(record).map_err(closed));
        receiver
    }
}
