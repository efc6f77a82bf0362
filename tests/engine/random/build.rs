//! A [`Pipeline`] as a job.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use sluiceway::aggregate::{Aggregate, Combining, Count, Distinct, Max, Mean, Min, Sum};
use sluiceway::files::FileSource;
use sluiceway::formats::Format;
use sluiceway::window::{Counting, Sliding, Windowed};
use sluiceway::{Context, Data, Dedup, Either, Generator, Job, KeyedStream, Process, Stream, Timestamp, Watermarks};

use super::logic::{self, Action, Row, Watch, digest};
use super::plan::{Input, Measure, Pipeline, Scope, Shape, Step, Summing};
use crate::support::{Flaky, Folder, Fuse, millis};

pub(super) struct Builder<'a> {
    pub(super) job: &'a Job,
    /// Where input files go.
    pub(super) folder: &'a Folder,
    /// What the sources' reads go through, if they are to fail.
    pub(super) fuse: Option<Fuse>,
    /// Called for each row as it enters the pipeline, and as it leaves.
    pub(super) tick: Arc<dyn Fn() + Send + Sync>,
    pub(super) names: Cell<usize>,
}

impl Builder<'_> {
    pub(super) fn build(&self, pipeline: &Pipeline) -> Stream<(Option<Timestamp>, Row)> {
        self.ticking(self.pipeline(pipeline)).with_time()
    }

    fn pipeline(&self, pipeline: &Pipeline) -> Stream<Row> {
        self.steps(self.ticking(self.input(&pipeline.input)), &pipeline.steps)
    }

    fn ticking(&self, rows: Stream<Row>) -> Stream<Row> {
        let tick = Arc::clone(&self.tick);
        rows.map(move |row| {
            tick();
            row
        })
    }

    fn name(&self) -> String {
        format!("step-{}", self.names.replace(self.names.get() + 1))
    }

    fn input(&self, Input { splits, disorder }: &Input) -> Stream<Row> {
        let name = self.name();
        let rows = match (&splits[..], self.fuse.clone()) {
            ([rows], None) => self.job.iter(rows.clone()),
            ([rows], Some(fuse)) => {
                let rows = rows.clone();
                self.job.read_from(Flaky(Generator::new(rows.len() as u64, move |nth, _| rows[nth as usize]), fuse))
            }
            (_, None) => self.job.read(self.write_files(&name, splits)),
            (_, Some(fuse)) => {
                self.job.read_from(Flaky(FileSource::by_name(&self.write_files(&name, splits), Format::Json), fuse))
            }
        };
        let watermarks = Watermarks::out_of_orderness(disorder.map_or(Duration::MAX, length));
        rows.name(name).event_time_with(watermarks, |&(time, _)| Timestamp::from_millis(time)).map(|(_, row)| row)
    }

    fn write_files(&self, name: &str, splits: &[Vec<(i64, Row)>]) -> String {
        let path = self.folder.path(name);
        if !std::fs::exists(&path).unwrap() {
            for (nth, rows) in splits.iter().enumerate() {
                let lines: String = rows.iter().map(|row| serde_json::to_string(row).unwrap() + "\n").collect();
                self.folder.write(&format!("{name}/{nth}.jsonl"), lines);
            }
        }
        path
    }

    fn steps(&self, rows: Stream<Row>, steps: &[Step]) -> Stream<Row> {
        steps.iter().fold(rows, |rows, step| self.step(rows, step))
    }

    fn step(&self, rows: Stream<Row>, step: &Step) -> Stream<Row> {
        let rejoin = |(first, second), left, right| self.steps(first, left).union(self.steps(second, right));
        let rows = match step {
            Step::Map => rows.map(logic::rekey),
            Step::Filter => rows.filter(logic::is_kept),
            Step::FlatMap => rows.flat_map(logic::expand),
            Step::TryMap => rows.try_map(|row| logic::check(row).map(logic::rekey)),
            Step::TryFilter => rows.try_filter(|row| logic::check(row).map(|row| logic::is_kept(&row))),
            Step::TryFlatMap => rows.try_flat_map(|row| logic::check(row).map(logic::expand)),
            Step::Reduce => keyed(rows).reduce(|so_far, row| logic::mix(row, so_far.value)),
            Step::Process => keyed(rows).process(Watcher),
            Step::InTimeOrder => rows.in_time_order(),
            Step::Dedup { ttl } => rows.key_by(logic::identity).dedup(Dedup::exact().ttl(ttl.map(length))),
            Step::Window(shape, summing) => return self.window(rows, *shape, *summing),
            Step::Fork(left, right) => rejoin(rows.fork(), left, right),
            Step::Split(left, right) => {
                let sides = rows.split(|row| if logic::is_kept(&row) { Either::Left(row) } else { Either::Right(row) });
                rejoin(sides, left, right)
            }
            Step::Feedforward(steps) => {
                let (rows, rules) = rows.fork();
                consult(rows, self.steps(rules, steps))
            }
            Step::Union(other) => rows.union(self.pipeline(other)),
            Step::Connect(other) => rows.connect(self.pipeline(other)).map(|row| row, logic::rekey),
            Step::Broadcast(rules) => consult(rows, self.pipeline(rules)),
        };
        rows.name(self.name())
    }

    fn window(&self, rows: Stream<Row>, shape: Shape, summing: Summing) -> Stream<Row> {
        let windows = Sliding::of(length(shape.size)).every(length(shape.slide)).offset(length(shape.offset));
        let (name, value) = (self.name(), |row: &Row| row.value);
        let in_order = |key, rows: Vec<Row>| [Row { key, value: digest(rows.iter().map(|row| row.value)) }];
        let (measure, scope) = match summing {
            Summing::Aggregate(measure, scope) => (measure, scope),
            Summing::Reduce => {
                return keyed(rows).window(windows).reduce(logic::first_and_last).name(name).map(|result| result.value);
            }
            Summing::Apply => return keyed(rows).window(windows).apply(move |k, _, rows| in_order(k, rows)).name(name),
            Summing::ApplyToWhole => return rows.window(windows).apply(move |_, rows| in_order(0, rows)).name(name),
            Summing::CountDistinct => {
                let counts = rows.window(windows).count_distinct(Counting::Exact, logic::identity);
                return counts.name(name).map(|count| Row { key: 0, value: count.value as i64 });
            }
        };
        let place = (rows, windows, scope, name);
        match measure {
            Measure::CountSumDistinct => {
                aggregate(place, (Count, (Sum(value), Distinct(logic::identity))), |&(count, (sum, distinct))| {
                    digest([count as i64, sum as i64, distinct as i64])
                })
            }
            Measure::MinMaxMean => aggregate(place, ((Min(value), Max(value)), Mean(value)), |&((min, max), mean)| {
                digest([min, max, mean.to_bits() as i64])
            }),
            Measure::FloatSum => aggregate(place, Sum(logic::fraction), |sum| digest([sum.to_bits() as i64])),
            Measure::Separately => aggregate(place, Digest, |&digest| digest),
        }
    }
}

fn length(length: i64) -> Duration {
    millis(length as u64)
}

fn keyed(rows: Stream<Row>) -> KeyedStream<u8, Row> {
    rows.key_by(|row| row.key)
}

fn consult(rows: Stream<Row>, rules: Stream<Row>) -> Stream<Row> {
    let rules = rules.broadcast(|state: &mut i64, rule| *state = digest([*state, rule.value]));
    rows.with_broadcast(rules, |row, &state, out| out.emit(logic::mix(row, state)))
}

fn aggregate<A: Aggregate<Row, Out: Data + Clone>>(
    (rows, windows, scope, name): (Stream<Row>, Sliding, Scope, String),
    aggregate: A,
    value: fn(&A::Out) -> i64,
) -> Stream<Row> {
    let row = move |result: Windowed<u8, A::Out>| Row { key: result.key, value: value(&result.value) };
    match scope {
        Scope::EachKey => keyed(rows).window(windows).aggregate(aggregate).results().name(name).map(row),
        // The rank is coarse, so that there are ties.
        Scope::Top(limit) => keyed(rows)
            .window(windows)
            .aggregate(aggregate)
            .top(limit, move |_, out| value(out) % 4)
            .name(name)
            .map(row),
        Scope::Whole => {
            let results = rows.window(windows).aggregate(aggregate).name(name);
            results.map(move |result| Row { key: 0, value: value(&result.value) })
        }
    }
}

/// An aggregate that cannot merge.
struct Digest;

impl Aggregate<Row> for Digest {
    type Input = i64;
    type State = Vec<i64>;
    type Out = i64;

    const COMBINING: Combining = Combining::Separately;

    fn input(&self, row: &Row) -> i64 {
        row.value
    }

    fn start(&self, value: i64) -> Vec<i64> {
        vec![value]
    }

    fn add(&self, values: &mut Vec<i64>, value: i64) {
        values.push(value);
    }

    fn merge(&self, _: &mut Vec<i64>, _: &Vec<i64>) {
        panic!("windows that are kept separately were merged");
    }

    fn finish(&self, values: &Vec<i64>) -> i64 {
        digest(values.iter().copied())
    }
}

struct Watcher;

impl Process<u8, Row> for Watcher {
    type State = Watch;
    type Out = Row;

    fn record(&self, row: Row, watch: &mut Watch, cx: &mut Context<'_, u8, Row>) {
        act(watch.row(row, cx.time().unwrap().millis(), cx.watermark().millis()), cx);
    }

    fn timer(&self, at: Timestamp, watch: &mut Watch, cx: &mut Context<'_, u8, Row>) {
        act(watch.timer(*cx.key(), at.millis(), cx.watermark().millis()), cx);
    }
}

fn act(actions: Vec<Action>, cx: &mut Context<'_, u8, Row>) {
    for action in actions {
        match action {
            Action::Emit(row) => cx.emit(row),
            Action::Set(time) => cx.timer_at(Timestamp::from_millis(time)),
            Action::Cancel(time) => cx.cancel_timer(Timestamp::from_millis(time)),
        }
    }
}
