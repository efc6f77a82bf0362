//! What moves event time on, and what holds it back.

use std::time::Duration;

use sluiceway::aggregate::Count;
use sluiceway::window::Tumbling;
use sluiceway::{Collected, Job, Settings, Stream, Timestamp, Watermarks};

use crate::support::{Folder, Tail, Topic, assert_mentions, join, logged, millis, run, settings, stop, wait_until};

/// The start of each minute in seconds, and how many of the times fall in it.
pub(crate) fn per_minute(seconds: Stream<i64>) -> Stream<(i64, u64)> {
    count(seconds.event_time(|&second| Timestamp::from_secs(second)))
}

fn count(seconds: Stream<i64>) -> Stream<(i64, u64)> {
    let minutes = seconds.window(Tumbling::of(Duration::from_secs(60))).aggregate(Count);
    minutes.map(|minute| (minute.window.start.millis() / 1000, minute.value))
}

#[track_caller]
pub(crate) fn next<T>(results: &Collected<T>) -> Vec<T> {
    let mut taken = Vec::new();
    wait_until(|| {
        taken = results.take();
        !taken.is_empty()
    });
    taken
}

fn idle_after(timeout: Duration) -> Settings {
    let mut settings = settings(2, 4);
    (settings.idle_timeout, settings.out_of_orderness) = (timeout, Some(Duration::ZERO));
    settings
}

#[test]
fn silent_partitions_do_not_keep_a_window_open() {
    let (job, topic) = (Job::new("views", idle_after(millis(20))), Topic::new("views", 3));
    let minutes = per_minute(job.read_from(topic.clone())).collect();
    let job = job.spawn();
    topic.send(1, [1, 70]);
    assert_eq!(next(&minutes), [(0, 1)]);
    stop(job);
    assert_eq!(minutes.take(), []);
}

#[test]
fn a_partition_with_a_backlog_is_never_idle() {
    let (job, topic) = (Job::new("views", idle_after(millis(1))), Topic::new("views", 2));
    topic.set_tail(0, Tail::Behind);
    topic.send(1, [1, 70]);
    let minutes = per_minute(job.read_from(topic.clone())).collect();
    let job = job.spawn();
    wait_until(|| topic.handed_out() == 2);
    std::thread::sleep(millis(100));
    topic.send(0, [2]);
    topic.set_tail(0, Tail::CaughtUp);
    assert_eq!(next(&minutes), [(0, 2)]);
    assert_eq!(stop(job).counts.late, 0);
}

#[test]
fn a_partition_is_not_idle_because_the_job_was_too_busy_to_read_it() {
    let (job, topic) = (Job::new("views", idle_after(millis(1))), Topic::new("views", 3));
    (0..3).for_each(|partition| topic.send(partition, (0..60).map(|nth| nth * 10)));
    topic.end();
    let slowly = job.read_from(topic).map(|second| (std::thread::sleep(millis(1)), second).1);
    let minutes = per_minute(slowly).collect();
    run(job).unwrap();
    assert_eq!(minutes.take(), Vec::from_iter((0..10).map(|minute| (minute * 60, 18))));
}

#[test]
fn a_partition_that_wakes_behind_the_watermark_is_late_and_counted() {
    let (job, topic) = (Job::new("views", idle_after(millis(5))), Topic::new("views", 2));
    let minutes = per_minute(job.read_from(topic.clone())).collect();
    let job = job.spawn();
    topic.send(0, [1, 70]);
    assert_eq!(next(&minutes), [(0, 1)]);
    topic.send(1, [2, 71]);
    topic.end();
    assert_eq!((join(job).unwrap().counts.late, minutes.take()), (1, vec![(60, 2)]));
}

#[test]
fn silent_rules_do_not_hold_back_event_time() {
    let job = Job::new("views", idle_after(Duration::MAX));
    let ((views, stream), (_rules, rules)) = (job.channel(8), job.channel::<i64>(8));
    let rules = rules.broadcast(|limit: &mut i64, rule| *limit = rule);
    let stream = stream.event_time(|&second| Timestamp::from_secs(second));
    let minutes = count(stream.with_broadcast(rules, |view, _, out| out.emit(view))).collect();
    let _job = job.spawn();
    [1, 70].into_iter().try_for_each(|second| views.send(second)).unwrap();
    assert_eq!(next(&minutes), [(0, 1)]);
}

#[test]
fn a_stream_with_no_time_does_not_hold_back_the_one_it_is_connected_to() {
    let job = Job::new("views", idle_after(Duration::MAX));
    let ((views, stream), (_rules, rules)) = (job.channel(8), job.channel::<i64>(8));
    let stream = stream.event_time(|&second| Timestamp::from_secs(second));
    let minutes = count(stream.connect(rules).map(|view| view, |rule| rule)).collect();
    let _job = job.spawn();
    [1, 70].into_iter().try_for_each(|second| views.send(second)).unwrap();
    assert_eq!(next(&minutes), [(0, 1)]);
}

#[test]
fn the_log_says_what_open_windows_wait_for() {
    let jobs = [("all-quiet", millis(5)), ("one-holds", Duration::MAX)].map(|(name, idle_timeout)| {
        let (job, topic) = (Job::new("views", idle_after(idle_timeout)), Topic::new(name, 2));
        topic.send(1, [1]);
        per_minute(job.read_from(topic)).for_each(|_| panic!("the window closed"));
        job.spawn()
    });
    wait_until(|| !logged("all-quiet").is_empty() && !logged("one-holds").is_empty());
    assert_mentions(&logged("all-quiet")[0], &["every input is quiet", "partition 1", "--advance-when-idle"]);
    assert_mentions(&logged("one-holds")[0], &["waits for the first record", "partition 0"]);
    for job in jobs {
        stop(job);
    }
}

#[test]
fn the_clock_can_close_windows_while_all_is_quiet() {
    let mut settings = idle_after(millis(5));
    settings.advance_when_idle = true;
    let (job, topic) = (Job::new("views", settings), Topic::new("views", 2));
    topic.send(0, [59]);
    let minutes = per_minute(job.read_from(topic)).collect();
    let _job = job.spawn();
    assert_eq!(next(&minutes), [(0, 1)]);
}

#[test]
fn one_bad_clock_moves_no_watermark_and_is_named() {
    let (folder, job) = (Folder::new(), Job::new("views", idle_after(Duration::MAX)));
    let future = Timestamp::now().millis() / 60_000 * 60 + 86_400;
    let input = folder.write("views.jsonl", format!("1\n{future}\n2\n3\n"));
    let minutes = per_minute(job.read(&*input)).collect();
    assert_eq!((run(job).unwrap().counts.late, minutes.take()), (0, vec![(0, 3), (future, 1)]));
    assert_mentions(logged(&input).concat(), &["line 2", "ahead of the clock"]);
}

#[test]
fn a_wrong_unit_is_warned_of_once_and_not_rejected() {
    let cases = [
        ("1511658000\n", Timestamp::from_millis as fn(_) -> _, "probably seconds"),
        ("1511658000000\n", Timestamp::from_secs, "milliseconds are read as seconds"),
    ];
    for (line, unit, hint) in cases {
        let (folder, job) = (Folder::new(), Job::new("views", settings(2, 1)));
        let input = folder.write("views.jsonl", line.repeat(50));
        let minutes = count(job.read(&*input).event_time(move |&time| unit(time))).collect();
        run(job).unwrap();
        assert!(matches!(minutes.take()[..], [(_, 50)]));
        let [warning] = &logged(&input)[..] else { panic!("{:?}", logged(&input)) };
        assert_mentions(warning, &[hint]);
    }
}

#[test]
fn a_wrong_unit_is_noticed_in_the_middle_of_a_chunk() {
    let (folder, job) = (Folder::new(), Job::new("views", settings(1, 1000)));
    let input = folder.write("views.jsonl", "1511658000000\n1511658000\n");
    job.read(&*input).event_time(|&time| Timestamp::from_millis(time)).for_each(drop);
    run(job).unwrap();
    assert_mentions(logged(&input).concat(), &["line 2", "probably seconds"]);
}

#[test]
fn nothing_is_late_for_which_file_was_read_first() {
    let folder = Folder::new();
    for (name, seconds) in [("in/a.jsonl", 600..1200), ("in/b.jsonl", 0..600)] {
        folder.write(name, seconds.map(|second| format!("{second}\n")).collect::<String>());
    }
    for workers in 1..=4 {
        let mut settings = settings(workers, 2);
        settings.out_of_orderness = Some(Duration::ZERO);
        let job = Job::new("views", settings);
        let minutes = per_minute(job.read(folder.path("in"))).collect();
        run(job).unwrap();
        assert_eq!(minutes.take(), Vec::from_iter((0..20).map(|minute| (minute * 60, 60))));
    }
}

#[test]
fn a_finite_input_with_no_stated_bound_has_no_late_records() {
    let job = Job::new("views", settings(2, 1));
    let minutes = per_minute(job.iter([600, 0, -1])).collect();
    run(job).unwrap();
    assert_eq!(minutes.take(), [(-60, 1), (0, 1), (600, 1)]);
}

#[test]
fn a_custom_watermark_moves_only_when_it_is_proposed() {
    let job = Job::new("views", settings(2, 1));
    let marks = Watermarks::custom(|&second, time| (second % 100 == 0).then_some(time));
    let minutes = count(job.iter([99, 1, 100, 2]).event_time_with(marks, |&second| Timestamp::from_secs(second)));
    let minutes = minutes.collect();
    assert_eq!((run(job).unwrap().counts.late, minutes.take()), (1, vec![(0, 1), (60, 2)]));
}
