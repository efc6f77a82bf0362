//! Finds a file's delimiter and header.
//!
//! Rows are judged from the top, and the first that is clearly a header or clearly a record settles it. So the answer
//! never depends on how much of the file has arrived, and a pipe's first good row is not kept waiting.

use std::cmp::Reverse;
use std::collections::HashMap;

use sluiceway_connector::Cause;

use super::blocks::Table;
use super::cell::Cell;
use super::record::{Columns, Row, Shape};
use super::rows::{self, Cells, Splitter};
use super::{Csv, Header};
use crate::{Extent, text};

/// In order of preference.
const DELIMITERS: [u8; 4] = *b",;\t|";

/// How many rows may be neither header nor record before the search gives up.
const MAX_DOUBTFUL_ROWS: usize = 16;

pub(super) struct Search<'a> {
    pub(super) csv: Csv,
    pub(super) shape: Shape,
    /// Whether a row decodes as a record.
    pub(super) fits: &'a dyn Fn(Row<'_>) -> bool,
}

/// A row as it reads with one delimiter.
#[derive(Clone)]
struct Reading {
    splitter: Splitter,
    line: u64,
    /// Where the next row starts in the file.
    next: usize,
    texts: Vec<String>,
    is_empty: bool,
    is_record: bool,
}

impl Reading {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(String::as_str).filter(|text| !text.is_empty())
    }

    fn numbers(&self) -> usize {
        self.filled().filter(|text| text.parse::<f64>().is_ok_and(f64::is_finite)).count()
    }

    fn is_comment(&self) -> bool {
        self.texts[0].starts_with('#')
    }

    fn could_be_title_of(&self, header: &Self) -> bool {
        self.is_comment() || (self.numbers() == 0 && self.filled().count() < header.texts.len())
    }
}

impl Search<'_> {
    /// What precedes the first record and how to read the rest, or `None` if that takes more bytes.
    pub(super) fn run(mut self, head: &[u8], last: bool) -> Result<Option<(Extent, Table)>, Cause> {
        let mut start = 0;
        if let Some(delimiter) = stated_delimiter(head) {
            let Some(end) = text::line_end(head).map(|end| end.end).or(last.then_some(head.len())) else {
                return Ok(None);
            };
            self.csv.delimiter.get_or_insert(delimiter);
            start = end;
        }
        let top = text::extent(&head[..start]);
        let mut line = top.count + 1;
        let mut doubtful: Vec<Reading> = Vec::new();
        while doubtful.len() < MAX_DOUBTFUL_ROWS && !(last && start == head.len()) {
            let Some(readings) = self.readings(head, start, line, last) else { return Ok(None) };
            let widest = &readings[0];
            if !widest.is_empty {
                if let Some(header) = readings.iter().find(|row| self.is_header(row, &doubtful)) {
                    return self.under_header(head, header, &doubtful).map(Some);
                }
                if let Some(record) = readings.iter().find(|row| row.is_record) {
                    return self.by_position(head, top, doubtful.first().unwrap_or(record), record).map(Some);
                }
                doubtful.push(widest.clone());
                if matches!(self.shape, Shape::Map) && doubtful.iter().filter(|row| !row.is_comment()).count() > 1 {
                    break;
                }
            }
            line += text::extent(&head[start..widest.next]).count;
            start = widest.next;
        }
        match (doubtful.first(), doubtful.iter().min_by_key(|row| Reverse(row.texts.len()))) {
            (Some(first), Some(widest)) => self.by_position(head, top, first, widest).map(Some),
            _ => {
                // There are only empty rows, whichever delimiter they have.
                let table = Table { splitter: Splitter(b','), columns: Columns::InOrder { padded_to: 0 }, doubt: None };
                Ok(Some((text::extent(head), table)))
            }
        }
    }

    /// The row at `start` under each delimiter that it may have, the widest first.
    fn readings(&self, head: &[u8], start: usize, line: u64, last: bool) -> Option<Vec<Reading>> {
        let bytes = &head[start..];
        let delimiters = self.csv.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let mut cells = Cells::new();
        let mut readings = Vec::new();
        for (rank, splitter) in delimiters.iter().copied().map(Splitter).enumerate() {
            let end = splitter.row(bytes, last, &mut cells)?;
            if rank > 0 && cells.len() == 1 {
                continue;
            }
            let columns = &Columns::InOrder { padded_to: cells.len() };
            let fits = |text| (self.fits)(Row { text, cells: &cells, columns });
            let is_record = end.check().is_ok() && str::from_utf8(&bytes[..end.size]).is_ok_and(fits);
            let text_of = |raw| Cell::new(&String::from_utf8_lossy(raw)).text().trim().to_owned();
            let texts = cells.iter().map(|cell| text_of(&bytes[cell.clone()])).collect();
            let is_record = is_record && (self.csv.header == Header::No || !matches!(self.shape, Shape::Map));
            let is_empty = splitter.is_empty(&bytes[..end.size]);
            readings.push(Reading { splitter, line, next: start + end.next, texts, is_empty, is_record });
        }
        readings.sort_by_key(|row| Reverse(row.texts.len()));
        Some(readings)
    }

    fn is_header(&self, row: &Reading, above: &[Reading]) -> bool {
        match self.shape {
            _ if self.csv.header == Header::No => false,
            Shape::Struct(fields) => match row.filled().filter(|name| field_for(name, fields).is_some()).count() {
                0 => false,
                // One match may be chance: a value that happens to be the name of a field.
                1 if row.filled().count() == 1 => fields.len() == 1,
                1 => !row.is_record && row.numbers() == 0,
                _ => true,
            },
            Shape::Map => {
                let names = row.filled().count();
                names > 1 && row.numbers() < names && above.iter().all(|title| title.could_be_title_of(row))
            }
            Shape::Unnamed => false,
        }
    }

    fn under_header(&self, head: &[u8], header: &Reading, above: &[Reading]) -> Result<(Extent, Table), Cause> {
        for row in above {
            if !row.could_be_title_of(header) {
                let (line, header) = (row.line, header.line);
                return Err(format!("line {line} looks like data, but the header is below it on line {header}").into());
            }
            tracing::info!("passing over line {} of a CSV file, a title above its header", row.line);
        }
        let columns = Columns::Named { width: header.texts.len(), wanted: self.wanted(header)? };
        Ok((text::extent(&head[..header.next]), Table { splitter: header.splitter, columns, doubt: None }))
    }

    /// The columns that the record takes, each with the name that it knows them by.
    fn wanted(&self, header: &Reading) -> Result<Vec<(usize, Box<str>)>, Cause> {
        let mut taken = HashMap::new();
        let mut wanted = Vec::new();
        for (column, name) in header.texts.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let field = match self.shape {
                // A column that has a field's very name is preferred to one that only resembles it.
                Shape::Struct(fields) => field_for(name, fields)
                    .filter(|field| field == name || !header.texts.iter().any(|other| other == field)),
                Shape::Map | Shape::Unnamed => Some(&**name),
            };
            let Some(field) = field else { continue };
            if let Some(earlier) = taken.insert(field, column) {
                let (line, earlier, column) = (header.line, earlier + 1, column + 1);
                let message =
                    format!("line {line}: columns {earlier} and {column} are both named `{field}`; rename one");
                return Err(text::printable(&message).into());
            }
            wanted.push((column, field.into()));
        }
        Ok(wanted)
    }

    /// For a file in which no row was recognised as a header. Its rows look like `typical`.
    fn by_position(
        &self,
        head: &[u8],
        top: Extent,
        first: &Reading,
        typical: &Reading,
    ) -> Result<(Extent, Table), Cause> {
        let advice = match (self.shape, self.csv.header) {
            (Shape::Map, Header::Detect) if first.numbers() == first.filled().count() => {
                return Err(format!("line {} is all numbers, but a header must name the columns", first.line).into());
            }
            (Shape::Map, Header::Detect | Header::Yes) => return self.under_header(head, first, &[]),
            // One name with no wider row below it is not a title.
            (Shape::Struct(fields), Header::Detect | Header::Yes)
                if typical.texts.len() == 1 && field_for(&first.texts[0], fields).is_some() =>
            {
                return self.under_header(head, first, &[]);
            }
            (Shape::Struct(fields), Header::Detect) if first.numbers() == 0 => Some(format!(
                "if it is a header, or a title above one, the columns must be named {}",
                fields.join(", ")
            )),
            (Shape::Unnamed, Header::Detect) if first.numbers() == 0 => {
                Some("if it is a header, set `Header::Yes`".into())
            }
            _ => None,
        };
        let preamble = if self.csv.header == Header::Yes { text::extent(&head[..first.next]) } else { top };
        let columns = Columns::InOrder { padded_to: typical.texts.len() };
        Ok((preamble, Table { splitter: typical.splitter, columns, doubt: advice.map(|advice| (first.line, advice)) }))
    }
}

/// The delimiter that a first line such as `sep=;` gives, as Excel reads it.
fn stated_delimiter(head: &[u8]) -> Option<u8> {
    let line = &head[text::lines(head).next()?];
    let (keyword, rest) = line.split_at_checked(4)?;
    let delimiter = *rest.first().filter(|&&delimiter| rows::can_delimit(delimiter))?;
    (keyword.eq_ignore_ascii_case(b"sep=") && Splitter(delimiter).is_empty(rest)).then_some(delimiter)
}

/// The field that a column's name means. Letter case and anything but letters and digits do not matter.
fn field_for(name: &str, fields: &[&'static str]) -> Option<&'static str> {
    fn essence(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    let exact = fields.iter().find(|&&field| field == name);
    exact.or_else(|| fields.iter().find(|field| essence(field).eq(essence(name)))).copied()
}
