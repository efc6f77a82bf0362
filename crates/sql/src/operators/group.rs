//! `GROUP BY` with no window: a group's row is replaced whenever its results change.

use serde::{Deserialize, Serialize};

use super::accumulator::Accumulator;
use super::changes::{Operator, Out};
use super::{Calls, Keyed};
use crate::value::Change;

pub(crate) struct Groups(pub(crate) Calls);

/// How many rows it has, and its aggregates.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Group(i64, Vec<Accumulator>);

impl Operator for Groups {
    type In = Keyed;
    type State = Group;

    #[inline]
    fn take(&self, Keyed(key, Change(op, row)): Keyed, group: &mut Group, out: &mut Out<'_, '_>) {
        let result =
            |Group(rows, states): &Group| (*rows > 0).then(|| key.extended(|out| self.0.finish(states, None, out)));
        let old = result(group);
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
        out.replace(old, result(group));
    }
}
