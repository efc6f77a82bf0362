//! MySQL and PostgreSQL for Sluiceway, behind the features `mysql` and `postgres`.
//!
//! A [`TableSink`] writes any serde struct or map to the columns that have its fields' names, in a [`Database`].
//! A [`Lookup`] reads rows by key.

#![cfg(any(feature = "mysql", feature = "postgres"))]
// Each server has types that the other lacks.
#![cfg_attr(not(all(feature = "mysql", feature = "postgres")), allow(dead_code))]

mod database;
mod dialect;
mod encode;
mod load;
mod lookup;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod row;
mod session;
mod sink;
mod table;

pub use database::Database;
pub use lookup::Lookup;
pub use sink::TableSink;
