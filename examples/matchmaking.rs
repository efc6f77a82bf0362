//! Pairs the people of two streams who share a hobby, within a time limit. It shows keyed state and timers.

use std::collections::VecDeque;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};
use sluiceway::{CoProcess, Context, Generator, Job, Location, Random, Settings, Timestamp, parse_duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Pairs each person with the one of the other side who has waited longest with the same hobby.
#[derive(Parser)]
struct Args {
    /// The people of one side: a file, folder or glob, `-`, or a connector's URI. It may be repeated
    #[arg(long, value_name = "URI", requires = "right")]
    left: Vec<Location>,
    /// Those of the other
    #[arg(long, value_name = "URI", requires = "left")]
    right: Vec<Location>,
    /// Where the pairs go
    #[arg(long, value_name = "URI", default_value = "-")]
    output: Location,
    /// How long a person waits
    #[arg(long, default_value = "5s", value_parser = parse_duration)]
    timeout: Duration,
    /// Whether to go by the records' times or by when they arrive
    #[arg(long, default_value = "event")]
    clock: Clock,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, ValueEnum)]
enum Clock {
    Event,
    Processing,
}

type Hobby = CompactString;
type Name = CompactString;

#[derive(Serialize, Deserialize)]
struct Person {
    name: Name,
    hobby: Hobby,
    time: Option<Timestamp>,
}

#[derive(Serialize)]
struct Outcome {
    hobby: Hobby,
    left: Option<Name>,
    right: Option<Name>,
}

/// Who waits with one hobby, and until when. They are all of one side, or they would have paired.
#[derive(Default, Serialize, Deserialize)]
struct Waiting {
    /// Apart from the others, because most wait alone, and then nothing is allocated.
    oldest: Option<(Name, Timestamp)>,
    others: VecDeque<(Name, Timestamp)>,
    on_the_right: bool,
}

struct Matchmaker {
    timeout: Duration,
}

type Cx<'a> = Context<'a, Hobby, Outcome>;

impl CoProcess<Hobby, Person, Person> for Matchmaker {
    type State = Waiting;
    type Out = Outcome;

    fn left(&self, person: Person, waiting: &mut Waiting, cx: &mut Cx) {
        self.arrive(person.name, false, waiting, cx);
    }

    fn right(&self, person: Person, waiting: &mut Waiting, cx: &mut Cx) {
        self.arrive(person.name, true, waiting, cx);
    }

    fn timer(&self, now: Timestamp, waiting: &mut Waiting, cx: &mut Cx) {
        while waiting.deadline() == Some(now) {
            waiting.send_off(None, cx);
        }
    }
}

impl Matchmaker {
    fn arrive(&self, name: Name, on_the_right: bool, waiting: &mut Waiting, cx: &mut Cx) {
        let deadline = cx.time().unwrap_or(cx.now()) + self.timeout;
        match waiting.oldest {
            Some(_) if waiting.on_the_right != on_the_right => waiting.send_off(Some(name), cx),
            Some(_) => waiting.others.push_back((name, deadline)),
            None => {
                (waiting.oldest, waiting.on_the_right) = (Some((name, deadline)), on_the_right);
                cx.timer_at(deadline);
            }
        }
    }
}

impl Waiting {
    fn deadline(&self) -> Option<Timestamp> {
        self.oldest.as_ref().map(|&(_, deadline)| deadline)
    }

    /// The oldest leaves, with or without a partner, and the timer passes to the next.
    fn send_off(&mut self, partner: Option<Name>, cx: &mut Cx) {
        let Some((name, deadline)) = std::mem::replace(&mut self.oldest, self.others.pop_front()) else { return };
        let (left, right) = if self.on_the_right { (partner, Some(name)) } else { (Some(name), partner) };
        cx.emit(Outcome { hobby: cx.key().clone(), left, right });
        cx.cancel_timer(deadline);
        match self.deadline() {
            Some(next) => cx.timer_at(next),
            None => self.on_the_right = false, // a state that is back at its default takes no room
        }
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    let job = Job::new("matchmaking", args.settings);
    let people = |inputs: &[Location], seed| {
        let people = job.read_or(inputs, Generator::new(20, made_up).seed(seed));
        match args.clock {
            Clock::Event => people.event_time(|person| person.time),
            Clock::Processing => people.processing_time(),
        }
    };
    people(&args.left, 1)
        .connect(people(&args.right, 2))
        .in_time_order()
        .key_by_ref(|left| &left.hobby, |right| &right.hobby)
        .process(Matchmaker { timeout: args.timeout })
        .write(args.output);
    job.main()
}

fn made_up(number: u64, random: &mut Random) -> Person {
    Person {
        name: format_compact!("guest-{}", random.below(1000)),
        hobby: (*random.pick(&["chess", "singing", "swimming", "hiking"])).into(),
        time: Some(Timestamp::from_secs(1_700_000_000 + 2 * number as i64)),
    }
}
