//! The crate's API: statements in, and the steps of a job out.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway::connector::Cause;
use sluiceway::{Delivery, Job, Settings, Stream};

use crate::build::{Builder, Steps};
use crate::catalog::Entry;
use crate::connectors::physical_columns;
use crate::error::{At, Place, fail};
use crate::expr::Call;
use crate::formats::Codec;
use crate::formats::json::{self, Json, Style};
use crate::output::{Output, Screen, Selection};
use crate::script::Script;
use crate::syntax::{self, Statement};
use crate::types::Type;
use crate::value::time::MILLISECOND;
use crate::value::{Change, Op, Row, Value};
use crate::{Error, Result};

/// The tables, views and functions of one job, and the statements that are to become its steps.
#[derive(Default)]
pub struct Session {
    script: Script,
    steps: Steps,
}

impl Session {
    /// A session in which nothing is declared.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes in a script. Its `INSERT`s and its one `SELECT` are planned, and wait for [`add_to`](Self::add_to).
    pub fn execute(&mut self, script: &str) -> Result<()> {
        self.script.read(script)
    }

    /// What the `EXPLAIN` statements so far have to say.
    pub fn explanations(&self) -> &str {
        &self.script.explanations
    }

    /// Whether any `INSERT` or `SELECT` waits.
    pub fn has_queries(&self) -> bool {
        !self.script.queries.is_empty()
    }

    /// Whether a `SELECT` is among them.
    pub fn has_select(&self) -> bool {
        self.script.queries.iter().any(|query| query.target.is_none())
    }

    /// An empty job as the script asks for it. Its name and settings yield only to `pipeline.name`, and where a
    /// setting has its default.
    pub fn job(&self, name: &str, mut settings: Settings) -> Job {
        self.script.wishes.apply(&mut settings);
        let mut targets = self.script.queries.iter().filter_map(|query| query.target.as_ref()?.connector.as_ref());
        let demand = targets.any(|connector| connector.demands_exactly_once());
        settings.delivery = settings.delivery.or(demand.then_some(Delivery::ExactlyOnce));
        Job::new(self.script.wishes.name.as_deref().unwrap_or(name), settings)
    }

    /// Adds the statements that wait to a job. The rows of a `SELECT` go to standard output.
    ///
    /// Keep the result until the job has ended.
    pub fn add_to(&mut self, job: &Job, output: Output) -> Result<Screen> {
        Ok(self.build(job)?.map(|selection| selection.show(output)).unwrap_or_default())
    }

    /// The rows of a script that ends in a `SELECT` which only inserts. `T` gets them as it would get their JSON.
    ///
    /// Any `INSERT`s that wait are added to the job too.
    pub fn query<T: DeserializeOwned + Send + 'static>(&mut self, job: &Job, script: &str) -> Result<Stream<T>> {
        let selection = self.select(job, script)?;
        if selection.updating {
            fail!("the query updates its rows; read it with `changes`");
        }
        Ok(typed(selection).map(|(_, row)| row))
    }

    /// [`query`](Self::query) for any `SELECT`, as its changes.
    pub fn changes<T: DeserializeOwned + Send + 'static>(
        &mut self,
        job: &Job,
        script: &str,
    ) -> Result<Stream<(Op, T)>> {
        self.select(job, script).map(typed)
    }

    fn select(&mut self, job: &Job, script: &str) -> Result<Selection> {
        self.execute(script)?;
        self.build(job)?.ok_or_else(|| Error::new("the script has no SELECT"))
    }

    fn build(&mut self, job: &Job) -> Result<Option<Selection>> {
        let queries = std::mem::take(&mut self.script.queries);
        let (nodes, clocks) = self.script.choose(&queries)?;
        let (mut builder, mut selection) = (Builder::new(job, &mut self.steps, clocks, &nodes), None);
        for (query, node) in queries.into_iter().zip(&nodes) {
            builder.config = query.config;
            match &query.target {
                Some(table) => builder.write(table, node, &query.fields()).at(query.place)?,
                None => {
                    selection =
                        Some(Selection::new(builder.flow(node).at(query.place)?.rows(&query.fields()), query, node))
                }
            }
        }
        Ok(selection)
    }

    /// Makes a stream a table. `columns` is what would stand between the brackets of `CREATE TABLE`, and they get
    /// their values as from the records' JSON.
    ///
    /// A stream with no time takes a watermark as any table does. One that has a time declares it as
    /// `ts TIMESTAMP_LTZ(3) METADATA FROM 'rowtime', WATERMARK FOR ts AS SOURCE_WATERMARK()`.
    pub fn table<T: Serialize + Send + 'static>(
        &mut self,
        name: &str,
        columns: &str,
        records: Stream<T>,
    ) -> Result<()> {
        let table = Box::new(syntax::parse_columns(name, columns)?);
        self.script.take(Statement::CreateTable { table, if_absent: false }, Place::default())?;
        let Some(Entry::Table(table)) = self.script.catalog.entries.get(name) else {
            unreachable!("it was just declared")
        };
        if table.metadata().any(|(key, field)| key != "rowtime" || field.ty != Type::Instant(3)) {
            fail!("a stream's only metadata is 'rowtime', a TIMESTAMP_LTZ(3)");
        }
        let (json, times) = (Json::new(physical_columns(table)), table.metadata().count());
        let rows = records.with_time().try_map(move |(time, record)| {
            let (text, time) = (
                serde_json::to_vec(record)?,
                time.map_or(Value::Null, |it| Value::Int(it.millis().saturating_mul(MILLISECOND))),
            );
            let row =
                Row::try_build(|out| json.decode(&text, &[], out).map(|_| (0..times).for_each(|_| time.write(out))))?;
            Ok::<_, Cause>(Change::insert(row))
        });
        self.steps.given.insert(name.to_owned(), rows);
        Ok(())
    }

    /// Adds a function of one row, which takes and gives values of these types as it would their JSON.
    ///
    /// `A` is a tuple, with an `Option` wherever a null may come. An error makes the row a bad record. The same
    /// arguments must always give the same result.
    pub fn function<A: DeserializeOwned, R: Serialize>(
        &mut self,
        name: &str,
        takes: &[&str],
        gives: &str,
        function: impl Fn(A) -> Result<R, Cause> + Send + Sync + 'static,
    ) -> Result<()> {
        let takes = takes.iter().map(|ty| syntax::parse_type(ty)).collect::<Result<Vec<_>>>()?;
        let (gives, function) = (syntax::parse_type(gives)?, Arc::new(function));
        let bind = move |call: Call| {
            let (types, function, result) =
                (takes.clone(), Arc::clone(&function), Json::new(vec![("result".into(), gives.clone())]));
            call.takes(&takes, &[])?.seeing_nulls().gives(gives.clone(), move |args, out| {
                let mut text = Vec::new();
                json::write_list(*b"[]", args.iter().zip(&types), &mut text, |(&arg, ty), out| {
                    json::write(arg, ty, Style::default(), out)
                });
                let call = || {
                    let value = function(serde_json::from_slice(if args.is_empty() { b"null" } else { &text })?)?;
                    Ok::<_, Cause>(serde_json::to_vec(&std::collections::BTreeMap::from([("result", value)]))?)
                };
                call().and_then(|json| result.decode(&json, &[], out)).map_err(|cause| cause.to_string())?;
                Ok(Value::read(out))
            })
        };
        self.script.catalog.functions.insert(name.to_uppercase(), Arc::new(bind));
        Ok(())
    }
}

fn typed<T: DeserializeOwned + Send + 'static>(Selection { changes, columns, .. }: Selection) -> Stream<(Op, T)> {
    changes.try_map(move |Change(op, row)| {
        let mut text = Vec::new();
        json::write_row(row.values(), &columns, Style::default(), &mut text);
        serde_json::from_slice(&text).map(|row| (*op, row))
    })
}
