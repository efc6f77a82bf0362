//! Drives the example programs between real servers.
//!
//! ```sh
//! scripts/services up
//! cargo build --workspace --bins --examples
//! cargo test --workspace --test pipelines -- --ignored
//! ```

mod avro;
mod cluster;
mod faults;
#[allow(dead_code, unused_imports, reason = "the rest serves the tests on files")]
#[path = "../jobs/harness/mod.rs"]
mod harness;
mod mistakes;
mod services;
mod sql;
mod topics;
