//! The jobs that `peers/flink/Operators.java` also has.

use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use sluiceway::aggregate::Count;
use sluiceway::join::Offset::{After, Before};
use sluiceway::window::Session;
use sluiceway::{Context, Generator, Job, JobArgs, Location, Process, Settings, Stream, Timestamp};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    user_id: u64,
    item_id: u64,
    event_time_action: Timestamp,
}

#[derive(Serialize)]
struct Tally {
    id: u64,
    start: Timestamp,
    actions: u64,
}

fn actions(job: &Job, input: &[Location]) -> Stream<Action> {
    job.read_or::<Action>(input, Generator::empty()).event_time(|action| action.event_time_action)
}

/// Each user's actions, until a pause of over 30 s.
pub(crate) fn sessions(args: JobArgs) -> Job {
    let job = Job::new("sessions", args.settings);
    actions(&job, &args.input)
        .key_by(|action| action.user_id)
        .window(Session::with_gap(Duration::from_millis(30_001)))
        .aggregate(Count)
        .results()
        .map(|session| Tally { id: session.key, start: session.window.start, actions: session.value })
        .write(args.output);
    job
}

/// Each item's actions in each minute, with state and timers in place of a window.
pub(crate) fn timers(args: JobArgs) -> Job {
    let job = Job::new("timers", args.settings);
    actions(&job, &args.input).key_by(|action| action.item_id).process(ByTheMinute).write(args.output);
    job
}

struct ByTheMinute;

const MINUTE: i64 = 60_000;

impl Process<u64, Action> for ByTheMinute {
    /// The last millisecond of each open minute, and its count.
    type State = Vec<(Timestamp, u64)>;
    type Out = Tally;

    fn record(&self, action: Action, open: &mut Self::State, cx: &mut Context<u64, Tally>) {
        let last = Timestamp::from_millis((action.event_time_action.millis() / MINUTE + 1) * MINUTE - 1);
        match open.iter_mut().find(|(minute, _)| *minute == last) {
            Some((_, actions)) => *actions += 1,
            None => {
                open.push((last, 1));
                cx.timer_at(last);
            }
        }
    }

    fn timer(&self, last: Timestamp, open: &mut Self::State, cx: &mut Context<u64, Tally>) {
        for (_, actions) in open.extract_if(.., |(minute, _)| *minute == last) {
            cx.emit(Tally { id: *cx.key(), start: Timestamp::from_millis(last.millis() + 1 - MINUTE), actions });
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Person {
    name: CompactString,
    hobby: CompactString,
    time: Timestamp,
}

#[derive(Serialize)]
struct Pair {
    hobby: CompactString,
    left: CompactString,
    right: CompactString,
}

/// All pairs with one hobby, up to 5 s apart.
pub(crate) fn interval_join(left: Location, right: Location, settings: Settings) -> Job {
    let job = Job::new("interval-join", settings);
    let people = |input| job.read::<Person>(input).event_time(|person| person.time).key_by_ref(|person| &person.hobby);
    people(left)
        .join(people(right))
        .between(Before(Duration::from_secs(5)), After(Duration::from_secs(5)))
        .inner(|left, right| Pair { hobby: left.hobby.clone(), left: left.name.clone(), right: right.name.clone() })
        .write("-");
    job
}
