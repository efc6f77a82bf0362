//! CSV by position, with Flink's options. The library's own format has no place for most of them.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memchr;

use sluiceway::connector::Cause;

use super::json::write_plain;
use super::{Codec, Columns, utf8};
use crate::Result;
use crate::connectors::Options;
use crate::error::fail;
use crate::types::Type;
use crate::value::time::Zone;
use crate::value::{Fault, Op, Row, Value, nest, text};

pub(super) struct Csv {
    columns: Columns,
    syntax: Syntax,
    /// What stands between the parts of an array or a row.
    within: String,
    null: Option<String>,
    has_comments: bool,
    has_header: bool,
    lenient: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub(super) delimiter: u8,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
}

impl Syntax {
    /// Where the quote that is open at the start of `text` closes.
    fn closing(self, text: &[u8], quote: u8) -> Option<usize> {
        let mut position = 0;
        loop {
            position += memchr::memchr2(quote, self.escape.unwrap_or(quote), text.get(position..)?)?;
            if text[position] == quote && text.get(position + 1) != Some(&quote) {
                return Some(position);
            }
            position += 2;
        }
    }

    /// The size of the first cell, and where its quote closes if it has one. `None` if that stays open.
    #[inline]
    fn measure(self, text: &[u8]) -> Option<(usize, Option<usize>)> {
        let closing = match self.quote.filter(|quote| text.first() == Some(quote)) {
            Some(quote) => Some(self.closing(&text[1..], quote)? + 1),
            None => None,
        };
        let mut end = closing.unwrap_or(0);
        loop {
            let next = memchr::memchr2(
                self.delimiter,
                self.escape.unwrap_or(self.delimiter),
                text.get(end..).unwrap_or_default(),
            );
            match next.map(|next| end + next) {
                Some(escape) if text[escape] != self.delimiter => end = escape + 2,
                found => return Some((found.unwrap_or(text.len()), closing)),
            }
        }
    }

    /// Each cell's text.
    pub(super) fn cells(self, record: &str) -> impl Iterator<Item = Result<Cow<'_, str>, Fault>> {
        let mut rest = Some(record);
        std::iter::from_fn(move || {
            let text = rest.take()?;
            let Some((size, closing)) = self.measure(text.as_bytes()) else {
                return Some(Err("a quote is never closed".into()));
            };
            rest = text.get(size + 1..);
            Some(match closing {
                Some(closing) if !text[closing + 1..size].trim_ascii().is_empty() => {
                    Err("a cell goes on after its closing quote".into())
                }
                Some(closing) => Ok(unescaped(&text[1..closing], [self.quote, self.escape])),
                None => Ok(unescaped(&text[..size], [None, self.escape])),
            })
        })
    }
}

/// Each of the `marks` stands for the character after it.
#[inline]
fn unescaped(text: &str, marks: [Option<u8>; 2]) -> Cow<'_, str> {
    if marks.iter().flatten().all(|&mark| memchr(mark, text.as_bytes()).is_none()) {
        return text.into();
    }
    let (mut chars, marks) = (text.chars(), marks.map(|mark| mark.map(char::from)));
    std::iter::from_fn(|| chars.next().and_then(|c| if marks.contains(&Some(c)) { chars.next() } else { Some(c) }))
        .collect()
}

impl Csv {
    pub(super) fn from_options(options: &Options, columns: Columns, lenient: bool) -> Result<Self> {
        for (name, ty) in &columns {
            let is_flat = match ty {
                Type::Array(element) => !element.is_nested(),
                Type::Row(fields) => fields.iter().all(|field| !field.1.is_nested()),
                _ => !ty.is_nested(),
            };
            if !is_flat {
                fail!("CSV cannot hold `{name}`, which is {ty}");
            }
        }
        let sign = |key| {
            options.parsed(key, "one ASCII character", |text| match text.as_bytes() {
                b"\\t" => Some(b'\t'),
                [b'\\', b'u', ..] => u8::from_str_radix(&text[2..], 16).ok().filter(u8::is_ascii),
                &[byte] => Some(byte),
                _ => None,
            })
        };
        options.accept(&["write-bigdecimal-in-scientific-notation"]);
        let quote = sign("quote-character")?.or(Some(b'"'));
        let quote = if options.flag("disable-quote-character", false)? { None } else { quote };
        Ok(Self {
            syntax: Syntax {
                delimiter: sign("field-delimiter")?.unwrap_or(b','),
                quote,
                escape: sign("escape-character")?,
            },
            within: options
                .parsed("array-element-delimiter", "some text", |it| (!it.is_empty()).then(|| it.to_owned()))?
                .unwrap_or(";".into()),
            null: options.get("null-literal").map(str::to_owned),
            has_comments: options.flag("allow-comments", false)?,
            has_header: options.flag("ignore-first-line", false)?,
            columns,
            lenient,
        })
    }

    fn is_comment(&self, line: &[u8]) -> bool {
        self.has_comments && line.trim_ascii_start().starts_with(b"#")
    }

    #[inline]
    fn read(&self, cell: &str, ty: &Type, out: &mut Vec<u8>) -> Result<(), Fault> {
        let parts = || cell.split(&self.within).filter(|_| !cell.is_empty());
        match ty {
            _ if self.null.as_deref() == Some(cell) => Value::Null.write(out),
            Type::Text => Value::of_text(cell).write(out),
            Type::Array(element) => nest(out, |out| parts().try_for_each(|part| self.read(part, element, out)))?,
            _ if cell.is_empty() => Value::Null.write(out),
            Type::Row(fields) if parts().count() != fields.len() => return Err(text::unfit(cell, ty)),
            Type::Row(fields) => {
                nest(out, |out| parts().zip(fields).try_for_each(|(part, (_, ty))| self.read(part, ty, out)))?
            }
            Type::Bytes => Value::Bytes(&BASE64_STANDARD.decode(cell).map_err(|cause| cause.to_string())?).write(out),
            _ => text::parse(cell, ty, Zone::UTC)?.write(out),
        }
        Ok(())
    }

    fn write(&self, value: Value<'_>, ty: &Type, out: &mut Vec<u8>) {
        let mut list = |types: &mut dyn Iterator<Item = &Type>| {
            for (nth, (part, ty)) in value.parts().zip(types).enumerate() {
                out.extend_from_slice(if nth > 0 { self.within.as_bytes() } else { b"" });
                self.write(part, ty, out);
            }
        };
        match ty {
            _ if value.is_null() => out.extend(self.null.iter().flat_map(|null| null.bytes())),
            Type::Array(element) => list(&mut std::iter::repeat(&**element)),
            Type::Row(fields) => list(&mut fields.iter().map(|field| &field.1)),
            _ => write_plain(value, ty, b' ', out),
        }
    }
}

impl Codec for Csv {
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Cause> {
        if bytes.is_empty() || self.is_comment(bytes) {
            return Ok(false);
        }
        let mut cells = self.syntax.cells(utf8(bytes)?.trim_end_matches(['\r', '\n']));
        let miscount =
            |count| Err(format!("the row has {count} cells, and the table has {} columns", self.columns.len()).into());
        for (nth, ((name, ty), &is_wanted)) in self.columns.iter().zip(wanted).enumerate() {
            let (start, cell) = (out.len(), cells.next().transpose()?);
            match cell.map(|cell| if is_wanted { self.read(&cell, ty, out) } else { Ok(()) }) {
                Some(Ok(())) => {}
                _ if self.lenient => {
                    out.truncate(start);
                    is_wanted.then(|| Value::Null.write(out));
                }
                Some(Err(fault)) => return Err(format!("column `{name}`: {fault}").into()),
                None => return miscount(nth),
            }
        }
        match cells.count() {
            extra @ 1.. => miscount(self.columns.len() + extra),
            _ => Ok(true),
        }
    }

    fn encode(&self, _: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Cause> {
        let Syntax { delimiter, quote, escape } = self.syntax;
        for (nth, (value, (name, ty))) in row.values().zip(&self.columns).enumerate() {
            out.extend((nth > 0).then_some(delimiter));
            let start = out.len();
            self.write(value, ty, out);
            let is_mark = |byte: u8| quote == Some(byte) || escape == Some(byte);
            let is_special = |&byte: &u8| is_mark(byte) || matches!(byte, b'\n' | b'\r') || byte == delimiter;
            if out[start..].iter().any(is_special) || nth == 0 && self.is_comment(&out[start..]) {
                let quote = quote.ok_or_else(|| format!("column `{name}` needs quotes, which are turned off"))?;
                let cell = out.split_off(start);
                let doubled =
                    cell.into_iter().flat_map(|byte| std::iter::repeat_n(byte, 1 + usize::from(is_mark(byte))));
                out.extend([quote].into_iter().chain(doubled).chain([quote]));
            }
        }
        Ok(())
    }

    fn quote(&self) -> Option<u8> {
        self.syntax.quote
    }

    fn stays_open(&self, mut line: &[u8], was_open: bool) -> bool {
        if let Some(quote) = self.syntax.quote.filter(|_| was_open) {
            let Some(closing) = self.syntax.closing(line, quote) else { return true };
            line = &line[closing + 1..];
        } else if self.is_comment(line) {
            return false;
        }
        while let Some((size, _)) = self.syntax.measure(line) {
            let Some(rest) = line.get(size + 1..) else { return false };
            line = rest;
        }
        true
    }

    fn has_header(&self) -> bool {
        self.has_header
    }
}
