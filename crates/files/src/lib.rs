//! Files, folders and standard streams for Sluiceway.
