//! `GROUP BY` with no window: a group's row is replaced whenever its results change.

use serde::{Deserialize, Serialize};

use super::accumulator::Accumulator;
use super::changes::{Operator, Out};
use super::{Calls, Keyed};
use crate::value::{Change, Row};

pub(crate) struct Groups(pub(crate) Calls);

/// With so many aggregates, keeping a group's row is quicker than making it again to take it back.
const MANY_CALLS: usize = 4;

/// How many rows it has, its aggregates, and perhaps its row.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Group(i64, Vec<Accumulator>, #[serde(skip)] Option<Row>);

impl Operator for Groups {
    type In = Keyed;
    type State = Group;

    #[inline]
    fn take(&self, Keyed(key, Change(op, row)): Keyed, group: &mut Group, out: &mut Out<'_, '_>) {
        let result =
            |Group(rows, states, _): &Group| (*rows > 0).then(|| key.extended(|out| self.0.finish(states, None, out)));
        let old = group.2.take().or_else(|| result(group));
        if old.is_none() {
            // A row to take back is then of a group that has expired.
            if !op.adds() {
                return;
            }
            group.1 = self.0.start();
        }
        group.0 += op.sign();
        self.0.add(&mut group.1, &row, op.sign());
        if group.0 == 0 {
            *group = Group::default();
        }
        let new = result(group);
        group.2 = new.as_ref().filter(|_| self.0.calls.len() >= MANY_CALLS).cloned();
        out.replace(old, new);
    }
}
