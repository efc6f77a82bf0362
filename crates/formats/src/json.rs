use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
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
        Ok(serde_json::to_writer(out, record)?)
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
        let checked = Checked::new(block.bytes);
        for (number, line) in (block.first..).zip(text::lines(block.bytes)) {
            if !text::is_blank(&block.bytes[line.clone()]) {
                out.push(number, checked.part(line).and_then(parse));
            }
        }
    }
}

#[inline]
fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Cause> {
    serde_json::from_str(json).or_else(|_| parse_carefully(json))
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

fn explain(json: &str, path: Option<&serde_path_to_error::Path>, error: &serde_json::Error) -> Cause {
    let trimmed = json.trim();
    let opens_list =
        trimmed.strip_prefix('[').is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('{'));
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let field = path.map(ToString::to_string).filter(|field| !matches!(&**field, "." | "?"));
    let mut cause = field.map_or_else(String::new, |field| format!("field `{}`: ", field.trim_end_matches(".?")));
    if trimmed == "{" {
        return PRETTY.into();
    } else if message == "recursion limit exceeded" {
        cause += "it is nested more than 127 deep";
    } else if error.is_data() && serde_json::from_str::<IgnoredAny>(json).is_ok() {
        cause += message;
    } else {
        // A type may object first to a line that is also malformed, as to the `12` of `12ab`.
        let syntax = serde_json::from_str::<IgnoredAny>(json).err();
        let syntax = syntax.as_ref().unwrap_or(error).to_string();
        cause += &format!("not valid JSON: {}", syntax.replace(" at line 1 column ", " at byte "));
    }
    let cause = text::printable(&cause);
    if opens_list { format!("{cause}; {ONE_ARRAY}") } else { cause }.into()
}
