//! `FROM`: tables, table functions and joins.

use datafusion_common::JoinType;
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use sqlparser::ast::{
    self, Ident, JoinConstraint, JoinOperator, TableAlias, TableFactor, TableVersion, TableWithJoins,
};

use super::calls::Parts;
use super::expr::Scope;
use super::{Binder, Column, Relation, extend, filter, join, reads};
use crate::catalog::{Entry, Origin, TableRef};
use crate::error::{At, Place, fail};
use crate::expr::operators::{case, chain, compare};
use crate::expr::{Typed, column_of};
use crate::plan::{Kind, Lookup, Step, Temporal, Unnest};
use crate::syntax::{place, plain_name};
use crate::types::{INT, Type};
use crate::value::Value;
use crate::{Error, Result};

impl Binder<'_> {
    pub(super) fn from(&mut self, tables: &[TableWithJoins]) -> Result<Relation> {
        let unit = || {
            Ok::<_, Error>(Relation {
                plan: Step::plan(Kind::Unit, Vec::new(), Vec::new(), Place::default())?,
                columns: Vec::new(),
            })
        };
        let mut so_far: Option<Relation> = None;
        // As in Flink, a comma binds like a join, from the left.
        for TableWithJoins { relation, joins } in tables {
            let mut left = match so_far {
                None if unnesting(relation).is_none() => self.factor(relation)?,
                _ => self.join(so_far.map_or_else(unit, Ok)?, relation, JoinType::Inner, &JoinConstraint::None)?,
            };
            for ast::Join { relation, join_operator, .. } in joins {
                let (kind, constraint) = match join_operator {
                    JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
                        (JoinType::Inner, on)
                    }
                    JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinType::Left, on),
                    JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinType::Right, on),
                    JoinOperator::FullOuter(on) => (JoinType::Full, on),
                    _ => return Err(Error::unsupported("this kind of join")),
                };
                if *constraint == JoinConstraint::None && !matches!(join_operator, JoinOperator::CrossJoin(_)) {
                    fail!("a join needs ON or USING; to pair all rows, write CROSS JOIN");
                }
                left = self.join(left, relation, kind, constraint)?;
            }
            so_far = Some(left);
        }
        so_far.map_or_else(unit, Ok)
    }

    fn entry(&mut self, name: &Ident) -> Result<Entry> {
        if name.quote_style == Some('\'') {
            return self.file_table(name).map(Entry::Table).at(name.span);
        }
        let cte = self
            .ctes
            .iter()
            .rfind(|(known, _)| *known == name.value)
            .map(|(_, relation)| Entry::View(relation.clone()));
        cte.or_else(|| self.catalog.entries.get(&name.value).cloned()).ok_or_else(|| {
            let known = self.ctes.iter().map(|(name, _)| name).chain(self.catalog.entries.keys());
            Error::unknown("table", &name.value, known.map(String::as_str)).at(name.span)
        })
    }

    pub(super) fn named(&mut self, name: &Ident) -> Result<Relation> {
        let entry = self.entry(name)?;
        self.relation_of(entry)
    }

    fn relation_of(&mut self, entry: Entry) -> Result<Relation> {
        let relation = match entry {
            Entry::View(relation) => relation,
            Entry::Table(table) => {
                let fields: Vec<_> = table.columns.iter().map(|column| column.field.clone()).collect();
                let columns = fields.iter().map(|field| Column::new(field.name(), field.clone())).collect();
                Relation { plan: Step::plan(Kind::Scan(table), Vec::new(), fields, Place::default())?, columns }
            }
        };
        self.copy(relation)
    }

    fn factor(&mut self, factor: &TableFactor) -> Result<Relation> {
        match factor {
            TableFactor::Table { name, version: Some(_), .. } => {
                Err(Error::new("FOR SYSTEM_TIME AS OF belongs on the right of a join").at(plain_name(name)?.span))
            }
            TableFactor::Table { name, alias, args, with_hints, with_ordinality: false, sample: None, .. }
                if with_hints.is_empty() =>
            {
                let name = plain_name(name)?;
                let relation = match args.as_ref().map(|args| Parts::new(name, &args.args)).transpose()? {
                    None => self.named(name)?,
                    Some(parts) => match parts.args[..] {
                        [(None, hint @ ast::Expr::Function(call))]
                            if call.name.to_string().eq_ignore_ascii_case("OPTIONS") =>
                        {
                            let table = self.hinted_table(name, Some(hint))?;
                            self.relation_of(Entry::Table(table))?
                        }
                        _ => self.window_table(&parts).at(name.span)?,
                    },
                };
                aliased(relation, alias.as_ref(), Some(name))
            }
            TableFactor::TableFunction { expr: expr @ ast::Expr::Function(call), alias } => aliased(
                Parts::of(call).and_then(|parts| self.window_table(&parts)).at(place(expr))?,
                alias.as_ref(),
                None,
            ),
            TableFactor::Derived { lateral: false, subquery, alias, sample: None } => {
                aliased(self.query(subquery)?, alias.as_ref(), None)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                aliased(self.nested(|this| this.from(std::slice::from_ref(table_with_joins)))?, alias.as_ref(), None)
            }
            _ => Err(Error::unsupported(format_args!(
                "`{}` in FROM",
                factor.to_string().chars().take(60).collect::<String>()
            ))),
        }
    }

    fn join(
        &mut self,
        left: Relation,
        factor: &TableFactor,
        kind: JoinType,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let outer = || match kind {
            JoinType::Inner | JoinType::Left => Ok(kind == JoinType::Left),
            _ => fail!("this can only be an inner or a left join"),
        };
        if let Some((name, args, numbered, alias)) = unnesting(factor) {
            return outer()
                .and_then(|outer| self.join_unnest(left, &Parts::new(name, args)?, numbered, alias, outer, constraint))
                .at(name.span);
        } else if let TableFactor::Table {
            name,
            alias,
            args: None,
            version: Some(TableVersion::ForSystemTimeAsOf(time)),
            ..
        } = factor
        {
            let name = plain_name(name)?;
            return outer()
                .and_then(|outer| self.join_as_of(left, name, alias.as_ref(), time, outer, constraint))
                .at(name.span);
        }
        let right = self.factor(factor)?;
        let (condition, shared) = self.join_condition(&left.columns, &right.columns, constraint)?;
        let mut columns = [left.columns, right.columns].concat();
        let (mut merged, mut added) = (Vec::new(), Vec::new());
        for [a, b] in shared {
            let value = match kind {
                JoinType::Full => self.builtin("COALESCE", vec![a.field.typed(), b.field.typed()])?,
                JoinType::Right => b.field.typed(),
                _ => a.field.typed(),
            };
            merged.push(Column::new(&a.name, self.column_for(&value, &mut added)));
            columns
                .iter_mut()
                .filter(|it| it.field == a.field || it.field == b.field)
                .for_each(|column| column.hidden = true);
        }
        let plan = join(left.plan, right.plan, kind, condition)?;
        Ok(Relation {
            plan: if added.is_empty() { plan } else { extend(plan, added)? },
            columns: [merged, columns].concat(),
        })
    }

    /// Also returns the pairs of columns that `USING` makes one.
    fn join_condition(
        &mut self,
        left: &[Column],
        right: &[Column],
        constraint: &JoinConstraint,
    ) -> Result<(Option<Expr>, Vec<[Column; 2]>)> {
        let find = |columns: &[Column], name: &str| {
            columns.iter().find(|column| !column.hidden && column.name == name).cloned()
        };
        let shared = match constraint {
            JoinConstraint::On(condition) => {
                return Ok((Some(self.condition(condition, &mut Scope::of(&[left, right].concat()))?), Vec::new()));
            }
            JoinConstraint::None => Vec::new(),
            JoinConstraint::Natural => left
                .iter()
                .filter(|it| !it.hidden)
                .filter_map(|it| Some([it.clone(), find(right, &it.name)?]))
                .collect(),
            JoinConstraint::Using(names) => {
                let both = |name: &Ident| {
                    let missing =
                        || Error::new(format_args!("both tables need a column `{}`", name.value)).at(name.span);
                    find(left, &name.value).zip(find(right, &name.value)).map(Into::into).ok_or_else(missing)
                };
                names.iter().map(|name| both(plain_name(name)?)).collect::<Result<Vec<[Column; 2]>>>()?
            }
        };
        let equal =
            shared.iter().map(|[a, b]| Ok(compare(Operator::Eq, a.field.typed(), b.field.typed(), self.zone)?.expr));
        Ok((chain(Operator::And, equal.collect::<Result<_>>()?), shared))
    }

    /// For a join that cannot merge columns.
    fn condition_with_on(
        &mut self,
        left: &[Column],
        right: &[Column],
        constraint: &JoinConstraint,
    ) -> Result<Option<Expr>> {
        match self.join_condition(left, right, constraint)? {
            (condition, shared) if shared.is_empty() => Ok(condition),
            _ => fail!("this join needs ON in place of USING or NATURAL"),
        }
    }

    /// The relation has only the columns of the elements.
    pub(super) fn unnest(&mut self, plan: LogicalPlan, of: &Typed, outer: bool, numbered: bool) -> Result<Relation> {
        let mut parts = match &of.ty {
            Type::Array(element) => match &**element {
                Type::Row(fields) => fields.clone(),
                element => vec![("EXPR$0".to_owned(), element.clone())],
            },
            Type::Map(key, value) => vec![("KEY".to_owned(), (**key).clone()), ("VALUE".to_owned(), (**value).clone())],
            ty => fail!("UNNEST takes an array or a map, not {ty}"),
        };
        parts.extend(numbered.then(|| ("ORDINALITY".to_owned(), INT)));
        let fields: Vec<_> = parts.into_iter().map(|(name, ty)| self.catalog.names.fresh(&name, ty)).collect();
        let (columns, mut added) =
            (fields.iter().map(|field| Column::new(field.name(), field.clone())).collect(), Vec::new());
        let kind = Kind::Unnest(Unnest { of: self.column_for(of, &mut added), outer, numbered });
        Ok(Relation {
            plan: super::checked(Step::plan(kind, vec![extend(plan, added)?], fields, Place::default())?)?,
            columns,
        })
    }

    fn join_unnest(
        &mut self,
        left: Relation,
        call: &Parts<'_>,
        numbered: bool,
        alias: Option<&TableAlias>,
        outer: bool,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let [of] = &self.exprs(call.values()?, &mut Scope::of(&left.columns))?[..] else {
            fail!("UNNEST takes one array or map")
        };
        let mut right = self.unnest(left.plan, of, outer, numbered)?;
        if let ([only], Some(alias)) = (&mut right.columns[..], alias) {
            only.name.clone_from(&alias.name.value);
        }
        let right = aliased(right, alias, None)?;
        let always = Typed::literal(Value::Bool(true), Type::Boolean).expr;
        let condition =
            self.condition_with_on(&left.columns, &right.columns, constraint)?.filter(|condition| *condition != always);
        if outer && condition.is_some() {
            fail!("a left join with UNNEST must be ON TRUE");
        }
        Ok(Relation { plan: filter(right.plan, condition)?, columns: [left.columns, right.columns].concat() })
    }

    fn join_as_of(
        &mut self,
        left: Relation,
        name: &Ident,
        alias: Option<&TableAlias>,
        time: &ast::Expr,
        outer: bool,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let time = self.expr(time, &mut Scope::of(&left.columns))?;
        if let Entry::Table(table) = self.entry(name)?
            && table.connector.as_ref().is_some_and(|connector| connector.can_look_up())
        {
            return self.join_lookup(left, table, name, alias, outer, constraint);
        }
        let (right, mut added) = (aliased(self.named(name)?, alias, Some(name))?, Vec::new());
        let Some(condition) = self.condition_with_on(&left.columns, &right.columns, constraint)? else {
            fail!("this join needs ON")
        };
        let kind = Kind::Temporal(Temporal { time: self.column_for(&time, &mut added), condition, outer });
        let plan = Step::plan(kind, vec![extend(left.plan, added)?, right.plan], Vec::new(), name.span.into())?;
        Ok(Relation { plan: super::checked(plan)?, columns: [left.columns, right.columns].concat() })
    }

    fn join_lookup(
        &mut self,
        left: Relation,
        table: TableRef,
        name: &Ident,
        alias: Option<&TableAlias>,
        outer: bool,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        if table.columns.iter().any(|column| !matches!(column.origin, Origin::Physical { .. })) {
            return Err(Error::unsupported("a computed column in a table that is looked up"));
        }
        let mut fields: Vec<_> =
            table.physical().map(|(_, field)| self.catalog.names.fresh(field.name(), field.ty.clone())).collect();
        let columns = fields.iter().map(|field| Column::new(field.name(), field.clone())).collect();
        let mut right = aliased(Relation { plan: left.plan, columns }, alias, Some(name))?;
        let condition = self.condition_with_on(&left.columns, &right.columns, constraint)?;

        let (mut key, mut added) = (Vec::new(), Vec::new());
        for part in condition.iter().flat_map(split_conjunction) {
            let Expr::BinaryExpr(BinaryExpr { left: a, op: Operator::Eq, right: b }) = part else { continue };
            for (value, column) in [(a, b), (b, a)].into_iter().filter(|(value, _)| !reads(value, &right.columns)) {
                let position = fields.iter().position(|field| column_of(column) == Some(&field.id));
                let is_key = |position: &usize| table.primary_key.is_empty() || table.primary_key.contains(position);
                if let Some(position) =
                    position.filter(is_key).filter(|position| key.iter().all(|(_, known)| known != position))
                {
                    key.push((
                        self.column_for(
                            &Typed { expr: (**value).clone(), ty: fields[position].ty.clone() },
                            &mut added,
                        ),
                        position,
                    ));
                }
            }
        }
        if key.len() < table.primary_key.len().max(1) {
            fail!("the condition must equate each column of the key of `{}` with a value of its type", table.name);
        }
        let found = self.catalog.names.fresh("found", Type::Boolean);
        let matches = condition.into_iter().fold(found.expr(), Expr::and);
        fields.push(found);
        let plan = Step::plan(
            Kind::Lookup(Lookup { table, key }),
            vec![extend(right.plan, added)?],
            fields,
            name.span.into(),
        )?;
        let mut nulled = Vec::new();
        for column in right.columns.iter_mut().filter(|_| outer) {
            let value = case(vec![(matches.clone(), column.field.typed())], Typed::null(Type::Null), self.zone)?;
            column.field = self.column_for(&value, &mut nulled);
        }
        let plan = if outer { extend(plan, nulled)? } else { filter(plan, Some(matches))? };
        Ok(Relation { plan: super::checked(plan)?, columns: [left.columns, right.columns].concat() })
    }
}

/// The name, the arguments, whether it has ordinals, and the alias of an `UNNEST`.
fn unnesting(factor: &TableFactor) -> Option<(&Ident, &[ast::FunctionArg], bool, Option<&TableAlias>)> {
    let (name, args, numbered, alias) = match factor {
        TableFactor::Table { name, args: Some(args), with_ordinality, alias, .. } => {
            (name, &args.args, with_ordinality, alias)
        }
        TableFactor::Function { name, args, with_ordinality, alias, .. } => (name, args, with_ordinality, alias),
        _ => return None,
    };
    let name = plain_name(name).ok().filter(|name| name.value.eq_ignore_ascii_case("UNNEST"))?;
    Some((name, args, *numbered, alias.as_ref()))
}

fn aliased(mut relation: Relation, alias: Option<&TableAlias>, own_name: Option<&Ident>) -> Result<Relation> {
    if let Some(name) = alias.map(|alias| &alias.name).or(own_name) {
        relation.columns.retain(|column| !column.hidden);
        relation.columns.iter_mut().for_each(|column| column.table = Some(name.value.clone()));
    }
    let names: Vec<_> = alias.iter().flat_map(|alias| &alias.columns).map(|column| column.name.clone()).collect();
    Binder::rename(&mut relation, &names).map(|()| relation)
}
