//! A file that shows its records at once. Only whole lines and members stay in it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use same_file::Handle;
use sluiceway_connector::{Output, SinkContext};
use sluiceway_formats::{Compression, Format};

use super::blocks::Blocks;
use super::target::Append;
use super::{archive, disk};

const SCAN_BYTES: usize = 256 << 10;

pub(super) struct Appender {
    path: PathBuf,
    handle: Handle,
    blocks: Blocks,
    /// The bytes of its lines, before compression.
    filled: u64,
    unsynced: bool,
}

impl Appender {
    /// Opens or creates the file, and cuts off whatever a crash left unfinished.
    pub(super) fn open(path: &Path, format: Option<Format>, cx: &SinkContext) -> io::Result<Self> {
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        disk::sync_folder(disk::parent(path))?;
        let mut blocks = Blocks::for_name(path);
        let length = file.metadata()?.len();
        let (whole, filled) = match blocks.compression {
            Some(compression) => whole_members(&file, compression)?,
            None if format == Some(Format::Csv) => whole_rows(&file).map(|end| (end, end))?,
            None => whole_lines(&file, length).map(|end| (end, end))?,
        };
        if whole < length {
            disk::check_owner(cx)?;
            file.set_len(whole)?;
            tracing::info!("{}: cut off {} bytes that the last run left unfinished", path.display(), length - whole);
        }
        if whole == 0 {
            file.write_all(blocks.empty()?.bytes)?;
        }
        Ok(Self { path: path.to_owned(), handle: Handle::from_file(file)?, blocks, filled, unsynced: true })
    }

    pub(super) fn filled(&self) -> u64 {
        self.filled
    }

    pub(super) fn append_some(&mut self, output: &Output, records: Range<usize>) -> io::Result<()> {
        self.unsynced = true;
        let mut file = self.handle.as_file();
        self.blocks.each(output, records, self.filled == 0, |block| {
            let start = file.seek(SeekFrom::End(0))?;
            // A full disk takes part of a block. If this cannot remove it, the next open does.
            file.write_all(block.bytes).inspect_err(|_| drop(file.set_len(start)))?;
            self.filled += block.text.len() as u64;
            Ok(())
        })
    }
}

impl Append for Appender {
    fn append(&mut self, output: &Output) -> io::Result<()> {
        self.append_some(output, 0..output.len())
    }

    fn sync(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.unsynced) {
            return Ok(());
        }
        self.handle.as_file().sync_data()?;
        if disk::if_found(Handle::from_path(&self.path))?.as_ref() != Some(&self.handle) {
            return Err(io::Error::other("the file was removed or replaced while the job was writing it"));
        }
        Ok(())
    }
}

/// Where the last line ends.
fn whole_lines(mut file: &File, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let start = end.saturating_sub(SCAN_BYTES as u64);
        let mut bytes = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes)?;
        match memchr::memrchr(b'\n', &bytes) {
            Some(at) => return Ok(start + at as u64 + 1),
            None => end = start,
        }
    }
    Ok(0)
}

/// Where the last CSV row ends. Only a pass from the start can tell that from a line break between quotes.
fn whole_rows(file: &File) -> io::Result<u64> {
    let mut input = BufReader::with_capacity(SCAN_BYTES, file);
    let (mut offset, mut end, mut quoted) = (0, 0, false);
    while let bytes @ [_, ..] = input.fill_buf()? {
        for at in memchr::memchr2_iter(b'"', b'\n', bytes) {
            if bytes[at] == b'"' {
                quoted = !quoted;
            } else if !quoted {
                end = offset + at as u64 + 1;
            }
        }
        let length = bytes.len();
        offset += length as u64;
        input.consume(length);
    }
    Ok(end)
}

/// Where the last whole member ends, and how much text lies before that.
fn whole_members(file: &File, compression: Compression) -> io::Result<(u64, u64)> {
    let mut input = BufReader::with_capacity(SCAN_BYTES, file);
    let (mut end, mut text) = (0, 0);
    while !input.fill_buf()?.is_empty() {
        let unpacked = io::copy(&mut archive::unpack(compression, &mut input)?, &mut io::sink());
        match unpacked {
            Ok(bytes) => (end, text) = (input.stream_position()?, text + bytes),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
            // Not the work of a crash, so what follows may be output that checkpoints count on.
            Err(error) => {
                return Err(io::Error::other(format!(
                    "the archive is damaged after byte {end} ({error}); move it away and run the job again"
                )));
            }
        }
    }
    Ok((end, text))
}
