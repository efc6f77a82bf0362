//! Runs against the broker of `scripts/services up pulsar`, with the Java client on the other side.

mod connecting;
mod java;
mod sink;
mod source;
mod topic;
