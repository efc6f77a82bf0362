//! Paths into JSON text. They work on the text itself, so that a number keeps its digits and members their order.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use sonic_rs::LazyValue;

use crate::formats::json;
use crate::value::Fault;

const MAX_DEPTH: usize = 128;

/// One valid value, with no spaces around it.
#[derive(Clone, Copy)]
pub(super) struct Node<'a>(pub(super) &'a str);

impl<'a> Node<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, Fault> {
        // Only the first limits the nesting, which is needless with so few brackets.
        let is_valid = match memchr::memchr2_iter(b'[', b'{', text.as_bytes()).nth(MAX_DEPTH) {
            Some(_) => serde_json::from_str::<serde_json::Value>(text).is_ok(),
            None => serde_json::from_str::<IgnoredAny>(text).is_ok(),
        };
        if is_valid { Ok(Self(text.trim_ascii())) } else { Err("the text is not JSON".into()) }
    }

    pub(super) fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub(super) fn is_nested(self) -> bool {
        self.0.starts_with(['[', '{'])
    }

    /// An object's members with their names, or an array's elements.
    pub(super) fn parts(self) -> Vec<(Option<Cow<'a, str>>, Self)> {
        let node =
            |value: LazyValue<'a>| if let Cow::Borrowed(raw) = value.as_raw_cow() { Some(Self(raw)) } else { None };
        match self.0.as_bytes().first() {
            Some(b'[') => sonic_rs::to_array_iter(self.0).map_while(|it| Some((None, node(it.ok()?)?))).collect(),
            Some(b'{') => {
                let members = sonic_rs::to_object_iter(self.0).map_while(Result::ok);
                members.filter_map(|(name, value)| Some((Some(name), node(value)?))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// A string with no quotes or escapes, and any other value as it stands.
    pub(super) fn text(self) -> Result<Cow<'a, str>, Fault> {
        match self.0.starts_with('"') {
            true => serde_json::from_str(self.0).map(Cow::Owned).map_err(|cause| cause.to_string()),
            false => Ok(self.0.into()),
        }
    }

    /// With no spaces, and with members in the order of their names.
    pub(super) fn write(self, out: &mut Vec<u8>) -> Result<(), Fault> {
        if self.0.starts_with('"') {
            return self.text().map(|text| json::write_text(text.as_bytes(), out));
        } else if !self.is_nested() {
            out.extend_from_slice(self.0.as_bytes());
            return Ok(());
        }
        let (parts, brackets) = match self.is_array() {
            true => (self.parts(), b"[]"),
            false => (BTreeMap::from_iter(self.parts()).into_iter().collect(), b"{}"),
        };
        out.push(brackets[0]);
        for (nth, (name, part)) in parts.into_iter().enumerate() {
            out.extend((nth > 0).then_some(b','));
            if let Some(name) = name {
                json::write_text(name.as_bytes(), out);
                out.push(b':');
            }
            part.write(out)?;
        }
        out.push(brackets[1]);
        Ok(())
    }

    /// Adds itself and all that it holds, however deep.
    fn descend(self, found: &mut Vec<Self>) {
        found.push(self);
        self.parts().into_iter().for_each(|(_, part)| part.descend(found));
    }
}

#[derive(Clone)]
pub(super) struct Path {
    pub(super) strict: bool,
    steps: Vec<Step>,
    /// Whether it ends in `.length()`.
    counts: bool,
}

/// A negative position counts from the end.
#[derive(Clone)]
enum Step {
    Member(String),
    Element(isize),
    /// From one position to before another.
    Slice(isize, isize),
    Every,
    Descend,
}

impl Path {
    pub(super) fn compile(text: &str) -> Result<Self, Fault> {
        let invalid = || {
            format!(
                "the JSON path '{text}' is not supported; it takes .name, ..name, ['name'], [1], [1:3], * and .length()"
            )
        };
        let (mode, rest) = text.trim_end().split_once('$').ok_or_else(invalid)?;
        let (mut rest, counts) = rest.strip_suffix(".length()").map_or((rest, false), |rest| (rest, true));
        let mut steps = Vec::new();
        while !rest.is_empty() {
            if rest.starts_with("..") && !steps.iter().any(|step| matches!(step, Step::Descend)) {
                steps.push(Step::Descend);
                rest = &rest[1..];
            }
            let (step, name) = (rest.strip_prefix('.').unwrap_or(rest).strip_prefix('['), rest.strip_prefix('.'));
            let step = match (step, name) {
                (Some(inside), _) => {
                    inside.split_once(']').and_then(|(step, rest)| Some((Step::bracketed(step)?, rest)))
                }
                (_, Some(name)) => match name.split_at(name.find(['.', '[']).unwrap_or(name.len())) {
                    ("*", rest) => Some((Step::Every, rest)),
                    (name, rest) => {
                        (!name.is_empty() && !name.ends_with(')')).then(|| (Step::Member(name.into()), rest))
                    }
                },
                _ => None,
            };
            let (step, after) = step.ok_or_else(invalid)?;
            steps.push(step);
            rest = after;
        }
        match &*mode.trim().to_lowercase() {
            mode @ ("lax" | "strict" | "") => Ok(Self { strict: mode != "lax", steps, counts }),
            _ => Err(invalid()),
        }
    }

    /// A path that can match several values finds an array of them.
    pub(super) fn follow<'a>(&self, json: Node<'a>) -> Option<Cow<'a, str>> {
        let definite = self.steps.iter().take_while(|step| matches!(step, Step::Member(_) | Step::Element(_))).count();
        let (to_one, to_many) = self.steps.split_at(definite);
        let one = to_one.iter().try_fold(json, |json, step| step.take(json).pop())?;
        let all =
            to_many.iter().fold(vec![one], |found, step| found.into_iter().flat_map(|it| step.take(it)).collect());
        match (to_many.is_empty(), self.counts) {
            (true, false) => Some(one.0.into()),
            (true, true) => one.is_nested().then(|| one.parts().len().to_string().into()),
            (false, false) => Some(format!("[{}]", Vec::from_iter(all.iter().map(|it| it.0)).join(",")).into()),
            (false, true) => Some(all.len().to_string().into()),
        }
    }
}

impl Step {
    fn bracketed(text: &str) -> Option<Self> {
        let bound = |text: &str, otherwise| if text.is_empty() { Some(otherwise) } else { text.trim().parse().ok() };
        match text.split_once(':') {
            _ if text == "*" => Some(Self::Every),
            _ if text.starts_with(['\'', '"']) => Some(Self::Member(text.trim_matches(['\'', '"']).to_owned())),
            Some((from, to)) => Some(Self::Slice(bound(from, 0)?, bound(to, isize::MAX)?)),
            None => text.trim().parse().ok().map(Self::Element),
        }
    }

    fn take<'a>(&self, json: Node<'a>) -> Vec<Node<'a>> {
        if let Self::Descend = self {
            let mut found = Vec::new();
            json.descend(&mut found);
            return found;
        }
        let parts = json.parts();
        let count = parts.len() as isize;
        let position = |nth: isize| if nth < 0 { nth + count } else { nth };
        let is_taken = |name: Option<&str>, nth| match (self, name) {
            (Self::Member(wanted), Some(name)) => wanted == name,
            (&Self::Element(wanted), None) => position(wanted) == nth,
            (&Self::Slice(from, to), None) => (position(from)..position(to)).contains(&nth),
            _ => matches!(self, Self::Every),
        };
        parts.into_iter().zip(0..).filter(|((name, _), nth)| is_taken(name.as_deref(), *nth)).map(|it| it.0.1).collect()
    }
}
