//! A compressed file is a series of whole gzip members or zstd frames, so it is valid after each of them.

use std::io::{self, BufRead, Read, Write};

use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use sluiceway_formats::Compression;

/// zstd's default, and where gzip stops gaining much for its time.
const LEVEL: u8 = 3;

/// Appends one member that holds `text`.
pub(super) fn pack(compression: Compression, text: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    match compression {
        Compression::Gzip => {
            let mut encoder = GzEncoder::new(out, flate2::Compression::new(LEVEL.into()));
            encoder.write_all(text)?;
            encoder.try_finish()
        }
        Compression::Zstd => {
            let mut encoder = zstd::Encoder::new(out, LEVEL.into())?;
            // Knowing the size, it sets up only as much memory as the text needs.
            encoder.set_pledged_src_size(Some(text.len() as u64))?;
            encoder.include_checksum(true)?;
            encoder.write_all(text)?;
            encoder.do_finish()
        }
    }
}

/// Reads the text of the next member, taking no more from `input` than that member.
pub(super) fn unpack<'a>(compression: Compression, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match compression {
        Compression::Gzip => Box::new(GzDecoder::new(input)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
    })
}
