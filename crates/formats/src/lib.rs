//! JSON, CSV and plain lines, as messages and as files.
//!
//! [`Json`], [`Csv`] and [`Lines`] are each a [`Decoder`] and an [`Encoder`] of one record, and a [`FileFormat`].
//! [`Format`] picks one of them by name. For your own bytes, wrap a decoder in [`ByLine`], or implement
//! [`FileFormat`] if records are not lines.
//!
//! [`Decoder`]: sluiceway_connector::Decoder
//! [`Encoder`]: sluiceway_connector::Encoder

pub mod text;

mod csv;
mod file;
mod json;
mod lines;
mod named;
mod number;

pub use csv::{Csv, Header};
pub use file::{Block, BlockDecoder, Extent, FileFormat, Framing, Layout};
pub use json::Json;
pub use lines::{ByLine, Lines};
pub use named::{Compression, Format};
pub use number::AnyNumber;
