use std::sync::Arc;

use sluiceway_connector::{Cause, Chunk, Decoded, MAX_RECORD_BYTES, RawChunk};
use sluiceway_formats::{Block, BlockDecoder};

use super::cutter::Piece;

/// A piece of a file, with the means to decode it.
pub(super) struct FileChunk<T> {
    pub(super) piece: Piece,
    pub(super) decoder: Arc<dyn BlockDecoder<T>>,
}

impl<T> FileChunk<T> {
    fn block(&self) -> Block<'_> {
        Block { bytes: self.piece.buffer.bytes(), first: self.piece.first, count: self.piece.count }
    }
}

impl<T: 'static> RawChunk for FileChunk<T> {
    fn size(&self) -> usize {
        self.block().bytes.len()
    }

    fn originals(&self, visit: &mut dyn FnMut(u64, &[u8])) {
        if self.piece.too_large {
            self.block().lines().for_each(|(number, line)| visit(number, line));
        } else {
            self.decoder.originals(self.block(), visit);
        }
    }
}

impl<T: 'static> Chunk<T> for FileChunk<T> {
    fn decode(&self, out: &mut Decoded<T>) {
        if self.piece.too_large {
            out.push(self.piece.first, Err(too_large(self.decoder.why_too_large(self.block().bytes))));
        } else {
            self.decoder.decode(self.block(), out);
        }
    }
}

fn too_large(why: Option<&str>) -> Cause {
    let why = why.map(|why| format!("; {why}")).unwrap_or_default();
    format!("the record is larger than {} MiB{why}", MAX_RECORD_BYTES >> 20).into()
}
