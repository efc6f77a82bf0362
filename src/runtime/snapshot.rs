//! Between the graph and a checkpoint: putting one together, and judging whether one still fits.

use std::collections::BTreeMap;

use sluiceway_checkpoint::{Restored, Snapshot, StepSnapshot, StepSummary, StoredStep, Summary};
use sluiceway_connector::{Error, Result, codec};

use super::graph::{Graph, Role};
use super::leader::Positions;
use super::round::CheckpointStart;
use crate::summary::Counts;

/// The shape of what the engine notes for itself. No result is lost with it, so it may vanish when the job changes.
pub(crate) const BOOKKEEPING: &str = "bookkeeping";
/// The name under which the job's counts are stored.
pub(crate) const COUNTS: &str = "summary";

/// Joins the workers' shares of a checkpoint with the sources' positions.
pub(crate) fn assemble(
    graph: &Graph,
    start: &CheckpointStart,
    shares: Vec<BTreeMap<String, StepSnapshot>>,
    counts: &Counts,
) -> Result<Snapshot> {
    let step = |shape: &str, value| StepSnapshot { shape: shape.to_owned(), value, tables: BTreeMap::new() };
    let mut steps: BTreeMap<_, _> =
        graph.shapes().map(|(name, shape)| (name.to_owned(), step(shape, vec![]))).collect();
    steps.insert(COUNTS.to_owned(), step(BOOKKEEPING, codec::encode(counts)?));
    for (source, position) in graph.sources.iter().zip(&start.positions) {
        steps.entry(graph.name(source.step).to_owned()).or_default().value.clone_from(position);
    }
    for (name, share) in shares.into_iter().flatten() {
        let whole = steps.entry(name).or_insert_with(|| step(BOOKKEEPING, vec![]));
        // Every worker has the same value, and only the first sends it.
        whole.value.extend(share.value);
        for (name, changes) in share.tables {
            let table = whole.tables.entry(name).or_default();
            table.segments.extend(changes.segments);
            table.live += changes.live;
            table.expired_through = changes.expired_through;
        }
    }
    Ok(Snapshot { steps, ..Snapshot::default() })
}

/// The job's counts as of the checkpoint.
pub(crate) fn counts(restored: Option<&Restored>) -> Result<Counts> {
    restored.and_then(|restored| restored.step(COUNTS)).map_or(Ok(Counts::default()), |step| codec::decode(&step.value))
}

/// What the checkpoint holds for a step. State of another shape is here only if the user chose to drop it.
pub(crate) fn stored<'a>(restored: &'a Restored, role: &Role) -> Option<&'a StoredStep> {
    restored.step(&role.name).filter(|stored| role.shape.as_ref() == Some(&stored.shape))
}

/// Where the checkpoint leaves each source.
pub(crate) fn positions(graph: &Graph, restored: Option<&Restored>) -> Positions {
    let position = |step: usize| Some(stored(restored?, &graph.steps[step].role)?.value.clone().into());
    graph.sources.iter().map(|source| position(source.step)).collect()
}

/// Refuses a checkpoint with state that the job would lose or misread.
pub(crate) fn check_fit(graph: &Graph, checkpoint: &Summary, may_drop: &[String]) -> Result<()> {
    let shapes: BTreeMap<_, _> = graph.shapes().collect();
    for StepSummary { name, shape: was, .. } in checkpoint.steps.iter().filter(|step| step.shape != BOOKKEEPING) {
        let problem = match shapes.get(name.as_str()) {
            Some(is) if is == was => continue,
            Some(is) => format!("`{name}` was {was}, and is now {is}, so its state no longer fits; change it back"),
            None => {
                format!("the checkpoint holds state for `{name}`, which this job does not have; put that step back")
            }
        };
        if checkpoint.finished {
            return Err(Error::lasting(format_args!("{problem}, or use another checkpoint location")));
        }
        if !may_drop.contains(name) {
            return Err(Error::lasting(format_args!(
                "{problem}, use another checkpoint location, or go on without that state by --drop-state '{name}'"
            )));
        }
    }
    match shapes.keys().find(|&&name| checkpoint.steps.iter().all(|step| step.name != name)) {
        Some(name) if checkpoint.finished => Err(Error::lasting(format_args!(
            "the job had finished before `{name}` was added; use another checkpoint location to run it again"
        ))),
        _ => Ok(()),
    }
}

pub(crate) fn warn_of_dropped(graph: &Graph, restored: &Restored) {
    for (name, stored) in restored.steps().filter(|(_, stored)| stored.shape != BOOKKEEPING) {
        if graph.shapes().all(|step| step != (name, &stored.shape)) {
            tracing::warn!("dropping the state of `{name}`");
        }
    }
}
