use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sluiceway_connector::{Cause, Decoded, Decoder, Encoder};

use crate::text::{self, Checked};
use crate::{Block, BlockDecoder, FileFormat, Framing, Layout, csv};

/// Plain text: each message, or each line of a file, is a `String`. An empty line is an empty one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lines;

impl Decoder<String> for Lines {
    fn decode(&self, bytes: &[u8]) -> Result<String, Cause> {
        Ok(text::utf8(bytes)?.to_owned())
    }
}

impl Encoder<String> for Lines {
    fn encode(&self, record: &String, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.extend_from_slice(record.as_bytes());
        Ok(())
    }
}

impl FileFormat<String> for Lines {
    fn layout(&self, head: &[u8], last: bool) -> Result<Option<Layout<String>>, Cause> {
        ValueLines.layout(head, last)
    }
}

/// [`Lines`] for any type that is one value, such as a number or a wrapper around text.
#[derive(Clone, Copy)]
pub(crate) struct ValueLines;

impl<T: DeserializeOwned> Decoder<T> for ValueLines {
    fn decode(&self, bytes: &[u8]) -> Result<T, Cause> {
        csv::parse_value(text::utf8(bytes)?)
    }
}

impl<T: Serialize> Encoder<T> for ValueLines {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        let start = out.len();
        serde_json::to_writer(&mut *out, record)?;
        if out[start] == b'"' {
            unquote_json(out, start)?;
        }
        Ok(())
    }
}

/// Replaces the JSON string that `out` holds from `start` on with its text.
pub(crate) fn unquote_json(out: &mut Vec<u8>, start: usize) -> serde_json::Result<()> {
    if !out[start..].contains(&b'\\') {
        out.pop();
        out.remove(start);
    } else if let Value::String(text) = serde_json::from_slice(&out[start..])? {
        out.truncate(start);
        out.extend_from_slice(text.as_bytes());
    }
    Ok(())
}

impl<T: DeserializeOwned> FileFormat<T> for ValueLines {
    fn layout(&self, _head: &[u8], _last: bool) -> Result<Option<Layout<T>>, Cause> {
        Ok(Some(Layout::new(Self)))
    }
}

impl Framing for ValueLines {}

impl<T: DeserializeOwned> BlockDecoder<T> for ValueLines {
    fn decode(&self, block: Block<'_>, out: &mut Decoded<T>) {
        block.reserve(out);
        let checked = Checked::new(block.bytes);
        for (number, line) in (block.first..).zip(text::lines(block.bytes)) {
            out.push(number, checked.part(line).and_then(csv::parse_value));
        }
    }
}

/// A file format of your own in which each line is a record. Blank lines are passed over.
///
/// ```
/// use sluiceway_connector::{Cause, Decoder};
/// use sluiceway_formats::ByLine;
///
/// struct Hex;
///
/// impl Decoder<u64> for Hex {
///     fn decode(&self, line: &[u8]) -> Result<u64, Cause> {
///         Ok(u64::from_str_radix(str::from_utf8(line)?, 16)?)
///     }
/// }
///
/// let format = ByLine::new(Hex);
/// ```
#[derive(Debug)]
pub struct ByLine<D>(Arc<D>);

impl<D> ByLine<D> {
    /// Decodes each line, without its end, with `decoder`.
    pub fn new(decoder: D) -> Self {
        Self(Arc::new(decoder))
    }
}

impl<D> Clone for ByLine<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T, D: Decoder<T>> FileFormat<T> for ByLine<D> {
    fn layout(&self, _head: &[u8], _last: bool) -> Result<Option<Layout<T>>, Cause> {
        Ok(Some(Layout::new(self.clone())))
    }
}

impl<D: Send + Sync + 'static> Framing for ByLine<D> {}

impl<T, D: Decoder<T>> BlockDecoder<T> for ByLine<D> {
    fn decode(&self, block: Block<'_>, out: &mut Decoded<T>) {
        block.reserve(out);
        for (number, line) in block.lines().filter(|(_, line)| !text::is_blank(line)) {
            out.push(number, self.0.decode(line));
        }
    }
}
