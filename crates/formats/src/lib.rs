//! JSON, CSV and plain lines, as messages and as files.
//!
//! [`Json`], [`Csv`] and [`Lines`] are each a [`Decoder`] and an [`Encoder`] of one record, and a [`FileFormat`].
//! [`Format`] picks one of them by name. For your own bytes, wrap a decoder in [`ByLine`], or implement
//! [`FileFormat`] if records are not lines. [`changes`] has the JSON of Debezium and Canal.
//!
//! [`Decoder`]: sluiceway_connector::Decoder
//! [`Encoder`]: sluiceway_connector::Encoder

pub mod changes;
pub mod text;

mod container;
mod csv;
mod datum;
mod file;
mod json;
mod lines;
mod named;
mod number;

pub use container::{ContainerReader, ContainerWriter, Contents, OpenContainer};
pub use csv::{Csv, Header};
pub use datum::Datum;
pub use file::{Block, BlockDecoder, Extent, FileFormat, Framing, Layout};
pub use json::Json;
pub use lines::{ByLine, Lines};
pub use named::{Compression, Format};
pub use number::AnyNumber;
