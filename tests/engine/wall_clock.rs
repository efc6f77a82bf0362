//! Processing time and wall timers.

use std::time::Duration;

use sluiceway::aggregate::Count;
use sluiceway::window::Tumbling;
use sluiceway::{Context, Job, Process, Timestamp};

use crate::support::{Folder, Topic, assert_mentions, join, millis, run, settings, stop, wait_until};
use crate::watermarks::next;

/// Each record is a delay in milliseconds, after which it is emitted with how late that was. Zero cancels.
struct Remind;

impl Process<(), u64> for Remind {
    type State = Vec<(Timestamp, u64)>;
    type Out = (u64, i64);

    fn record(&self, delay: u64, pending: &mut Self::State, cx: &mut Context<'_, (), Self::Out>) {
        if delay == 0 {
            return pending.drain(..).for_each(|(due, _)| cx.cancel_wall_timer(due));
        }
        pending.push((cx.now() + millis(delay), delay));
        cx.wall_timer_at(cx.now() + millis(delay));
    }

    fn wall_timer(&self, at: Timestamp, pending: &mut Self::State, cx: &mut Context<'_, (), Self::Out>) {
        let delay = pending.iter().find(|(due, _)| *due == at).expect("the timer was cancelled").1;
        cx.emit((delay, Timestamp::now().millis() - at.millis()));
    }
}

const AN_HOUR: u64 = 3_600_000;

#[test]
fn a_wall_timer_fires_with_no_more_input_and_not_early() {
    let job = Job::new("reminders", settings(2, 8));
    let (delays, stream) = job.channel(8);
    let reminders = stream.key_by(|_| ()).process(Remind).collect();
    let job = job.spawn();
    [2 * AN_HOUR, 0, AN_HOUR, 30].into_iter().try_for_each(|delay| delays.send(delay)).unwrap();
    assert!(matches!(next(&reminders)[..], [(30, 0..)]));

    drop(delays);
    join(job).unwrap();
    assert!(matches!(reminders.take()[..], [(AN_HOUR, _)]), "the end of the input fires what is not cancelled");
}

#[test]
fn a_wall_timer_outlives_a_restart() {
    let (folder, topic) = (Folder::new(), Topic::new("delays", 1));
    let start = |workers| {
        let job = Job::new("reminders", folder.checkpointed(settings(workers, 8)));
        (job.read_from(topic.clone()).key_by(|_| ()).process(Remind).collect(), job.spawn())
    };
    topic.send(0, [AN_HOUR]);
    let (reminders, job) = start(1);
    wait_until(|| topic.handed_out() == 1);
    stop(job);
    assert_eq!(reminders.take(), []);

    topic.end();
    let (reminders, job) = start(3);
    join(job).unwrap();
    assert!(matches!(reminders.take()[..], [(AN_HOUR, _)]));
}

#[test]
fn a_window_in_processing_time_closes_by_the_clock() {
    let job = Job::new("rates", settings(2, 8));
    let (feed, stream) = job.channel(8);
    let counts = stream.processing_time().window(Tumbling::of(millis(40))).aggregate(Count).collect();
    let _job = job.spawn();
    for _ in 0..3 {
        let sent = Timestamp::now();
        feed.send(()).unwrap();
        let [count] = &next(&counts)[..] else { panic!("one record is in one window") };
        assert!(count.value == 1 && sent < count.window.end && count.window.end <= Timestamp::now());
    }
}

struct Heartbeat {
    knows_when_to_stop: bool,
}

impl Process<(), i64> for Heartbeat {
    type State = ();
    type Out = i64;

    fn record(&self, second: i64, (): &mut (), cx: &mut Context<'_, (), i64>) {
        cx.timer_at(Timestamp::from_secs(second));
    }

    fn timer(&self, at: Timestamp, (): &mut (), cx: &mut Context<'_, (), i64>) {
        if !(self.knows_when_to_stop && cx.input_has_ended()) {
            cx.timer_at(at + Duration::from_secs(1));
        }
    }
}

#[test]
fn timers_that_never_end_are_an_error_and_not_a_hang() {
    let beat = |knows_when_to_stop| {
        let job = Job::new("beats", settings(1, 10_000));
        let seconds = job.iter([1]).event_time(|&second| Timestamp::from_secs(second));
        seconds.key_by(|_| ()).process(Heartbeat { knows_when_to_stop }).name("pulse").for_each(drop);
        run(job)
    };
    beat(true).unwrap();
    assert_mentions(beat(false).unwrap_err(), &["`pulse`", "would never end"]);
}
