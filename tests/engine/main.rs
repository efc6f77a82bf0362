//! The engine, through its public API.

mod changes;
mod checkpoints;
mod cluster;
mod inspect;
mod many_keys;
mod random;
mod refusals;
mod rejects;
mod running;
mod sketches;
mod support;
mod wall_clock;
mod watching;
mod watermarks;
