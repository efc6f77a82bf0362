//! The parts of a logical plan that DataFusion does not have, or has only for finite tables.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion_common::{DFSchema, DFSchemaRef};
use datafusion_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use crate::catalog::TableRef;
use crate::error::Place;
use crate::expr::Field;
use crate::types::Type;

/// It reads columns only by name, so the optimizer never has an expression of its to rewrite.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub(crate) kind: Kind,
    pub(crate) place: Place,
    pub(crate) inputs: Vec<LogicalPlan>,
    /// The columns that follow those of its inputs, or for an aggregate its keys.
    pub(crate) added: Vec<Field>,
    schema: DFSchemaRef,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// One row with no columns.
    Unit,
    Scan(TableRef),
    Window(Window),
    Aggregate(Aggregate),
    Rank(Rank),
    Over(Over),
    /// `ORDER BY` a time attribute.
    Sort(Field),
    Unnest(Unnest),
    Temporal(Temporal),
    Lookup(Lookup),
}

/// Repeats each row for each of its windows, with that window's start, end and time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub(crate) time: Field,
    pub(crate) shape: Shape,
    /// Of sessions.
    pub(crate) partition: Vec<Field>,
}

/// In milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shape {
    Hop { size: u64, slide: u64, offset: u64 },
    Cumulate { size: u64, step: u64, offset: u64 },
    Session { gap: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Aggregate {
    pub(crate) keys: Vec<Field>,
    pub(crate) calls: Vec<AggregateCall<Field>>,
}

/// `A` is how it refers to an argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AggregateCall<A> {
    pub(crate) function: Function,
    pub(crate) distinct: bool,
    pub(crate) args: Vec<A>,
    pub(crate) filter: Option<A>,
    /// Of its first argument.
    pub(crate) takes: Type,
    pub(crate) gives: Type,
}

impl<A> AggregateCall<A> {
    pub(crate) fn operands(&self) -> impl Iterator<Item = &A> {
        self.args.iter().chain(&self.filter)
    }

    pub(crate) fn map<B>(&self, mut map: impl FnMut(&A) -> B) -> AggregateCall<B> {
        let Self { function, distinct, args, filter, takes, gives } = self;
        let (args, filter) = (args.iter().map(&mut map).collect(), filter.as_ref().map(map));
        AggregateCall {
            function: function.clone(),
            distinct: *distinct,
            args,
            filter,
            takes: takes.clone(),
            gives: gives.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Variance {
        sample: bool,
    },
    FirstValue,
    LastValue,
    /// With its separator.
    ListAgg(String),
    ArrayAgg {
        keeps_nulls: bool,
    },
    Collect,
    /// With how many rows it looks back.
    Lag(usize),
    /// Of its argument, which never falls.
    Rank {
        dense: bool,
    },
}

/// Numbers the rows of each partition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rank {
    pub(crate) partition: Vec<Field>,
    pub(crate) order: Vec<SortKey<Field>>,
    pub(crate) limit: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SortKey<A> {
    pub(crate) by: A,
    pub(crate) descending: bool,
    pub(crate) nulls_first: bool,
}

impl<A> SortKey<A> {
    pub(crate) fn with<B>(&self, by: B) -> SortKey<B> {
        SortKey { by, descending: self.descending, nulls_first: self.nulls_first }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Over {
    pub(crate) partition: Vec<Field>,
    pub(crate) time: Field,
    pub(crate) frame: Frame,
    pub(crate) calls: Vec<AggregateCall<Field>>,
}

/// How far back from the current row a frame reaches, if it has a bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Frame {
    Rows(Option<i64>),
    /// In microseconds.
    Range(Option<i64>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Unnest {
    pub(crate) of: Field,
    /// Whether a row with no elements stays, with nulls.
    pub(crate) outer: bool,
    pub(crate) numbered: bool,
}

/// Joins each left row with the version of a right one that held at its time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Temporal {
    pub(crate) time: Field,
    pub(crate) condition: Expr,
    pub(crate) outer: bool,
}

/// Adds the stored columns of the table's row that has this key, or nulls, and then whether there was one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lookup {
    pub(crate) table: TableRef,
    /// Each with the position of the table's column.
    pub(crate) key: Vec<(Field, usize)>,
}

impl Step {
    pub(crate) fn plan(
        kind: Kind,
        inputs: Vec<LogicalPlan>,
        added: Vec<Field>,
        place: Place,
    ) -> crate::Result<LogicalPlan> {
        Ok(Self::new(kind, inputs, added, place)?.into())
    }

    fn new(kind: Kind, inputs: Vec<LogicalPlan>, added: Vec<Field>, place: Place) -> datafusion_common::Result<Self> {
        let kept: Vec<_> = match &kind {
            Kind::Aggregate(aggregate) => aggregate.keys.iter().map(|key| Arc::new(key.arrow())).collect(),
            _ => inputs.iter().flat_map(|input| input.schema().fields()).cloned().collect(),
        };
        let fields = kept.into_iter().chain(added.iter().map(|field| field.arrow().into())).collect();
        let schema = DFSchema::from_unqualified_fields(fields, std::collections::HashMap::new())?.into();
        Ok(Self { kind, place, inputs, added, schema })
    }

    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        if let LogicalPlan::Extension(extension) = plan { extension.node.as_any().downcast_ref() } else { None }
    }

    /// The same with other settings, which must give the same columns.
    pub(super) fn with_kind(&self, kind: Kind) -> LogicalPlan {
        Self { kind, ..self.clone() }.into()
    }
}

impl From<Step> for LogicalPlan {
    fn from(step: Step) -> Self {
        Self::Extension(Extension { node: Arc::new(step) })
    }
}

/// DataFusion asks for an order, and accepts that there is none.
impl PartialOrd for Step {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        (self == other).then_some(std::cmp::Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Step {
    fn name(&self) -> &str {
        "Step"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        let operands =
            |calls: &'_ [AggregateCall<Field>]| calls.iter().flat_map(AggregateCall::operands).cloned().collect();
        let read: Vec<Field> = match &self.kind {
            Kind::Unit | Kind::Scan(_) => Vec::new(),
            Kind::Window(Window { time, partition, .. }) => [partition, &[time.clone()][..]].concat(),
            Kind::Aggregate(Aggregate { keys, calls }) => [keys.clone(), operands(calls)].concat(),
            Kind::Rank(rank) => rank.partition.iter().chain(rank.order.iter().map(|key| &key.by)).cloned().collect(),
            Kind::Over(over) => [over.partition.clone(), vec![over.time.clone()], operands(&over.calls)].concat(),
            Kind::Sort(field) | Kind::Unnest(Unnest { of: field, .. }) => vec![field.clone()],
            Kind::Temporal(temporal) => return vec![temporal.time.expr(), temporal.condition.clone()],
            Kind::Lookup(lookup) => lookup.key.iter().map(|(field, _)| field.clone()).collect(),
        };
        read.iter().map(Field::expr).collect()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        let free = match &self.kind {
            Kind::Aggregate(Aggregate { keys: free, .. })
            | Kind::Rank(Rank { partition: free, .. })
            | Kind::Over(Over { partition: free, .. })
            | Kind::Window(Window { shape: Shape::Session { .. }, partition: free, .. }) => &free[..],
            Kind::Temporal(_) => &[],
            _ => return self.added.iter().map(|field| field.id.clone()).collect(),
        };
        let all = self.schema.fields().iter().map(|field| field.name().clone());
        all.filter(|id| free.iter().all(|field| field.id != *id)).collect()
    }

    fn necessary_children_exprs(&self, output: &[usize]) -> Option<Vec<Vec<usize>>> {
        let wanted = |input: &LogicalPlan| {
            let position = |&nth: &usize| input.schema().index_of_column_by_name(None, self.schema.field(nth).name());
            output.iter().filter_map(position).collect()
        };
        Some(self.inputs.iter().map(wanted).collect())
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.kind)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> datafusion_common::Result<Self> {
        Self::new(self.kind.clone(), inputs, self.added.clone(), self.place)
    }
}
