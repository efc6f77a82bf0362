//! The encoding of messages between processes. It is never stored, so it may change with any version.
//!
//! A record must arrive as it would on another thread, and no common format manages that. Those without field names
//! misread `skip_serializing_if`, `flatten` and `untagged`. MessagePack and CBOR turn `Some(None)` into `None`, and
//! spell out every name in every record. This one describes itself, and spells each name once in a message.

mod de;
mod ser;

use std::fmt::{self, Display};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// What can be sent: any owned serde type, or a type that knows a shorter way.
pub trait Wire: Sized {
    /// Appends itself.
    fn put(&self, out: &mut Writer) -> Result<()>;

    /// Reads back what [`put`](Self::put) wrote.
    fn take(from: &mut Reader<'_>) -> Result<Self>;
}

impl<T: Serialize + DeserializeOwned> Wire for T {
    #[inline]
    fn put(&self, out: &mut Writer) -> Result<()> {
        self.serialize(out)
    }

    #[inline]
    fn take(from: &mut Reader<'_>) -> Result<Self> {
        T::deserialize(from)
    }
}

/// A whole message.
pub fn encode(message: &impl Wire) -> Result<Vec<u8>> {
    let mut out = Writer::default();
    message.put(&mut out)?;
    Ok(out.bytes)
}

/// Reads back what [`encode`] wrote.
pub fn decode<M: Wire>(bytes: &[u8]) -> Result<M> {
    let mut from = Reader { rest: bytes, names: Vec::new(), previous: Previous::default() };
    let message = M::take(&mut from)?;
    if from.rest.is_empty() { Ok(message) } else { Err(Error::new("it was not read to its end")) }
}

/// The last fields of each series. See [`Writer::changes`].
type Previous = [[i64; 8]; 2];

/// A message being written.
#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    names: Vec<&'static str>,
    previous: Previous,
}

impl Writer {
    /// Makes room for so many more bytes.
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    /// A number, in a byte for every 7 bits.
    #[inline]
    pub fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    /// Bytes, after their length.
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.bytes.extend_from_slice(bytes);
    }

    /// Up to 8 numbers, as their differences from the last of the same series, which is 0 or 1.
    #[inline]
    pub fn changes<const N: usize>(&mut self, series: usize, fields: [i64; N]) {
        let (mask_at, mut mask) = (self.bytes.len(), 0);
        self.bytes.push(0);
        for (nth, field) in fields.into_iter().enumerate() {
            let change = field.wrapping_sub(std::mem::replace(&mut self.previous[series][nth], field));
            if change != 0 {
                mask |= 1 << nth;
                self.number(((change << 1) ^ (change >> 63)) as u64);
            }
        }
        self.bytes[mask_at] = mask;
    }
}

/// A message being read.
pub struct Reader<'a> {
    rest: &'a [u8],
    names: Vec<&'a str>,
    previous: Previous,
}

impl<'a> Reader<'a> {
    /// See [`Writer::number`].
    #[inline]
    pub fn number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            number |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Error::new("a number does not end"))
    }

    /// A number that counts what follows, each of which takes a byte at least. It is safe to allocate for.
    #[inline]
    pub fn count(&mut self) -> Result<usize> {
        usize::try_from(self.number()?).ok().filter(|&count| count <= self.rest.len()).ok_or_else(cut_short)
    }

    /// See [`Writer::bytes`].
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let count = self.count()?;
        self.rest.split_off(..count).ok_or_else(cut_short)
    }

    /// See [`Writer::changes`].
    #[inline]
    pub fn changes<const N: usize>(&mut self, series: usize) -> Result<[i64; N]> {
        let [mask] = self.array()?;
        for nth in 0..N {
            if mask & (1 << nth) != 0 {
                let folded = self.number()?;
                let field = &mut self.previous[series][nth];
                *field = field.wrapping_add((folded >> 1) as i64 ^ -((folded & 1) as i64));
            }
        }
        Ok(std::array::from_fn(|nth| self.previous[series][nth]))
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*array)
    }
}

/// The first byte of a serde value.
mod tag {
    pub(super) const UNIT: u8 = 0;
    pub(super) const NONE: u8 = 1;
    pub(super) const SOME: u8 = 2;
    pub(super) const FALSE: u8 = 3;
    pub(super) const TRUE: u8 = 4;
    pub(super) const NATURAL: u8 = 5;
    pub(super) const NEGATIVE: u8 = 6;
    /// A natural number so large, as a hash is, that it is shorter and quicker whole.
    pub(super) const U64: u8 = 7;
    pub(super) const U128: u8 = 8;
    pub(super) const I128: u8 = 9;
    pub(super) const F32: u8 = 10;
    pub(super) const F64: u8 = 11;
    pub(super) const TEXT: u8 = 12;
    pub(super) const BYTES: u8 = 13;
    pub(super) const LIST: u8 = 14;
    /// Also a struct, and a variant with content, which is a map of one entry.
    pub(super) const MAP: u8 = 15;
    pub(super) const END: u8 = 16;
    /// The name of a field or variant, spelt out.
    pub(super) const NEW_NAME: u8 = 17;
    /// This and all above it stand for the message's first names, in order.
    pub(super) const FIRST_NAME: u8 = 18;
}

/// The result of encoding or decoding.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a value cannot be encoded or decoded.
#[derive(Debug)]
pub struct Error(Box<str>);

impl Error {
    /// With this text.
    #[cold]
    pub fn new(cause: impl Display) -> Self {
        Self(cause.to_string().into())
    }
}

fn cut_short() -> Error {
    Error::new("it is cut short")
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl serde::ser::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(cause)
    }
}
