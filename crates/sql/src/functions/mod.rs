//! Flink's functions of one row, by name.

mod collections;
mod conditional;
mod date_pattern;
mod json;
mod json_path;
mod math;
mod patterns;
mod text;
mod time;

pub(crate) use self::collections::{element, field};
pub(crate) use self::patterns::like;
use crate::Result;
use crate::expr::{Call, Typed};

/// Checks a call's arguments, and makes its expression.
type Function = fn(Call) -> Result<Typed>;

/// Each function with its names, which have spaces between them.
type Family = &'static [(&'static str, Function)];

fn all() -> impl Iterator<Item = (&'static str, Function)> {
    let families = [collections::ALL, conditional::ALL, json::ALL, math::ALL, patterns::ALL, text::ALL, time::ALL];
    families.into_iter().flatten().flat_map(|&(names, function)| names.split(' ').map(move |name| (name, function)))
}

/// By its name in upper case.
pub(crate) fn find(name: &str) -> Option<Function> {
    all().find(|&(known, _)| known == name).map(|(_, function)| function)
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name)
}
