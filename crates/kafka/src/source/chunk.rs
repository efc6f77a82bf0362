//! The only part of a reader that knows the type of its records.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sluiceway_connector::{Backlog, Chunk, Decoded, MessageDecoder, RawChunk, Read, Reader, Result, Split};

use super::partition::Next;
use super::reader::TopicReader;
use crate::native::Batch;

pub(super) struct Decoding<T> {
    pub(super) reader: TopicReader,
    pub(super) decoder: Arc<dyn MessageDecoder<T>>,
}

impl<T: 'static> Reader<T> for Decoding<T> {
    fn splits(&mut self) -> Result<&[Split]> {
        self.reader.splits()
    }

    fn read(&mut self, split: usize, bytes: usize) -> Result<Read<T>> {
        Ok(match self.reader.read(split, bytes)? {
            Next::Batch(batch) => {
                let decoder = self.decoder.clone();
                Read::Chunk(Arc::new(BatchChunk { size: batch.size(), batch: Mutex::new(batch), decoder }))
            }
            Next::Behind => Read::Behind,
            Next::CaughtUp => Read::CaughtUp,
            Next::End => Read::End,
        })
    }

    fn backlog(&self, split: usize) -> Option<Backlog> {
        self.reader.backlog(split).map(Backlog::Records)
    }

    fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>> {
        self.reader.position(checkpoint)
    }

    fn checkpoint_completed(&mut self, checkpoint: u64) -> Result<()> {
        self.reader.checkpoint_completed(checkpoint);
        Ok(())
    }
}

struct BatchChunk<T> {
    batch: Mutex<Batch>,
    size: usize,
    decoder: Arc<dyn MessageDecoder<T>>,
}

impl<T> BatchChunk<T> {
    fn batch(&self) -> MutexGuard<'_, Batch> {
        self.batch.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> RawChunk for BatchChunk<T> {
    fn size(&self) -> usize {
        self.size
    }

    fn originals(&self, visit: &mut dyn FnMut(u64, &[u8])) {
        self.batch().for_each(false, |message| visit(message.offset, message.value.unwrap_or_default()));
    }
}

impl<T: 'static> Chunk<T> for BatchChunk<T> {
    fn decode(&self, out: &mut Decoded<T>) {
        self.batch().for_each(self.decoder.reads_headers(), |message| self.decoder.decode_into(message, out));
    }
}
