use crate::varint;

const DELETES: usize = 1;
const EXPIRES: usize = 2;
const FLAG_BITS: u32 = 2;

/// One change to a table. It replaces any earlier entry with the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// Decides which worker replays it. Equal keys must have equal hashes.
    pub hash: u64,
    /// When it dies, or `i64::MAX` for never. It must not decrease for a key, even in the entry that deletes it.
    pub expires: i64,
    /// What it is stored under.
    pub key: &'a [u8],
    /// The new value, or `None` to delete the key.
    pub value: Option<&'a [u8]>,
}

impl<'a> Entry<'a> {
    #[inline]
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let expires = self.expires != i64::MAX;
        let flags = if expires { EXPIRES } else { 0 } | if self.value.is_none() { DELETES } else { 0 };
        out.extend_from_slice(&self.hash.to_le_bytes());
        varint::put(out, self.key.len() << FLAG_BITS | flags);
        out.extend_from_slice(self.key);
        if expires {
            out.extend_from_slice(&self.expires.to_le_bytes());
        }
        if let Some(value) = self.value {
            varint::put_bytes(out, value);
        }
    }

    /// Takes the first entry off `input`, if a whole one is there.
    #[inline]
    pub(crate) fn decode(input: &mut &'a [u8]) -> Option<Self> {
        let hash = u64::from_le_bytes(take_word(input)?);
        let head = varint::take(input)?;
        let key = input.split_off(..head >> FLAG_BITS)?;
        let expires = if head & EXPIRES == 0 { i64::MAX } else { i64::from_le_bytes(take_word(input)?) };
        let value = if head & DELETES == 0 { Some(varint::take_bytes(input)?) } else { None };
        Some(Self { hash, expires, key, value })
    }
}

#[inline]
fn take_word(input: &mut &[u8]) -> Option<[u8; 8]> {
    input.split_off(..8)?.try_into().ok()
}
