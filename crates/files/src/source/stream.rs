//! A file's content, unpacked. Reading gives `WouldBlock` when there may be more later.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use sluiceway_formats::Compression;

const READ_AHEAD: usize = 32 << 10;

pub(super) trait Stream: Read + Send {
    /// Moves forward, or to the end if that is nearer.
    fn pass_over(&mut self, bytes: u64) -> io::Result<()> {
        io::copy(&mut (&mut *self).take(bytes), &mut io::sink()).map(drop)
    }
}

impl Stream for io::Empty {}

/// Unpacks `raw` as the file's name says.
pub(super) fn unpacked(raw: impl Stream + 'static, path: &Path) -> io::Result<Box<dyn Stream>> {
    let Some(compression) = Compression::of_path(path) else { return Ok(Box::new(raw)) };
    let raw = BufReader::with_capacity(READ_AHEAD, raw);
    Ok(match compression {
        Compression::Gzip => Box::new(Archive { kind: "gzip", decoder: MultiGzDecoder::new(raw) }),
        Compression::Zstd => Box::new(Archive { kind: "zstd", decoder: zstd::Decoder::with_buffer(raw)? }),
    })
}

struct Archive<D> {
    kind: &'static str,
    decoder: D,
}

impl<D: Read> Read for Archive<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => io::Error::other(format!("the {} archive is truncated", self.kind)),
            ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::Other => {
                io::Error::other(format!("it cannot be unpacked as {}: {error}", self.kind))
            }
            _ => error,
        })
    }
}

impl<D: Read + Send> Stream for Archive<D> {}

/// UTF-16 as UTF-8. What is not valid becomes a byte that is not valid either, and so makes its record bad.
pub(super) struct Utf16 {
    raw: BufReader<Box<dyn Stream>>,
    unit: fn([u8; 2]) -> u16,
    undecoded: Vec<u8>,
    decoded: io::Cursor<Vec<u8>>,
}

const NEVER_IN_UTF8: u8 = 0xFF;

impl Utf16 {
    /// Decodes `start` and then the rest of `raw`.
    pub(super) fn new(start: &[u8], raw: Box<dyn Stream>, unit: fn([u8; 2]) -> u16) -> Self {
        let raw = BufReader::with_capacity(READ_AHEAD, raw);
        let mut stream = Self { raw, unit, undecoded: start.to_vec(), decoded: io::Cursor::default() };
        stream.decode();
        stream
    }

    /// Decodes all but a character that has not wholly arrived.
    fn decode(&mut self) {
        let (mut units, _) = self.undecoded.as_chunks();
        if units.last().is_some_and(|&last| (0xD800..0xDC00).contains(&(self.unit)(last))) {
            units = &units[..units.len() - 1];
        }
        let mut text = Vec::with_capacity(units.len());
        for letter in char::decode_utf16(units.iter().copied().map(self.unit)) {
            match letter {
                Ok(letter) => text.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
                Err(_) => text.push(NEVER_IN_UTF8),
            }
        }
        self.undecoded.drain(..units.len() * 2);
        self.decoded = io::Cursor::new(text);
    }
}

impl Read for Utf16 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() {
            let size = self.raw.fill_buf()?.len();
            if size == 0 {
                let cut_off = self.undecoded.drain(..).len() > 0;
                self.decoded = io::Cursor::new(cut_off.then_some(NEVER_IN_UTF8).into_iter().collect());
                break;
            }
            self.undecoded.extend_from_slice(self.raw.buffer());
            self.raw.consume(size);
            self.decode();
        }
        self.decoded.read(buffer)
    }
}

impl Stream for Utf16 {}
