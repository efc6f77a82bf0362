//! Windows, and the aggregates and rankings that fire when they close.

use sluiceway::aggregate::{self, Count};
use sluiceway::window::{Session, Window, Windowed};
use sluiceway::{Data, Stream};

use super::flow::{Pending, Slot};
use super::keyed::calls;
use super::{Builder, Flow};
use crate::Result;
use crate::expr::{Field, column_of, storage};
use crate::operators::ByKey;
use crate::operators::Keyed;
use crate::operators::changes::Keeping;
use crate::operators::rank::Top;
use crate::operators::window::{LocalWindows, Timeline, Totals};
use crate::plan::{self, Aggregate, AggregateCall, Function, Node, Operation, Rank, Shape, SortKey};
use crate::types::BIGINT;
use crate::value::{Change, Row, Value};

/// A top-N of all of each window's groups, by at most two integers.
pub(super) struct Best {
    limit: usize,
    order: Vec<SortKey<Field>>,
}

impl Builder<'_> {
    pub(super) fn window(&mut self, window: &plan::Window, node: &Node) -> Result<Flow> {
        let mut flow = self.flow(&node.inputs[0])?.with_windows();
        let (timeline, keeping) = (Timeline::new(&window.time.ty, self.config.zone), self.keeping("session", node));
        let partition = window.partition.iter().map(|field| flow.slot(field)).collect();
        flow.windows = Some(Pending { shape: window.shape, timeline, partition, keeping });
        node.fields[node.fields.len() - 3..]
            .iter()
            .enumerate()
            .for_each(|(nth, field)| flow.define(field, Slot::Window(nth)));
        Ok(flow)
    }

    pub(super) fn window_aggregate(&mut self, aggregate: &Aggregate, node: &Node, best: Option<Best>) -> Result<Flow> {
        let (calls, operands) = calls(&aggregate.calls, false);
        let mut flow = self.flow(&node.inputs[0])?;
        let keys: Vec<_> = aggregate.keys.iter().map(|key| flow.slot(key)).collect();
        let can_use_panes = flow.windows.as_ref().is_some_and(|Pending { shape, partition, .. }| {
            let is_partition = || {
                keys.iter().all(|key| matches!(key, Slot::Window(_)) || partition.contains(key))
                    && partition.iter().all(|it| keys.contains(it))
            };
            flow.values(&operands).len() == operands.len()
                && (!matches!(shape, Shape::Session { .. }) || is_partition())
        });
        if !can_use_panes {
            flow = flow.with_windows();
        }
        let (bounds, mut fields): (Vec<_>, Vec<_>) = node
            .fields
            .iter()
            .cloned()
            .partition(|field| aggregate.keys.contains(field) && matches!(flow.slot(field), Slot::Window(_)));
        let bounds: Vec<_> = bounds.into_iter().map(|field| (flow.slot(&field), field)).collect();
        let (pending, key) = (flow.windows.take(), flow.values(&aggregate.keys));
        let order = |best: &Best| {
            best.order
                .iter()
                .map(|key| Some(key.with(fields.iter().position(|it| *it == key.by)?)))
                .collect::<Option<_>>()
        };
        let best = best.filter(|_| can_use_panes).and_then(|best| Some((best.limit, order(&best)?)));
        let cutting = Cutting {
            windows: pending
                .as_ref()
                .map_or(Ok(LocalWindows::attached()), |it| LocalWindows::new(it.shape, it.timeline)),
            timeline: pending.map(|pending| pending.timeline),
            keys: key.len(),
            best,
            keeping: self.keeping("window", node),
        };
        let operands = flow.values(&operands);
        let rows = flow.keyed_by(&key, &operands);
        let stream = match &calls.calls[..] {
            [AggregateCall { function: Function::Count, filter: None, .. }] if operands.is_empty() => {
                cutting.run(rows, Count)
            }
            all if all.iter().all(AggregateCall::is_exact_total) => cutting.run(rows, Totals::<true, true>(calls)),
            all if all.iter().all(AggregateCall::ignores_order) => cutting.run(rows, Totals::<false, true>(calls)),
            _ => cutting.run(rows, Totals::<false, false>(calls)),
        };
        let width = fields.len();
        fields.extend((0..3).filter(|_| can_use_panes).map(|nth| Field { id: format!("window#{nth}'"), ty: BIGINT }));
        let mut flow = Flow::new(stream, &fields);
        for (slot, field) in bounds {
            if let Slot::Window(nth) = slot {
                flow.define(&field, Slot::Value(width + nth));
            }
        }
        Ok(flow)
    }

    pub(super) fn window_top(&mut self, rank: &Rank, top: Top, node: &Node) -> Result<Stream<Change>> {
        let input = &node.inputs[0];
        let is_integer = |key: &SortKey<Field>| storage(&key.by.ty) == storage(&BIGINT);
        let can_thin_out = rank.partition.len() == 2 && rank.order.len() <= 2 && rank.order.iter().all(is_integer);
        let flow = match rank.limit.filter(|_| can_thin_out) {
            Some(limit) => self.thinned_out(input, Best { limit, order: rank.order.clone() })?,
            None => self.flow(input)?,
        };
        let rows = flow.keyed(&rank.partition, &input.fields).by_key();
        let tops =
            self.keeping("window top", node).label(rows.window(LocalWindows::attached()).aggregate(top).results());
        Ok(tops.flat_map(|top| top.value.into_iter().map(Change::insert)))
    }

    /// If these are a window aggregate's results, all but the best are dropped where they are computed.
    fn thinned_out(&mut self, node: &Node, best: Best) -> Result<Flow> {
        match &node.operation {
            _ if self.shared.contains_key(&(node as *const _)) => self.flow(node),
            Operation::Aggregate { aggregate, windowed: true } => self.window_aggregate(aggregate, node, Some(best)),
            Operation::Project(exprs) => {
                let input = &node.inputs[0];
                let source = |field: &Field| {
                    Some(input.fields[input.position(column_of(&exprs[node.position(&field.id)?])?)?].clone())
                };
                match best.order.iter().map(|key| Some(key.with(source(&key.by)?))).collect() {
                    Some(order) => self.thinned_out(input, Best { order, ..best })?.project(exprs, &node.fields),
                    None => self.flow(node),
                }
            }
            _ => self.flow(node),
        }
    }
}

/// How an aggregate's rows are cut into windows, and which of its results are wanted.
struct Cutting {
    /// Or the gap of sessions.
    windows: Result<LocalWindows, std::time::Duration>,
    /// It is absent if the key has the window, and otherwise the results get the window's columns.
    timeline: Option<Timeline>,
    /// How many values the key has.
    keys: usize,
    /// A limit, and an order by positions in the key and then the aggregates.
    best: Option<(usize, Vec<SortKey<usize>>)>,
    keeping: Keeping,
}

impl Cutting {
    fn run<A: aggregate::Aggregate<Keyed, Out: Outcome>>(self, rows: Stream<Keyed>, aggregate: A) -> Stream<Change> {
        let (Self { windows, timeline, keys, best, keeping }, rows) = (self, rows.by_key());
        let results = match (windows, best) {
            (Err(gap), _) => rows.window(Session::with_gap(gap)).aggregate(aggregate).results(),
            (Ok(windows), None) => rows.window(windows).aggregate(aggregate).results(),
            (Ok(windows), Some((limit, order))) => {
                rows.window(windows).aggregate(aggregate).top(limit, move |key: &Row, outcome| {
                    let rank = |sort: &SortKey<usize>| match sort
                        .by
                        .checked_sub(keys)
                        .map_or_else(|| key.get(sort.by), |nth| outcome.get(nth))
                    {
                        Value::Int(number) => i128::from(if sort.descending { number } else { !number }),
                        _ => {
                            if sort.nulls_first {
                                i128::MAX
                            } else {
                                i128::MIN
                            }
                        }
                    };
                    (order.first().map(rank), order.get(1).map(rank))
                })
            }
        };
        let write_window = move |window: Window, out: &mut Vec<u8>| match (timeline, &windows) {
            (None, _) => {}
            (_, Ok(windows)) => windows.write(window, out),
            (Some(timeline), Err(_)) => timeline.write_session(window, out),
        };
        keeping.label(results).map(move |Windowed { window, key, value }| {
            Change::insert(key.extended(|out| {
                value.write(out);
                write_window(window, out);
            }))
        })
    }
}

/// The results of one group's aggregates.
trait Outcome: Data + Clone {
    fn get(&self, nth: usize) -> Value<'_>;

    fn write(&self, out: &mut Vec<u8>);
}

impl Outcome for u64 {
    #[inline]
    fn get(&self, _: usize) -> Value<'_> {
        Value::Int(*self as i64)
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        self.get(0).write(out);
    }
}

impl Outcome for Row {
    #[inline]
    fn get(&self, nth: usize) -> Value<'_> {
        Self::get(self, nth)
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.bytes());
    }
}
