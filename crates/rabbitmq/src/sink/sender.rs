//! Gets every message confirmed, over as many connections as it takes.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::sleep;
use std::time::Instant;

use sluiceway_connector::{Backoff, Commit, ErrorKind, Output, Publisher, Result, Writer};

use super::Target;
use super::link::Link;
use crate::client::{runtime, short};

/// What outlives a sender that has failed.
#[derive(Default)]
pub(super) struct Shared {
    /// How many ids writers have given out.
    numbered: AtomicU64,
    /// The id prefix and number of the first message of a failed commit that is not confirmed. Were the next try to
    /// start over, a queue that is shorter than the commit would never see its end.
    unconfirmed: Mutex<Option<(String, u64)>>,
    /// A connection that an alarm blocks. It cannot be closed, and each new one would leave more copies of the same
    /// messages waiting at the broker, so none is made until this one is released.
    blocked: Mutex<Option<Link>>,
}

impl Shared {
    fn connect(&self, target: &Target) -> Result<Link> {
        let mut blocked = self.blocked.lock().unwrap_or_else(PoisonError::into_inner);
        blocked.as_ref().map_or(Ok(()), Link::check_alarm)?;
        *blocked = None;
        Link::open(target)
    }

    fn discard(&self, link: Link) {
        if link.check_alarm().is_err() {
            *self.blocked.lock().unwrap_or_else(PoisonError::into_inner) = Some(link);
        }
    }
}

pub(super) struct Sender {
    target: Target,
    shared: Arc<Shared>,
    /// A message's id is this and its number.
    id_prefix: String,
    link: Option<Link>,
}

impl Sender {
    pub(super) fn open(target: &Target, shared: &Arc<Shared>, id_prefix: String) -> Result<Self> {
        let link = Some(shared.connect(target).map_err(|error| error.at(target))?);
        Ok(Self { target: target.clone(), shared: shared.clone(), id_prefix, link })
    }

    /// Returns once all of the output is confirmed, or nothing has been for the whole timeout.
    fn deliver(&mut self, output: &Output, first: u64, unconfirmed: &mut Range<usize>) -> Result<()> {
        let (mut backoff, mut stalled_since) = (Backoff::default(), None);
        while unconfirmed.start < unconfirmed.end {
            let (before, began) = (unconfirmed.start, Instant::now());
            let Err(error) = self.attempt(output, first, unconfirmed) else { break };
            if unconfirmed.start > before {
                (backoff, stalled_since) = (Backoff::default(), Some(Instant::now()));
            }
            if error.kind() != ErrorKind::Passing || stalled_since.unwrap_or(began).elapsed() >= self.target.timeout {
                return Err(error.at(&self.target));
            }
            if stalled_since.is_none() || unconfirmed.start > before {
                tracing::warn!("{}: {error}; sending the unconfirmed messages again", self.target);
            }
            stalled_since.get_or_insert(began);
            sleep(backoff.next_pause());
        }
        Ok(())
    }

    fn attempt(&mut self, output: &Output, first: u64, unconfirmed: &mut Range<usize>) -> Result<()> {
        let link = self.link.take().map_or_else(|| self.shared.connect(&self.target), Ok)?;
        let id = |index| short("message id", &format!("{}{}", self.id_prefix, first + index as u64));
        let sent = runtime()?.block_on(link.send(output, unconfirmed, id, self.target.timeout));
        match sent {
            Ok(()) => self.link = Some(link),
            Err(_) => self.shared.discard(link),
        }
        sent
    }
}

impl Writer for Sender {
    /// It waits for the confirms, so that a connection that dies while the job is quiet holds nothing back.
    fn write(&mut self, output: &Output) -> Result<()> {
        let first = self.shared.numbered.fetch_add(output.len() as u64, Ordering::Relaxed);
        self.deliver(output, first, &mut (0..output.len()))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Publisher for Sender {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        let (shared, Commit { first, output, .. }) = (Arc::clone(&self.shared), *commit);
        let mut left_at = shared.unconfirmed.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier =
            left_at.take().filter(|(ids, next)| *ids == self.id_prefix && (first..commit.end()).contains(next));
        let mut unconfirmed = earlier.map_or(0, |(_, next)| (next - first) as usize)..output.len();
        self.deliver(output, first, &mut unconfirmed)
            .inspect_err(|_| *left_at = Some((self.id_prefix.clone(), first + unconfirmed.start as u64)))
            .map(|()| 0)
    }
}
