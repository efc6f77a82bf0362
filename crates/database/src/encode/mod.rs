//! Records into rows, on the workers. Whatever can be known to fail at the server fails here instead.

mod create;
mod decimal;
mod fit;
mod walk;

use std::cell::RefCell;
use std::sync::OnceLock;

use serde::Serialize;
use sluiceway_connector::Error;

pub(crate) use self::create::create_table;
use self::fit::fit;
pub(crate) use self::walk::Fault;
use self::walk::{Fields, Layout, Value};
use crate::row::{Action, Cell};
use crate::table::{Column, Fallback, Kind, Table, same_words};

/// More than either server allows in a table that can roll back.
const MAX_COLUMNS: usize = 2048;

thread_local! {
    /// Room for text that has to be built, which keeps its memory between records.
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Encodes records for one table.
pub(crate) struct RowEncoder {
    pub(crate) table: Table,
    /// The field that marks deletions, which needs no column.
    marker: Option<String>,
    required: Vec<usize>,
    /// The name and column of the first field seen at each position, which a struct then always repeats.
    usual: Vec<OnceLock<(String, usize)>>,
}

impl RowEncoder {
    pub(crate) fn new(table: Table, marker: Option<String>) -> Result<Self, Error> {
        if table.columns.len() > MAX_COLUMNS {
            return Err(Error::lasting(format_args!("it has more than {MAX_COLUMNS} columns")));
        }
        Ok(Self {
            marker: marker.filter(|marker| table.find(marker).is_err()),
            required: (0..table.columns.len()).filter(|&index| table.columns[index].is_required()).collect(),
            usual: table.columns.iter().map(|_| OnceLock::new()).collect(),
            table,
        })
    }

    /// Appends the columns' names, each ended by a NUL, which no name can hold.
    pub(crate) fn header(&self, out: &mut Vec<u8>) {
        out.extend(self.table.columns.iter().flat_map(|column| column.name.bytes().chain([0])));
    }

    pub(crate) fn encode<T: Serialize>(&self, record: &T, action: Action, out: &mut Vec<u8>) -> Result<(), Fault> {
        let start = out.len();
        out.push(action as u8);
        let mut scratch = SCRATCH.take();
        let mut row = Row { encoder: self, action, out, scratch: &mut scratch, position: 0, seen: [0; _], unfit: None };
        let encoded = walk::fields(record, &mut row).and_then(|layout| row.finish(layout, start));
        SCRATCH.set(scratch);
        encoded
    }

    /// The column of the field at `position`, unless it is the marker.
    #[inline]
    fn column(&self, position: usize, field: &str) -> Result<Option<usize>, Fault> {
        match self.usual.get(position).and_then(OnceLock::get) {
            Some((name, index)) if name == field => Ok(Some(*index)),
            _ => self.look_up(position, field).map_err(Fault::Fatal),
        }
    }

    fn look_up(&self, position: usize, field: &str) -> Result<Option<usize>, Error> {
        if self.marker.as_ref().is_some_and(|marker| same_words(marker, field)) {
            return Ok(None);
        }
        let index = self.table.find(field)?;
        let Column { name, declared, .. } = &self.table.columns[index];
        let refusal = match self.table.columns[index] {
            Column { fallback: Fallback::Computed, .. } => "is computed by the server",
            Column { kind: Kind::Unsupported, .. } => "has a type that cannot be written exactly",
            _ => {
                if let Some(usual) = self.usual.get(position) {
                    usual.get_or_init(|| (field.to_owned(), index));
                }
                return Ok(Some(index));
            }
        };
        Err(Error::lasting(format_args!("the column {name:?} ({declared}) {refusal}; leave its field out")))
    }
}

/// A row being written.
struct Row<'a> {
    encoder: &'a RowEncoder,
    action: Action,
    out: &'a mut Vec<u8>,
    scratch: &'a mut Vec<u8>,
    position: usize,
    seen: [u64; MAX_COLUMNS / 64],
    /// The first value that did not fit. It waits for the end, so that it cannot hide a fault of the table's.
    unfit: Option<Fault>,
}

impl Fields for Row<'_> {
    fn field<V: Serialize + ?Sized>(&mut self, name: &str, value: &V) -> Result<(), Fault> {
        let Some(index) = self.claim(name)? else { return Ok(()) };
        let column = &self.encoder.table.columns[index];
        let mut slot = Slot { column, index, out: self.out, scratch: self.scratch, list: None };
        let mut written = walk::values(value, &mut |value| slot.put(value)).and_then(|()| slot.end_list());
        if let Err(Fault::Nested) = written {
            slot.scratch.clear();
            written = serde_json::to_writer(&mut *slot.scratch, value)
                .map_err(|cause| Fault::Unfit(cause.to_string()))
                .and_then(|()| slot.put_json());
        }
        if let Err(fault) = written {
            self.blame(column, &fault);
        }
        Ok(())
    }

    fn skipped(&mut self, name: &str) -> Result<(), Fault> {
        // With nothing to store, it needs no column.
        if let Ok(Some(index)) = self.encoder.column(self.position, name) {
            let column = &self.encoder.table.columns[index];
            if column.nullable || column.is_required() {
                return self.field(name, &());
            }
        }
        self.position += 1;
        Ok(())
    }
}

impl Row<'_> {
    /// The column that the next field goes to, if it is to be written.
    #[inline]
    fn claim(&mut self, field: &str) -> Result<Option<usize>, Fault> {
        self.position += 1;
        let Some(index) = self.encoder.column(self.position - 1, field)? else { return Ok(None) };
        if self.has(index) {
            let name = &self.encoder.table.columns[index].name;
            return Err(Fault::Fatal(Error::lasting(format_args!("two fields go to the column {name:?}"))));
        }
        self.seen[index / 64] |= 1 << (index % 64);
        Ok(self.needs(index).then_some(index))
    }

    fn has(&self, index: usize) -> bool {
        self.seen[index / 64] & (1 << (index % 64)) != 0
    }

    fn needs(&self, index: usize) -> bool {
        self.action == Action::Put || index < self.encoder.table.key_len
    }

    #[cold]
    fn blame(&mut self, column: &Column, fault: &Fault) {
        self.unfit
            .get_or_insert_with(|| Fault::Unfit(format!("column {:?} ({}): {fault}", column.name, column.declared)));
    }

    fn finish(self, layout: Layout, start: usize) -> Result<(), Fault> {
        let RowEncoder { table, required, .. } = self.encoder;
        if let Some(&index) = required.iter().find(|&&index| !self.has(index) && self.needs(index)) {
            let cause =
                format!("the column {:?} needs a value, but the record has no such field", table.columns[index].name);
            return Err(if layout == Layout::Type { Fault::Fatal(Error::lasting(cause)) } else { Fault::Unfit(cause) });
        }
        match (self.unfit, self.out.len() - start) {
            (Some(fault), _) => Err(fault),
            (None, 1) => Err(Fault::Unfit("the record has no value for any column".to_owned())),
            (None, size) if size > table.max_bytes => {
                Err(Fault::Unfit(format!("the row takes {size} bytes, and the limit is {}", table.max_bytes)))
            }
            (None, _) => Ok(()),
        }
    }
}

/// Where one field's value goes.
struct Slot<'a> {
    column: &'a Column,
    index: usize,
    out: &'a mut Vec<u8>,
    scratch: &'a mut Vec<u8>,
    /// The bytes, or the array literal, made of a list's elements so far.
    list: Option<Vec<u8>>,
}

impl Slot<'_> {
    fn put(&mut self, value: Value<'_>) -> Result<(), Fault> {
        match (&self.column.kind, value, &mut self.list) {
            (Kind::Array(element), _, Some(literal)) => {
                literal.push(if literal.is_empty() { b'{' } else { b',' });
                fit(element, value, self.scratch, |cell| cell.write_literal(literal, quote_element))?;
            }
            (_, Value::Int(byte @ 0..=255), Some(bytes)) => bytes.push(byte as u8),
            (_, Value::Unsigned(byte @ 0..=255), Some(bytes)) => bytes.push(byte as u8),
            (_, _, Some(_)) => return Err(Fault::Unfit("the list is not of bytes".to_owned())),
            (Kind::Array(_) | Kind::Bytes(_), Value::List, None) => self.list = Some(Vec::new()),
            (_, Value::Null, None) if self.column.fallback == Fallback::Serial => {}
            (_, Value::Null, None) if !self.column.nullable => {
                return Err(Fault::Unfit("it cannot be null".to_owned()));
            }
            (_, Value::Null, None) => Cell::Null.write(self.index, self.out),
            (Kind::Json { .. }, Value::Float(number), None) if !number.is_finite() => {
                return Err(Fault::Unfit(format!("{number} is not finite")));
            }
            (Kind::Json { .. }, _, None) => return Err(Fault::Nested),
            (kind, _, None) => fit(kind, value, self.scratch, |cell| cell.write(self.index, self.out))?,
        }
        Ok(())
    }

    #[inline]
    fn end_list(&mut self) -> Result<(), Fault> {
        match (self.list.take(), &self.column.kind) {
            (None, _) => {}
            (Some(mut literal), Kind::Array(_)) => {
                literal.extend_from_slice(if literal.is_empty() { b"{}" } else { b"}" });
                Cell::Text(&literal).write(self.index, self.out);
            }
            (Some(bytes), _) => self.put(Value::Bytes(&bytes))?,
        }
        Ok(())
    }

    /// Stores the JSON that is in the scratch buffer.
    fn put_json(&mut self) -> Result<(), Fault> {
        let mut write = |cell: Cell<'_>| cell.write(self.index, self.out);
        match &self.column.kind {
            &Kind::Json { max_depth, nul } => {
                fit::json(self.scratch, max_depth, nul).map(|()| write(Cell::Text(self.scratch)))
            }
            text @ Kind::Text(_) => fit(text, Value::Bytes(self.scratch), &mut Vec::new(), write),
            _ => Err(Fault::Nested),
        }
    }
}

fn quote_element(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        out.push(byte);
    }
    out.push(b'"');
}

/// Whether the record's field `marker` is true. A map may lack it.
pub(crate) fn is_marked<T: Serialize>(record: &T, marker: &str) -> Result<bool, Fault> {
    struct Search<'a> {
        marker: &'a str,
        found: Option<bool>,
    }

    impl Fields for Search<'_> {
        fn field<V: Serialize + ?Sized>(&mut self, name: &str, value: &V) -> Result<(), Fault> {
            if !same_words(name, self.marker) {
                return Ok(());
            }
            walk::values(value, &mut |value| {
                self.found = Some(match value {
                    Value::Bool(truth) => truth,
                    Value::Null => false,
                    _ => return Err(Fault::Unfit(format!("{name:?} marks deletions, so it must be true or false"))),
                });
                Ok(())
            })
        }
    }

    let mut search = Search { marker, found: None };
    match (walk::fields(record, &mut search)?, search.found) {
        (Layout::Type, None) => {
            Err(Fault::Fatal(Error::lasting(format_args!("the records have no field {marker:?} to mark deletions"))))
        }
        (_, found) => Ok(found == Some(true)),
    }
}
