//! `print` and `blackhole`.

use sluiceway::connector::{Cause, Encoder};
use sluiceway::files::FileSink;
use sluiceway::{Stream, Written};

use super::{Changes, Connector, Options};
use crate::Result;
use crate::catalog::Table;
use crate::types::Type;
use crate::value::time::Zone;
use crate::value::{Change, text};

/// Writes lines such as `+I[7, lamp]`.
#[derive(Clone)]
pub(super) struct Print {
    prefix: String,
    types: Vec<Type>,
    zone: Zone,
    to_errors: bool,
}

impl Print {
    pub(super) fn new(table: &Table, options: &Options, zone: Zone) -> Result<Self> {
        let prefix = options.get("print-identifier").map(|name| format!("{name}> ")).unwrap_or_default();
        let types = table.physical().map(|(_, field)| field.ty.clone()).collect();
        Ok(Self { prefix, types, zone, to_errors: options.flag("standard-error", false)? })
    }
}

impl Encoder<Change> for Print {
    fn encode(&self, Change(op, row): &Change, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.extend([&self.prefix, op.symbol(), "["].into_iter().flat_map(str::bytes));
        for (nth, (value, ty)) in row.values().zip(&self.types).enumerate() {
            out.extend_from_slice(if nth > 0 { b", " } else { b"" });
            match ty {
                _ if value.is_null() || *ty == Type::Boolean => crate::formats::json::write_plain(value, ty, b' ', out),
                _ => text::write(value, ty, self.zone, out),
            }
        }
        out.push(b']');
        Ok(())
    }
}

impl Connector for Print {
    fn takes(&self) -> Changes {
        Changes::All
    }

    fn write(&self, changes: Stream<Change>) -> Result<Written> {
        Ok(changes.write_to(FileSink::new(if self.to_errors { "/dev/stderr" } else { "-" }, self.clone())))
    }
}

pub(super) struct Blackhole;

impl Connector for Blackhole {
    fn takes(&self) -> Changes {
        Changes::All
    }

    fn write(&self, changes: Stream<Change>) -> Result<Written> {
        Ok(changes.map(drop).for_each(drop))
    }
}
