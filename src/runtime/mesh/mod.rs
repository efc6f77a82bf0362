//! The workers and the channels between them. This is the only module that knows Timely.
//!
//! In a round, each worker sends each other exactly one message on each channel. Counting them tells when the round is
//! complete, so Timely's communication layer is enough, and its progress tracking would only add messages.

mod conduit;

use std::any::Any;
use std::collections::VecDeque;
use std::fmt::Display;
use std::io::Write;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use sluiceway_cluster::wire::{self, Wire};
use sluiceway_cluster::{Link, Sender};
use sluiceway_connector::{Error, Result};
use timely_bytes::arc::Bytes;
use timely_communication::allocator::ProcessBuilder;
use timely_communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely_communication::{Allocator, AllocatorBuilder, Bytesable, Config, Hooks, Pull, Push, WorkerGuards};

use self::conduit::Conduit;
use super::control::{Control, lost};
use super::pipe::until;
use super::seat::Seat;

/// Another process, with the link that carries its workers' messages.
pub(crate) struct Peer {
    pub(crate) name: String,
    pub(crate) link: Link,
}

/// Running worker threads. Dropping this closes their links, and waits for them.
pub(crate) struct Workers {
    links: Vec<Sender>,
    _threads: WorkerGuards<()>,
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.links.iter().for_each(Sender::close);
    }
}

/// Starts this process's workers, each with its end of the mesh. The peers are in order.
pub(crate) fn start_workers(
    seat: Seat,
    peers: Vec<Peer>,
    control: &Arc<Control>,
    work: impl Fn(Mesh) + Send + Sync + 'static,
) -> Result<Workers> {
    let links = peers.iter().map(|peer| peer.link.sender.clone()).collect();
    let built =
        if peers.is_empty() { Config::Process(seat.threads).try_build() } else { network(seat, peers, control) };
    let control = Arc::clone(control);
    let work =
        move |allocator| work(Mesh { allocator, local: seat.local(), control: Arc::clone(&control), channels: 0 });
    built
        .and_then(|(builders, guard)| timely_communication::initialize_from(builders, guard, work))
        .map(|threads| Workers { links, _threads: threads })
        .map_err(|cause| Error::lasting(format_args!("cannot start {} workers: {cause}", seat.threads)))
}

fn network(
    seat: Seat,
    peers: Vec<Peer>,
    control: &Arc<Control>,
) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>), String> {
    let conduits = peers.into_iter().map(|Peer { name, link }| {
        let control = Arc::clone(control);
        Some(Conduit::new(link, move |cause| control.fail(lost(&name, &cause))))
    });
    let (mut conduits, hooks): (Vec<_>, _) = (conduits.collect(), Hooks::default());
    conduits.insert(seat.share.process, None);
    let local = ProcessBuilder::new_typed_vector(seat.threads, hooks.refill.clone(), None);
    let (builders, guard) =
        initialize_networking_from_sockets(local, conduits, seat.share.process, seat.threads, hooks)
            .map_err(|cause| cause.to_string())?;
    Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(guard)))
}

pub(crate) struct Mesh {
    allocator: Allocator,
    local: Range<usize>,
    control: Arc<Control>,
    channels: usize,
}

impl Mesh {
    pub(crate) fn index(&self) -> usize {
        self.allocator.index()
    }

    /// This worker's ends of a step's channel. Every worker must open all its channels in the same order.
    pub(crate) fn channel<M>(&mut self, step: &str) -> (Outbox<M>, Inbox<M>) {
        self.channels += 1;
        let (peers, arrivals) = self.allocator.allocate(self.channels);
        let queues = peers.iter().map(|_| VecDeque::new()).collect();
        let owner = Owner { step: step.to_owned(), control: Arc::clone(&self.control) };
        let (from, local) = (self.index(), self.local.clone());
        (Outbox { from, peers, local, owner: owner.clone(), message: PhantomData }, Inbox { arrivals, queues, owner })
    }

    /// Forgets which messages have arrived. Call it before looking at the inboxes.
    pub(crate) fn refresh(&mut self) {
        self.allocator.receive();
        self.allocator.events().borrow_mut().clear();
    }

    /// Sleeps until a message has arrived since the last refresh, the thread is unparked, or the time is up.
    pub(crate) fn wait(&mut self, limit: Option<Duration>) {
        self.allocator.receive();
        self.allocator.await_events(limit);
    }
}

/// The step that a channel belongs to.
#[derive(Clone)]
struct Owner {
    step: String,
    control: Arc<Control>,
}

impl Owner {
    /// Ends the attempt. The message never arrives, so its round never finishes.
    #[cold]
    fn fail(&self, cause: &dyn Display) {
        let step = &self.step;
        self.control.fail(Error::lasting(format_args!("a record of `{step}` cannot go to another process: {cause}")));
    }
}

pub(crate) struct Outbox<M> {
    from: usize,
    peers: Vec<Box<dyn Push<Parcel>>>,
    local: Range<usize>,
    owner: Owner,
    message: PhantomData<M>,
}

impl<M: Wire + Send + 'static> Outbox<M> {
    /// Sends one message to each worker, this one included.
    pub(crate) fn send_each(&mut self, messages: impl IntoIterator<Item = M>) {
        // After a message that could not be sent, the next would be taken for it.
        if self.owner.control.failure().is_some() {
            return;
        }
        for (to, (peer, message)) in self.peers.iter_mut().zip(messages).enumerate() {
            let content = match self.local.contains(&to) {
                true => Content::Value(Box::new(message)),
                false => match wire::encode(&message) {
                    Ok(bytes) => Content::Outgoing(bytes),
                    Err(cause) => return self.owner.fail(&cause),
                },
            };
            peer.send(Parcel { from: self.from, content });
            peer.done();
        }
        self.owner.control.count_remote_messages(self.peers.len() - self.local.len());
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
    owner: Owner,
}

impl<M: Wire + 'static> Inbox<M> {
    /// The next message from every worker, in the workers' order.
    pub(crate) async fn next(&mut self) -> Vec<M> {
        until(|| {
            while let Some(Parcel { from, content }) = self.arrivals.recv() {
                self.queues[from].push_back(match content {
                    Content::Value(value) => *value.downcast().expect("a channel carries one type"),
                    encoded => wire::decode(encoded.bytes()).inspect_err(|cause| self.owner.fail(cause)).ok()?,
                });
            }
            let complete = self.queues.iter().all(|queue| !queue.is_empty()) && self.owner.control.failure().is_none();
            complete.then(|| self.queues.iter_mut().filter_map(VecDeque::pop_front).collect())
        })
        .await
    }
}

/// A message with its type erased, so that Timely's channels are compiled once and not for each record type.
struct Parcel {
    from: usize,
    content: Content,
}

enum Content {
    /// Within a process, nothing is encoded.
    Value(Box<dyn Any + Send>),
    Outgoing(Vec<u8>),
    Incoming(Bytes),
}

impl Content {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Value(_) => unreachable!("a value stays in its process"),
            Self::Outgoing(bytes) => bytes,
            Self::Incoming(bytes) => bytes,
        }
    }
}

/// Between processes, the sender takes one byte, as there are no more workers than key groups.
impl Bytesable for Parcel {
    fn from_bytes(mut bytes: Bytes) -> Self {
        Self { from: bytes.extract_to(1)[0].into(), content: Content::Incoming(bytes) }
    }

    fn length_in_bytes(&self) -> usize {
        1 + self.content.bytes().len()
    }

    fn into_bytes<W: Write>(&self, out: &mut W) {
        let written = out.write_all(&[self.from as u8]).and_then(|()| out.write_all(self.content.bytes()));
        written.expect("Timely makes room for the length it was given");
    }
}
