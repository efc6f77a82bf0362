//! Standard input or a named pipe, read on a thread so that no worker waits for it.

use std::fs::File;
use std::io::{self, BufRead, Cursor, ErrorKind, Read};
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::task::Waker;
use std::thread;

use super::listing::Location;
use super::stream::Stream;

const PIECE_BYTES: usize = 64 << 10;
const MAX_PIECES: usize = 32;

type Piece = io::Result<Vec<u8>>;

/// Once this is dropped, its thread ends when the pipe next gives something or closes.
pub(super) struct Pipe {
    pieces: Receiver<Piece>,
    current: Cursor<Vec<u8>>,
}

impl Pipe {
    pub(super) fn open(location: Location, waker: Waker) -> io::Result<Self> {
        let (sender, pieces) = mpsc::sync_channel(MAX_PIECES);
        thread::Builder::new().name("sluiceway-pipe".into()).spawn(move || {
            if let Err(error) = pump(&location, &sender, &waker) {
                // If nobody is left to hear of it, it no longer matters.
                let _ = sender.send(Err(io::Error::other(error)));
            }
            drop(sender);
            waker.wake();
        })?;
        Ok(Self { pieces, current: Cursor::default() })
    }
}

fn pump(location: &Location, sender: &SyncSender<Piece>, waker: &Waker) -> io::Result<()> {
    // Opening a named pipe waits for its writer.
    let mut input: Box<dyn Read> =
        if location.is_stdin() { Box::new(io::stdin()) } else { Box::new(File::open(location.path())?) };
    let mut buffer = vec![0; PIECE_BYTES];
    loop {
        match input.read(&mut buffer) {
            Ok(size) if size == 0 || sender.send(Ok(buffer[..size].to_vec())).is_err() => return Ok(()),
            Ok(_) => waker.wake_by_ref(),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty() {
            self.current = match self.pieces.try_recv() {
                Ok(piece) => Cursor::new(piece?),
                Err(TryRecvError::Empty) => return Err(ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => return Ok(0),
            };
        }
        self.current.read(buffer)
    }
}

impl Stream for Pipe {}
