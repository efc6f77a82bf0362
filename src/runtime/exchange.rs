//! The two ways in which a step meets itself on other workers: shuffling records, and agreeing how far to go.

use sluiceway_cluster::wire::{self, Reader, Wire, Writer};
use sluiceway_connector::Timestamp;

use super::batch::Header;
use super::mesh::{Inbox, Outbox};
use super::pipe::{Pipe, pipe};
use super::stamp::{Stamp, Stamped, just_after};
use super::worker::Site;
use crate::state::key::owner;

/// Opens a shuffle.
pub(crate) fn shuffle<T>(site: &Site) -> (Scatter<T>, Gather<T>) {
    let ((outbox, inbox), (sent, headers)) = (site.channel(), pipe());
    let parts = (0..site.workers()).map(|_| Vec::new()).collect();
    (Scatter { outbox, headers: sent, parts }, Gather { inbox, headers })
}

/// The records for one worker, and whether their sender had records for any.
struct Part<T>(Vec<Stamped<T>>, bool);

impl<T: Wire> Wire for Part<T> {
    fn put(&self, out: &mut Writer) -> wire::Result<()> {
        out.reserve(16 * self.0.len());
        out.number(self.0.len() as u64);
        for (stamp, record) in &self.0 {
            stamp.pack(out);
            record.put(out)?;
        }
        self.1.put(out)
    }

    fn take(from: &mut Reader<'_>) -> wire::Result<Self> {
        let count = from.count()?;
        let mut records = Vec::with_capacity(count);
        for _ in 0..count {
            records.push((Stamp::unpack(from)?, T::take(from)?));
        }
        Ok(Self(records, bool::take(from)?))
    }
}

pub(crate) struct Scatter<T> {
    outbox: Outbox<Part<T>>,
    headers: Pipe<Header>,
    parts: Vec<Vec<Stamped<T>>>,
}

impl<T: Wire + Send + 'static> Scatter<T> {
    /// Makes room for about so many records in all.
    pub(crate) fn expect(&mut self, records: usize) {
        let share = records.div_ceil(self.parts.len());
        self.parts.iter_mut().for_each(|part| part.reserve(share + share / 4));
    }

    /// Routes a record to the worker that owns `hash`.
    #[inline]
    pub(crate) fn push(&mut self, hash: u64, stamp: Stamp, record: T) {
        let owner = owner(hash, self.parts.len());
        self.parts[owner].push((stamp, record));
    }

    /// Ends this worker's share of the round.
    pub(crate) fn send(&mut self, header: Header) {
        let any = self.parts.iter().any(|part| !part.is_empty());
        self.outbox.send_each(self.parts.iter_mut().map(|part| Part(std::mem::take(part), any)));
        self.headers.send(header);
    }
}

pub(crate) struct Gather<T> {
    inbox: Inbox<Part<T>>,
    headers: Pipe<Header>,
}

/// A worker's records for one round, once all have been sent.
pub(crate) struct Arrival<T> {
    pub(crate) header: Header,
    /// By sender, each in order.
    pub(crate) parts: Vec<Vec<Stamped<T>>>,
    /// Whether no worker got any.
    pub(crate) all_empty: bool,
}

impl<T: Wire + 'static> Gather<T> {
    pub(crate) async fn next(&mut self) -> Arrival<T> {
        let parts = self.inbox.next().await;
        let all_empty = parts.iter().all(|Part(_, any)| !any);
        let parts = parts.into_iter().map(|Part(records, _)| records).collect();
        Arrival { header: self.headers.next().await, parts, all_empty }
    }
}

/// Spreads a flood of due results over many rounds, so that memory stays bounded and checkpoints go on.
pub(crate) struct Throttle {
    /// Absent where falling behind would change the order in which a later step sees its inputs.
    channel: Option<(Outbox<Timestamp>, Inbox<Timestamp>)>,
    budget: usize,
    reached: Timestamp,
}

impl Throttle {
    pub(crate) fn new(site: &Site, reached: Timestamp) -> Self {
        // Results are smaller than their input, which a round takes a chunk of.
        let budget = (site.settings().chunk_bytes / 4).clamp(1, site.ledger().budget.results);
        Self { channel: site.may_lag().then(|| site.channel()), budget, reached }
    }

    /// The watermark that all workers advance to in this round.
    ///
    /// `affordable` says how far towards a target this worker gets with about so many results.
    pub(crate) async fn advance(
        &mut self,
        header: &Header,
        affordable: impl FnOnce(Timestamp, usize) -> Timestamp,
    ) -> Timestamp {
        let target = header.progress.watermark.max(self.reached);
        self.reached = match &mut self.channel {
            Some((outbox, inbox)) if target > self.reached => {
                outbox.send_all(affordable(target, self.budget).max(just_after(self.reached)));
                inbox.next().await.into_iter().fold(target, Timestamp::min)
            }
            _ => target,
        };
        header.turn.report().feedback.backlog |= self.reached < target;
        self.reached
    }

    /// Advances all the way, as every worker must in this round.
    pub(crate) fn keep_up(&mut self, header: &Header) -> Timestamp {
        self.reached = self.reached.max(header.progress.watermark);
        self.reached
    }
}
