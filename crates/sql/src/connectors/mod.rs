//! From a table's options, by Flink's names, to the engine's sources and sinks.

mod console;
mod datagen;
mod files;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod jdbc;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(any(feature = "kafka", feature = "pulsar", feature = "rabbitmq"))]
mod messages;
mod options;
#[cfg(feature = "pulsar")]
mod pulsar;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;

use sluiceway::{Job, Stream, Written};

pub(crate) use self::options::Options;
use crate::catalog::Table;
use crate::error::fail;
use crate::formats::Columns;
use crate::operators::Keyed;
use crate::value::Change;
use crate::value::time::Zone;
use crate::{Error, Result};

const NAMES: [&str; 9] =
    ["filesystem", "kafka", "upsert-kafka", "pulsar", "rabbitmq", "jdbc", "datagen", "print", "blackhole"];

/// Which changes a table gives or takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Changes {
    Inserts,
    /// Each puts or deletes the row that has its primary key.
    Upserts,
    All,
}

pub(crate) trait Connector: Send + Sync {
    fn gives(&self) -> Changes {
        Changes::Inserts
    }

    fn takes(&self) -> Changes {
        self.gives()
    }

    /// Whether reading it comes to an end.
    fn is_finite(&self) -> bool {
        false
    }

    /// Whether its options ask for exactly-once output.
    fn demands_exactly_once(&self) -> bool {
        false
    }

    /// The source's step. After `unpack`, a row has the `wanted` physical columns, and then all the metadata columns.
    fn read(&self, _job: &Job, _wanted: Vec<bool>) -> Result<Stream<Change>> {
        fail!("this table can be written, but not read")
    }

    fn unpack(&self, read: Stream<Change>) -> Stream<Change> {
        read
    }

    /// Takes rows of the physical columns.
    fn write(&self, _changes: Stream<Change>) -> Result<Written> {
        fail!("this table can be read, but not written")
    }

    fn can_look_up(&self) -> bool {
        false
    }

    /// Adds to each row the table's row whose `columns` equal its key, or nulls, and whether there was one.
    fn look_up(&self, _rows: Stream<Keyed>, _columns: &[usize]) -> Result<Stream<Change>> {
        fail!("this table cannot be looked up")
    }
}

/// Checks every option, and connects to nothing yet.
pub(crate) fn connect(table: &Table, zone: Zone) -> Result<Option<Box<dyn Connector>>> {
    let options = &Options::new(&table.definition.options)?;
    let Some(name) = options.get("connector") else { return Ok(None) };
    options.accept(&["sink.parallelism", "scan.parallelism"]);
    if table.watermark.is_some_and(|watermark| watermark.delay.is_none()) {
        fail!("`{name}` has no watermarks of its own; write the watermark as `time - INTERVAL …`");
    } else if let Some((key, _)) =
        table.metadata().next().filter(|_| !name.contains("kafka") && !["pulsar", "rabbitmq"].contains(&name))
    {
        return Err(Error::unsupported(format_args!("the metadata `{key}` of `{name}`")));
    }
    let connector: Box<dyn Connector> = match name {
        "filesystem" => Box::new(files::Files::new(table, options)?),
        "datagen" => Box::new(datagen::Datagen::new(table, options, zone)?),
        "print" => Box::new(console::Print::new(table, options, zone)?),
        "blackhole" => Box::new(console::Blackhole),
        #[cfg(feature = "kafka")]
        "kafka" | "upsert-kafka" => Box::new(kafka::Kafka::new(table, options, name != "kafka", zone)?),
        #[cfg(feature = "pulsar")]
        "pulsar" => Box::new(pulsar::Pulsar::new(table, options, zone)?),
        #[cfg(feature = "rabbitmq")]
        "rabbitmq" => Box::new(rabbitmq::Rabbit::new(table, options, zone)?),
        #[cfg(any(feature = "mysql", feature = "postgres"))]
        "jdbc" => Box::new(jdbc::Jdbc::new(table, options)?),
        _ if NAMES.contains(&name) => {
            return Err(options.fault("connector", Error::new(format_args!("this program was built without `{name}`"))));
        }
        _ => return Err(options.fault("connector", Error::unknown("connector", name, NAMES))),
    };
    options.refuse_others().map(|()| Some(connector))
}

pub(crate) fn physical_columns(table: &Table) -> Columns {
    table.physical().map(|(_, field)| (field.name().to_owned(), field.ty.clone())).collect()
}
