//! Arrays, maps and rows.

use super::Family;
use super::text::joined;
use crate::error::fail;
use crate::expr::{Call, Typed, cast};
use crate::types::Type::{self, Array, Boolean, Map, Text};
use crate::types::{BIGINT, INT};
use crate::value::time::Zone;
use crate::value::{Value, nest};
use crate::{Error, Result};

pub(super) const ALL: Family = &[
    ("ROW", |call| {
        let fields = call.args.iter().enumerate().map(|(nth, arg)| (format!("EXPR${nth}"), arg.ty.clone())).collect();
        call.seeing_nulls().gives(Type::Row(fields), |args, out| Ok(list(args.iter().copied(), out)))
    }),
    ("ARRAY", |call| {
        let (call, ty) = call.alike()?;
        call.seeing_nulls().gives(Array(ty.into()), |args, out| Ok(list(args.iter().copied(), out)))
    }),
    ("MAP", |call| {
        let common = |first| call.args.iter().skip(first).step_by(2).try_fold(Type::Null, |ty, arg| ty.common(&arg.ty));
        let (key, value) = common(0).zip(common(1)).ok_or_else(|| call.misfit())?;
        let types: Vec<_> = (0..call.args.len() / 2).flat_map(|_| [key.clone(), value.clone()]).collect();
        let call = call.takes(&types, &[])?.seeing_nulls();
        call.gives(Map(key.into(), value.into()), |args, out| Ok(map_of(args.chunks(2).map(|it| (it[0], it[1])), out)))
    }),
    ("CARDINALITY", |call| {
        let parts = match &call.args[..] {
            [Typed { ty: Array(_), .. }] => 1,
            [Typed { ty: Map(..), .. }] => 2,
            _ => return Err(call.misfit()),
        };
        call.gives(INT, move |args, _| Ok(Value::Int(args[0].parts().count() as i64 / parts)))
    }),
    ("ELEMENT", |call| {
        let (call, element) = of_array(call, &[], &[])?;
        call.gives(element, |args, _| match args[0].parts().count() {
            ..2 => Ok(args[0].parts().next().unwrap_or(Value::Null)),
            _ => Err("the array has more than one element".into()),
        })
    }),
    ("ARRAY_CONTAINS", |call| {
        with_element(call)?.0.seeing_nulls().gives(Boolean, |args, _| {
            Ok(if args[0].is_null() { Value::Null } else { Value::Bool(args[0].parts().any(|part| part == args[1])) })
        })
    }),
    ("ARRAY_POSITION", |call| {
        with_element(call)?.0.gives(INT, |args, _| {
            Ok(Value::Int(args[0].parts().position(|part| part == args[1]).map_or(0, |nth| nth as i64 + 1)))
        })
    }),
    ("ARRAY_APPEND", |call| change(call, |args, out| list(args[0].parts().chain([args[1]]), out))),
    ("ARRAY_PREPEND", |call| change(call, |args, out| list([args[1]].into_iter().chain(args[0].parts()), out))),
    ("ARRAY_REMOVE", |call| change(call, |args, out| list(args[0].parts().filter(|&part| part != args[1]), out))),
    ("ARRAY_DISTINCT", |call| combine(call, 1, |args| distinct(args[0].parts()))),
    ("ARRAY_REVERSE", |call| combine(call, 1, |args| Vec::from_iter(args[0].parts()).into_iter().rev().collect())),
    ("ARRAY_UNION", |call| combine(call, 2, |args| distinct(args[0].parts().chain(args[1].parts())))),
    ("ARRAY_INTERSECT", |call| {
        combine(call, 2, |args| distinct(args[0].parts().filter(|&part| args[1].parts().any(|other| other == part))))
    }),
    ("ARRAY_EXCEPT", |call| {
        combine(call, 2, |args| distinct(args[0].parts().filter(|&part| args[1].parts().all(|other| other != part))))
    }),
    ("ARRAY_CONCAT", |call| {
        let count = call.args.len();
        combine(call, count, |args| args.iter().flat_map(|array| array.parts()).collect())
    }),
    ("ARRAY_SORT", |call| {
        let (call, element) = of_array(call, &[], &[Boolean, Boolean])?;
        call.gives(Array(element.into()), |args, out| {
            let ascending = args.get(1).is_none_or(|it| it.is_true());
            let nulls_first = args.get(2).map_or(ascending, |it| it.is_true());
            let mut parts = Vec::from_iter(args[0].parts());
            parts.sort_by(|&a, &b| crate::plan::order(a, b, !ascending, nulls_first));
            Ok(list(parts, out))
        })
    }),
    ("ARRAY_SLICE", |call| {
        let (call, element) = of_array(call, &[BIGINT], &[BIGINT])?;
        call.gives(Array(element.into()), |args, out| {
            let count = args[0].parts().count() as i64;
            let position = |nth: i64| if nth < 0 { nth + count + 1 } else { nth }.max(1) as usize;
            let end = args.get(2).map_or(usize::MAX, |end| position(end.int()));
            Ok(list(args[0].parts().take(end).skip(position(args[1].int()) - 1), out))
        })
    }),
    ("ARRAY_MAX ARRAY_MIN", |call| {
        let is_max = call.name == "ARRAY_MAX";
        let (call, element) = of_array(call, &[], &[])?;
        call.gives(element, move |args, _| {
            let known = args[0].parts().filter(|part| !part.is_null());
            Ok(known
                .reduce(|best, next| if next.compare(best).is_gt() == is_max { next } else { best })
                .unwrap_or(Value::Null))
        })
    }),
    ("ARRAY_JOIN", |call| {
        call.takes(&[Array(Text.into()), Text], &[Text])?.gives(Text, |args, out| {
            let pieces =
                args[0].parts().filter_map(|part| if part.is_null() { args.get(2).copied() } else { Some(part) });
            joined(pieces.map(Value::text), args[1].text(), out)
        })
    }),
    ("MAP_KEYS MAP_VALUES", |call| {
        let [Typed { ty: Map(key, value), .. }] = &call.args[..] else { return Err(call.misfit()) };
        let (first, ty) = if call.name == "MAP_KEYS" { (0, key.clone()) } else { (1, value.clone()) };
        call.gives(Array(ty), move |args, out| Ok(list(args[0].parts().skip(first).step_by(2), out)))
    }),
    ("MAP_ENTRIES", |call| {
        let [Typed { ty: Map(key, value), .. }] = &call.args[..] else { return Err(call.misfit()) };
        let entry = Type::Row(vec![("key".into(), (**key).clone()), ("value".into(), (**value).clone())]);
        call.gives(Array(entry.into()), |args, out| {
            args[0]
                .entries()
                .for_each(|(key, value)| nest(out, |out| [key, value].iter().for_each(|it| it.write(out))));
            Ok(Value::Nested(out))
        })
    }),
    ("MAP_UNION", |call| match call.alike()? {
        (call, ty @ Map(..)) => call.gives(ty, |args, out| Ok(map_of(args.iter().flat_map(|map| map.entries()), out))),
        (call, _) => Err(call.misfit()),
    }),
    ("MAP_FROM_ARRAYS", |call| {
        let [Typed { ty: Array(key), .. }, Typed { ty: Array(value), .. }] = &call.args[..] else {
            return Err(call.misfit());
        };
        let ty = Map(key.clone(), value.clone());
        call.gives(ty, |args, out| match args[0].parts().count() == args[1].parts().count() {
            true => Ok(map_of(args[0].parts().zip(args[1].parts()), out)),
            false => Err("the arrays differ in length".into()),
        })
    }),
];

fn list<'a, 'b>(parts: impl IntoIterator<Item = Value<'b>>, out: &'a mut Vec<u8>) -> Value<'a> {
    parts.into_iter().for_each(|part| part.write(out));
    Value::Nested(out)
}

/// Of entries with one key, the last holds.
pub(super) fn map_of<'a, 'b>(entries: impl Iterator<Item = (Value<'b>, Value<'b>)>, out: &'a mut Vec<u8>) -> Value<'a> {
    let mut entries = Vec::from_iter(entries);
    entries.reverse();
    entries.sort_by(|a, b| a.0.compare(b.0));
    entries.dedup_by_key(|entry| entry.0);
    list(entries.into_iter().flat_map(|(key, value)| [key, value]), out)
}

fn distinct<'a>(parts: impl Iterator<Item = Value<'a>>) -> Vec<Value<'a>> {
    let mut numbered = Vec::from_iter(parts.enumerate());
    numbered.sort_by(|a, b| a.1.compare(b.1));
    numbered.dedup_by_key(|part| part.1);
    numbered.sort_by_key(|part| part.0);
    numbered.into_iter().map(|part| part.1).collect()
}

/// Also returns the type of the elements.
fn of_array(call: Call, required: &[Type], optional: &[Type]) -> Result<(Call, Type)> {
    let Array(element) = call.ty(0) else { return Err(call.misfit()) };
    Ok((call.takes(&[&[Array(element.clone())], required].concat(), optional)?, *element))
}

/// For an array and one more element.
fn with_element(call: Call) -> Result<(Call, Type)> {
    let Array(element) = call.ty(0) else { return Err(call.misfit()) };
    let element = element.common(&call.ty(1)).ok_or_else(|| call.misfit())?;
    let array = Array(element.clone().into());
    Ok((call.takes(&[array.clone(), element], &[])?, array))
}

fn change(call: Call, changed: for<'a> fn(&[Value<'a>], &'a mut Vec<u8>) -> Value<'a>) -> Result<Typed> {
    let (call, ty) = with_element(call)?;
    call.seeing_nulls().gives(ty, move |args, out| Ok(if args[0].is_null() { Value::Null } else { changed(args, out) }))
}

/// For so many arrays of one type.
fn combine(call: Call, count: usize, combined: for<'a> fn(&[Value<'a>]) -> Vec<Value<'a>>) -> Result<Typed> {
    match call.alike()? {
        (call, ty @ Array(_)) if call.args.len() == count => {
            call.gives(ty, move |args, out| Ok(list(combined(args), out)))
        }
        (call, _) => Err(call.misfit()),
    }
}

/// `array[index]` or `map[key]`.
pub(crate) fn element(of: Typed, index: Typed, zone: Zone) -> Result<Typed> {
    match of.ty.clone() {
        Array(_) if matches!(index.constant(), Some(Value::Int(..1))) => fail!("an array's elements count from 1"),
        Array(element) => {
            let call = Call::new("ITEM", vec![of, index], zone).takes(&[Array(element.clone()), BIGINT], &[])?;
            call.gives(*element, |args, _| {
                let position =
                    usize::try_from(args[1].int().saturating_sub(1)).ok().filter(|&it| it < args[0].bytes().len());
                Ok(position.and_then(|position| args[0].parts().nth(position)).unwrap_or(Value::Null))
            })
        }
        Map(key, value) if key.common(&index.ty).is_some() => {
            Call::new("ITEM", vec![of, cast::implicit(index, &key, zone)?], zone).gives(*value, |args, _| {
                Ok(args[0].entries().filter(|entry| entry.0 == args[1]).last().map_or(Value::Null, |entry| entry.1))
            })
        }
        ty => fail!("{ty} has no elements that {} can pick", index.ty),
    }
}

/// `row.name`.
pub(crate) fn field(of: Typed, name: &str) -> Result<Typed> {
    let Type::Row(fields) = of.ty.clone() else { fail!("{} has no field `{name}`", of.ty) };
    let Some(position) = fields.iter().position(|field| field.0 == name) else {
        return Err(Error::unknown("field", name, fields.iter().map(|field| &*field.0)));
    };
    let call = Call::new("FIELD", vec![of, Typed::text(name)], Zone::UTC);
    call.gives(fields[position].1.clone(), move |args, _| Ok(args[0].parts().nth(position).unwrap_or(Value::Null)))
}
