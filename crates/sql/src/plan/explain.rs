//! Operators as text: for `EXPLAIN`, and for telling whether a checkpoint's state still fits.

use std::fmt::{self, Display, Write};

use super::{AggregateCall, Clock, Frame, Function, Node, Operation, Pairing, Ranking, Shape, SortKey};
use crate::expr::{Field, show};
use crate::types::listed;

/// A line for each operator, with its inputs below it.
pub(crate) fn explain(node: &Node, depth: usize, out: &mut String) {
    let updates = if node.updating { " [updating]" } else { "" };
    _ = writeln!(out, "{:indent$}{node}{updates}", "", indent = depth * 2);
    node.inputs.iter().for_each(|input| explain(input, depth + 1, out));
}

fn names(fields: &[Field]) -> String {
    listed(fields.iter().map(Field::name))
}

impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.operation {
            Operation::Unit => f.write_str("One row"),
            Operation::Empty => f.write_str("No rows"),
            Operation::Scan(table) => write!(f, "Read {} ({})", table.name, names(&self.fields)),
            Operation::Versions => f.write_str("Versions"),
            Operation::Project(exprs) => {
                let named = |(expr, field): (_, &Field)| match show(expr) {
                    shown if shown == field.name() => shown,
                    shown => format!("{shown} AS {}", field.name()),
                };
                write!(f, "Select {}", listed(exprs.iter().zip(&self.fields).map(named)))
            }
            Operation::Filter(condition) => write!(f, "Filter {}", show(condition)),
            Operation::Union => f.write_str("Union"),
            Operation::Retime(time, earlier) => write!(f, "Time by {}, {earlier} ms behind", time.name()),
            Operation::Window(window) => {
                match window.shape {
                    Shape::Hop { size, slide, .. } => write!(f, "Windows of {size} ms every {slide} ms"),
                    Shape::Cumulate { size, step, .. } => write!(f, "Windows that grow by {step} ms to {size} ms"),
                    Shape::Session { gap } => {
                        write!(f, "Sessions by ({}) with a gap of {gap} ms", names(&window.partition))
                    }
                }?;
                write!(f, " over {}", window.time.name())
            }
            Operation::Aggregate { aggregate, windowed } => {
                let kind = if *windowed { "Window aggregate" } else { "Aggregate" };
                write!(f, "{kind} ({}) by ({})", listed(&aggregate.calls), listed(&aggregate.keys))
            }
            Operation::Rank { rank, ranking, .. } => {
                let kind = match ranking {
                    Ranking::Windowed => "Window top",
                    Ranking::First(_) => "First",
                    Ranking::Last(_) => "Last",
                    Ranking::Top => "Top",
                };
                let limit = rank.limit.map_or("all".to_owned(), |limit| limit.to_string());
                write!(f, "{kind} {limit} by ({}) in the order ({})", listed(&rank.partition), listed(&rank.order))
            }
            Operation::Over(over, clock) => {
                write!(f, "Over ({}) by ({}) ", listed(&over.calls), listed(&over.partition))?;
                match over.frame {
                    Frame::Rows(Some(rows)) => write!(f, "back {rows} rows"),
                    Frame::Range(Some(micros)) => write!(f, "back {} ms", micros / 1000),
                    Frame::Rows(None) | Frame::Range(None) => f.write_str("from the start"),
                }?;
                f.write_str(if *clock == Clock::Event { " of event time" } else { " of processing time" })
            }
            Operation::Sort => f.write_str("Sort by time"),
            Operation::Unnest(unnest) => write!(f, "Unnest {}", unnest.of.name()),
            Operation::Join(join) => {
                match join.pairing {
                    Pairing::Regular => write!(f, "Regular join"),
                    Pairing::Interval(from, to) => write!(f, "Interval join from {from} ms to {to} ms"),
                    Pairing::Window => write!(f, "Window join"),
                    Pairing::AsOf => write!(f, "Temporal join"),
                }?;
                let keys = join.keys.iter().map(|(left, right)| format!("{} = {}", show(left), show(right)));
                write!(f, " ({}) on ({})", join.kind.to_string().to_lowercase(), listed(keys))?;
                join.condition.iter().try_for_each(|condition| write!(f, " where {}", show(condition)))
            }
            Operation::Lookup(lookup) => {
                write!(f, "Look up {} by ({})", lookup.table.name, listed(lookup.key.iter().map(|(field, _)| field)))
            }
        }
    }
}

impl Display for AggregateCall<Field> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.function {
            Function::Count => "COUNT",
            Function::Sum => "SUM",
            Function::Avg => "AVG",
            Function::Min => "MIN",
            Function::Max => "MAX",
            Function::Variance { sample: true } => "VAR_SAMP",
            Function::Variance { sample: false } => "VAR_POP",
            Function::FirstValue => "FIRST_VALUE",
            Function::LastValue => "LAST_VALUE",
            Function::ListAgg(_) => "LISTAGG",
            Function::ArrayAgg { .. } => "ARRAY_AGG",
            Function::Collect => "COLLECT",
            Function::Rank { dense: false } => "RANK",
            Function::Rank { dense: true } => "DENSE_RANK",
            Function::Lag(rows) => &format!("LAG {rows}"),
        };
        write!(f, "{name}({}{})", if self.distinct { "DISTINCT " } else { "" }, listed(&self.args))?;
        self.filter.iter().try_for_each(|filter| write!(f, " where {}", filter.name()))
    }
}

impl Display for SortKey<Field> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.by.name())?;
        f.write_str(match (self.descending, self.nulls_first) {
            (false, true) => "",
            (false, false) => " NULLS LAST",
            (true, true) => " DESC NULLS FIRST",
            (true, false) => " DESC",
        })
    }
}
