//! Changes as the outputs that hold a table take them: by key, or all at the end.

use sluiceway::{Context, Process, Results, Timestamp};

use super::changes::{Operator, Out};
use super::rank::Top;
use super::{Bag, Keyed};
use crate::value::{Change, Op, Row};

/// Keeps one row for each key, where a query may have several at a time, or send the new before it takes back the old.
pub(crate) struct OnePerKey;

impl Operator for OnePerKey {
    type In = Keyed;
    /// The latest last.
    type State = Vec<Row>;

    fn take(&self, Keyed(_, Change(op, row)): Keyed, rows: &mut Vec<Row>, out: &mut Out<'_, '_>) {
        let old = rows.last().cloned();
        if op.adds() {
            rows.push(row);
        } else if let Some(position) = rows.iter().position(|kept| *kept == row) {
            rows.remove(position);
        }
        out.replace(old, rows.last().cloned());
    }
}

/// Leaves only the changes that put a row, and those that delete a key for which the same cause puts none.
pub(crate) fn upserts(mut batch: Vec<Keyed>, results: &mut Results<'_, Change>) {
    let mut start = 0;
    while start < batch.len() {
        let group = results.with_one_cause(start);
        start = group.end;
        let (keys, mut changes): (Vec<_>, Vec<_>) =
            batch[group.clone()].iter_mut().map(|Keyed(key, change)| (&*key, change)).unzip();
        let put: hashbrown::HashSet<_> =
            keys.iter().zip(&changes).filter(|(_, it)| it.0.adds()).map(|(key, _)| key.bytes()).collect();
        for ((position, key), Change(op, row)) in group.zip(&keys).zip(&mut changes) {
            if op.adds() || !put.contains(key.bytes()) {
                results.emit(position, Change(if op.adds() { *op } else { Op::Delete }, std::mem::take(row)));
            }
        }
    }
}

/// Gives the rows that are left when the input ends, in this order.
pub(crate) struct AtTheEnd(pub(crate) Top);

impl Process<(), Change> for AtTheEnd {
    type State = Bag<i64>;
    type Out = Change;

    fn record(&self, Change(op, row): Change, rows: &mut Bag<i64>, cx: &mut Context<'_, (), Change>) {
        rows.count(&row, op.sign());
        cx.wall_timer_at(Timestamp::MAX);
    }

    fn timer(&self, _: Timestamp, rows: &mut Bag<i64>, cx: &mut Context<'_, (), Change>) {
        self.0.sorted(&std::mem::take(rows)).for_each(|row| cx.emit(Change::insert(row.clone())));
    }
}

impl Top {
    /// Each row as often as it is there. Equal ones go by their other values.
    pub(crate) fn sorted<'a>(&self, rows: &'a Bag<i64>) -> impl Iterator<Item = &'a Row> + use<'a> {
        let mut rows: Vec<_> = rows.iter().collect();
        rows.sort_by(|a, b| self.compare(&a.0, &b.0).then_with(|| a.0.cmp(&b.0)));
        rows.into_iter().flat_map(|(row, count)| std::iter::repeat_n(row, *count as usize))
    }
}
