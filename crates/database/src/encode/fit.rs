//! Whether a column holds a value exactly. The servers would round or cut many that it does not.

use std::fmt::Display;
use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};

use super::decimal::Decimal;
use super::walk::{Fault, Value, widen};
use crate::row::{Cell, civil, excerpt};
use crate::table::{Charset, Kind, TextLimits};

/// Passes `put` the cell that stands for `value`. `scratch` is for text that has to be built.
#[inline]
pub(super) fn fit(
    kind: &Kind,
    value: Value<'_>,
    scratch: &mut Vec<u8>,
    put: impl FnOnce(Cell<'_>),
) -> Result<(), Fault> {
    let mut digits = Digits::default();
    let cell = match (kind, value) {
        (_, Value::Null) => Ok(Cell::Null),
        (_, Value::List) => return Err(Fault::Nested),
        (Kind::Bool, _) => integer(value, &(0..=1)).map_err(|_| "is not true or false".to_owned()),
        (Kind::Integer(range), _) => integer(value, range),
        (&Kind::Float { single, finite, unsigned }, _) => float(value, single, finite, unsigned),
        (&Kind::Decimal { precision, scale, unsigned }, _) => digits
            .of(value)
            .and_then(|text| Decimal::parse(text).ok_or_else(|| NOT_A_NUMBER.to_owned()))
            .and_then(|decimal| decimal.write_within(precision, scale, unsigned, scratch))
            .map(|()| Cell::Text(scratch)),
        (Kind::Text(limits), _) => digits.of(value).and_then(|text| within(text, limits)),
        (Kind::Enum(labels), _) => digits.of(value).and_then(|text| label(text, labels)),
        (Kind::Bytes(lengths), Value::Bytes(bytes)) => sized(bytes, lengths),
        (Kind::Bytes(lengths), Value::Text(text)) => sized(text.as_bytes(), lengths),
        (Kind::Uuid, Value::Text(text)) if is_uuid(text) => Ok(Cell::Text(text.as_bytes())),
        (Kind::Instant { range, step }, _) => instant(value, range, *step),
        (Kind::TimeOfDay { step }, Value::Text(text)) => time_of_day(text, *step, scratch),
        _ => Err("is not of that type".to_owned()),
    };
    cell.map(put).map_err(|why| Fault::Unfit(format!("{} {why}", show(value))))
}

const NOT_A_NUMBER: &str = "is not a number";
const ROUNDED: &str = "would be rounded";

type Fitted<'a> = Result<Cell<'a>, String>;

fn show(value: Value<'_>) -> String {
    match value {
        Value::Text(text) => excerpt(text),
        Value::Bytes(bytes) => format!("a value of {} bytes", bytes.len()),
        _ => Digits::default().of(value).unwrap_or("the value").to_owned(),
    }
}

/// Room to write a number as text.
#[derive(Default)]
struct Digits(itoa::Buffer, ryu::Buffer);

impl Digits {
    fn of<'a>(&'a mut self, value: Value<'a>) -> Result<&'a str, String> {
        match value {
            Value::Text(text) | Value::Wide(text) => Ok(text),
            Value::Bool(truth) => Ok(if truth { "true" } else { "false" }),
            Value::Int(number) => Ok(self.0.format(number)),
            Value::Unsigned(number) => Ok(self.0.format(number)),
            Value::Float(number) => Ok(self.1.format(number)),
            Value::Bytes(bytes) => str::from_utf8(bytes).map_err(|_| "is not UTF-8".to_owned()),
            Value::Null | Value::List => Err("is not text".to_owned()),
        }
    }
}

fn outside(least: impl Display, most: impl Display) -> String {
    format!("is outside {least} to {most}")
}

#[inline]
fn whole(value: Value<'_>) -> Option<i128> {
    match value {
        Value::Int(number) => Some(number.into()),
        Value::Unsigned(number) => Some(number.into()),
        Value::Bool(truth) => Some(truth.into()),
        // Beyond 2^53 a float may be a number that was rounded on its way here.
        Value::Float(number) if number.fract() == 0.0 && number.abs() <= (1_u64 << 53) as f64 => Some(number as i128),
        Value::Text(text) | Value::Wide(text) => text.parse().ok(),
        _ => None,
    }
}

#[inline]
fn integer(value: Value<'_>, range: &RangeInclusive<i128>) -> Fitted<'static> {
    match whole(value) {
        Some(number) if range.contains(&number) => {
            Ok(i64::try_from(number).map_or(Cell::Unsigned(number as u64), Cell::Signed))
        }
        Some(_) => Err(outside(range.start(), range.end())),
        None => Err("is not an exact whole number".to_owned()),
    }
}

fn float(value: Value<'_>, single: bool, finite: bool, unsigned: bool) -> Fitted<'static> {
    let mut number = match (value, whole(value)) {
        (Value::Float(number), _) => number,
        (_, Some(whole)) if whole as f64 as i128 == whole && whole != i128::MAX => whole as f64,
        (_, Some(_)) => return Err(ROUNDED.to_owned()),
        (Value::Text(text) | Value::Wide(text), None) => {
            let (number, written) = text.parse().ok().zip(Decimal::parse(text)).ok_or(NOT_A_NUMBER)?;
            if Decimal::parse(ryu::Buffer::new().format::<f64>(number)) != Some(written) {
                return Err(ROUNDED.to_owned());
            }
            number
        }
        _ => return Err(NOT_A_NUMBER.to_owned()),
    };
    if finite && !number.is_finite() {
        return Err("is not finite".to_owned());
    }
    if unsigned && number < 0.0 {
        return Err("is negative".to_owned());
    }
    if single && number.is_finite() && f64::from(number as f32) != number {
        // 0.1 fits, because it reads back as 0.1.
        let narrow = ryu::Buffer::new().format(number).parse().ok().filter(|&narrow| widen(narrow) == number);
        number = narrow.ok_or(ROUNDED)?.into();
    }
    Ok(Cell::Float(number.to_bits()))
}

fn within<'a>(text: &'a str, limits: &TextLimits) -> Fitted<'a> {
    if text.len() > limits.chars && text.chars().count() > limits.chars {
        return Err(format!("is longer than {} characters", limits.chars));
    }
    if text.len() > limits.bytes {
        return Err(format!("is longer than {} bytes", limits.bytes));
    }
    if !limits.nul && text.contains('\0') {
        return Err("holds a NUL character".to_owned());
    }
    if limits.charset != Charset::Any
        && !text.is_ascii()
        && let Some(foreign) = text.chars().find(|&letter| !has(limits.charset, letter))
    {
        return Err(format!("holds {foreign:?}, which the column's character set lacks"));
    }
    Ok(Cell::Text(text.as_bytes()))
}

fn has(charset: Charset, letter: char) -> bool {
    match charset {
        Charset::Any => true,
        Charset::BasicPlane => letter <= '\u{ffff}',
        Charset::Latin1 => letter <= 'ÿ',
        Charset::Windows1252 => {
            matches!(letter, '\0'..='\x7f' | '\u{a0}'..='ÿ') || "€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ".contains(letter)
        }
        Charset::Ascii => letter.is_ascii(),
    }
}

fn label<'a>(text: &'a str, labels: &[String]) -> Fitted<'a> {
    if labels.iter().any(|label| label == text) {
        Ok(Cell::Text(text.as_bytes()))
    } else {
        Err("is not one of its labels".to_owned())
    }
}

fn sized<'a>(bytes: &'a [u8], lengths: &RangeInclusive<usize>) -> Fitted<'a> {
    if lengths.contains(&bytes.len()) {
        Ok(Cell::Bytes(bytes))
    } else {
        Err(outside(lengths.start(), lengths.end()) + " bytes")
    }
}

fn is_uuid(text: &str) -> bool {
    let lengths: &[usize] = if text.len() == 32 { &[32] } else { &[8, 4, 4, 4, 12] };
    text.split('-').map(str::len).eq(lengths.iter().copied())
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

fn instant(value: Value<'_>, range: &RangeInclusive<i64>, step: i64) -> Fitted<'static> {
    let micros = match value {
        Value::Text(text) => {
            let time = (DateTime::parse_from_rfc3339(text).map(|time| time.naive_utc()))
                .or_else(|_| text.parse::<NaiveDateTime>())
                .or_else(|_| NaiveDateTime::parse_from_str(text, "%F %T%.f"))
                .or_else(|_| text.parse::<NaiveDate>().map(NaiveDateTime::from))
                .map_err(|_| "is not a time such as 2024-03-31T04:33:16Z")?;
            fraction_fits(time.nanosecond(), 1)?;
            time.and_utc().timestamp_micros().into()
        }
        Value::Bool(_) => return Err("is not a time".to_owned()),
        _ => whole(value).ok_or("is not whole milliseconds since 1970")?.saturating_mul(1000),
    };
    match i64::try_from(micros).ok().filter(|micros| range.contains(micros)) {
        Some(micros) if micros % step == 0 => Ok(Cell::Instant(micros)),
        Some(micros) => Err(format!("is {} UTC, which {ROUNDED}", civil(micros))),
        None => Err(outside(civil(*range.start()), civil(*range.end()))),
    }
}

fn time_of_day<'a>(text: &str, step: i64, scratch: &'a mut Vec<u8>) -> Fitted<'a> {
    use std::io::Write;
    let time: NaiveTime = text.parse().map_err(|_| "is not a time such as 04:33:16")?;
    fraction_fits(time.nanosecond(), step)?;
    scratch.clear();
    write!(scratch, "{time}").map_err(|cause| cause.to_string())?;
    Ok(Cell::Text(scratch))
}

/// A leap second, which neither server keeps, comes as a fraction above one.
fn fraction_fits(nanos: u32, step: i64) -> Result<(), &'static str> {
    if nanos < 1_000_000_000 && i64::from(nanos) % (step * 1000) == 0 { Ok(()) } else { Err(ROUNDED) }
}

/// Checks JSON that `serde_json` wrote against a column's limits.
pub(super) fn json(text: &[u8], max_depth: usize, nul: bool) -> Result<(), Fault> {
    let (mut depth, mut quoted) = (0, false);
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if !nul && bytes.as_slice().starts_with(b"u0000") => {
                return Err(Fault::Unfit("the value holds a NUL character".to_owned()));
            }
            b'\\' => drop(bytes.next()),
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted && depth == max_depth => {
                return Err(Fault::Unfit(format!("the value is nested more than {max_depth} deep")));
            }
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}
