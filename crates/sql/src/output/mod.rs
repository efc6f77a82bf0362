//! The rows of a `SELECT`, on standard output.

mod screen;

use sluiceway::Stream;
use sluiceway::connector::{Cause, Encoder};
use sluiceway::files::FileSink;

pub use self::screen::Screen;
use crate::formats::Columns;
use crate::formats::json::{Style, write_row};
use crate::operators::rank::Top;
use crate::operators::table::AtTheEnd;
use crate::plan::{Node, Operation};
use crate::script::Query;
use crate::types::listed;
use crate::value::Change;
use crate::value::time::Zone;

/// How the rows of a `SELECT` are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// A JSON object for each row. A query that updates its rows gives the final ones if its input is finite, and
    /// otherwise its changelog.
    Rows,
    /// A line such as `{"op":"+I","row":{…}}` for each change.
    Changelog,
    /// A table that is drawn again as it changes, for a terminal.
    Table,
}

pub(crate) struct Selection {
    pub(crate) changes: Stream<Change>,
    pub(crate) columns: Columns,
    pub(crate) updating: bool,
    is_finite: bool,
    order: Top,
    zone: Zone,
}

impl Selection {
    pub(crate) fn new(changes: Stream<Change>, query: Query, node: &Node) -> Self {
        let columns = query.columns.into_iter().map(|column| (column.name, column.field.ty)).collect();
        let order = Top { order: query.order, limit: usize::MAX, numbered: false };
        Self { changes, columns, updating: node.updating, is_finite: is_finite(node), order, zone: query.config.zone }
    }

    pub(crate) fn show(self, output: Output) -> Screen {
        let (changes, with_ops) = match output {
            Output::Table => return Screen::showing(self),
            Output::Rows if self.updating && self.is_finite => {
                let purpose =
                    format!("rows ({})", listed(self.columns.iter().map(|(name, ty)| format!("{name} {ty}"))));
                (self.changes.key_by(|_| ()).process(AtTheEnd(self.order)).serving(&purpose).name("final rows"), false)
            }
            _ => (self.changes, self.updating || output == Output::Changelog),
        };
        changes.write_to(FileSink::new("-", Lines { columns: self.columns, with_ops })).name("select");
        Screen::default()
    }
}

fn is_finite(node: &Node) -> bool {
    match &node.operation {
        Operation::Scan(table) => table.connector.as_ref().is_some_and(|connector| connector.is_finite()),
        _ => node.inputs.iter().all(|input| is_finite(input)),
    }
}

struct Lines {
    columns: Columns,
    with_ops: bool,
}

impl Encoder<Change> for Lines {
    fn encode(&self, Change(op, row): &Change, out: &mut Vec<u8>) -> Result<(), Cause> {
        if self.with_ops {
            [r#"{"op":""#, op.symbol(), r#"","row":"#].iter().for_each(|text| out.extend_from_slice(text.as_bytes()));
        }
        write_row(row.values(), &self.columns, Style::default(), out);
        out.extend(self.with_ops.then_some(b'}'));
        Ok(())
    }
}
