//! Pairs two streams by hobby, within five seconds of event time.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluiceway::{CoProcess, Context, Job, Location, Settings, Timestamp};

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Person {
    name: String,
    hobby: String,
    intro: Option<String>,
    time: Timestamp,
}

#[derive(Serialize)]
struct Outcome {
    hobby: String,
    left: Option<String>,
    right: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Waiting {
    left: VecDeque<Person>,
    right: VecDeque<Person>,
}

struct Matchmaker;

type Cx<'a> = Context<'a, String, Outcome>;

impl CoProcess<String, Person, Person> for Matchmaker {
    type State = Waiting;
    type Out = Outcome;

    fn left(&self, person: Person, waiting: &mut Waiting, cx: &mut Cx) {
        match waiting.right.pop_front() {
            Some(partner) => emit(Some(person), Some(partner), cx),
            None => wait(person, &mut waiting.left, cx),
        }
    }

    fn right(&self, person: Person, waiting: &mut Waiting, cx: &mut Cx) {
        match waiting.left.pop_front() {
            Some(partner) => emit(Some(partner), Some(person), cx),
            None => wait(person, &mut waiting.right, cx),
        }
    }

    fn timer(&self, now: Timestamp, waiting: &mut Waiting, cx: &mut Cx) {
        let gives_up = |person: &mut Person| person.time + TIMEOUT <= now;
        while let Some(person) = waiting.left.pop_front_if(gives_up) {
            emit(Some(person), None, cx);
        }
        while let Some(person) = waiting.right.pop_front_if(gives_up) {
            emit(None, Some(person), cx);
        }
    }
}

fn wait(person: Person, line: &mut VecDeque<Person>, cx: &mut Cx) {
    cx.timer_at(person.time + TIMEOUT);
    line.push_back(person);
}

fn emit(left: Option<Person>, right: Option<Person>, cx: &mut Cx) {
    let [left, right] = [left, right].map(|side| side.map(|person| person.name));
    cx.emit(Outcome { hobby: cx.key().clone(), left, right });
}

pub(crate) fn job(left: Location, right: Location, settings: Settings) -> Job {
    let job = Job::new("matchmaking", settings);
    let people = |input| job.read::<Person>(input).event_time(|person| person.time);
    people(left)
        .connect(people(right))
        .in_time_order()
        .key_by(|left| left.hobby.clone(), |right| right.hobby.clone())
        .process(Matchmaker)
        .write("-");
    job
}
