//! Arithmetic, comparisons, logic and `CASE`, with Flink's types.

use std::cmp::Ordering;

use arrow::datatypes::i256;
use datafusion_expr::{Case, Expr, Operator, binary_expr};

use super::{Call, Typed, cast};
use crate::Result;
use crate::error::fail;
use crate::types::{BIGINT, Type};
use crate::value::decimal::{self, Rounding};
use crate::value::time::{self, DAY, Zone};
use crate::value::{Value, text};

const BY_ZERO: &str = "division by zero";

/// One of `+`, `-`, `*`, `/` and `%`.
pub(crate) fn arithmetic(op: Operator, left: Typed, right: Typed, zone: Zone) -> Result<Typed> {
    let call = Call::new(&op.to_string(), vec![left, right], zone);
    match (call.ty(0), call.ty(1)) {
        (Type::Null, ty) | (ty, Type::Null) => Ok(Typed::null(ty)),
        (Type::Integer(a), Type::Integer(b)) => integers(op, call, if op == Operator::Modulo { b } else { a.max(b) }),
        (a, b) if a.is_number() && b.is_number() => match a.digits().zip(b.digits()) {
            Some((a, b)) => decimals(op, call, a, b),
            None => floats(op, call),
        },
        _ => times(op, call),
    }
}

/// DataFusion's own operator, unless both sides are constants, which a kernel then folds.
fn natively(op: Operator, call: &Call, ty: &Type) -> Option<Typed> {
    let [left, right] = [0, 1].map(|nth| &call.args[nth]);
    let varies = left.constant().is_none() || right.constant().is_none();
    varies.then(|| Typed { expr: binary_expr(left.expr.clone(), op, right.expr.clone()), ty: ty.clone() })
}

fn integers(op: Operator, call: Call, bits: u8) -> Result<Typed> {
    let cannot_fail = matches!(op, Operator::Plus | Operator::Minus | Operator::Multiply);
    if let Some(native) = natively(op, &call, &BIGINT).filter(|_| bits == 64 && cannot_fail) {
        return Ok(native);
    }
    call.gives(Type::Integer(bits), move |args, _| {
        let (a, b) = (args[0].int(), args[1].int());
        let result = match op {
            Operator::Plus => a.wrapping_add(b),
            Operator::Minus => a.wrapping_sub(b),
            Operator::Multiply => a.wrapping_mul(b),
            _ if b == 0 => return Err(BY_ZERO.into()),
            Operator::Divide => a.wrapping_div(b),
            _ => a.wrapping_rem(b),
        };
        Ok(Value::Int(text::wrap(result, bits)))
    })
}

fn floats(op: Operator, call: Call) -> Result<Typed> {
    let (call, ty) = call.alike()?;
    let is_single = ty == Type::Float;
    call.gives(ty, move |args, _| {
        let (a, b) = (args[0].float(), args[1].float());
        let result = match op {
            Operator::Plus => a + b,
            Operator::Minus => a - b,
            Operator::Multiply => a * b,
            Operator::Divide => a / b,
            _ => a % b,
        };
        Ok(Value::Float(if is_single { (result as f32).into() } else { result }))
    })
}

fn decimals(op: Operator, call: Call, (p1, s1): (u8, u8), (p2, s2): (u8, u8)) -> Result<Typed> {
    let (whole, scale) = match op {
        Operator::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
        Operator::Divide => (p1 - s1 + s2, 6.max(s1 + p2 + 1)),
        Operator::Modulo => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        _ => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
    };
    let ty = Type::decimal_within_limit(whole + scale, scale);
    let to = ty.digits().unwrap_or_default();
    call.gives(ty, move |args, _| {
        let (a, b) = (args[0].digits(), args[1].digits());
        let aligned = |combine: fn(i256, i256) -> Option<i256>| {
            let align =
                |digits: i128, from: u8| decimal::shift(digits.into(), i32::from(scale - from), Rounding::Nearest);
            decimal::fit(combine(align(a, s1)?, align(b, s2)?)?, scale.into(), to)
        };
        let result = match op {
            Operator::Plus => aligned(i256::checked_add),
            Operator::Minus => aligned(i256::checked_sub),
            Operator::Multiply => decimal::fit(i256::from(a).wrapping_mul(b.into()), scale.into(), to),
            _ if b == 0 => return Err(BY_ZERO.into()),
            Operator::Divide => decimal::divide((a, s1), (b, s2), to),
            _ => aligned(i256::checked_rem),
        };
        Ok(result.map_or(Value::Null, Value::Decimal))
    })
}

fn times(op: Operator, mut call: Call) -> Result<Typed> {
    use Operator::{Divide, Minus, Multiply, Plus};
    use Type::{Date, Instant, Interval, Months, Time, Timestamp};
    let is_span = |ty: Type| matches!(ty, Interval | Months);
    if op == Plus && !is_span(call.ty(1)) || op == Multiply && is_span(call.ty(1)) {
        call.args.swap(0, 1);
    }
    let sign = if op == Minus { -1 } else { 1 };
    let span = move |args: &[Value<'_>]| args[1].int().wrapping_mul(sign);
    match (call.ty(0), op, call.ty(1)) {
        (ty @ (Timestamp(_) | Instant(_) | Interval), Plus | Minus, Interval) | (ty @ Months, Plus | Minus, Months) => {
            match natively(op, &call, &ty) {
                Some(native) => Ok(native),
                None => call.gives(ty, move |args, _| Ok(Value::Int(args[0].int().wrapping_add(span(args))))),
            }
        }
        (ty @ Time(_), Plus | Minus, Interval) => {
            call.gives(ty, move |args, _| Ok(Value::Int((args[0].int() + span(args) % DAY).rem_euclid(DAY))))
        }
        (Date, Plus | Minus, Interval) => {
            call.gives(Date, move |args, _| Ok(Value::Int(args[0].int().saturating_add(span(args) / DAY))))
        }
        (ty @ (Date | Timestamp(_) | Instant(_)), Plus | Minus, Months) => {
            let unit = if ty == Date { DAY } else { 1 };
            call.name += " MONTHS";
            call.gives(ty, move |args, _| {
                let moved = time::add_months(args[0].int().saturating_mul(unit), span(args));
                Ok(Value::Int(moved.ok_or("the time is out of range")? / unit))
            })
        }
        (ty @ (Interval | Months), Multiply | Divide, factor) if factor.is_number() => {
            call.takes(&[ty.clone(), Type::Double], &[])?.gives(ty, move |args, _| {
                let (span, factor) = (args[0].int() as f64, args[1].float());
                Ok(Value::Int(if op == Multiply { span * factor } else { span / factor } as i64))
            })
        }
        _ => Err(call.misfit()),
    }
}

pub(crate) fn negate(value: Typed, zone: Zone) -> Result<Typed> {
    let call = Call::new("NEGATE", vec![value], zone);
    let bits = match call.ty(0) {
        Type::Integer(bits) => bits,
        ty if ty.is_number() || matches!(ty, Type::Null | Type::Interval | Type::Months) => 64,
        ty => fail!("`-` cannot take ({ty})"),
    };
    let ty = call.ty(0);
    call.gives(ty, move |args, _| {
        Ok(match args[0] {
            Value::Float(number) => Value::Float(-number),
            Value::Decimal(digits) => Value::Decimal(-digits),
            number => Value::Int(text::wrap(number.int().wrapping_neg(), bits)),
        })
    })
}

/// Brings values to one type in which they compare. Text beside a time or a truth value is read as one.
pub(crate) fn comparable(values: Vec<Typed>, zone: Zone) -> Result<Vec<Typed>> {
    let reads_text = |ty: &Type| matches!(ty, Type::Date | Type::Time(_) | Type::Boolean) || ty.is_timestamp();
    let mut ty = Type::Null;
    for other in values.iter().map(|value| &value.ty) {
        ty = match (&ty, other) {
            (Type::Text, other) | (other, Type::Text) if reads_text(other) => match other {
                Type::Timestamp(_) => Type::Timestamp(6),
                Type::Instant(_) => Type::Instant(6),
                _ => other.clone(),
            },
            _ => match ty.common(other) {
                Some(common) => common,
                None => fail!("{ty} cannot be compared with {other}; cast one of them"),
            },
        };
    }
    values.into_iter().map(|value| cast::implicit(value, &ty, zone)).collect()
}

pub(crate) fn compare(op: Operator, left: Typed, right: Typed, zone: Zone) -> Result<Typed> {
    let call = Call::new(&op.to_string(), comparable(vec![left, right], zone)?, zone);
    let holds = match op {
        Operator::Lt => Ordering::is_lt,
        Operator::LtEq => Ordering::is_le,
        Operator::Gt => Ordering::is_gt,
        _ => Ordering::is_ge,
    };
    // Arrow would put NaN above every number, and order nested values by their bytes.
    let is_order = matches!(op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq);
    if is_order && (call.ty(0).is_approximate() || call.ty(0).is_nested() || call.ty(0) == Type::Bytes) {
        return call.gives(Type::Boolean, move |args, _| {
            Ok(Value::Bool(match (args[0], args[1]) {
                (Value::Float(a), Value::Float(b)) => a.partial_cmp(&b).is_some_and(holds),
                (a, b) => holds(a.compare(b)),
            }))
        });
    }
    Ok(Typed::boolean(binary_expr(call.args[0].expr.clone(), op, call.args[1].expr.clone())))
}

pub(crate) fn condition(value: Typed) -> Result<Expr> {
    match value.ty {
        Type::Boolean | Type::Null => Ok(value.expr),
        ty => fail!("expected a condition, and found {ty}"),
    }
}

/// Joins conditions with `AND` or `OR`, in a tree that is no deeper than it must be.
pub(crate) fn chain(op: Operator, mut conditions: Vec<Expr>) -> Option<Expr> {
    if conditions.len() < 2 {
        return conditions.pop();
    }
    let later = conditions.split_off(conditions.len() / 2);
    Some(binary_expr(chain(op, conditions)?, op, chain(op, later)?))
}

pub(crate) fn case(branches: Vec<(Expr, Typed)>, otherwise: Typed, zone: Zone) -> Result<Typed> {
    let mut ty = otherwise.ty.clone();
    for (_, result) in &branches {
        let Some(common) = ty.common(&result.ty) else { fail!("one result is {}, and another is {ty}", result.ty) };
        ty = common;
    }
    let widened = |result| cast::implicit(result, &ty, zone).map(|result| Box::new(result.expr));
    let branches = branches.into_iter().map(|(when, result)| Ok((Box::new(when), widened(result)?)));
    let (branches, otherwise) = (branches.collect::<Result<Vec<_>>>()?, widened(otherwise)?);
    let expr = if branches.is_empty() { *otherwise } else { Expr::Case(Case::new(None, branches, Some(otherwise))) };
    Ok(Typed { expr, ty })
}
