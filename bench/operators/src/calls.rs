//! Async calls of a millisecond, in a job and in as many plain Tokio tasks as the job may have calls under way.

use std::time::{Duration, Instant};

use serde_json::json;
use sluiceway::{Calls, Error, Generator, Job, Result, Settings};
use tokio::task::JoinSet;

const CALLS_EACH: usize = 1500;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long)]
    concurrency: usize,
    #[arg(long)]
    unordered: bool,
    #[command(flatten)]
    settings: Settings,
}

async fn call() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// Prints the calls a second of both.
pub(crate) fn compare(Args { concurrency, unordered, settings }: Args) -> Result<()> {
    let total = concurrency * CALLS_EACH;
    let rate = |start: Instant| total as f64 / start.elapsed().as_secs_f64();

    let start = Instant::now();
    tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(Error::lasting)?.block_on(async {
        let one_after_another = async |_| {
            for _ in 0..CALLS_EACH {
                call().await;
            }
        };
        (0..concurrency).map(one_after_another).collect::<JoinSet<()>>().join_all().await
    });
    let tasks = rate(start);

    let (start, job) = (Instant::now(), Job::new("calls", settings));
    let calls = if unordered { Calls::unordered(concurrency) } else { Calls::ordered(concurrency) };
    job.read_from(Generator::new(total as u64, |number, _| number))
        .map_async(calls, async |number| {
            call().await;
            Ok(number)
        })
        .for_each(drop);
    job.run()?;
    println!("{}", json!({"tasks": tasks, "sluiceway": rate(start)}));
    Ok(())
}
