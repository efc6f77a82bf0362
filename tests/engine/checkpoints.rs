//! Runs that follow one another, or meet, at one checkpoint location.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use sluiceway::connector::{Commit, Destination, Output, SinkContext};
use sluiceway::files::FileSink;
use sluiceway::{Delivery, Error, ErrorKind, Job, Outcome, RunningJob, Settings};

use crate::support::{Folder, Ledger, Tail, Topic, assert_mentions, join, run, settings, stop, wait_until};
use crate::watermarks::per_minute;

/// Writes the running total of a topic.
struct Totals {
    folder: Folder,
    topic: Topic<u64>,
}

impl Totals {
    fn of(numbers: impl IntoIterator<Item = u64>) -> Self {
        let topic = Topic::new("numbers", 1);
        topic.send(0, numbers);
        Self { folder: Folder::new(), topic }
    }

    fn start(&self, step: &str, output: &str, change: impl FnOnce(&mut Settings)) -> RunningJob {
        let mut settings = self.folder.checkpointed(settings(2, 4));
        change(&mut settings);
        let job = Job::new("totals", settings);
        let totals = job.read_from(self.topic.clone()).key_by(|_| ()).reduce(|total, number| total + number);
        totals.name(step).write(self.folder.path(output));
        job.spawn()
    }

    #[track_caller]
    fn wait_for(&self, output: &str, totals: &[u64]) {
        let expected: String = totals.iter().map(|total| format!("{total}\n")).collect();
        wait_until(|| std::fs::read_to_string(self.folder.path(output)).is_ok_and(|text| text == expected));
    }
}

#[test]
fn a_finished_job_run_again_does_nothing_and_says_so() {
    let totals = Totals::of([1, 2]);
    totals.topic.end();
    let keep = |settings: &mut Settings| settings.keep_as = Some("done".into());
    let first = join(totals.start("total", "out.jsonl", keep)).unwrap();
    let second = join(totals.start("total", "out.jsonl", keep)).unwrap();
    assert_eq!((first.outcome, second.outcome), (Outcome::Finished, Outcome::AlreadyFinished));
    assert_mentions(second, &["already finished", "2 read, 2 written"]);
    assert_eq!((totals.topic.handed_out(), totals.folder.read("out.jsonl")), (2, vec![1, 3]));
}

#[test]
fn a_kept_checkpoint_can_be_started_from_after_the_job_has_moved_on() {
    let totals = Totals::of([1, 2]);
    let job = totals.start("total", "out.jsonl", |settings| settings.keep_as = Some("monday".into()));
    totals.wait_for("out.jsonl", &[1, 3]);
    stop(job);
    totals.topic.send(0, [3]);
    totals.topic.end();

    let taken = totals.start("total", "out.jsonl", |settings| settings.keep_as = Some("monday".into()));
    assert_mentions(join(taken).unwrap_err(), &["monday", "choose another name"]);
    assert_eq!(totals.topic.handed_out(), 2, "it was refused before it read");
    join(totals.start("total", "out.jsonl", |_| {})).unwrap();
    assert_eq!(totals.folder.read::<u64>("out.jsonl"), [1, 3, 6]);

    let elsewhere = |settings: &mut Settings| {
        settings.start_from = settings.checkpoints.replace(totals.folder.path("other")).map(|from| from + "#monday");
    };
    join(totals.start("total", "again.jsonl", elsewhere)).unwrap();
    assert_eq!(totals.folder.read::<u64>("again.jsonl"), [6]);
}

#[test]
fn a_newer_run_fences_the_older_and_nothing_is_doubled() {
    let totals = Totals::of([1, 2]);
    let older = totals.start("total", "out.jsonl", |_| {});
    totals.wait_for("out.jsonl", &[1, 3]);
    let newer = totals.start("total", "out.jsonl", |_| {});
    let mut sent = 2;
    wait_until(|| {
        sent += 1;
        totals.topic.send(0, [sent]);
        older.has_ended()
    });
    totals.topic.end();
    assert_eq!(join(older).unwrap_err().kind(), ErrorKind::Fenced);
    join(newer).unwrap();
    assert_eq!(totals.folder.read::<u64>("out.jsonl"), Vec::from_iter((1..=sent).map(|n| n * (n + 1) / 2)));
}

#[test]
fn a_run_that_stalls_as_it_starts_cannot_overwrite_a_newer_one() {
    for name in ["out.jsonl", "out/"] {
        let (folder, stalled) = (Folder::new(), AtomicBool::new(false));
        let path = folder.path(name);
        let open = |path: &str, cx: SinkContext| FileSink::<u64>::by_name(path).publisher(&cx);
        let context = |epoch| SinkContext { epoch, overwrite: true, ..SinkContext::fresh("slot") };
        // The newer run does all its work just after the older has found that it is the owner.
        let still_owner = Arc::new(move || {
            if stalled.swap(true, SeqCst) {
                return Err(Error::new(ErrorKind::Fenced, "a newer run has taken over"));
            }
            let mut output = Output::default();
            output.push(b"", b"7");
            open(&path, context(2))?.publish(&Commit { first: 0, cursor: 0, output: &output }).map(drop)
        });
        let error = open(&folder.path(name), SinkContext { still_owner, ..context(1) }).err();
        let job = Job::new("check", settings(1, 1));
        let written = job.read::<u64>(folder.path(name)).collect();
        run(job).unwrap();
        assert_eq!((error.map(|error| error.kind()), written.take()), (Some(ErrorKind::Fenced), vec![7]));
    }
}

#[test]
fn a_run_that_is_refused_leaves_the_running_one_alone() {
    let totals = Totals::of([1]);
    let healthy = totals.start("total", "out.jsonl", |_| {});
    totals.wait_for("out.jsonl", &[1]);
    assert_mentions(join(totals.start("renamed", "out.jsonl", |_| {})).unwrap_err(), &["`total`"]);
    join(totals.start("total", "out.jsonl", |settings| settings.keep_as = Some(String::new()))).unwrap_err();
    totals.topic.send(0, [2]);
    totals.topic.end();
    assert_eq!(join(healthy).unwrap().counts.written, 2);
}

#[test]
fn output_at_least_once_does_not_wait_for_a_checkpoint() {
    let totals = Totals::of([1, 2]);
    let _job = totals.start("total", "out.jsonl", |settings| {
        (settings.checkpoint_interval, settings.delivery) = (Duration::from_secs(3600), Some(Delivery::AtLeastOnce));
    });
    totals.wait_for("out.jsonl", &[1, 3]);
}

#[test]
fn a_stop_before_the_first_read_does_not_move_event_time() {
    let (folder, topic, output) = (Folder::new(), Topic::new("seconds", 2), Ledger::default());
    let job = || {
        let job = Job::new("minutes", folder.checkpointed(settings(2, 4)));
        per_minute(job.read_from(topic.clone())).write_to(output.clone());
        job
    };
    topic.send(0, [1, 600]);
    topic.set_tail(1, Tail::Behind);
    let first = job().spawn();
    wait_until(|| topic.handed_out() == 2);
    stop(first);

    let second = job();
    second.stopper().stop();
    run(second).unwrap();

    topic.send(1, [2]);
    topic.end();
    run(job()).unwrap();
    assert_eq!(output.records::<(i64, u64)>(), [(0, 2), (600, 1)]);
}

#[test]
fn a_followed_folder_is_read_as_its_files_grow_and_appear_and_across_a_stop() {
    let (folder, output) = (Folder::new(), Ledger::default());
    let first = folder.write("in/a.jsonl", "1\n2");
    let start = |workers| {
        let mut settings = folder.checkpointed(settings(workers, 1));
        settings.follow = true;
        let job = Job::new("follow", settings);
        job.read::<u64>(folder.path("in")).write_to(output.clone());
        job.spawn()
    };
    let append = |text: &str| std::fs::File::options().append(true).open(&first).unwrap().write_all(text.as_bytes());
    let wait_for = |count| wait_until(|| output.len() >= count);

    let job = start(2);
    wait_for(1);
    append("0\n").unwrap();
    wait_for(2);
    folder.write("in/0.jsonl", "3\n");
    wait_for(3);
    stop(job);

    append("4\n").unwrap();
    let job = start(3);
    wait_for(4);
    folder.write("in/b.jsonl", "5\n");
    wait_for(5);
    assert_eq!((stop(job).counts.read, output.records()), (5, vec![1, 20, 3, 4, 5]));
}
