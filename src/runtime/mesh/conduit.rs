//! An encrypted link, as the stream that Timely's network threads read and write.
//!
//! Those threads panic when a stream fails or ends in mid-message, and take the workers with them. So this one never
//! fails. It hands on whole messages only, and when the link is lost it tells the attempt and feigns a clean end.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use parking_lot::Mutex;
use sluiceway_cluster::{Link, Receiver, Sender};
use timely_communication::allocator::zero_copy::stream::Stream;
use timely_communication::networking::MessageHeader;

/// How Timely ends a stream.
const END: &[u8] = &[0; size_of::<MessageHeader>()];

#[derive(Clone)]
pub(super) struct Conduit {
    sender: Sender,
    incoming: Arc<Mutex<Incoming>>,
}

struct Incoming {
    /// Absent once the link is lost.
    receiver: Option<Receiver>,
    unread: VecDeque<u8>,
    on_loss: Box<dyn Fn(io::Error) + Send>,
}

impl Conduit {
    pub(super) fn new(Link { sender, receiver }: Link, on_loss: impl Fn(io::Error) + Send + 'static) -> Self {
        let incoming = Incoming { receiver: Some(receiver), unread: VecDeque::new(), on_loss: Box::new(on_loss) };
        Self { sender, incoming: Arc::new(Mutex::new(incoming)) }
    }
}

impl Read for Conduit {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Incoming { receiver, unread, on_loss } = &mut *self.incoming.lock();
        match receiver.as_mut().filter(|_| unread.is_empty()).map(Receiver::message) {
            Some(Ok(mut message)) => return message.read(buffer).inspect(|_| unread.extend(message)),
            Some(Err(cause)) => {
                on_loss(cause);
                *receiver = None;
                unread.extend(END);
            }
            None => {}
        }
        unread.read(buffer)
    }
}

impl Write for Conduit {
    /// Timely writes whole messages, and its end by itself. That is not passed on: a link lasts as long as the attempt.
    fn write(&mut self, messages: &[u8]) -> io::Result<usize> {
        if messages != END {
            self.sender.send(messages);
        }
        Ok(messages.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Conduit {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}
