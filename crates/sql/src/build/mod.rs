//! From operators to the steps of a job.

mod flow;
mod join;
mod keyed;
mod table;
mod window;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sluiceway::{Job, Stream};

pub(crate) use self::flow::Flow;
use crate::Result;
use crate::catalog::Config;
use crate::expr::Field;
use crate::operators::changes::Keeping;
use crate::operators::window::Timeline;
use crate::plan::{Clocks, Node, Operation, Unnest};
use crate::types::{Type, listed};
use crate::value::{Change, Op, Row, Value};

/// What lasts from one set of a job's queries to the next.
#[derive(Default)]
pub(crate) struct Steps {
    /// How many steps have each name.
    names: HashMap<String, usize>,
    /// The rows that the program gives, by table.
    pub(crate) given: HashMap<String, Stream<Change>>,
}

impl Steps {
    /// The kind itself for the first step, and then `kind 2` and so on.
    pub(crate) fn name(&mut self, kind: &str) -> String {
        match *self.names.entry(kind.to_owned()).and_modify(|count| *count += 1).or_insert(1) {
            1 => kind.to_owned(),
            nth => format!("{kind} {nth}"),
        }
    }
}

pub(crate) struct Builder<'a> {
    job: &'a Job,
    pub(crate) steps: &'a mut Steps,
    /// Of the query that is being built.
    pub(crate) config: Config,
    clocks: Clocks,
    /// For each operator that is worth sharing: how many readers it has yet to serve, and its stream once it is built.
    shared: HashMap<*const Node, (usize, Option<Stream<Change>>)>,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(job: &'a Job, steps: &'a mut Steps, clocks: Clocks, roots: &[Arc<Node>]) -> Self {
        let (mut shared, mut open) = (HashMap::<_, (usize, _)>::new(), Vec::from_iter(roots));
        while let Some(node) = open.pop() {
            if !matches!(node.operation, Operation::Project(_) | Operation::Filter(_) | Operation::Window(_)) {
                let (readers, _) = shared.entry(Arc::as_ptr(node)).or_default();
                *readers += 1;
                if *readers > 1 {
                    continue;
                }
            }
            open.extend(&node.inputs);
        }
        shared.retain(|_, (readers, _)| *readers > 1);
        Self { job, steps, config: Config::default(), clocks, shared }
    }

    pub(crate) fn flow(&mut self, node: &Node) -> Result<Flow> {
        let Some((readers, stream)) = self.shared.remove(&(node as *const _)) else { return self.operator(node) };
        let mut stream = stream.map_or_else(|| Ok::<_, crate::Error>(self.operator(node)?.rows(&node.fields)), Ok)?;
        if readers > 1 {
            let rest;
            (stream, rest) = stream.fork();
            self.shared.insert(node, (readers - 1, Some(rest)));
        }
        Ok(Flow::new(stream, &node.fields))
    }

    /// An input's rows, with all its columns.
    fn rows(&mut self, node: &Node) -> Result<Stream<Change>> {
        Ok(self.flow(node)?.rows(&node.fields))
    }

    fn operator(&mut self, node: &Node) -> Result<Flow> {
        let input = || &*node.inputs[0];
        let stream = match &node.operation {
            Operation::Scan(table) => return self.read(table, &node.fields),
            Operation::Project(exprs) => return self.flow(input())?.project(exprs, &node.fields),
            Operation::Filter(condition) => return self.flow(input())?.filter(condition),
            Operation::Window(window) => return self.window(window, node),
            Operation::Aggregate { aggregate, windowed: true } => return self.window_aggregate(aggregate, node, None),
            Operation::Aggregate { aggregate, windowed: false } => self.group(aggregate, node)?,
            Operation::Rank { rank, ranking, numbered } => self.rank(rank, *ranking, *numbered, node)?,
            Operation::Over(over, clock) => self.over(over, *clock, node)?,
            Operation::Join(join) => return self.join(join, node),
            Operation::Lookup(lookup) => self.look_up(lookup, input())?,
            Operation::Unit | Operation::Empty => {
                let rows = matches!(node.operation, Operation::Unit).then(|| Change::insert(Row::default()));
                self.job.iter(rows).name(self.steps.name("values"))
            }
            Operation::Versions => self.rows(input())?.filter(|change| change.0 != Op::UpdateBefore),
            Operation::Sort => self.keeping("sort", node).label(self.rows(input())?.in_time_order()),
            Operation::Union => {
                let mut inputs =
                    node.inputs.iter().map(|input| Ok::<_, crate::Error>(self.flow(input)?.rows(&node.fields)));
                let first = inputs.next().expect("a union has inputs")?;
                inputs
                    .try_fold(first, |all, next| next.map(|next| all.connect(next).map(|left| left, |right| right)))?
            }
            Operation::Retime(time, earlier) => {
                let (timeline, position) = (Timeline::new(&time.ty, self.config.zone), position(&node.fields, time));
                self.rows(input())?
                    .retime(Duration::from_millis(*earlier), move |change| timeline.time(change.1.get(position)))
            }
            Operation::Unnest(unnest) => return self.unnest(unnest, node),
        };
        Ok(Flow::new(stream, &node.fields))
    }

    fn keeping(&mut self, kind: &str, node: &Node) -> Keeping {
        let rows = |input: &Arc<Node>| {
            format!("{}({})", if input.updating { "changes of " } else { "" }, listed(&input.fields))
        };
        let purpose = match node.operation {
            Operation::Aggregate { .. } => {
                format!("{node}{}", if node.inputs[0].updating { " over changes" } else { "" })
            }
            _ => format!("{node} over {}", listed(node.inputs.iter().map(rows))),
        };
        Keeping { name: self.steps.name(kind), purpose, ttl: self.config.ttl, updating: node.updating }
    }

    /// The array stays behind, unless something else reads it.
    fn unnest(&mut self, unnest: &Unnest, node: &Node) -> Result<Flow> {
        let &Unnest { ref of, outer, numbered } = unnest;
        let kept = &node.fields[..node.fields.len() - unnest_width(unnest)];
        let nulls = Row::nulls(unnest_width(unnest) - usize::from(numbered));
        let (is_map, has_rows) =
            (matches!(of.ty, Type::Map(..)), matches!(&of.ty, Type::Array(it) if matches!(**it, Type::Row(_))));
        let rows = self.flow(&node.inputs[0])?.keyed(std::slice::from_ref(of), kept);
        let stream = rows.map_batch(move |batch, results| {
            for (position, crate::operators::Keyed(array, Change(op, row))) in batch.into_iter().enumerate() {
                let (mut parts, mut count) = (array.get(0).parts(), 0);
                while let Some(part) = parts.next() {
                    count += 1;
                    let result = row.extended(|out| {
                        match part {
                            Value::Null if has_rows => out.extend_from_slice(nulls.bytes()),
                            _ if has_rows => out.extend_from_slice(part.bytes()),
                            _ => part.write(out),
                        }
                        let rest = [is_map.then(|| parts.next()).flatten(), numbered.then_some(Value::Int(count))];
                        rest.into_iter().flatten().for_each(|value| value.write(out));
                    });
                    results.emit(position, Change(op, result));
                }
                if outer && count == 0 {
                    results.emit(position, Change(op, row.joined(&nulls).joined(&Row::nulls(numbered.into()))));
                }
            }
        });
        Ok(Flow::new(stream, &node.fields))
    }
}

fn unnest_width(unnest: &Unnest) -> usize {
    usize::from(unnest.numbered)
        + match &unnest.of.ty {
            Type::Array(element) if let Type::Row(fields) = &**element => fields.len(),
            Type::Map(..) => 2,
            _ => 1,
        }
}

fn position(fields: &[Field], field: &Field) -> usize {
    fields.iter().position(|known| known == field).expect("an operator's input has what it reads")
}
