//! `datagen`: made-up rows at a steady rate. But for their times, they are the same on every run.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use fastrand::Rng;
use sluiceway::connector::{
    self, Chunk, Decoded, RawChunk, Read, Reader, Source, SourceContext, SourceInfo, Split, codec,
};
use sluiceway::{Job, Stream, Timestamp};

use super::{Connector, Options};
use crate::Result;
use crate::catalog::Table;
use crate::error::fail;
use crate::expr::cast;
use crate::types::{BIGINT, Type};
use crate::value::time::{MILLISECOND, Zone};
use crate::value::{Change, Row, Value, nest};

/// What a row counts for in the size of a chunk.
const ROW_BYTES: usize = 64;
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Datagen {
    columns: Vec<Column>,
    wanted: Vec<bool>,
    rows: Option<u64>,
    per_second: u64,
    zone: Zone,
}

#[derive(Clone)]
struct Column {
    ty: Type,
    values: Values,
    null_rate: f64,
}

#[derive(Clone)]
enum Values {
    Sequence(i64, u64),
    Integers(RangeInclusive<i64>),
    Floats(f64, f64),
    Text(RangeInclusive<usize>),
    /// The time, less up to so many milliseconds.
    Recent(i64),
    /// So many rounds of these parts.
    Nested(usize, Vec<Column>),
}

impl Column {
    fn new(ty: &Type, options: &Options) -> Result<Self> {
        let is_sequence = options.choice("kind", &[("random", false), ("sequence", true)])?.unwrap_or(false);
        let length = |default| options.number::<u16>("length").map(|length| length.map_or(default, usize::from));
        let part = |name: &str, ty| Self::new(ty, &options.under(&format!("{name}.")));
        let values = match ty {
            _ if is_sequence && (ty.is_number() || *ty == Type::Text) => {
                let bound = |key| options.number::<i64>(key)?.ok_or_else(|| options.missing(key));
                let (start, end) = (bound("start")?, bound("end")?);
                Values::Sequence(start, if start <= end { end.abs_diff(start).saturating_add(1) } else { 0 })
            }
            _ if is_sequence => fail!("a sequence cannot be of {ty}"),
            Type::Boolean => Values::Integers(0..=1),
            Type::Integer(bits) => {
                let most = i64::MAX >> (64 - bits);
                Values::Integers(options.number("min")?.unwrap_or(!most)..=options.number("max")?.unwrap_or(most))
            }
            Type::Float | Type::Double | Type::Decimal(..) => {
                let most = ty.digits().map_or(f32::MAX.into(), |(precision, scale)| {
                    10_f64.powi((precision - scale).into()) - 0.1_f64.powi(scale.into())
                });
                Values::Floats(options.number("min")?.unwrap_or(0.0), options.number("max")?.unwrap_or(most))
            }
            Type::Text | Type::Bytes => {
                Values::Text(if options.flag("var-len", false)? { 1 } else { length(100)? }..=length(100)?)
            }
            Type::Array(element) => Values::Nested(length(3)?, vec![part("element", element)?]),
            Type::Map(key, value) => Values::Nested(length(3)?, vec![part("key", key)?, part("value", value)?]),
            Type::Row(fields) => {
                Values::Nested(1, fields.iter().map(|(name, ty)| part(name, ty)).collect::<Result<_>>()?)
            }
            _ => Values::Recent(options.duration("max-past")?.map_or(0, |past| past.as_millis().min(1 << 45) as i64)),
        };
        if matches!(&values, Values::Integers(range) if range.is_empty())
            || matches!(&values, Values::Text(range) if range.is_empty())
        {
            fail!("the least value or length of a generated column is above the greatest");
        }
        Ok(Self { ty: ty.clone(), values, null_rate: options.number("null-rate")?.unwrap_or(0.0) })
    }

    fn write(&self, number: u64, rng: &mut Rng, zone: Zone, out: &mut Vec<u8>) {
        let (value, ty) = match &self.values {
            _ if rng.f64() < self.null_rate => return Value::Null.write(out),
            Values::Sequence(start, _) => (Value::Int(start.wrapping_add_unsigned(number)), BIGINT),
            Values::Integers(range) => (Value::Int(rng.i64(range.clone())), BIGINT),
            Values::Floats(least, most) => (Value::Float(least + rng.f64() * (most - least)), Type::Double),
            Values::Recent(past) => {
                (Value::Int((Timestamp::now().millis() - rng.i64(0..=*past)) * MILLISECOND), Type::Instant(3))
            }
            Values::Text(lengths) => {
                return Value::Bytes(&Vec::from_iter((0..rng.usize(lengths.clone())).map(|_| rng.digit(16) as u8)))
                    .write(out);
            }
            Values::Nested(rounds, parts) => {
                return nest(out, |out| {
                    parts.iter().cycle().take(rounds * parts.len()).for_each(|part| part.write(number, rng, zone, out))
                });
            }
        };
        cast::convert(value, &ty, &self.ty, zone, &mut Vec::new()).unwrap_or(Value::Null).write(out);
    }
}

impl Datagen {
    pub(super) fn new(table: &Table, options: &Options, zone: Zone) -> Result<Self> {
        let column = |(_, field): (_, &crate::expr::Field)| {
            Column::new(&field.ty, &options.under(&format!("fields.{}.", field.name())))
        };
        let columns = table.physical().map(column).collect::<Result<Vec<_>>>()?;
        let lengths = columns
            .iter()
            .filter_map(|column| if let Values::Sequence(_, length) = column.values { Some(length) } else { None });
        let rows = lengths.chain(options.number("number-of-rows")?).min();
        let per_second = options.number::<std::num::NonZeroU64>("rows-per-second")?.map_or(10_000, Into::into);
        Ok(Self { columns, wanted: Vec::new(), rows, per_second, zone })
    }
}

impl Connector for Datagen {
    fn is_finite(&self) -> bool {
        self.rows.is_some()
    }

    fn read(&self, job: &Job, wanted: Vec<bool>) -> Result<Stream<Change>> {
        Ok(job.read_from(Self { wanted, ..self.clone() }))
    }
}

impl Source<Change> for Datagen {
    fn info(&self) -> SourceInfo {
        let name = "datagen".to_owned();
        SourceInfo {
            identity: name.clone(),
            name,
            finite: self.rows.is_some(),
            replayable: true,
            ..SourceInfo::default()
        }
    }

    fn open(&self, cx: SourceContext) -> connector::Result<Box<dyn Reader<Change>>> {
        let (first, (alive, dropped)) = (cx.saved()?.unwrap_or(0), channel());
        let tick = move || {
            std::iter::repeat_with(|| dropped.recv_timeout(TICK))
                .take_while(|it| *it == Err(RecvTimeoutError::Timeout))
                .for_each(|_| cx.waker.wake_by_ref())
        };
        std::thread::Builder::new().name("datagen".to_owned()).spawn(tick).map_err(connector::Error::lasting)?;
        let splits = [Split { name: "datagen".to_owned(), unit: "row" }];
        Ok(Box::new(Generating {
            table: self.clone().into(),
            splits,
            first,
            next: first,
            since: Instant::now(),
            _alive: alive,
        }))
    }
}

struct Generating {
    table: Arc<Datagen>,
    splits: [Split; 1],
    /// The row at which this run started, and when.
    first: u64,
    since: Instant,
    next: u64,
    _alive: Sender<()>,
}

impl Reader<Change> for Generating {
    fn splits(&mut self) -> connector::Result<&[Split]> {
        Ok(&self.splits)
    }

    fn read(&mut self, _: usize, bytes: usize) -> connector::Result<Read<Change>> {
        let due = self
            .first
            .saturating_add((self.since.elapsed().as_secs_f64() * self.table.per_second as f64).ceil() as u64);
        let rows =
            self.next..due.min(self.table.rows.unwrap_or(u64::MAX)).min(self.next + bytes.div_ceil(ROW_BYTES) as u64);
        self.next = self.next.max(rows.end);
        Ok(match self.table.rows {
            _ if !rows.is_empty() => Read::Chunk(Arc::new(Rows(Arc::clone(&self.table), rows))),
            Some(all) if self.next >= all => Read::End,
            _ => Read::CaughtUp,
        })
    }

    fn position(&mut self, _: u64) -> connector::Result<Vec<u8>> {
        codec::encode(&self.next)
    }
}

struct Rows(Arc<Datagen>, Range<u64>);

impl RawChunk for Rows {
    fn size(&self) -> usize {
        (self.1.end - self.1.start) as usize * ROW_BYTES
    }
}

impl Chunk<Change> for Rows {
    fn decode(&self, out: &mut Decoded<Change>) {
        let Self(table, numbers) = self;
        for number in numbers.clone() {
            let wanted = (0_u64..).zip(&table.columns).zip(&table.wanted).filter(|(_, wanted)| **wanted);
            let rng = |nth: u64| Rng::with_seed(number ^ nth << 48).fork();
            let row = Row::build(|out| {
                wanted.for_each(|((nth, column), _)| column.write(number, &mut rng(nth), table.zone, out))
            });
            out.push(number, Ok(Change::insert(row)));
        }
    }
}
