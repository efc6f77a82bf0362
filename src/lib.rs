//! Sluiceway.
