//! A table on a terminal, drawn again as its rows change.

use std::collections::VecDeque;
use std::io::{Write, stdout};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Selection;
use crate::formats::Columns;
use crate::operators::Bag;
use crate::operators::rank::Top;
use crate::value::time::Zone;
use crate::value::{Change, Row, text};

const REFRESH: Duration = Duration::from_millis(250);
/// How many rows are drawn while the job runs, and when it has ended.
const LIVE_ROWS: usize = 18;
const FINAL_ROWS: usize = 1000;
const CELL_WIDTH: usize = 40;

/// The table that a `SELECT` is shown in, if it has one. Dropping it draws that for the last time.
#[derive(Default)]
#[must_use = "the table is drawn until this is dropped"]
pub struct Screen(Option<(Sender<()>, JoinHandle<()>)>);

struct Table {
    columns: Columns,
    zone: Zone,
    rows: Rows,
    count: i64,
    has_changed: bool,
}

enum Rows {
    /// The latest of a query that only inserts.
    Latest(VecDeque<Row>),
    All(Bag<i64>, Top),
}

impl Screen {
    pub(super) fn showing(Selection { changes, columns, updating, order, zone, .. }: Selection) -> Self {
        let rows = if updating { Rows::All(Bag::default(), order) } else { Rows::Latest(VecDeque::new()) };
        let table = Arc::new(Mutex::new(Table { columns, zone, rows, count: 0, has_changed: false }));
        let (shared, (running, ended)) = (Arc::clone(&table), channel());
        changes.for_each(move |change| shared.lock().unwrap_or_else(PoisonError::into_inner).apply(change));
        let draw = move || {
            let (mut drawn, mut is_live) = (0, true);
            while is_live {
                is_live = ended.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout);
                let mut table = table.lock().unwrap_or_else(PoisonError::into_inner);
                if std::mem::take(&mut table.has_changed) || !is_live {
                    let lines = table.lines(if is_live { LIVE_ROWS } else { FINAL_ROWS });
                    // A live table is cut off at the terminal's edge, so that its lines can be counted. The cursor waits
                    // at its top, where the next table or a line of the log takes its place.
                    let text = match is_live {
                        true => format!("\x1b[J\x1b[?7l{}\n\x1b[?7h\x1b[{}A", lines.join("\n"), lines.len()),
                        false => format!("{}{}\n", if drawn > 0 { "\x1b[J" } else { "" }, lines.join("\n")),
                    };
                    drawn += 1;
                    _ = stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush());
                }
            }
        };
        Self(Some((running, std::thread::spawn(draw))))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if let Some((running, drawing)) = self.0.take() {
            drop(running);
            _ = drawing.join();
        }
    }
}

impl Table {
    fn apply(&mut self, Change(op, row): Change) {
        (self.count, self.has_changed) = (self.count + op.sign(), true);
        match &mut self.rows {
            Rows::All(rows, _) => _ = rows.count(&row, op.sign()),
            Rows::Latest(rows) => {
                rows.drain(..(rows.len() + 1).saturating_sub(FINAL_ROWS));
                rows.push_back(row);
            }
        }
    }

    fn lines(&self, most: usize) -> Vec<String> {
        let (which, rows): (_, Vec<_>) = match &self.rows {
            Rows::Latest(rows) => ("last", rows.iter().skip(rows.len().saturating_sub(most)).collect()),
            Rows::All(rows, order) => ("first", order.sorted(rows).take(most).collect()),
        };
        let cells = |row: &&Row| {
            let spelled = row.values().zip(&self.columns).map(|(value, (_, ty))| {
                let mut spelled = Vec::new();
                text::write(value, ty, self.zone, &mut spelled);
                cell(&String::from_utf8_lossy(&spelled))
            });
            spelled.collect()
        };
        let header = self.columns.iter().map(|(name, _)| cell(name)).collect();
        let table: Vec<Vec<_>> = [header].into_iter().chain(rows.iter().map(cells)).collect();
        let widths: Vec<_> =
            (0..self.columns.len()).map(|nth| table.iter().map(|row| row[nth].width()).max().unwrap_or(0)).collect();
        let line = |row: &Vec<String>| {
            let padded = row.iter().zip(&widths).zip(&self.columns).map(|((cell, width), (_, ty))| {
                let padding = " ".repeat(width - cell.width());
                if ty.is_number() { padding + cell } else { format!("{cell}{padding}") }
            });
            padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        let mut lines: Vec<_> = table.iter().map(line).collect();
        lines.insert(1, line(&widths.iter().map(|&width| "─".repeat(width)).collect()));
        lines.push(match rows.len() {
            shown if (shown as i64) < self.count => format!("(the {which} {shown} of {} rows)", self.count),
            1 => "(1 row)".to_owned(),
            shown => format!("({shown} rows)"),
        });
        lines
    }
}

/// Text that fits a cell, and cannot steer the terminal.
fn cell(text: &str) -> String {
    let (mut cell, mut width) = (String::new(), 0);
    for c in text.chars().map(|c| if c.is_control() { ' ' } else { c }) {
        width += c.width().unwrap_or(0);
        if width > CELL_WIDTH {
            return cell + "…";
        }
        cell.push(c);
    }
    cell
}
