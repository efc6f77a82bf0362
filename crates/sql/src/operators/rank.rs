//! Top-N and deduplication: the first rows of each partition in some order.

use std::cmp::Ordering;

use sluiceway::StateMap;

use super::Keyed;
use super::changes::{Operator, Out};
use crate::plan::{SortKey, order};
use crate::value::{Change, Op, Row, Value};

/// Which rows are kept. Of equal ones, those that came first go first.
#[derive(Clone)]
pub(crate) struct Top {
    pub(crate) order: Vec<SortKey<usize>>,
    pub(crate) limit: usize,
    /// Whether each result ends in its row number.
    pub(crate) numbered: bool,
}

impl Top {
    #[inline]
    pub(crate) fn compare(&self, a: &Row, b: &Row) -> Ordering {
        let mut orders =
            self.order.iter().map(|key| order(a.get(key.by), b.get(key.by), key.descending, key.nulls_first));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// Where a new row goes among sorted ones, if it is kept.
    #[inline]
    pub(crate) fn place(&self, rows: &[Row], row: &Row) -> Option<usize> {
        let loses = rows.get(self.limit - 1).is_some_and(|last| self.compare(last, row).is_le());
        (!loses).then(|| rows.partition_point(|kept| self.compare(kept, row).is_le()))
    }

    #[inline]
    pub(crate) fn result(&self, row: &Row, position: usize) -> Row {
        if self.numbered { row.extended(|out| Value::Int(position as i64 + 1).write(out)) } else { row.clone() }
    }

    /// Emits what changes when `row` enters the rows from `position` on, or leaves from just before them.
    fn shift<'a>(
        &self,
        op: Op,
        row: &'a Row,
        position: usize,
        behind: impl Iterator<Item = &'a Row>,
        out: &mut Out<'_, '_>,
    ) {
        let mut behind = behind.take(self.limit - position);
        let mut change = |with: Option<&Row>, without: Option<&Row>, position| {
            let [with, without] = [with, without].map(|row| row.map(|row| self.result(row, position)));
            if op.adds() { out.replace(without, with) } else { out.replace(with, without) }
        };
        if !self.numbered {
            return change(Some(row), behind.nth(self.limit - position - 1), 0);
        }
        let mut with = Some(row);
        for position in position..self.limit {
            let without = behind.next();
            change(with, without, position);
            with = without;
            if with.is_none() {
                break;
            }
        }
    }
}

/// Over rows that are only inserted, of which those that fall out can be forgotten.
impl Operator for Top {
    type In = Keyed;
    type State = Vec<Row>;

    #[inline]
    fn take(&self, Keyed(_, Change(op, row)): Keyed, rows: &mut Vec<Row>, out: &mut Out<'_, '_>) {
        if let Some(position) = self.place(rows, &row) {
            self.shift(op, &row, position, rows[position..].iter(), out);
            rows.truncate(self.limit - 1);
            rows.reserve_exact(usize::from(self.limit == 1));
            rows.insert(position, row);
        }
    }
}

/// Over rows that may be taken back, all of which must be kept. Equal ones go by their other values.
pub(crate) struct UpdatingTop(pub(crate) Top);

impl UpdatingTop {
    /// The row after a value that sorts as it should.
    fn sortable(&self, row: &Row) -> Row {
        Row::build(|out| {
            crate::value::nest(out, |out| {
                self.0.order.iter().for_each(|key| write_sortable(row.get(key.by), key, out))
            });
            out.extend_from_slice(row.bytes());
        })
    }
}

fn write_sortable(value: Value<'_>, key: &SortKey<usize>, out: &mut Vec<u8>) {
    Value::Bool(value.is_null() != key.nulls_first).write(out);
    if key.descending { write_reversed(value, out) } else { value.write(out) }
}

/// Writes a value that sorts the other way round.
fn write_reversed(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => value.write(out),
        Value::Bool(truth) => Value::Bool(!truth).write(out),
        Value::Int(number) => Value::Int(!number).write(out),
        Value::Decimal(digits) => Value::Decimal(!digits).write(out),
        Value::Float(number) => {
            let bits = number.to_bits() as i64;
            Value::Int(!(bits ^ ((bits >> 63) as u64 >> 1) as i64)).write(out);
        }
        // Of two that start alike the longer must come first, so each ends in something greater than any part.
        Value::Bytes(bytes) => crate::value::nest(out, |out| {
            bytes.iter().map(|&byte| 127 - i64::from(byte)).chain([128]).for_each(|part| Value::Int(part).write(out));
        }),
        Value::Nested(_) => crate::value::nest(out, |out| {
            for part in value.parts() {
                Value::Int(part.is_null().into()).write(out);
                write_reversed(part, out);
            }
            Value::Int(2).write(out);
        }),
    }
}

impl Operator for UpdatingTop {
    type In = Keyed;
    /// Each row with how often it is there.
    type State = StateMap<Row, usize>;

    fn take(&self, Keyed(_, Change(op, row)): Keyed, rows: &mut Self::State, out: &mut Out<'_, '_>) {
        let (sortable, top) = (self.sortable(&row), &self.0);
        match rows.get(&sortable).copied() {
            _ if op.adds() => {}
            None => return,
            Some(1) => _ = rows.remove(&sortable),
            Some(count) => _ = rows.insert(sortable.clone(), count - 1),
        }
        let best = || rows.iter().flat_map(|(row, &count)| std::iter::repeat_n(row, count)).take(top.limit);
        let position = best().take_while(|kept| **kept <= sortable).count();
        if position < top.limit {
            let behind: Vec<_> = best().skip(position).map(|kept| Row::new(kept.values().skipping(1).0)).collect();
            top.shift(op, &row, position, behind.iter(), out);
        }
        if op.adds() {
            *rows.get_or_default(sortable) += 1;
        }
    }
}

/// The first rows to come.
pub(crate) struct First(pub(crate) Top);

impl Operator for First {
    type In = Keyed;
    type State = usize;

    #[inline]
    fn take(&self, Keyed(_, Change(op, row)): Keyed, seen: &mut usize, out: &mut Out<'_, '_>) {
        if *seen < self.0.limit {
            out.emit(op, if self.0.numbered { self.0.result(&row, *seen) } else { row });
            *seen += 1;
        }
    }
}

/// The last row to come, or with the position of a time the latest. A change that takes a row back empties the key.
pub(crate) struct Last(pub(crate) Option<usize>);

impl Operator for Last {
    type In = Keyed;
    type State = Option<Row>;

    #[inline]
    fn take(&self, Keyed(_, Change(op, row)): Keyed, kept: &mut Option<Row>, out: &mut Out<'_, '_>) {
        if self.0.zip(kept.as_ref()).is_none_or(|(time, kept)| row.get(time).compare(kept.get(time)).is_ge()) {
            let new = op.adds().then_some(row);
            out.replace(std::mem::replace(kept, new.clone()), new);
        }
    }
}
