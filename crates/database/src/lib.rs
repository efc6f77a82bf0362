//! MySQL and PostgreSQL for Sluiceway.
