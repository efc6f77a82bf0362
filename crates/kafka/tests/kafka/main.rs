//! The connector against a real broker: `scripts/services up kafka`, then `cargo test -- --include-ignored`.

mod connecting;
mod faults;
mod fixture;
mod sink;
mod source;
