//! Picks each operator, by what its input's columns say about time and by whether its input takes rows back.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, LogicalPlan, Projection, lit};

use super::node::Role;
use super::{
    Aggregate, AggregateCall, Clock, Frame, Function, Kind, Node, Operation, Over, Rank, Ranking, Shape, Step,
};
use crate::catalog::{Names, Origin, TableRef};
use crate::connectors::Changes;
use crate::error::{At, fail};
use crate::expr::{Field, NOT_NULL, column_of};
use crate::types::{BIGINT, Type};
use crate::{Error, Result};

/// The tables whose records need a time.
pub(crate) type Clocks = HashMap<TableRef, Clock>;

/// Plans the queries of one job, which share what they have in common.
pub(crate) struct Chooser<'a> {
    names: &'a Names,
    /// The columns that anything reads, and how often. A projection that only keeps a column does not count.
    readers: HashMap<String, usize>,
    chosen: HashMap<LogicalPlan, Arc<Node>>,
    pub(crate) clocks: Clocks,
}

impl<'a> Chooser<'a> {
    pub(crate) fn new<'p>(names: &'a Names, plans: impl IntoIterator<Item = &'p LogicalPlan>) -> Result<Self> {
        let mut readers = HashMap::new();
        let mut read = |id: &String, times| *readers.entry(id.clone()).or_default() += times;
        for plan in plans {
            plan.schema().fields().iter().for_each(|field| read(field.name(), 1));
            plan.apply(|part| {
                for expr in part.expressions() {
                    let only_keeps = matches!((part, &expr), (LogicalPlan::Projection(_), Expr::Column(_)));
                    expr.column_refs().into_iter().for_each(|column| read(&column.name, usize::from(!only_keeps)));
                }
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        Ok(Self { names, readers, chosen: HashMap::new(), clocks: HashMap::new() })
    }

    pub(crate) fn node(&mut self, plan: &LogicalPlan) -> Result<Arc<Node>> {
        if let Some(node) = self.chosen.get(plan) {
            return Ok(Arc::clone(node));
        }
        let node = Arc::new(match (plan, Step::of(plan)) {
            (_, Some(step)) => self.step(step).at(step.place)?,
            (LogicalPlan::Projection(projection), _) => {
                let input = self.node(&projection.input)?;
                self.project(projection, input)
            }
            (LogicalPlan::Filter(filter), _) => {
                Node::over(Operation::Filter(filter.predicate.clone()), self.node(&filter.input)?)
            }
            (LogicalPlan::Join(join), _) => self.join(join)?,
            (LogicalPlan::Union(union), _) => {
                let inputs = union.inputs.iter().map(|input| self.node(input)).collect::<Result<Vec<_>>>()?;
                let role = |field: &Field| inputs.iter().map(|input| input.role(&field.id)).reduce(shared_role);
                let columns: Vec<_> =
                    self.fields(plan).map(|field| (field.clone(), role(&field).unwrap_or(Role::Plain))).collect();
                Node::new(Operation::Union, inputs, columns)
            }
            (LogicalPlan::EmptyRelation(_), _) => Node::new(Operation::Empty, Vec::new(), plain(self.fields(plan))),
            _ => fail!("the query cannot be planned: {}", plan.display()),
        });
        self.chosen.insert(plan.clone(), Arc::clone(&node));
        Ok(node)
    }

    fn fields(&self, plan: &LogicalPlan) -> impl Iterator<Item = Field> {
        plan.schema().fields().iter().map(|field| self.names.find(field.name()))
    }

    pub(super) fn project(&self, projection: &Projection, input: Arc<Node>) -> Node {
        let fields = projection.schema.fields().iter().map(|field| self.names.find(field.name())).collect();
        project(projection.expr.clone(), fields, input)
    }

    fn step(&mut self, step: &Step) -> Result<Node> {
        let added = || plain(step.added.iter().cloned());
        let input = match &step.kind {
            Kind::Unit => return Ok(Node::new(Operation::Unit, Vec::new(), [])),
            Kind::Scan(table) => return Ok(self.scan(table)),
            _ => self.node(&step.inputs[0])?,
        };
        Ok(match &step.kind {
            Kind::Window(window) => {
                let (input, clock) = self.timed(input, &window.time, "a window")?;
                // A session's records have its end for their time.
                let earlier = matches!(window.shape, Shape::Session { .. }).then_some(1);
                let roles = [Role::Start(window.shape), Role::End(window.shape), Role::Time(clock, earlier)];
                let columns = plain(input.fields.clone()).chain(step.added.iter().cloned().zip(roles));
                Node::new(Operation::Window(window.clone()), vec![input], columns)
            }
            Kind::Aggregate(aggregate) => self::aggregate(aggregate, input, &step.added),
            Kind::Rank(rank) => self.rank(rank, input, &step.added[0])?,
            Kind::Over(over) => self.over(over.clone(), input, &step.added)?,
            Kind::Sort(time) => match self.timed(input, time, "ORDER BY with no LIMIT")? {
                (input, Clock::Event) => Node::over(Operation::Sort, input),
                (input, Clock::Processing) => Node::over(Operation::Filter(lit(true)), input),
            },
            Kind::Unnest(unnest) => {
                let kept = input.columns().filter(|(field, _)| *field != unnest.of || self.readers[&field.id] > 1);
                Node::new(Operation::Unnest(unnest.clone()), vec![input], kept.chain(added()))
            }
            Kind::Lookup(_) if input.updating => {
                return Err(Error::unsupported("a lookup join of rows that are updated"));
            }
            Kind::Lookup(lookup) => {
                Node::new(Operation::Lookup(lookup.clone()), vec![Arc::clone(&input)], input.columns().chain(added()))
            }
            Kind::Temporal(temporal) => self.temporal(temporal, input, &step.inputs[1])?,
            Kind::Unit | Kind::Scan(_) => unreachable!("they have no input"),
        })
    }

    fn scan(&self, table: &TableRef) -> Node {
        let wanted = table.columns.iter().enumerate().filter(|(_, column)| self.readers.contains_key(&column.field.id));
        let columns = wanted.map(|(position, column)| {
            let role = match &column.origin {
                _ if table.watermark.is_some_and(|watermark| watermark.column == position) => {
                    Role::Time(Clock::Event, None)
                }
                Origin::Computed(expr) if is_proctime(expr) => Role::Time(Clock::Processing, None),
                _ => Role::Plain,
            };
            (column.field.clone(), role)
        });
        let key = table.primary_key.iter().map(|&position| table.columns[position].field.clone()).collect::<Vec<_>>();
        Node {
            updating: table.connector.as_ref().is_some_and(|connector| connector.gives() != Changes::Inserts),
            key: Some(key).filter(|key| !key.is_empty()),
            ..Node::new(Operation::Scan(table.clone()), Vec::new(), columns)
        }
    }

    /// The input with `time` as its records' time, and no other column that tells of times.
    pub(super) fn timed(&mut self, input: Arc<Node>, time: &Field, what: &str) -> Result<(Arc<Node>, Clock)> {
        let (clock, earlier) = attribute(&input, time, what)?;
        self.start_clock(&input, clock)?;
        Ok(match earlier.filter(|_| clock == Clock::Event) {
            Some(earlier) => {
                let role = |field: &Field| if field == time { Role::Time(clock, None) } else { Role::Plain };
                let columns: Vec<_> = input.fields.iter().map(|field| (field.clone(), role(field))).collect();
                (Node::new(Operation::Retime(time.clone(), earlier), vec![input], columns).into(), clock)
            }
            None => (input, clock),
        })
    }

    pub(super) fn start_clock(&mut self, node: &Node, clock: Clock) -> Result<()> {
        if let Operation::Scan(table) = &node.operation
            && *self.clocks.entry(table.clone()).or_insert(clock) != clock
        {
            fail!("`{}` cannot be read by both event time and processing time in one job", table.name);
        }
        node.inputs.iter().try_for_each(|input| self.start_clock(input, clock))
    }

    fn over(&mut self, over: Over, input: Arc<Node>, added: &[Field]) -> Result<Node> {
        let (input, clock) = match attribute(&input, &over.time, "OVER")? {
            (Clock::Processing, _) => (input, Clock::Processing),
            (Clock::Event, _) => self.timed(input, &over.time, "OVER")?,
        };
        let columns = input.columns().chain(plain(added.to_vec()));
        Ok(Node::new(Operation::Over(over, clock), vec![input], columns))
    }

    fn rank(&mut self, rank: &Rank, mut input: Arc<Node>, number: &Field) -> Result<Node> {
        let by_clock = match &rank.order[..] {
            _ if input.updating => None,
            [] => Some((Clock::Processing, false)),
            [key] => attribute(&input, &key.by, "").ok().map(|(clock, _)| (clock, key.descending)),
            _ => None,
        };
        let is_windowed = input.window_among(rank.partition.iter().map(|field| &*field.id)).is_some();
        let ranking = match (rank.limit, by_clock, &rank.order[..]) {
            _ if is_windowed => Ranking::Windowed,
            (None, Some((_, false)), [key]) => {
                let (function, args) = (Function::Count, Vec::new());
                let count =
                    AggregateCall { function, distinct: false, args, filter: None, takes: Type::Null, gives: BIGINT };
                let over = Over {
                    partition: rank.partition.clone(),
                    time: key.by.clone(),
                    frame: Frame::Rows(None),
                    calls: vec![count],
                };
                return self.over(over, input, std::slice::from_ref(number));
            }
            (None, ..) => fail!("ROW_NUMBER needs a limit, such as `WHERE row_num <= 10` in a query around this one"),
            (_, Some((clock, false)), _) => Ranking::First(clock),
            (Some(1), Some((clock, true)), _) => Ranking::Last(clock),
            _ => Ranking::Top,
        };
        if ranking == Ranking::First(Clock::Event) {
            input = self.timed(input, &rank.order[0].by, "")?.0;
        }
        let (is_wanted, is_single) = (self.readers.contains_key(&number.id), rank.limit == Some(1));
        let numbered = is_wanted && !is_single;
        let updating = matches!(ranking, Ranking::Last(_) | Ranking::Top);
        let columns = input.columns().map(|(field, role)| (field, if updating { Role::Plain } else { role }));
        let columns = columns.chain(numbered.then(|| (number.clone(), Role::Plain)));
        let key =
            (is_single || numbered).then(|| rank.partition.iter().chain(numbered.then_some(number)).cloned().collect());
        let node = Node {
            updating,
            key,
            ..Node::new(Operation::Rank { rank: rank.clone(), ranking, numbered }, vec![input], columns)
        };
        Ok(if is_wanted && is_single { numbered_first(node.into(), number) } else { node })
    }
}

pub(super) fn numbered_first(input: Arc<Node>, number: &Field) -> Node {
    let exprs = input.fields.iter().map(Field::expr).chain([lit(1_i64)]).collect();
    project(exprs, [&input.fields[..], std::slice::from_ref(number)].concat(), input)
}

fn project(exprs: Vec<Expr>, fields: Vec<Field>, input: Arc<Node>) -> Node {
    let role = |expr: &Expr| match column_of(expr) {
        Some(id) => input.role(id),
        None if is_proctime(expr) => Role::Time(Clock::Processing, None),
        None => Role::Plain,
    };
    let renamed = |old: &Field| Some(fields[exprs.iter().position(|expr| passes_on(expr) == Some(&old.id))?].clone());
    let key = input.key.as_ref().and_then(|key| key.iter().map(renamed).collect());
    let roles: Vec<_> = exprs.iter().map(role).collect();
    Node { key, ..Node::new(Operation::Project(exprs), vec![input], fields.into_iter().zip(roles)) }
}

fn aggregate(aggregate: &Aggregate, input: Arc<Node>, added: &[Field]) -> Node {
    let windowed = input.window_among(aggregate.keys.iter().map(|key| &*key.id)).is_some();
    let keys = aggregate.keys.iter().map(|key| (key.clone(), if windowed { input.role(&key.id) } else { Role::Plain }));
    let columns: Vec<_> = keys.chain(plain(added.to_vec())).collect();
    // A group with no aggregates never changes.
    let updating = input.updating || !windowed && !added.is_empty();
    let node = Node::new(Operation::Aggregate { aggregate: aggregate.clone(), windowed }, vec![input], columns);
    Node { updating, key: Some(aggregate.keys.clone()), ..node }
}

fn attribute(input: &Node, time: &Field, what: &str) -> Result<(Clock, Option<u64>)> {
    match input.role(&time.id) {
        _ if input.updating => Err(Error::unsupported(format_args!("{what} over rows that are updated"))),
        Role::Time(clock, earlier) => Ok((clock, earlier)),
        _ => fail!(
            "{what} needs a time attribute, and `{}` is none: that is a column with a WATERMARK, PROCTIME() or a \
             window_time, which no expression, GROUP BY or regular join has touched",
            time.name()
        ),
    }
}

fn shared_role(a: Role, b: Role) -> Role {
    match (a, b) {
        (Role::Time(clock, a), Role::Time(same, b)) if clock == same => Role::Time(clock, a.max(b)),
        _ if a == b => a,
        _ => Role::Plain,
    }
}

pub(super) fn plain(fields: impl IntoIterator<Item = Field>) -> impl Iterator<Item = (Field, Role)> {
    fields.into_iter().map(|field| (field, Role::Plain))
}

fn is_proctime(expr: &Expr) -> bool {
    match expr {
        Expr::Alias(alias) => is_proctime(&alias.expr),
        _ => matches!(expr, Expr::ScalarFunction(call) if call.name() == "PROCTIME"),
    }
}

/// The column whose value an expression has, if it has one at all.
fn passes_on(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Alias(alias) => passes_on(&alias.expr),
        Expr::ScalarFunction(call) if call.name() == NOT_NULL => passes_on(&call.args[0]),
        _ => column_of(expr),
    }
}
