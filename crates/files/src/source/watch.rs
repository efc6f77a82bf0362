//! Looks for changes to followed files. It polls, which also works on network file systems.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use sluiceway_connector::Result;

use super::listing::Location;

const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// A large folder is looked at less often, so that looking takes about a hundredth of a core.
const PAUSE_PER_LOOK: u32 = 100;

type Listing = Result<Vec<PathBuf>>;

pub(super) struct Watcher {
    latest: Arc<Mutex<Option<Listing>>>,
    /// Dropping it stops the thread.
    _stop: Sender<()>,
}

impl Watcher {
    pub(super) fn start(location: Location, waker: Waker) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let watcher = Self { latest: Arc::default(), _stop: stop };
        let latest = watcher.latest.clone();
        thread::Builder::new().name("sluiceway-follow".into()).spawn(move || {
            let (mut pause, mut before) = (MIN_PAUSE, None);
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let started = Instant::now();
                let listing = location.files();
                let stamp = |path| fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok()));
                let now = Some((listing.clone(), listing.iter().flatten().map(stamp).collect::<Vec<_>>()));
                if now != before {
                    before = now;
                    *latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(listing);
                    waker.wake_by_ref();
                }
                pause = (started.elapsed() * PAUSE_PER_LOOK).clamp(MIN_PAUSE, MAX_PAUSE);
            }
        })?;
        Ok(watcher)
    }

    /// All the files, if anything has changed since the last call.
    pub(super) fn news(&self) -> Option<Listing> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
