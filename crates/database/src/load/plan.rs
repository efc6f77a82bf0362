//! Stored rows into batches, each of which one statement can apply.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use sluiceway_connector::{Error, Output, Result};

use crate::dialect::join;
use crate::row::{Action, Cell};
use crate::table::{Fallback, Table};

/// Bounds on the rows planned together, and so on memory and on how long a statement takes.
const MAX_ROWS: usize = 32_768;
const MAX_BYTES: usize = 2 << 20;

/// Rows that have the same action and columns.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub(crate) action: Action,
    /// Rising, so the key comes first.
    pub(crate) columns: &'a [usize],
    /// Row after row.
    pub(crate) cells: &'a [Cell<'a>],
}

impl Batch<'_> {
    pub(crate) fn len(&self) -> usize {
        self.cells.len() / self.columns.len()
    }

    pub(crate) fn split_at(self, row: usize) -> (Self, Self) {
        let (head, tail) = self.cells.split_at(row * self.columns.len());
        (Self { cells: head, ..self }, Self { cells: tail, ..self })
    }

    /// The first row, for a message.
    pub(super) fn show(&self, table: &Table) -> String {
        join(self.columns.iter().zip(self.cells).map(|(&index, cell)| format!("{}={cell}", table.columns[index].name)))
    }
}

type Field<'a> = (usize, Cell<'a>);

struct Row {
    action: Action,
    fields: Range<usize>,
}

/// Visits batches that together have the effect of the output's rows, from `skip` on, taken in order.
///
/// With `every_step` it leaves out and moves no row, as the table's other constraints may need each in its place.
pub(super) fn for_each_batch<E: From<Error>>(
    table: &Table,
    output: &Output,
    skip: usize,
    every_step: bool,
    mut visit: impl FnMut(Batch<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let stored_columns: Vec<_> = (String::from_utf8_lossy(&output.header).split_terminator('\0'))
        .map(|name| table.columns.iter().position(|column| column.name == name).ok_or_else(|| name.to_owned()))
        .collect();
    let mut records = (skip..output.len()).map(|index| output.get(index).value).peekable();
    let (mut rows, mut fields) = (Vec::new(), Vec::new());
    while records.peek().is_some() {
        let (limit, mut bytes) = (MAX_BYTES.min(table.max_bytes), 0);
        while let Some(record) =
            records.next_if(|next| bytes == 0 || (bytes + next.len() <= limit && rows.len() < MAX_ROWS))
        {
            bytes += record.len();
            rows.push(read_row(record, &stored_columns, table.key_len, &mut fields)?);
        }
        if table.key_len > 0 && !every_step {
            rows = collapse(rows, &fields, table.key_len);
        }
        let mut open =
            OpenBatch { table, action: Action::Put, columns: Vec::new(), cells: Vec::with_capacity(fields.len()) };
        for row in rows.drain(..) {
            let fields = &fields[row.fields];
            if !open.push(row.action, fields) {
                open.close(&mut visit)?;
                open.reshape(row.action, fields);
                open.push(row.action, fields);
            }
        }
        open.close(&mut visit)?;
        fields.clear();
    }
    Ok(())
}

fn read_row<'a>(
    mut record: &'a [u8],
    stored_columns: &[Result<usize, String>],
    key_len: usize,
    fields: &mut Vec<Field<'a>>,
) -> Result<Row> {
    let damaged = || Error::lasting("the checkpoint holds output that is not rows for this table and key");
    let action = match record.split_off_first() {
        Some(0) => Action::Put,
        Some(1) if key_len > 0 => Action::Delete,
        _ => return Err(damaged()),
    };
    let start = fields.len();
    while !record.is_empty() {
        let (stored, cell) = Cell::read(&mut record).ok_or_else(damaged)?;
        let index = stored_columns.get(stored).ok_or_else(damaged)?.as_ref().map_err(|name| {
            Error::lasting(format_args!(
                "the checkpoint holds rows for the column {name:?}, which has gone; add it back"
            ))
        })?;
        fields.push((*index, cell));
    }
    let row = &mut fields[start..];
    row.sort_unstable_by_key(|&(index, _)| index);
    if row.is_empty() || !row.iter().map(|&(index, _)| index).take(key_len).eq(0..key_len) {
        return Err(damaged());
    }
    Ok(Row { action, fields: start..fields.len() })
}

/// Drops the rows that a later one makes void, and moves deletions to the front, as they then precede all else of
/// their key.
fn collapse(mut rows: Vec<Row>, fields: &[Field<'_>], key_len: usize) -> Vec<Row> {
    let mut next_of_key = HashMap::with_capacity(rows.len());
    rows.reverse();
    rows.retain(|row| {
        let own = &fields[row.fields.clone()];
        let void = next_of_key.get(&own[..key_len]).is_some_and(|&(action, later): &(Action, &[Field<'_>])| {
            let same_columns = || later.iter().map(|field| field.0).eq(own.iter().map(|field| field.0));
            action == Action::Delete || (row.action == Action::Put && same_columns())
        });
        if !void {
            next_of_key.insert(&own[..key_len], (row.action, own));
        }
        !void
    });
    rows.reverse();
    if !may_delete_under_another_spelling(&rows, fields, key_len) {
        rows.sort_by_key(|row| row.action == Action::Put);
    }
    rows
}

/// Whether a deletion follows a row that the server may take to have its key, as it may take `Bob` for `bob`.
fn may_delete_under_another_spelling(rows: &[Row], fields: &[Field<'_>], key_len: usize) -> bool {
    let Some(last) = rows.iter().rposition(|row| row.action == Action::Delete) else { return false };
    let mut written = HashSet::new();
    rows[..=last].iter().any(|row| {
        let key = fields[row.fields.clone()][..key_len].iter().map(|&(_, cell)| match cell {
            Cell::Text(text) => text.is_ascii().then(|| (Cell::Null, letters_and_digits(text))),
            cell => Some((cell, Vec::new())),
        });
        match (key.collect::<Option<Vec<_>>>(), row.action) {
            // Only the server knows which other letters it takes to be the same.
            (None, _) => true,
            (Some(key), Action::Delete) => written.contains(&key),
            (Some(key), Action::Put) => {
                written.insert(key);
                false
            }
        }
    })
}

fn letters_and_digits(text: &[u8]) -> Vec<u8> {
    text.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect()
}

struct OpenBatch<'a> {
    table: &'a Table,
    action: Action,
    columns: Vec<usize>,
    cells: Vec<Cell<'a>>,
}

impl<'a> OpenBatch<'a> {
    /// Whether a null does what leaving the column out does. It keeps maps with varying keys in one batch.
    fn may_pad(&self, index: usize) -> bool {
        self.table.key_len == 0 && self.table.columns[index].fallback == Fallback::Null
    }

    /// Adds the row, if it has the batch's shape.
    fn push(&mut self, action: Action, mut fields: &[Field<'a>]) -> bool {
        let start = self.cells.len();
        for &column in &self.columns {
            match fields {
                [(index, cell), rest @ ..] if *index == column => {
                    self.cells.push(*cell);
                    fields = rest;
                }
                _ if self.may_pad(column) => self.cells.push(Cell::Null),
                _ => break,
            }
        }
        let fits = action == self.action && fields.is_empty() && self.cells.len() == start + self.columns.len();
        if !fits {
            self.cells.truncate(start);
        }
        fits
    }

    fn reshape(&mut self, action: Action, fields: &[Field<'_>]) {
        let padded = self.columns.iter().copied().filter(|&index| self.may_pad(index));
        self.columns = padded.chain(fields.iter().map(|field| field.0)).collect();
        self.columns.sort_unstable();
        self.columns.dedup();
        self.action = action;
    }

    fn close<E>(&mut self, visit: &mut impl FnMut(Batch<'_>) -> Result<(), E>) -> Result<(), E> {
        if !self.cells.is_empty() {
            visit(Batch { action: self.action, columns: &self.columns, cells: &self.cells })?;
            self.cells.clear();
        }
        Ok(())
    }
}
