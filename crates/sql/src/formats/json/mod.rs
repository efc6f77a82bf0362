//! JSON objects, whose members have the columns' names.

mod read;
mod write;

use serde::de::DeserializeSeed;

pub(crate) use self::write::{Style, write, write_list, write_plain, write_row, write_text};
use super::{Codec, Columns, utf8};
use crate::Result;
use crate::connectors::Options;
use crate::value::{Fault, Op, Row};

pub(crate) struct Json {
    pub(crate) columns: Columns,
    pub(crate) style: Style,
    rules: read::Rules,
}

impl Json {
    pub(crate) fn new(columns: Columns) -> Self {
        Self { columns, style: Style::default(), rules: read::Rules::default() }
    }

    pub(super) fn from_options(options: &Options, columns: Columns, lenient: bool) -> Result<Self> {
        options.accept(&["decode.json-parser.enabled", "encode.decimal-as-plain-number"]);
        let style = Style {
            iso: options.choice("timestamp-format.standard", &[("SQL", false), ("ISO-8601", true)])?.unwrap_or(false),
            omits_nulls: options.flag("encode.ignore-null-fields", false)?,
        };
        Ok(Self {
            columns,
            style,
            rules: read::Rules { lenient, requires_fields: options.flag("fail-on-missing-field", false)? },
        })
    }
}

impl Codec for Json {
    #[inline]
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Fault> {
        if bytes.trim_ascii_start().is_empty() {
            return Ok(false);
        }
        let (mut parser, mut fault) = (sonic_rs::Deserializer::from_str(utf8(bytes)?), None);
        let reader = read::Reader { rules: self.rules, out, fault: &mut fault };
        let parsed = read::Object { reader, columns: &self.columns, wanted }
            .deserialize(&mut parser)
            .and_then(|()| parser.end());
        match (fault, parsed) {
            (Some(fault), _) => Err(fault),
            (None, Ok(())) => Ok(true),
            (None, Err(error)) => Err(explain(bytes, &error)),
        }
    }

    #[inline]
    fn encode(&self, _: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Fault> {
        write_row(row.values(), &self.columns, self.style, out);
        Ok(())
    }
}

#[cold]
fn explain(bytes: &[u8], error: &sonic_rs::Error) -> Fault {
    match serde_json::from_slice::<serde::de::IgnoredAny>(bytes) {
        Err(syntax) => format!("not valid JSON: {syntax}").replace(" at line 1 column ", " at byte "),
        Ok(_) if !bytes.trim_ascii_start().starts_with(b"{") => "each record must be one JSON object".to_owned(),
        Ok(_) => error.to_string().lines().next().unwrap_or_default().to_owned(),
    }
}
