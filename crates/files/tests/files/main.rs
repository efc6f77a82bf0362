//! Files, through the traits that the engine uses.

mod sink;
mod source;
