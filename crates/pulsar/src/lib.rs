//! Pulsar for Sluiceway.
