//! One `SELECT`.

use datafusion_expr::utils::split_conjunction_owned;
use datafusion_expr::{Expr, LogicalPlan, Operator};
use sqlparser::ast::{
    self, BinaryOperator, GroupByExpr, OrderByExpr, Select, SelectItem, SelectItemQualifiedWildcardKind,
};

use super::expr::{Scope, operands};
use super::subquery::with_subqueries;
use super::window::sort_key;
use super::{Binder, Column, Relation, filter, reads};
use crate::error::{At, Place, fail};
use crate::expr::operators::chain;
use crate::expr::{Field, Typed};
use crate::plan::SortKey;
use crate::syntax::{place, plain_name};
use crate::types::Type;
use crate::{Error, Result, functions};

pub(super) struct Selected {
    pub(super) relation: Relation,
    /// The columns of `ORDER BY`, which the plan has too.
    pub(super) order: Vec<SortKey<Field>>,
    /// The conditions that read the query around it. The plan has the columns that they need.
    pub(super) correlation: Vec<Expr>,
    /// If it also aggregates: its first value, for a left join with the plan, in which a group may have no rows.
    pub(super) unmatched: Option<Typed>,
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
            let (path, options) = match item {
                SelectItem::UnnamedExpr(expr) => {
                    add(own_name(expr), self.expr(expr, scope)?);
                    continue;
                }
                SelectItem::ExprWithAlias { expr, alias } if alias.quote_style.is_none_or(|quote| quote == '`') => {
                    add(Some(&alias.value), self.expr(expr, scope)?);
                    continue;
                }
                SelectItem::Wildcard(options) => (Vec::new(), options),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    let whole = || name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
                    (plain_name(name).map_or_else(|_| whole(), |table| vec![table.clone()]), options)
                }
                _ => return Err(Error::unsupported(format_args!("`{item}`"))),
            };
            let is_in = |column: &&Column| match &path[..] {
                [] => !column.hidden,
                [table] => column.table.as_ref() == Some(&table.value),
                _ => false,
            };
            let columns: Vec<_> = scope.columns.iter().filter(is_in).collect();
            for column in &columns {
                scope.places.entry(column.field.id.clone()).or_insert(options.wildcard_token.0.span.into());
                add(Some(&column.name), column.field.typed());
            }
            match (columns.is_empty() && !path.is_empty()).then(|| scope.resolve(&path)).transpose()? {
                Some(ref row @ Typed { ty: Type::Row(ref fields), .. }) => {
                    for (name, _) in fields {
                        add(Some(name), functions::field(row.clone(), name)?);
                    }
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
