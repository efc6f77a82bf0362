//! From syntax to a logical plan: finding names, and giving each expression Flink's type.
//!
//! DataFusion's own SQL planner is not used, as it differs from Flink in the types of literals, decimals, casts and
//! aggregates, and loses the places that errors need.

mod calls;
mod expr;
mod from;
mod group;
mod query;
mod select;
mod subquery;
mod table;
mod window;

use datafusion_common::{JoinConstraint, JoinType, NullEquality};
use datafusion_expr::{Expr, Filter, Join, LogicalPlan, Projection};
use sqlparser::ast::Ident;

use crate::catalog::Catalog;
use crate::error::fail;
use crate::expr::{Field, Typed, column_of, show};
use crate::syntax::{MAX_DEPTH, too_deep};
use crate::value::time::Zone;
use crate::{Error, Result};

/// Views can double a plan with each level, so its parts are counted too.
const MAX_PLAN_PARTS: usize = 5000;
const MAX_PLAN_DEPTH: usize = 2 * MAX_DEPTH;

/// A plan, and the names that a query knows its columns by. The plan may have more.
#[derive(Clone)]
pub(crate) struct Relation {
    pub(crate) plan: LogicalPlan,
    pub(crate) columns: Vec<Column>,
}

#[derive(Clone)]
pub(crate) struct Column {
    table: Option<String>,
    pub(crate) name: String,
    pub(crate) field: Field,
    /// Whether `USING` has put another in its place, so that only its table's name finds it.
    hidden: bool,
}

impl Column {
    fn new(name: &str, field: Field) -> Self {
        Self { table: None, name: name.to_owned(), field, hidden: false }
    }
}

pub(crate) struct Binder<'a> {
    catalog: &'a mut Catalog,
    zone: Zone,
    /// The queries of `WITH`, innermost last.
    ctes: Vec<(String, Relation)>,
    depth: usize,
}

impl<'a> Binder<'a> {
    pub(crate) fn new(catalog: &'a mut Catalog) -> Self {
        Self { zone: catalog.config.zone, catalog, ctes: Vec::new(), depth: 0 }
    }

    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        let bound = if self.depth > MAX_DEPTH { Err(too_deep()) } else { bind(self) };
        self.depth -= 1;
        bound
    }

    /// A relation of just these values, each in a new column.
    fn project(&mut self, plan: LogicalPlan, values: Vec<(String, Typed)>) -> Result<Relation> {
        let fields = values.iter().map(|(name, value)| self.catalog.names.fresh(name, value.ty.clone()));
        let columns: Vec<_> = fields.map(|field| Column::new(field.name(), field.clone())).collect();
        let exprs = values.into_iter().zip(&columns).map(|((_, value), column)| value.expr.alias(&column.field.id));
        Ok(Relation { plan: projection(plan, exprs.collect())?, columns })
    }

    /// The same under new ids, so that a table or view can meet itself.
    fn copy(&mut self, relation: Relation) -> Result<Relation> {
        self.project(relation.plan, relation.columns.into_iter().map(|it| (it.name, it.field.typed())).collect())
    }

    /// A column for a value. `extend` must then add it to the plan, unless it is there already.
    fn column_for(&mut self, value: &Typed, added: &mut Vec<(Field, Expr)>) -> Field {
        let existing = column_of(&value.expr).map(|id| self.catalog.names.find(id));
        let earlier =
            || added.iter().find(|(field, expr)| *expr == value.expr && field.ty == value.ty).map(|it| it.0.clone());
        existing.filter(|field| field.ty == value.ty).or_else(earlier).unwrap_or_else(|| {
            let field = self.catalog.names.fresh(&show(&value.expr), value.ty.clone());
            added.push((field.clone(), value.expr.clone()));
            field
        })
    }

    /// Gives the columns these names, if there are any.
    pub(crate) fn rename(relation: &mut Relation, names: &[Ident]) -> Result<()> {
        if let Some(first) = names.first().filter(|_| names.len() != relation.columns.len()) {
            let message = format!("{} names are given for {} columns", names.len(), relation.columns.len());
            return Err(Error::new(message).at(first.span));
        }
        relation.columns.iter_mut().zip(names).for_each(|(column, name)| column.name.clone_from(&name.value));
        Ok(())
    }
}

fn projection(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs, plan.into())?))
}

/// Adds columns. Even with none, this gives the optimizer a place to drop those that the next step would only store.
fn extend(plan: LogicalPlan, added: Vec<(Field, Expr)>) -> Result<LogicalPlan> {
    let kept = plan.schema().columns().into_iter().map(Expr::Column);
    let exprs = kept.chain(added.into_iter().map(|(field, expr)| expr.alias(field.id))).collect();
    projection(plan, exprs)
}

fn filter(plan: LogicalPlan, condition: Option<Expr>) -> Result<LogicalPlan> {
    Ok(match condition {
        Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, plan.into())?),
        None => plan,
    })
}

fn join(left: LogicalPlan, right: LogicalPlan, kind: JoinType, condition: Option<Expr>) -> Result<LogicalPlan> {
    let (on, nulls) = (JoinConstraint::On, NullEquality::NullEqualsNothing);
    checked(LogicalPlan::Join(Join::try_new(left.into(), right.into(), Vec::new(), condition, kind, on, nulls, false)?))
}

fn checked(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (mut open, mut parts) = (vec![(&plan, 1)], 0);
    while let Some((part, depth)) = open.pop() {
        parts += 1;
        if depth > MAX_PLAN_DEPTH {
            return Err(too_deep());
        } else if parts > MAX_PLAN_PARTS {
            fail!("the query is too large; with its views written out, it has over {MAX_PLAN_PARTS} steps");
        }
        open.extend(part.inputs().into_iter().map(|input| (input, depth + 1)));
    }
    Ok(plan)
}

/// Whether an expression reads any of these columns.
fn reads(expr: &Expr, columns: &[Column]) -> bool {
    expr.column_refs().iter().any(|read| columns.iter().any(|column| column.field.id == read.name))
}
