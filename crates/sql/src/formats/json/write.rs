//! Values as JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::types::{BIGINT, Type};
use crate::value::time::{self, Zone};
use crate::value::{Value, Values, text};

#[derive(Clone, Copy, Default)]
pub(crate) struct Style {
    /// Whether a timestamp has a `T` in place of its space.
    pub(super) iso: bool,
    pub(super) omits_nulls: bool,
    pub(super) omits_null_keys: bool,
    /// Whether an object's members go by their names.
    pub(super) sorts: bool,
}

impl Style {
    /// That of `JSON_OBJECT` and its kin.
    pub(crate) const OF_FUNCTIONS: Self = Self { iso: true, omits_nulls: false, omits_null_keys: false, sorts: true };
}

pub(crate) fn write(value: Value<'_>, ty: &Type, style: Style, out: &mut Vec<u8>) {
    match ty {
        _ if value.is_null() => out.extend_from_slice(b"null"),
        Type::Boolean => out.extend_from_slice(if value.is_true() { b"true" } else { b"false" }),
        Type::Integer(_) | Type::Decimal(..) => text::write(value, ty, Zone::UTC, out),
        Type::Float | Type::Double if value.float().is_finite() => text::write(value, ty, Zone::UTC, out),
        Type::Interval => write(Value::Int(value.int() / time::MILLISECOND), &BIGINT, style, out),
        Type::Months => write(value, &BIGINT, style, out),
        Type::Array(element) => write_list(*b"[]", value.parts(), out, |part, out| write(part, element, style, out)),
        Type::Row(fields) if !style.sorts => write_row(value.parts(), fields, style, out),
        Type::Row(fields) => {
            let members = value.parts().zip(fields).map(|(part, (name, ty))| (Value::of_text(name), part, ty));
            write_object(members.collect(), &Type::Text, style, out);
        }
        Type::Map(key, of) => {
            let entries = value.entries().filter(|(name, _)| !style.omits_null_keys || !name.is_null());
            write_object(entries.map(|(name, value)| (name, value, &**of)).collect(), key, style, out);
        }
        _ => write_quoted(value, ty, style, out),
    }
}

fn write_object(mut members: Vec<(Value<'_>, Value<'_>, &Type)>, key: &Type, style: Style, out: &mut Vec<u8>) {
    if style.sorts {
        members.sort_by(|a, b| a.0.compare(b.0));
    }
    write_list(*b"{}", members, out, |(name, value, ty), out| {
        write_quoted(name, key, style, out);
        out.push(b':');
        write(value, ty, style, out);
    });
}

fn write_quoted(value: Value<'_>, ty: &Type, style: Style, out: &mut Vec<u8>) {
    match ty {
        Type::Text if !value.is_null() => write_text(value.bytes(), out),
        _ if ty.is_nested() => {
            let mut spelled = Vec::new();
            text::write(value, ty, Zone::UTC, &mut spelled);
            write_text(&spelled, out);
        }
        _ => {
            out.push(b'"');
            write_plain(value, ty, if style.iso { b'T' } else { b' ' }, out);
            out.push(b'"');
        }
    }
}

/// A single value as every text format spells it, with this between a date and its time.
pub(crate) fn write_plain(value: Value<'_>, ty: &Type, separator: u8, out: &mut Vec<u8>) {
    match ty {
        _ if value.is_null() => out.extend_from_slice(b"null"),
        Type::Boolean => out.extend_from_slice(if value.is_true() { b"true" } else { b"false" }),
        Type::Bytes => out.extend_from_slice(BASE64_STANDARD.encode(value.bytes()).as_bytes()),
        Type::Time(_) => time::write_time(value.int(), None, out),
        Type::Timestamp(_) | Type::Instant(_) => {
            time::write_timestamp(value.int(), separator, None, out);
            out.extend(matches!(ty, Type::Instant(_)).then_some(b'Z'));
        }
        _ => text::write(value, ty, Zone::UTC, out),
    }
}

pub(crate) fn write_row(values: Values<'_>, fields: &[(String, Type)], style: Style, out: &mut Vec<u8>) {
    let members = values.zip(fields).filter(|(value, _)| !style.omits_nulls || !value.is_null());
    write_list(*b"{}", members, out, |(value, (name, ty)), out| {
        write_text(name.as_bytes(), out);
        out.push(b':');
        write(value, ty, style, out);
    });
}

pub(crate) fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (nth, item) in items.into_iter().enumerate() {
        out.extend((nth > 0).then_some(b','));
        write(item, out);
    }
    out.push(close);
}

#[inline]
pub(crate) fn write_text(text: &[u8], out: &mut Vec<u8>) {
    if text.iter().fold(false, |escapes, &byte| escapes | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
    } else {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }
}
