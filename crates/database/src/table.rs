//! A table's definition, in terms that both servers share.

use std::ops::RangeInclusive;

use sluiceway_connector::{Error, Result};

use crate::dialect::{Dialect, TableName, join};

#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) dialect: Dialect,
    /// With its schema, as the server spells them.
    pub(crate) name: TableName,
    /// The first `key_len` are the key.
    pub(crate) columns: Vec<Column>,
    /// Zero when rows are only appended.
    pub(crate) key_len: usize,
    /// The column names of each unique index. One that cannot serve as a key, being partial or the like, has none.
    pub(crate) unique_indexes: Vec<Vec<String>>,
    /// The most that a row, or a statement's rows together, may take in their stored form.
    pub(crate) max_bytes: usize,
}

#[derive(Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    /// The type as the server shows it.
    pub(crate) declared: String,
    /// What a parameter must be cast to, if the server would otherwise take it for something else.
    pub(crate) cast: Option<String>,
    pub(crate) kind: Kind,
    pub(crate) nullable: bool,
    pub(crate) fallback: Fallback,
}

/// What a column gets when a row leaves it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fallback {
    Null,
    Default,
    /// The next number of a sequence.
    Serial,
    /// An expression's value. It cannot be written.
    Computed,
}

/// What a column can hold.
#[derive(Debug)]
pub(crate) enum Kind {
    Bool,
    Integer(RangeInclusive<i128>),
    Float {
        single: bool,
        finite: bool,
        unsigned: bool,
    },
    Decimal {
        precision: i32,
        scale: i32,
        unsigned: bool,
    },
    Text(TextLimits),
    Bytes(RangeInclusive<usize>),
    Enum(Vec<String>),
    Uuid,
    /// Microseconds since 1970 UTC, in multiples of `step`. A date has a step of one day.
    Instant {
        range: RangeInclusive<i64>,
        step: i64,
    },
    TimeOfDay {
        step: i64,
    },
    Json {
        max_depth: usize,
        nul: bool,
    },
    Array(Box<Kind>),
    /// Its values cannot be checked, and the server might round them.
    Unsupported,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TextLimits {
    pub(crate) chars: usize,
    pub(crate) bytes: usize,
    pub(crate) charset: Charset,
    pub(crate) nul: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charset {
    /// All of Unicode, or a set that only the server knows.
    Any,
    BasicPlane,
    Latin1,
    Windows1252,
    Ascii,
}

impl Kind {
    pub(crate) const DAY: i64 = 86_400_000_000;
    /// The years 1 to 9999.
    pub(crate) const CALENDAR: RangeInclusive<i64> = -62_135_596_800_000_000..=253_402_300_799_999_999;

    pub(crate) fn integer(bits: u32, unsigned: bool) -> Self {
        Self::Integer(if unsigned { 0..=(1 << bits) - 1 } else { -(1 << (bits - 1))..=(1 << (bits - 1)) - 1 })
    }

    /// The step of a time that keeps so many digits of a second.
    pub(crate) fn step(digits: u32) -> i64 {
        10_i64.pow(6_u32.saturating_sub(digits))
    }
}

impl Column {
    /// Whether a row that leaves it out cannot be inserted.
    pub(crate) fn is_required(&self) -> bool {
        !self.nullable && self.fallback == Fallback::Null
    }
}

impl Table {
    pub(crate) fn quoted(&self) -> String {
        self.dialect.quote_table(&self.name)
    }

    pub(crate) fn quote_columns(&self, columns: &[usize]) -> String {
        self.dialect.quote_all(columns.iter().map(|&index| self.columns[index].name.as_str()))
    }

    /// The column for a field: the one with its name, or else but for letter case, or else but for underscores too.
    pub(crate) fn find(&self, field: &str) -> Result<usize> {
        let likenesses: [fn(&str, &str) -> bool; 3] = [|a, b| a == b, |a, b| lower(a).eq(lower(b)), same_words];
        for alike in likenesses {
            let mut found = self.columns.iter().enumerate().filter(|(_, column)| alike(&column.name, field));
            match (found.next(), found.next()) {
                (Some((index, _)), None) => return Ok(index),
                (Some((_, one)), Some((_, other))) => {
                    return Err(Error::lasting(format_args!(
                        "{field:?} could mean the column {:?} or {:?}; spell it as one of them",
                        one.name, other.name
                    )));
                }
                (None, _) => {}
            }
        }
        let columns = join(self.columns.iter().map(|column| column.name.clone()));
        Err(Error::lasting(format_args!("there is no column for {field:?}; the columns are {columns}")))
    }

    /// Makes these columns the key, which a unique index must back.
    pub(crate) fn with_key(mut self, key: &[String]) -> Result<Self> {
        for name in key {
            let index = self.find(name)?;
            if index < self.key_len {
                return Err(Error::lasting(format_args!("the key names {name:?} twice")));
            }
            self.columns[self.key_len..=index].rotate_right(1);
            // A null or a made-up key would never match a later row.
            let column = &mut self.columns[self.key_len];
            column.nullable = false;
            if column.fallback != Fallback::Computed {
                column.fallback = Fallback::Null;
            }
            self.key_len += 1;
        }
        let names = || self.columns[..self.key_len].iter().map(|column| &column.name);
        let is_key = |index: &Vec<String>| index.len() == key.len() && names().all(|name| index.contains(name));
        if !key.is_empty() && !self.unique_indexes.iter().any(is_key) {
            return Err(Error::lasting(format_args!(
                "the key has no unique index; add one with: ALTER TABLE {} ADD UNIQUE ({});",
                self.quoted(),
                self.dialect.quote_all(names().map(String::as_str))
            )));
        }
        Ok(self)
    }
}

fn lower(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

/// Whether the names differ only as `itemId` and `item_id` do.
pub(crate) fn same_words(a: &str, b: &str) -> bool {
    let letters = |name| lower(name).filter(|&letter| letter != '_');
    letters(a).eq(letters(b))
}
