//! Whole queries: `WITH`, set operations, `VALUES`, `ORDER BY` and `LIMIT`.

use datafusion_common::JoinType;
use datafusion_expr::{LogicalPlan, Operator, Union, binary_expr, lit};
use sqlparser::ast::{self, LimitClause, OrderByKind, Query, SetExpr, SetOperator, SetQuantifier};

use super::expr::Scope;
use super::{Binder, Column, Relation, checked, extend, filter, join, projection};
use crate::error::{Place, fail};
use crate::expr::operators::chain;
use crate::expr::{Field, cast};
use crate::plan::{Aggregate, Kind, Rank, SortKey, Step};
use crate::types::BIGINT;
use crate::{Error, Result};

impl Binder<'_> {
    pub(crate) fn query(&mut self, query: &Query) -> Result<Relation> {
        let outer_ctes = self.ctes.len();
        let relation = self.nested(|this| this.any_query(query));
        self.ctes.truncate(outer_ctes);
        relation.and_then(|relation| Ok(Relation { plan: checked(relation.plan)?, ..relation }))
    }

    fn any_query(&mut self, query: &Query) -> Result<Relation> {
        if !query.locks.is_empty() || query.for_clause.is_some() {
            return Err(Error::unsupported("FOR at the end of a query"));
        } else if let Some(with) = query.with.as_ref().filter(|with| with.recursive) {
            return Err(Error::unsupported("WITH RECURSIVE").at(with.with_token.0.span));
        }
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let mut relation = self.query(&cte.query)?;
            Self::rename(&mut relation, &Vec::from_iter(cte.alias.columns.iter().map(|column| column.name.clone())))?;
            self.ctes.push((cte.alias.name.value.clone(), relation));
        }
        let keys = match query.order_by.as_ref().map(|order| &order.kind) {
            Some(OrderByKind::Expressions(keys)) => &keys[..],
            Some(OrderByKind::All(_)) => return Err(Error::unsupported("ORDER BY ALL")),
            None => &[],
        };
        let (relation, order) = match &*query.body {
            SetExpr::Select(select) => {
                self.select(select, keys, &[]).map(|selected| (selected.relation, selected.order))?
            }
            body => {
                let (relation, mut added) = (self.set(body)?, Vec::new());
                let order = self.sort_keys(keys, &mut Scope::of(&relation.columns))?;
                if order.iter().any(|key| key.by.constant().is_some()) {
                    fail!("here ORDER BY needs the columns' names");
                }
                let order = order.iter().map(|key| key.with(self.column_for(&key.by, &mut added))).collect();
                (Relation { plan: extend(relation.plan, added)?, ..relation }, order)
            }
        };
        let place = keys.first().map(|key| crate::syntax::place(&key.expr)).unwrap_or_default();
        Ok(Relation { plan: self.limit(relation.plan, order, query, place)?, ..relation })
    }

    fn limit(
        &mut self,
        plan: LogicalPlan,
        order: Vec<SortKey<Field>>,
        query: &Query,
        place: Place,
    ) -> Result<LogicalPlan> {
        let (limit, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|it| &it.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let limit = match &query.fetch {
            Some(ast::Fetch { with_ties: false, percent: false, quantity }) => {
                Some(quantity.as_ref().map_or(Ok(1), |rows| self.count(rows))?)
            }
            Some(_) => return Err(Error::unsupported("FETCH with PERCENT or WITH TIES")),
            None => limit.map(|rows| self.count(rows)).transpose()?,
        };
        match (limit, offset.map_or(Ok(0), |rows| self.count(rows))?, &order[..]) {
            (None, 0, []) => Ok(plan),
            (None, 0, [key]) if !key.descending => {
                Step::plan(Kind::Sort(key.by.clone()), vec![plan], Vec::new(), place)
            }
            (None, ..) => {
                Err(Error::new("a stream can be sorted only by one time attribute, ascending, or with a LIMIT")
                    .at(place))
            }
            (Some(limit), offset, _) => {
                let number = self.catalog.names.fresh("ROW_NUMBER", BIGINT);
                let rank = Kind::Rank(Rank { partition: Vec::new(), order, limit: Some((offset + limit).max(1)) });
                let skipped = if limit == 0 { offset + 1 } else { offset };
                let beyond = (skipped > 0).then(|| number.expr().gt(lit(skipped as i64)));
                filter(Step::plan(rank, vec![plan], vec![number], place)?, beyond)
            }
        }
    }

    fn set(&mut self, body: &SetExpr) -> Result<Relation> {
        let (op, quantifier) = match body {
            SetExpr::Select(select) => return Ok(self.select(select, &[], &[])?.relation),
            SetExpr::Query(query) => return self.query(query),
            SetExpr::Values(values) => return self.values(values),
            SetExpr::SetOperation { op, set_quantifier, .. } => (*op, *set_quantifier),
            _ => return Err(Error::unsupported("this kind of query")),
        };
        let (mut first, mut operands) = (body, Vec::new());
        while let SetExpr::SetOperation { left, op: same_op, set_quantifier, right } = first
            && (*same_op, *set_quantifier) == (op, quantifier)
        {
            operands.push(&**right);
            first = left;
        }
        let operands = [first].into_iter().chain(operands.into_iter().rev());
        let inputs = operands.map(|operand| self.nested(|this| this.set(operand))).collect::<Result<Vec<_>>>()?;
        let columns = self.common_columns(op, &inputs)?;
        let mut plans = Vec::new();
        for input in inputs {
            let converted = input.columns.iter().zip(&columns).map(|(from, to)| {
                Ok(cast::implicit(from.field.typed(), &to.field.ty, self.zone)?.expr.alias(&to.field.id))
            });
            plans.push(projection(input.plan, converted.collect::<Result<_>>()?)?);
        }
        let is_distinct = matches!(quantifier, SetQuantifier::None | SetQuantifier::Distinct);
        let plan = match op {
            SetOperator::Union if is_distinct || quantifier == SetQuantifier::All => {
                let schema = plans[0].schema().clone();
                LogicalPlan::Union(Union { inputs: plans.into_iter().map(Into::into).collect(), schema })
            }
            _ if !is_distinct => return Err(Error::unsupported(format_args!("{op} {quantifier}"))),
            _ => {
                let (first, kind) = (
                    plans.remove(0),
                    if op == SetOperator::Intersect { JoinType::LeftSemi } else { JoinType::LeftAnti },
                );
                plans.into_iter().try_fold(first, |kept, plan| {
                    let other = self.copy(Relation { plan, columns: columns.clone() })?;
                    let same = columns
                        .iter()
                        .zip(&other.columns)
                        .map(|(a, b)| binary_expr(a.field.expr(), Operator::IsNotDistinctFrom, b.field.expr()));
                    join(kept, other.plan, kind, chain(Operator::And, same.collect()))
                })?
            }
        };
        if is_distinct { distinct(Relation { plan, columns }) } else { Ok(Relation { plan, columns }) }
    }

    fn common_columns(&mut self, op: SetOperator, inputs: &[Relation]) -> Result<Vec<Column>> {
        if let Some(other) = inputs.iter().find(|input| input.columns.len() != inputs[0].columns.len()) {
            fail!("the queries of {op} have {} and {} columns", inputs[0].columns.len(), other.columns.len());
        }
        let column = |(nth, first): (usize, &Column)| {
            let mut ty = first.field.ty.clone();
            for other in inputs.iter().map(|input| &input.columns[nth].field.ty) {
                let Some(common) = ty.common(other) else {
                    fail!("in {op}, `{}` is both {ty} and {other}", first.name)
                };
                ty = common;
            }
            Ok(Column::new(&first.name, self.catalog.names.fresh(&first.name, ty)))
        };
        inputs[0].columns.iter().enumerate().map(column).collect()
    }

    /// The elements of an array of rows.
    fn values(&mut self, values: &ast::Values) -> Result<Relation> {
        let row = |row: &ast::Parens<Vec<ast::Expr>>| {
            self.exprs(&row.content, &mut Scope::default()).and_then(|it| self.builtin("ROW", it))
        };
        let rows = values.rows.iter().map(row).collect::<Result<_>>()?;
        let rows = self
            .builtin("ARRAY", rows)
            .map_err(|_| Error::new("the rows of VALUES differ in their types or their length"))?;
        let unit = self.from(&[])?;
        self.unnest(unit.plan, &rows, false, false)
    }
}

pub(super) fn distinct(relation: Relation) -> Result<Relation> {
    let keys = relation.columns.iter().map(|column| column.field.clone()).collect();
    let kind = Kind::Aggregate(Aggregate { keys, calls: Vec::new() });
    Ok(Relation { plan: Step::plan(kind, vec![relation.plan], Vec::new(), Place::default())?, ..relation })
}
