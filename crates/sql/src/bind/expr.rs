//! Expressions, other than calls.

use std::collections::HashMap;

use datafusion_expr::{Expr, LogicalPlan, Operator, lit};
use sqlparser::ast::{self, AccessExpr, BinaryOperator, Ident, NamedWindowDefinition, Subscript, UnaryOperator};

use super::group::{GroupWindow, Grouping};
use super::window::OverCall;
use super::{Binder, Column};
use crate::error::{At, Place, fail};
use crate::expr::operators::{arithmetic, case, chain, comparable, compare, condition, negate};
use crate::expr::{Call, Field, Typed};
use crate::plan::AggregateCall;
use crate::syntax::place;
use crate::types::{BIGINT, INT, MAX_DIGITS, Type};
use crate::value::{Value, decimal};
use crate::{Error, Result, functions};

/// What an expression can see, and what it asks to have computed before it.
#[derive(Default)]
pub(super) struct Scope<'a> {
    pub(super) columns: &'a [Column],
    /// Those of the query around this one.
    pub(super) outer: &'a [Column],
    /// The names of the `SELECT` list, which `ORDER BY` and `QUALIFY` see first.
    pub(super) aliases: Vec<(String, Typed)>,
    pub(super) windows: &'a [NamedWindowDefinition],
    pub(super) group_window: Option<GroupWindow>,
    pub(super) grouping: Option<&'a Grouping>,
    /// Each is absent where such a call cannot stand.
    pub(super) aggregates: Option<Vec<(AggregateCall<Typed>, Field)>>,
    pub(super) overs: Option<Vec<OverCall>>,
    /// Each with the condition that it is joined on.
    pub(super) subqueries: Option<Vec<(LogicalPlan, Option<Expr>)>>,
    /// Where each column was first named.
    pub(super) places: HashMap<String, Place>,
}

impl<'a> Scope<'a> {
    pub(super) fn of(columns: &'a [Column]) -> Self {
        Self { columns, ..Self::default() }
    }

    fn find(&mut self, table: Option<&Ident>, name: &Ident) -> Result<Option<Typed>> {
        let is_in =
            |column: &&Column| table.map_or(!column.hidden, |table| column.table.as_ref() == Some(&table.value));
        if let Some((_, value)) = self.aliases.iter().find(|(alias, _)| table.is_none() && *alias == name.value) {
            return Ok(Some(value.clone()));
        }
        for columns in [self.columns, self.outer] {
            match columns.iter().filter(is_in).filter(|column| column.name == name.value).collect::<Vec<_>>()[..] {
                [] => {}
                [column] => {
                    self.places.entry(column.field.id.clone()).or_insert(name.span.into());
                    return Ok(Some(column.field.typed()));
                }
                _ => {
                    return Err(Error::new(format_args!("several tables have a column `{}`; say whose", name.value))
                        .at(name.span));
                }
            }
        }
        Ok(None)
    }

    /// A column, perhaps with its table before it and fields after it.
    pub(super) fn resolve(&mut self, names: &[Ident]) -> Result<Typed> {
        let all = || self.columns.iter().chain(self.outer);
        let table =
            Some(&names[0]).filter(|first| names.len() > 1 && all().any(|it| it.table.as_ref() == Some(&first.value)));
        let mut known: Vec<_> = all()
            .filter(|it| table.is_none_or(|table| it.table.as_ref() == Some(&table.value)))
            .map(|it| &*it.name)
            .collect();
        let (name, fields) = (&names[usize::from(table.is_some())], &names[usize::from(table.is_some()) + 1..]);
        let kind = if fields.is_empty() || table.is_some() { "column" } else { "table or column" };
        known.extend(all().filter(|_| kind != "column").filter_map(|column| column.table.as_deref()));
        let value = self.find(table, name)?.ok_or_else(|| Error::unknown(kind, &name.value, known).at(name.span))?;
        fields.iter().try_fold(value, |value, field| functions::field(value, &field.value).at(field.span))
    }
}

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &ast::Expr, scope: &mut Scope<'_>) -> Result<Typed> {
        self.nested(|this| this.any_expr(expr, scope)).map_err(|error| error.at(place(expr)))
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr, scope: &mut Scope<'_>) -> Result<Expr> {
        condition(self.expr(expr, scope)?).at(place(expr))
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
        scope: &mut Scope<'_>,
    ) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expr(expr, scope)).collect()
    }

    pub(super) fn builtin(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        functions::find(name).ok_or_else(|| Error::unsupported(name))?(Call::new(name, args, self.zone))
    }

    fn any_expr(&mut self, expr: &ast::Expr, scope: &mut Scope<'_>) -> Result<Typed> {
        use ast::Expr as E;
        let unless = |negated: bool, condition: Expr| Ok(Typed::boolean(if negated { !condition } else { condition }));
        match expr {
            E::Identifier(name) => scope.resolve(std::slice::from_ref(name)),
            E::CompoundIdentifier(names) => scope.resolve(names),
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain, scope),
            E::Value(value) => literal(&value.value, ""),
            E::Nested(inner) => self.expr(inner, scope),
            E::Function(call) => self.call(call, scope),
            E::BinaryOp { left, op, right } => self.binary(left, op, right, scope),
            E::UnaryOp { op, expr } => match (op, &**expr) {
                (UnaryOperator::Minus, E::Value(ast::ValueWithSpan { value: number @ ast::Value::Number(..), .. })) => {
                    literal(number, "-")
                }
                (UnaryOperator::Minus, _) => negate(self.expr(expr, scope)?, self.zone),
                (UnaryOperator::Plus, _) => self.expr(expr, scope),
                (UnaryOperator::Not, _) => unless(true, self.condition(expr, scope)?),
                _ => Err(Error::unsupported(format_args!("the operator {op}"))),
            },
            E::IsNull(value) | E::IsUnknown(value) => unless(false, self.expr(value, scope)?.expr.is_null()),
            E::IsNotNull(value) | E::IsNotUnknown(value) => unless(false, self.expr(value, scope)?.expr.is_not_null()),
            E::IsTrue(value) => unless(false, self.condition(value, scope)?.is_true()),
            E::IsNotTrue(value) => unless(false, self.condition(value, scope)?.is_not_true()),
            E::IsFalse(value) => unless(false, self.condition(value, scope)?.is_false()),
            E::IsNotFalse(value) => unless(false, self.condition(value, scope)?.is_not_false()),
            E::IsJson { expr, kind, unique_keys: None, negated } => {
                let args =
                    vec![self.expr(expr, scope)?, Typed::text(&kind.map(|kind| kind.to_string()).unwrap_or_default())];
                unless(*negated, self.builtin("IS_JSON", args)?.expr)
            }
            E::Between { expr, negated, low, high } => {
                let (value, low, high) = (self.expr(expr, scope)?, self.expr(low, scope)?, self.expr(high, scope)?);
                let from = compare(Operator::GtEq, value.repeated()?, low, self.zone)?;
                unless(*negated, from.expr.and(compare(Operator::LtEq, value, high, self.zone)?.expr))
            }
            E::InList { expr, list, negated } => {
                let values = comparable(self.exprs([&**expr].into_iter().chain(list), scope)?, self.zone)?;
                let mut exprs: Vec<_> = values.into_iter().map(|value| value.expr).collect();
                unless(false, exprs.remove(0).in_list(exprs, *negated))
            }
            E::Like { negated, any: false, expr: text, pattern, escape_char }
            | E::SimilarTo { negated, expr: text, pattern, escape_char } => {
                let args = self.exprs([text, pattern].into_iter().chain(escape_char).map(|arg| &**arg), scope)?;
                let name = if matches!(expr, E::Like { .. }) { "LIKE" } else { "SIMILAR" };
                unless(*negated, functions::like(Call::new(name, args, self.zone))?.expr)
            }
            E::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), scope)
            }
            E::Tuple(items) => self.exprs(items, scope).and_then(|args| self.builtin("ROW", args)),
            E::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                let args = self.exprs([expr, from].into_iter().chain(substring_for).map(|arg| &**arg), scope)?;
                self.builtin("SUBSTRING", args)
            }
            E::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                let args = [expr, overlay_what, overlay_from].into_iter().chain(overlay_for).map(|arg| &**arg);
                self.exprs(args, scope).and_then(|args| self.builtin("OVERLAY", args))
            }
            E::Subquery(query) => self.scalar_subquery(query, scope),
            E::Exists { subquery, negated } => unless(*negated, self.exists(subquery, scope)?),
            E::InSubquery { expr, subquery, negated } => {
                let value = self.expr(expr, scope)?;
                unless(*negated, self.is_in(&value, subquery, scope)?)
            }
            _ => Err(Error::unsupported(format_args!("`{}`", expr.to_string().chars().take(60).collect::<String>()))),
        }
    }

    fn binary(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
        scope: &mut Scope<'_>,
    ) -> Result<Typed> {
        use BinaryOperator as B;
        let (apply, operator): (fn(_, _, _, _) -> _, _) = match op {
            B::And | B::Or | B::StringConcat => {
                let operands = operands(left, op).into_iter().chain([right]);
                if *op == B::StringConcat {
                    return self.exprs(operands, scope).and_then(|args| self.builtin("||", args));
                }
                let conditions = operands.map(|operand| self.condition(operand, scope)).collect::<Result<_>>()?;
                let all = chain(if *op == B::And { Operator::And } else { Operator::Or }, conditions);
                return Ok(all.map_or(Typed::null(Type::Boolean), Typed::boolean));
            }
            B::Plus => (arithmetic, Operator::Plus),
            B::Minus => (arithmetic, Operator::Minus),
            B::Multiply => (arithmetic, Operator::Multiply),
            B::Divide => (arithmetic, Operator::Divide),
            B::Modulo => (arithmetic, Operator::Modulo),
            B::Eq => (compare, Operator::Eq),
            B::NotEq => (compare, Operator::NotEq),
            B::Lt => (compare, Operator::Lt),
            B::LtEq => (compare, Operator::LtEq),
            B::Gt => (compare, Operator::Gt),
            B::GtEq => (compare, Operator::GtEq),
            _ => return Err(Error::unsupported(format_args!("the operator {op}"))),
        };
        apply(operator, self.expr(left, scope)?, self.expr(right, scope)?, self.zone)
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        scope: &mut Scope<'_>,
    ) -> Result<Typed> {
        let (operand, mut bound) = (self.exprs(operand, scope)?.pop(), Vec::new());
        for ast::CaseWhen { condition, result } in branches {
            let when = match &operand {
                Some(operand) => {
                    let listed = match condition {
                        ast::Expr::Array(list) => &list.elem[..],
                        only => std::slice::from_ref(only),
                    };
                    let listed = self.exprs(listed, scope)?;
                    let equal = |value| Ok(compare(Operator::Eq, operand.repeated()?, value, self.zone)?.expr);
                    let tests = listed.into_iter().map(equal).collect::<Result<_>>()?;
                    chain(Operator::Or, tests).unwrap_or(lit(false))
                }
                None => self.condition(condition, scope)?,
            };
            bound.push((when, self.expr(result, scope)?));
        }
        case(bound, self.exprs(otherwise, scope)?.pop().unwrap_or(Typed::null(Type::Null)), self.zone)
    }

    fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr], scope: &mut Scope<'_>) -> Result<Typed> {
        let name = |access: &AccessExpr| match access {
            AccessExpr::Dot(ast::Expr::Identifier(name)) => Some(name.clone()),
            _ => None,
        };
        let (mut value, rest) = match root {
            _ if chain.len() > crate::syntax::MAX_DEPTH => return Err(crate::syntax::too_deep()),
            ast::Expr::Identifier(first) => {
                let names: Vec<_> = [first.clone()].into_iter().chain(chain.iter().map_while(name)).collect();
                (scope.resolve(&names)?, &chain[names.len() - 1..])
            }
            _ => (self.expr(root, scope)?, chain),
        };
        for access in rest {
            value = match (access, name(access)) {
                (_, Some(name)) => functions::field(value, &name.value).at(name.span)?,
                (AccessExpr::Subscript(Subscript::Index { index }), _) => {
                    functions::element(value, self.expr(index, scope)?, self.zone)?
                }
                _ => return Err(Error::unsupported(format_args!("`{access}`"))),
            };
        }
        Ok(value)
    }
}

/// The operands of a chain such as `a AND b AND c`, which may be far longer than the limit on nesting.
pub(super) fn operands<'e>(mut expr: &'e ast::Expr, joined_by: &BinaryOperator) -> Vec<&'e ast::Expr> {
    let mut operands = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = expr
        && op == joined_by
    {
        operands.push(&**right);
        expr = left;
    }
    operands.push(expr);
    operands.reverse();
    operands
}

fn literal(value: &ast::Value, sign: &str) -> Result<Typed> {
    use ast::Value as V;
    Ok(match value {
        V::Null => Typed::null(Type::Null),
        V::Boolean(truth) => Typed::literal(Value::Bool(*truth), Type::Boolean),
        V::SingleQuotedString(text) | V::UnicodeStringLiteral(text) | V::NationalStringLiteral(text) => {
            Typed::text(text)
        }
        V::HexStringLiteral(digits) => {
            Typed::literal(Value::Bytes(&hex::decode(digits).map_err(Error::new)?), Type::Bytes)
        }
        V::Number(digits, false) => number(&format!("{sign}{digits}"))?,
        V::DoubleQuotedString(_) => fail!("text goes in single quotes, and names in backticks"),
        _ => return Err(Error::unsupported(format_args!("`{value}`"))),
    })
}

fn number(text: &str) -> Result<Typed> {
    if let Ok(whole) = text.parse::<i64>() {
        return Ok(Typed::literal(Value::Int(whole), if i32::try_from(whole).is_ok() { INT } else { BIGINT }));
    } else if text.contains(['e', 'E']) {
        return Ok(Typed::literal(Value::Float(text.parse().map_err(Error::new)?), Type::Double));
    }
    let exact = decimal::parse(text).and_then(|(digits, scale)| {
        let scale = u8::try_from(scale).ok().filter(|&scale| scale <= MAX_DIGITS)?;
        let digits = decimal::fit(digits, scale.into(), (MAX_DIGITS, scale))?;
        let precision = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
        Some(Typed::literal(Value::Decimal(digits), Type::Decimal(precision.max(scale + 1).min(MAX_DIGITS), scale)))
    });
    exact.ok_or_else(|| Error::new(format_args!("a number can have at most {MAX_DIGITS} digits")))
}
