//! Functions that choose among their arguments.

use datafusion_expr::Operator;

use super::Family;
use crate::Result;
use crate::expr::operators::{case, comparable, compare, condition};
use crate::expr::{Call, Typed};
use crate::types::Type;
use crate::value::Value;

pub(super) const ALL: Family = &[
    ("COALESCE", coalesce),
    ("IFNULL", |call| if call.args.len() == 2 { coalesce(call) } else { Err(call.misfit()) }),
    ("IF", |call| {
        let [when, then, otherwise] = &call.args[..] else { return Err(call.misfit()) };
        case(vec![(condition(when.clone())?, then.clone())], otherwise.clone(), call.zone)
    }),
    ("NULLIF", |call| {
        let [value, unwanted] = &call.args[..] else { return Err(call.misfit()) };
        let is_unwanted = compare(Operator::Eq, value.repeated()?, unwanted.clone(), call.zone)?;
        case(vec![(is_unwanted.expr, Typed::null(Type::Null))], value.clone(), call.zone)
    }),
    ("GREATEST LEAST", |call| {
        let wins = if call.name == "LEAST" { std::cmp::Ordering::Less } else { std::cmp::Ordering::Greater };
        let (call, ty) = Call::new(&call.name, comparable(call.args, call.zone)?, call.zone).alike()?;
        call.gives(ty, move |args, _| {
            let best = args.iter().copied().reduce(|best, next| if next.compare(best) == wins { next } else { best });
            Ok(best.unwrap_or(Value::Null))
        })
    }),
    ("TYPEOF", |call| if call.args.len() == 1 { Ok(Typed::text(&call.ty(0).to_string())) } else { Err(call.misfit()) }),
];

fn coalesce(call: Call) -> Result<Typed> {
    let (last, others) = call.args.split_last().ok_or_else(|| call.misfit())?;
    let branches = others.iter().map(|value| Ok((value.repeated()?.expr.is_not_null(), value.clone())));
    case(branches.collect::<Result<_>>()?, last.clone(), call.zone)
}
