//! Bad and late records, and the summary that accounts for them.

use serde::{Deserialize, Serialize};
use sluiceway::aggregate::{Count, Max, Sum};
use sluiceway::window::{Sliding, Tumbling};
use sluiceway::{Context, Dedup, ErrorKind, Job, Process, Reject, RejectKind, Timestamp};

use crate::support::{Folder, Ledger, assert_mentions, logged, millis, run, settings};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Event {
    id: u64,
    time: Option<i64>,
}

fn time(event: &Event) -> Option<Timestamp> {
    event.time.map(Timestamp::from_millis)
}

const POISONED: &[u8] = b"{\"id\":1}\n{\"id\":2,\"time\":12ab\n{\"id\":3}\n\xff\xfe\xfd\n{\"id\":5}\n";

#[test]
fn a_bad_record_ends_the_job_at_its_place_every_time() {
    let folder = Folder::new();
    let input = folder.write("events.jsonl", POISONED);
    for settings in [settings(1, 100), settings(3, 1), folder.checkpointed(settings(2, 1))] {
        let job = Job::new("events", settings);
        let ids = job.read(&*input).map(|event: Event| event.id).collect();
        let error = run(job).unwrap_err();
        assert_mentions(&error, &["events.jsonl, line 2", "--rejects"]);
        assert_eq!((error.kind(), ids.take()), (ErrorKind::BadRecord, vec![1]));
    }
}

#[test]
fn bad_records_go_to_the_rejects_whole_and_spoil_no_other() {
    let (folder, mut settings) = (Folder::new(), settings(2, 1));
    settings.rejects = Some(folder.path("rejects.jsonl").into());
    let job = Job::new("events", settings);
    let events = job.read::<Event>(folder.write("events.jsonl", POISONED));
    let ids = events.try_map(|event| if event.id == 3 { Err("it is cursed") } else { Ok(event.id) }).collect();
    assert_eq!((run(job).unwrap().counts.bad, ids.take()), (3, vec![1, 5]));

    let [cut, cursed, binary] = &folder.read::<Reject>("rejects.jsonl")[..] else { panic!("there are three") };
    assert_eq!([cut, cursed, binary].map(|reject| reject.kind), [RejectKind::Bad; 3]);
    assert!(cut.place.ends_with("line 2") && cursed.place.ends_with("line 3") && binary.place.ends_with("line 4"));
    assert_eq!(cut.content.as_deref(), Some(r#"{"id":2,"time":12ab"#));
    assert_eq!((cursed.content.as_deref(), &*cursed.cause), (Some(r#"{"id":3}"#), "it is cursed"));
    assert_eq!((&binary.content, binary.content_base64.as_deref()), (&None, Some("//79")));
}

#[test]
fn a_late_record_is_counted_and_either_logged_or_rejected_whole() {
    let (folder, rejects) = (Folder::new(), Ledger::default());
    let late = r#"{"id": 2, "time": 5, "unread": true}"#;
    let input = folder.write("events.jsonl", format!("{{\"id\":1,\"time\":100}}\n{late}\n"));
    for rejects in [None, Some(rejects.clone())] {
        let mut settings = settings(2, 1);
        settings.out_of_orderness = Some(millis(10));
        let job = rejects.into_iter().fold(Job::new("events", settings), Job::with_rejects);
        job.read(&*input).event_time(time).window(Tumbling::of(millis(10))).aggregate(Count).for_each(drop);
        assert_eq!(run(job).unwrap().counts.late, 1);
    }
    let ([warning], [reject]) = (&logged(&input)[..], &rejects.records::<Reject>()[..]) else { panic!("one of each") };
    assert_mentions(warning, &["line 2", "late"]);
    assert_eq!((reject.kind, reject.content.as_deref()), (RejectKind::Late, Some(late)));
    assert_mentions(&reject.cause, &["00:00:00.005Z", "00:00:00.089Z"]);
}

#[test]
fn the_summary_accounts_for_every_record() {
    let (folder, mut settings) = (Folder::new(), settings(3, 1));
    settings.out_of_orderness = Some(millis(0));
    let events = [(1, Some(0)), (1, Some(1)), (0, Some(2)), (2, Some(7)), (3, Some(20)), (4, Some(3)), (5, None)];
    let lines = events.map(|(id, time)| serde_json::to_string(&Event { id, time }).unwrap() + "\n").concat();
    let job = Job::new("events", settings).with_rejects(Ledger::default());
    let events = job.read::<Event>(folder.write("events.jsonl", lines + "{\n")).event_time(time);
    let unique = events.filter(|event| event.id > 0).key_by(|event| event.id).dedup(Dedup::exact());
    unique.window(Sliding::of(millis(5)).every(millis(10))).aggregate(Count).for_each(drop);
    let counts = ": 8 read, 2 written, 1 filtered out, 1 duplicates, 1 between windows, 1 late, 2 bad";
    assert_mentions(run(job).unwrap(), &["finished", counts]);
}

#[test]
fn big_integers_are_exact_and_one_too_big_is_a_bad_record() {
    let folder = Folder::new();
    let lines = [
        r#"{"id":9007199254740993,"time":0,"unread":123456789012345678901}"#,
        r#"{"id":9007199254740992,"time":0}"#,
        r#"{"id":18446744073709551615,"time":0}"#,
        r#"{"id":18446744073709551615,"time":0}"#,
        r#"{"id":18446744073709551616,"time":0}"#,
    ];
    let job = Job::new("events", folder.checkpointed(settings(2, 1))).with_rejects(Ledger::default());
    let events = job.read::<Event>(folder.write("events.jsonl", lines.join("\n"))).event_time(time);
    let sums = events.key_by(|event| event.id).window(Tumbling::of(millis(1))).aggregate(Sum(|it: &Event| it.id));
    sums.results().map(|sum| (sum.key, sum.value)).write(folder.path("sums.jsonl"));
    assert_eq!(run(job).unwrap().counts.bad, 1);
    let mut sums = folder.read::<(u64, i128)>("sums.jsonl");
    sums.sort_unstable();
    assert_eq!(sums, [(1 << 53, 1 << 53), ((1 << 53) + 1, (1 << 53) + 1), (u64::MAX, 2 * i128::from(u64::MAX))]);
}

#[test]
fn bare_nan_is_a_bad_record_and_output_is_always_json() {
    let (folder, job) = (Folder::new(), Job::new("readings", settings(2, 1)).with_rejects(Ledger::default()));
    let readings = job.read::<(Option<f64>, f64)>(folder.write("in.jsonl", "[null,2.5]\n[NaN,1]\n[1,0.5]\n"));
    let (each, all) = readings.map(|(first, second)| (first.unwrap_or(f64::NAN), second)).fork();
    each.write(folder.path("each.jsonl"));
    let all = all.event_time(|_| Timestamp::from_millis(0)).window(Tumbling::of(millis(1)));
    let highest = all.aggregate(Max(|reading: &(f64, f64)| reading.0)).map(|highest| highest.value).collect();
    assert_eq!((run(job).unwrap().counts.bad, highest.take()), (1, vec![1.0]));
    assert_eq!(folder.read::<(Option<f64>, f64)>("each.jsonl"), [(None, 2.5), (Some(1.0), 0.5)]);
}

/// Rejects odd numbers, and emits the others at the end of time.
struct Hoard;

impl Process<i64, i64> for Hoard {
    type State = ();
    type Out = i64;

    fn record(&self, number: i64, (): &mut (), cx: &mut Context<'_, i64, i64>) {
        if number % 2 == 0 { cx.timer_at(Timestamp::MAX) } else { cx.reject("it is odd") }
    }

    fn timer(&self, _: Timestamp, (): &mut (), cx: &mut Context<'_, i64, i64>) {
        cx.emit(*cx.key());
    }
}

#[test]
fn times_that_no_window_can_hold_are_bad_records() {
    let rejects = Ledger::default();
    let job = Job::new("numbers", settings(2, 1)).with_rejects(rejects.clone());
    let numbers = job.iter([1, 2, i64::MAX, i64::MIN + 1]).event_time(|&time| Timestamp::from_millis(time));
    let hoarded = numbers.key_by(|&number| number).process(Hoard).name("hoard");
    hoarded.window(Tumbling::of(millis(10))).aggregate(Count).for_each(|_| panic!("no window has a record"));
    run(job).unwrap();
    let rejects = rejects.records::<Reject>().into_iter().map(|reject| format!("{}: {}", reject.place, reject.cause));
    let expected = ["record 1: it is odd", "record 3: its time", "record 4: its time", "`hoard`: its time"];
    assert_eq!(rejects.len(), expected.len());
    rejects.zip(expected).for_each(|(reject, expected)| assert_mentions(reject, &[expected]));
}
