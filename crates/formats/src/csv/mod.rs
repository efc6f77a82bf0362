//! CSV. `rows` finds rows and cells, `head` makes sense of a file's first rows, `record` and `cell` hand them to serde,
//! `blocks` is the loop over a file, and `write` goes the other way.

mod blocks;
mod cell;
mod head;
mod record;
mod rows;
mod write;

use serde::{Serialize, de::DeserializeOwned};
use sluiceway_connector::{Cause, Decoder, Encoder};

use self::blocks::Table;
pub(crate) use self::cell::parse_value;
use self::record::{Columns, Row, Shape};
use self::rows::{Cells, Splitter};
use crate::{FileFormat, Layout, text};

/// Delimited text with RFC 4180 quoting: a row to a message, or a table to a file.
///
/// Columns reach a struct's fields by the names in the header, or by position if there is none.
///
/// ```
/// use sluiceway_formats::{Csv, Header};
///
/// let detected = Csv::new();
/// let stated = Csv::new().delimiter(b';').header(Header::No);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Csv {
    delimiter: Option<u8>,
    header: Header,
    guard_formulas: bool,
}

/// Whether a CSV file has a row of column names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Header {
    /// It has if a row near the top names the record's fields. One is written.
    #[default]
    Detect,
    /// It has. If the names match no field, columns are taken by position.
    Yes,
    /// It has not, and none is written.
    No,
}

impl Csv {
    /// Detects each file's delimiter and header, and writes commas.
    pub const fn new() -> Self {
        Self { delimiter: None, header: Header::Detect, guard_formulas: true }
    }

    /// Sets what separates the cells: a tab, a space, or ASCII punctuation other than `"`.
    #[must_use]
    pub const fn delimiter(mut self, delimiter: u8) -> Self {
        self.delimiter = Some(delimiter);
        self
    }

    /// Says whether files have a header. Messages never do.
    #[must_use]
    pub const fn header(mut self, header: Header) -> Self {
        self.header = header;
        self
    }

    /// Sets whether text that a spreadsheet would run as a formula is written with a leading `'`. It is by default.
    #[must_use]
    pub const fn guard_formulas(mut self, guard: bool) -> Self {
        self.guard_formulas = guard;
        self
    }

    fn delimiter_or_comma(&self) -> Result<u8, Cause> {
        match self.delimiter.unwrap_or(b',') {
            delimiter if rows::can_delimit(delimiter) => Ok(delimiter),
            other => Err(format!("`{}` cannot be a CSV delimiter", other.escape_ascii()).into()),
        }
    }
}

impl Default for Csv {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: DeserializeOwned> Decoder<T> for Csv {
    fn decode(&self, bytes: &[u8]) -> Result<T, Cause> {
        let message = text::utf8(bytes)?.trim_start_matches('\u{feff}');
        let mut cells = Cells::new();
        let end = Splitter(self.delimiter_or_comma()?).last_row(message.as_bytes(), &mut cells);
        end.check()?;
        if !text::is_blank(&message.as_bytes()[end.next..]) {
            return Err("a message must hold one row, and this holds more".into());
        }
        Ok(Row { text: message, cells: &cells, columns: &Columns::InOrder { padded_to: 0 } }.decode()?)
    }
}

impl<T: DeserializeOwned> FileFormat<T> for Csv {
    fn layout(&self, head: &[u8], last: bool) -> Result<Option<Layout<T>>, Cause> {
        self.delimiter_or_comma()?;
        let fits = |row: Row<'_>| row.decode::<T>().is_ok();
        let found = head::Search { csv: *self, shape: Shape::of::<T>(), fits: &fits }.run(head, last)?;
        Ok(found.map(|(preamble, table): (_, Table)| Layout { preamble, ..Layout::new(table) }))
    }
}

impl<T: Serialize> Encoder<T> for Csv {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        write::RowWriter::new(self, write::Part::Values, out)?.write(record)
    }

    fn header(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        match self.header {
            Header::No => Ok(()),
            Header::Detect | Header::Yes => write::RowWriter::new(self, write::Part::Names, out)?.write(record),
        }
    }
}
