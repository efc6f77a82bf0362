//! Taking in statements: what they declare, and the plans of what they ask for.

use std::sync::Arc;

use datafusion_expr::LogicalPlan;
use sqlparser::ast::Ident;

use crate::bind::{Binder, Column, Relation};
use crate::catalog::{Catalog, Config, Entry, TableRef};
use crate::error::{At, Place, fail};
use crate::expr::Field;
use crate::plan::{self, Chooser, Kind, Node, SortKey, Step};
use crate::settings::{Keys, Wishes};
use crate::stack::on_a_deep_stack;
use crate::syntax::{self, ColumnDef, ColumnKind, Insert, Statement};
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) catalog: Catalog,
    keys: Keys,
    pub(crate) wishes: Wishes,
    /// The statements that made the catalog, which are taken in again when its settings change.
    declarations: Vec<(Place, Statement)>,
    /// Those that are not yet part of a job.
    pub(crate) queries: Vec<Query>,
    pub(crate) explanations: String,
}

/// A `SELECT`, or the query of an `INSERT`.
pub(crate) struct Query {
    plan: LogicalPlan,
    pub(crate) columns: Vec<Column>,
    pub(crate) target: Option<TableRef>,
    /// The `ORDER BY` of a query with a `LIMIT`, as far as it goes by positions among the columns.
    pub(crate) order: Vec<SortKey<usize>>,
    pub(crate) config: Config,
    pub(crate) place: Place,
}

impl Query {
    pub(crate) fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }
}

impl Script {
    pub(crate) fn read(&mut self, text: &str) -> Result<()> {
        on_a_deep_stack(|| {
            syntax::parse_script(text)?
                .into_iter()
                .try_for_each(|(place, statement)| self.take(statement, place).at(place))
        })
    }

    pub(crate) fn take(&mut self, statement: Statement, place: Place) -> Result<()> {
        match statement {
            Statement::Set { key, value } => _ = self.keys.0.insert(key.value.clone(), (key, value)),
            Statement::Reset(key) => self.keys.0.retain(|known, _| key.as_ref().is_some_and(|key| key.value != *known)),
            Statement::Query(_) if self.queries.iter().any(|query| query.target.is_none()) => {
                fail!("a script can have only one SELECT; write the others with INSERT INTO")
            }
            Statement::Query(_) | Statement::Inserts(_) => {
                return self.plan(&statement, place).map(|queries| self.queries.extend(queries));
            }
            Statement::CreateAs { mut table, query } => {
                let column = |Column { name, field, .. }| ColumnDef {
                    name: Ident::new(name),
                    kind: ColumnKind::Physical { ty: field.ty, not_null: false },
                };
                table.columns = Binder::new(&mut self.catalog).query(&query)?.columns.into_iter().map(column).collect();
                let insert = Insert { table: table.name.clone(), hint: None, columns: Vec::new(), query };
                self.take(Statement::CreateTable { table, if_absent: false }, place)?;
                return self.take(Statement::Inserts(vec![insert]), place);
            }
            Statement::Explain(statement) => return self.explain(&statement, place),
            declaration => return self.declare(&declaration).map(|()| self.declarations.push((place, declaration))),
        }
        let config;
        (config, self.wishes) = self.keys.read()?;
        if std::mem::replace(&mut self.catalog.config, config) != config {
            self.catalog.entries.clear();
            self.declarations
                .clone()
                .iter()
                .try_for_each(|(place, declaration)| self.declare(declaration).at(*place))?;
        }
        Ok(())
    }

    fn declare(&mut self, statement: &Statement) -> Result<()> {
        let (name, if_absent, entry): (&Ident, _, _) = match statement {
            Statement::CreateTable { table, if_absent } => {
                (&table.name, if_absent, Entry::Table(Binder::new(&mut self.catalog).table(table)?))
            }
            Statement::CreateView { name, columns, query, if_absent } => {
                let mut relation = Binder::new(&mut self.catalog).query(query)?;
                Binder::rename(&mut relation, columns)?;
                (name, if_absent, Entry::View(relation))
            }
            Statement::Drop { name, if_present }
                if self.catalog.entries.remove(&name.value).is_none() && !if_present =>
            {
                return Err(
                    Error::unknown("table", &name.value, self.catalog.entries.keys().map(String::as_str)).at(name.span)
                );
            }
            _ => return Ok(()),
        };
        if self.catalog.entries.contains_key(&name.value) && !if_absent {
            return Err(Error::new(format_args!("`{}` exists already", name.value)).at(name.span));
        }
        self.catalog.entries.entry(name.value.clone()).or_insert(entry);
        Ok(())
    }

    fn plan(&mut self, statement: &Statement, place: Place) -> Result<Vec<Query>> {
        let (config, mut binder) = (self.catalog.config, Binder::new(&mut self.catalog));
        let query = |target, Relation { plan, columns }, place| {
            let order = order_of(&plan)
                .iter()
                .map_while(|key| Some(key.with(columns.iter().position(|it| it.field == key.by)?)))
                .collect();
            Ok(Query { plan: plan::optimize(plan)?, columns, target, order, config, place })
        };
        match statement {
            Statement::Inserts(inserts) => {
                let planned = inserts.iter().map(|insert| {
                    let (table, relation) = binder.insert(insert).at(insert.table.span)?;
                    query(Some(table), relation, insert.table.span.into())
                });
                planned.collect()
            }
            Statement::Query(select) => Ok(vec![query(None, binder.query(select)?, place)?]),
            _ => fail!("expected a query or INSERT"),
        }
    }

    fn explain(&mut self, statement: &Statement, place: Place) -> Result<()> {
        let queries = self.plan(statement, place)?;
        for (query, node) in queries.iter().zip(self.choose(&queries)?.0) {
            query.target.iter().for_each(|table| self.explanations += &format!("Write {}\n", table.name));
            plan::explain(&node, query.target.iter().count(), &mut self.explanations);
        }
        Ok(())
    }

    /// The operators of queries that run in one job, and the clocks that their tables need.
    pub(crate) fn choose(&self, queries: &[Query]) -> Result<(Vec<Arc<Node>>, plan::Clocks)> {
        on_a_deep_stack(|| {
            let mut chooser = Chooser::new(&self.catalog.names, queries.iter().map(|query| &query.plan))?;
            let nodes = queries.iter().map(|query| chooser.node(&query.plan).at(query.place)).collect::<Result<_>>()?;
            Ok((nodes, chooser.clocks))
        })
    }
}

fn order_of(plan: &LogicalPlan) -> &[SortKey<Field>] {
    match (plan, Step::of(plan)) {
        (LogicalPlan::Filter(filter), _) => order_of(&filter.input),
        (_, Some(Step { kind: Kind::Rank(rank), .. })) => &rank.order,
        _ => &[],
    }
}
