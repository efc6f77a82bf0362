//! Parquet files, read and written as records of a serde type.
//!
//! ```
//! use sluiceway_files::FileSource;
//! use sluiceway_parquet::Parquet;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Order {
//!     id: u64,
//!     note: Option<String>,
//! }
//!
//! let source = FileSource::<Order>::of_containers("lake/orders", Parquet);
//! let sink = Parquet::sink::<Order>("lake/large-orders")?;
//! # Ok::<(), sluiceway_connector::Error>(())
//! ```

mod columns;
mod read;
mod row;
mod write;

pub use self::read::Selecting;
pub use self::row::Row;
pub use self::write::Rows;

/// Reads a file's rows as records, whose fields get the columns of their names. The other columns are not read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parquet;
