//! A job inside a program: channels, stopping, panics and back-pressure.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use sluiceway::aggregate::Count;
use sluiceway::window::{Sliding, Tumbling};
use sluiceway::{Dedup, Error, ErrorKind, Generator, Job, Outcome, Stream, Timestamp};

use crate::support::{
    Flaky, Folder, Fuse, Ledger, Topic, assert_mentions, join, millis, run, settings, stop, wait_until,
};

#[test]
fn records_flow_in_and_out_through_channels_one_at_a_time() {
    for workers in 1..=4 {
        let job = Job::new("sums", settings(workers, 4));
        let (feed, numbers) = job.channel(1);
        let sums = numbers.key_by(|_: &u64| ()).reduce(|sum, number| sum + number).into_channel(0);
        let job = job.spawn();
        for number in 1..=50 {
            feed.send(number).unwrap();
            assert_eq!(sums.recv_timeout(millis(120_000)), Ok(number * (number + 1) / 2));
        }
        drop(feed);
        assert_eq!(join(job).unwrap().outcome, Outcome::Finished);
        assert!(sums.recv().is_err());
    }
}

#[test]
fn a_job_ends_when_its_receiver_is_dropped_and_its_feed_then_fails() {
    let job = Job::new("echo", settings(2, 4));
    let (feed, numbers) = job.channel(2);
    drop(numbers.into_channel(1));
    let job = job.spawn();
    let error = (0..).find_map(|number: u64| feed.send(number).err()).unwrap();
    assert_eq!((error.kind(), join(job).unwrap().outcome), (ErrorKind::Closed, Outcome::OutputClosed));
}

#[test]
fn a_restart_never_passes_over_what_it_had_taken_from_a_channel() {
    let (folder, ledger) = (Folder::new(), Ledger::default());
    let job = Job::new("echo", folder.checkpointed(settings(2, 4)));
    let ((feed, numbers), fuse) = (job.channel(2), Fuse::at([0]));
    let (all, failing) = numbers.fork();
    all.write_to(ledger);
    failing.try_for_each(move |_| fuse.pass());
    feed.send(1).unwrap();
    drop(feed);
    assert_mentions(run(job).unwrap_err(), &["a channel", "cannot be read again"]);
}

struct Flag(AtomicUsize);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

#[test]
fn a_job_can_be_awaited_and_a_stop_leaves_windows_open() {
    let (job, topic) = (Job::new("counts", settings(2, 4)), Topic::new("times", 1));
    topic.send(0, [Timestamp::from_millis(1)]);
    let counts = job.read_from(topic.clone()).event_time(|&time| time).window(Tumbling::of(millis(10)));
    let (counts, stopper, woken) = (counts.aggregate(Count).collect(), job.stopper(), Arc::new(Flag(0.into())));
    let (mut job, waker) = (pin!(job.spawn()), Waker::from(Arc::clone(&woken)));
    assert!(job.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());

    wait_until(|| topic.handed_out() == 1);
    stopper.stop();
    wait_until(|| woken.0.load(SeqCst) > 0);
    let Poll::Ready(Ok(summary)) = job.poll(&mut Context::from_waker(&waker)) else { panic!("it has stopped") };
    assert_eq!((summary.outcome, summary.counts.read, counts.take()), (Outcome::Stopped, 1, vec![]));
}

#[test]
fn dropping_a_running_job_stops_it() {
    let job = Job::new("echo", settings(2, 4));
    let (_feed, numbers) = job.channel::<u8>(1);
    let output = numbers.into_channel(1);
    drop(job.spawn());
    assert_eq!(output.recv_timeout(millis(120_000)), Err(mpsc::RecvTimeoutError::Disconnected));
}

fn explode(number: u64) -> u64 {
    assert_ne!(number, 77, "unlucky");
    number
}

#[test]
fn a_panic_ends_the_job_with_the_name_of_the_step() {
    let windows = || Tumbling::of(millis(1));
    let culprits: [&dyn Fn(Stream<u64>) -> Stream<u64>; 7] = [
        &|numbers| numbers.map(explode),
        &|numbers| numbers.key_by(|&number| explode(number)).dedup(Dedup::exact()),
        &|numbers| numbers.key_by(|_| ()).reduce(|_, number| explode(number)),
        &|numbers| numbers.key_by(|&it| it).window(windows()).apply(|key, _, _| [explode(key)]),
        &|numbers| {
            let counts = numbers.key_by(|&it| it).window(windows()).aggregate(Count);
            counts.top(1, |&key, _| explode(key)).name("culprit").map(|top| top.key).name("bystander").map(|it| it)
        },
        &|numbers| {
            let (numbers, rules) = numbers.fork();
            numbers.with_broadcast(rules.broadcast(|last, rule| *last = explode(rule)), |_, &last, out| out.emit(last))
        },
        &|numbers| {
            let (numbers, output) = numbers.fork();
            output.for_each(|number| _ = explode(number)).name("culprit");
            numbers.map(|it| it)
        },
    ];
    for (workers, culprit) in (1..=4).cycle().zip(culprits) {
        let (folder, settings) = (Folder::new(), settings(workers, 4));
        let job = Job::new("doomed", if workers == 2 { folder.checkpointed(settings) } else { settings });
        let endless = job.read_from(Generator::new(u64::MAX, |nth, _| nth));
        let marks = sluiceway::Watermarks::out_of_orderness(millis(0));
        let timed = endless.event_time_with(marks, |&number| Timestamp::from_millis(number as i64));
        culprit(timed).name("culprit").key_by(|&it| it).reduce(|_, it| it).name("last").for_each(drop);
        assert_mentions(run(job).unwrap_err(), &["`culprit` panicked", "unlucky"]);
    }
}

#[test]
fn a_panic_ends_a_job_whose_other_worker_is_parked_in_a_function() {
    let job = Job::new("doomed", settings(2, 1));
    let (_feed, quiet) = job.channel::<u64>(1);
    let parked = Arc::new(AtomicUsize::new(0));
    let numbers = job.iter([1, 77]).map(move |number| {
        if parked.fetch_add(1, SeqCst) == 0 {
            // As a channel of the standard library does, this uses up the thread's wake-ups.
            (0..30).for_each(|_| std::thread::park_timeout(millis(10)));
            return number;
        }
        explode(77)
    });
    numbers.union(quiet).key_by(|&it| it).reduce(|_, it| it).for_each(drop);
    assert_mentions(run(job).unwrap_err(), &["`map` panicked"]);
}

#[test]
fn a_fault_ends_the_job_if_it_lasts_or_there_is_no_checkpoint_to_go_back_to() {
    let folder = Folder::new();
    let job = Job::new("doomed", folder.checkpointed(settings(2, 1)));
    job.iter([1]).try_for_each(|_| Err(Error::lasting("it is broken")));
    assert_mentions(run(job).unwrap_err(), &["it is broken"]);

    let job = Job::new("doomed", settings(2, 1));
    job.read_from(Flaky(Generator::new(100, |nth, _| nth), Fuse::at([5]))).for_each(drop);
    assert_eq!(run(job).unwrap_err().kind(), ErrorKind::Passing);
}

#[test]
fn a_slow_output_holds_the_input_back() {
    let (job, topic) = (Job::new("echo", settings(2, 10)), Topic::new("numbers", 3));
    (0..3).for_each(|partition| topic.send(partition, 0..2000));
    topic.end();
    let output = job.read_from(topic.clone()).key_by(|&number| number).reduce(|_, it| it).into_channel(1);
    let job = job.spawn();
    for (taken, _) in output.iter().enumerate() {
        if taken % 2000 == 0 {
            std::thread::sleep(millis(100));
        }
        assert!(topic.handed_out() <= taken + 500, "{} read for {taken} taken", topic.handed_out());
    }
    assert_eq!(join(job).unwrap().counts.written, 6000);
}

/// A hundred keys in a thousand windows each, all due when the input ends.
fn flood(job: &Job) -> Stream<(i64, u64)> {
    let keys = job.iter(0..100_u64).event_time(|_| Timestamp::from_millis(0)).key_by(|&key| key);
    let counts = keys.window(Sliding::of(millis(1000)).every(millis(1))).aggregate(Count).results();
    counts.map(|count| (count.window.end.millis(), count.key))
}

#[test]
fn a_flood_of_results_is_made_only_as_fast_as_it_is_taken() {
    let (job, made) = (Job::new("flood", settings(2, 10)), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&made);
    let output = flood(&job).map(move |_| counter.fetch_add(1, SeqCst)).into_channel(1);
    let _job = job.spawn();
    output.recv().unwrap();
    std::thread::sleep(millis(200));
    assert!(made.load(SeqCst) < 5000, "{made:?} were made");
}

#[test]
fn checkpoints_and_stops_go_on_during_a_flood() {
    let (folder, ledger) = (Folder::new(), Ledger::default());
    let start = |workers, pause| {
        let job = Job::new("flood", folder.checkpointed(settings(workers, 10)));
        flood(&job).map(move |result| (std::thread::sleep(millis(pause)), result).1).write_to(ledger.clone());
        job.spawn()
    };
    let job = start(2, 1);
    wait_until(|| ledger.len() > 0);
    assert!(stop(job).outcome == Outcome::Stopped && ledger.len() < 100_000);

    join(start(3, 0)).unwrap();
    let mut results = ledger.records::<(i64, u64)>();
    assert!(results.is_sorted_by_key(|&(end, _)| end));
    results.sort_unstable();
    assert!(results.into_iter().eq((1..=1000).flat_map(|end| (0..100).map(move |key| (end, key)))));
}
