//! Single values from text and to text, as casts and formats share it.

use std::io::Write;

use super::time::{self, Zone};
use super::{Fault, Value, decimal};
use crate::types::Type;

/// Reads a value that is not nested. A decimal that is too large is null, as in Flink.
#[inline]
pub(crate) fn parse<'a>(text: &'a str, ty: &Type, zone: Zone) -> Result<Value<'a>, Fault> {
    let trimmed = text.trim_ascii();
    let time = |micros: Option<i64>, digits| micros.map(|micros| Value::Int(time::truncate(micros, digits)));
    let value = match *ty {
        Type::Text | Type::Bytes => Some(Value::of_text(text)),
        Type::Integer(bits) => trimmed.parse().ok().filter(|&number| wrap(number, bits) == number).map(Value::Int),
        Type::Float => trimmed.parse::<f32>().ok().map(|number| Value::Float(number.into())),
        Type::Double => trimmed.parse().ok().map(Value::Float),
        Type::Decimal(precision, scale) => decimal::parse(trimmed)
            .map(|(digits, from)| decimal::fit(digits, from, (precision, scale)).map_or(Value::Null, Value::Decimal)),
        Type::Boolean => {
            let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(trimmed));
            let truth = is_among(["true", "t", "yes", "y", "1"]);
            (truth || is_among(["false", "f", "no", "n", "0"])).then_some(Value::Bool(truth))
        }
        Type::Date => time::parse_timestamp(trimmed.as_bytes()).map(|micros| Value::Int(micros.div_euclid(time::DAY))),
        Type::Time(_) => time(time::parse_time(trimmed.as_bytes()), 3),
        Type::Timestamp(digits) => time(time::parse_timestamp(trimmed.as_bytes()), digits),
        Type::Instant(digits) => time(time::parse_instant(trimmed, zone), digits),
        _ => None,
    };
    value.ok_or_else(|| unfit(text, ty))
}

#[cold]
pub(crate) fn unfit(text: &str, ty: &Type) -> Fault {
    let shown: String = text.chars().take(60).collect();
    format!("'{shown}{}' is not a valid {ty}", if shown.len() < text.len() { "…" } else { "" })
}

/// Keeps the low bits, as Java does.
#[inline]
pub(crate) fn wrap(number: i64, bits: u8) -> i64 {
    (number << (64 - bits)) >> (64 - bits)
}

/// Writes what `CAST(… AS STRING)` gives.
pub(crate) fn write(value: Value<'_>, ty: &Type, zone: Zone, out: &mut Vec<u8>) {
    let mut list = |[open, close]: [u8; 2], items: &mut dyn Iterator<Item = (&str, Value<'_>, &Type)>| {
        out.push(open);
        for (nth, (before, value, ty)) in items.enumerate() {
            out.extend_from_slice(if nth > 0 { before.as_bytes() } else { b"" });
            write(value, ty, zone, out);
        }
        out.push(close);
    };
    match *ty {
        _ if value.is_null() => out.extend_from_slice(b"NULL"),
        Type::Null | Type::Text => out.extend_from_slice(value.bytes()),
        Type::Bytes => out.extend_from_slice(String::from_utf8_lossy(value.bytes()).as_bytes()),
        Type::Boolean => out.extend_from_slice(if value.is_true() { b"TRUE" } else { b"FALSE" }),
        Type::Integer(_) => out.extend_from_slice(itoa::Buffer::new().format(value.int()).as_bytes()),
        Type::Float => write_float(value.float() as f32, out),
        Type::Double => write_float(value.float(), out),
        Type::Decimal(_, scale) => decimal::write(value.digits(), scale, out),
        Type::Date => time::write_date(value.int(), out),
        Type::Time(digits) => time::write_time(value.int(), Some(digits), out),
        Type::Timestamp(digits) => time::write_timestamp(value.int(), b' ', Some(digits), out),
        Type::Instant(digits) => time::write_timestamp(zone.local(value.int()), b' ', Some(digits), out),
        Type::Interval | Type::Months => {
            let (sign, size) = (if value.int() < 0 { '-' } else { '+' }, value.int().saturating_abs());
            if *ty == Type::Months {
                _ = write!(out, "{sign}{}-{:02}", size / 12, size % 12);
            } else {
                _ = write!(out, "{sign}{} ", size / time::DAY);
                time::write_time(size, Some(3), out);
            }
        }
        Type::Array(ref element) => list(*b"[]", &mut value.parts().map(|part| (", ", part, &**element))),
        Type::Map(ref key, ref of) => {
            list(*b"{}", &mut value.entries().flat_map(|(k, v)| [(", ", k, &**key), ("=", v, &**of)]));
        }
        Type::Row(ref fields) => list(*b"()", &mut value.parts().zip(fields).map(|(part, (_, ty))| (", ", part, ty))),
    }
}

/// As Java does: the shortest digits, with an exponent outside 0.001 to 10,000,000.
fn write_float<F: Into<f64> + Copy + std::fmt::Display + std::fmt::UpperExp>(number: F, out: &mut Vec<u8>) {
    let (start, size) = (out.len(), number.into().abs());
    _ = match size {
        f64::INFINITY => return out.extend_from_slice(if number.into() < 0.0 { b"-Infinity" } else { b"Infinity" }),
        _ if size.is_nan() => return out.extend_from_slice(b"NaN"),
        0.0 | 0.001..10_000_000.0 => write!(out, "{number}"),
        _ => write!(out, "{number:E}"),
    };
    if !out[start..].contains(&b'.') {
        let end = out[start..].iter().position(|&byte| byte == b'E').map_or(out.len(), |exponent| start + exponent);
        out.splice(end..end, *b".0");
    }
}
