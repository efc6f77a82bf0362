//! Picks a join's operator: one that frees its rows as time passes, wherever the condition allows.

use std::sync::Arc;

use datafusion_common::{JoinType, NullEquality, ScalarValue};
use datafusion_expr::utils::{conjunction, split_conjunction};
use datafusion_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

use super::choose::{numbered_first, plain};
use super::node::Role;
use super::{Chooser, Clock, Join, Kind, Node, Operation, Pairing, Step, Temporal, keeps_unmatched};
use crate::Result;
use crate::error::fail;
use crate::expr::{Field, column_of};
use crate::value::time::MILLISECOND;

impl Chooser<'_> {
    pub(super) fn join(&mut self, logical: &datafusion_expr::Join) -> Result<Node> {
        let (mut left, mut right) = (self.node(&logical.left)?, self.node(&logical.right)?);
        let (kind, nulls_match) = (logical.join_type, logical.null_equality == NullEquality::NullEqualsNull);
        let mut join = Join {
            kind,
            pairing: Pairing::Regular,
            keys: logical.on.clone(),
            nulls_match,
            condition: logical.filter.clone(),
        };
        let keeps = keeps_unmatched(kind);
        let mut columns: [Vec<_>; 2] = [plain(left.fields.clone()).collect(), plain(right.fields.clone()).collect()];
        if same_window(&join, &left, &right) {
            join.pairing = Pairing::Window;
            for (side, input) in [&left, &right].into_iter().enumerate().filter(|(side, _)| !keeps[1 - side]) {
                columns[side] = input.columns().collect();
            }
        } else if let Some(Span { times, from, to, others }) = span(&join, &left, &right) {
            let clock;
            ((left, clock), right) =
                (self.timed(left, &times[0], "a join")?, self.timed(right, &times[1], "a join")?.0);
            (join.pairing, join.condition) = (Pairing::Interval(from, to), others);
            let role = Role::Time(clock, Some(from.unsigned_abs().max(to.unsigned_abs())));
            columns.iter_mut().flatten().filter(|(field, _)| times.contains(field)).for_each(|column| column.1 = role);
        }
        let sides = if matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti) { 1 } else { 2 };
        let takes_back = join.pairing == Pairing::Regular && keeps.contains(&true);
        let node = Node::new(Operation::Join(join), vec![left, right], columns.into_iter().take(sides).flatten());
        Ok(Node { updating: node.updating || takes_back, ..node })
    }

    pub(super) fn temporal(&mut self, temporal: &Temporal, left: Arc<Node>, right: &LogicalPlan) -> Result<Node> {
        let (left, Clock::Event) = self.timed(left, &temporal.time, "FOR SYSTEM_TIME AS OF")? else {
            fail!("only a jdbc table can be joined as of processing time");
        };
        let right = self.versions(right)?;
        let (mut keys, mut others) = (Vec::new(), split_conjunction(&temporal.condition));
        let Some(primary_key) = &right.key else { fail!("the condition must equate the versioned table's whole key") };
        for field in primary_key {
            let equated = |part: &Expr| match part {
                Expr::BinaryExpr(BinaryExpr { left: a, op: Operator::Eq, right: b }) => [(a, b), (b, a)]
                    .into_iter()
                    .find(|(value, key)| column_of(key) == Some(&field.id) && reads_only(value, &left))
                    .map(|(value, _)| (**value).clone()),
                _ => None,
            };
            let Some((nth, value)) = others.iter().enumerate().find_map(|(nth, part)| Some((nth, equated(part)?)))
            else {
                fail!(
                    "the condition must equate the versioned table's key `{}` with a value of its type",
                    field.name()
                );
            };
            keys.push((value, field.expr()));
            others.remove(nth);
        }
        let kind = if temporal.outer { JoinType::Left } else { JoinType::Inner };
        let condition = conjunction(others.into_iter().cloned());
        let join = Join { kind, pairing: Pairing::AsOf, keys, nulls_match: false, condition };
        let columns = left.columns().chain(plain(right.fields.clone()));
        Ok(Node { updating: false, ..Node::new(Operation::Join(join), vec![left, right], columns) })
    }

    /// Every version of each row, at the time from which it holds.
    fn versions(&mut self, plan: &LogicalPlan) -> Result<Arc<Node>> {
        Ok(Arc::new(match (plan, Step::of(plan)) {
            (LogicalPlan::Projection(projection), _) => {
                let input = self.versions(&projection.input)?;
                self.project(projection, input)
            }
            (_, Some(Step { kind: Kind::Scan(table), .. }))
                if table.watermark.is_some() && !table.primary_key.is_empty() =>
            {
                let scan = self.node(plan)?;
                self.start_clock(&scan, Clock::Event)?;
                Node::over(Operation::Versions, scan)
            }
            (_, Some(step @ Step { kind: Kind::Rank(rank), .. }))
                if rank.limit == Some(1) && matches!(&rank.order[..], [key] if key.descending) =>
            {
                let input = self.node(&step.inputs[0])?;
                let (input, Clock::Event) = self.timed(input, &rank.order[0].by, "a versioned view")? else {
                    fail!("a versioned view must be ordered by event time");
                };
                Node { key: Some(rank.partition.clone()), ..numbered_first(input, &step.added[0]) }
            }
            _ => fail!(
                "FOR SYSTEM_TIME AS OF needs a table with a primary key and a watermark, a view that keeps each key's \
                 last row and filters no further, or a jdbc table"
            ),
        }))
    }
}

fn reads_only(expr: &Expr, node: &Node) -> bool {
    expr.column_refs().iter().all(|column| node.position(&column.name).is_some())
}

fn same_window(join: &Join, left: &Node, right: &Node) -> bool {
    let columns = join.keys.iter().filter_map(|(a, b)| column_of(a).zip(column_of(b)));
    left.window_among(columns.filter(|&(a, b)| left.role(a) == right.role(b)).map(|(a, _)| a)).is_some()
}

/// Where a condition puts the right row's time from the left's, in milliseconds.
struct Span {
    times: [Field; 2],
    from: i64,
    to: i64,
    /// The rest of the condition.
    others: Option<Expr>,
}

fn span(join: &Join, left: &Node, right: &Node) -> Option<Span> {
    let equalities: Vec<_> =
        join.keys.iter().filter(|_| !join.nulls_match).map(|(a, b)| a.clone().eq(b.clone())).collect();
    let parts = join.condition.iter().flat_map(split_conjunction);
    let (mut times, mut from, mut to, mut others) = (None, None, None::<i64>, Vec::new());
    let mut narrow = |part: &Expr| {
        let (pair, op, micros) = bound(part, left, right)?;
        if *times.get_or_insert(pair.clone()) != pair || micros % MILLISECOND != 0 {
            return None;
        }
        let millis = micros / MILLISECOND;
        if matches!(op, Operator::Eq | Operator::GtEq | Operator::Gt) {
            from = from.max(Some(millis + i64::from(op == Operator::Gt)));
        }
        if matches!(op, Operator::Eq | Operator::LtEq | Operator::Lt) {
            to = to.into_iter().chain([millis - i64::from(op == Operator::Lt)]).min();
        }
        Some(())
    };
    others.extend(parts.filter(|part| narrow(part).is_none()).cloned());
    equalities.iter().for_each(|equality| _ = narrow(equality));
    let span = Span { times: times?, from: from?, to: to?, others: conjunction(others) };
    (span.from <= span.to && !left.updating && !right.updating).then_some(span)
}

/// A comparison of time attributes, as `right - left OP microseconds`.
fn bound(condition: &Expr, left: &Node, right: &Node) -> Option<([Field; 2], Operator, i64)> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    let Expr::BinaryExpr(BinaryExpr { left: a, op: op @ (Eq | Lt | LtEq | Gt | GtEq), right: b }) = condition else {
        return None;
    };
    let (a, b) = (shifted(a)?, shifted(b)?);
    let (of_right, op, of_left) = if right.position(a.0).is_some() { (a, *op, b) } else { (b, op.swap()?, a) };
    let (Role::Time(clock, _), Role::Time(same, _)) = (left.role(of_left.0), right.role(of_right.0)) else {
        return None;
    };
    let times = [left.fields[left.position(of_left.0)?].clone(), right.fields[right.position(of_right.0)?].clone()];
    (clock == same).then_some((times, op, of_left.1.checked_sub(of_right.1)?))
}

/// A column plus a constant.
fn shifted(expr: &Expr) -> Option<(&str, i64)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return Some((column_of(expr)?, 0)) };
    let ((column, before), &Expr::Literal(ScalarValue::Int64(Some(shift)), _)) = (shifted(left)?, &**right) else {
        return None;
    };
    match op {
        Operator::Plus => Some((column, before.checked_add(shift)?)),
        Operator::Minus => Some((column, before.checked_sub(shift)?)),
        _ => None,
    }
}
