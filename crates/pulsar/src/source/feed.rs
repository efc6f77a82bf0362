use std::collections::VecDeque;
use std::sync::Mutex;
use std::task::Waker;

use sluiceway_connector::{Error, Result};
use tokio::sync::Notify;

use super::chunk::{Piece, Pieces};
use super::position::{Bookmark, Position};
use crate::lock;

/// The messages of one partition that have been fetched but not yet handed out.
pub(super) struct Feed {
    partition: u32,
    /// The bytes at which fetching pauses.
    pub(super) capacity: usize,
    state: Mutex<State>,
    /// Notified when it falls below its capacity.
    pub(super) room: Notify,
    waker: Waker,
}

struct State {
    queue: VecDeque<Piece>,
    bytes: usize,
    position: Position,
    status: Result<Status>,
}

/// What lies beyond the messages in a feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Behind,
    CaughtUp,
    Ended,
}

pub(super) enum Taken {
    Messages(Pieces),
    Nothing(Status),
}

impl Feed {
    pub(super) fn new(partition: u32, position: Position, capacity: usize, waker: Waker) -> Self {
        let status = Ok(if position.ended { Status::Ended } else { Status::Behind });
        let state = Mutex::new(State { queue: VecDeque::new(), bytes: 0, position, status });
        Self { partition, capacity, state, room: Notify::new(), waker }
    }

    pub(super) fn bytes(&self) -> usize {
        lock(&self.state).bytes
    }

    pub(super) fn position(&self) -> Position {
        let state = lock(&self.state);
        Position { ended: state.queue.is_empty() && state.status == Ok(Status::Ended), ..state.position }
    }

    /// Adds the pieces, if any, and says what follows them.
    pub(super) fn push(&self, pieces: &mut Vec<Piece>, status: Status) {
        let mut state = lock(&self.state);
        let news = state.queue.is_empty() && (!pieces.is_empty() || state.status != Ok(status));
        state.bytes += pieces.iter().map(Piece::size).sum::<usize>();
        state.queue.extend(pieces.drain(..));
        state.status = Ok(status);
        drop(state);
        if news {
            self.waker.wake_by_ref();
        }
    }

    pub(super) fn set_status(&self, status: Status) {
        self.push(&mut Vec::new(), status);
    }

    pub(super) fn fail(&self, error: Error) {
        lock(&self.state).status = Err(error);
        self.waker.wake_by_ref();
    }

    /// Moves the position, unless messages from before the move still wait, which will set it as they leave.
    pub(super) fn move_to(&self, bookmark: Bookmark) {
        let mut state = lock(&self.state);
        if state.queue.is_empty() {
            state.position.at = bookmark;
        }
    }

    /// Hands out about so many bytes, and at least one message if there is any.
    pub(super) fn take(&self, wanted: usize) -> Result<Taken> {
        let mut state = lock(&self.state);
        let (mut pieces, mut bytes) = (Vec::new(), 0);
        while let Some(piece) = state.queue.pop_front_if(|piece| pieces.is_empty() || bytes + piece.size() <= wanted) {
            bytes += piece.size();
            pieces.push(piece);
        }
        let Some(last) = pieces.last_mut() else { return state.status.clone().map(Taken::Nothing) };
        if bytes > wanted && last.messages.len() > 1 {
            // A batch that is too large by itself.
            let cut = last.messages.start + (last.messages.len() * wanted / bytes).max(1) as u32;
            state.queue.push_front(Piece { entry: last.entry.clone(), messages: cut..last.messages.end });
            last.messages.end = cut;
            bytes = last.size();
        }
        state.position.at = match last.messages.end {
            all if all == last.entry.count => Bookmark::after(last.entry.id),
            some => Bookmark::within(last.entry.id, some),
        };
        let first = state.position.count;
        state.position.count += pieces.iter().map(|piece| piece.messages.len() as u64).sum::<u64>();
        if (state.bytes - bytes..state.bytes).contains(&(self.capacity - 1)) {
            self.room.notify_one();
        }
        state.bytes -= bytes;
        Ok(Taken::Messages(Pieces { partition: self.partition, first, pieces }))
    }
}
