//! One `SELECT`, and the subqueries in its expressions.

use datafusion_common::JoinType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::utils::split_conjunction_owned;
use datafusion_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit, when};
use sqlparser::ast::{
    self, BinaryOperator, GroupByExpr, OrderByExpr, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
};

use super::expr::{Scope, operands};
use super::group::Grouping;
use super::window::sort_key;
use super::{Binder, Column, Relation, filter, join, reads};
use crate::error::{At, Place, fail};
use crate::expr::operators::{chain, compare};
use crate::expr::{Field, Typed, column_of};
use crate::plan::{AggregateCall, Function, Kind, SortKey, Step};
use crate::syntax::{place, plain_name};
use crate::{Error, Result};

pub(super) struct Selected {
    pub(super) relation: Relation,
    /// The columns of `ORDER BY`, which the plan has too.
    pub(super) order: Vec<SortKey<Field>>,
    /// The conditions that read the query around it. The plan has the columns that they need.
    correlation: Vec<Expr>,
    /// If it also aggregates: its first value, for a left join with the plan, in which a group may have no rows.
    unmatched: Option<Typed>,
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &Select, order: &[OrderByExpr], outer: &[Column]) -> Result<Selected> {
        let at: Place = select.select_token.0.span.into();
        self.any_select(select, order, outer, at).at(at)
    }

    fn any_select(&mut self, select: &Select, order: &[OrderByExpr], outer: &[Column], at: Place) -> Result<Selected> {
        let (items, distinct) = clauses(select)?;
        let Relation { plan, columns } = self.from(&select.from)?;
        let (plan, correlation) = self.filter_rows(plan, &columns, outer, select.selection.as_ref())?;
        let (mut plan, grouping) = self.group_by(plan, &columns, items)?;

        let (group_window, windows) = (grouping.window.clone(), &select.named_window[..]);
        let (aggregates, overs, subqueries) = (Some(Vec::new()), None, Some(Vec::new()));
        let scope = &mut Scope {
            windows,
            group_window,
            grouping: Some(&grouping),
            aggregates,
            overs,
            subqueries,
            ..Scope::of(&columns)
        };
        let mut having = select.having.as_ref().map(|having| self.condition(having, scope)).transpose()?;
        scope.overs = Some(Vec::new());
        let mut values = self.select_list(&select.projection, scope)?;
        scope.aliases.clone_from(&values);
        let mut qualify = select.qualify.as_ref().map(|qualify| self.condition(qualify, scope)).transpose()?;
        let visible = values.len();
        let order =
            order.iter().map(|key| Ok(sort_key(key, self.sort_position(&key.expr, &mut values, visible, scope)?)));
        let order = order.collect::<Result<Vec<_>>>()?;

        let (aggregates, mut overs) =
            (scope.aggregates.take().unwrap_or_default(), scope.overs.take().unwrap_or_default());
        let is_grouped = !items.is_empty() || !aggregates.is_empty() || having.is_some();
        if !correlation.is_empty() && (is_grouped || !overs.is_empty()) {
            let has_more = !items.is_empty()
                || having.is_some()
                || !overs.is_empty()
                || scope.subqueries.iter().any(|it| !it.is_empty());
            let ([(_, value)], false) = (&mut values[..], has_more) else {
                fail!("a subquery that reads the query around it can only aggregate all its rows to one value");
            };
            grouping.apply(&mut value.expr, &columns, &scope.places)?;
            return self.aggregate_for_each(
                Relation { plan, columns: columns.clone() },
                correlation,
                aggregates,
                value.clone(),
                at,
            );
        } else if is_grouped {
            for condition in scope.subqueries.iter_mut().flatten().filter_map(|(_, condition)| condition.as_mut()) {
                grouping.apply(condition, &columns, &scope.places)?;
            }
            let operands =
                overs.iter_mut().flat_map(|over| over.operands()).chain(values.iter_mut().map(|(_, value)| value));
            for expr in operands.map(|value| &mut value.expr).chain(&mut having).chain(&mut qualify) {
                grouping.apply(expr, &columns, &scope.places)?;
            }
            plan = self.add_aggregate(plan, &grouping, aggregates, at)?;
        }
        let plan = filter(with_subqueries(plan, scope)?, having)?;
        let plan = filter(self.add_overs(plan, overs)?, qualify)?;

        if !correlation.is_empty() {
            let mut added = Vec::new();
            let columns =
                values.iter().map(|(name, value)| Column::new(name, self.column_for(value, &mut added))).collect();
            return Ok(Selected {
                relation: Relation { plan: super::extend(plan, added)?, columns },
                order: Vec::new(),
                correlation,
                unmatched: None,
            });
        } else if distinct && values.len() > visible {
            fail!("with DISTINCT, ORDER BY can only name what is selected");
        }
        let mut relation = self.project(plan, values)?;
        let order = order.iter().map(|key| key.with(relation.columns[key.by].field.clone())).collect();
        relation.columns.truncate(visible);
        Ok(Selected {
            relation: if distinct { super::query::distinct(relation)? } else { relation },
            order,
            correlation,
            unmatched: None,
        })
    }

    /// Aggregates for each outer row, by grouping on the values that the conditions equate with that row's.
    fn aggregate_for_each(
        &mut self,
        Relation { plan, columns }: Relation,
        correlation: Vec<Expr>,
        calls: Vec<(AggregateCall<Typed>, Field)>,
        value: Typed,
        at: Place,
    ) -> Result<Selected> {
        let key = |condition: &Expr| {
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return None };
            let (own, _) = [(left, right), (right, left)].into_iter().find(|(_, other)| !reads(other, &columns))?;
            columns.iter().find(|column| column_of(own) == Some(&column.field.id)).map(|column| column.field.clone())
        };
        let Some(keys) = correlation.iter().map(key).collect() else {
            fail!("a subquery with an aggregate can only equate its columns with values of the query around it");
        };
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

    fn select_list(&mut self, items: &[SelectItem], scope: &mut Scope<'_>) -> Result<Vec<(String, Typed)>> {
        let mut values: Vec<(String, Typed)> = Vec::new();
        let mut add = |name: Option<&str>, value| {
            // As Flink does, a name that is taken gets a number.
            let name = name.map_or_else(|| format!("EXPR${}", values.len()), str::to_owned);
            let mut choices = [name.clone()].into_iter().chain((0..).map(|nth| format!("{name}{nth}")));
            values
                .push((choices.find(|name| values.iter().all(|(taken, _)| taken != name)).unwrap_or_default(), value));
        };
        for item in items {
            let (table, options) = match item {
                SelectItem::UnnamedExpr(expr) => {
                    add(own_name(expr), self.expr(expr, scope)?);
                    continue;
                }
                SelectItem::ExprWithAlias { expr, alias } if alias.quote_style.is_none_or(|quote| quote == '`') => {
                    add(Some(&alias.value), self.expr(expr, scope)?);
                    continue;
                }
                SelectItem::Wildcard(options) => (None, options),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    (Some(plain_name(name)?), options)
                }
                _ => return Err(Error::unsupported(format_args!("`{item}`"))),
            };
            let is_in =
                |column: &&Column| table.map_or(!column.hidden, |table| column.table.as_ref() == Some(&table.value));
            let columns: Vec<_> = scope.columns.iter().filter(is_in).collect();
            for column in &columns {
                scope.places.entry(column.field.id.clone()).or_insert(options.wildcard_token.0.span.into());
                add(Some(&column.name), column.field.typed());
            }
            match table
                .filter(|_| columns.is_empty())
                .map(|row| scope.resolve(std::slice::from_ref(row)))
                .transpose()?
            {
                Some(ref row @ Typed { ty: crate::types::Type::Row(ref fields), .. }) => {
                    fields.iter().try_for_each(|(name, _)| {
                        crate::functions::field(row.clone(), name).map(|it| add(Some(name), it))
                    })?;
                }
                _ if columns.is_empty() => fail!("`{item}` finds no columns"),
                _ => {}
            }
        }
        Ok(values)
    }

    /// Where a key of `ORDER BY` is among the values, to which it is added if need be.
    fn sort_position(
        &mut self,
        key: &ast::Expr,
        values: &mut Vec<(String, Typed)>,
        visible: usize,
        scope: &mut Scope<'_>,
    ) -> Result<usize> {
        if matches!(key, ast::Expr::Value(_)) {
            let position = self.count(key)?.checked_sub(1).filter(|&position| position < visible);
            return position.ok_or_else(|| Error::new("no column has that number").at(place(key)));
        }
        let key = self.expr(key, scope)?;
        Ok(values.iter().position(|(_, value)| *value == key).unwrap_or_else(|| {
            values.push((crate::expr::show(&key.expr), key));
            values.len() - 1
        }))
    }

    /// `WHERE`. It returns the parts that read the outer query instead of applying them.
    fn filter_rows(
        &mut self,
        mut plan: LogicalPlan,
        columns: &[Column],
        outer: &[Column],
        condition: Option<&ast::Expr>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let scope = &mut Scope { outer, subqueries: Some(Vec::new()), ..Scope::of(columns) };
        let (mut open, mut parts, mut tests) = (Vec::from_iter(condition), Vec::new(), Vec::new());
        while let Some(part) = open.pop() {
            let (mut inner, mut inverted) = (part, false);
            while let ast::Expr::Nested(next) | ast::Expr::UnaryOp { op: ast::UnaryOperator::Not, expr: next } = inner {
                (inverted, inner) = (inverted != matches!(inner, ast::Expr::UnaryOp { .. }), next);
            }
            match inner {
                ast::Expr::BinaryOp { op: op @ BinaryOperator::And, .. } if !inverted => {
                    open.extend(operands(inner, op).into_iter().rev())
                }
                ast::Expr::Exists { subquery, negated } => tests.push((None, subquery, *negated != inverted)),
                ast::Expr::InSubquery { expr, subquery, negated } => {
                    tests.push((Some(&**expr), subquery, *negated != inverted))
                }
                _ => parts.extend(split_conjunction_owned(self.condition(part, scope)?)),
            }
        }
        let (correlation, own) = parts.into_iter().partition(|part| reads(part, outer));
        plan = filter(with_subqueries(plan, scope)?, chain(Operator::And, own))?;
        for (value, subquery, negated) in tests {
            plan = self.semi_join(plan, columns, value, subquery, negated)?;
        }
        Ok((plan, correlation))
    }

    /// `EXISTS`, or with a value `IN`.
    fn semi_join(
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
        let Some(subqueries) = &mut scope.subqueries else { fail!("a subquery cannot stand here") };
        subqueries.push((relation.plan, chain(Operator::And, correlation)));
        Ok(value)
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

fn with_subqueries(plan: LogicalPlan, scope: &mut Scope<'_>) -> Result<LogicalPlan> {
    scope
        .subqueries
        .take()
        .into_iter()
        .flatten()
        .try_fold(plan, |plan, (subquery, condition)| join(plan, subquery, JoinType::Left, condition))
}

fn own_name(expr: &ast::Expr) -> Option<&str> {
    match expr {
        ast::Expr::Identifier(name) => Some(&name.value),
        ast::Expr::CompoundIdentifier(names) => names.last().map(|name| &*name.value),
        ast::Expr::Nested(inner) => own_name(inner),
        ast::Expr::Function(call) => plain_name(&call.name)
            .ok()
            .map(|name| &*name.value)
            .filter(|name| name.starts_with("CURRENT_") || name.starts_with("LOCALTIME")),
        _ => None,
    }
}

/// The items of `GROUP BY` and whether it is `DISTINCT`, unless it has a clause of another dialect.
fn clauses(select: &Select) -> Result<(&[ast::Expr], bool)> {
    let foreign = [
        ("TOP", select.top.is_some()),
        ("INTO", select.into.is_some()),
        ("EXCLUDE", select.exclude.is_some()),
        ("LATERAL VIEW", !select.lateral_views.is_empty()),
        ("PREWHERE", select.prewhere.is_some()),
        ("CONNECT BY", !select.connect_by.is_empty()),
        ("CLUSTER BY", !select.cluster_by.is_empty()),
        ("DISTRIBUTE BY", !select.distribute_by.is_empty()),
        ("SORT BY", !select.sort_by.is_empty()),
        ("DISTINCT ON", matches!(select.distinct, Some(ast::Distinct::On(_)))),
    ];
    match (foreign.iter().find(|(_, is_there)| *is_there), &select.group_by) {
        (Some((clause, _)), _) => Err(Error::unsupported(clause)),
        (_, GroupByExpr::All(_)) => Err(Error::unsupported("GROUP BY ALL")),
        (_, GroupByExpr::Expressions(items, _)) => Ok((items, select.distinct == Some(ast::Distinct::Distinct))),
    }
}
