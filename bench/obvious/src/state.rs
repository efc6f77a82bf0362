//! Checkpoints of a large state that changes little. Each phase prints its figures as a line of JSON.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use sluiceway::{Error, Feed, Job, Location, Result, RunningJob, Settings};
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

const TICK: Duration = Duration::from_millis(1);
const CHANGING_SHARE: f64 = 0.01;
const MEASURED_CHECKPOINTS: usize = 10;
/// A prime, so that stepping by it scatters the changes over all the keys.
const STRIDE: u64 = 2_654_435_761;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// One action for each item from 0 to KEYS - 1, in that order
    #[arg(long)]
    input: Location,
    #[arg(long)]
    keys: u64,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    item_id: u64,
    user_id: u64,
    /// Marks an action whose passage is timed, with when it was sent after the job's start.
    sent: Option<Duration>,
}

#[derive(Default, Serialize, Deserialize)]
struct Item {
    actions: u64,
    last_user: u64,
}

/// A timed action that has come through.
struct Passage {
    delay: Duration,
    actions_of_item: u64,
}

/// Builds the state from the input, and then changes it slowly.
pub(crate) fn build(args: Args) -> Result<()> {
    let (sizes, checkpoints) = mpsc::channel();
    tracing_subscriber::registry().with(CheckpointSizes(sizes)).init();
    let per_tick = args.keys as f64 * CHANGING_SHARE * TICK.div_duration_f64(args.settings.checkpoint_interval);
    let mut counter = Counter::start(args);
    let built = counter.passage()?.delay;

    // The input writes each key once, so the checkpoints up to the first that began after it add up to the state.
    let mut state_bytes: u64 = checkpoints.try_iter().sum();
    state_bytes += counter.change_during(&checkpoints, 2, 1)?.iter().sum::<u64>();
    counter.passages.try_iter().for_each(drop);

    let sizes = counter.change_during(&checkpoints, MEASURED_CHECKPOINTS, per_tick.ceil() as u64)?;
    let longest_delay = counter.finish()?.try_iter().map(|passage| passage.delay).max();
    let figures = json!({
        "build_seconds": built.as_secs_f64(),
        "state_bytes": state_bytes,
        "checkpoint_bytes": sizes.iter().max(),
        "longest_delay_millis": longest_delay.map(|delay| delay.as_secs_f64() * 1000.0),
    });
    println!("{figures}");
    Ok(())
}

/// Resumes from what [`build`] left, and times the first action.
pub(crate) fn restore(args: Args) -> Result<()> {
    let mut counter = Counter::start(args);
    counter.change(1)?;
    let first = counter.passage()?;
    assert!(first.actions_of_item > 1, "the item's state was not restored");
    println!("{}", json!({"restore_seconds": counter.started.elapsed().as_secs_f64()}));
    counter.finish().map(drop)
}

/// A job that counts each item's actions, from the input and from a channel.
struct Counter {
    job: RunningJob,
    feed: Feed<Action>,
    passages: Receiver<Passage>,
    started: Instant,
    keys: u64,
    last_changed: u64,
}

impl Counter {
    fn start(Args { input, keys, settings }: Args) -> Self {
        let (started, job) = (Instant::now(), Job::new("large-state", settings));
        let (feed, changes) = job.channel(1 << 20);
        let (report, passages) = mpsc::channel();
        job.read::<Action>(input)
            .map(move |action| Action { sent: (action.item_id == keys - 1).then_some(Duration::ZERO), ..action })
            .union(changes)
            .key_by(|action| action.item_id)
            .map_with_state(|action, item: &mut Item| {
                *item = Item { actions: item.actions + 1, last_user: action.user_id };
                action.sent.map(|sent| (sent, item.actions))
            })
            .flat_map(|timed| timed)
            .for_each(move |(sent, actions_of_item)| {
                let _ = report.send(Passage { delay: started.elapsed() - sent, actions_of_item });
            });
        Self { job: job.spawn(), feed, passages, started, keys, last_changed: 0 }
    }

    /// Sends actions for so many items, and times the first.
    fn change(&mut self, items: u64) -> Result<()> {
        let mut sent = Some(self.started.elapsed());
        (0..items).try_for_each(|user_id| {
            self.last_changed = (self.last_changed + STRIDE) % self.keys;
            self.feed.send(Action { item_id: self.last_changed, user_id, sent: sent.take() })
        })
    }

    /// Changes items at every tick until `count` checkpoints have completed, and returns their sizes.
    fn change_during(&mut self, checkpoints: &Receiver<u64>, count: usize, per_tick: u64) -> Result<Vec<u64>> {
        let (mut sizes, mut due) = (Vec::new(), Instant::now());
        while sizes.len() < count {
            self.change(per_tick)?;
            sizes.extend(checkpoints.try_iter());
            due += TICK;
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        Ok(sizes)
    }

    fn passage(&self) -> Result<Passage> {
        self.passages.recv().map_err(|_| Error::lasting("the job ended early"))
    }

    fn finish(self) -> Result<Receiver<Passage>> {
        self.job.stop();
        self.job.join().map(|_| self.passages)
    }
}

/// Takes the size of each checkpoint from the engine's log.
struct CheckpointSizes(Sender<u64>);

impl<S: Subscriber> Layer<S> for CheckpointSizes {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut completed, mut bytes) = (false, None);
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| match field.name() {
            "message" => completed = format!("{value:?}") == "checkpoint completed",
            "bytes" => bytes = format!("{value:?}").parse().ok(),
            _ => {}
        });
        if let Some(bytes) = bytes.filter(|_| completed) {
            let _ = self.0.send(bytes);
        }
    }
}
