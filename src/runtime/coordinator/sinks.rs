//! Which guarantee each sink gives, and opening it accordingly.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sluiceway_checkpoint::Checkpoints;
use sluiceway_connector::{Error, Output, Result, SinkContext, Support};

use super::{OpenOutlet, Outlet};
use crate::runtime::graph::{Graph, OutletStep};
use crate::runtime::run::Run;
use crate::runtime::watch::Gated;
use crate::{Delivery, Settings};

/// The job's outlets, checked and ready to be opened by any number of attempts.
pub(crate) struct Sinks {
    /// By outlet: whether its output waits for checkpoints.
    publishes: Vec<bool>,
    overwrite: bool,
}

impl Sinks {
    /// Refuses an output that is also an input or another output, and checkpoints that would be read as input.
    pub(crate) fn check_paths(graph: &Graph, settings: &Settings) -> Result<()> {
        let reader_of = |path: &Path, is_folder| {
            let mut sources = graph.sources.iter().map(|entry| &entry.source);
            sources.find(|source| source.would_read(path, is_folder)).map(|source| source.info().name)
        };
        let folder = settings.checkpoints.as_ref().filter(|location| !location.contains("://"));
        let checkpoints = folder.map(|folder| resolve(folder.as_ref()));
        if let Some((folder, input)) = folder.zip(checkpoints.as_ref().and_then(|path| reader_of(path, false))) {
            return Err(Error::lasting(format_args!(
                "the checkpoints in {folder} would be read as part of the input {input}; put them elsewhere"
            )));
        }
        let inputs: Vec<_> = graph.sources.iter().flat_map(|entry| entry.source.info().paths).collect();
        let mut outputs = Vec::<PathBuf>::new();
        for path in graph.outlets.iter().filter_map(|entry| entry.outlet.destination()?.path()) {
            let output = resolve(&path);
            if output.exists() && !output.is_file() && !output.is_dir() {
                continue;
            }
            let overlaps = |other: &Path| output.starts_with(other) || other.starts_with(&output);
            let is_folder = output.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
            // A hard link has a path of its own.
            let is_same = |other: &Path| other.is_file() && same_file::is_same_file(other, &output).unwrap_or(false);
            let clash = match inputs.iter().find(|input| overlaps(&resolve(input)) || is_same(input)) {
                Some(input) if resolve(input) == output || is_same(input) => "is also the input".to_owned(),
                Some(input) => format!("overlaps the input {}", input.display()),
                None if let Some(input) = reader_of(&output, is_folder) => {
                    format!("would become part of the input {input}")
                }
                None if checkpoints.as_ref() == Some(&output) => "is also the folder of the checkpoints".to_owned(),
                None if outputs.contains(&output) => "is written twice".to_owned(),
                None => {
                    outputs.push(output);
                    continue;
                }
            };
            return Err(Error::lasting(format_args!("the output {} {clash}; choose another", path.display())));
        }
        Ok(())
    }

    pub(crate) fn prepare(run: &Run, mut checkpoints: Option<&mut Checkpoints>) -> Result<Self> {
        let (graph, &Settings { delivery, overwrite, .. }) = (&run.graph, &*run.settings);
        let wants_exactly_once = checkpoints.is_some() && delivery != Some(Delivery::AtLeastOnce);
        // Where the user asked for it by name, a weaker guarantee is an error and not a notice.
        let fall_short = |name: &str, why: &str| match delivery {
            Some(Delivery::ExactlyOnce) => {
                Err(Error::lasting(format_args!("{name} cannot give exactly-once delivery: {why}")))
            }
            _ => {
                tracing::info!("{name} does not give exactly-once delivery: {why}");
                Ok(())
            }
        };
        for info in graph.sources.iter().map(|entry| entry.source.info()) {
            if wants_exactly_once && !info.replayable {
                fall_short(&info.name, "it cannot be read again from exactly where a checkpoint left off")?;
            }
        }

        let mut publishes = Vec::new();
        for (entry, gate) in graph.outlets.iter().zip(&run.board.outlets) {
            let name = graph.name(entry.step);
            let Some(destination) = entry.outlet.destination() else {
                if wants_exactly_once {
                    fall_short(&format!("`{name}`"), "after a crash it is given the last records again")?;
                }
                publishes.push(false);
                continue;
            };
            let support = destination.prepare(&context(name, overwrite, checkpoints.as_deref()))?;
            if wants_exactly_once && let Support::IdenticalRepeats(why) | Support::AtLeastOnce(why) = &support {
                fall_short(&destination.name(), why)?;
            }
            let waits = wants_exactly_once && !matches!(support, Support::AtLeastOnce(_));
            if let Some(checkpoints) = checkpoints.as_deref_mut() {
                checkpoints.attach(name, Arc::new(Gated(destination, Arc::clone(gate))), overwrite, waits)?;
            }
            publishes.push(waits);
        }
        Ok(Self { publishes, overwrite })
    }

    pub(crate) fn all_publish(&self) -> bool {
        self.publishes.iter().all(|&publishes| publishes)
    }

    pub(crate) fn open(&self, graph: &Graph, checkpoints: Option<&Checkpoints>) -> Result<Vec<OpenOutlet>> {
        let open = |(entry, &publishes): (&OutletStep, _)| {
            let cx = context(graph.name(entry.step), self.overwrite, checkpoints);
            Ok(match &entry.outlet {
                Outlet::Callback(callback) => OpenOutlet::Callback(Arc::clone(callback)),
                _ if publishes => OpenOutlet::Pending(Output::default()),
                Outlet::Sink(sink) => OpenOutlet::AtOnce(sink.writer(&cx)?, Output::default()),
                Outlet::Rejects(sink) => OpenOutlet::AtOnce(sink.writer(&cx)?, Output::default()),
            })
        };
        graph.outlets.iter().zip(&self.publishes).map(open).collect()
    }
}

fn context(sink: &str, overwrite: bool, checkpoints: Option<&Checkpoints>) -> SinkContext {
    match checkpoints {
        Some(checkpoints) => checkpoints.sink_context(sink, overwrite),
        None => SinkContext { overwrite, ..SinkContext::fresh(format!("{:016x}", fastrand::u64(..))) },
    }
}

/// The path with links followed, as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = absolute.ancestors().find_map(|ancestor| {
        let mut resolved = ancestor.canonicalize().ok()?;
        resolved.extend(absolute.strip_prefix(ancestor).ok()?);
        Some(resolved)
    });
    resolved.unwrap_or(absolute)
}
