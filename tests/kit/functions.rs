//! Set-up for each worker, rebalancing and counters.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use sluiceway::testing::Crashes;
use sluiceway::{Context, Job, Process};

use crate::{assert_says, checkpointed, on_workers};

/// Spells numbers in a buffer that only one thread may use.
struct Speller {
    buffer: RefCell<String>,
    _open: Arc<()>,
}

impl Speller {
    fn spell(&self, number: u32) -> usize {
        let mut buffer = self.buffer.borrow_mut();
        buffer.clear();
        write!(buffer, "{number}").unwrap();
        buffer.len()
    }
}

impl Process<u32, u32> for Speller {
    type State = ();
    type Out = usize;

    fn record(&self, number: u32, (): &mut (), cx: &mut Context<u32, usize>) {
        cx.count("digits", self.spell(number) as u64);
        cx.emit(self.spell(number));
    }
}

#[test]
fn each_worker_sets_up_once_and_lets_go_at_the_end() {
    let (made, open) = (Arc::new(AtomicUsize::new(0)), Arc::new(()));
    let (counter, handle) = (Arc::clone(&made), Arc::downgrade(&open));
    let make = move || {
        counter.fetch_add(1, SeqCst);
        Ok(Speller { buffer: RefCell::default(), _open: handle.upgrade().unwrap() })
    };
    let job = Job::new("spell", on_workers(3));
    let (first, second) = job.iter([5_u32, 50, 500]).fork();
    let mapped = first.map_with(make.clone(), |speller, number| speller.spell(number)).collect();
    let processed = second.key_by(|&number| number).process_with(make).collect();
    job.run().unwrap();
    assert_eq!((mapped.take(), processed.take()), (vec![1, 2, 3], vec![1, 2, 3]));
    assert_eq!((made.load(SeqCst), Arc::strong_count(&open)), (6, 1));
}

#[test]
fn a_set_up_that_fails_names_its_step() {
    let job = Job::new("spell", on_workers(2));
    job.iter([1]).map_with(|| Ok("x".parse::<u8>()?), |_, n| n).name("score").for_each(drop);
    assert_says(job.run().unwrap_err(), "`score` cannot be set up: invalid digit");
}

#[test]
fn rebalancing_spreads_a_hot_key_and_keeps_the_order() {
    let job = Job::new("spread", on_workers(3));
    let hot = job.iter(0..1000_u32).key_by(|_| ()).map_with_state(|n, (): &mut ()| n);
    let seen = hot.flat_map(|n| 3 * n..3 * n + 3).rebalance().map(|n| (n, std::thread::current().id())).collect();
    job.run().unwrap();
    let (numbers, threads): (Vec<_>, Vec<_>) = seen.take().into_iter().unzip();
    assert_eq!(numbers, Vec::from_iter(0..3000));
    let mut shares = HashMap::<_, u32>::new();
    threads.into_iter().for_each(|thread| *shares.entry(thread).or_default() += 1);
    assert!(shares.len() == 3 && shares.values().all(|share| share.abs_diff(1000) < 30), "{shares:?}");
}

#[test]
fn counters_are_exact_through_crashes_and_in_the_summary() {
    let describe = |job: &Job| {
        let numbers = job.iter(0..200_u32).tally("odd", |n| n % 2 == 1).rebalance();
        numbers.key_by(|n| n % 7).process_with(|| Ok(Speller { buffer: RefCell::default(), _open: Arc::default() }))
    };
    Crashes::seeded(4).check(describe).unwrap();

    let folder = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        let job = Job::new("count", checkpointed(2, folder.path()));
        describe(&job).for_each(drop);
        let summary = job.run().unwrap();
        assert_eq!(summary.counts.counters.get("odd"), 100);
        assert_says(summary, "200 read, 200 written; digits: 490; odd: 100");
    }
}
