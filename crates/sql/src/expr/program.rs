//! Filters and computed columns, run over a batch of rows.
//!
//! Only the fields that an expression reads become arrays, and only for the rows that earlier filters have kept. The
//! other fields are copied as bytes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{FilterBuilder, concat};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::{DFSchema, DataFusionError};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, ExprSchemable};
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr};

use super::arrays::{Builder, Reader};
use super::column_of;
use crate::stack::on_a_deep_stack;
use crate::value::{self, Fault, Row, Value, short};
use crate::{Error, Result};

type Evaluated<T> = Result<T, DataFusionError>;

/// Each value that it knows has a slot: first the fields of its input, and then what it computes.
#[derive(Clone)]
pub(crate) struct Program {
    width: usize,
    slots: Vec<DataType>,
    steps: Vec<Step>,
}

#[derive(Clone)]
struct Step {
    inputs: Vec<usize>,
    schema: SchemaRef,
    expr: Arc<dyn PhysicalExpr>,
    /// A filter has none.
    output: Option<usize>,
}

impl Program {
    pub(crate) fn new(fields: Vec<DataType>) -> Self {
        Self { width: fields.len(), slots: fields, steps: Vec::new() }
    }

    pub(crate) fn storage(&self, slot: usize) -> DataType {
        self.slots[slot].clone()
    }

    /// Whether it would give each row as it is.
    pub(crate) fn is_idle(&self, slots: &[usize]) -> bool {
        self.steps.is_empty() && slots.iter().copied().eq(0..self.width)
    }

    /// Returns the slot of the result. `slot_of` finds the columns.
    pub(crate) fn compute(&mut self, expr: &Expr, slot_of: &dyn Fn(&str) -> Option<usize>) -> Result<usize> {
        if let Some(slot) = column_of(expr).and_then(slot_of) {
            return Ok(slot);
        }
        let storage = self.add(expr, slot_of, Some(self.slots.len()))?;
        self.slots.push(storage);
        Ok(self.slots.len() - 1)
    }

    pub(crate) fn filter(&mut self, condition: &Expr, slot_of: &dyn Fn(&str) -> Option<usize>) -> Result<()> {
        split_conjunction(condition).into_iter().try_for_each(|part| self.add(part, slot_of, None).map(drop))
    }

    fn add(&mut self, expr: &Expr, slot_of: &dyn Fn(&str) -> Option<usize>, output: Option<usize>) -> Result<DataType> {
        let (mut inputs, mut fields) = (Vec::new(), Vec::new());
        for column in expr.column_refs() {
            let slot = slot_of(&column.name).ok_or_else(|| Error::new(format_args!("the plan has lost {column}")))?;
            inputs.push(slot);
            fields.push(Field::new(&column.name, self.storage(slot), true));
        }
        let schema = Arc::new(Schema::new(fields));
        let logical = DFSchema::try_from(Arc::clone(&schema))?;
        let (physical, storage) = on_a_deep_stack(|| {
            let physical =
                create_physical_expr(expr, &logical, &ExecutionProps::new(), &PhysicalPlanningContext::default())?;
            Ok((physical, expr.get_type(&logical)?))
        })?;
        self.steps.push(Step { inputs, schema, expr: physical, output });
        Ok(storage)
    }

    /// How to put together a row of these slots.
    pub(crate) fn layout(&self, slots: &[usize]) -> Layout {
        let mut pieces = Vec::new();
        for &slot in slots {
            match pieces.last_mut() {
                _ if slot >= self.width => pieces.push(Piece::Computed(slot)),
                Some(Piece::Fields(fields)) if fields.end == slot => fields.end += 1,
                _ => pieces.push(Piece::Fields(slot..slot + 1)),
            }
        }
        let is_whole = slots.iter().copied().eq(0..self.width);
        let reach = slots.iter().filter(|&&slot| slot < self.width && !is_whole).max().map_or(0, |last| last + 1);
        Layout { pieces, is_whole, reach }
    }

    /// Runs it on so many rows. A row for which an expression fails is left out, unless a filter drops it anyway.
    pub(crate) fn run<'a>(&self, rows: usize, row: &dyn Fn(usize) -> &'a Row) -> Batch {
        let (kept, arrays) = ((0..rows).collect(), vec![None; self.slots.len()]);
        let mut batch = Batch { kept, arrays, faults: BTreeMap::new() };
        if let Err(error) = self.steps.iter().try_for_each(|step| self.take_step(step, &mut batch, row)) {
            batch.faults.extend(batch.kept.drain(..).map(|position| (position, describe(&error))));
        }
        batch
    }

    fn take_step<'a>(&self, step: &Step, batch: &mut Batch, row: &dyn Fn(usize) -> &'a Row) -> Evaluated<()> {
        if step.output.is_some() {
            batch.drop_failed()?;
        }
        let mut columns = Vec::with_capacity(step.inputs.len());
        for &slot in &step.inputs {
            let array = batch.arrays[slot].take().map(Ok).unwrap_or_else(|| {
                let mut field = Builder::new(&self.slots[slot], batch.kept.len());
                batch.kept.iter().try_for_each(|&position| field.push(row(position).get(slot)))?;
                field.finish()
            })?;
            columns.push(Arc::clone(batch.arrays[slot].insert(array)));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.kept.len()));
        let input = RecordBatch::try_new_with_options(Arc::clone(&step.schema), columns, &options)?;
        // A row stays through a filter that fails on it, since the optimizer may have moved its guard to a later one.
        let stand_in = || match step.output {
            Some(slot) => new_null_array(&self.slots[slot], 1),
            None => Arc::new(BooleanArray::from(vec![true])),
        };
        let mut faults = Vec::new();
        let result = evaluate(&*step.expr, &input, &batch.kept, &stand_in, &mut faults)?;
        match step.output {
            Some(slot) => {
                batch.arrays[slot] = Some(result);
                batch.faults.extend(faults);
                batch.drop_failed()
            }
            None => {
                let passes = result.as_boolean();
                if !batch.faults.is_empty() {
                    let dropped = batch.kept.iter().zip(passes).filter(|(_, passes)| *passes != Some(true));
                    dropped.for_each(|(position, _)| drop(batch.faults.remove(position)));
                }
                batch.faults.extend(faults);
                batch.keep(passes)
            }
        }
    }
}

/// Halves a batch that fails until it has found the rows to blame. On one row, `AND` and `OR` also stop early.
fn evaluate(
    expr: &dyn PhysicalExpr,
    input: &RecordBatch,
    positions: &[usize],
    stand_in: &dyn Fn() -> ArrayRef,
    faults: &mut Vec<(usize, Fault)>,
) -> Evaluated<ArrayRef> {
    match (expr.evaluate(input).and_then(|result| result.into_array(positions.len())), positions) {
        (Err(error), &[position]) => {
            faults.push((position, describe(&error)));
            Ok(stand_in())
        }
        (Err(_), [_, _, ..]) => {
            let (first, second) = positions.split_at(positions.len() / 2);
            let mut half =
                |start, half: &[usize]| evaluate(expr, &input.slice(start, half.len()), half, stand_in, faults);
            Ok(concat(&[&half(0, first)?, &half(first.len(), second)?])?)
        }
        (result, _) => result,
    }
}

fn describe(error: &DataFusionError) -> Fault {
    error.find_root().message().into_owned()
}

/// What a [`Program`] made of some rows.
pub(crate) struct Batch {
    kept: Vec<usize>,
    /// By slot, each with a value for every row that is kept.
    arrays: Vec<Option<ArrayRef>>,
    /// By position.
    pub(crate) faults: BTreeMap<usize, Fault>,
}

impl Batch {
    fn keep(&mut self, passes: &BooleanArray) -> Evaluated<()> {
        if passes.true_count() < self.kept.len() {
            let filter = FilterBuilder::new(passes).build();
            for array in self.arrays.iter_mut().flatten() {
                *array = filter.filter(array)?;
            }
            let mut passes = passes.iter();
            self.kept.retain(|_| passes.next() == Some(Some(true)));
        }
        Ok(())
    }

    fn drop_failed(&mut self) -> Evaluated<()> {
        if self.faults.is_empty() {
            return Ok(());
        }
        self.keep(&self.kept.iter().map(|position| Some(!self.faults.contains_key(position))).collect())
    }

    /// The number among the kept rows and the position of each row that has passed.
    pub(crate) fn passed(&self) -> impl Iterator<Item = (usize, usize)> {
        self.kept.iter().copied().enumerate().filter(|(_, position)| !self.faults.contains_key(position))
    }

    pub(crate) fn assembler(&self) -> Assembler<'_> {
        let readers = self.arrays.iter().map(|array| array.as_ref().map_or(Reader::Constant(Value::Null), Reader::new));
        Assembler { readers: readers.collect(), offsets: vec![0; self.arrays.len() + 1], bytes: Vec::new() }
    }
}

pub(crate) struct Layout {
    pieces: Vec<Piece>,
    /// Whether it is the input's own.
    is_whole: bool,
    /// How many of the input's fields must be found.
    reach: usize,
}

enum Piece {
    Fields(Range<usize>),
    Computed(usize),
}

pub(crate) struct Assembler<'a> {
    readers: Vec<Reader<'a>>,
    offsets: Vec<usize>,
    bytes: Vec<u8>,
}

impl Assembler<'_> {
    /// The output for the `nth` kept row, which is `input`.
    #[inline(always)]
    pub(crate) fn row(&mut self, layout: &Layout, nth: usize, input: &Row) -> Row {
        if layout.pieces.is_empty() {
            return Row::default();
        } else if layout.is_whole {
            return input.clone();
        }
        let (input, mut offset) = (input.bytes(), 0);
        for end in &mut self.offsets[1..=layout.reach] {
            offset += value::size(&input[offset..]);
            *end = offset;
        }
        let fields = |fields: &Range<usize>| &input[self.offsets[fields.start]..self.offsets[fields.end]];
        if let [Piece::Fields(only)] = &layout.pieces[..] {
            return Row::new(fields(only));
        }
        self.bytes.clear();
        for piece in &layout.pieces {
            match piece {
                Piece::Fields(some) => short::append(fields(some), &mut self.bytes),
                Piece::Computed(slot) => self.readers[*slot].get(nth).write(&mut self.bytes),
            }
        }
        Row::new(&self.bytes)
    }

    /// The same, with no copy if the output is the input.
    #[inline(always)]
    pub(crate) fn take_row(&mut self, layout: &Layout, nth: usize, input: &mut Row) -> Row {
        if layout.is_whole { std::mem::take(input) } else { self.row(layout, nth, input) }
    }
}
