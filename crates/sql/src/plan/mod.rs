//! From a bound query to the operators that run it.
//!
//! A query is a DataFusion plan, in which whatever is particular to streams is a [`Step`]. DataFusion's optimizer moves
//! its filters and prunes its columns, and `choose` then picks an operator for each part.

mod choose;
mod explain;
mod join;
mod node;
mod step;

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{JoinType, ScalarValue};
use datafusion_expr::utils::{conjunction, split_binary_owned, split_conjunction};
use datafusion_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator};
use datafusion_optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion_optimizer::optimize_projections::OptimizeProjections;
use datafusion_optimizer::push_down_filter::PushDownFilter;
use datafusion_optimizer::{Optimizer, OptimizerContext};

pub(crate) use self::choose::{Chooser, Clocks};
pub(crate) use self::explain::explain;
pub(crate) use self::node::{Clock, Join, Node, Operation, Pairing, Ranking};
pub(crate) use self::step::{
    Aggregate, AggregateCall, Frame, Function, Kind, Lookup, Over, Rank, Shape, SortKey, Step, Temporal, Unnest, Window,
};
use crate::Result;
use crate::expr::column_of;
use crate::expr::operators::chain;
use crate::syntax::{MAX_DEPTH, too_deep};
use crate::value::Value;

pub(crate) fn optimize(plan: LogicalPlan) -> Result<LogicalPlan> {
    let context = OptimizerContext::new().with_skip_failing_rules(false);
    let run = |plan, rules| Optimizer::with_rules(rules).optimize(plan, &context, |_, _| {});
    let plan = run(plan, vec![Arc::new(PushDownFilter::new()), Arc::new(ExtractEquijoinPredicate::new())])?;
    let plan = plan.transform_up_with_subqueries(limit_rank)?.data;
    let plan = run(plan, vec![Arc::new(OptimizeProjections::new())])?;
    let plan = plan
        .transform_up(|part| match part {
            LogicalPlan::Filter(_) | LogicalPlan::Join(_) => {
                part.map_expressions(|expr| Ok(Transformed::yes(balanced(expr))))
            }
            _ => Ok(Transformed::no(part)),
        })?
        .data;
    // The optimizer writes the expressions of nested queries into each other, and the workers' stacks must hold them.
    let is_too_deep = |part: &LogicalPlan| Ok(part.expressions().iter().any(|expr| depth(expr) > MAX_DEPTH * 3 / 2));
    if plan.exists(is_too_deep)? { Err(too_deep()) } else { Ok(plan) }
}

/// The optimizer leaves a long `AND` or `OR` as deep as it is long.
fn balanced(expr: Expr) -> Expr {
    let Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) = expr else { return expr };
    chain(op, split_binary_owned(expr, op).into_iter().map(balanced).collect()).expect("a chain has operands")
}

fn depth(expr: &Expr) -> usize {
    let mut deepest = 0;
    _ = expr.apply_children(|part| {
        deepest = deepest.max(depth(part));
        Ok(TreeNodeRecursion::Continue)
    });
    deepest + 1
}

/// Turns a filter such as `place <= 3` on a row number into the limit of a top-N.
fn limit_rank(plan: LogicalPlan) -> datafusion_common::Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Filter(Filter { predicate, input, .. }) = &plan else { return Ok(Transformed::no(plan)) };
    let Some(step @ Step { kind: Kind::Rank(rank), .. }) = Step::of(input) else { return Ok(Transformed::no(plan)) };
    let (mut rank, mut others) = (rank.clone(), Vec::new());
    let parts = split_conjunction(predicate);
    for &part in &parts {
        let bound = upper_bound(part, &step.added[0].id);
        rank.limit = rank.limit.into_iter().chain(bound.map(|(most, _)| most.max(1) as usize)).min();
        others.extend((!bound.is_some_and(|(_, is_all)| is_all)).then(|| part.clone()));
    }
    let limited = step.with_kind(Kind::Rank(rank));
    Ok(Transformed::yes(match conjunction(others) {
        Some(others) => LogicalPlan::Filter(Filter::try_new(others, limited.into())?),
        None => limited,
    }))
}

/// The greatest row number that a condition admits, and whether it admits all up to that.
fn upper_bound(condition: &Expr, number: &str) -> Option<(i64, bool)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let (column, op, &value) = match (&**left, &**right) {
        (column, Expr::Literal(ScalarValue::Int64(Some(value)), _)) => (column, *op, value),
        (Expr::Literal(ScalarValue::Int64(Some(value)), _), column) => (column, op.swap()?, value),
        _ => return None,
    };
    match op {
        _ if column_of(column) != Some(number) => None,
        Operator::Eq => Some((value, value == 1)),
        Operator::LtEq => Some((value, value >= 1)),
        Operator::Lt => Some((value.saturating_sub(1), value > 1)),
        _ => None,
    }
}

/// Whether a join keeps the left and the right rows that have no partner.
pub(crate) fn keeps_unmatched(kind: JoinType) -> [bool; 2] {
    [
        matches!(kind, JoinType::Left | JoinType::Full | JoinType::LeftAnti),
        matches!(kind, JoinType::Right | JoinType::Full),
    ]
}

#[inline]
pub(crate) fn order(a: Value<'_>, b: Value<'_>, descending: bool, nulls_first: bool) -> Ordering {
    let reversed = if a.is_null() || b.is_null() { !nulls_first } else { descending };
    if reversed { b.compare(a) } else { a.compare(b) }
}
