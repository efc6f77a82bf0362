//! The start of a stream: decoding this worker's chunks.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use sluiceway_connector::{Chunk, Decoded, Error, Result, Source};

use crate::Stream;
use crate::runtime::batch::{Header, Progress};
use crate::runtime::graph::{Edge, Graph, Interleaving, Role, SourceStep};
use crate::runtime::leader::Erased;
use crate::runtime::round::Turn;
use crate::runtime::snapshot::BOOKKEEPING;
use crate::runtime::stamp::{SplitId, Stamp, Stamped};
use crate::stream::add_step;

/// The identity of a source that has no records.
pub(crate) const NOTHING: &str = "nothing";

pub(crate) fn read<T: Send + 'static>(graph: &Rc<RefCell<Graph>>, source: impl Source<T>) -> Stream<T> {
    let number = graph.borrow().sources.len();
    if number == SplitId::MAX_SOURCES {
        graph.borrow_mut().refuse(Error::lasting(format_args!("a job can have at most {number} sources")));
    }
    let identity = source.info().identity;
    // A source of nothing stands in for one that the user may give later.
    let shape = if identity == NOTHING { BOOKKEEPING.to_owned() } else { format!("reading {identity}") };
    let role = Role::stateful(&format!("read {identity}"), shape, Interleaving::PassedOn);
    let edge = Edge { origins: [(number, None)].into(), ..Edge::default() };
    let step = add_step(graph, role, Vec::new(), vec![edge], move |site| {
        let (turns, output) = (site.turns(), site.output(0));
        Box::pin(async move {
            let mut decoded = Decoded::default();
            loop {
                let turn = turns.next().await;
                let records = decode::<T>(&turn, number, site.worker(), &mut decoded)?;
                let progress = if turn.round.ended[number] { Progress::ENDED } else { Progress::UNTIMED };
                output.send(Header { turn, progress }.with(records));
            }
        })
    });
    graph.borrow_mut().sources.push(SourceStep { step, source: Arc::new(Erased(source, PhantomData)) });
    Stream::of(graph, step, 0)
}

fn decode<T: 'static>(turn: &Turn, source: usize, worker: usize, decoded: &mut Decoded<T>) -> Result<Vec<Stamped<T>>> {
    let is_mine = |split: SplitId| split.parts().is_some_and(|(of, _)| of == source);
    let mut chunks: Vec<_> = turn.round.chunks.iter().filter(|it| it.worker == worker && is_mine(it.split)).collect();
    chunks.sort_by_key(|chunk| chunk.split);
    let mut records = Vec::new();
    for chunk in chunks {
        chunk.typed.downcast_ref::<Arc<dyn Chunk<T>>>().expect("a source has one record type").decode(decoded);
        turn.report().counts.read += (decoded.records.len() + decoded.bad.len()) as u64 + decoded.skipped;
        turn.report().counts.skipped += std::mem::take(&mut decoded.skipped);
        let values = std::mem::take(&mut decoded.records).into_iter().enumerate();
        records.extend(values.map(|(nth, value)| (Stamp::read(chunk.split, decoded.indexes[nth]), value)));
        decoded.indexes.clear();
        for (index, cause) in decoded.bad.drain(..) {
            match cause.downcast::<Error>() {
                Ok(error) => return Err(*error),
                Err(cause) => turn.reject(&Stamp::read(chunk.split, index), cause, None),
            }
        }
    }
    Ok(records)
}
