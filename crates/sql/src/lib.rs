//! Flink SQL, run by Sluiceway's own operators, state and connectors.
//!
//! ```
//! use serde_json::{Value, json};
//! use sluiceway::{Job, Settings};
//! use sluiceway_sql::Session;
//!
//! let (job, mut sql) = (Job::new("totals", Settings::default()), Session::new());
//! let orders = job.iter([json!({"item": "lamp", "qty": 2}), json!({"item": "mug", "qty": 9})]);
//! sql.table("orders", "item STRING, qty INT", orders)?;
//! sql.function("shout", &["STRING"], "STRING", |(text,): (String,)| Ok(text.to_uppercase() + "!"))?;
//! let rows = sql.query::<Value>(&job, "SELECT shout(item) AS item FROM orders WHERE qty > 5")?.collect();
//! job.run()?;
//! assert_eq!(rows.take(), [json!({"item": "MUG!"})]);
//! # Ok::<(), sluiceway::Error>(())
//! ```
//!
//! A script passes through `syntax`, `bind`, `plan` and `build`. The features `kafka`, `pulsar`, `rabbitmq`, `mysql`
//! and `postgres` each add a service's connector, and `avro` and `parquet` a format.

mod bind;
mod build;
mod catalog;
mod connectors;
mod error;
mod expr;
mod formats;
mod functions;
mod operators;
mod output;
mod plan;
mod script;
mod session;
mod settings;
mod stack;
mod syntax;
mod types;
mod value;

pub use crate::error::{Error, Place, Result};
pub use crate::output::{Output, Screen};
pub use crate::session::Session;
pub use crate::value::{Op, stored_row};
