//! `GROUP BY`, with its grouping sets and the older way to write windows.

use std::collections::HashMap;

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, LogicalPlan, lit};
use sqlparser::ast;

use super::calls::Parts;
use super::expr::Scope;
use super::{Binder, Column, extend};
use crate::error::{At, Place, fail};
use crate::expr::operators::case;
use crate::expr::{Field, Typed, column_of, name_in};
use crate::plan::{Aggregate, AggregateCall, Kind, Shape, Step, Unnest};
use crate::syntax::place;
use crate::types::{BIGINT, Type};
use crate::value::Value;
use crate::{Error, Result};

const MAX_SETS: usize = 256;

/// A window in `GROUP BY`, with the columns of its start, end and time.
#[derive(Clone)]
pub(super) struct GroupWindow(Shape, [Field; 3]);

#[derive(Default)]
pub(super) struct Grouping {
    /// Each as it is written, and the column that the groups have for it.
    keys: Vec<(Expr, Field)>,
    /// If there are several sets: the column that numbers them, and the keys that each has.
    sets: Option<(Field, Vec<Vec<usize>>)>,
    pub(super) window: Option<GroupWindow>,
}

impl Binder<'_> {
    /// Adds the columns that the rows are grouped by.
    pub(super) fn group_by(
        &mut self,
        mut plan: LogicalPlan,
        columns: &[Column],
        items: &[ast::Expr],
    ) -> Result<(LogicalPlan, Grouping)> {
        let (mut keys, mut sets, mut window) = (Vec::<Typed>::new(), vec![Vec::new()], None);
        let scope = &mut Scope::of(columns);
        for item in items {
            if let ast::Expr::Function(call) = item
                && let parts = Parts::of(call).at(place(item))?
                && matches!(&*parts.name, "TUMBLE" | "HOP" | "SESSION")
            {
                if window.replace(parts).is_some() {
                    return Err(Error::new("GROUP BY can have only one window").at(place(item)));
                }
                continue;
            }
            let mut choices = Vec::new();
            for set in expand(item).at(place(item))? {
                let positions = self.exprs(set, scope)?.into_iter().map(|key| {
                    keys.iter().position(|known| *known == key).unwrap_or_else(|| {
                        keys.push(key);
                        keys.len() - 1
                    })
                });
                choices.push(positions.collect::<Vec<_>>());
            }
            sets = sets.iter().flat_map(|set| choices.iter().map(move |more| [&set[..], more].concat())).collect();
            if sets.len() > MAX_SETS {
                fail!("GROUP BY can have at most {MAX_SETS} grouping sets");
            }
        }

        let (mut grouping, mut added) = (Grouping::default(), Vec::new());
        if let Some(parts) = window {
            let (time, shape) = self.older_window(&parts, &parts.name, scope).at(parts.written.span)?;
            let partition = if parts.name == "SESSION" { &keys[..] } else { &[] };
            let fields;
            (plan, fields) = self.window(plan, &time, shape, partition, parts.written.span.into())?;
            grouping.keys.extend(fields.iter().map(|field| (field.expr(), field.clone())));
            grouping.window = Some(GroupWindow(shape, fields));
        }
        let number = (sets.len() > 1).then(|| self.catalog.names.fresh("grouping set", BIGINT));
        if let Some(number) = &number {
            let numbers = self.builtin(
                "ARRAY",
                (0..sets.len() as i64).map(|nth| Typed::literal(Value::Int(nth), BIGINT)).collect(),
            )?;
            let unnest =
                Kind::Unnest(Unnest { of: self.column_for(&numbers, &mut added), outer: false, numbered: false });
            plan = Step::plan(
                unnest,
                vec![extend(plan, std::mem::take(&mut added))?],
                vec![number.clone()],
                Place::default(),
            )?;
        }
        let mut own = Vec::new();
        for (nth, key) in keys.into_iter().enumerate() {
            let value = match number.as_ref().filter(|_| !sets.iter().all(|set| set.contains(&nth))) {
                Some(number) => {
                    case(vec![(has_key(number, &sets, nth), key.clone())], Typed::null(Type::Null), self.zone)?
                }
                None => key.clone(),
            };
            own.push((key.expr, self.column_for(&value, &mut added)));
        }
        grouping.keys.splice(..0, own);
        grouping.sets = number.map(|number| (number, sets));
        Ok((extend(plan, added)?, grouping))
    }

    fn older_window(&mut self, parts: &Parts<'_>, name: &str, scope: &mut Scope<'_>) -> Result<(Typed, Shape)> {
        let (args, usage) = (parts.values()?, || {
            Error::new(format_args!("`{}` takes a time attribute and the window's lengths", parts.name))
        });
        let (time, lengths) = args.split_first().ok_or_else(usage)?;
        Ok((self.expr(time, scope)?, self.shape(name, lengths)?.ok_or_else(usage)?))
    }

    /// `TUMBLE_START` and its kin, if the call is one of them.
    pub(super) fn window_bound(&mut self, parts: &Parts<'_>, scope: &mut Scope<'_>) -> Option<Result<Typed>> {
        let (kind, bound) =
            parts.name.split_once('_').filter(|(kind, _)| matches!(*kind, "TUMBLE" | "HOP" | "SESSION"))?;
        let nth = ["START", "END", "ROWTIME", "PROCTIME"].iter().position(|known| *known == bound)?.min(2);
        Some(self.older_window(parts, kind, &mut Scope::of(scope.columns)).and_then(|(_, shape)| {
            match &scope.group_window {
                Some(GroupWindow(same, fields)) if *same == shape => Ok(fields[nth].typed()),
                _ => fail!("`{}` needs `{kind}` with the same arguments in GROUP BY", parts.name),
            }
        }))
    }

    /// `GROUPING`: a bit for each argument, set in the groups that do not go by it.
    pub(super) fn grouping(&mut self, args: &[Typed], scope: &Scope<'_>) -> Result<Typed> {
        let mut bits = lit(0_i64);
        for arg in args {
            let found =
                scope.grouping.and_then(|all| Some((all, all.keys.iter().position(|(key, _)| *key == arg.expr)?)));
            let Some((grouping, nth)) = found.filter(|_| args.len() < 32) else {
                fail!("`GROUPING` takes expressions of GROUP BY")
            };
            let [zero, one] = [0, 1].map(|bit| Typed::literal(Value::Int(bit), BIGINT));
            let unless: Vec<_> =
                grouping.sets.iter().map(|(number, sets)| (!has_key(number, sets, nth), one.clone())).collect();
            bits = bits * lit(2_i64) + case(unless, zero, self.zone)?.expr;
        }
        Ok(Typed { expr: bits, ty: BIGINT })
    }

    pub(super) fn add_aggregate(
        &mut self,
        plan: LogicalPlan,
        grouping: &Grouping,
        calls: Vec<(AggregateCall<Typed>, Field)>,
        place: Place,
    ) -> Result<LogicalPlan> {
        let (mut added, mut keys) = (Vec::new(), Vec::new());
        for key in grouping.keys.iter().map(|(_, key)| key).chain(grouping.sets.iter().map(|(number, _)| number)) {
            keys.extend((!keys.contains(key)).then(|| key.clone()));
        }
        let (calls, results) =
            calls.into_iter().map(|(call, result)| (call.map(|arg| self.column_for(arg, &mut added)), result)).unzip();
        Step::plan(Kind::Aggregate(Aggregate { keys, calls }), vec![extend(plan, added)?], results, place)
    }
}

impl Grouping {
    pub(super) fn by(keys: Vec<Field>) -> Self {
        Self { keys: keys.into_iter().map(|key| (key.expr(), key)).collect(), ..Self::default() }
    }

    /// Makes an expression over the rows, which have these columns, into one over their groups.
    pub(super) fn apply(&self, expr: &mut Expr, columns: &[Column], places: &HashMap<String, Place>) -> Result<()> {
        let mut stray = None;
        let rewrite = |part: Expr| {
            if let Some((_, key)) = self.keys.iter().find(|(key, _)| *key == part && !matches!(key, Expr::Literal(..)))
            {
                return Ok(Transformed::new(key.expr(), true, TreeNodeRecursion::Jump));
            } else if let Some(id) = column_of(&part).filter(|id| columns.iter().any(|column| column.field.id == *id)) {
                stray.get_or_insert(id.to_owned());
            }
            Ok(Transformed::no(part))
        };
        *expr = expr.clone().transform_down(rewrite)?.data;
        stray.map_or(Ok(()), |id| {
            let error = Error::new(format_args!("`{}` must be in GROUP BY, or inside an aggregate", name_in(&id)));
            Err(error.at(places.get(&id).copied().unwrap_or_default()))
        })
    }
}

fn has_key(number: &Field, sets: &[Vec<usize>], key: usize) -> Expr {
    let having = (0_i64..).zip(sets).filter(|(_, set)| set.contains(&key));
    number.expr().in_list(having.map(|(nth, _)| lit(nth)).collect(), false)
}

/// The sets that one item of `GROUP BY` stands for.
fn expand(item: &ast::Expr) -> Result<Vec<Vec<&ast::Expr>>> {
    Ok(match item {
        ast::Expr::GroupingSets(sets) => sets.iter().map(|set| set.iter().collect()).collect(),
        ast::Expr::Rollup(parts) => {
            (0..=parts.len()).rev().map(|count| parts[..count].iter().flatten().collect()).collect()
        }
        ast::Expr::Cube(parts) if parts.len() > MAX_SETS.ilog2() as usize => {
            fail!("GROUP BY can have at most {MAX_SETS} grouping sets")
        }
        ast::Expr::Cube(parts) => {
            let subset = |absent: usize| {
                parts.iter().enumerate().filter(|(nth, _)| absent >> nth & 1 == 0).flat_map(|it| it.1).collect()
            };
            (0..1 << parts.len()).map(subset).collect()
        }
        ast::Expr::Tuple(keys) => vec![keys.iter().collect()],
        key => vec![vec![key]],
    })
}
