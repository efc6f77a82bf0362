//! JSON, CSV and plain lines, as messages and as files.

mod json;
mod lines;

pub use json::Json;
pub use lines::Lines;
