//! Reading and writing tables.

use sluiceway::Watermarks;

use super::{Builder, Flow, position};
use crate::catalog::{Origin, TableRef};
use crate::connectors::Changes;
use crate::error::{At, fail};
use crate::expr::Field;
use crate::operators::ByKey;
use crate::operators::changes::Keeping;
use crate::operators::rank::Last;
use crate::operators::table::{OnePerKey, upserts};
use crate::operators::window::Timeline;
use crate::plan::{Clock, Node};
use crate::types::listed;
use crate::{Error, Result};

impl Builder<'_> {
    /// Decodes only the columns that are `wanted`, or that those are computed from.
    pub(super) fn read(&mut self, table: &TableRef, wanted: &[Field]) -> Result<Flow> {
        let clock = self.clocks.get(table).copied();
        let watermark = table.watermark.filter(|_| clock == Some(Clock::Event));
        let is_upserts = match table.connector.as_ref().map(|connector| connector.gives()) {
            Some(Changes::All) if self.config.changes_repeat && table.primary_key.is_empty() => {
                let error = Error::new("with `table.exec.source.cdc-events-duplicate`, the table needs a primary key");
                return Err(error.at(table.definition.name.span));
            }
            Some(Changes::All) => self.config.changes_repeat,
            gives => gives == Some(Changes::Upserts),
        };
        let key: Vec<_> =
            table.primary_key.iter().filter(|_| is_upserts).map(|&nth| table.columns[nth].field.clone()).collect();
        let is_needed = |nth, field: &Field| {
            wanted.contains(field) || key.contains(field) || watermark.is_some_and(|it| it.column == nth)
        };
        let needed = table.columns.iter().enumerate().filter(|(nth, column)| is_needed(*nth, &column.field));
        let (fields, exprs): (Vec<_>, Vec<_>) = needed
            .map(|(_, column)| {
                (
                    column.field.clone(),
                    if let Origin::Computed(expr) = &column.origin { expr.clone() } else { column.field.expr() },
                )
            })
            .unzip();

        let given = self.steps.given.remove(&table.name).filter(|_| table.connector.is_none());
        let is_read = |field: &Field| {
            given.is_some() || exprs.iter().any(|expr| expr.column_refs().iter().any(|it| it.name == field.id))
        };
        let decoded: Vec<_> = table.physical().map(|(_, field)| is_read(field)).collect();
        let physical = table.physical().zip(&decoded).filter(|(_, is_read)| **is_read).map(|((_, field), _)| field);
        let stored: Vec<_> = physical.chain(table.metadata().map(|(_, field)| field)).cloned().collect();
        let stream = match given.map(sluiceway::Stream::fork) {
            Some((stream, spare)) => {
                self.steps.given.insert(table.name.clone(), spare);
                stream
            }
            None => {
                let stream = table.connector()?.read(self.job, decoded).at(table.definition.name.span)?;
                let stream = stream.name(self.steps.name(&format!("read {}", table.name)));
                table.connector()?.unpack(stream)
            }
        };
        let flow = Flow::new(stream, &stored).project(&exprs, &fields)?;
        let mut flow = match (watermark.and_then(|it| Some((&table.columns[it.column].field, it.delay?))), clock) {
            (Some((time, delay)), _) => {
                let (timeline, position) = (Timeline::new(&time.ty, self.config.zone), position(&fields, time));
                let timed = flow
                    .rows(&fields)
                    .event_time_with(Watermarks::out_of_orderness(delay), move |it| timeline.time(it.1.get(position)));
                Flow::new(timed, &fields)
            }
            (_, Some(Clock::Processing)) => Flow::new(flow.rows(&fields).processing_time(), &fields),
            _ => flow,
        };
        if is_upserts {
            let keeping = self.keeping_rows(&format!("rows of {}", table.name), &key, &fields);
            flow = Flow::new(keeping.run(flow.keyed(&key, &fields).by_key(), Last(None)), &fields);
        }
        Ok(flow)
    }

    fn keeping_rows(&mut self, name: &str, key: &[Field], fields: &[Field]) -> Keeping {
        let purpose = format!("rows ({}) by ({})", listed(fields), listed(key));
        Keeping { name: self.steps.name(name), purpose, ttl: self.config.ttl, updating: true }
    }

    /// `fields` are the query's columns for the table's physical ones.
    pub(crate) fn write(&mut self, table: &TableRef, node: &Node, fields: &[Field]) -> Result<()> {
        let (connector, mut flow) = (table.connector()?, self.flow(node)?);
        let key: Vec<_> = table
            .physical()
            .zip(fields)
            .filter(|((nth, _), _)| table.primary_key.contains(nth))
            .map(|it| it.1.clone())
            .collect();
        let stream = match connector.takes() {
            Changes::Inserts if node.updating => fail!(
                "the query updates its rows, and `{}` only takes inserts; aggregate in windows, or write to \
                 upsert-kafka, a jdbc table with a primary key, or debezium-json",
                table.name
            ),
            Changes::Upserts if node.updating => {
                if !node.key.as_ref().is_some_and(|own| own.iter().all(|field| key.contains(field))) {
                    let keeping = self.keeping_rows(&format!("rows for {}", table.name), &key, fields);
                    flow = Flow::new(keeping.run(flow.keyed(&key, fields).by_key(), OnePerKey), fields);
                }
                flow.keyed(&key, fields).map_batch(upserts)
            }
            _ => flow.rows(fields),
        };
        connector
            .write(stream)
            .map_err(|error: Error| error.at(table.definition.name.span))?
            .name(self.steps.name(&format!("write {}", table.name)));
        Ok(())
    }
}
