//! Records wait for their checkpoint as any sink's do, and become columns when their part is written.

use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_schema::{FieldRef, Schema};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::ArrayBuilder;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use sluiceway_connector::{Cause, Encoder, Error, Output, Result, codec};
use sluiceway_files::FileSink;
use sluiceway_formats::{ContainerWriter, OpenContainer};

use crate::Parquet;

/// How much of a row group is kept in memory.
const GROUP_BYTES: usize = 32 << 20;
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

impl Parquet {
    /// Fills a folder with parts, one or more at each checkpoint, whose columns are the fields of `T`.
    pub fn sink<T: Serialize + DeserializeOwned + 'static>(folder: &str) -> Result<FileSink<T>> {
        let options = TracingOptions::default().map_as_struct(false).enums_without_data_as_strings(true);
        let fields = Vec::<FieldRef>::from_type::<T>(options).map_err(|cause| {
            Error::lasting(format_args!("{folder}: the record's type gives no columns ({cause}); use `sink_with`"))
        })?;
        Self::sink_with(folder, fields, |record, rows| rows.push(record))
    }

    /// [`sink`](Self::sink) with Arrow's fields as the columns. `append` gives each record's row.
    pub fn sink_with<T: Serialize + DeserializeOwned + 'static>(
        folder: &str,
        fields: Vec<FieldRef>,
        append: impl Fn(&T, &mut Rows) -> Result<(), Cause> + Send + Sync + 'static,
    ) -> Result<FileSink<T>> {
        let append = Box::new(move |bytes: &[u8], rows: &mut Rows| {
            append(&codec::decode(bytes).map_err(|cause| format!("it does not read back: {cause}"))?, rows)
        });
        let table = Table { schema: Arc::new(Schema::new(fields)), append };
        table
            .check()
            .map_err(|cause| Error::lasting(cause).at(format_args!("{folder}: Parquet cannot hold the record")))?;
        let table = Arc::new(table);
        Ok(FileSink::of_containers(
            folder,
            Rehearsal { table: Arc::clone(&table), spare: <_>::default() },
            Parts(table),
        ))
    }
}

/// Rows on their way into a file.
pub struct Rows {
    builder: ArrayBuilder,
    count: usize,
    bytes: usize,
}

impl Rows {
    /// Adds a struct or a map by its names, or a tuple by position. A time is a number in its column's unit or text.
    pub fn push(&mut self, row: impl Serialize) -> Result<(), Cause> {
        self.builder.push(row).map_err(|cause| cause.to_string().lines().next().unwrap_or_default().into())
    }

    fn is_full(&self) -> bool {
        self.count >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }
}

type Append = Box<dyn Fn(&[u8], &mut Rows) -> Result<(), Cause> + Send + Sync>;

struct Table {
    schema: Arc<Schema>,
    append: Append,
}

impl Table {
    fn check(&self) -> Result<(), Cause> {
        self.no_rows()?;
        // The converter panics on these.
        if self
            .schema
            .flattened_fields()
            .iter()
            .any(|field| matches!(field.data_type(), arrow_schema::DataType::Union(..)))
        {
            return Err("it has an enum with data".into());
        }
        Ok(ArrowSchemaConverter::new().convert(&self.schema).map(drop)?)
    }

    fn no_rows(&self) -> Result<Rows, Cause> {
        Ok(Rows { builder: ArrayBuilder::from_arrow(self.schema.fields())?, count: 0, bytes: 0 })
    }

    fn add(&self, record: &[u8], rows: &mut Rows) -> Result<(), Cause> {
        (rows.count, rows.bytes) = (rows.count + 1, rows.bytes + record.len());
        (self.append)(record, rows)
    }
}

/// Encodes each record, and tries it as a row. One that does not fit must never reach a checkpoint.
struct Rehearsal {
    table: Arc<Table>,
    spare: Mutex<Vec<Rows>>,
}

impl Rehearsal {
    fn spare(&self) -> MutexGuard<'_, Vec<Rows>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Serialize> Encoder<T> for Rehearsal {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        let (start, spare) = (out.len(), self.spare().pop());
        codec::encode_into(record, out).map_err(|cause| cause.to_string())?;
        let mut rows = spare.map_or_else(|| self.table.no_rows(), Ok)?;
        self.table.add(&out[start..], &mut rows)?;
        self.spare().extend((!rows.is_full()).then_some(rows));
        Ok(())
    }
}

struct Parts(Arc<Table>);

impl ContainerWriter for Parts {
    fn extension(&self) -> &'static str {
        "parquet"
    }

    fn create(&self, file: File) -> Result<Box<dyn OpenContainer>, Cause> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(file, Arc::clone(&self.0.schema), options)?;
        Ok(Box::new(Part { table: Arc::clone(&self.0), rows: self.0.no_rows()?, writer }))
    }
}

struct Part {
    table: Arc<Table>,
    rows: Rows,
    writer: ArrowWriter<File>,
}

impl Part {
    fn write_rows(&mut self) -> Result<(), Cause> {
        let rows = std::mem::replace(&mut self.rows, self.table.no_rows()?);
        self.writer.write(&rows.builder.into_record_batch()?)?;
        if self.writer.memory_size() >= GROUP_BYTES {
            self.writer.flush()?;
        }
        Ok(())
    }
}

impl OpenContainer for Part {
    fn add(&mut self, output: &Output, records: Range<usize>) -> Result<(), Cause> {
        for index in records {
            self.table.add(output.get(index).value, &mut self.rows)?;
            if self.rows.is_full() {
                self.write_rows()?;
            }
        }
        Ok(())
    }

    fn close(mut self: Box<Self>) -> Result<(), Cause> {
        self.write_rows()?;
        Ok(self.writer.close().map(drop)?)
    }
}
