use std::time::Duration;

use sluiceway_connector::{Commit, Error, Publisher, Result, SinkContext, Support};

use super::Target;
use super::outlet::Outlet;
use super::packing::Sequence;

const PATIENCE: Duration = Duration::from_secs(10);

/// A cursor counts the partitions whose brokers know the slot's producer. This one says that none is relied on.
const FORGOTTEN: u64 = u64::MAX;

/// Publishes under the slot's name, with sequence ids that follow from the commit alone.
///
/// A commit that comes again is sent whole. The last id that a broker reports may not be stored yet, so only its
/// receipts can confirm a batch.
pub(super) struct TopicPublisher {
    outlet: Outlet,
    deduplicates: bool,
    allow_repeats: bool,
    /// What the first commit found out: whether the brokers had forgotten earlier output, and still have no newer.
    forgotten: Option<bool>,
    /// For each partition, whether its broker knows the producer.
    known: Vec<bool>,
    /// The end of the last commit that had records, and among how many partitions it was divided.
    latest: Option<Sequence>,
}

impl TopicPublisher {
    pub(super) fn open(target: &Target, cx: &SinkContext) -> Result<Self> {
        (cx.still_owner)()?;
        let outlet = Outlet::open(target, format!("sluiceway-{}", cx.slot), Some(cx.still_owner.clone()));
        let outlet = outlet.map_err(|error| error.at(&target.topic))?;
        Ok(Self {
            deduplicates: target.survey()?.support == Support::ExactlyOnce,
            allow_repeats: target.allow_repeats,
            forgotten: None,
            known: outlet.seen.iter().map(Option::is_some).collect(),
            latest: outlet.seen.iter().flatten().max().copied().map(Sequence::of),
            outlet,
        })
    }

    /// Compares the brokers' progress with the checkpoint's, and returns whether they have forgotten some of it.
    fn check(&self, commit: &Commit<'_>) -> Result<bool> {
        let stored = self.latest.map(|latest| latest.number + 1);
        let expected = commit.cursor.max((commit.first > 0).into());
        // With `FORGOTTEN`, a count that has reached this commit is newer than the lapse.
        let forgotten = match commit.cursor {
            FORGOTTEN => stored.is_none_or(|stored| stored <= commit.first),
            _ => self.known_count() < expected,
        };
        if !forgotten || stored > Some(commit.end()) {
            commit.already_published(stored)?;
        }
        let at_risk = forgotten && commit.cursor != FORGOTTEN && !commit.output.is_empty();
        if at_risk && self.deduplicates && !self.allow_repeats {
            return Err(Error::lasting(format_args!(
                "the broker has forgotten this job, as it does after 6 hours by default, so records {} to {} may or \
                 may not have arrived; give `allow_repeats=true` to send them again",
                commit.first,
                commit.end()
            )));
        }
        Ok(forgotten)
    }

    fn known_count(&self) -> u64 {
        self.known.iter().filter(|known| **known).count() as u64
    }

    fn send(&mut self, commit: &Commit<'_>) -> Result<u64> {
        if self.forgotten.is_none() {
            self.forgotten = Some(self.check(commit)?);
        }
        if !commit.output.is_empty() {
            let open = self.outlet.open_new_partitions()?;
            // Once any of a commit has arrived, the rest must be divided the same way, though the topic has grown.
            let begun = self.latest.filter(|latest| latest.number >= commit.first);
            let partitions = begun.map_or(open, |latest| latest.partitions as usize);
            if partitions > open {
                return Err(Error::lasting("it has fewer partitions than before, so it has been replaced"));
            }
            self.known.resize(open, false);
            self.outlet.send(commit.output, commit.first, partitions, |partition| self.known[partition] = true);
            self.latest = Some(Sequence { number: commit.end() - 1, partitions: partitions as u32 });
            self.forgotten = Some(false);
        }
        self.outlet.wait(0, PATIENCE)?;
        Ok(if self.forgotten == Some(true) || !self.deduplicates { FORGOTTEN } else { self.known_count() })
    }
}

impl Publisher for TopicPublisher {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        self.send(commit).map_err(|error| error.at(self.outlet.topic()))
    }
}
