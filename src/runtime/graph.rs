//! The job as its author described it, and what follows from its shape.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;

use sluiceway_connector::{Error, Result};

use super::coordinator::Outlet;
use super::leader::AnySource;
use super::snapshot::COUNTS;
use super::worker::Site;

/// One step on one worker. It runs until it fails or is dropped.
pub(crate) type Task = Pin<Box<dyn Future<Output = Result<()>>>>;

/// Steps are listed after their inputs.
#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) steps: Vec<Step>,
    pub(crate) edges: Vec<Edge>,
    pub(crate) sources: Vec<SourceStep>,
    pub(crate) outlets: Vec<OutletStep>,
    /// By edge, for those that are keyed: a `KeyLabel<T>`.
    pub(crate) key_labels: BTreeMap<usize, Box<dyn Any + Send + Sync>>,
    /// The first thing wrong with the description. It is reported when the job is run.
    mistake: Option<Error>,
}

pub(crate) struct Step {
    pub(crate) role: Role,
    pub(crate) inputs: Vec<usize>,
    pub(crate) outputs: Vec<usize>,
    pub(crate) start: Box<dyn Fn(Site) -> Task + Send + Sync>,
}

impl Step {
    /// Whether a result depends on how its inputs interleave, given the edges whose order matters.
    fn merges_in_order(&self, ordered: &[bool]) -> bool {
        self.inputs.len() > 1 && (self.role.preloads || ordered[self.inputs[0]])
    }
}

/// What the runtime needs to know of a step.
pub(crate) struct Role {
    pub(crate) name: String,
    /// For a step that is in checkpoints, the settings without which its state would mean something else.
    pub(crate) shape: Option<String>,
    pub(crate) interleaving: Interleaving,
    /// Whether its second input is read to the present before any other source starts.
    pub(crate) preloads: bool,
    /// What it does for the step after it, if it is only a part of that one and takes its name from it.
    pub(crate) part: Option<&'static str>,
    /// The earlier step whose name it goes by, if it finishes that one's work.
    pub(crate) finishes: Option<usize>,
}

impl Role {
    pub(crate) fn stateless(kind: &str) -> Self {
        Self {
            name: kind.to_owned(),
            shape: None,
            interleaving: Interleaving::PassedOn,
            preloads: false,
            part: None,
            finishes: None,
        }
    }

    pub(crate) fn stateful(kind: &str, shape: impl Into<String>, interleaving: Interleaving) -> Self {
        Self { shape: Some(shape.into()), interleaving, ..Self::stateless(kind) }
    }
}

/// What a step makes of the order in which different splits' records reach it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interleaving {
    Matters,
    PassedOn,
    Erased,
}

#[derive(Clone, Default)]
pub(crate) struct Edge {
    pub(crate) time: Time,
    /// Each source that feeds it, with the step that gave those records their time.
    pub(crate) origins: BTreeSet<(usize, Option<usize>)>,
    /// Whether its records may have left the worker that decoded them, or the round.
    pub(crate) regrouped: bool,
}

impl Edge {
    pub(crate) fn sources(&self) -> BTreeSet<usize> {
        self.origins.iter().map(|&(source, _)| source).collect()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Time {
    #[default]
    None,
    Event,
    Processing,
}

pub(crate) struct SourceStep {
    pub(crate) step: usize,
    pub(crate) source: Arc<dyn AnySource>,
}

pub(crate) struct OutletStep {
    pub(crate) step: usize,
    pub(crate) outlet: Outlet,
}

impl Graph {
    pub(crate) fn refuse(&mut self, error: Error) {
        self.mistake.get_or_insert(error);
    }

    pub(crate) fn name(&self, step: usize) -> &str {
        &self.steps[self.steps[step].role.finishes.unwrap_or(step)].role.name
    }

    /// Names a step, and its parts after it.
    pub(crate) fn rename(&mut self, step: usize, name: String) {
        let mut input = self.steps[step].inputs.first().copied();
        for earlier in self.steps[..step].iter_mut().rev() {
            if let Some(part) = earlier.role.part.filter(|_| earlier.outputs.first().copied() == input) {
                earlier.role.name = format!("{name} ({part})");
                input = earlier.inputs.first().copied();
            }
        }
        self.steps[step].role.name = name;
    }

    /// The steps that checkpoints know, with their shapes.
    pub(crate) fn shapes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.steps.iter().filter_map(|step| Some((step.role.name.as_str(), step.role.shape.as_deref()?)))
    }

    pub(crate) fn check(&self, checkpoints: bool) -> Result<()> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }
        if self.outlets.iter().all(|entry| matches!(entry.outlet, Outlet::Rejects(_))) {
            return Err(Error::lasting("the job has no output; end a stream with `write` or `for_each`"));
        }
        let mut names = BTreeSet::new();
        if checkpoints && let Some((name, _)) = self.shapes().find(|(name, _)| !names.insert(*name)) {
            return Err(Error::lasting(format_args!(
                "two steps are called `{name}`, and checkpoints find state by name; tell them apart with `.name(…)`"
            )));
        }
        if checkpoints && names.contains(COUNTS) {
            return Err(Error::lasting(format_args!("checkpoints use the name `{COUNTS}`; give that step another")));
        }
        let ordered = self.where_interleaving_matters();
        for step in self.steps.iter().filter(|step| step.merges_in_order(&ordered)) {
            let origins: BTreeSet<_> = step.inputs.iter().flat_map(|&edge| &self.edges[edge].origins).collect();
            if origins.iter().zip(origins.iter().skip(1)).any(|(a, b)| a.0 == b.0) {
                return Err(Error::lasting(format_args!(
                    "`{}` merges two branches of one source that keep different times, so their order would be \
                     arbitrary; call `event_time` once, before the fork",
                    step.role.name
                )));
            }
        }
        Ok(())
    }

    /// By edge: whether any result depends on the order in which its splits are read.
    pub(crate) fn where_reading_order_matters(&self) -> Vec<bool> {
        let timing = self.where_timing_matters();
        self.where_interleaving_matters().into_iter().zip(timing).map(|(order, timing)| order || timing).collect()
    }

    /// By edge: whether any result depends on how its splits interleave.
    fn where_interleaving_matters(&self) -> Vec<bool> {
        self.upstream(|step, downstream| match step.role.interleaving {
            Interleaving::Matters => true,
            Interleaving::PassedOn => downstream,
            Interleaving::Erased => false,
        })
    }

    /// By edge: whether it leads to a merge that can tell in which round a record came.
    fn where_timing_matters(&self) -> Vec<bool> {
        let ordered = self.where_interleaving_matters();
        self.upstream(|step, downstream| downstream || step.merges_in_order(&ordered))
    }

    /// By step: whether it may hold results back for a later round without changing what a merge makes of them.
    pub(crate) fn which_may_lag(&self) -> Vec<bool> {
        let merged = self.where_timing_matters();
        self.steps.iter().map(|step| !step.outputs.iter().any(|&edge| merged[edge])).collect()
    }

    /// The sources that are read to the present first.
    pub(crate) fn preloaded_sources(&self) -> BTreeSet<usize> {
        let steps = self.steps.iter().filter(|step| step.role.preloads);
        steps.flat_map(|step| self.edges[step.inputs[1]].sources()).collect()
    }

    /// Carries a property of edges against the flow. `of_inputs` is told whether any of the step's outputs has it.
    fn upstream(&self, of_inputs: impl Fn(&Step, bool) -> bool) -> Vec<bool> {
        let mut edges = vec![false; self.edges.len()];
        for step in self.steps.iter().rev() {
            let holds = of_inputs(step, step.outputs.iter().any(|&edge| edges[edge]));
            step.inputs.iter().for_each(|&edge| edges[edge] = holds);
        }
        edges
    }
}
