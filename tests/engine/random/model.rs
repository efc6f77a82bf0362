//! What a [`Pipeline`] must give, worked out one record at a time with no rounds, panes or workers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use sluiceway::aggregate::Count;
use sluiceway::window::Tumbling;
use sluiceway::{Counts, Job, Timestamp};

use super::logic::{self, Action, KEYS, Row, Watch, digest};
use super::plan::{Input, Measure, Pipeline, Scope, Shape, Step, Summing};
use crate::support::{millis, run, settings};

/// Keys whose results are due at the same moment come in an arbitrary order, but always the same.
static KEY_ORDER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let job = Job::new("keys", settings(1, 100));
    let keys = job.iter(0..KEYS).event_time(|_| Timestamp::from_millis(0)).key_by(|&key| key);
    let order = keys.window(Tumbling::of(millis(1))).aggregate(Count).results().map(|result| result.key).collect();
    run(job).unwrap();
    order.take()
});

fn rank(key: u8) -> usize {
    KEY_ORDER.iter().position(|&other| other == key).unwrap()
}

pub(super) struct Expected {
    pub(super) rows: Vec<(Option<Timestamp>, Row)>,
    /// Whether the model knows their order.
    pub(super) ordered: bool,
    pub(super) counts: Counts,
}

/// `None` where the result rests on something that is repeatable but not documented, such as how floats are grouped.
pub(super) fn expect(pipeline: &Pipeline) -> Option<Expected> {
    let mut model = Model::default();
    let flow = model.pipeline(pipeline)?;
    let rows: Vec<_> = flow.records().map(|record| (Some(Timestamp::from_millis(record.time)), record.row)).collect();
    model.counts.written = rows.len() as u64;
    Some(Expected { rows, ordered: !flow.unordered, counts: model.counts })
}

#[derive(Clone, Copy)]
struct Record {
    row: Row,
    time: i64,
    /// Its own split's watermark just before it, by which it may be late.
    watermark: i64,
    /// The step whose window or timer made it.
    maker: Option<usize>,
}

#[derive(Clone, Copy)]
enum Event {
    Record(Record),
    Watermark(i64),
}

#[derive(Clone, Default)]
struct Flow {
    events: Vec<Event>,
    unordered: bool,
}

impl Flow {
    fn records(&self) -> impl Iterator<Item = Record> {
        self.events.iter().filter_map(|event| if let Event::Record(record) = event { Some(*record) } else { None })
    }

    fn in_order(self) -> Option<Self> {
        (!self.unordered).then_some(self)
    }

    /// Replaces each record by some rows, given the stream's watermark.
    fn each(self, mut change: impl FnMut(Record, i64) -> Vec<Row>) -> Self {
        let (mut events, mut watermark) = (Vec::new(), i64::MIN);
        for event in self.events {
            match event {
                Event::Record(record) => {
                    events.extend(
                        change(record, watermark).into_iter().map(|row| Event::Record(Record { row, ..record })),
                    );
                }
                Event::Watermark(reached) => {
                    watermark = watermark.max(reached);
                    events.push(event);
                }
            }
        }
        Self { events, ..self }
    }

    /// This stream is read first, while the other holds event time back.
    fn before(self, other: Self) -> Self {
        let events = self.records().map(Event::Record).chain(other.events).collect();
        Self { events, unordered: self.unordered || other.unordered }
    }

    /// Adds a result that is due at `time`.
    fn fire(&mut self, row: Row, time: i64, maker: Option<usize>) {
        self.events
            .extend([Event::Watermark(time - 1), Event::Record(Record { row, time, watermark: time - 1, maker })]);
    }

    fn ended(mut self) -> Self {
        self.events.push(Event::Watermark(i64::MAX));
        self
    }
}

#[derive(Default)]
struct Model {
    counts: Counts,
    steps: usize,
}

impl Model {
    fn pipeline(&mut self, pipeline: &Pipeline) -> Option<Flow> {
        let input = self.input(&pipeline.input);
        self.steps(input, &pipeline.steps)
    }

    fn input(&mut self, Input { splits, disorder }: &Input) -> Flow {
        let split = |rows: &Vec<(i64, Row)>| {
            let (mut flow, mut watermark) = (Flow::default(), i64::MIN);
            for &(time, row) in rows {
                flow.events.push(Event::Record(Record { row, time, watermark, maker: None }));
                watermark = disorder.map_or(watermark, |disorder| watermark.max(time - disorder - 1));
                flow.events.push(Event::Watermark(watermark));
            }
            flow
        };
        self.counts.read += splits.iter().map(Vec::len).sum::<usize>() as u64;
        splits.iter().map(split).fold(Flow::default(), Flow::before).ended()
    }

    fn steps(&mut self, flow: Flow, steps: &[Step]) -> Option<Flow> {
        steps.iter().try_fold(flow, |flow, step| self.step(flow, step))
    }

    fn step(&mut self, flow: Flow, step: &Step) -> Option<Flow> {
        let filter = |row| Vec::from_iter(Some(row).filter(logic::is_kept));
        self.steps += 1;
        Some(match step {
            Step::Map => self.stateless(flow, |row| Ok(vec![logic::rekey(row)])),
            Step::Filter => self.stateless(flow, |row| Ok(filter(row))),
            Step::FlatMap => self.stateless(flow, |row| Ok(logic::expand(row))),
            Step::TryMap => self.stateless(flow, |row| logic::check(&row).map(|row| vec![logic::rekey(row)])),
            Step::TryFilter => self.stateless(flow, |row| logic::check(&row).map(filter)),
            Step::TryFlatMap => self.stateless(flow, |row| logic::check(&row).map(logic::expand)),
            Step::Reduce => {
                let mut results = BTreeMap::<u8, Row>::new();
                flow.in_order()?.each(|Record { row, .. }, _| {
                    vec![*results.entry(row.key).and_modify(|it| *it = logic::mix(row, it.value)).or_insert(row)]
                })
            }
            Step::Process => {
                Watches { maker: self.steps, watermark: i64::MIN, ..Watches::default() }.run(flow.in_order()?)
            }
            Step::InTimeOrder => self.in_time_order(flow),
            Step::Dedup { ttl } => self.dedup(flow.in_order()?, *ttl),
            Step::Window(shape, summing) => self.window(flow, *shape, *summing)?,
            Step::Fork(left, right) => self.rejoin((flow.clone(), left), (flow, right))?,
            Step::Split(left, right) => {
                let side = |kept| {
                    flow.clone().each(|it, _| Vec::from_iter((logic::is_kept(&it.row) == kept).then_some(it.row)))
                };
                self.rejoin((side(true), left), (side(false), right))?
            }
            Step::Feedforward(_) => return None,
            Step::Union(other) => flow.before(self.pipeline(other)?),
            Step::Connect(other) => flow.before(self.pipeline(other)?.each(|it, _| vec![logic::rekey(it.row)])),
            Step::Broadcast(rules) => {
                let state =
                    self.pipeline(rules)?.in_order()?.records().fold(0, |state, it| digest([state, it.row.value]));
                flow.each(|record, _| vec![logic::mix(record.row, state)])
            }
        })
    }

    fn stateless(&mut self, flow: Flow, change: impl Fn(Row) -> Result<Vec<Row>, &'static str>) -> Flow {
        flow.each(|record, _| {
            let rows = change(record.row);
            self.counts.bad += u64::from(rows.is_err());
            self.counts.filtered += u64::from(rows.as_ref().is_ok_and(Vec::is_empty));
            rows.unwrap_or_default()
        })
    }

    fn rejoin(&mut self, left: (Flow, &[Step]), right: (Flow, &[Step])) -> Option<Flow> {
        Some(Flow { unordered: true, ..self.steps(left.0, left.1)?.before(self.steps(right.0, right.1)?) })
    }

    fn in_time_order(&mut self, flow: Flow) -> Flow {
        let (mut timely, late): (Vec<_>, Vec<_>) = flow.records().partition(|record| record.time > record.watermark);
        self.counts.late += late.len() as u64;
        timely.sort_by_key(|record| (record.time, record.maker));
        let mut sorted = Flow { events: Vec::new(), ..flow };
        timely.into_iter().for_each(|record| sorted.fire(record.row, record.time, record.maker));
        sorted.ended()
    }

    fn dedup(&mut self, flow: Flow, ttl: Option<i64>) -> Flow {
        let mut kept = BTreeMap::<u8, (i64, i64)>::new();
        flow.each(|Record { row, time, .. }, watermark| {
            let holds = |&(kept_time, kept_watermark): &(i64, i64)| {
                ttl.is_none_or(|ttl| time < kept_time + ttl && watermark < kept_time.max(kept_watermark) + ttl)
            };
            if kept.get(&logic::identity(&row)).is_some_and(holds) {
                self.counts.duplicates += 1;
                return Vec::new();
            }
            kept.insert(logic::identity(&row), (time, watermark));
            vec![row]
        })
    }

    fn window(&mut self, flow: Flow, Shape { size, slide, offset }: Shape, summing: Summing) -> Option<Flow> {
        let is_whole =
            matches!(summing, Summing::Aggregate(_, Scope::Whole) | Summing::ApplyToWhole | Summing::CountDistinct);
        // By each window's last millisecond and then by key: its rows, with the last and first window that each is in.
        let mut windows = BTreeMap::<i64, BTreeMap<usize, Vec<((i64, i64), Row)>>>::new();
        let mut is_partly_late = false;
        for Record { row, time, watermark, .. } in flow.records() {
            let all: Vec<_> = (time..time + size).filter(|last| (last + 1 - size - offset) % slide == 0).collect();
            let open: Vec<_> = all.iter().copied().filter(|&last| last > watermark).collect();
            match open.len() {
                _ if all.is_empty() => self.counts.between_windows += 1,
                0 => self.counts.late += 1,
                open if open < all.len() => {
                    (self.counts.partly_late, is_partly_late) = (self.counts.partly_late + 1, true)
                }
                _ => {}
            }
            for &last in &open {
                let rows =
                    windows.entry(last).or_default().entry(rank(if is_whole { 0 } else { row.key })).or_default();
                rows.push(((open[open.len() - 1], open[0]), row));
            }
        }
        let is_known = match summing {
            Summing::Aggregate(Measure::CountSumDistinct | Measure::MinMaxMean, _) | Summing::CountDistinct => true,
            Summing::Aggregate(Measure::FloatSum, _) => !flow.unordered && size <= slide,
            Summing::Reduce => !flow.unordered && !is_partly_late,
            _ => !flow.unordered,
        };
        let mut out = Flow::default();
        for (last, keys) in windows {
            let result = |(rank, rows)| Row { key: KEY_ORDER[rank], value: sum_up(summing, rows) };
            let mut results: Vec<_> = keys.into_iter().map(result).collect();
            if let Summing::Aggregate(_, Scope::Top(limit)) = summing {
                results.sort_by_key(|row| -(row.value % 4));
                results.truncate(limit);
            }
            results.into_iter().for_each(|row| out.fire(row, last, Some(self.steps)));
        }
        is_known.then(|| out.ended())
    }
}

fn sum_up(summing: Summing, mut rows: Vec<((i64, i64), Row)>) -> i64 {
    if !matches!(summing, Summing::Aggregate(Measure::Separately, _)) {
        rows.sort_by_key(|&(windows, _)| windows);
    }
    let rows = || rows.iter().map(|&(_, row)| row);
    let values = || rows().map(|row| row.value);
    let (count, sum) = (rows().count() as i64, values().sum());
    let distinct = rows().map(|row| logic::identity(&row)).collect::<BTreeSet<_>>().len() as i64;
    match summing {
        Summing::Aggregate(Measure::CountSumDistinct, _) => digest([count, sum, distinct]),
        Summing::Aggregate(Measure::MinMaxMean, _) => {
            digest([values().min().unwrap(), values().max().unwrap(), (sum as f64 / count as f64).to_bits() as i64])
        }
        Summing::Aggregate(Measure::FloatSum, _) => {
            digest([rows().map(|row| logic::fraction(&row)).sum::<f64>().to_bits() as i64])
        }
        Summing::Aggregate(Measure::Separately, _) | Summing::Apply | Summing::ApplyToWhole => digest(values()),
        Summing::Reduce => rows().reduce(logic::first_and_last).unwrap().value,
        Summing::CountDistinct => distinct,
    }
}

#[derive(Default)]
struct Watches {
    maker: usize,
    watermark: i64,
    states: BTreeMap<u8, Watch>,
    /// Each a time and a key's rank.
    timers: BTreeSet<(i64, usize)>,
    out: Flow,
}

impl Watches {
    fn run(mut self, flow: Flow) -> Flow {
        for event in flow.events {
            match event {
                Event::Record(record @ Record { row, time, .. }) => {
                    let actions = self.states.entry(row.key).or_default().row(row, time, self.watermark);
                    let rows = self.act(row.key, actions);
                    self.out.events.extend(rows.into_iter().map(|row| Event::Record(Record { row, ..record })));
                    while let Some((time, rows)) = self.fire_next(self.watermark) {
                        self.out
                            .events
                            .extend(rows.into_iter().map(|row| Event::Record(Record { row, time, ..record })));
                    }
                }
                Event::Watermark(watermark) => {
                    while let Some((time, rows)) = self.fire_next(watermark) {
                        rows.into_iter().for_each(|row| self.out.fire(row, time, Some(self.maker)));
                    }
                    self.watermark = self.watermark.max(watermark);
                    self.out.events.push(event);
                }
            }
        }
        self.out
    }

    fn fire_next(&mut self, limit: i64) -> Option<(i64, Vec<Row>)> {
        let (time, rank) = self.timers.first().copied().filter(|&(time, _)| time <= limit)?;
        self.timers.pop_first();
        self.watermark = self.watermark.max(time);
        let key = KEY_ORDER[rank];
        let actions = self.states.entry(key).or_default().timer(key, time, self.watermark);
        Some((time, self.act(key, actions)))
    }

    fn act(&mut self, key: u8, actions: Vec<Action>) -> Vec<Row> {
        let mut rows = Vec::new();
        for action in actions {
            match action {
                Action::Emit(row) => rows.push(row),
                Action::Set(time) => drop(self.timers.insert((time, rank(key)))),
                Action::Cancel(time) => drop(self.timers.remove(&(time, rank(key)))),
            }
        }
        rows
    }
}
