//! Conversions between types.

use super::{Call, Typed};
use crate::Result;
use crate::error::fail;
use crate::types::Type;
use crate::value::time::{self, DAY, Zone};
use crate::value::{Fault, Value, decimal, text};

/// Whether a value converts without being asked to.
pub(crate) fn widens(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Text, Type::Date | Type::Time(_) | Type::Timestamp(_) | Type::Instant(_)) => true,
        (Type::Row(from), Type::Row(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(from, to)| widens(&from.1, &to.1))
        }
        (Type::Array(from), Type::Array(to)) => widens(from, to),
        (Type::Map(key, value), Type::Map(to_key, to_value)) => widens(key, to_key) && widens(value, to_value),
        (from, Type::Decimal(..) | Type::Float) => from.is_number() || *from == Type::Null,
        (Type::Time(_), Type::Time(_)) => true,
        _ => from.is_timestamp() && to.is_timestamp() || from.common(to).as_ref() == Some(to),
    }
}

/// Whether every value stays as it is stored.
fn is_free(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Integer(from), Type::Integer(to))
        | (Type::Time(from), Type::Time(to))
        | (Type::Timestamp(from), Type::Timestamp(to))
        | (Type::Instant(from), Type::Instant(to)) => from <= to,
        (Type::Decimal(from, scale), Type::Decimal(to, same)) => from <= to && scale == same,
        _ => from == to || (from, to) == (&Type::Float, &Type::Double),
    }
}

pub(crate) fn is_possible(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        (Null, _) | (_, Text) => true,
        (Array(from), Array(to)) => is_possible(from, to),
        (Map(key, value), Map(to_key, to_value)) => is_possible(key, to_key) && is_possible(value, to_value),
        (Row(from), Row(to)) => from.len() == to.len() && from.iter().zip(to).all(|(a, b)| is_possible(&a.1, &b.1)),
        (Text, _) => !to.is_nested(),
        (Boolean, number) | (number, Boolean) if number.is_number() => true,
        (Timestamp(_) | Instant(_), Timestamp(_) | Instant(_) | Date | Time(_)) => true,
        (Date | Time(_), Timestamp(_) | Instant(_)) | (Time(_), Time(_)) => true,
        _ => from == to || from.is_number() && to.is_number(),
    }
}

pub(crate) fn implicit(value: Typed, to: &Type, zone: Zone) -> Result<Typed> {
    if is_free(&value.ty, to) { Ok(Typed { ty: to.clone(), ..value }) } else { explicit(value, to, zone, false) }
}

/// `CAST`, or if `lenient` then `TRY_CAST`. The result is never a time attribute.
pub(crate) fn explicit(value: Typed, to: &Type, zone: Zone, lenient: bool) -> Result<Typed> {
    let (from, to) = (value.ty.clone(), to.clone());
    if !is_possible(&from, &to) {
        let hint = if from.is_number() && to.is_timestamp() { "; use TO_TIMESTAMP_LTZ" } else { "" };
        fail!("{from} cannot be cast to {to}{hint}");
    } else if from == Type::Null {
        return Ok(Typed::null(to));
    } else if is_free(&from, &to) && !to.is_timestamp() {
        return Ok(Typed { ty: to, ..value });
    }
    let name = format!("{} AS {to}", if lenient { "TRY_CAST" } else { "CAST" });
    Call::new(&name, vec![value], zone).gives(to.clone(), move |args, buffer| {
        convert(args[0], &from, &to, zone, buffer).or_else(|fault| if lenient { Ok(Value::Null) } else { Err(fault) })
    })
}

pub(crate) fn convert<'a>(
    value: Value<'a>,
    from: &Type,
    to: &Type,
    zone: Zone,
    buffer: &'a mut Vec<u8>,
) -> Result<Value<'a>, Fault> {
    use Type::*;
    let mut parts = |types: &mut dyn Iterator<Item = (&Type, &Type)>| {
        let mut inner = Vec::new();
        value.parts().zip(types).try_for_each(|(part, (from, to))| {
            inner.clear();
            convert(part, from, to, zone, &mut inner).map(|part| part.write(buffer))
        })
    };
    match (from, to) {
        _ if value.is_null() || is_free(from, to) => return Ok(value),
        (Array(from), Array(to)) => parts(&mut std::iter::repeat((&**from, &**to)))?,
        (Map(a, x), Map(b, y)) => parts(&mut [(&**a, &**b), (&**x, &**y)].into_iter().cycle())?,
        (Row(from), Row(to)) => parts(&mut from.iter().zip(to).map(|(from, to)| (&from.1, &to.1)))?,
        (Time(1..), Text) => {
            let is_whole = value.int() % time::SECOND == 0;
            time::write_time(value.int(), is_whole.then_some(1), buffer);
            return Ok(Value::Bytes(buffer));
        }
        (_, Text) => {
            text::write(value, from, zone, buffer);
            return Ok(Value::Bytes(buffer));
        }
        (Text, &Integer(_)) => {
            let has_only_digits = |(_, fraction): &(&str, &str)| fraction.bytes().all(|byte| byte.is_ascii_digit());
            let number = value.text().trim_ascii();
            return text::parse(number.split_once('.').filter(has_only_digits).map_or(number, |it| it.0), to, zone);
        }
        (Text, Timestamp(_) | Instant(_)) if time::is_iso(value.bytes()) => return Err(text::unfit(value.text(), to)),
        (Text, _) => return text::parse(value.text(), to, zone),
        (_, Date | Time(_) | Timestamp(_) | Instant(_)) => {
            return Ok(Value::Int(convert_time(value.int(), from, to, zone)));
        }
        _ => return convert_number(value, from.digits().map_or(0, |(_, scale)| scale.into()), to),
    }
    Ok(Value::Nested(buffer))
}

fn convert_time(time: i64, from: &Type, to: &Type, zone: Zone) -> i64 {
    let local = || match from {
        Type::Date => time.saturating_mul(DAY),
        Type::Instant(_) => zone.local(time),
        _ => time,
    };
    match (from, to) {
        (Type::Instant(_), &Type::Instant(digits)) => time::truncate(time, digits),
        (_, &Type::Instant(digits)) => time::truncate(zone.instant(local()), digits),
        (_, &Type::Timestamp(digits)) => time::truncate(local(), digits),
        (_, &Type::Time(digits)) => time::truncate(local().rem_euclid(DAY), digits),
        _ => local().div_euclid(DAY),
    }
}

fn convert_number(value: Value<'_>, scale: i32, to: &Type) -> Result<Value<'static>, Fault> {
    let value = if let Value::Bool(truth) = value { Value::Int(truth.into()) } else { value };
    let float = || match value {
        Value::Float(number) => number,
        Value::Int(number) => number as f64,
        _ => decimal::to_float(value.digits().into(), scale),
    };
    Ok(match (value, to) {
        (_, Type::Boolean) => Value::Bool(float() != 0.0),
        (_, Type::Float) => Value::Float((float() as f32).into()),
        (Value::Float(number), Type::Integer(64)) => Value::Int(number as i64),
        (Value::Float(number), &Type::Integer(bits)) => Value::Int(text::wrap((number as i32).into(), bits)),
        (_, &Type::Integer(bits)) => Value::Int(text::wrap((value.digits() / 10_i128.pow(scale as u32)) as i64, bits)),
        (_, &Type::Decimal(precision, places)) => {
            let (digits, scale) = match value {
                Value::Float(number) => {
                    decimal::of_float(number).ok_or_else(|| format!("{number} is not a valid {to}"))?
                }
                _ => (value.digits().into(), scale),
            };
            decimal::fit(digits, scale, (precision, places)).map_or(Value::Null, Value::Decimal)
        }
        _ => Value::Float(float()),
    })
}
