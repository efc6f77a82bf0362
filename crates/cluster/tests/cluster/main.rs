//! The encoding, and members on the loopback interface.

mod members;
mod wire;
