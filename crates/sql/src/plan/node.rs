//! The operators that run a query, and what is known of their rows.

use std::sync::Arc;

use datafusion_common::JoinType;
use datafusion_expr::Expr;

use super::{Aggregate, Lookup, Over, Rank, Shape, Unnest, Window};
use crate::catalog::TableRef;
use crate::expr::Field;

pub(crate) struct Node {
    pub(crate) operation: Operation,
    pub(crate) inputs: Vec<Arc<Node>>,
    pub(crate) fields: Vec<Field>,
    /// By field.
    pub(super) roles: Vec<Role>,
    /// Whether it may take rows back.
    pub(crate) updating: bool,
    /// Columns in which no two of its rows agree, and whose changes come in order.
    pub(crate) key: Option<Vec<Field>>,
}

pub(crate) enum Operation {
    Unit,
    Empty,
    Scan(TableRef),
    /// A table's changes as its versions, without the rows that they replace.
    Versions,
    Project(Vec<Expr>),
    Filter(Expr),
    Union,
    /// Makes a column the records' time. It is at most so many milliseconds before the one that they have.
    Retime(Field, u64),
    Window(Window),
    Aggregate {
        aggregate: Aggregate,
        windowed: bool,
    },
    /// It has a last field with the row number only if that is wanted.
    Rank {
        rank: Rank,
        ranking: Ranking,
        numbered: bool,
    },
    Over(Over, Clock),
    Sort,
    Unnest(Unnest),
    Join(Join),
    Lookup(Lookup),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ranking {
    /// Once for each window, when it closes.
    Windowed,
    /// The first rows by this clock, which are never taken back.
    First(Clock),
    /// The last row by this clock.
    Last(Clock),
    Top,
}

pub(crate) struct Join {
    pub(crate) kind: JoinType,
    pub(crate) pairing: Pairing,
    pub(crate) keys: Vec<(Expr, Expr)>,
    pub(crate) nulls_match: bool,
    pub(crate) condition: Option<Expr>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pairing {
    /// Any two rows, whenever they came.
    Regular,
    /// Where the right row's time may lie from the left's, in milliseconds.
    Interval(i64, i64),
    Window,
    AsOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    Event,
    Processing,
}

/// What a column says about the times of its rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Plain,
    /// A time attribute. It is the records' own time, unless it may be so many milliseconds earlier.
    Time(Clock, Option<u64>),
    /// The records then have the time at which their window closes.
    Start(Shape),
    End(Shape),
}

impl Node {
    pub(super) fn new(
        operation: Operation,
        inputs: Vec<Arc<Self>>,
        columns: impl IntoIterator<Item = (Field, Role)>,
    ) -> Self {
        let ((fields, roles), updating) = (columns.into_iter().unzip(), inputs.iter().any(|input| input.updating));
        Self { operation, inputs, fields, roles, updating, key: None }
    }

    /// An operator that gives some of its input's rows.
    pub(super) fn over(operation: Operation, input: Arc<Self>) -> Self {
        Self { key: input.key.clone(), ..Self::new(operation, vec![Arc::clone(&input)], input.columns()) }
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = (Field, Role)> + use<> {
        self.fields.clone().into_iter().zip(self.roles.clone())
    }

    pub(super) fn role(&self, id: &str) -> Role {
        self.position(id).map_or(Role::Plain, |position| self.roles[position])
    }

    pub(crate) fn position(&self, id: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.id == id)
    }

    /// The window whose start and end are both among these columns.
    pub(super) fn window_among<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Option<Shape> {
        let roles: Vec<_> = ids.into_iter().map(|id| self.role(id)).collect();
        roles.iter().find_map(|role| match *role {
            Role::Start(shape) if roles.contains(&Role::End(shape)) => Some(shape),
            _ => None,
        })
    }
}
