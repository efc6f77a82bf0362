//! A file's pages are unpacked in order, by whichever worker plans the round. All of them make records of the rows.

use std::fs::File;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Compression, Type as Physical};
use parquet::file::metadata::RowGroupMetaData;
use serde::de::DeserializeOwned;
use sluiceway_connector::{Cause, Chunk, Decoded, RawChunk};
use sluiceway_formats::{ContainerReader, Contents, Datum};

use crate::{Parquet, Row, columns};

/// A row costs about this much to pass on, however well it packs.
const LEAST_ROW_BYTES: usize = 48;

type Decode<T> = Arc<dyn Fn(Row<'_>) -> Result<T, Cause> + Send + Sync>;

/// Reads some columns with a function of your own. See [`Parquet::selecting`].
pub struct Selecting<T> {
    /// All, if there is no list.
    wanted: Option<Vec<String>>,
    decode: Decode<T>,
}

impl Parquet {
    /// For records whose type is not known until the program runs. A column that a file lacks is not in its rows.
    pub fn selecting<T>(
        columns: Vec<String>,
        decode: impl Fn(Row<'_>) -> Result<T, Cause> + Send + Sync + 'static,
    ) -> Selecting<T> {
        Selecting { wanted: Some(columns), decode: Arc::new(decode) }
    }

    /// A file's columns.
    pub fn fields(file: &File) -> Result<Fields, Cause> {
        Ok(metadata(file)?.schema().fields().clone())
    }
}

impl<T: DeserializeOwned + 'static> ContainerReader<T> for Parquet {
    fn open(&self, file: File, skip: u64, bytes: usize) -> Result<Contents<T>, Cause> {
        let decode: Decode<T> = Arc::new(|row| Datum::decode(|| row.datum()));
        Selecting { wanted: columns::of::<T>(), decode }.open(file, skip, bytes)
    }
}

impl<T: 'static> ContainerReader<T> for Selecting<T> {
    fn open(&self, file: File, skip: u64, bytes: usize) -> Result<Contents<T>, Cause> {
        let metadata = metadata(&file)?;
        let fields = metadata.schema().fields();
        let named = fields.iter().enumerate().filter_map(|(nth, field)| Some((nth, self.name_for(field, fields)?)));
        let (roots, names): (Vec<_>, Vec<_>) = named.unzip();
        let mask = ProjectionMask::roots(metadata.parquet_schema(), roots);

        let groups = metadata.metadata().row_groups();
        let rows_in = |groups: &[RowGroupMetaData]| groups.iter().map(|group| group.num_rows() as u64).sum::<u64>();
        let (mut first_group, mut offset) = (0, skip);
        while let Some(rest) = groups.get(first_group).and_then(|group| offset.checked_sub(group.num_rows() as u64)) {
            (first_group, offset) = (first_group + 1, rest);
        }
        let row_bytes = groups.iter().map(|group| row_bytes(group, &mask)).fold(LEAST_ROW_BYTES, usize::max);
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone())
            .with_projection(mask)
            .with_row_groups((first_group..groups.len()).collect())
            .with_batch_size(bytes.div_ceil(row_bytes));
        let batches = if offset > 0 { batches.with_offset(offset as usize) } else { batches }.build()?;

        let (names, decode, mut taken) = (Arc::<[String]>::from(names), Arc::clone(&self.decode), skip);
        let chunks = batches.map(move |batch| {
            let batch = batch.map_err(|cause| format!("it cannot be read after record {taken}: {cause}"))?;
            let (first, count) = (taken + 1, batch.num_rows() as u64);
            taken += count;
            let (names, decode) = (Arc::clone(&names), Arc::clone(&decode));
            Ok((count, Arc::new(Batch { batch, first, row_bytes, names, decode }) as _))
        });
        Ok(Contents { records: rows_in(groups), chunks: Box::new(chunks) })
    }
}

impl<T> Selecting<T> {
    /// What the column is read as, if it is. Hive writes every name in lower case.
    fn name_for(&self, field: &Field, all: &Fields) -> Option<String> {
        let Some(wanted) = &self.wanted else { return Some(field.name().clone()) };
        let stands_for = |name: &&String| name.eq_ignore_ascii_case(field.name()) && all.find(name).is_none();
        wanted.iter().find(|&name| name == field.name()).or_else(|| wanted.iter().find(stands_for)).cloned()
    }
}

fn metadata(file: &File) -> Result<ArrowReaderMetadata, Cause> {
    let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let found = ArrowReaderMetadata::load(file, plain).map_err(|cause| format!("it is not whole Parquet: {cause}"))?;
    let mut leaves = found.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
    let fields = found.schema().fields().iter().map(|field| with_wide_times(field, &mut leaves));
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(Fields::from_iter(fields))));
    let mut columns = found.metadata().row_groups().iter().flat_map(RowGroupMetaData::columns);
    if columns.any(|column| matches!(column.compression(), Compression::BROTLI(_) | Compression::LZO)) {
        return Err("its compression is not supported; use Snappy, gzip, LZ4 or Zstandard".into());
    }
    Ok(ArrowReaderMetadata::try_new(Arc::clone(found.metadata()), options)?)
}

/// Spark and Flink write times as INT96, which as nanoseconds would wrap around after the year 2262.
fn with_wide_times(field: &Field, leaves: &mut dyn Iterator<Item = Physical>) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|it| with_wide_times(it, leaves)).collect()),
        DataType::List(element) => DataType::List(with_wide_times(element, leaves).into()),
        DataType::Map(entry, sorted) => DataType::Map(with_wide_times(entry, leaves).into(), *sorted),
        _ if leaves.next() == Some(Physical::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    })
}

/// The average for the columns that are read, once they are unpacked.
fn row_bytes(group: &RowGroupMetaData, mask: &ProjectionMask) -> usize {
    let read = group.columns().iter().enumerate().filter(|&(leaf, _)| mask.leaf_included(leaf));
    let sizes =
        read.map(|(_, column)| column.uncompressed_size().max(column.unencoded_byte_array_data_bytes().unwrap_or(0)));
    (sizes.fold(0, i64::saturating_add) / group.num_rows().max(1)).max(0) as usize
}

struct Batch<T> {
    batch: RecordBatch,
    first: u64,
    row_bytes: usize,
    names: Arc<[String]>,
    decode: Decode<T>,
}

impl<T> Batch<T> {
    fn rows(&self) -> impl Iterator<Item = (u64, Row<'_>)> {
        let row = |index| Row { names: &self.names, columns: self.batch.columns(), index };
        (self.first..).zip((0..self.batch.num_rows()).map(row))
    }
}

impl<T> RawChunk for Batch<T> {
    fn size(&self) -> usize {
        self.batch.num_rows() * self.row_bytes
    }

    /// The columns that were read, as JSON.
    fn originals(&self, visit: &mut dyn FnMut(u64, &[u8])) {
        for (number, row) in self.rows() {
            if let Ok(json) = Datum::decode::<serde_json::Value>(|| row.datum()) {
                visit(number, json.to_string().as_bytes());
            }
        }
    }
}

impl<T> Chunk<T> for Batch<T> {
    fn decode(&self, out: &mut Decoded<T>) {
        self.rows().for_each(|(number, row)| out.push(number, (self.decode)(row)));
    }
}
