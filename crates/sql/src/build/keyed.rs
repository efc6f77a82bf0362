//! The operators that keep state for each key for as long as the job runs.

use sluiceway::{Dedup, Stream};

use super::{Builder, position};
use crate::Result;
use crate::expr::Field;
use crate::operators::ByKey;
use crate::operators::Calls;
use crate::operators::group::Groups;
use crate::operators::over::Frames;
use crate::operators::rank::{First, Last, Top, UpdatingTop};
use crate::plan::{Aggregate, AggregateCall, Clock, Frame, Node, Over, Rank, Ranking};
use crate::value::Change;

/// The calls, and the columns of the rows that they take.
pub(super) fn calls(calls: &[AggregateCall<Field>], retracts: bool) -> (Calls, Vec<Field>) {
    let mut operands = Vec::new();
    for operand in calls.iter().flat_map(AggregateCall::operands) {
        operands.extend((!operands.contains(operand)).then(|| operand.clone()));
    }
    let calls = calls.iter().map(|call| call.map(|operand| position(&operands, operand))).collect();
    (Calls { calls, retracts }, operands)
}

impl Builder<'_> {
    pub(super) fn group(&mut self, aggregate: &Aggregate, node: &Node) -> Result<Stream<Change>> {
        let (calls, operands) = calls(&aggregate.calls, node.inputs[0].updating);
        let rows = self.flow(&node.inputs[0])?.keyed(&aggregate.keys, &operands);
        Ok(self.keeping("aggregate", node).run(rows.by_key(), Groups(calls)))
    }

    pub(super) fn rank(
        &mut self,
        rank: &Rank,
        ranking: Ranking,
        numbered: bool,
        node: &Node,
    ) -> Result<Stream<Change>> {
        let input = &node.inputs[0];
        let order: Vec<_> = rank.order.iter().map(|key| key.with(position(&input.fields, &key.by))).collect();
        let (time, top) =
            (order.first().map(|key| key.by), Top { order, limit: rank.limit.unwrap_or(usize::MAX), numbered });
        if ranking == Ranking::Windowed {
            return self.window_top(rank, top, node);
        }
        let mut rows = self.flow(input)?.keyed(&rank.partition, &input.fields);
        if ranking == Ranking::First(Clock::Event) {
            rows = self.keeping("sort", node).label(rows.in_time_order());
        }
        let (keeping, rows) = (self.keeping("rank", node), rows.by_key());
        Ok(match ranking {
            Ranking::First(_) if top.limit == 1 && keeping.ttl.is_none() => {
                keeping.label(rows.dedup(Dedup::exact())).map(|keyed| keyed.1)
            }
            Ranking::First(_) => keeping.run(rows, First(top)),
            Ranking::Last(clock) => keeping.run(rows, Last(time.filter(|_| clock == Clock::Event))),
            _ if input.updating => keeping.run(rows, UpdatingTop(top)),
            _ => keeping.run(rows, top),
        })
    }

    pub(super) fn over(&mut self, over: &Over, clock: Clock, node: &Node) -> Result<Stream<Change>> {
        let input = &node.inputs[0];
        let (calls, operands) = calls(&over.calls, matches!(over.frame, Frame::Rows(Some(_)) | Frame::Range(Some(_))));
        let operands = operands.iter().chain([&over.time]).map(|operand| position(&input.fields, operand)).collect();
        let mut rows = self.flow(input)?.keyed(&over.partition, &input.fields);
        if clock == Clock::Event {
            rows = self.keeping("sort", node).label(rows.in_time_order());
        }
        let has_peers = clock == Clock::Event && matches!(over.frame, Frame::Range(_));
        Ok(self.keeping("over", node).run(rows.by_key(), Frames { calls, frame: over.frame, operands, has_peers }))
    }
}
