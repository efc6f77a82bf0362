//! What becomes of bad and late records.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sluiceway_connector::{Error, ErrorKind, Result, Sink, Timestamp};

use super::{Encoded, Outlet};
use crate::runtime::graph::Graph;
use crate::runtime::leader::Leader;
use crate::runtime::round::{BadRecord, Report, Round};
use crate::runtime::run::Attempt;
use crate::runtime::stamp::{Order, Stamp};
use crate::summary::Counts;

/// A record that the job could not use, as it is written to the rejects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reject {
    /// Whether it was bad or late.
    pub kind: RejectKind,
    /// Where it came from, such as `clicks.csv, line 12`.
    pub place: String,
    /// What was wrong.
    pub cause: String,
    /// The record as it arrived, if that is text. For one that the job made or held, its value as JSON.
    pub content: Option<String>,
    /// The record as it arrived, if that is not UTF-8.
    pub content_base64: Option<String>,
}

impl Reject {
    fn new(kind: RejectKind, place: String, BadRecord { cause, content, .. }: BadRecord) -> Self {
        let (content, content_base64) = match content.map(String::from_utf8).transpose() {
            Ok(text) => (text, None),
            Err(binary) => (None, Some(BASE64_STANDARD.encode(binary.as_bytes()))),
        };
        Self { kind, place, cause, content, content_base64 }
    }

    /// Small enough for the job's page.
    fn abridged(&self) -> Self {
        let cut = |text: &String| match text.floor_char_boundary(500) {
            end if end < text.len() => format!("{}…", &text[..end]),
            _ => text.clone(),
        };
        let (content, content_base64) = (self.content.as_ref().map(cut), self.content_base64.as_ref().map(cut));
        Self { kind: self.kind, place: cut(&self.place), cause: cut(&self.cause), content, content_base64 }
    }
}

/// Why a record is a [`Reject`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RejectKind {
    /// It could not be decoded, used or written.
    Bad,
    /// It came after the watermark had passed it by.
    Late,
}

#[derive(Default)]
pub(super) struct Rejects {
    has_reported_late: bool,
}

impl Rejects {
    /// Counts a round's bad and late records, and adds them to the rejects' `parts`.
    ///
    /// If there is nowhere to send a bad record, it returns the first, and the error with which the job must end.
    pub(super) fn review(
        &mut self,
        Attempt { graph, board, .. }: &Attempt,
        leader: &Leader,
        round: &Round,
        reports: &mut [Report],
        counts: &mut Counts,
        parts: &mut [Vec<Box<dyn Any + Send>>],
    ) -> Result<Option<(Order, Error)>> {
        let place = |order: &Order| place(graph, leader, round, order);
        for (order, warning) in reports.iter().flat_map(|report| &report.warnings) {
            tracing::warn!("{}: {warning}", place(order));
        }
        let bad: Vec<_> = reports.iter_mut().flat_map(|report| report.bad.drain(..)).collect();
        let late: Vec<_> = reports.iter_mut().flat_map(|report| report.late.drain(..)).collect();
        counts.bad += bad.len() as u64;
        counts.late += late.len() as u64;

        let sink = graph.outlets.iter().enumerate().find_map(|(outlet, entry)| match &entry.outlet {
            Outlet::Rejects(sink) => Some((outlet, sink)),
            _ => None,
        });
        if sink.is_none() {
            self.report_late(&late, place);
            if let Some(BadRecord { order, cause, .. }) = bad.iter().min_by_key(|bad| bad.order.origin()) {
                let message = format!("{}: {cause} (--rejects sets such records aside)", place(order));
                return Ok(Some((*order, Error::new(ErrorKind::BadRecord, message))));
            }
        }
        if bad.is_empty() && late.is_empty() {
            return Ok(None);
        }

        let shown = board.room_for_rejects();
        let late = late.iter().take(if sink.is_some() { usize::MAX } else { shown }).map(|(stamp, watermark)| {
            (RejectKind::Late, BadRecord { order: stamp.order, cause: lateness(stamp, *watermark), content: None })
        });
        let mut all: Vec<_> = bad.into_iter().map(|bad| (RejectKind::Bad, bad)).chain(late).collect();
        all.sort_by_key(|(_, record)| record.order.origin());
        restore_originals(leader, round, &mut all)?;
        let all = Vec::from_iter(all.into_iter().map(|(kind, it)| (it.order, Reject::new(kind, place(&it.order), it))));
        all[all.len().saturating_sub(shown)..].iter().for_each(|(_, reject)| board.rejected(reject.abridged()));
        if let Some((outlet, sink)) = sink {
            parts[outlet].push(Box::new(encode(&**sink, &all)?));
        }
        Ok(None)
    }

    fn report_late(&mut self, late: &[(Stamp, Timestamp)], place: impl Fn(&Order) -> String) {
        if !self.has_reported_late
            && let Some((stamp, watermark)) = late.iter().min_by_key(|(stamp, _)| stamp.order.origin())
        {
            self.has_reported_late = true;
            tracing::warn!(
                "{}: {}; late records are left out and counted (see --out-of-orderness and --rejects)",
                place(&stamp.order),
                lateness(stamp, *watermark)
            );
        }
    }
}

fn lateness(stamp: &Stamp, watermark: Timestamp) -> String {
    format!("its time, {}, is late: the watermark had reached {watermark}", stamp.time)
}

fn place(graph: &Graph, leader: &Leader, round: &Round, order: &Order) -> String {
    if let Some(step) = order.split.step().filter(|&step| step < graph.steps.len()) {
        return format!("a result of `{}`", graph.name(step));
    }
    let Some(split) = leader.split(order.split) else { return "a timer's result".to_owned() };
    let mut chunks = round.chunks.iter().filter(|chunk| chunk.split == order.split);
    let within = chunks.find_map(|chunk| chunk.raw.place(order.index));
    format!("{}, {}", split.name, within.unwrap_or_else(|| format!("{} {}", split.unit, order.index)))
}

/// Gives each record that this round read the bytes that it was read from.
fn restore_originals(leader: &Leader, round: &Round, rejects: &mut [(RejectKind, BadRecord)]) -> Result<()> {
    let mut wanted: BTreeSet<_> = rejects.iter().map(|(_, record)| record.order.origin()).collect();
    let mut found = BTreeMap::from_iter(round.originals(&wanted));
    wanted.retain(|origin| !found.contains_key(origin));
    found.extend(leader.followers.originals(round, wanted)?);
    for (_, record) in rejects {
        if let Some(bytes) = found.get(&record.order.origin()) {
            record.content = Some(bytes.to_vec());
        }
    }
    Ok(())
}

fn encode(sink: &dyn Sink<Reject>, rejects: &[(Order, Reject)]) -> Result<Encoded> {
    let mut encoded = Encoded::default();
    for (order, reject @ Reject { place, cause, .. }) in rejects {
        encoded.push(sink, &[], reject, *order).map_err(|unfit| {
            Error::lasting(format_args!("{place}: {cause}, and the rejects cannot take it: {unfit}"))
        })?;
    }
    Ok(encoded)
}
