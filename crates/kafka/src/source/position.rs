//! Where each partition stands, and where it begins.

use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use serde::{Deserialize, Serialize};
use sluiceway_connector::{Error, Result};

use super::{Settings, Start};
use crate::client::{self, Client, Consumer};

pub(super) const ALLOW_GAPS: &str = "to go on from the oldest message regardless, set `allow_gaps=true`";

/// What a checkpoint holds for a partition. The source's position is a list of these, by partition number.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Position {
    /// The offset to read from.
    pub(super) next: i64,
    /// The offset to stop before, if the source is finite.
    pub(super) end: Option<i64>,
}

impl Position {
    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some_and(|end| self.next >= end)
    }
}

/// The offsets between which a partition holds messages, committed or not.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    oldest: i64,
    end: i64,
}

/// The extent of each partition. `probe` must read uncommitted messages too.
pub(super) fn extents(probe: &Consumer, topic: &str) -> Result<Vec<Extent>> {
    probe.ask(|timeout| {
        let partitions = probe.count_partitions(topic, timeout)?;
        let oldest = bounds(probe, topic, partitions, Offset::Beginning, timeout)?;
        let ends = bounds(probe, topic, partitions, Offset::End, timeout)?;
        Ok(oldest.into_iter().zip(ends).map(|(oldest, end)| Extent { oldest, end }).collect())
    })
}

/// The beginning or the end of each partition, from one request to each leader.
pub(super) fn bounds(
    consumer: &Consumer,
    topic: &str,
    partitions: usize,
    bound: Offset,
    timeout: Duration,
) -> KafkaResult<Vec<i64>> {
    let offsets = look_up(consumer, topic, partitions, bound, timeout)?;
    offsets.into_iter().collect::<Option<_>>().ok_or(KafkaError::OffsetFetch(Code::LeaderNotAvailable))
}

fn look_up(
    consumer: &Consumer,
    topic: &str,
    partitions: usize,
    time: Offset,
    timeout: Duration,
) -> KafkaResult<Vec<Option<i64>>> {
    let wanted = client::offset_list(topic, (0..partitions).map(|partition| (partition, time)))?;
    client::offsets_in(&consumer.offsets_for_times(wanted, timeout)?)
}

/// Where to read each partition from. Every offset is definite, so that a restart before the first message agrees.
pub(super) fn resolve(
    settings: &Settings,
    consumer: &Consumer,
    extents: &[Extent],
    saved: Option<Vec<Position>>,
) -> Result<Vec<Position>> {
    let (topic, partitions) = (settings.topic.name(), extents.len());
    let committed_ends = consumer.ask(|timeout| bounds(consumer, topic, partitions, Offset::End, timeout))?;
    let mut positions = match saved {
        Some(saved) if saved.len() > partitions => {
            return Err(Error::lasting(format_args!(
                "the topic has {partitions} partitions but had {} at the checkpoint, so it is not the same topic; \
                 start afresh",
                saved.len()
            )));
        }
        Some(saved) => saved,
        None => {
            let starts = starts(settings, consumer, extents, &committed_ends)?;
            starts.into_iter().map(|next| Position { next, end: None }).collect()
        }
    };
    if !settings.until_end || positions.iter().any(|position| position.end.is_none()) {
        // Partitions added since the checkpoint are read from offset 0.
        positions.resize(partitions, Position::default());
        for (position, end) in positions.iter_mut().zip(committed_ends) {
            position.end = settings.until_end.then_some(end);
        }
    }
    for (partition, (position, extent)) in positions.iter_mut().zip(extents).enumerate() {
        let Some(gap) = close_gap(position, *extent) else { continue };
        if !settings.allow_gaps {
            return Err(Error::lasting(format_args!("partition {partition}: {gap}; {ALLOW_GAPS}")));
        }
        tracing::warn!("{}: partition {partition}: {gap}; going on from offset {}", settings.topic, position.next);
    }
    Ok(positions)
}

fn starts(settings: &Settings, consumer: &Consumer, extents: &[Extent], committed_ends: &[i64]) -> Result<Vec<i64>> {
    let (topic, partitions) = (settings.topic.name(), extents.len());
    let oldest: Vec<_> = extents.iter().map(|extent| extent.oldest).collect();
    let or = |found: Vec<Option<i64>>, otherwise: &[i64]| {
        found.iter().zip(otherwise).map(|(found, otherwise)| found.unwrap_or(*otherwise)).collect()
    };
    Ok(match settings.start {
        Start::Earliest => oldest,
        Start::Latest => committed_ends.to_vec(),
        Start::Time(time) => {
            // Negative times have other meanings in this request.
            let time = Offset::Offset(time.millis().max(0));
            or(consumer.ask(|timeout| look_up(consumer, topic, partitions, time, timeout))?, committed_ends)
        }
        Start::Group => {
            let stored = client::committed(consumer, topic, partitions)?;
            if stored.iter().all(Option::is_none) {
                tracing::warn!("{}: the group has no offsets, so reading starts at the oldest message", settings.topic);
            }
            or(stored, &oldest)
        }
    })
}

/// If messages that are still to be read are gone, says which, and moves the position inside what is left.
fn close_gap(position: &mut Position, Extent { oldest, end }: Extent) -> Option<String> {
    let Position { next, end: stop } = *position;
    let furthest = stop.unwrap_or(next);
    if position.has_ended() {
        None
    } else if furthest > end {
        let next = if (oldest..=end).contains(&next) { next } else { oldest };
        *position = Position { next, end: stop.map(|_| end) };
        Some(format!("it had reached offset {furthest} but now ends at {end}, so it was truncated or made anew"))
    } else if next < oldest {
        position.next = oldest;
        Some(format!("offsets {next} to {} were deleted before they were read", oldest - 1))
    } else {
        None
    }
}
