//! Drives the example programs as a user would, on files.
//!
//! `cargo test` builds them. Before `cargo test --test jobs`, which does not, run `cargo build --examples`.

mod cases;
mod cluster;
mod damage;
mod errors;
mod harness;
mod kills;
mod memory;
mod namespaces;
mod stopping;
mod stored;
mod terminal;
