//! JSON. `sonic-rs` does the parsing, and whatever it refuses goes to `serde_json` for a verdict and a message.

use memchr::memchr_iter;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_path_to_error::Path;
use sluiceway_connector::{Cause, Decoded, Decoder, Encoder};

use crate::text::{self, Checked};
use crate::{Block, BlockDecoder, FileFormat, Framing, Layout};

const ONE_ARRAY: &str =
    "the input looks like one JSON array, but each record needs a line of its own (convert it with `jq -c '.[]'`)";
const PRETTY: &str =
    "the input looks like pretty-printed JSON, but each record must be on one line (convert it with `jq -c .`)";

/// One JSON value to a message, or to a line of a file.
///
/// Integers and doubles are exact. Fields that the type does not declare are passed over, whatever they hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Json;

impl<T: DeserializeOwned> Decoder<T> for Json {
    #[inline]
    fn decode(&self, bytes: &[u8]) -> Result<T, Cause> {
        parse(text::utf8(bytes)?)
    }
}

impl<T: Serialize> Encoder<T> for Json {
    #[inline]
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(sonic_rs::to_writer(out, record)?)
    }
}

impl<T: DeserializeOwned> FileFormat<T> for Json {
    fn layout(&self, _head: &[u8], _last: bool) -> Result<Option<Layout<T>>, Cause> {
        Ok(Some(Layout::new(JsonLines)))
    }
}

struct JsonLines;

impl Framing for JsonLines {
    fn why_too_large(&self, start: &[u8]) -> Option<&'static str> {
        start.trim_ascii_start().starts_with(b"[").then_some(ONE_ARRAY)
    }
}

impl<T: DeserializeOwned> BlockDecoder<T> for JsonLines {
    fn decode(&self, block: Block<'_>, out: &mut Decoded<T>) {
        block.reserve(out);
        if block.json_objects().is_some_and(|text| decode_objects(text, block, out)) {
            return;
        }
        let checked = Checked::new(block.bytes);
        for (number, line) in (block.first..).zip(text::lines(block.bytes)) {
            if !text::is_blank(&block.bytes[line.clone()]) {
                out.push(number, checked.part(line).and_then(parse));
            }
        }
    }
}

/// Decodes a block in one run of the parser if each of its lines is one good object, and otherwise adds nothing.
fn decode_objects<T: DeserializeOwned>(text: &str, block: Block<'_>, out: &mut Decoded<T>) -> bool {
    let before = out.records.len();
    let mut parser = sonic_rs::Deserializer::from_str(text);
    out.records.extend((0..block.count).map_while(|_| parser.deserialize().ok()));
    let all_good = (out.records.len() - before) as u64 == block.count && parser.end().is_ok();
    if all_good {
        out.indexes.extend(block.first..block.first + block.count);
    } else {
        out.records.truncate(before);
    }
    all_good
}

impl<'a> Block<'a> {
    /// Its text, if that is UTF-8 and every line starts with `{`, and ends with `}` and an LF or CRLF.
    ///
    /// A line end between `}` and `{` cannot be inside a value, so no object then spans lines. If one run of a parser
    /// also finds as many objects as lines, each line has exactly one.
    pub fn json_objects(self) -> Option<&'a str> {
        let (mut start, mut count) = (0, 0);
        let all_objects = memchr_iter(b'\n', self.bytes).all(|end| {
            let line = &self.bytes[start..end];
            (start, count) = (end + 1, count + 1);
            matches!(line, [b'{', .., b'}'] | [b'{', .., b'}', b'\r'])
        });
        (all_objects && start == self.bytes.len() && count == self.count).then(|| Checked::new(self.bytes).text)?
    }
}

#[inline]
fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Cause> {
    sonic_rs::from_str(json).or_else(|_| parse_carefully(json))
}

/// Parses again, keeping track of the field.
#[cold]
fn parse_carefully<T: DeserializeOwned>(json: &str) -> Result<T, Cause> {
    // Files that were joined end to end have byte-order marks in the middle.
    let json = json.trim_start_matches('\u{feff}');
    let mut parser = serde_json::Deserializer::from_str(json);
    let record = serde_path_to_error::deserialize(&mut parser)
        .map_err(|error| explain(json, Some(error.path()), error.inner()))?;
    parser.end().map_err(|error| explain(json, None, &error))?;
    Ok(record)
}

fn explain(json: &str, path: Option<&Path>, error: &serde_json::Error) -> Cause {
    let field = path.map(ToString::to_string).filter(|field| !matches!(&**field, "." | "?"));
    let field = field.map(|field| format!("field `{}`: ", field.trim_end_matches(".?"))).unwrap_or_default();
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let syntax = serde_json::from_str::<IgnoredAny>(json).err();
    let fault = match &syntax {
        _ if message == "recursion limit exceeded" => "it is nested too deeply; the limit is 254 levels".to_owned(),
        Some(syntax) => format!("not valid JSON: {syntax}").replace(" at line 1 column ", " at byte "),
        // What `serde_json` says of an enum that is given a number, a list or null.
        None if message == "expected value" => "it should be text that names one of the type's variants".to_owned(),
        None => message.to_owned(),
    };
    let cause = text::printable(&(field + &fault));
    let unfinished = syntax.is_some_and(|syntax| syntax.is_eof());
    let mut marks = json.bytes().filter(|byte| !byte.is_ascii_whitespace());
    match (marks.next(), marks.next(), marks.next_back()) {
        (Some(b'['), None | Some(b'{'), _) => format!("{cause}; {ONE_ARRAY}").into(),
        (Some(b'{'), _, None | Some(b',')) if unfinished => format!("{cause}; {PRETTY}").into(),
        _ => cause.into(),
    }
}
