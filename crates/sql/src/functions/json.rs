//! Functions that read and build JSON text.

use std::collections::BTreeMap;

use datafusion_expr::Expr;

use super::Family;
use super::json_path::{Node, Path};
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
            Ok(Value::Bool(Node::parse(args[0].text()).is_ok_and(|json| match args[1].text() {
                "OBJECT" => json.is_nested() && !json.is_array(),
                "ARRAY" => json.is_array(),
                "SCALAR" => !json.is_nested(),
                _ => true,
            })))
        })
    }),
    ("JSON_EXISTS", |call| {
        lookup(call, Boolean, |found, _, _| Ok(Some(Value::Bool(found.is_some_and(|json| json.0 != "null")))))
    }),
    ("JSON_VALUE", |call| {
        let ty = crate::syntax::parse_type(call.constant(2)?.text())?;
        lookup(call, ty.clone(), move |found, _, out| {
            let Some(json) = found.filter(|json| json.0 != "null" && !json.is_nested()) else { return Ok(None) };
            out.extend_from_slice(json.text()?.as_bytes());
            text::parse(Value::Bytes(out).text(), &ty, Zone::UTC).map(Some)
        })
    }),
    ("JSON_QUERY", |call| {
        let ty = crate::syntax::parse_type(call.constant(2)?.text())?;
        let as_array = ty == Type::Array(Text.into());
        if !as_array && ty != Text {
            fail!("`JSON_QUERY` can only return STRING or ARRAY<STRING>");
        }
        lookup(call, ty, move |found, wrapper, out| {
            let Some(json) = found else { return Ok(None) };
            let wraps = wrapper != "WITHOUT" && (wrapper != "WITH CONDITIONAL" || !json.is_array());
            let wrapped = wraps.then(|| format!("[{}]", json.0));
            match wrapped.as_deref().map_or(json, Node) {
                json if !as_array && json.is_nested() => json.write(out).map(|()| Some(Value::Bytes(out))),
                json if json.is_array() => {
                    for (_, part) in json.parts() {
                        if part.0 == "null" { Value::Null.write(out) } else { Value::of_text(&part.text()?).write(out) }
                    }
                    Ok(Some(Value::Nested(out)))
                }
                _ => Ok(None),
            }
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
            .gives(Text, |args, out| Node::parse(args[0].text())?.write(out).map(|()| Value::Bytes(out)))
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
    answer: impl for<'a> Fn(Option<Node<'_>>, &str, &'a mut Vec<u8>) -> Result<Option<Value<'a>>, Fault>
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
    let is_array = ty.is_nested();
    call.seeing_nulls().gives(ty, move |args, out| {
        if args[0].is_null() || args[1].is_null() {
            return Ok(Value::Null);
        }
        let (path, json) = (path.get(args[1])?, Node::parse(args[0].text()));
        let json = if path.strict { json } else { Ok(json.unwrap_or(Node("null"))) };
        let result = json.and_then(|json| answer(path.follow(json).as_deref().map(Node), args[3].text(), out));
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
            "EMPTY ARRAY" if is_array => Value::Nested(&[]),
            "EMPTY OBJECT" if is_array => return Err("an array cannot be an empty object".into()),
            "EMPTY ARRAY" => Value::of_text("[]"),
            "EMPTY OBJECT" => Value::of_text("{}"),
            truth @ ("TRUE" | "FALSE") => Value::Bool(truth == "TRUE"),
            _ => args[rule + 1],
        })
    })
}
