//! Calls: of functions, casts and aggregates.

use datafusion_expr::Operator;
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident,
    NullTreatment,
};

use super::Binder;
use super::expr::Scope;
use crate::error::{At, fail};
use crate::expr::operators::compare;
use crate::expr::{Call, Typed, cast};
use crate::plan::{AggregateCall, Function};
use crate::syntax::{parse_type, plain_name};
use crate::types::{BIGINT, INT, MAX_DIGITS, Type};
use crate::value::Value;
use crate::{Error, Result, functions};

const AGGREGATES: &str = "COUNT SUM AVG MIN MAX VAR_POP VAR_SAMP VARIANCE STDDEV_POP STDDEV_SAMP STDDEV FIRST_VALUE \
                          LAST_VALUE LISTAGG ARRAY_AGG COLLECT";

/// A call's parts, with its name in upper case.
pub(super) struct Parts<'a> {
    pub(super) name: String,
    pub(super) written: &'a Ident,
    /// Each with its name, if it is given by name. `COUNT(*)` has none.
    pub(super) args: Vec<(Option<&'a Ident>, &'a ast::Expr)>,
    distinct: bool,
    nulls: Option<NullTreatment>,
}

impl<'a> Parts<'a> {
    pub(super) fn of(call: &'a ast::Function) -> Result<Self> {
        let (FunctionArguments::List(list), FunctionArguments::None, []) =
            (&call.args, &call.parameters, &call.within_group[..])
        else {
            return Err(Error::unsupported(format_args!("this form of `{}`", call.name)));
        };
        let mut parts = Self::new(plain_name(&call.name)?, &list.args)?;
        (parts.distinct, parts.nulls) =
            (list.duplicate_treatment == Some(DuplicateTreatment::Distinct), call.null_treatment);
        for clause in &list.clauses {
            let FunctionArgumentClause::IgnoreOrRespectNulls(nulls) = clause else {
                return Err(Error::unsupported(format_args!("`{clause}` in a call")));
            };
            parts.nulls = Some(*nulls);
        }
        Ok(parts)
    }

    pub(super) fn new(written: &'a Ident, list: &'a [FunctionArg]) -> Result<Self> {
        let (name, mut args) = (written.value.to_uppercase(), Vec::new());
        for arg in list {
            match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name == "COUNT" && list.len() == 1 => {}
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => args.push((None, value)),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => args.push((Some(name), value)),
                _ => return Err(Error::new(format_args!("`{name}` cannot take `{arg}`")).at(written.span)),
            }
        }
        Ok(Self { name, written, args, distinct: false, nulls: None })
    }

    /// The arguments, which must be given by position.
    pub(super) fn values(&self) -> Result<Vec<&'a ast::Expr>> {
        match self.args.iter().find_map(|(name, _)| *name) {
            Some(name) => Err(Error::new(format_args!("`{}` takes no named arguments", self.name)).at(name.span)),
            None => Ok(self.args.iter().map(|&(_, value)| value).collect()),
        }
    }
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Function, scope: &mut Scope<'_>) -> Result<Typed> {
        let parts = Parts::of(call)?;
        let name = &*parts.name;
        if let Some(window) = &call.over {
            return self.over(&parts, call.filter.as_deref(), window, scope);
        } else if AGGREGATES.split(' ').any(|known| known == name) {
            return self.aggregate(&parts, call.filter.as_deref(), scope);
        } else if parts.distinct || parts.nulls.is_some() || call.filter.is_some() {
            fail!("`{name}` is no aggregate, so it takes no DISTINCT, FILTER or NULLS");
        } else if let Some(bound) = self.window_bound(&parts, scope) {
            return bound;
        } else if matches!(name, "JSON_ARRAYAGG" | "JSON_OBJECTAGG") {
            return self.json_aggregate(&parts, scope);
        }
        let call = Call::new(name, self.exprs(parts.values()?, scope)?, self.zone);
        if let Some(function) = self.catalog.functions.get(name) {
            return function(call);
        }
        match (name, &call.args[..], functions::find(name)) {
            (.., Some(function)) => function(call),
            ("CAST" | "TRY_CAST", ..) => self.cast(call),
            ("GROUPING" | "GROUPING_ID", ..) => self.grouping(&call.args, scope),
            ("IS DISTINCT FROM", [a, b, negated], _) => {
                let negated = negated.constant().is_some_and(Value::is_true);
                compare(
                    if negated { Operator::IsNotDistinctFrom } else { Operator::IsDistinctFrom },
                    a.clone(),
                    b.clone(),
                    self.zone,
                )
            }
            ("BETWEEN SYMMETRIC", [value, a, b, negated], _) => {
                let at_most = |a: &Typed, b: &Typed| compare(Operator::LtEq, a.repeated()?, b.repeated()?, self.zone);
                let between = |low, high| Ok::<_, Error>(at_most(low, value)?.expr.and(at_most(value, high)?.expr));
                let either = between(a, b)?.or(between(b, a)?);
                Ok(Typed::boolean(if negated.constant().is_some_and(Value::is_true) { !either } else { either }))
            }
            ("ROW_NUMBER" | "RANK" | "DENSE_RANK" | "LAG" | "LEAD", ..) => fail!("`{name}` needs OVER"),
            ("TUMBLE" | "HOP" | "CUMULATE" | "SESSION", ..) => fail!("`{name}` belongs in FROM or GROUP BY"),
            _ => {
                let own = self.catalog.functions.keys().map(String::as_str);
                Err(Error::unknown(
                    "function",
                    &parts.written.value,
                    own.chain(functions::names().map(|it| -> &str { it })).chain(AGGREGATES.split(' ')),
                ))
            }
        }
    }

    fn cast(&self, mut call: Call) -> Result<Typed> {
        let ty = parse_type(call.constant(1)?.text())?;
        let value = cast::explicit(call.args[0].clone(), &ty, self.zone, call.name == "TRY_CAST")?;
        if call.args.len() < 4 {
            return Ok(value);
        }
        let name = if call.constant(3)?.is_true() { "RPAD" } else { "LEFT" };
        let args = [value, call.args.swap_remove(2)].into_iter().chain((name == "RPAD").then(|| Typed::text(" ")));
        self.builtin(name, args.collect())
    }

    fn aggregate(&mut self, parts: &Parts<'_>, filter: Option<&ast::Expr>, scope: &mut Scope<'_>) -> Result<Typed> {
        let Some(mut calls) = scope.aggregates.take() else {
            fail!("the aggregate `{}` cannot stand here", parts.name)
        };
        let (overs, subqueries) = (scope.overs.take(), scope.subqueries.take());
        let (places, aliases) = (scope.places.clone(), std::mem::take(&mut scope.aliases));
        let (call, written) = self.aggregate_call(parts, filter, scope)?;
        let field =
            calls.iter().find(|(known, _)| *known == call).map(|(_, field)| field.clone()).unwrap_or_else(|| {
                let field = self.catalog.names.fresh(&parts.name, call.gives.clone());
                calls.push((call, field.clone()));
                field
            });
        (scope.aggregates, scope.overs, scope.subqueries) = (Some(calls), overs, subqueries);
        (scope.places, scope.aliases) = (places, aliases);
        self.finish_aggregate(&parts.name, field.typed(), &written)
    }

    /// It is the JSON of what `ARRAY_AGG` gathers.
    fn json_aggregate(&mut self, parts: &Parts<'_>, scope: &mut Scope<'_>) -> Result<Typed> {
        let (is_object, args) = (parts.name == "JSON_OBJECTAGG", parts.values()?);
        let (Some((rule, [.., value])), true) = (args.split_first(), args.len() == 2 + usize::from(is_object)) else {
            fail!("`{}` takes {}", parts.name, if is_object { "KEY name VALUE value" } else { "one value" });
        };
        let rule = rule.to_string();
        let omits_nulls = rule.contains("ABSENT") || !is_object && !rule.contains("NULL");
        let filter = omits_nulls.then(|| ast::Expr::IsNotNull(Box::new((*value).clone())));
        let mut gathered = Vec::new();
        for &arg in &args[1..] {
            let gathering = Parts { name: "ARRAY_AGG".to_owned(), args: vec![(None, arg)], ..*parts };
            gathered.push(self.aggregate(&gathering, filter.as_ref(), scope)?);
        }
        let all = if is_object { self.builtin("MAP_FROM_ARRAYS", gathered)? } else { gathered.remove(0) };
        let json = self.builtin("JSON_STRING", vec![all])?;
        self.builtin("COALESCE", vec![json, Typed::text(if is_object { "{}" } else { "[]" })])
    }

    /// Also returns the type that the query expects, which `finish_aggregate` converts the result to.
    pub(super) fn aggregate_call(
        &mut self,
        parts: &Parts<'_>,
        filter: Option<&ast::Expr>,
        scope: &mut Scope<'_>,
    ) -> Result<(AggregateCall<Typed>, Type)> {
        let mut call = Call::new(&parts.name, self.exprs(parts.values()?, scope)?, self.zone);
        let (ty, name) = (call.ty(0), &*parts.name);
        let scale = ty.digits().filter(|_| matches!(ty, Type::Decimal(..))).map(|(_, scale)| scale);
        let total = |least| scale.map_or(ty.clone(), |scale| Type::Decimal(MAX_DIGITS, scale.max(least)));
        let keeps_nulls = parts.nulls != Some(NullTreatment::IgnoreNulls);
        let (function, written) = match (name, call.args.len()) {
            (_, 1) if parts.nulls.is_some() && name != "ARRAY_AGG" => {
                return Err(Error::unsupported(format_args!("IGNORE or RESPECT NULLS in `{name}`")));
            }
            ("COUNT", _) => (Function::Count, BIGINT),
            ("SUM", 1) if ty.is_number() => (Function::Sum, total(0)),
            ("AVG", 1) if ty.is_number() => (Function::Avg, total(6)),
            ("MIN", 1) => (Function::Min, ty.clone()),
            ("MAX", 1) => (Function::Max, ty.clone()),
            ("FIRST_VALUE", 1) => (Function::FirstValue, ty.clone()),
            ("LAST_VALUE", 1) => (Function::LastValue, ty.clone()),
            ("ARRAY_AGG", 1) => (Function::ArrayAgg { keeps_nulls }, Type::Array(ty.clone().into())),
            ("COLLECT", 1) => (Function::Collect, Type::Map(ty.clone().into(), INT.into())),
            ("VAR_POP" | "VAR_SAMP" | "VARIANCE" | "STDDEV_POP" | "STDDEV_SAMP" | "STDDEV", 1) => {
                call = call.takes(&[Type::Double], &[])?;
                (Function::Variance { sample: !name.ends_with("POP") }, total(6))
            }
            ("LISTAGG", _) => {
                call = call.takes(&[Type::Text], &[Type::Text])?.or_default(1, Typed::text(","));
                let separator = call.constant(1)?.text().to_owned();
                call.args.truncate(1);
                (Function::ListAgg(separator), Type::Text)
            }
            ("LAG", _) => {
                call = call
                    .takes(std::slice::from_ref(&ty), &[BIGINT, ty.clone()])?
                    .or_default(1, Typed::literal(Value::Int(1), BIGINT));
                let Ok(rows) = u32::try_from(call.constant(1)?.int()) else { fail!("`LAG` can only look back") };
                call.args.remove(1);
                (Function::Lag(rows as usize), ty.clone())
            }
            _ if AGGREGATES.split(' ').any(|known| known == name) => return Err(call.misfit()),
            _ => {
                return Err(Error::unknown(
                    "aggregate",
                    &parts.written.value,
                    AGGREGATES.split(' ').chain(["LAG", "ROW_NUMBER"]),
                ));
            }
        };
        if function == Function::Count && call.args.len() > 1 {
            let row = Type::Row(call.args.iter().map(|arg| (String::new(), arg.ty.clone())).collect());
            let known = Call::new("ROW", call.args, self.zone).gives(row, |args, out| {
                args.iter().for_each(|arg| arg.write(out));
                Ok(Value::Nested(out))
            });
            call = Call::new(name, vec![known?], self.zone);
        }
        let filter = filter
            .map(|filter| self.condition(filter, scope).map(Typed::boolean).at(parts.written.span))
            .transpose()?;
        let gives = if matches!(function, Function::Variance { .. }) { Type::Double } else { written.clone() };
        Ok((
            AggregateCall { function, distinct: parts.distinct, takes: call.ty(0), args: call.args, filter, gives },
            written,
        ))
    }

    pub(super) fn finish_aggregate(&self, name: &str, result: Typed, written: &Type) -> Result<Typed> {
        let result = if name.starts_with("STDDEV") { self.builtin("SQRT", vec![result])? } else { result };
        cast::implicit(result, written, self.zone)
    }
}
