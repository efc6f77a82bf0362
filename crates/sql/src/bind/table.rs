//! `CREATE TABLE`, and the rows that `INSERT INTO` gives one.

use std::sync::Arc;
use std::time::Duration;

use sqlparser::ast::{self, BinaryOperator, Ident};

use super::calls::Parts;
use super::expr::Scope;
use super::{Binder, Column, Relation};
use crate::catalog::{Entry, Origin, Table, TableColumn, TableRef, Watermark};
use crate::error::{At, fail};
use crate::expr::{Call, Typed, cast};
use crate::syntax::{ColumnDef, ColumnKind, Insert, TableDef, place};
use crate::types::Type;
use crate::value::Value;
use crate::{Error, Result, connectors, formats};

impl Binder<'_> {
    pub(crate) fn table(&mut self, definition: &TableDef) -> Result<TableRef> {
        let definition = self.merge_like(definition.clone())?;
        let (mut stored, names) = (Vec::new(), || definition.columns.iter().map(|column| &*column.name.value));
        for (nth, ColumnDef { name, kind }) in definition.columns.iter().enumerate() {
            if names().take(nth).any(|earlier| earlier == name.value) {
                return Err(Error::new(format_args!("two columns are called `{}`", name.value)).at(name.span));
            } else if let ColumnKind::Physical { ty, .. } | ColumnKind::Metadata { ty, .. } = kind {
                stored.push(Column::new(&name.value, self.catalog.names.fresh(&name.value, ty.clone())));
            }
        }
        let position = |name: &Ident| {
            names()
                .position(|known| known == name.value)
                .ok_or_else(|| Error::unknown("column", &name.value, names()).at(name.span))
        };
        let primary_key = definition.primary_key.iter().map(position).collect::<Result<Vec<_>>>()?;

        let (mut columns, mut fields) = (Vec::new(), stored.iter().map(|column| column.field.clone()));
        for (nth, ColumnDef { name, kind }) in definition.columns.iter().enumerate() {
            let (origin, computed) = match kind {
                ColumnKind::Physical { not_null, .. } => {
                    (Origin::Physical { not_null: *not_null || primary_key.contains(&nth) }, None)
                }
                _ if primary_key.contains(&nth) => {
                    return Err(Error::new("a key can only have physical columns").at(name.span));
                }
                ColumnKind::Metadata { key, is_virtual, .. } => {
                    (Origin::Metadata { key: key.clone(), is_virtual: *is_virtual }, None)
                }
                ColumnKind::Computed(expr) => {
                    let value = self.expr(expr, &mut Scope::of(&stored))?;
                    (Origin::Computed(value.expr), Some(self.catalog.names.fresh(&name.value, value.ty)))
                }
            };
            columns.extend(computed.or_else(|| fields.next()).map(|field| TableColumn { field, origin }));
        }
        let watermark = definition.watermark.as_ref().map(|(name, expr)| {
            let column = position(name)?;
            match columns[column].field.ty {
                Type::Timestamp(..=3) | Type::Instant(..=3) => Ok(Watermark { column, delay: self.delay(name, expr)? }),
                ref ty => {
                    Err(Error::new(format_args!("a watermark needs a TIMESTAMP(3) or TIMESTAMP_LTZ(3), not {ty}"))
                        .at(name.span))
                }
            }
        });
        let (name, watermark) = (definition.name.value.clone(), watermark.transpose()?);
        let mut table = Table { name, columns, watermark, primary_key, connector: None, definition };
        table.connector = connectors::connect(&table, self.zone).at(table.definition.name.span)?;
        Ok(TableRef(Arc::new(table)))
    }

    fn delay(&mut self, column: &Ident, expr: &ast::Expr) -> Result<Option<Duration>> {
        let is_column = |expr: &ast::Expr| matches!(expr, ast::Expr::Identifier(name) if name.value == column.value);
        let delay = |micros: i64| match u64::try_from(micros) {
            Ok(micros) => Ok(Some(Duration::from_micros(micros))),
            Err(_) => Err(Error::new("the delay must not be negative")),
        };
        let misshapen = || {
            Error::new(format_args!("a watermark must be `{0}`, or `{0} - INTERVAL …`", column.value)).at(place(expr))
        };
        match expr {
            ast::Expr::Nested(inner) => self.delay(column, inner),
            ast::Expr::Function(call) if call.to_string().eq_ignore_ascii_case("SOURCE_WATERMARK()") => Ok(None),
            ast::Expr::BinaryOp { left, op: BinaryOperator::Minus, right } if is_column(left) => {
                delay(self.micros(right)?).at(place(right))
            }
            ast::Expr::Function(call) if call.name.to_string() == "TIMESTAMPADD" => {
                let [unit, count, time] = Parts::of(call)?.values()?[..] else { return Err(misshapen()) };
                let mut args = self.exprs([unit, count], &mut Scope::default())?;
                let has_months = ["YEAR", "QUARTER", "MONTH"].map(Typed::text).contains(&args[0]);
                args.push(Typed::literal(Value::Int(0), Type::Timestamp(6)));
                let moved = self.builtin("TIMESTAMPADD", args)?;
                let moved = moved.constant().filter(|_| is_column(time) && !has_months).ok_or_else(misshapen)?;
                delay(-moved.int()).at(place(expr))
            }
            _ if is_column(expr) => Ok(Some(Duration::ZERO)),
            _ => Err(misshapen()),
        }
    }

    fn merge_like(&self, mut own: TableDef) -> Result<TableDef> {
        let Some((name, clauses)) = own.like.take() else { return Ok(own) };
        let mut base = self.existing_table(&name)?.definition.clone();
        let has = |how: &str, part: &str| clauses.contains(&format!("{how} {part}"));
        let takes = |part| {
            !has("EXCLUDING", part) && (!has("EXCLUDING", "ALL") || has("INCLUDING", part) || has("OVERWRITING", part))
        };
        base.columns.retain(|column| {
            let is_replaced = || own.columns.iter().any(|new| new.name.value == column.name.value);
            match column.kind {
                ColumnKind::Physical { .. } => true,
                ColumnKind::Metadata { .. } => takes("METADATA") && !is_replaced(),
                ColumnKind::Computed(_) => takes("GENERATED") && !is_replaced(),
            }
        });
        base.options.retain(|(key, _)| takes("OPTIONS") && own.options.iter().all(|(new, _)| new.value != key.value));
        own.columns.splice(..0, base.columns);
        own.options.extend(base.options);
        own.watermark = own.watermark.or(base.watermark.filter(|_| takes("WATERMARKS")));
        if own.primary_key.is_empty() && takes("CONSTRAINTS") {
            own.primary_key = base.primary_key;
        }
        Ok(own)
    }

    fn existing_table(&self, name: &Ident) -> Result<TableRef> {
        match self.catalog.entries.get(&name.value) {
            Some(Entry::Table(table)) => Ok(table.clone()),
            Some(Entry::View(_)) => {
                Err(Error::new(format_args!("`{}` is a view, not a table", name.value)).at(name.span))
            }
            None => {
                Err(Error::unknown("table", &name.value, self.catalog.entries.keys().map(String::as_str)).at(name.span))
            }
        }
    }

    /// A table, or its like with the options of a hint.
    pub(super) fn hinted_table(&mut self, name: &Ident, hint: Option<&ast::Expr>) -> Result<TableRef> {
        let Some(ast::Expr::Function(hint)) = hint else { return self.existing_table(name) };
        let text = |expr: &ast::Expr| match expr {
            ast::Expr::Value(text) => Some(Ident::with_span(text.span, text.clone().into_string()?)),
            _ => None,
        };
        let option = |expr: &ast::Expr| match expr {
            ast::Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => text(left).zip(text(right)),
            _ => None,
        };
        let options = Parts::of(hint)?.values()?.into_iter().map(option).collect::<Option<_>>();
        let options = options.ok_or_else(|| Error::new("OPTIONS takes pairs such as 'key' = 'value'").at(name.span))?;
        self.table(&TableDef { options, like: Some((name.clone(), Vec::new())), ..TableDef::named(name.clone()) })
    }

    /// The table that a file's name in quotes stands for.
    pub(super) fn file_table(&mut self, path: &Ident) -> Result<TableRef> {
        let name = format!("'{}'", path.value);
        if let Some(Entry::Table(table)) = self.catalog.entries.get(&name) {
            return Ok(table.clone());
        }
        let table = self.table(&formats::infer(path)?)?;
        self.catalog.entries.insert(name, Entry::Table(table.clone()));
        Ok(table)
    }

    /// The table, and a value of the right type for each of its physical columns.
    pub(crate) fn insert(&mut self, insert: &Insert) -> Result<(TableRef, Relation)> {
        let (table, query) = (self.hinted_table(&insert.table, insert.hint.as_ref())?, self.query(&insert.query)?);
        if let Some(column) =
            table.columns.iter().find(|it| matches!(it.origin, Origin::Metadata { is_virtual: false, .. }))
        {
            fail!("writing metadata is not supported; declare `{}` VIRTUAL", column.field.name());
        }
        let all = || table.physical().map(|(_, field)| field.name());
        let known = |name: &Ident| {
            all()
                .find(|known| *known == name.value)
                .ok_or_else(|| Error::unknown("column", &name.value, all()).at(name.span))
        };
        let given: Vec<_> = if insert.columns.is_empty() {
            all().collect()
        } else {
            insert.columns.iter().map(known).collect::<Result<_>>()?
        };
        if given.len() != query.columns.len() {
            fail!("`{}` takes {} columns, and the query has {}", table.name, given.len(), query.columns.len());
        }
        let mut values = Vec::new();
        for (position, field) in table.physical() {
            let (name, source) = (field.name(), given.iter().position(|name| *name == field.name()));
            let value = source.map_or(Typed::null(Type::Null), |nth| query.columns[nth].field.typed());
            if !cast::widens(&value.ty, &field.ty) || value.ty == Type::Text && field.ty != Type::Text {
                fail!("`{name}` of `{}` is {}, and the query gives it {}; cast it", table.name, field.ty, value.ty);
            }
            let mut value = cast::implicit(value, &field.ty, self.zone)?;
            if matches!(table.columns[position].origin, Origin::Physical { not_null: true }) {
                value = not_null(value, name)?;
            }
            values.push((name.to_owned(), value));
        }
        Ok((table.clone(), self.project(query.plan, values)?))
    }
}

fn not_null(value: Typed, name: &str) -> Result<Typed> {
    let (ty, fault) = (value.ty.clone(), format!("the column `{name}` is given a null"));
    let call = Call::new(crate::expr::NOT_NULL, vec![value], crate::value::time::Zone::UTC).seeing_nulls();
    call.gives(ty, move |args, _| if args[0].is_null() { Err(fault.clone()) } else { Ok(args[0]) })
}
