use std::ops::Range;
use std::sync::Arc;

use sluiceway_connector::{Chunk, Decoded, MessageDecoder, RawChunk};

use crate::client::Entry;

/// Some consecutive messages of an entry.
pub(super) struct Piece {
    pub(super) entry: Arc<Entry>,
    pub(super) messages: Range<u32>,
}

impl Piece {
    /// Its share of the entry's size.
    pub(super) fn size(&self) -> usize {
        self.entry.size().div_ceil(self.entry.count as usize) * self.messages.len()
    }
}

/// Consecutive messages of a partition, still packed, so that the workers share the cost of decompressing them.
pub(super) struct Pieces {
    pub(super) partition: u32,
    /// The number of the first message.
    pub(super) first: u64,
    pub(super) pieces: Vec<Piece>,
}

impl Pieces {
    /// Each piece, with the number of its first message.
    fn numbered(&self) -> impl Iterator<Item = (u64, &Piece)> {
        self.pieces
            .iter()
            .scan(self.first, |next, piece| Some((std::mem::replace(next, *next + piece.messages.len() as u64), piece)))
    }

    fn originals(&self, visit: &mut dyn FnMut(u64, &[u8])) {
        for (first, Piece { entry, messages }) in self.numbered() {
            // An entry that cannot be split is kept once, with the first message that it spoils.
            let mut whole = Some(entry.payload());
            entry.visit(messages.clone(), false, |index, message| {
                let original = message.map_or_else(|_| whole.take(), |message| message.value);
                visit(first + u64::from(index - messages.start), original.unwrap_or_default());
            });
        }
    }

    fn place(&self, number: u64) -> Option<String> {
        let (first, Piece { entry, messages }) = self.numbered().take_while(|(first, _)| *first <= number).last()?;
        let in_batch = u64::from(messages.start) + number - first;
        Some(if entry.batched { format!("message {}:{in_batch}", entry.id) } else { format!("message {}", entry.id) })
    }
}

pub(super) struct EntryChunk<T> {
    pub(super) pieces: Pieces,
    pub(super) decoder: Arc<dyn MessageDecoder<T>>,
}

impl<T> RawChunk for EntryChunk<T> {
    fn size(&self) -> usize {
        self.pieces.pieces.iter().map(Piece::size).sum()
    }

    fn originals(&self, visit: &mut dyn FnMut(u64, &[u8])) {
        self.pieces.originals(visit);
    }

    fn place(&self, index: u64) -> Option<String> {
        self.pieces.place(index)
    }
}

impl<T: 'static> Chunk<T> for EntryChunk<T> {
    fn decode(&self, out: &mut Decoded<T>) {
        let (partition, with_headers) = (self.pieces.partition, self.decoder.reads_headers());
        for (first, Piece { entry, messages }) in self.pieces.numbered() {
            entry.visit(messages.clone(), with_headers, |index, message| {
                let offset = first + u64::from(index - messages.start);
                match message {
                    Ok(mut message) => {
                        (message.partition, message.offset) = (partition, offset);
                        self.decoder.decode_into(&message, out);
                    }
                    Err(flaw) => out.push(offset, Err(flaw.into())),
                }
            });
        }
    }
}
