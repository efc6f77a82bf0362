//! `OVER`: each row with the aggregates of its frame. Rows come in the order of their times.

use serde::{Deserialize, Serialize};
use sluiceway::StateList;

use super::accumulator::Accumulator;
use super::changes::{Operator, Out};
use super::{Calls, Keyed};
use crate::plan::Frame;
use crate::value::{Change, Op, Row};

pub(crate) struct Frames {
    pub(crate) calls: Calls,
    pub(crate) frame: Frame,
    /// The positions in a row of what `calls` read, and then of its time.
    pub(crate) operands: Vec<usize>,
    /// Whether rows with one time are in each other's frames, and so must wait for each other.
    pub(crate) has_peers: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Partition {
    states: Vec<Accumulator>,
    /// The operands of the rows in a frame that has a bound.
    framed: StateList<Row>,
    peers: Vec<Row>,
}

impl Frames {
    fn operands(&self, row: &Row) -> Row {
        Row::of(self.operands.iter().map(|&position| row.get(position)))
    }

    fn emit(&self, row: &Row, operands: Option<&Row>, partition: &Partition, out: &mut Out<'_, '_>) {
        out.emit(Op::Insert, row.extended(|out| self.calls.finish(&partition.states, operands, out)));
    }
}

impl Operator for Frames {
    type In = Keyed;
    type State = Partition;

    fn take(&self, Keyed(_, Change(_, row)): Keyed, partition: &mut Partition, out: &mut Out<'_, '_>) {
        if partition.states.is_empty() {
            partition.states = self.calls.start();
        }
        let (operands, Partition { states, framed, .. }) = (self.operands(&row), &mut *partition);
        let time = |operands: &Row| operands.get(self.operands.len() - 1).int();
        while let Some(oldest) = framed.front().filter(|oldest| match self.frame {
            Frame::Rows(Some(rows)) => framed.len() as i64 > rows,
            Frame::Range(Some(length)) => time(oldest) < time(&operands).saturating_sub(length),
            _ => false,
        }) {
            self.calls.add(states, oldest, -1);
            framed.pop_front();
        }
        self.calls.add(states, &operands, 1);
        if self.has_peers {
            partition.peers.push(row);
            out.timer_now();
        } else {
            self.emit(&row, Some(&operands), partition, out);
        }
        if self.calls.retracts {
            partition.framed.push(operands);
        }
    }

    fn timer(&self, partition: &mut Partition, out: &mut Out<'_, '_>) {
        std::mem::take(&mut partition.peers).iter().for_each(|row| self.emit(row, None, partition, out));
    }
}
