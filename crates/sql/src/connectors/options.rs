//! A table's options. Whatever no one has asked for is refused in the end, so none is ever ignored.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::rc::Rc;
use std::str::FromStr;
use std::time::Duration;

use sqlparser::ast::Ident;

use crate::error::{At, Place, fail};
use crate::types::listed;
use crate::{Error, Result};

pub(crate) struct Options {
    all: Rc<All>,
    /// What the keys that it is asked for start with.
    prefix: String,
}

struct All {
    entries: Vec<(String, String, Place)>,
    asked: RefCell<BTreeSet<String>>,
}

impl Options {
    /// `${NAME}` in a value stands for that environment variable.
    pub(crate) fn new(written: &[(Ident, Ident)]) -> Result<Self> {
        let mut entries: Vec<(String, _, _)> = Vec::new();
        for (key, value) in written {
            if entries.iter().any(|entry| entry.0 == key.value) {
                return Err(Error::new(format_args!("the option '{}' is given twice", key.value)).at(key.span));
            }
            entries.push((key.value.clone(), expand(&value.value).at(value.span)?, key.span.into()));
        }
        Ok(Self { all: Rc::new(All { entries, asked: RefCell::default() }), prefix: String::new() })
    }

    /// Those whose keys start with this, by the rest of their keys.
    pub(crate) fn under(&self, prefix: &str) -> Self {
        Self { all: Rc::clone(&self.all), prefix: format!("{}{prefix}", self.prefix) }
    }

    fn entry(&self, key: &str) -> Option<&(String, String, Place)> {
        self.all.entries.iter().find(|entry| entry.0.strip_prefix(&self.prefix) == Some(key))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.all.asked.borrow_mut().insert(format!("{}{key}", self.prefix));
        self.entry(key).map(|entry| &*entry.1)
    }

    /// For options that only tune Flink, and cannot change a result.
    pub(crate) fn accept(&self, keys: &[&str]) {
        keys.iter().for_each(|key| _ = self.get(key));
    }

    pub(crate) fn require(&self, key: &str) -> Result<&str> {
        self.get(key).ok_or_else(|| self.missing(key))
    }

    /// If the option is there but misspelt, this says so.
    pub(crate) fn missing(&self, key: &str) -> Error {
        let (key, asked) = (format!("{}{key}", self.prefix), self.all.asked.borrow());
        match self
            .all
            .entries
            .iter()
            .find(|entry| !asked.contains(&entry.0) && strsim::damerau_levenshtein(&entry.0, &key) <= 2)
        {
            Some((near, _, place)) => Error::unknown("option", near, [&*key]).at(*place),
            None => Error::new(format_args!("the option '{key}' is missing")),
        }
    }

    /// Places an error at an option.
    pub(crate) fn fault(&self, key: &str, error: Error) -> Error {
        error.at(self.entry(key).map(|entry| entry.2).unwrap_or_default())
    }

    pub(crate) fn parsed<T>(
        &self,
        key: &str,
        expected: impl Display,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let invalid = || self.fault(key, Error::new(format_args!("'{}{key}' must be {expected}", self.prefix)));
        self.get(key).map(|value| parse(value).ok_or_else(invalid)).transpose()
    }

    pub(crate) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let expected = format!("one of {}", listed(choices.iter().map(|choice| format!("'{}'", choice.0))));
        self.parsed(key, expected, |value| {
            choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(value)).map(|it| it.1)
        })
    }

    pub(crate) fn flag(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.choice(key, &[("true", true), ("false", false)])?.unwrap_or(default))
    }

    pub(crate) fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.parsed(key, "a number in its range", |value| value.trim().parse().ok())
    }

    pub(crate) fn duration(&self, key: &str) -> Result<Option<Duration>> {
        self.parsed(key, "a duration, such as '10 s'", duration)
    }

    /// Those under the prefix that no one has asked for, with their places.
    pub(crate) fn others(&self) -> Vec<(&str, &str, Place)> {
        let asked = self.all.asked.borrow();
        let others = self.all.entries.iter().filter(|entry| !asked.contains(&entry.0));
        others.filter_map(|(key, value, place)| Some((key.strip_prefix(&self.prefix)?, &**value, *place))).collect()
    }

    pub(crate) fn refuse_others(&self) -> Result<()> {
        let asked = self.all.asked.borrow();
        self.others().first().map_or(Ok(()), |&(key, _, place)| {
            Err(Error::unknown("option", key, asked.iter().map(String::as_str)).at(place))
        })
    }
}

fn expand(value: &str) -> Result<String> {
    let mut pieces = value.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece
            .split_once('}')
            .filter(|(name, _)| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        {
            Some((name, rest)) => {
                let Ok(value) = std::env::var(name) else {
                    fail!("the environment variable {name} is not set to text")
                };
                expanded += &(value + rest);
            }
            None => expanded += &format!("${{{piece}"),
        }
    }
    Ok(expanded)
}

/// As Flink spells them: `500`, `10s`, `5 min` or `1 day`.
fn duration(text: &str) -> Option<Duration> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let millis = match &*unit.trim().to_lowercase() {
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 1,
        "s" | "sec" | "secs" | "second" | "seconds" => 1000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000,
        "h" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => 86_400_000,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(millis).map(Duration::from_millis)
}
