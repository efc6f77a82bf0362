//! JSON, CSV and plain lines for Sluiceway.
