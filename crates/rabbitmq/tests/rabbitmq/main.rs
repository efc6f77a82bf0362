//! The source and the sink against a real broker.

mod fixture;

mod setup;
mod sink;
mod source;
