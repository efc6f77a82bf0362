//! The traits that Sluiceway's sources, sinks and formats implement.
//!
//! The built-in connectors use nothing else of the engine, so your own can do all that they do.
//!
//! - To read, implement [`Source`], whose [`Reader`] hands out [`Chunk`]s for the workers to decode.
//! - To write, implement [`Sink`], with a [`Writer`] for output that shows at once and, where the destination can
//!   store a count with its records, a [`Publisher`] for output that shows exactly once.
//! - To teach a connector your own bytes, implement [`Decoder`] or [`Encoder`].

pub mod codec;

mod backoff;
mod error;
mod format;
mod message;
mod output;
mod share;
mod sink;
mod source;
mod time;
mod uri;

pub use backoff::Backoff;
pub use error::{Cause, Error, ErrorKind, Result};
pub use format::{Decoder, Encoder, MAX_RECORD_BYTES};
pub use message::{Message, MessageChunk, MessageDecoder, Payload};
pub use output::{Output, OutputRecord};
pub use share::{Share, Sharing};
pub use sink::{Commit, Destination, Publisher, Sink, SinkContext, Support, Writer};
pub use source::{Backlog, Chunk, Decoded, RawChunk, Read, Reader, Source, SourceContext, SourceInfo, Split};
pub use time::Timestamp;
pub use uri::ServiceUri;
