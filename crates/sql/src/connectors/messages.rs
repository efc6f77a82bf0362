//! Rows in a broker's messages: their keys, values and metadata.

use std::sync::Arc;

use serde_bytes::ByteBuf;
use sluiceway::connector::{Cause, Encoder, Message, MessageDecoder, Sink};
use sluiceway::{Stream, Written};

use super::{Changes, Options, physical_columns};
use crate::catalog::{Origin, Table};
use crate::error::fail;
use crate::expr::cast;
use crate::formats::{Format, Subject};
use crate::types::{BIGINT, INT, Type};
use crate::value::time::{MILLISECOND, Zone};
use crate::value::{Change, Fault, Op, Row, Value};
use crate::{Error, Result};

/// What a message says of itself.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Metadata {
    Topic,
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    Partition,
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    Offset,
    Timestamp,
    Headers,
}

impl Metadata {
    fn ty(self) -> Type {
        match self {
            Self::Topic => Type::Text,
            Self::Partition => INT,
            Self::Offset => BIGINT,
            Self::Timestamp => Type::Instant(3),
            Self::Headers => Type::Map(Type::Text.into(), Type::Bytes.into()),
        }
    }
}

#[derive(Clone)]
pub(super) struct Messages(Arc<Layout>);

struct Layout {
    topic: String,
    value: Part,
    key: Option<Part>,
    width: usize,
    upserts: bool,
    metadata: Vec<(Metadata, Type)>,
    zone: Zone,
}

/// A key or a value, with the positions of the physical columns that it holds.
struct Part {
    format: Format,
    columns: Vec<usize>,
}

impl Part {
    fn encode(&self, Change(op, row): &Change, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.format.encode(&Change(*op, Row::of(self.columns.iter().map(|&column| row.get(column)))), out)
    }

    fn decode(&self, bytes: &[u8]) -> Result<Option<Row>, Cause> {
        let mut found = false;
        let row = Row::try_build(|out| {
            self.format.decode(bytes, &vec![true; self.columns.len()], out).map(|is_row| found = is_row)
        })?;
        Ok(found.then_some(row))
    }
}

impl Messages {
    /// `known` are the keys of the metadata that the broker has.
    pub(super) fn new(
        table: &Table,
        options: &Options,
        topic: &str,
        upserts: bool,
        known: &[(&str, Metadata)],
        zone: Zone,
    ) -> Result<Self> {
        let all = physical_columns(table);
        let part = |key: &str, prefix: &str, columns: Vec<usize>| {
            let format = Format::from_options(
                options,
                key,
                prefix,
                columns.iter().map(|&column| all[column].clone()).collect(),
                subject(table, topic, key == "key.format"),
            )?;
            Ok::<_, Error>(format.map(|format| Part { format, columns }))
        };
        let position = |name: &str| {
            let unknown =
                || options.fault("key.fields", Error::unknown("column", name, all.iter().map(|column| &*column.0)));
            all.iter().position(|column| column.0 == name).ok_or_else(unknown)
        };
        let key_columns = match upserts {
            true => table
                .primary_key
                .iter()
                .map(|&nth| position(table.columns[nth].field.name()))
                .collect::<Result<Vec<_>>>()?,
            false => options
                .get("key.fields")
                .iter()
                .flat_map(|names| names.split(';'))
                .map(|name| position(name.trim()))
                .collect::<Result<_>>()?,
        };
        let has_key = options.choice("value.fields-include", &[("ALL", true), ("EXCEPT_KEY", false)])?.unwrap_or(true);
        let value_columns = Vec::from_iter((0..all.len()).filter(|column| has_key || !key_columns.contains(column)));
        let value = match part("value.format", "value.", value_columns.clone())? {
            Some(value) => value,
            None => part("format", "", value_columns)?.ok_or_else(|| options.missing("format"))?,
        };
        let key = match (key_columns.is_empty(), options.get("key.format")) {
            (true, _) if upserts => fail!("an upsert table needs a PRIMARY KEY"),
            (true, None) => None,
            (true, Some(_)) => return Err(options.missing("key.fields")),
            (false, _) => Some(part("key.format", "key.", key_columns)?.ok_or_else(|| options.missing("key.format"))?),
        };
        if key.as_ref().is_some_and(|key| key.format.changes() == Changes::All)
            || value.format.changes() == Changes::All && (upserts || !has_key)
        {
            fail!("a format of changes can only be the whole value of a plain topic");
        }
        let metadata = table.metadata().map(|(key, field)| match known.iter().find(|known| known.0 == key) {
            Some(&(_, metadata)) if cast::is_possible(&metadata.ty(), &field.ty) => Ok((metadata, field.ty.clone())),
            Some((_, metadata)) => {
                fail!("the metadata `{key}` is {}, which cannot be cast to {}", metadata.ty(), field.ty)
            }
            None => Err(Error::unknown("metadata", key, known.iter().map(|known| known.0))),
        });
        let metadata = metadata.collect::<Result<_>>()?;
        Ok(Self(Arc::new(Layout { topic: topic.to_owned(), value, key, width: all.len(), upserts, metadata, zone })))
    }

    pub(super) fn changes(&self) -> Changes {
        if self.0.upserts { Changes::Upserts } else { self.0.value.format.changes() }
    }

    pub(super) fn decoder(&self, wanted: Vec<bool>) -> impl MessageDecoder<Change> {
        Decoding(Arc::clone(&self.0), wanted)
    }

    pub(super) fn unpack(&self, read: Stream<Change>) -> Stream<Change> {
        self.0.value.format.unpack(read)
    }

    /// The sink must encode with `self`.
    pub(super) fn write(&self, changes: Stream<Change>, sink: impl Sink<Change>) -> Written {
        if self.0.key.is_none() {
            return changes.write_to(sink);
        }
        let layout = Arc::clone(&self.0);
        changes.key_by(move |change| layout.key(change).unwrap_or_default()).write_to(sink)
    }
}

fn subject(table: &Table, topic: &str, of_keys: bool) -> Subject {
    let is_required = |nth: &usize| {
        matches!(table.columns[*nth].origin, Origin::Physical { not_null: true }) || table.primary_key.contains(nth)
    };
    Subject {
        name: format!("{topic}-{}", if of_keys { "key" } else { "value" }),
        required: table.physical().filter(|(nth, _)| is_required(nth)).map(|(_, it)| it.name().to_owned()).collect(),
    }
}

impl Layout {
    fn key(&self, change: &Change) -> Result<ByteBuf, Cause> {
        let mut key = Vec::new();
        self.key.iter().try_for_each(|part| part.encode(change, &mut key)).map(|()| key.into())
    }

    /// The wanted columns, from the value where that has them and from the key otherwise.
    fn combine(&self, key: &Part, message: &Message<'_>, wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Cause> {
        let mut rows = Vec::new();
        for (part, bytes) in [(&self.value, message.value), (key, message.key)] {
            let Some(row) = bytes.map(|bytes| part.decode(bytes)).transpose()? else { continue };
            let Some(row) = row else { return Ok(false) };
            rows.push((&part.columns, row));
        }
        for column in (0..self.width).filter(|&column| wanted[column]) {
            let value =
                rows.iter().find_map(|(columns, row)| Some(row.get(columns.iter().position(|&it| it == column)?)));
            value.unwrap_or(Value::Null).write(out);
        }
        Ok(!rows.is_empty())
    }

    fn write_metadata(&self, message: &Message<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
        for (metadata, ty) in &self.metadata {
            let headers;
            let value = match metadata {
                Metadata::Topic => Value::of_text(&self.topic),
                Metadata::Partition => Value::Int(message.partition.into()),
                Metadata::Offset => Value::Int(message.offset as i64),
                Metadata::Timestamp => {
                    message.timestamp.map_or(Value::Null, |time| Value::Int(time.millis().saturating_mul(MILLISECOND)))
                }
                Metadata::Headers => {
                    headers = Row::of(
                        message.headers.iter().flat_map(|(name, value)| [Value::of_text(name), Value::Bytes(value)]),
                    );
                    Value::Nested(headers.bytes())
                }
            };
            cast::convert(value, &metadata.ty(), ty, self.zone, &mut Vec::new())?.write(out);
        }
        Ok(())
    }
}

impl Encoder<Change> for Messages {
    fn encode(&self, change: &Change, out: &mut Vec<u8>) -> Result<(), Cause> {
        match &self.0.value {
            _ if self.0.upserts && !change.0.adds() => Ok(()),
            value if value.columns.len() == self.0.width => value.format.encode(change, out),
            value => value.encode(change, out),
        }
    }

    fn encode_keyed(&self, key: &[u8], change: &Change, out: &mut Vec<u8>) -> Result<(), Cause> {
        // A key that could not be made is empty, and only here can that fail the record.
        if key.is_empty() && !self.0.key(change)?.is_empty() {
            return Err(sluiceway::Error::passing("the schema registry did not answer for a message's key").into());
        } else if key.is_empty() && self.0.upserts {
            return Err("the key of an upsert must not be empty".into());
        }
        self.encode(change, out)
    }
}

struct Decoding(Arc<Layout>, Vec<bool>);

impl MessageDecoder<Change> for Decoding {
    fn decode(&self, message: &Message<'_>) -> Result<Option<Change>, Cause> {
        let (Self(layout, wanted), mut found) = (self, false);
        let row = Row::try_build(|out| {
            found = match (message.value, &layout.key) {
                (Some(value), _) if layout.value.columns.len() == layout.width => {
                    layout.value.format.decode(value, wanted, out)?
                }
                (value, Some(key)) if value.is_some() || layout.upserts => layout.combine(key, message, wanted, out)?,
                _ => false,
            };
            Ok::<_, Cause>(layout.write_metadata(message, out)?)
        })?;
        Ok(found.then(|| Change(if message.value.is_some() { Op::Insert } else { Op::Delete }, row)))
    }

    fn reads_headers(&self) -> bool {
        self.0.metadata.iter().any(|(metadata, _)| *metadata == Metadata::Headers)
    }
}

/// Whether `sink.delivery-guarantee` asks for exactly once. Asking for less does not weaken what the job gives.
#[cfg(any(feature = "kafka", feature = "pulsar"))]
pub(super) fn demands_exactly_once(options: &Options) -> Result<bool> {
    let guarantees = [("none", false), ("at-least-once", false), ("exactly-once", true)];
    Ok(options.choice("sink.delivery-guarantee", &guarantees)?.unwrap_or(false))
}
