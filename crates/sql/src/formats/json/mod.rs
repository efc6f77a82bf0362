//! JSON objects, whose members have the columns' names.

mod read;
mod write;

use serde::de::DeserializeSeed;
use sluiceway::connector::Cause;
use sluiceway::formats::Block;

pub(crate) use self::write::{Style, write, write_list, write_plain, write_row, write_text};
use super::{Codec, Columns, utf8};
use crate::Result;
use crate::connectors::Options;
use crate::value::{Change, Fault, Op, Row};

pub(crate) struct Json {
    pub(crate) columns: Columns,
    pub(crate) style: Style,
    rules: read::Rules,
}

impl Json {
    pub(crate) fn new(columns: Columns) -> Self {
        Self { columns, style: Style::default(), rules: read::Rules::default() }
    }

    #[inline]
    fn object<'a>(
        &'a self,
        wanted: &'a [bool],
        out: &'a mut Vec<u8>,
        fault: &'a mut Option<Fault>,
    ) -> read::Object<'a> {
        read::Object { reader: read::Reader { rules: self.rules, out, fault }, columns: &self.columns, wanted }
    }

    pub(super) fn from_options(options: &Options, columns: Columns, lenient: bool) -> Result<Self> {
        options.accept(&["decode.json-parser.enabled", "encode.decimal-as-plain-number"]);
        options.choice("map-null-key.literal", &[("null", ())])?;
        let style = Style {
            iso: options.choice("timestamp-format.standard", &[("SQL", false), ("ISO-8601", true)])?.unwrap_or(false),
            omits_nulls: options.flag("encode.ignore-null-fields", false)?,
            omits_null_keys: options.choice("map-null-key.mode", &[("DROP", true), ("LITERAL", false)])? == Some(true),
            sorts: false,
        };
        Ok(Self {
            columns,
            style,
            rules: read::Rules {
                lenient,
                requires_fields: options.flag("fail-on-missing-field", false)?,
                ..read::Rules::default()
            },
        })
    }
}

impl Codec for Json {
    #[inline]
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Cause> {
        if bytes.trim_ascii_start().is_empty() {
            return Ok(false);
        }
        let (text, start) = (utf8(bytes)?, out.len());
        let mut parse = |copies_numbers| {
            out.truncate(start);
            let (mut parser, mut fault) = (sonic_rs::Deserializer::from_str(text), None);
            let mut object = self.object(wanted, out, &mut fault);
            object.reader.rules.copies_numbers = copies_numbers;
            let parsed = object.deserialize(&mut parser).and_then(|()| parser.end());
            (fault, parsed)
        };
        match Some(parse(false)).filter(|(_, parsed)| parsed.is_ok()).unwrap_or_else(|| parse(true)) {
            (Some(fault), _) => Err(fault.into()),
            (None, Ok(())) => Ok(true),
            (None, Err(error)) => Err(explain(bytes, &error).into()),
        }
    }

    fn decode_whole(&self, block: Block<'_>, wanted: &[bool], out: &mut Vec<Change>) -> bool {
        let Some(text) = block.json_objects() else { return false };
        let (mut parser, mut row, mut fault) = (sonic_rs::Deserializer::from_str(text), Vec::new(), None);
        for _ in 0..block.count {
            row.clear();
            if self.object(wanted, &mut row, &mut fault).deserialize(&mut parser).is_err() {
                return false;
            }
            out.push(Change::insert(Row::new(&row)));
        }
        fault.is_none() && parser.end().is_ok()
    }

    #[inline]
    fn encode(&self, _: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Cause> {
        write_row(row.values(), &self.columns, self.style, out);
        Ok(())
    }
}

/// Appends the wanted columns of a record that another format has parsed. Its values convert as JSON's do.
#[cfg(any(feature = "avro", feature = "parquet"))]
pub(super) fn read_datum(
    record: sluiceway::formats::Datum<'_>,
    columns: &Columns,
    wanted: &[bool],
    out: &mut Vec<u8>,
) -> Result<(), Cause> {
    let (rules, mut fault) = (read::Rules { has_types: true, ..read::Rules::default() }, None);
    read::Object { reader: read::Reader { rules, out, fault: &mut fault }, columns, wanted }.deserialize(record)?;
    fault.map_or(Ok(()), |fault| Err(fault.into()))
}

#[cold]
fn explain(bytes: &[u8], error: &sonic_rs::Error) -> Fault {
    match serde_json::from_slice::<serde::de::IgnoredAny>(bytes) {
        Err(syntax) => format!("not valid JSON: {syntax}").replace(" at line 1 column ", " at byte "),
        Ok(_) if !bytes.trim_ascii_start().starts_with(b"{") => "each record must be one JSON object".to_owned(),
        Ok(_) => error.to_string().lines().next().unwrap_or_default().to_owned(),
    }
}
