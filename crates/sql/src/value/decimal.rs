//! Exact numbers: digits in an `i128`, with the scale in the type. A result that does not fit is `None`.

use std::io::Write;

use arrow::datatypes::i256;

/// What becomes of the digits that are cut off.
#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    /// Halves go away from zero.
    Nearest,
    TowardsZero,
    Down,
    Up,
}

fn power(exponent: u32) -> Option<i256> {
    10_i128.checked_pow(exponent).map(i256::from_i128).or_else(|| i256::from_i128(10).checked_pow(exponent))
}

fn quotient(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i256> {
    let (whole, rest) = (dividend.checked_div(divisor)?, dividend.checked_rem(divisor)?.wrapping_abs());
    let negative = dividend.is_negative() != divisor.is_negative();
    let away = match rounding {
        Rounding::Nearest => rest >= divisor.wrapping_abs() - rest,
        Rounding::TowardsZero => false,
        Rounding::Down => negative && rest != i256::ZERO,
        Rounding::Up => !negative && rest != i256::ZERO,
    };
    whole.checked_add(i256::from_i128(i128::from(away) * if negative { -1 } else { 1 }))
}

/// Adds so many places, or takes them off.
#[inline]
pub(crate) fn shift(digits: i256, places: i32, rounding: Rounding) -> Option<i256> {
    match places {
        0 => Some(digits),
        1.. => digits.checked_mul(power(places.unsigned_abs())?),
        _ => power(places.unsigned_abs()).map_or(Some(i256::ZERO), |divisor| quotient(digits, divisor, rounding)),
    }
}

/// The digits for another precision and scale.
#[inline]
pub(crate) fn fit(digits: impl Into<i256>, from: i32, (precision, scale): (u8, u8)) -> Option<i128> {
    let digits = shift(digits.into(), i32::from(scale) - from, Rounding::Nearest)?.to_i128()?;
    (digits.unsigned_abs() < 10_u128.pow(precision.into())).then_some(digits)
}

/// Rounds to so many places, which may be negative. The scale stays.
pub(crate) fn round(digits: i128, scale: u8, places: i64, rounding: Rounding) -> Option<i256> {
    let cut = i64::from(scale).saturating_sub(places).clamp(0, 60) as i32;
    shift(shift(digits.into(), -cut, rounding)?, cut, rounding)
}

pub(crate) fn divide((a, a_scale): (i128, u8), (b, b_scale): (i128, u8), to: (u8, u8)) -> Option<i128> {
    let places = i32::from(to.1) + i32::from(b_scale) - i32::from(a_scale);
    let dividend = shift(a.into(), places.max(0), Rounding::Nearest)?;
    let divisor = shift(b.into(), (-places).max(0), Rounding::Nearest)?;
    fit(quotient(dividend, divisor, Rounding::Nearest)?, to.1.into(), to)
}

/// The digits and scale of text such as `-1.25e3`, if it is a number. Digits past the seventieth are dropped.
pub(crate) fn parse(text: &str) -> Option<(i256, i32)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut scale = i32::try_from(fraction.len()).ok()? - i32::from(exponent.parse::<i16>().ok()?);
    let (mut digits, mut count) = (i256::ZERO, 0);
    for byte in whole.bytes().chain(fraction.bytes()) {
        let digit = i128::from(char::from(byte).to_digit(10)?);
        count += usize::from(count > 0 || digit > 0);
        match count {
            ..=70 => digits = digits.wrapping_mul(i256::from_i128(10)).wrapping_add(digit.into()),
            _ => scale -= 1,
        }
    }
    (whole.len() + fraction.len() > 0).then(|| (if mantissa.starts_with('-') { -digits } else { digits }, scale))
}

/// The digits and scale of the shortest text that reads back as this number.
pub(crate) fn of_float(value: f64) -> Option<(i256, i32)> {
    let mut text = std::io::Cursor::new([0; 32]);
    write!(text, "{value:e}").ok()?;
    parse(str::from_utf8(&text.get_ref()[..text.position() as usize]).ok()?)
}

pub(crate) fn to_float(digits: i256, scale: i32) -> f64 {
    match digits.to_i128() {
        // Both are exact as doubles, so the quotient is correctly rounded.
        Some(digits) if digits.unsigned_abs() < 1 << 53 && (0..=22).contains(&scale) => {
            digits as f64 / 10_f64.powi(scale)
        }
        _ => format!("{digits}e{}", -scale).parse().unwrap_or(f64::NAN),
    }
}

pub(crate) fn write(digits: i128, scale: u8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(digits.unsigned_abs()).as_bytes();
    let (whole, fraction) = text.split_at(text.len().saturating_sub(scale.into()));
    if digits < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + usize::from(scale) - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

#[cfg(any(feature = "avro", feature = "parquet"))]
pub(crate) fn spelled(digits: i128, scale: u8) -> String {
    let mut text = Vec::new();
    write(digits, scale, &mut text);
    String::from_utf8(text).unwrap_or_default()
}
