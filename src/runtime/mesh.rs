//! The workers and the channels between them. This is the only module that knows Timely.
//!
//! In a round, each worker sends each other exactly one message on each channel. Counting them tells when the round is
//! complete, so Timely's communication layer is enough, and its progress tracking would only add messages.

use std::any::Any;
use std::collections::VecDeque;
use std::io::Write;
use std::marker::PhantomData;
use std::time::Duration;

use sluiceway_connector::{Error, Result};
use timely_bytes::arc::Bytes;
use timely_communication::{Allocator, Bytesable, Config, Pull, Push, WorkerGuards};

use super::pipe::until;

/// Running worker threads. Dropping this waits for them.
pub(crate) struct Workers {
    _threads: WorkerGuards<()>,
}

/// Starts `count` threads, each with its end of the mesh.
pub(crate) fn start_workers(count: usize, work: impl Fn(Mesh) + Send + Sync + 'static) -> Result<Workers> {
    timely_communication::initialize(Config::Process(count), move |allocator| work(Mesh(allocator)))
        .map(|threads| Workers { _threads: threads })
        .map_err(|cause| Error::lasting(format_args!("cannot start {count} workers: {cause}")))
}

pub(crate) struct Mesh(Allocator);

impl Mesh {
    pub(crate) fn index(&self) -> usize {
        self.0.index()
    }

    /// This worker's ends of a channel. Every worker must open it, under the same id.
    pub(crate) fn channel<M>(&mut self, id: usize) -> (Outbox<M>, Inbox<M>) {
        let (peers, arrivals) = self.0.allocate(id);
        let queues = peers.iter().map(|_| VecDeque::new()).collect();
        (Outbox { from: self.index(), peers, message: PhantomData }, Inbox { arrivals, queues })
    }

    /// Forgets which messages have arrived. Call it before looking at the inboxes.
    pub(crate) fn refresh(&mut self) {
        self.0.receive();
        self.0.events().borrow_mut().clear();
    }

    /// Sleeps until a message has arrived since the last refresh, the thread is unparked, or the time is up.
    pub(crate) fn wait(&mut self, limit: Option<Duration>) {
        self.0.receive();
        self.0.await_events(limit);
    }
}

pub(crate) struct Outbox<M> {
    from: usize,
    peers: Vec<Box<dyn Push<Parcel>>>,
    message: PhantomData<M>,
}

impl<M: Send + 'static> Outbox<M> {
    /// Sends one message to each worker, this one included.
    pub(crate) fn send_each(&mut self, messages: impl IntoIterator<Item = M>) {
        for (peer, message) in self.peers.iter_mut().zip(messages) {
            peer.send(Parcel { from: self.from, message: Box::new(message) });
            peer.done();
        }
    }

    pub(crate) fn send_all(&mut self, message: M)
    where
        M: Clone,
    {
        self.send_each(std::iter::repeat_n(message, self.peers.len()));
    }
}

pub(crate) struct Inbox<M> {
    arrivals: Box<dyn Pull<Parcel>>,
    /// By sender.
    queues: Vec<VecDeque<M>>,
}

impl<M: 'static> Inbox<M> {
    /// The next message from every worker, in the workers' order.
    pub(crate) async fn next(&mut self) -> Vec<M> {
        until(|| {
            while let Some(Parcel { from, message }) = self.arrivals.recv() {
                self.queues[from].push_back(*message.downcast().expect("a channel carries one type"));
            }
            let complete = self.queues.iter().all(|queue| !queue.is_empty());
            complete.then(|| self.queues.iter_mut().filter_map(VecDeque::pop_front).collect())
        })
        .await
    }
}

/// A message with its type erased, so that Timely's channels are compiled once and not for each record type.
struct Parcel {
    from: usize,
    message: Box<dyn Any + Send>,
}

/// Timely asks for this of every message, but calls it only between processes.
impl Bytesable for Parcel {
    fn from_bytes(_: Bytes) -> Self {
        unreachable!("workers share a process")
    }

    fn length_in_bytes(&self) -> usize {
        unreachable!("workers share a process")
    }

    fn into_bytes<W: Write>(&self, _: &mut W) {
        unreachable!("workers share a process")
    }
}
