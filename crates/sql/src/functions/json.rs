//! Functions that read and build JSON text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use datafusion_expr::Expr;
use serde_json::Value as Json;

use super::Family;
use crate::Result;
use crate::error::fail;
use crate::expr::{Call, Typed, cast};
use crate::formats::json;
use crate::types::Type::{self, Boolean, Text};
use crate::value::time::Zone;
use crate::value::{Fault, Value, text};

pub(super) const ALL: Family = &[
    ("IS_JSON", |call| {
        call.takes(&[Text, Text], &[])?.seeing_nulls().gives(Boolean, |args, _| {
            Ok(Value::Bool(parse(args[0]).is_ok_and(|json| match args[1].text() {
                "OBJECT" => json.is_object(),
                "ARRAY" => json.is_array(),
                "SCALAR" => !json.is_object() && !json.is_array(),
                _ => true,
            })))
        })
    }),
    ("JSON_EXISTS", |call| {
        lookup(call, Boolean, |found, _, _| Ok(Some(Value::Bool(found.is_some_and(|json| !json.is_null())))))
    }),
    ("JSON_VALUE", |call| {
        let ty = crate::syntax::parse_type(call.constant(2)?.text())?;
        lookup(call, ty.clone(), move |found, _, out| match found.filter(|json| !json.is_null()) {
            Some(json) if json.is_object() || json.is_array() => Ok(None),
            Some(json) => {
                match json.as_str() {
                    Some(text) => out.extend_from_slice(text.as_bytes()),
                    None => write(json, out)?,
                }
                text::parse(Value::Bytes(out).text(), &ty, Zone::UTC).map(Some)
            }
            None => Ok(None),
        })
    }),
    ("JSON_QUERY", |call| {
        if call.constant(2)?.text() != "STRING" {
            fail!("`JSON_QUERY` can only return STRING");
        }
        lookup(call, Text, |found, wrapper, out| {
            let Some(json) = found else { return Ok(None) };
            let wraps = wrapper != "WITHOUT" && (wrapper != "WITH CONDITIONAL" || !json.is_array());
            out.extend(wraps.then_some(b'['));
            write(json, out)?;
            out.extend(wraps.then_some(b']'));
            Ok((wraps || json.is_array() || json.is_object()).then_some(Value::Bytes(out)))
        })
    }),
    ("JSON_STRING", |call| {
        let [Typed { ty, .. }] = &call.args[..] else { return Err(call.misfit()) };
        let ty = ty.clone();
        call.gives(Text, move |args, out| {
            json::write(args[0], &ty, json::Style::OF_FUNCTIONS, out);
            Ok(Value::Bytes(out))
        })
    }),
    ("JSON_QUOTE", |call| super::find("JSON_STRING").ok_or_else(|| call.misfit())?(call.takes(&[Text], &[])?)),
    ("JSON_UNQUOTE", |call| {
        call.takes(&[Text], &[])?.gives(Text, |args, out| match serde_json::from_slice::<String>(args[0].bytes()) {
            Ok(text) => super::text::joined([&*text], "", out),
            Err(_) => Ok(args[0]),
        })
    }),
    ("JSON", |call| {
        call.takes(&[Text], &[])?
            .unfolded()
            .gives(Text, |args, out| write(&parse(args[0])?, out).map(|()| Value::Bytes(out)))
    }),
    ("JSON_ARRAY", |call| {
        let (keeps_nulls, write_part) = (call.constant(0)?.text() == "NULL ON NULL", part_writer(&call));
        call.seeing_nulls().unfolded().gives(Text, move |args, out| {
            let kept = (1..args.len()).filter(|&nth| keeps_nulls || !args[nth].is_null());
            json::write_list(*b"[]", kept, out, |nth, out| write_part(args, nth, out));
            Ok(Value::Bytes(out))
        })
    }),
    ("JSON_OBJECT", |call| {
        if call.args.len() % 2 == 0 || call.args.iter().skip(1).step_by(2).any(|key| key.ty != Text) {
            fail!("`JSON_OBJECT` takes pairs such as 'name' VALUE name");
        }
        let (keeps_nulls, write_part) = (call.constant(0)?.text() != "ABSENT ON NULL", part_writer(&call));
        call.seeing_nulls().unfolded().gives(Text, move |args, out| {
            let kept = (2..args.len()).step_by(2).filter(|&nth| keeps_nulls || !args[nth].is_null());
            let sorted: BTreeMap<_, _> = kept.map(|nth| (args[nth - 1].bytes(), nth)).collect();
            json::write_list(*b"{}", sorted, out, |(key, nth), out| {
                json::write_text(key, out);
                out.push(b':');
                write_part(args, nth, out);
            });
            Ok(Value::Bytes(out))
        })
    }),
];

fn parse(text: Value<'_>) -> Result<Json, Fault> {
    serde_json::from_slice(text.bytes()).map_err(|_| "the text is not JSON".into())
}

fn write(json: &Json, out: &mut Vec<u8>) -> Result<(), Fault> {
    serde_json::to_writer(out, json).map_err(|cause| cause.to_string())
}

/// What another JSON function has built goes in as it is, and not as a string.
fn part_writer(call: &Call) -> impl Fn(&[Value<'_>], usize, &mut Vec<u8>) + use<> {
    let is_json = |arg: &Typed| matches!(&arg.expr, Expr::ScalarFunction(inner) if ["JSON", "JSON_ARRAY", "JSON_OBJECT"].contains(&inner.name()));
    let types: Vec<_> = call.args.iter().map(|arg| (!is_json(arg)).then(|| arg.ty.clone())).collect();
    move |args, nth, out| match &types[nth] {
        None if !args[nth].is_null() => out.extend_from_slice(args[nth].bytes()),
        ty => json::write(args[nth], ty.as_ref().unwrap_or(&Text), json::Style::OF_FUNCTIONS, out),
    }
}

/// Follows a path, and has `answer` make a result of what is there. `None` is an empty result.
fn lookup(
    mut call: Call,
    ty: Type,
    answer: impl for<'a> Fn(Option<&Json>, &str, &'a mut Vec<u8>) -> Result<Option<Value<'a>>, Fault>
    + Send
    + Sync
    + 'static,
) -> Result<Typed> {
    if call.args.len() != 8 || !cast::widens(&call.ty(0), &Text) || call.ty(1) != Text {
        fail!("`{}` takes JSON text and a path", call.name);
    }
    for default in [5, 7] {
        call.args[default] = cast::explicit(call.args[default].clone(), &ty, call.zone, false)?;
    }
    let (path, otherwise) =
        (call.pattern(1, Path::compile)?, if call.name == "JSON_EXISTS" { Value::Bool(false) } else { Value::Null });
    call.seeing_nulls().gives(ty, move |args, out| {
        if args[0].is_null() || args[1].is_null() {
            return Ok(Value::Null);
        }
        let (path, json) = (path.get(args[1])?, parse(args[0]));
        let json = if path.strict { json } else { Ok(json.unwrap_or_default()) };
        let result = json.and_then(|json| answer(path.follow(&json).as_deref(), args[3].text(), out));
        let (rule, fault) = match result {
            Ok(Some(Value::Bool(false))) if path.strict && otherwise != Value::Null => {
                (6, "nothing is at that path".into())
            }
            Ok(Some(value)) => return Ok(value),
            Ok(None) => (if path.strict { 6 } else { 4 }, "no such value is at that path".into()),
            Err(fault) => (6, fault),
        };
        Ok(match args[rule].text() {
            "" => otherwise,
            "ERROR" => return Err(fault),
            "EMPTY ARRAY" => Value::of_text("[]"),
            "EMPTY OBJECT" => Value::of_text("{}"),
            truth @ ("TRUE" | "FALSE") => Value::Bool(truth == "TRUE"),
            _ => args[rule + 1],
        })
    })
}

#[derive(Clone)]
struct Path {
    strict: bool,
    steps: Vec<Step>,
}

#[derive(Clone)]
enum Step {
    Member(String),
    /// A negative one counts from the end.
    Element(isize),
    Every,
}

impl Path {
    fn compile(text: &str) -> Result<Self, Fault> {
        let invalid = || format!("the JSON path '{text}' is not supported; it takes $, .name, ['name'], [1] and [*]");
        let (mode, mut rest) = text.split_once('$').ok_or_else(invalid)?;
        let mut steps = Vec::new();
        while !rest.trim_end().is_empty() {
            let step;
            (step, rest) = match (rest.trim_start_matches('.').strip_prefix('['), rest.strip_prefix('.')) {
                (Some(inside), _) => inside.split_once(']').ok_or_else(invalid)?,
                (_, Some(name)) => name.split_at(name.find(['.', '[']).unwrap_or(name.len())),
                _ => return Err(invalid()),
            };
            let is_bracketed = text[..text.len() - rest.len()].ends_with(']');
            steps.push(match step {
                "" => return Err(invalid()),
                "*" => Step::Every,
                _ if is_bracketed && !step.starts_with(['\'', '"']) => {
                    Step::Element(step.parse().map_err(|_| invalid())?)
                }
                _ => Step::Member(step.trim_matches(['\'', '"']).to_owned()),
            });
        }
        match &*mode.trim().to_lowercase() {
            "lax" => Ok(Self { strict: false, steps }),
            "strict" | "" => Ok(Self { strict: true, steps }),
            _ => Err(invalid()),
        }
    }

    /// A path with a `*` finds an array of all that it matches.
    fn follow<'a>(&self, json: &'a Json) -> Option<Cow<'a, Json>> {
        let found = Self::find(&self.steps, json);
        match self.steps.iter().position(|step| matches!(step, Step::Every)) {
            Some(every) => {
                Self::find(&self.steps[..every], json).pop().map(|_| Cow::Owned(found.into_iter().cloned().collect()))
            }
            None => found.first().copied().map(Cow::Borrowed),
        }
    }

    fn find<'a>(steps: &[Step], json: &'a Json) -> Vec<&'a Json> {
        steps.iter().fold(vec![json], |found, step| {
            let parts = |json: &'a Json| -> Vec<&'a Json> {
                match (step, json.as_array(), json.as_object()) {
                    (Step::Member(name), ..) => json.get(name).into_iter().collect(),
                    (&Step::Element(nth), Some(array), _) => {
                        let position = if nth < 0 { array.len().checked_add_signed(nth) } else { Some(nth as usize) };
                        position.and_then(|position| json.get(position)).into_iter().collect()
                    }
                    (Step::Every, Some(array), _) => array.iter().collect(),
                    (Step::Every, _, Some(object)) => object.values().collect(),
                    _ => Vec::new(),
                }
            };
            found.into_iter().flat_map(parts).collect()
        })
    }
}
