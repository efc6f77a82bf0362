//! The aggregate functions, as states that take values in, give them back, and merge.

use serde::{Deserialize, Serialize};
use sluiceway::{StateList, StateMap};
use smallvec::SmallVec;

use super::Bag;
use crate::plan::{AggregateCall, Function};
use crate::types::Type;
use crate::value::{Row, Value, decimal, nest, text};

/// A call, with its arguments as positions in a row.
type Call = AggregateCall<usize>;

/// The calls of one aggregation.
#[derive(Clone)]
pub(crate) struct Calls {
    pub(crate) calls: Vec<Call>,
    /// Whether rows may be taken back, for which some functions must keep every value.
    pub(crate) retracts: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Accumulator {
    /// How many values there are, and their exact sum.
    Total(i64, #[serde(with = "crate::value::stored::sum")] i128),
    /// How many floats there are, their sum, and that of their squares.
    Moments(i64, f64, f64),
    /// The one value that counts, if any has come.
    One(Row),
    /// How often each value has come.
    Sorted(Box<StateMap<Row, i64>>),
    /// In the order in which they came.
    List(StateList<Row>),
    Distinct(Box<(Bag<i64>, Accumulator)>),
    /// How many values there are, the last one, and its rank.
    Ranked(i64, i64, i64),
}

impl Calls {
    pub(crate) fn start(&self) -> Vec<Accumulator> {
        self.calls.iter().map(|call| Accumulator::new(call, self.retracts)).collect()
    }

    /// Adds a row, or with a `sign` of -1 takes it back.
    #[inline]
    pub(crate) fn add(&self, states: &mut [Accumulator], row: &Row, sign: i64) {
        let mut values = SmallVec::<[_; 8]>::new();
        row.values().for_each(|value| values.push(value));
        let values = &values[..];
        for (call, state) in self.calls.iter().zip(states) {
            let value = call.args.first().map_or(Value::Bool(true), |&position| values[position]);
            let counts = !value.is_null()
                || matches!(call.function, Function::Lag(_) | Function::ArrayAgg { keeps_nulls: true });
            if counts && call.filter.is_none_or(|position| values[position].is_true()) {
                state.add(call, value, sign, self.retracts);
            }
        }
    }

    /// Adds the states of later rows, or takes them back.
    pub(crate) fn merge(&self, states: &mut [Accumulator], later: &[Accumulator], sign: i64) {
        self.calls.iter().zip(states).zip(later).for_each(|((call, state), later)| state.merge(call, later, sign));
    }

    /// Appends each result. `current` is the row that they are for, under `OVER`.
    #[inline]
    pub(crate) fn finish(&self, states: &[Accumulator], current: Option<&Row>, out: &mut Vec<u8>) {
        self.calls.iter().zip(states).for_each(|(call, state)| state.finish(call, current, out));
    }
}

impl Call {
    /// Whether its state can give back a part exactly.
    pub(crate) fn is_exact_total(&self) -> bool {
        self.function == Function::Count
            || matches!(self.function, Function::Sum | Function::Avg) && !self.takes.is_approximate()
    }

    pub(crate) fn ignores_order(&self) -> bool {
        self.is_exact_total() || matches!(self.function, Function::Min | Function::Max | Function::Collect)
    }
}

impl Accumulator {
    fn new(call: &Call, retracts: bool) -> Self {
        let plain = match call.function {
            _ if call.is_exact_total() => Self::Total(0, 0),
            Function::Sum | Function::Avg | Function::Variance { .. } => Self::Moments(0, 0.0, 0.0),
            Function::Min | Function::Max | Function::FirstValue | Function::LastValue if !retracts => {
                Self::One(Row::default())
            }
            Function::Min | Function::Max | Function::Collect => Self::Sorted(Box::default()),
            Function::Rank { .. } => Self::Ranked(0, 0, 0),
            _ => Self::List(StateList::default()),
        };
        if call.distinct { Self::Distinct(Box::new((Bag::default(), plain))) } else { plain }
    }

    #[inline(always)]
    fn add(&mut self, call: &Call, value: Value<'_>, sign: i64, retracts: bool) {
        match self {
            Self::Total(count, sum) => {
                *count += sign;
                *sum = if sign > 0 { sum.wrapping_add(value.digits()) } else { sum.wrapping_sub(value.digits()) };
            }
            Self::One(kept) => {
                let replaces = kept.values().next().is_none_or(|kept| match call.function {
                    Function::Min => value.compare(kept).is_lt(),
                    Function::Max => value.compare(kept).is_gt(),
                    _ => call.function == Function::LastValue,
                });
                if replaces {
                    *kept = Row::of([value]);
                }
            }
            _ => self.add_slowly(call, value, sign, retracts),
        }
    }

    fn add_slowly(&mut self, call: &Call, value: Value<'_>, sign: i64, retracts: bool) {
        let row = || Row::of([value]);
        match self {
            Self::Moments(..) => self.merge(call, &Self::Moments(1, value.float(), value.float().powi(2)), sign),
            Self::Sorted(counts) => count(counts, row(), sign),
            Self::List(list) if sign > 0 => {
                list.push(row());
                if matches!(call.function, Function::Lag(rows) if list.len() > rows + 1) {
                    list.pop_front();
                }
            }
            Self::List(list) if list.front() == Some(&row()) => _ = list.pop_front(),
            Self::List(list) => {
                let mut wanted = Some(row());
                list.retain(|kept| wanted.take_if(|wanted| wanted == kept).is_none());
            }
            Self::Distinct(distinct) => {
                let (seen, inner) = &mut **distinct;
                // With no need to count, a value that is there already changes nothing that a checkpoint must store.
                if (retracts || !seen.has_value(value)) && seen.count(&row(), sign) {
                    inner.add(call, value, sign, retracts);
                }
            }
            Self::Ranked(count, last, rank) => {
                *count += 1;
                if std::mem::replace(last, value.int()) != value.int() || *count == 1 {
                    *rank = if call.function == (Function::Rank { dense: true }) { *rank + 1 } else { *count };
                }
            }
            Self::Total(..) | Self::One(_) => self.add(call, value, sign, retracts),
        }
    }

    fn merge(&mut self, call: &Call, later: &Self, sign: i64) {
        match (self, later) {
            (Self::Total(count, sum), Self::Total(more, other)) => {
                (*count, *sum) = (*count + sign * more, sum.wrapping_add(other.wrapping_mul(sign.into())));
            }
            // Starting afresh sheds the rounding of all that has come and gone.
            (this @ &mut Self::Moments(count, ..), Self::Moments(more, ..)) if count + sign * more == 0 => {
                *this = Self::Moments(0, 0.0, 0.0)
            }
            (Self::Moments(count, sum, squares), Self::Moments(more, other, other_squares)) => {
                (*count, *sum, *squares) =
                    (*count + sign * more, *sum + sign as f64 * other, *squares + sign as f64 * other_squares);
            }
            (this, Self::One(kept)) => kept.values().for_each(|value| this.add(call, value, sign, false)),
            (this, Self::List(list)) => list.iter().for_each(|row| this.add(call, row.get(0), sign, false)),
            (Self::Sorted(counts), Self::Sorted(more)) => {
                more.iter().for_each(|(row, times)| count(counts, row.clone(), sign * times))
            }
            (Self::Distinct(distinct), Self::Distinct(more)) => {
                let (seen, inner) = &mut **distinct;
                let changed = more.0.iter().filter(|(row, times)| seen.count(row, sign * times));
                changed.for_each(|(row, _)| inner.add(call, row.get(0), sign, false));
            }
            _ => unreachable!("one call's states are of one kind"),
        }
    }

    #[inline(always)]
    fn finish(&self, call: &Call, current: Option<&Row>, out: &mut Vec<u8>) {
        match (if let Self::Distinct(distinct) = self { &distinct.1 } else { self }, &call.function) {
            (&Self::Total(count, _), Function::Count) => Value::Int(count).write(out),
            (plain, _) => plain.finish_slowly(call, current, out),
        }
    }

    fn finish_slowly(&self, call: &Call, current: Option<&Row>, out: &mut Vec<u8>) {
        let first = |row: Option<&'_ Row>, out: &mut Vec<u8>| row.map_or(Value::Null, |row| row.get(0)).write(out);
        match (self, &call.function) {
            (Self::Total(..=0, _) | Self::Moments(..=0, ..), _) => Value::Null.write(out),
            (&Self::Total(count, sum), function) => {
                exact(sum, if *function == Function::Avg { count } else { 1 }, call).write(out)
            }
            (&Self::Moments(count, sum, squares), function) => {
                let result = match *function {
                    Function::Variance { sample: true } if count == 1 => return Value::Null.write(out),
                    Function::Variance { sample } => {
                        ((squares - sum * sum / count as f64) / (count - i64::from(sample)) as f64).max(0.0)
                    }
                    Function::Avg => sum / count as f64,
                    _ => sum,
                };
                Value::Float(if call.gives == Type::Float { (result as f32).into() } else { result }).write(out);
            }
            (&Self::Ranked(.., rank), _) => Value::Int(rank).write(out),
            (Self::One(kept), _) => first(Some(kept), out),
            (Self::Sorted(counts), Function::Min) => first(counts.first().map(|entry| entry.0), out),
            (Self::Sorted(counts), Function::Max) => first(counts.iter().next_back().map(|entry| entry.0), out),
            (Self::Sorted(counts), _) => {
                nest(out, |out| {
                    counts.iter().flat_map(|(row, &times)| [row.get(0), Value::Int(times)]).for_each(|it| it.write(out))
                });
            }
            (Self::List(list), &Function::Lag(rows)) if list.len() <= rows => {
                current.zip(call.args.get(1)).map_or(Value::Null, |(row, &default)| row.get(default)).write(out);
            }
            (Self::List(list), _) if list.is_empty() => Value::Null.write(out),
            (Self::List(list), Function::LastValue) => first(list.back(), out),
            (Self::List(list), Function::ArrayAgg { .. }) => {
                nest(out, |out| list.iter().for_each(|row| first(Some(row), out)))
            }
            (Self::List(list), Function::ListAgg(between)) => {
                Value::Bytes(&Vec::from_iter(list.iter().map(|row| row.get(0).bytes())).join(between.as_bytes()))
                    .write(out);
            }
            (Self::List(list), _) => first(list.front(), out),
            (Self::Distinct(distinct), _) => distinct.1.finish(call, current, out),
        }
    }
}

fn count(counts: &mut StateMap<Row, i64>, row: Row, times: i64) {
    match counts.get(&row).unwrap_or(&0) + times {
        ..=0 => _ = counts.remove(&row),
        total => _ = counts.insert(row, total),
    }
}

/// An integer wraps and is truncated. A decimal is rounded, and is null if it does not fit.
#[inline]
fn exact(sum: i128, divisor: i64, call: &Call) -> Value<'static> {
    match (&call.takes, &call.gives) {
        (&Type::Decimal(_, from), &Type::Decimal(precision, scale)) => {
            decimal::divide((sum, from), (divisor.into(), 0), (precision, scale)).map_or(Value::Null, Value::Decimal)
        }
        (_, &Type::Integer(bits)) => Value::Int(text::wrap(sum as i64 / divisor, bits)),
        _ => Value::Null,
    }
}
