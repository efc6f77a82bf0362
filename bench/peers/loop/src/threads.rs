//! Sharing work between threads. They wait by spinning, as each has a core.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

pub const THREADS: u64 = 2;

/// Runs `work` with each thread's number.
pub fn on_each<T: Send>(work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let handles: Vec<_> = (0..THREADS).map(|me| scope.spawn(move || work(me))).collect();
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    })
}

/// One thread's stretch of `0..total`.
pub fn share(total: u64, me: u64) -> Range<u64> {
    total * me / THREADS..total * (me + 1) / THREADS
}

/// Lets chunks through one at a time, in order.
#[derive(Default)]
pub struct Turn(AtomicU64);

impl Turn {
    pub fn take(&self, chunk: u64, work: impl FnOnce()) {
        while self.0.load(Ordering::Acquire) != chunk {
            thread::yield_now();
        }
        work();
        self.0.store(chunk + 1, Ordering::Release);
    }
}

#[derive(Default)]
pub struct Barrier(AtomicU64);

impl Barrier {
    pub fn wait(&self) {
        let goal = (self.0.fetch_add(1, Ordering::AcqRel) / THREADS + 1) * THREADS;
        while self.0.load(Ordering::Acquire) < goal {
            thread::yield_now();
        }
    }
}
