//! A table for a file, with the columns that its first records suggest.

use std::path::Path;

use sluiceway::formats::Format;
use sonic_rs::{JsonContainerTrait, JsonValueTrait};
use sqlparser::ast::Ident;

use super::Columns;
use super::csv::Syntax;
use super::sample::sample;
use crate::Result;
use crate::error::fail;
use crate::syntax::{ColumnDef, ColumnKind, TableDef};
use crate::types::{BIGINT, Type};
use crate::value::text;
use crate::value::time::Zone;

const MAX_DEPTH: usize = 16;

pub(crate) fn infer(path: &Ident) -> Result<TableDef> {
    let (lines, stored) = sample(&path.value)?;
    let mut options = vec![("connector", "filesystem".to_owned()), ("path", path.value.clone())];
    let columns = match (lines.first(), Format::of_path(Path::new(&path.value))) {
        _ if let Some(columns) = stored => {
            options.push(("format", "parquet".into()));
            columns
        }
        (None, _) => fail!("the file is empty, so its columns are unknown"),
        (Some(first), format) if format == Some(Format::Json) || first.trim_start().starts_with('{') => {
            options.push(("format", "json".into()));
            let objects = lines.iter().filter(|line| serde_json::from_str::<serde_json::Value>(line).is_ok());
            let objects = objects.filter_map(|line| sonic_rs::from_str::<sonic_rs::Value>(line).ok());
            match objects.filter(|json| json.is_object()).map(|json| of_json(&json, 0)).reduce(either) {
                Some(Type::Row(columns)) => columns,
                _ => fail!("none of the file's first lines is a JSON object with members"),
            }
        }
        (Some(first), _) => {
            let delimiter = [b'|', b';', b'\t', b',']
                .into_iter()
                .max_by_key(|&sign| first.bytes().filter(|&it| it == sign).count());
            let syntax = Syntax { delimiter: delimiter.unwrap_or(b','), quote: Some(b'"'), escape: None };
            let (columns, has_header) = of_csv(&lines, syntax);
            options.push(("format", "csv".into()));
            options.push(("csv.field-delimiter", char::from(syntax.delimiter).into()));
            options.push(("csv.ignore-first-line", has_header.to_string()));
            columns
        }
    };
    let name = |text: String| Ident::with_span(path.span, text);
    let column =
        |(text, ty)| ColumnDef { name: name(text), kind: ColumnKind::Physical { ty: known(ty), not_null: false } };
    Ok(TableDef {
        columns: columns.into_iter().map(column).collect(),
        options: options.into_iter().map(|(key, value)| (name(key.to_owned()), name(value))).collect(),
        ..TableDef::named(name(path.value.clone()))
    })
}

fn of_json(json: &sonic_rs::Value, depth: usize) -> Type {
    match (json.as_array(), json.as_object()) {
        _ if depth > MAX_DEPTH => Type::Text,
        (Some(array), _) => {
            Type::Array(array.iter().map(|part| of_json(part, depth + 1)).fold(Type::Null, either).into())
        }
        (_, Some(object)) => {
            let member = |(name, part): (&str, _)| Type::Row(vec![(name.to_owned(), of_json(part, depth + 1))]);
            object.iter().map(member).fold(Type::Null, either)
        }
        _ if json.is_null() => Type::Null,
        _ if json.is_boolean() => Type::Boolean,
        _ if json.is_i64() => BIGINT,
        _ => json.as_str().map_or(Type::Double, of_time),
    }
}

fn of_time(text: &str) -> Type {
    let ty = match text.len() {
        10 => Type::Date,
        _ if text.ends_with('Z') => Type::Instant(6),
        _ => Type::Timestamp(6),
    };
    if text.len() >= 10 && text::parse(text, &ty, Zone::UTC).is_ok() { ty } else { Type::Text }
}

fn of_cell(cell: &str) -> Type {
    let digits = cell.trim_start_matches('-');
    match cell {
        "" => Type::Null,
        "true" | "false" => Type::Boolean,
        // Codes with leading zeros, and ids too long for a number, must stay as they are.
        _ if digits.len() > 1
            && digits.bytes().all(|byte| byte.is_ascii_digit())
            && (digits.starts_with('0') || digits.len() > 18) =>
        {
            Type::Text
        }
        _ if cell.parse::<i64>().is_ok() => BIGINT,
        _ if cell.parse::<f64>().is_ok_and(f64::is_finite) => Type::Double,
        _ => of_time(cell),
    }
}

/// Also says whether the first line names the columns, as it is taken to if it has only different words.
fn of_csv(lines: &[String], syntax: Syntax) -> (Columns, bool) {
    let cells =
        |line| syntax.cells(line).map(|cell| cell.map(String::from)).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    let first = cells(&lines[0]);
    let has_header =
        first.iter().enumerate().all(|(nth, cell)| of_cell(cell) == Type::Text && !first[..nth].contains(cell));
    let name = |(nth, cell): (usize, &String)| if has_header { cell.trim().to_owned() } else { format!("f{nth}") };
    let mut columns: Columns = first.iter().enumerate().map(|cell| (name(cell), Type::Null)).collect();
    for row in lines[usize::from(has_header)..].iter().map(|line| cells(line)).filter(|row| row.len() == first.len()) {
        columns.iter_mut().zip(row).for_each(|((_, ty), cell)| *ty = either(ty.clone(), of_cell(&cell)));
    }
    (columns, has_header)
}

/// A type that can read the values of both.
fn either(a: Type, b: Type) -> Type {
    match (a, b) {
        (Type::Array(a), Type::Array(b)) => Type::Array(either(*a, *b).into()),
        (Type::Row(mut fields), Type::Row(others)) => {
            for (name, ty) in others {
                match fields.iter_mut().find(|field| field.0 == name) {
                    Some((_, known)) => *known = either(known.clone(), ty),
                    None => fields.push((name, ty)),
                }
            }
            Type::Row(fields)
        }
        (a, b) => a.common(&b).unwrap_or(Type::Text),
    }
}

/// Text can read whatever has been only null so far.
fn known(ty: Type) -> Type {
    match ty {
        Type::Null => Type::Text,
        Type::Array(element) => Type::Array(known(*element).into()),
        Type::Row(fields) => Type::Row(fields.into_iter().map(|(name, ty)| (name, known(ty))).collect()),
        _ => ty,
    }
}
