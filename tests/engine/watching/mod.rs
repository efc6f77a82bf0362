//! What `--web` says of a job.

mod browser;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use sluiceway::aggregate::Count;
use sluiceway::connector::{Cause, Commit, Destination, Encoder, Publisher, SinkContext, Support, Writer};
use sluiceway::window::Tumbling;
use sluiceway::{Error, Generator, Job, Result, RunningJob, Settings, Timestamp};

use crate::support::{Folder, Topic, assert_mentions, cluster, free_addresses, millis, run, settings, stop};

const MARKUP: &str = "<script>document.title='ran'</script><img src=x>";

struct Page(String);

impl Page {
    fn of(settings: &mut Settings) -> Self {
        settings.web = free_addresses(1).pop();
        Self(settings.web.clone().unwrap())
    }

    fn ask(&self, request: &str) -> std::io::Result<String> {
        let (mut stream, mut answer) = (TcpStream::connect(&self.0)?, String::new());
        stream.write_all(format!("{request}\r\nConnection: close\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut answer).map(|_| answer)
    }

    /// The status code and the body, or nothing before the server is up.
    fn get(&self, path: &str) -> Option<(u16, String)> {
        let answer = self.ask(&format!("GET {path} HTTP/1.1\r\nHost: {}", self.0)).ok()?;
        Some((answer.split(' ').nth(1)?.parse().ok()?, answer.split_once("\r\n\r\n")?.1.to_owned()))
    }

    #[track_caller]
    fn status_when(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let start = Instant::now();
        loop {
            let shown = self.get("/status.json").map(|(_, body)| serde_json::from_str::<Value>(&body).unwrap());
            match shown.unwrap_or_default()["status"].take() {
                status if !status.is_null() && holds(&status) => return status,
                status => assert!(start.elapsed() < Duration::from_secs(60), "it stayed at {status:#}"),
            }
            std::thread::sleep(millis(100));
        }
    }

    #[track_caller]
    fn until_it_says(&self, words: &[&str]) -> Value {
        self.status_when(|status| words.iter().all(|it| status["diagnosis"]["sentence"].as_str().unwrap().contains(it)))
    }
}

/// A sink that fails while it is given a reason to.
#[derive(Clone, Default)]
struct Warehouse(Arc<Mutex<Option<&'static str>>>);

impl<T> Encoder<T> for Warehouse {
    fn encode(&self, _: &T, _: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(())
    }
}

impl Destination for Warehouse {
    fn name(&self) -> String {
        "warehouse".to_owned()
    }

    fn prepare(&self, _: &SinkContext) -> Result<Support> {
        Ok(Support::ExactlyOnce)
    }

    fn writer(&self, _: &SinkContext) -> Result<Box<dyn Writer>> {
        unreachable!("its jobs take checkpoints")
    }

    fn publisher(&self, _: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(self.clone()))
    }
}

impl Publisher for Warehouse {
    fn publish(&mut self, _: &Commit<'_>) -> Result<u64> {
        self.0.lock().map_or(Ok(0), |why| Err(Error::passing(why)))
    }
}

/// Counts the pages in a topic by the minute, and rejects those that are markup.
struct Clicks {
    topic: Topic<(i64, &'static str)>,
    warehouse: Warehouse,
    page: Page,
    job: RunningJob,
    _folder: Folder,
}

impl Clicks {
    fn start() -> Self {
        let (folder, topic, warehouse) = (Folder::new(), Topic::new("clicks", 2), Warehouse::default());
        let mut settings = folder.checkpointed(settings(2, 100));
        (settings.rejects, settings.idle_timeout) = (Some(folder.path("rejects.jsonl").into()), Duration::MAX);
        let (page, job) = (Page::of(&mut settings), Job::new("clicks <b>", settings));
        job.read_from(topic.clone())
            .event_time(|&(second, _)| Timestamp::from_secs(1_700_000_000 + second))
            .try_map(
                |&(_, page): &(i64, &str)| {
                    if page == MARKUP { Err(format!("no page is called {page}")) } else { Ok(page.to_owned()) }
                },
            )
            .key_by(String::clone)
            .window(Tumbling::of(Duration::from_secs(60)))
            .aggregate(Count)
            .results()
            .name("per \"minute\"")
            .write_to(warehouse.clone());
        Self { topic, warehouse, page, job: job.spawn(), _folder: folder }
    }
}

#[test]
fn it_names_a_silent_partition_and_then_a_blocked_output() {
    let Clicks { topic, warehouse, page, job, _folder } = Clicks::start();
    topic.send(0, [(0, "home"), (1, MARKUP), (100, "cart")]);
    let status = page.until_it_says(&["waits for the first record of clicks, partition 1"]);
    assert_eq!((&status["counts"]["read"], &status["counts"]["bad"]), (&3.into(), &1.into()));
    assert_eq!(status["rejects"][0][1]["place"], "clicks, partition 0, offset 1");
    assert_eq!(page.get("/healthz").unwrap().0, 200);

    *warehouse.0.lock() = Some("the door is locked");
    topic.send(1, [(100, "home")]);
    let status = page.until_it_says(&["the output warehouse, blocked for", "the door is locked"]);
    let culprit = &status["steps"][status["diagnosis"]["step"].as_u64().unwrap() as usize];
    assert!(culprit["name"] == "write" && culprit["output"]["blocked"].as_f64() > Some(0.5), "{culprit}");
    page.status_when(|status| status["diagnosis"]["is_healthy"] == false);
    assert_eq!(page.get("/healthz").unwrap().0, 503);

    *warehouse.0.lock() = None;
    page.until_it_says(&["has stood at 2023-11-14T22:14:56.999Z"]);
    let metrics = page.get("/metrics").unwrap().1;
    let step = r#"sluiceway_step_records_total{position="4",step="per \"minute\""} 1"#;
    assert_mentions(metrics, &[r#"sluiceway_records_total{fate="read"} 4"#, step, r#"waiting_for{cause="split"} 1"#]);
    stop(job);
    assert!(page.get("/").is_none());
}

#[test]
fn it_names_a_hot_key_and_a_step_that_is_stuck() {
    let (mut settings, latch) = (settings(2, 50), Arc::new(Mutex::new(())));
    let (page, job, waiting) = (Page::of(&mut settings), Job::new("skew", settings), Arc::clone(&latch));
    job.read_from(Generator::new(u64::MAX, |n, _| if n % 5 > 0 { "whale".to_owned() } else { n.to_string() }))
        .key_by(String::clone)
        .map_with_state(move |_, _: &mut ()| {
            drop(waiting.lock());
            std::thread::sleep(Duration::from_micros(100));
        })
        .name("total")
        .for_each(drop);
    let job = job.spawn();
    let status = page.until_it_says(&[r#"the hot key "whale""#, "`total`"]);
    assert!(status["back_pressure"].as_f64().unwrap() > 0.5 && status["read_rate"].as_f64().unwrap() > 0.0);
    let held = latch.lock();
    page.until_it_says(&["waits for `total`, busy with one batch"]);
    drop(held);
    stop(job);
}

#[test]
fn the_first_process_shows_a_whole_cluster() {
    let (mut members, topic) = (cluster(2, &settings(1, 10)), Topic::new("clicks", 2));
    let pages = Vec::from_iter(members.iter_mut().map(Page::of));
    let peer = format!("process 1 ({})", members[0].hosts[1]);
    let mut jobs = members.into_iter().map(|settings| {
        let job = Job::new("spread", settings);
        job.read_from(topic.clone()).event_time(|&second| Timestamp::from_secs(second)).for_each(drop);
        job.spawn()
    });
    let first = jobs.next().unwrap();
    pages[0].until_it_says(&[&format!("waits for {peer}")]);
    assert_eq!(pages[0].get("/healthz").unwrap().0, 503);
    let second = jobs.next().unwrap();
    topic.send(0, [50, 60]);
    topic.send(1, [20]);
    let status = pages[0].until_it_says(&["waits for clicks, partition 1"]);
    assert_eq!((&status["steps"][0]["records"], &status["processes"][1]["name"]), (&3.into(), &peer.into()));
    pages[1].until_it_says(&["follows process 0"]);
    assert_eq!(pages[1].get("/healthz").unwrap().0, 200);
    stop(first);
    stop(second);
}

#[test]
fn it_only_reads_and_answers_no_stranger() {
    let Clicks { page, job, _folder, .. } = Clicks::start();
    page.status_when(|_| true);
    let answer = |request| page.ask(request).unwrap();
    assert_mentions(answer("GET / HTTP/1.1\r\nHost: localhost:1"), &["200 OK", "default-src 'none'"]);
    assert_mentions(answer("GET /status.json HTTP/1.1\r\nHost: rebound.example"), &["403"]);
    assert_mentions(answer("POST /status.json HTTP/1.1\r\nHost: [::1]:1"), &["405"]);
    stop(job);
}

#[test]
fn a_port_in_use_is_an_error_before_anything_is_read() {
    let (taken, mut settings) = (TcpListener::bind("127.0.0.1:0").unwrap(), settings(1, 1));
    settings.web = Some(taken.local_addr().unwrap().port().to_string());
    let job = Job::new("second", settings);
    job.iter([1]).for_each(|_| unreachable!());
    assert_mentions(run(job).unwrap_err(), &["cannot serve --web at 127.0.0.1:", "in use"]);
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_accepts_the_metrics_from_the_start() {
    let Clicks { topic, page, job, _folder, .. } = Clicks::start();
    for read in [0, 4] {
        (0..2).for_each(|partition| topic.send(partition, [(0, "home"), (100, "cart")].into_iter().take(read)));
        page.status_when(|status| status["counts"]["read"] == read);
        let metrics = page.get("/metrics").unwrap().1;
        assert_mentions(
            &metrics,
            &["records_total", "lag_records", "state_memory_bytes", "checkpoint_duration_seconds"],
        );
        let mut promtool = Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
        promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
        assert!(promtool.wait().unwrap().success(), "{metrics}");
    }
    stop(job);
}
