//! An encrypted connection that carries whole messages, and notices silence.
//!
//! A message is a run of frames, of which only the last is not full. An empty message is a heartbeat.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use snow::StatelessTransportState;

/// How long a peer may be silent before it counts as lost.
pub const SILENCE: Duration = Duration::from_secs(3);
const HEARTBEAT: Duration = Duration::from_millis(500);

const LENGTH_BYTES: usize = 2;
const TAG_BYTES: usize = 16;
const FULL_FRAME: usize = u16::MAX as usize - TAG_BYTES;
/// A larger buffer, as a checkpoint needs, is not kept for the next message.
const KEPT_BYTES: usize = 4 << 20;

/// Both halves of a connection. It closes when both have been dropped.
pub struct Link {
    /// It may be cloned, and shared among threads.
    pub sender: Sender,
    /// It must be read for a silence to be noticed.
    pub receiver: Receiver,
}

struct Connection {
    stream: TcpStream,
    keys: StatelessTransportState,
    sending: Mutex<Sending>,
    bytes_sent: AtomicU64,
}

#[derive(Default)]
struct Sending {
    nonce: u64,
    frame: Vec<u8>,
}

impl Link {
    pub(crate) fn new(stream: TcpStream, keys: StatelessTransportState) -> io::Result<Self> {
        let input = BufReader::new(stream.try_clone()?);
        let connection = Arc::new(Connection { stream, keys, sending: Mutex::default(), bytes_sent: 0.into() });
        let weak = Arc::downgrade(&connection);
        thread::Builder::new().name("heartbeat".to_owned()).spawn(move || beat(&weak))?;
        let sender = Sender(Arc::clone(&connection));
        Ok(Self { sender, receiver: Receiver { connection, input, nonce: 0, frame: Vec::new(), message: Vec::new() } })
    }
}

fn beat(connection: &Weak<Connection>) {
    thread::sleep(HEARTBEAT);
    while connection.upgrade().is_some_and(|connection| connection.send(&[]).is_ok()) {
        thread::sleep(HEARTBEAT);
    }
}

impl Connection {
    fn send(&self, message: &[u8]) -> io::Result<()> {
        let Sending { nonce, frame } = &mut *self.sending.lock();
        let closing = message.len().is_multiple_of(FULL_FRAME).then_some([].as_slice());
        for piece in message.chunks(FULL_FRAME).chain(closing) {
            let sealed = piece.len() + TAG_BYTES;
            let frame = room(frame, 0, LENGTH_BYTES + sealed);
            frame[..LENGTH_BYTES].copy_from_slice(&(sealed as u16).to_be_bytes());
            let written = self.keys.write_message(*nonce, piece, &mut frame[LENGTH_BYTES..]);
            written.map_err(|cause| io::Error::other(cause.to_string()))?;
            *nonce += 1;
            self.bytes_sent.fetch_add(frame.len() as u64, Relaxed);
            (&self.stream).write_all(frame)?;
        }
        Ok(())
    }

    fn close(&self) {
        // It fails only if it is closed already.
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

/// Part of a buffer, which grows to have it. What is there already is not zeroed again.
fn room(buffer: &mut Vec<u8>, start: usize, length: usize) -> &mut [u8] {
    buffer.resize(buffer.len().max(start + length), 0);
    &mut buffer[start..start + length]
}

/// The sending half of a [`Link`].
#[derive(Clone)]
pub struct Sender(Arc<Connection>);

impl Sender {
    /// Blocks while the network is full. A failure closes the link, and it is the [`Receiver`] that tells of it.
    pub fn send(&self, message: &[u8]) {
        if self.0.send(message).is_err() {
            self.close();
        }
    }

    /// Ends the link, and wakes whoever is blocked on either half.
    pub fn close(&self) {
        self.0.close();
    }

    /// How much it has sent, with the framing and the heartbeats.
    pub fn bytes_sent(&self) -> u64 {
        self.0.bytes_sent.load(Relaxed)
    }
}

/// The receiving half of a [`Link`].
pub struct Receiver {
    connection: Arc<Connection>,
    input: BufReader<TcpStream>,
    nonce: u64,
    frame: Vec<u8>,
    message: Vec<u8>,
}

impl Receiver {
    /// The next message, or `None` for a heartbeat, of which there are two a second. A failure closes the link.
    pub fn receive(&mut self) -> io::Result<Option<&[u8]>> {
        let length = self.read_message().map_err(explain).inspect_err(|_| self.connection.close())?;
        Ok((length > 0).then(|| &self.message[..length]))
    }

    /// The next message that is not a heartbeat.
    pub fn message(&mut self) -> io::Result<&[u8]> {
        loop {
            if let Some(length) = self.receive()?.map(<[u8]>::len) {
                return Ok(&self.message[..length]);
            }
        }
    }

    fn read_message(&mut self) -> io::Result<usize> {
        if self.message.len() > KEPT_BYTES {
            self.message = Vec::new();
        }
        let mut length = 0;
        loop {
            let mut sealed = [0; LENGTH_BYTES];
            self.input.read_exact(&mut sealed)?;
            let frame = room(&mut self.frame, 0, u16::from_be_bytes(sealed).into());
            self.input.read_exact(frame)?;
            let piece =
                self.connection.keys.read_message(self.nonce, frame, room(&mut self.message, length, frame.len()));
            let piece = piece.map_err(|_| io::Error::other("a message was altered on its way"))?;
            (self.nonce, length) = (self.nonce + 1, length + piece);
            if piece < FULL_FRAME {
                return Ok(length);
            }
        }
    }
}

/// In words that make sense after a peer's name.
pub(crate) fn explain(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::WouldBlock => io::Error::other(format!("it has been silent for {} s", SILENCE.as_secs())),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => io::Error::other("the connection was closed"),
        _ => error,
    }
}
