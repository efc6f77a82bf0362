//! The public API on real folders and a real S3 server. The protocol's races are in `src/simulation`.

mod compaction;
mod damage;
mod format;
mod kept;
#[cfg(feature = "s3")]
mod s3;
mod sinks;
mod state;
mod support;
