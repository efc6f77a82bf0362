//! A status for Prometheus. Counters are there from the start, at zero.

use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};
use serde_json::json;
use sluiceway_connector::Timestamp;

use super::diagnosis::Cause;
use super::status::{SplitLine, Status, StepStatus};

/// A series' labels, and its value if it has one.
type Series<const N: usize> = ([String; N], Option<f64>);

struct Metrics(Registry);

impl Metrics {
    /// A name that ends in `_total` is a counter's.
    fn add<const N: usize>(
        &self,
        (name, help): (&str, &str),
        labels: [&str; N],
        series: impl IntoIterator<Item = Series<N>>,
    ) -> Result<()> {
        let (options, series) = (Opts::new(name, help).namespace("sluiceway"), series.into_iter());
        let series = series.filter_map(|(labels, value)| Some((labels, value?)));
        if name.ends_with("_total") {
            let family = CounterVec::new(options, &labels)?;
            series.for_each(|(labels, value)| family.with_label_values(&labels).inc_by(value));
            self.0.register(Box::new(family))
        } else {
            let family = GaugeVec::new(options, &labels)?;
            series.for_each(|(labels, value)| family.with_label_values(&labels).set(value));
            self.0.register(Box::new(family))
        }
    }

    fn one(&self, name: &str, help: &str, value: impl Into<Option<f64>>) -> Result<()> {
        self.add((name, help), [], [([], value.into())])
    }
}

fn seconds(time: Option<Timestamp>) -> Option<f64> {
    time.map(|time| time.millis() as f64 / 1000.0)
}

pub(super) fn of(status: &Status) -> Result<String> {
    let metrics = Metrics(Registry::new());
    of_job(status, &metrics)?;
    of_steps(status, &metrics)?;
    of_inputs(status, &metrics)?;
    of_checkpoints(status, &metrics)?;
    TextEncoder.encode_to_string(&metrics.0.gather())
}

fn of_job(status: &Status, metrics: &Metrics) -> Result<()> {
    let Status { counts, diagnosis, .. } = status;
    let count = |(name, count): (&str, u64)| ([name.to_owned()], Some(count as f64));
    let is_cause =
        |cause| ([json!(cause).as_str().unwrap_or_default().to_owned()], Some((diagnosis.cause == cause).into()));
    let silences = status.processes.iter().skip(1).map(|it| ([it.name.clone()], Some(it.silent_seconds)));
    metrics.add(("job_info", "The job's name."), ["name"], [([status.job.clone()], Some(1.0))])?;
    metrics.add(("records_total", "Records, by what became of them."), ["fate"], counts.named().map(count))?;
    metrics.add(("counted_total", "The job's own counters."), ["name"], counts.counters.iter().map(count))?;
    metrics.add(("waiting_for", "1 for what the job waits for."), ["cause"], Cause::ALL.map(is_cause))?;
    metrics.add(("process_silence_seconds", "Since another process was last heard."), ["process"], silences)?;
    metrics.one("healthy", "1 while /healthz answers 200.", f64::from(diagnosis.is_healthy))?;
    metrics.one("restarts_total", "Restarts from a checkpoint after a passing fault.", status.restarts as f64)?;
    metrics.one(
        "back_pressure_seconds_total",
        "Time with more input than the job could take.",
        status.held_back_seconds,
    )?;
    metrics.one("watermark_seconds", "The least watermark, since 1970.", seconds(status.watermark))
}

fn of_steps(status: &Status, metrics: &Metrics) -> Result<()> {
    let add = |name, help, value: fn(&StepStatus) -> Option<f64>| {
        let series = status
            .steps
            .iter()
            .zip(1..)
            .map(|(step, nth): (_, usize)| ([nth.to_string(), step.name.clone()], value(step)));
        metrics.add((name, help), ["position", "step"], series)
    };
    add("step_records_total", "Records that a step put out, or an output was given.", |it| Some(it.records as f64))?;
    add("step_busy_seconds_total", "Time that the workers spent in a step.", |it| Some(it.busy_seconds))?;
    add("step_watermark_seconds", "A step's watermark, since 1970.", |it| seconds(it.watermark))?;
    add("state_memory_bytes", "A step's state in memory, as estimated.", |it| Some(it.memory_bytes as f64))?;
    add("state_stored_bytes", "A step's state in the newest checkpoint.", |it| Some(it.stored_bytes as f64))?;
    add("output_wait_seconds_total", "Time spent waiting for an output.", |it| Some(it.output.as_ref()?.waited_seconds))
}

/// Files come and go, so only their sum is a series.
fn of_inputs(status: &Status, metrics: &Metrics) -> Result<()> {
    let add = |name, help, value: fn(&SplitLine) -> Option<f64>| {
        let live = status.splits.iter().filter(|split| split.is_live);
        metrics.add(
            (name, help),
            ["step", "split"],
            live.map(|it| ([status.steps[it.step].name.clone(), it.name.clone()], value(it))),
        )
    };
    add("split_watermark_seconds", "A partition's watermark, since 1970.", |it| seconds(it.watermark))?;
    add("split_lag_records", "What a partition has left to read.", |it| Some(it.left.records as f64))?;
    metrics.one("lag_records", "What all partitions have left to read.", status.left.records as f64)?;
    metrics.one("lag_bytes", "What all files have left to read.", status.left.bytes as f64)
}

fn of_checkpoints(Status { checkpoint, .. }: &Status, metrics: &Metrics) -> Result<()> {
    metrics.one("checkpoints_total", "Checkpoints completed.", checkpoint.completed as f64)?;
    metrics.one(
        "checkpoint_time_seconds",
        "When the newest completed, since 1970.",
        seconds(checkpoint.at).unwrap_or(0.0),
    )?;
    metrics.one("checkpoint_duration_seconds", "How long it took to store and publish.", checkpoint.seconds)?;
    metrics.one(
        "checkpoint_written_bytes",
        "The changes and output that it wrote.",
        checkpoint.written_bytes as f64,
    )?;
    metrics.one("checkpoint_state_bytes", "All the state that it holds.", checkpoint.state_bytes as f64)?;
    metrics.one("pending_records", "Output that waits for the next checkpoint.", checkpoint.pending_records as f64)
}
