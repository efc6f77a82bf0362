//! The ends of a job, where the workers' results become one sequence again.

use std::any::Any;
use std::io::IsTerminal;
use std::sync::Arc;

use parking_lot::Mutex;
use sluiceway_connector::{Cause, Destination, Encoder, Output, Result, Sink, Writer};

use super::Reject;
use crate::runtime::stamp::{Order, merge_stretches};

/// Takes one round's parts, and the order of a bad record to stop at. It returns how many records it took.
pub(crate) type Callback = Arc<Mutex<dyn FnMut(Vec<Box<dyn Any + Send>>, Option<&Order>) -> Result<u64> + Send>>;

pub(crate) enum Outlet {
    Sink(Arc<dyn Destination>),
    Rejects(Arc<dyn Sink<Reject>>),
    Callback(Callback),
}

impl Outlet {
    pub(crate) fn destination(&self) -> Option<Arc<dyn Destination>> {
        match self {
            Self::Sink(destination) => Some(Arc::clone(destination)),
            Self::Rejects(sink) => Some(Arc::clone(sink) as _),
            Self::Callback(_) => None,
        }
    }

    /// A function may well print.
    pub(super) fn may_reach_terminal(&self) -> bool {
        self.destination().map_or_else(|| std::io::stdout().is_terminal(), |destination| destination.is_terminal())
    }
}

/// One worker's records for a sink, in one round.
#[derive(Default)]
pub(crate) struct Encoded {
    pub(crate) output: Output,
    pub(crate) orders: Vec<Order>,
}

impl Encoded {
    #[inline]
    pub(crate) fn push<T>(
        &mut self,
        encoder: &(impl Encoder<T> + ?Sized),
        key: &[u8],
        record: &T,
        order: Order,
    ) -> Result<(), Cause> {
        if self.output.is_empty() {
            self.output.header.clear();
            encoder.header(record, &mut self.output.header)?;
        }
        self.output.push_with(key, |out| encoder.encode_keyed(key, record, out))?;
        self.orders.push(order);
        Ok(())
    }
}

pub(crate) enum OpenOutlet {
    /// With a buffer to merge into.
    AtOnce(Box<dyn Writer>, Output),
    /// What the next checkpoint will publish.
    Pending(Output),
    Callback(Callback),
}

impl OpenOutlet {
    pub(super) fn deliver(&mut self, parts: Vec<Box<dyn Any + Send>>, stop_at: Option<&Order>) -> Result<u64> {
        match self {
            Self::Callback(callback) => callback.lock()(parts, stop_at),
            Self::Pending(pending) => Ok(merge_into(pending, &encoded(&parts), stop_at)),
            Self::AtOnce(writer, buffer) => match encoded(&parts)[..] {
                [only] if stop_at.is_none() => writer.write(&only.output).map(|()| only.output.len() as u64),
                ref parts => {
                    buffer.clear();
                    let written = merge_into(buffer, parts, stop_at);
                    writer.write(buffer).map(|()| written)
                }
            },
        }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        if let Self::AtOnce(writer, _) = self { writer.flush() } else { Ok(()) }
    }

    pub(super) fn pending_records(&self) -> u64 {
        if let Self::Pending(pending) = self { pending.len() as u64 } else { 0 }
    }

    pub(super) fn pending_bytes(&self) -> usize {
        // Each record also costs its offsets.
        if let Self::Pending(pending) = self { pending.size() + 16 * pending.len() } else { 0 }
    }

    pub(super) fn take_pending(&mut self) -> Option<Output> {
        let Self::Pending(pending) = self else { return None };
        let taken = std::mem::take(pending);
        // Growing by doubling would leave the allocator as much again in freed blocks.
        pending.reserve(taken.len() + taken.len() / 4, taken.size() + taken.size() / 4);
        Some(taken)
    }
}

fn encoded(parts: &[Box<dyn Any + Send>]) -> Vec<&Encoded> {
    parts.iter().map(|part| part.downcast_ref().expect("a sink's parts are encoded")).collect()
}

fn merge_into(merged: &mut Output, parts: &[&Encoded], stop_at: Option<&Order>) -> u64 {
    let before = merged.len();
    let orders: Vec<_> = parts.iter().map(|part| part.orders.as_slice()).collect();
    merge_stretches(
        &orders,
        |order| order,
        |part, mut stretch| {
            let Encoded { output, orders } = parts[part];
            if let Some(bad) = stop_at {
                stretch.end =
                    stretch.start + orders[stretch.clone()].iter().take_while(|order| order.precedes(bad)).count();
            }
            merged.extend_from(output, stretch);
        },
    );
    (merged.len() - before) as u64
}
