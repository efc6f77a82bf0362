//! Functions of numbers.

use std::f64::consts;

use datafusion_expr::Operator;

use super::Family;
use crate::Result;
use crate::expr::operators::arithmetic;
use crate::expr::{Call, Typed};
use crate::types::Type::{self, Double, Text};
use crate::types::{BIGINT, INT, MAX_DIGITS};
use crate::value::decimal::{self, Rounding};
use crate::value::{Value, text};

pub(super) const ALL: Family = &[
    ("SQRT", |call| unary(call, f64::sqrt)),
    ("EXP", |call| unary(call, f64::exp)),
    ("LN", |call| unary(call, f64::ln)),
    ("LOG10", |call| unary(call, f64::log10)),
    ("LOG2", |call| unary(call, |x| x.ln() / consts::LN_2)),
    (
        "LOG",
        |call| if call.args.len() == 1 { unary(call, f64::ln) } else { binary(call, |base, x| x.ln() / base.ln()) },
    ),
    ("POWER POW", |call| binary(call, f64::powf)),
    ("SIN", |call| unary(call, f64::sin)),
    ("COS", |call| unary(call, f64::cos)),
    ("TAN", |call| unary(call, f64::tan)),
    ("COT", |call| unary(call, |x| 1.0 / x.tan())),
    ("ASIN", |call| unary(call, f64::asin)),
    ("ACOS", |call| unary(call, f64::acos)),
    ("ATAN", |call| unary(call, f64::atan)),
    ("ATAN2", |call| binary(call, f64::atan2)),
    ("SINH", |call| unary(call, f64::sinh)),
    ("COSH", |call| unary(call, f64::cosh)),
    ("TANH", |call| unary(call, f64::tanh)),
    ("DEGREES", |call| unary(call, f64::to_degrees)),
    ("RADIANS", |call| unary(call, f64::to_radians)),
    ("PI", |call| call.takes(&[], &[])?.gives(Double, |_, _| Ok(Value::Float(consts::PI)))),
    ("E", |call| call.takes(&[], &[])?.gives(Double, |_, _| Ok(Value::Float(consts::E)))),
    ("RAND", |call| call.takes(&[], &[])?.volatile().gives(Double, |_, _| Ok(Value::Float(fastrand::f64())))),
    ("RAND_INTEGER", |call| {
        call.takes(&[INT], &[])?.volatile().gives(INT, |args, _| match args[0].int() {
            ..=0 => Err("the bound must be positive".into()),
            bound => Ok(Value::Int(fastrand::i64(0..bound))),
        })
    }),
    ("MOD", |call| match &call.args[..] {
        [a, b] => arithmetic(Operator::Modulo, a.clone(), b.clone(), call.zone),
        _ => Err(call.misfit()),
    }),
    ("ABS", |call| {
        let (call, ty) = of_a_number(call, &[])?;
        let bits = if let Type::Integer(bits) = ty { bits } else { 64 };
        call.gives(ty, move |args, _| {
            Ok(match args[0] {
                Value::Float(number) => Value::Float(number.abs()),
                Value::Decimal(digits) => Value::Decimal(digits.abs()),
                number => Value::Int(text::wrap(number.int().wrapping_abs(), bits)),
            })
        })
    }),
    ("SIGN", |call| {
        let (call, ty) = of_a_number(call, &[])?;
        let to = ty.digits().unwrap_or_default();
        call.gives(ty, move |args, _| {
            Ok(match args[0] {
                Value::Float(number) => Value::Float(if number == 0.0 { number } else { number.signum() }),
                Value::Decimal(digits) => decimal::fit(digits.signum(), 0, to).map_or(Value::Null, Value::Decimal),
                number => Value::Int(number.int().signum()),
            })
        })
    }),
    ("ROUND", |call| round(call, Rounding::Nearest)),
    ("TRUNCATE", |call| round(call, Rounding::TowardsZero)),
    ("FLOOR", |call| if call.args.len() == 2 { super::time::round(call, false) } else { round(call, Rounding::Down) }),
    (
        "CEIL CEILING",
        |call| if call.args.len() == 2 { super::time::round(call, true) } else { round(call, Rounding::Up) },
    ),
    ("BIN", |call| {
        call.takes(&[BIGINT], &[])?
            .gives(Text, |args, out| Ok(super::text::formatted(format_args!("{:b}", args[0].int()), out)))
    }),
];

fn unary(call: Call, function: fn(f64) -> f64) -> Result<Typed> {
    call.takes(&[Double], &[])?.gives(Double, move |args, _| Ok(Value::Float(function(args[0].float()))))
}

fn binary(call: Call, function: fn(f64, f64) -> f64) -> Result<Typed> {
    let call = call.takes(&[Double, Double], &[])?;
    call.gives(Double, move |args, _| Ok(Value::Float(function(args[0].float(), args[1].float()))))
}

/// For a function that keeps its first argument's type.
fn of_a_number(call: Call, optional: &[Type]) -> Result<(Call, Type)> {
    let ty = Some(call.ty(0)).filter(Type::is_number).unwrap_or(Double);
    Ok((call.takes(std::slice::from_ref(&ty), optional)?, ty))
}

fn round(call: Call, rounding: Rounding) -> Result<Typed> {
    let (call, from) = of_a_number(call, &[BIGINT])?;
    let call = call.or_default(1, Typed::literal(Value::Int(0), BIGINT));
    let ty = match (&from, call.args[1].constant().map(Value::int)) {
        (&Type::Decimal(precision, scale), Some(places)) if places < scale.into() => {
            let places = places.max(0) as u8;
            Type::Decimal((precision - scale + places + 1).min(MAX_DIGITS), places)
        }
        _ => from.clone(),
    };
    let scale = from.digits().map_or(0, |(_, scale)| scale);
    call.gives(ty.clone(), move |args, _| {
        let exact = || decimal::round(args[0].digits(), scale, args[1].int(), rounding);
        Ok(match ty {
            Type::Integer(bits) => Value::Int(text::wrap(exact().unwrap_or_default().as_i128() as i64, bits)),
            Type::Decimal(precision, places) => exact()
                .and_then(|digits| decimal::fit(digits, scale.into(), (precision, places)))
                .map_or(Value::Null, Value::Decimal),
            Type::Float => Value::Float((round_float(args[0].float(), args[1].int(), rounding) as f32).into()),
            _ => Value::Float(round_float(args[0].float(), args[1].int(), rounding)),
        })
    })
}

/// Rounds the digits that the number is printed with, so 2.675 becomes 2.68.
fn round_float(number: f64, places: i64, rounding: Rounding) -> f64 {
    let places = places.clamp(-400, 400) as i32;
    match (rounding, decimal::of_float(number)) {
        (Rounding::Down, _) => number.floor(),
        (Rounding::Up, _) => number.ceil(),
        (_, Some((digits, scale))) if places < scale => {
            decimal::shift(digits, places - scale, rounding).map_or(number, |digits| decimal::to_float(digits, places))
        }
        _ => number,
    }
}
