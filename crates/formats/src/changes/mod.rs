//! A database's changes, as Debezium and Canal send them in JSON.
//!
//! Each message is a serde type, so any input or output of JSON can carry it, and iterates over its changes.

mod canal;
mod debezium;

use serde::{Deserialize, Serialize};

pub use self::canal::{Canal, CanalMessage};
pub use self::debezium::Debezium;

/// What a change does to a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    /// Adds a row.
    #[serde(rename = "+I")]
    Insert,
    /// Takes back a row that another is about to replace.
    #[serde(rename = "-U")]
    UpdateBefore,
    /// Adds the row that replaces another.
    #[serde(rename = "+U")]
    UpdateAfter,
    /// Takes back a row.
    #[serde(rename = "-D")]
    Delete,
}

impl Op {
    /// Whether it adds its row, rather than taking it back.
    #[inline]
    pub fn adds(self) -> bool {
        matches!(self, Self::Insert | Self::UpdateAfter)
    }

    /// Such as `+I`.
    pub fn symbol(self) -> &'static str {
        ["+I", "-U", "+U", "-D"][self as usize]
    }

    /// The same as an insert or a delete.
    #[inline]
    pub fn plain(self) -> Self {
        if self.adds() { Self::Insert } else { Self::Delete }
    }

    /// 1 if it adds its row, and otherwise -1.
    #[inline]
    pub fn sign(self) -> i64 {
        if self.adds() { 1 } else { -1 }
    }
}
