//! Window table functions, and calls with `OVER`.

use datafusion_expr::LogicalPlan;
use sqlparser::ast::{self, NamedWindowExpr, OrderByExpr, OrderBySort, WindowFrameBound, WindowFrameUnits, WindowType};

use super::calls::Parts;
use super::expr::Scope;
use super::{Binder, Column, Relation, extend};
use crate::error::{At, Place, fail};
use crate::expr::{Field, Typed};
use crate::plan::{AggregateCall, Frame, Function, Kind, Over, Rank, Shape, SortKey, Step, Window};
use crate::syntax::place;
use crate::types::{BIGINT, Type};
use crate::value::time::MILLISECOND;
use crate::{Error, Result};

/// The most windows that one row may fall in.
const MAX_OVERLAP: u64 = 1_000_000;

/// A call with `OVER`, until its step is added to the plan.
pub(super) struct OverCall {
    /// `ROW_NUMBER` has none.
    call: Option<AggregateCall<Typed>>,
    partition: Vec<Typed>,
    order: Vec<SortKey<Typed>>,
    frame: Frame,
    result: Field,
    place: Place,
}

impl OverCall {
    pub(super) fn operands(&mut self) -> impl Iterator<Item = &mut Typed> {
        let args = self.call.iter_mut().flat_map(|call| call.args.iter_mut().chain(&mut call.filter));
        args.chain(&mut self.partition).chain(self.order.iter_mut().map(|key| &mut key.by))
    }
}

impl Binder<'_> {
    /// `TUMBLE`, `HOP`, `CUMULATE` or `SESSION` in `FROM`.
    pub(super) fn window_table(&mut self, parts: &Parts<'_>) -> Result<Relation> {
        let names: &[&str] = match &*parts.name {
            "TUMBLE" => &["DATA", "TIMECOL", "SIZE", "OFFSET"],
            "HOP" => &["DATA", "TIMECOL", "SLIDE", "SIZE", "OFFSET"],
            "CUMULATE" => &["DATA", "TIMECOL", "STEP", "SIZE", "OFFSET"],
            "SESSION" => &["DATA", "TIMECOL", "GAP"],
            _ => {
                return Err(Error::unknown(
                    "table function",
                    &parts.written.value,
                    ["TUMBLE", "HOP", "CUMULATE", "SESSION", "UNNEST"],
                ));
            }
        };
        let usage = || {
            Error::new(format_args!("`{}` takes TABLE name, DESCRIPTOR(column), {}", parts.name, names[2..].join(", ")))
        };
        let mut args: Vec<Option<&ast::Expr>> = vec![None; names.len()];
        for (nth, &(name, value)) in parts.args.iter().enumerate() {
            let position = name.map_or(Ok(nth), |name| {
                let position = names.iter().position(|known| known.eq_ignore_ascii_case(&name.value));
                position.ok_or_else(|| Error::unknown("argument", &name.value, names.iter().copied()).at(name.span))
            })?;
            *args.get_mut(position).ok_or_else(usage)? = Some(value);
        }
        let inside = |nth: usize, name: &str| match args[nth] {
            Some(ast::Expr::Function(call)) => {
                Parts::of(call).and_then(|it| if it.name == name { it.values() } else { Err(usage()) })
            }
            _ => Err(usage()),
        };
        let data = if let Some(query @ ast::Expr::Subquery(_)) = args[0] { vec![query] } else { inside(0, "TABLE")? };
        let mut input = match data.first() {
            Some(ast::Expr::CompoundIdentifier(name)) => {
                self.named(crate::syntax::plain_name(&name.clone().into())?)?
            }
            Some(ast::Expr::Subquery(query)) => self.query(query)?,
            _ => return Err(usage()),
        };
        let scope = &mut Scope::of(&input.columns);
        let [time] = &self.exprs(inside(1, "DESCRIPTOR")?, scope)?[..] else { return Err(usage()) };
        let partition = self.exprs(data[1..].iter().copied(), scope)?;
        let lengths: Vec<_> = args[2..].iter().map_while(|arg| *arg).collect();
        let shape = self.shape(&parts.name, &lengths)?.ok_or_else(usage)?;
        if !partition.is_empty() && parts.name != "SESSION" {
            fail!("only `SESSION` takes PARTITION BY");
        }
        let (plan, added) = self.window(input.plan, time, shape, &partition, parts.written.span.into())?;
        if let Some(twice) = added.iter().find(|field| input.columns.iter().any(|column| column.name == field.name())) {
            fail!("the table already has a column `{}`; give it another name first", twice.name());
        }
        input.columns.extend(added.map(|field| Column::new(field.name(), field.clone())));
        Ok(Relation { plan, ..input })
    }

    /// `None` if the number of lengths is wrong.
    pub(super) fn shape(&mut self, name: &str, lengths: &[&ast::Expr]) -> Result<Option<Shape>> {
        let lengths = lengths.iter().map(|length| self.micros(length)).collect::<Result<Vec<_>>>()?;
        let sizes = if matches!(name, "HOP" | "CUMULATE") { 2 } else { 1 };
        if !(sizes..=sizes + usize::from(name != "SESSION")).contains(&lengths.len()) {
            return Ok(None);
        } else if lengths.iter().any(|length| length % MILLISECOND != 0)
            || lengths[..sizes].iter().any(|&size| size <= 0)
        {
            fail!("a window's lengths must be whole milliseconds, and above zero");
        }
        let [first, size] = [0, sizes - 1].map(|nth| (lengths[nth] / MILLISECOND) as u64);
        let offset = |period: u64| {
            lengths.get(sizes).map_or(0, |offset| (offset / MILLISECOND).rem_euclid(period as i64) as u64)
        };
        Ok(Some(match name {
            _ if size / first > MAX_OVERLAP => fail!("a row can fall in at most {MAX_OVERLAP} windows"),
            "SESSION" => Shape::Session { gap: size },
            "CUMULATE" if size % first != 0 => fail!("the size of `CUMULATE` must be a multiple of its step"),
            "CUMULATE" => Shape::Cumulate { size, step: first, offset: offset(size) },
            _ => Shape::Hop { size, slide: first, offset: offset(first) },
        }))
    }

    /// The length of a constant interval.
    pub(super) fn micros(&mut self, interval: &ast::Expr) -> Result<i64> {
        let value = self.expr(interval, &mut Scope::default())?;
        let length =
            value.constant().filter(|length| value.ty == Type::Interval && !length.is_null()).map(|it| it.int());
        length.ok_or_else(|| {
            Error::new("expected an interval of days or less, such as INTERVAL '5' MINUTE").at(place(interval))
        })
    }

    /// Also returns the columns of the window's start, end and time.
    pub(super) fn window(
        &mut self,
        plan: LogicalPlan,
        time: &Typed,
        shape: Shape,
        partition: &[Typed],
        place: Place,
    ) -> Result<(LogicalPlan, [Field; 3])> {
        let mut added = Vec::new();
        let partition = partition.iter().map(|key| self.column_for(key, &mut added)).collect();
        let window = Window { time: self.column_for(time, &mut added), shape, partition };
        let local = Type::Timestamp(3);
        let own = if matches!(time.ty, Type::Instant(_)) { Type::Instant(3) } else { local.clone() };
        let fields = [("window_start", local.clone()), ("window_end", local), ("window_time", own)];
        let fields = fields.map(|(name, ty)| self.catalog.names.fresh(name, ty));
        Ok((Step::plan(Kind::Window(window), vec![extend(plan, added)?], fields.to_vec(), place)?, fields))
    }

    pub(super) fn over(
        &mut self,
        parts: &Parts<'_>,
        filter: Option<&ast::Expr>,
        window: &WindowType,
        scope: &mut Scope<'_>,
    ) -> Result<Typed> {
        let Some(mut overs) = scope.overs.take() else { fail!("a call with OVER cannot stand here") };
        let windows = scope.windows;
        let named = |name: &ast::Ident| match windows.iter().find(|window| window.0.value == name.value) {
            Some(ast::NamedWindowDefinition(_, NamedWindowExpr::WindowSpec(spec))) if spec.window_name.is_none() => {
                Ok(spec)
            }
            Some(_) => Err(Error::unsupported("a named window that refers to another").at(name.span)),
            None => Err(Error::unknown("window", &name.value, windows.iter().map(|it| &*it.0.value)).at(name.span)),
        };
        let (own, base) = match window {
            WindowType::NamedWindow(name) => (named(name)?, named(name)?),
            WindowType::WindowSpec(spec) => (spec, spec.window_name.as_ref().map_or(Ok(spec), named)?),
        };
        let partition =
            self.exprs(if own.partition_by.is_empty() { &base.partition_by } else { &own.partition_by }, scope)?;
        let order = self.sort_keys(if own.order_by.is_empty() { &base.order_by } else { &own.order_by }, scope)?;
        let mut frame = self.frame(own.window_frame.as_ref().or(base.window_frame.as_ref()))?;
        let (call, written) = match &*parts.name {
            _ if order.is_empty() => fail!("OVER needs an ORDER BY"),
            "ROW_NUMBER" if parts.args.is_empty() && filter.is_none() => (None, BIGINT),
            name @ ("RANK" | "DENSE_RANK")
                if parts.args.is_empty() && filter.is_none() && order.len() == 1 && !order[0].descending =>
            {
                let (function, time) = (Function::Rank { dense: name != "RANK" }, order[0].by.clone());
                let (takes, args) = (time.ty.clone(), vec![time]);
                (Some(AggregateCall { function, distinct: false, args, filter: None, takes, gives: BIGINT }), BIGINT)
            }
            name @ ("RANK" | "DENSE_RANK") => {
                fail!("`{name}` can only go by a time attribute, ascending; for a top-N, use ROW_NUMBER")
            }
            name @ ("LEAD" | "NTILE" | "PERCENT_RANK" | "CUME_DIST") => {
                return Err(Error::unsupported(format_args!("`{name}` over a stream")));
            }
            _ if order.len() > 1 || order[0].descending => {
                fail!("OVER can only be ordered by one time attribute, ascending")
            }
            _ => self.aggregate_call(parts, filter, scope).map(|(call, written)| (Some(call), written))?,
        };
        if matches!(call, Some(AggregateCall { function: Function::Lag(_) | Function::Rank { .. }, .. })) {
            frame = Frame::Rows(None);
        }
        let result = self.catalog.names.fresh(&parts.name, call.as_ref().map_or(BIGINT, |call| call.gives.clone()));
        overs.push(OverCall {
            call,
            partition,
            order,
            frame,
            result: result.clone(),
            place: parts.written.span.into(),
        });
        scope.overs = Some(overs);
        self.finish_aggregate(&parts.name, result.typed(), &written)
    }

    fn frame(&mut self, frame: Option<&ast::WindowFrame>) -> Result<Frame> {
        let Some(ast::WindowFrame { units, start_bound, end_bound }) = frame else { return Ok(Frame::Range(None)) };
        let reach = match (units, start_bound, end_bound) {
            (WindowFrameUnits::Groups, ..) => return Err(Error::unsupported("GROUPS")),
            (_, WindowFrameBound::Following(_), _)
            | (.., Some(WindowFrameBound::Preceding(_) | WindowFrameBound::Following(_))) => {
                fail!("a frame must end at the CURRENT ROW")
            }
            (_, WindowFrameBound::CurrentRow, _) => Some(0),
            (_, WindowFrameBound::Preceding(None), _) => None,
            (WindowFrameUnits::Rows, WindowFrameBound::Preceding(Some(rows)), _) => Some(self.count(rows)? as i64),
            (_, WindowFrameBound::Preceding(Some(length)), _) => Some(self.micros(length)?.max(0)),
        };
        Ok(if *units == WindowFrameUnits::Rows { Frame::Rows(reach) } else { Frame::Range(reach) })
    }

    /// A constant number of rows.
    pub(super) fn count(&mut self, rows: &ast::Expr) -> Result<usize> {
        let value = self.expr(rows, &mut Scope::default())?;
        let count = value
            .constant()
            .filter(|_| matches!(value.ty, Type::Integer(_)))
            .and_then(|it| u32::try_from(it.int()).ok());
        count.map(|count| count as usize).ok_or_else(|| Error::new("expected a number of rows").at(place(rows)))
    }

    pub(super) fn sort_keys(&mut self, keys: &[OrderByExpr], scope: &mut Scope<'_>) -> Result<Vec<SortKey<Typed>>> {
        keys.iter().map(|key| Ok(sort_key(key, self.expr(&key.expr, scope)?))).collect()
    }

    /// Adds a step for each window, with all the calls that share it.
    pub(super) fn add_overs(&mut self, mut plan: LogicalPlan, mut overs: Vec<OverCall>) -> Result<LogicalPlan> {
        while !overs.is_empty() {
            let first = overs.remove(0);
            let same = |other: &mut OverCall| {
                first.call.is_some()
                    && other.call.is_some()
                    && (&other.partition, &other.order, other.frame) == (&first.partition, &first.order, first.frame)
            };
            let others: Vec<_> = overs.extract_if(.., same).collect();
            let mut added = Vec::new();
            let mut column = |value: &Typed| self.column_for(value, &mut added);
            let partition = first.partition.iter().map(&mut column).collect();
            let order: Vec<_> = first.order.iter().map(|key| key.with(column(&key.by))).collect();
            let all = || [&first].into_iter().chain(&others);
            let calls: Vec<_> = all().flat_map(|over| &over.call).map(|call| call.map(&mut column)).collect();
            let kind = match calls.is_empty() {
                true => Kind::Rank(Rank { partition, order, limit: None }),
                false => Kind::Over(Over { partition, time: order[0].by.clone(), frame: first.frame, calls }),
            };
            let results = all().map(|over| over.result.clone()).collect();
            plan =
                super::checked(Step::plan(kind, vec![extend(plan, added)?], results, first.place)?).at(first.place)?;
        }
        Ok(plan)
    }
}

/// In Flink, nulls are the least values.
pub(super) fn sort_key<A>(key: &OrderByExpr, by: A) -> SortKey<A> {
    let descending = key.options.sort == Some(OrderBySort::Desc);
    SortKey { by, descending, nulls_first: key.options.nulls_first.unwrap_or(!descending) }
}
