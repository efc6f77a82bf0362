//! A job beside an async program, on a runtime whose only thread it must never block.

use sluiceway::{Job, Outcome};

use crate::{assert_says, checkpointed, on_workers};

#[tokio::test]
async fn a_job_is_started_fed_stopped_awaited_and_resumed() {
    let folder = tempfile::tempdir().unwrap();
    for expected in [5, 10] {
        let (results, mut sums) = tokio::sync::mpsc::unbounded_channel();
        let job = Job::new("sum", checkpointed(2, folder.path()));
        let (feed, numbers) = job.channel::<u32>(10);
        numbers.key_by(|_| ()).reduce(|a, b| a + b).for_each(move |sum| results.send(sum).unwrap());
        let running = job.spawn();

        feed.send(5).unwrap();
        assert_eq!(sums.recv().await, Some(expected));
        assert!(!running.has_ended());
        running.stop();
        assert_eq!(tokio::spawn(running).await.unwrap().unwrap().outcome, Outcome::Stopped);
    }
}

#[tokio::test]
async fn awaiting_gives_the_end_or_the_error() {
    let job = Job::new("count", on_workers(2));
    job.iter(0..100).for_each(drop);
    assert_eq!(job.spawn().await.unwrap().counts.written, 100);

    let job = Job::new("parse", on_workers(2));
    job.iter(["x"]).try_map(|text| text.parse::<u8>()).for_each(drop);
    assert_says(job.spawn().await.unwrap_err(), "invalid digit");
}
