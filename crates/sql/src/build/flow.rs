//! A stream, with the stateless work that is still to be done to it.
//!
//! Filters and projections gather in a program, which runs as one step when something needs the rows. Windows wait
//! too, because an aggregate can do without a copy of each row for each of its windows.

use std::collections::HashMap;
use std::time::Duration;

use datafusion_expr::Expr;
use sluiceway::aggregate::Collect;
use sluiceway::window::{Session, Windowed, Windows};
use sluiceway::{Results, Stream};

use crate::Result;
use crate::expr::{Field, Program, column_of, storage};
use crate::operators::ByKey;
use crate::operators::Keyed;
use crate::operators::changes::Keeping;
use crate::operators::window::{LocalWindows, Timeline};
use crate::plan::Shape;
use crate::value::{Change, Row};

pub(crate) struct Flow {
    stream: Stream<Change>,
    program: Program,
    /// By column.
    slots: HashMap<String, Slot>,
    pub(super) windows: Option<Pending>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    Value(usize),
    /// The start, the end or the time of the windows that wait.
    Window(usize),
}

pub(super) struct Pending {
    pub(super) shape: Shape,
    pub(super) timeline: Timeline,
    /// Of sessions: the slots that they are partitioned by, and how their rows are kept if they must be.
    pub(super) partition: Vec<Slot>,
    pub(super) keeping: Keeping,
}

impl Flow {
    pub(super) fn new(stream: Stream<Change>, fields: &[Field]) -> Self {
        let slots = fields.iter().enumerate().map(|(slot, field)| (field.id.clone(), Slot::Value(slot))).collect();
        Self {
            stream,
            program: Program::new(fields.iter().map(|field| storage(&field.ty)).collect()),
            slots,
            windows: None,
        }
    }

    pub(super) fn slot(&self, field: &Field) -> Slot {
        self.slots[&field.id]
    }

    pub(super) fn define(&mut self, field: &Field, slot: Slot) {
        self.slots.insert(field.id.clone(), slot);
    }

    fn reads_windows(&self, expr: &Expr) -> bool {
        expr.column_refs().iter().any(|column| matches!(self.slots.get(&column.name), Some(Slot::Window(_))))
    }

    fn compute(&mut self, expr: &Expr) -> Result<Slot> {
        match column_of(expr).and_then(|id| self.slots.get(id)) {
            Some(&slot) => Ok(slot),
            None => self.program.compute(expr, &|id| value(*self.slots.get(id)?)).map(Slot::Value),
        }
    }

    pub(super) fn project(mut self, exprs: &[Expr], fields: &[Field]) -> Result<Self> {
        if exprs.iter().any(|expr| column_of(expr).is_none() && self.reads_windows(expr)) {
            self = self.with_windows();
        }
        self.slots = fields
            .iter()
            .zip(exprs)
            .map(|(field, expr)| Ok((field.id.clone(), self.compute(expr)?)))
            .collect::<Result<_>>()?;
        Ok(self)
    }

    pub(super) fn filter(mut self, condition: &Expr) -> Result<Self> {
        // A row that is dropped has still had its part in a session.
        if self.reads_windows(condition) || matches!(self.windows, Some(Pending { shape: Shape::Session { .. }, .. })) {
            self = self.with_windows();
        }
        self.program.filter(condition, &|id| value(*self.slots.get(id)?))?;
        Ok(self)
    }

    pub(crate) fn rows(self, fields: &[Field]) -> Stream<Change> {
        let flow = self.with_windows();
        let slots = flow.values(fields);
        flow.rows_of(&slots)
    }

    pub(crate) fn keyed(self, key: &[Field], fields: &[Field]) -> Stream<Keyed> {
        let flow = self.with_windows();
        let (key, slots) = (flow.values(key), flow.values(fields));
        flow.keyed_by(&key, &slots)
    }

    /// Each change with a key of these expressions, and what `make` makes of the two.
    pub(super) fn keyed_with<T: Send + 'static>(
        self,
        key: impl Iterator<Item = Expr>,
        fields: &[Field],
        make: impl Fn(Row, Change) -> T + Send + Sync + 'static,
    ) -> Result<Stream<T>> {
        let mut flow = self.with_windows();
        let key = key.map(|expr| flow.compute(&expr)).collect::<Result<Vec<_>>>()?;
        let slots = flow.values(fields);
        Ok(flow.run(&Vec::from_iter(key.into_iter().filter_map(value)), &slots, make))
    }

    /// The slots of those fields that are no window's.
    pub(super) fn values(&self, fields: &[Field]) -> Vec<usize> {
        fields.iter().filter_map(|field| value(self.slot(field))).collect()
    }

    fn rows_of(self, slots: &[usize]) -> Stream<Change> {
        if self.program.is_idle(slots) { self.stream } else { self.run(&[], slots, |_, change| change) }
    }

    /// Leaves out any windows that wait.
    pub(super) fn keyed_by(self, key: &[usize], slots: &[usize]) -> Stream<Keyed> {
        self.run(key, slots, Keyed)
    }

    fn run<T: Send + 'static>(
        self,
        key: &[usize],
        slots: &[usize],
        make: impl Fn(Row, Change) -> T + Send + Sync + 'static,
    ) -> Stream<T> {
        let (key, row, program) = (self.program.layout(key), self.program.layout(slots), self.program);
        self.stream.map_batch(move |mut changes, results| {
            let batch = program.run(changes.len(), &|position| &changes[position].1);
            batch.faults.iter().for_each(|(&position, fault)| results.reject(position, fault));
            let mut assembler = batch.assembler();
            for (nth, position) in batch.passed() {
                let Change(op, input) = &mut changes[position];
                let key = assembler.row(&key, nth, input);
                results.emit(position, make(key, Change(*op, assembler.take_row(&row, nth, input))));
            }
        })
    }

    /// Gives each row its windows, if they still wait, and their closing time as its own.
    pub(super) fn with_windows(mut self) -> Self {
        let Some(Pending { shape, timeline, partition, keeping }) = self.windows.take() else { return self };
        let mut kept: Vec<_> = self.slots.values().copied().filter_map(value).collect();
        kept.sort_unstable();
        kept.dedup();
        let bounds = [(); 3].map(|()| arrow::datatypes::DataType::Int64);
        let program = Program::new(kept.iter().map(|&slot| self.program.storage(slot)).chain(bounds).collect());
        let moved = |slot: Slot| match slot {
            Slot::Value(slot) => Slot::Value(kept.partition_point(|&earlier| earlier < slot)),
            Slot::Window(nth) => Slot::Value(kept.len() + nth),
        };
        let slots = self.slots.iter().map(|(id, &slot)| (id.clone(), moved(slot))).collect();
        let stream = match LocalWindows::new(shape, timeline) {
            Ok(windows) => {
                let time = kept.len() + 2;
                let copies = self.rows_of(&kept).map_batch(move |changes, results| repeat(&windows, changes, results));
                copies.retime(Duration::ZERO, move |change| timeline.time(change.1.get(time)))
            }
            Err(gap) => {
                let rows = self.keyed_by(&Vec::from_iter(partition.into_iter().filter_map(value)), &kept);
                let sessions = rows.by_key().window(Session::with_gap(gap)).aggregate(Collect).results();
                keeping.label(sessions).flat_map(move |Windowed { window, value, .. }| {
                    value.into_iter().map(move |Keyed(_, Change(op, row))| {
                        Change(op, row.extended(|out| timeline.write_session(window, out)))
                    })
                })
            }
        };
        Self { stream, program, slots, windows: None }
    }
}

fn value(slot: Slot) -> Option<usize> {
    if let Slot::Value(slot) = slot { Some(slot) } else { None }
}

fn repeat(windows: &LocalWindows, changes: Vec<Change>, results: &mut Results<'_, Change>) {
    for (position, Change(op, row)) in changes.into_iter().enumerate() {
        let Some(time) = results.time(position) else {
            results.reject(position, "it has no time");
            continue;
        };
        for number in windows.first_ending_after(time)..=windows.last_starting_by(time) {
            results.emit(position, Change(op, row.extended(|out| windows.write(windows.window(number), out))));
        }
    }
}
