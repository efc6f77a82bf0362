//! Joins of two streams, and of a stream with a database.

use std::cell::Cell;
use std::time::Duration;

use datafusion_common::JoinType;
use serde::{Deserialize, Serialize};
use sluiceway::join::{Offset, Outer};
use sluiceway::{KeyedStream, Stream};

use super::{Builder, Flow};
use crate::expr::{Program, storage};
use crate::operators::join::{Pairs, Regular, Sided, lone_key};
use crate::operators::window::LocalWindows;
use crate::operators::{ByKey, HasKey};
use crate::plan::{Join, Lookup, Node, Pairing, keeps_unmatched};
use crate::value::{Change, Fault, Row};
use crate::{Error, Result};

/// A row in a join by time: its key, its change, and whether a semi join has given it yet.
#[derive(Clone, Serialize, Deserialize)]
struct Waiting(Row, Change, Cell<bool>);

impl HasKey for Waiting {
    #[inline]
    fn key(&self) -> &Row {
        &self.0
    }
}

impl Builder<'_> {
    pub(super) fn join(&mut self, join: &Join, node: &Node) -> Result<Flow> {
        // An inner join's condition is quicker as a filter on whole batches of its results.
        let (after, within) = if join.kind == JoinType::Inner {
            (join.condition.as_ref(), None)
        } else {
            (None, join.condition.as_ref())
        };
        let fields = || node.inputs.iter().flat_map(|input| &input.fields);
        let condition = within.map(|condition| {
            let mut program = Program::new(fields().map(|field| storage(&field.ty)).collect());
            program.filter(condition, &|id| fields().position(|field| field.id == id)).map(|()| program)
        });
        let nulls = [0, 1].map(|side| Row::nulls(node.inputs[side].fields.len()));
        let pairs = Pairs { kind: join.kind, condition: condition.transpose()?, nulls };
        let stream = if join.pairing == Pairing::Regular {
            let (left, right) = (self.side(join, node, 0, Sided)?, self.side(join, node, 1, Sided)?);
            let both = left.connect(right).map(|left| left, |right| right).by_key();
            self.keeping("join", node)
                .run(both, Regular { pairs, updating: [0, 1].map(|side| node.inputs[side].updating) })
        } else {
            self.join_by_time(join, pairs, node)?
        };
        after.into_iter().try_fold(Flow::new(stream, &node.fields), Flow::filter)
    }

    fn side<T: Send + 'static>(
        &mut self,
        join: &Join,
        node: &Node,
        side: usize,
        make: fn(Row, bool, Change) -> T,
    ) -> Result<Stream<T>> {
        let (input, nulls_match, is_right) = (&node.inputs[side], join.nulls_match, side == 1);
        let key = join.keys.iter().map(|(left, right)| if is_right { right } else { left }).cloned();
        self.flow(input)?.keyed_with(key, &input.fields, move |key, change| {
            let can_match = nulls_match || !key.values().any(|value| value.is_null());
            make(if can_match { key } else { lone_key(is_right, &change.1) }, is_right, change)
        })
    }

    fn join_by_time(&mut self, join: &Join, pairs: Pairs, node: &Node) -> Result<Stream<Change>> {
        let mut side = |side| -> Result<KeyedStream<Row, Waiting>> {
            Ok(self.side(join, node, side, |key, _, change| Waiting(key, change, Cell::new(false)))?.by_key())
        };
        let (both, [left, right]) = (side(0)?.join(side(1)?), keeps_unmatched(join.kind));
        let offset = |millis: i64| if millis < 0 { Offset::Before } else { Offset::After }(Duration::from_millis(millis.unsigned_abs()));
        let results = match join.pairing {
            Pairing::Interval(from, to) => both
                .between(offset(from), offset(to))
                .matching(Outer { left, right }, move |a, b| combine(&pairs, a, b)),
            Pairing::Window => {
                both.window(LocalWindows::attached()).matching(Outer { left, right }, move |a, b| combine(&pairs, a, b))
            }
            _ => both.as_of().left_outer(move |row, version| {
                let paired = version
                    .filter(|version| version.1.0.adds())
                    .and_then(|version| combine(&pairs, Some(row), Some(version)));
                paired.unwrap_or_else(|| Ok(left.then(|| pairs.alone(0, &row.1.1))))
            }),
        };
        Ok(self.keeping("join", node).label(results).map_batch(|batch, results| {
            for (position, result) in batch.into_iter().enumerate() {
                match result {
                    Ok(row) => row.into_iter().for_each(|row| results.emit(position, Change::insert(row))),
                    Err(fault) => results.reject(position, fault),
                }
            }
        }))
    }

    pub(super) fn look_up(&mut self, lookup: &Lookup, input: &Node) -> Result<Stream<Change>> {
        let (key, columns): (Vec<_>, Vec<_>) = lookup.key.iter().cloned().unzip();
        let (rows, table) = (self.flow(input)?.keyed(&key, &input.fields), &lookup.table);
        let found =
            table.connector()?.look_up(rows, &columns).map_err(|error: Error| error.at(table.definition.name.span))?;
        let purpose = format!("rows ({})", crate::types::listed(&input.fields));
        Ok(found.serving(&purpose).name(self.steps.name(&format!("look up {}", table.name))))
    }
}

/// `None` if the two are no pair. A pair may still give no row, as in an anti join.
fn combine(pairs: &Pairs, left: Option<&Waiting>, right: Option<&Waiting>) -> Option<Result<Option<Row>, Fault>> {
    let (Some(Waiting(_, Change(_, row), was_given)), Some(Waiting(_, Change(_, other), _))) = (left, right) else {
        return Some(Ok(left.or(right).map(|alone| pairs.alone(usize::from(left.is_none()), &alone.1.1))));
    };
    let joined = row.joined(other);
    match pairs.condition.as_ref().map(|_| pairs.matching(std::slice::from_ref(&joined))) {
        Some(Err(fault)) => Some(Err(fault)),
        Some(Ok(found)) if found.is_empty() => None,
        _ if pairs.gives_pairs() => Some(Ok(Some(joined))),
        _ => Some(Ok((pairs.kind == JoinType::LeftSemi && !was_given.replace(true)).then(|| row.clone()))),
    }
}
