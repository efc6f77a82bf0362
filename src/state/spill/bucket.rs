//! The value of a row in a store: the keys and values that share a hash, which is nearly always one of each.
//!
//! A row can then be found by its hash alone, as a timer must. Keys with one hash come and go together.

use serde::Serialize;
use sluiceway_connector::{Result, codec};

/// In place of a length of one byte, this is followed by one of eight.
const LONG: u8 = u8::MAX;

/// Pieces end to end, each after its length.
#[derive(Default)]
pub(crate) struct Bucket(pub(super) Vec<u8>);

impl Bucket {
    #[inline]
    pub(crate) fn push(&mut self, piece: &[u8]) {
        let start = self.0.len();
        self.0.push(0);
        self.0.extend_from_slice(piece);
        self.close(start);
    }

    #[inline]
    pub(crate) fn encode(&mut self, piece: &impl Serialize) -> Result<()> {
        let start = self.0.len();
        self.0.push(0);
        codec::encode_into(piece, &mut self.0).map(|()| self.close(start))
    }

    #[inline]
    fn close(&mut self, start: usize) {
        let length = self.0.len() - start - 1;
        self.0[start] = u8::try_from(length).unwrap_or(LONG);
        if self.0[start] == LONG {
            self.0.splice(start + 1..start + 1, (length as u64).to_le_bytes());
        }
    }
}

/// A bucket's keys and values.
pub(crate) fn pairs(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut piece = move || {
        let length = match *bytes.split_off_first()? {
            LONG => u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?) as usize,
            short => short.into(),
        };
        bytes.split_off(..length)
    };
    std::iter::from_fn(move || Some((piece()?, piece()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_length_read_back() {
        let pieces = [0, 1, 254, 255, 256, 70_000].map(|length| vec![LONG; length]);
        let mut bucket = Bucket::default();
        pieces.iter().for_each(|piece| bucket.push(piece));
        assert_eq!(pairs(&bucket.0).flat_map(|(key, value)| [key, value]).collect::<Vec<_>>(), pieces);
    }
}
