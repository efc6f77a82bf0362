//! Subqueries in expressions, which all become joins.

use datafusion_common::JoinType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit, when};
use sqlparser::ast::{self, SetExpr};

use super::expr::Scope;
use super::group::Grouping;
use super::select::Selected;
use super::{Binder, Column, Relation, extend, join, reads};
use crate::error::{At, Place, fail};
use crate::expr::operators::{chain, comparable, compare};
use crate::expr::{Field, Typed, column_of};
use crate::plan::{AggregateCall, Function, Kind, Step};
use crate::syntax::place;
use crate::types::Type;
use crate::{Error, Result};

impl Binder<'_> {
    /// Aggregates for each outer row, by grouping on the values that the conditions equate with that row's.
    pub(super) fn aggregate_for_each(
        &mut self,
        Relation { plan, columns }: Relation,
        correlation: Vec<Expr>,
        calls: Vec<(AggregateCall<Typed>, Field)>,
        value: Typed,
        at: Place,
    ) -> Result<Selected> {
        let keys = self.equated(&correlation, |own| reads(own, &columns))?;
        let is_count =
            |id: &str| calls.iter().any(|(call, result)| call.function == Function::Count && result.id == id);
        let counting_none = value.expr.transform_up(|part| match column_of(&part).is_some_and(is_count) {
            true => Ok(Transformed::yes(when(part.clone().is_null(), lit(0_i64)).otherwise(part)?)),
            false => Ok(Transformed::no(part)),
        });
        let unmatched = Some(Typed { expr: counting_none?.data, ..value });
        let plan = self.add_aggregate(plan, &Grouping::by(keys), calls, at)?;
        Ok(Selected { relation: Relation { plan, columns: Vec::new() }, order: Vec::new(), correlation, unmatched })
    }

    /// The subquery's own column in each condition.
    fn equated(&self, correlation: &[Expr], is_own: impl Fn(&Expr) -> bool) -> Result<Vec<Field>> {
        let key = |condition: &Expr| {
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return None };
            let (own, _) =
                [(left, right), (right, left)].into_iter().find(|(own, other)| is_own(own) && !is_own(other))?;
            column_of(own).map(|id| self.catalog.names.find(id))
        };
        let keys = correlation.iter().map(key).collect::<Option<_>>();
        keys.ok_or_else(|| Error::new("this subquery can only equate its columns with values of the query around it"))
    }

    /// `EXISTS`, as a value.
    pub(super) fn exists(&mut self, query: &ast::Query, scope: &mut Scope<'_>) -> Result<Expr> {
        Ok(self.holds_for_any(query, scope, |_, _| Ok((lit(true), None)))?.is_not_null())
    }

    /// `IN`, as a value. With no match it is unknown if either side has a null, unless the subquery has no rows.
    pub(super) fn is_in(&mut self, value: &Typed, query: &ast::Query, scope: &mut Scope<'_>) -> Result<Expr> {
        let only = |columns: &[Column]| match columns {
            [column] => Ok(column.field.typed()),
            _ => fail!("here the subquery of IN must have one column"),
        };
        let matches = self.holds_for_any(query, scope, |this, columns| {
            let pair = comparable(vec![only(columns)?, value.repeated()?], this.zone)?;
            Ok((lit(true), pair.try_into().ok()))
        })?;
        let has_null = self.holds_for_any(query, scope, |_, columns| Ok((only(columns)?.expr.is_null(), None)))?;
        let is_unknown = has_null.clone().is_not_null().and(has_null.or(value.expr.clone().is_null()));
        let unknown = Typed::null(Type::Boolean).expr;
        Ok(when(matches.is_not_null(), lit(true)).when(is_unknown, unknown).otherwise(lit(false))?)
    }

    /// Whether a test holds for any of the subquery's rows, or null if it has none. From its columns, `ask` makes the
    /// test, and perhaps a value of the subquery that must equal one of the query around it.
    fn holds_for_any(
        &mut self,
        query: &ast::Query,
        scope: &mut Scope<'_>,
        ask: impl FnOnce(&Self, &[Column]) -> Result<(Expr, Option<[Typed; 2]>)>,
    ) -> Result<Expr> {
        let Selected { relation, mut correlation, .. } = self.subquery(query, scope.columns, false)?;
        let ((test, pair), mut added) = (ask(self, &relation.columns)?, Vec::new());
        let mut keys = self.equated(&correlation, |own| !reads(own, scope.columns))?;
        if let Some([own, outer]) = pair {
            let key = self.column_for(&own, &mut added);
            correlation.push(key.expr().eq(outer.expr));
            keys.push(key);
        }
        let (args, result) = (vec![Typed::boolean(test)], self.catalog.names.fresh("any", Type::Boolean));
        let (function, takes, gives) = (Function::Max, Type::Boolean, Type::Boolean);
        let calls =
            vec![(AggregateCall { function, distinct: false, args, filter: None, takes, gives }, result.clone())];
        let plan = self.add_aggregate(extend(relation.plan, added)?, &Grouping::by(keys), calls, Place::default())?;
        scope.join_later(plan, correlation).map(|()| result.expr())
    }

    /// `EXISTS`, or with a value `IN`, where only the rows that pass are wanted.
    pub(super) fn semi_join(
        &mut self,
        plan: LogicalPlan,
        columns: &[Column],
        value: Option<&ast::Expr>,
        query: &ast::Query,
        negated: bool,
    ) -> Result<LogicalPlan> {
        let Selected { relation: inner, correlation: mut conditions, .. } = self.subquery(query, columns, false)?;
        if let Some(value) = value {
            let items = if let ast::Expr::Tuple(items) = value { items.iter().collect() } else { vec![value] };
            if items.len() != inner.columns.len() {
                let message = format!("IN compares {} values with {} columns", items.len(), inner.columns.len());
                return Err(Error::new(message).at(place(value)));
            }
            for (item, column) in self.exprs(items, &mut Scope::of(columns))?.into_iter().zip(&inner.columns) {
                let equal = compare(Operator::Eq, item, column.field.typed(), self.zone).at(place(value))?.expr;
                // A null on either side leaves `NOT IN` unknown, which drops the row as a match does.
                conditions.push(if negated { equal.is_not_false() } else { equal });
            }
        }
        join(
            plan,
            inner.plan,
            if negated { JoinType::LeftAnti } else { JoinType::LeftSemi },
            chain(Operator::And, conditions),
        )
    }

    /// A subquery that may read these columns of the query around it, and the conditions in which it does.
    fn subquery(&mut self, query: &ast::Query, outer: &[Column], is_value: bool) -> Result<Selected> {
        let is_plain =
            query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none() && query.fetch.is_none();
        match &*query.body {
            SetExpr::Select(select) if is_plain => {
                let selected = self.nested(|this| this.select(select, &[], outer))?;
                if selected.unmatched.is_some() != is_value && !selected.correlation.is_empty() {
                    fail!(
                        "a subquery that reads the query around it must have an aggregate if it is a value, and otherwise none"
                    );
                }
                Ok(selected)
            }
            _ => Ok(Selected {
                relation: self.query(query)?,
                order: Vec::new(),
                correlation: Vec::new(),
                unmatched: None,
            }),
        }
    }

    pub(super) fn scalar_subquery(&mut self, query: &ast::Query, scope: &mut Scope<'_>) -> Result<Typed> {
        let Selected { relation, correlation, unmatched, .. } = self.subquery(query, scope.columns, true)?;
        let value = match (unmatched, &relation.columns[..]) {
            (Some(value), _) => value,
            (None, [column]) if has_one_row(&relation.plan) => column.field.typed(),
            _ => fail!(
                "a subquery used as a value must have one column, and either LIMIT 1 or aggregates with no GROUP BY"
            ),
        };
        scope.join_later(relation.plan, correlation).map(|()| value)
    }
}

impl Scope<'_> {
    fn join_later(&mut self, plan: LogicalPlan, conditions: Vec<Expr>) -> Result<()> {
        let Some(subqueries) = &mut self.subqueries else { fail!("a subquery cannot stand here") };
        subqueries.push((plan, chain(Operator::And, conditions)));
        Ok(())
    }
}

fn has_one_row(plan: &LogicalPlan) -> bool {
    match Step::of(plan).map(|step| &step.kind) {
        Some(Kind::Aggregate(aggregate)) => aggregate.keys.is_empty(),
        Some(Kind::Rank(rank)) => rank.partition.is_empty() && rank.limit == Some(1),
        Some(kind) => *kind == Kind::Unit,
        None => matches!(plan.inputs()[..], [input] if has_one_row(input)),
    }
}

pub(super) fn with_subqueries(plan: LogicalPlan, scope: &mut Scope<'_>) -> Result<LogicalPlan> {
    scope
        .subqueries
        .take()
        .into_iter()
        .flatten()
        .try_fold(plan, |plan, (subquery, condition)| join(plan, subquery, JoinType::Left, condition))
}
