//! Running an operator for each key, so that the changes with one cause apply together.
//!
//! An update reaches the next operator as two changes, and one input row may become many. Between them, that operator
//! would give results that were never true. It gives them anyway, and a second step cancels each against the change that
//! takes it back, which has the same key and cause and so is in the same batch.

use std::hash::BuildHasher;
use std::time::Duration;

use hashbrown::{DefaultHashBuilder, HashMap};
use serde::{Deserialize, Serialize};
use sluiceway::{Context, Data, KeyedStream, Process, Results, Stream, Timestamp};

use crate::value::{Change, Fault, Op, Row};

pub(crate) trait Operator: Send + Sync + 'static {
    type In: Data;
    type State: Data + Default;

    fn take(&self, input: Self::In, state: &mut Self::State, out: &mut Out<'_, '_>);

    /// Takes a timer set by [`Out::timer_now`].
    fn timer(&self, _state: &mut Self::State, _out: &mut Out<'_, '_>) {}
}

/// What one call of an operator can do.
pub(crate) struct Out<'a, 'b> {
    cx: &'a mut Context<'b, Row, Emitted>,
    hasher: &'a DefaultHashBuilder,
    has_emitted: bool,
}

impl<'b> Out<'_, 'b> {
    #[inline]
    pub(crate) fn key(&self) -> &'b Row {
        self.cx.key()
    }

    #[inline]
    pub(crate) fn emit(&mut self, op: Op, row: Row) {
        let is_first = !std::mem::replace(&mut self.has_emitted, true);
        let key = is_first.then(|| self.hasher.hash_one(self.key().bytes()));
        self.cx.emit(Emitted { key, change: Change(op, row) });
    }

    /// Emits whatever turns one row into another.
    #[inline]
    pub(crate) fn replace(&mut self, old: Option<Row>, new: Option<Row>) {
        match (old, new) {
            (Some(old), Some(new)) if old != new => {
                self.emit(Op::UpdateBefore, old);
                self.emit(Op::UpdateAfter, new);
            }
            (None, Some(new)) => self.emit(Op::Insert, new),
            (Some(old), None) => self.emit(Op::Delete, old),
            _ => {}
        }
    }

    pub(crate) fn reject(&mut self, fault: Fault) {
        self.cx.reject(fault);
    }

    /// Asks for a call once every row of the current one's time has come.
    pub(crate) fn timer_now(&mut self) {
        self.cx.timer_at(self.cx.time().unwrap_or(Timestamp::MIN));
    }
}

struct Emitted {
    /// The first result of each call has its key's hash.
    key: Option<u64>,
    change: Change,
}

/// How a stateful step is known and kept.
pub(crate) struct Keeping {
    pub(crate) name: String,
    /// What its state means.
    pub(crate) purpose: String,
    pub(crate) ttl: Option<Duration>,
    pub(crate) updating: bool,
}

impl Keeping {
    pub(crate) fn label<T: Send + 'static>(&self, stream: Stream<T>) -> Stream<T> {
        stream.serving(&self.purpose).name(&self.name)
    }

    pub(crate) fn run<O: Operator>(&self, input: KeyedStream<Row, O::In>, operator: O) -> Stream<Change> {
        let results =
            self.label(input.process(Running { operator, ttl: self.ttl, hasher: DefaultHashBuilder::default() }));
        if self.updating { results.map_batch(settle) } else { results.map(|emitted| emitted.change) }
    }
}

struct Running<O> {
    operator: O,
    ttl: Option<Duration>,
    hasher: DefaultHashBuilder,
}

/// State, and when by the wall clock it expires.
#[derive(Default, Serialize, Deserialize)]
struct Kept<S>(S, Option<Timestamp>);

impl<O: Operator> Process<Row, O::In> for Running<O> {
    type State = Kept<O::State>;
    type Out = Emitted;

    #[inline]
    fn record(&self, input: O::In, Kept(state, expiry): &mut Self::State, cx: &mut Context<'_, Row, Emitted>) {
        if let Some(ttl) = self.ttl
            && expiry.replace(cx.now() + ttl).is_none()
        {
            cx.wall_timer_at(cx.now() + ttl);
        }
        self.operator.take(input, state, &mut Out { cx, hasher: &self.hasher, has_emitted: false });
    }

    fn timer(&self, _: Timestamp, Kept(state, _): &mut Self::State, cx: &mut Context<'_, Row, Emitted>) {
        self.operator.timer(state, &mut Out { cx, hasher: &self.hasher, has_emitted: false });
    }

    fn wall_timer(&self, _: Timestamp, kept: &mut Self::State, cx: &mut Context<'_, Row, Emitted>) {
        match kept.1 {
            _ if self.ttl.is_none() => kept.1 = None,
            Some(renewed) if renewed > cx.now() && !cx.input_has_ended() => cx.wall_timer_at(renewed),
            _ => *kept = Kept::default(),
        }
    }
}

fn settle(mut batch: Vec<Emitted>, results: &mut Results<'_, Change>) {
    let (mut start, mut ops) = (0, Vec::new());
    while start < batch.len() {
        let group = results.with_one_cause(start);
        start = group.end;
        ops.clear();
        ops.extend(batch[group.clone()].iter().map(|emitted| Some(emitted.change.0)));
        let has_several_calls = batch[group.start + 1..group.end].iter().any(|emitted| emitted.key.is_some());
        if has_several_calls {
            cancel(&batch[group.clone()], &mut ops);
        }
        for (position, op) in group.zip(&ops).filter_map(|(position, op)| Some((position, (*op)?))) {
            results.emit(position, Change(op, std::mem::take(&mut batch[position].change.1)));
        }
    }
}

/// Clears the ops of the changes that undo each other, and names the rest after what they now do for their key.
fn cancel(group: &[Emitted], ops: &mut [Option<Op>]) {
    let keys = || {
        group.iter().scan(None, |key, emitted| {
            *key = emitted.key.or(*key);
            *key
        })
    };
    let mut call = 0;
    let mut open = HashMap::<_, smallvec::SmallVec<[usize; 2]>>::with_capacity(group.len());
    for (position, (key, Emitted { change: Change(op, row), .. })) in keys().zip(group).enumerate() {
        call = if group[position].key.is_some() { position } else { call };
        let earlier = open.entry((key, row.bytes())).or_default();
        match earlier.last() {
            Some(&undone) if group[undone].change.0.adds() != op.adds() && undone < call => {
                (ops[undone], ops[position]) = (None, None);
                earlier.pop();
            }
            _ => earlier.push(position),
        }
    }
    // Other keys share the group only by the chance of being on this worker, so one with a single call stays as it is.
    let mut remaining = HashMap::<_, (usize, [bool; 2])>::new();
    for ((key, op), emitted) in keys().zip(&*ops).zip(group) {
        let (calls, kinds) = remaining.entry(key).or_default();
        *calls += usize::from(emitted.key.is_some());
        op.iter().for_each(|op| kinds[usize::from(op.adds())] = true);
    }
    for (key, op) in keys().zip(ops) {
        *op = op.map(|op| match remaining[&key] {
            (1, _) => op,
            (_, [true, true]) if op.adds() => Op::UpdateAfter,
            (_, [true, true]) => Op::UpdateBefore,
            _ => op.plain(),
        });
    }
}
