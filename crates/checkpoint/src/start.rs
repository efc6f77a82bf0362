//! Taking over a location, and choosing the checkpoint to go on from.

use std::collections::BTreeMap;

use sluiceway_connector::{Error, Result};

use crate::Summary;
use crate::epoch::Epoch;
use crate::host::Host;
use crate::kept::Kept;
use crate::manifest::{self, Checkpoint, Manifest, Origin};
use crate::store::{DataId, IfAbsent, Store};

/// Where a job keeps its checkpoints.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A folder, or `s3://BUCKET/PATH`.
    pub location: String,
    /// The job's name. Another job's checkpoints are refused.
    pub job: String,
    /// A kept checkpoint to start from: `LOCATION#NAME`, or `NAME` in this location. Once the location holds a run that
    /// started from it, that run resumes instead.
    pub start_from: Option<String>,
}

/// What a run needs of a location before it takes it over.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    /// Judges the checkpoint that the run would start from. It may be asked again, about a newer one.
    pub fits: &'a dyn Fn(&Summary) -> Result<()>,
    /// The name under which the run will keep its last checkpoint.
    pub keep_as: Option<&'a str>,
}

impl Default for Conditions<'_> {
    fn default() -> Self {
        Self { fits: &|_| Ok(()), keep_as: None }
    }
}

pub(crate) enum Start {
    Fresh,
    Resumed(Checkpoint),
    /// From a kept checkpoint, which will supersede the location's own.
    FromKept {
        kept: Checkpoint,
        superseded: Box<Checkpoint>,
    },
}

pub(crate) fn take_over(
    store: Store,
    options: &Options,
    conditions: &Conditions<'_>,
    host: &dyn Host,
) -> Result<(Epoch, Start)> {
    // All that can be refused is refused before the claim, so that a mistyped command stops no running job.
    let mut newest = Checkpoint::newest(&store)?;
    if let Some((_, checkpoint)) = &newest {
        check_job(&store, &checkpoint.manifest, options)?;
    }
    let origin = newest.as_ref().and_then(|(_, checkpoint)| checkpoint.manifest.origin.as_ref());
    let wanted = options.start_from.as_ref().filter(|&name| origin.is_none_or(|origin| origin.name != *name));
    let kept = wanted.map(|name| find_kept(&store, name, options)).transpose()?;
    let fits = |checkpoint: &Checkpoint| (conditions.fits)(&Summary::of(checkpoint));
    let expected = match &kept {
        Some((_, kept)) if is_new_origin(origin, kept) => Some(kept),
        _ => newest.as_ref().map(|(_, checkpoint)| checkpoint),
    };
    expected.map(fits).transpose()?;
    if let Some(name) = conditions.keep_as {
        // A finished job run again has nothing new to keep.
        Kept::at(&store, name)?.holds(expected.filter(|checkpoint| checkpoint.manifest.finished))?;
    }

    let seen = newest.as_ref().map(|(id, _)| *id);
    let epoch = Epoch::claim(store, seen.map_or(0, |id| id.epoch), host.random()?)?;
    // Until the claim, an older run could still complete checkpoints.
    if manifest::newest_in(&epoch.store.list()?) != seen {
        newest = Checkpoint::newest(&epoch.store)?;
        if let Some((_, checkpoint)) = &newest {
            check_job(&epoch.store, &checkpoint.manifest, options)?;
        }
    }

    let newest = newest.map(|(_, checkpoint)| checkpoint);
    let origin = newest.as_ref().and_then(|checkpoint| checkpoint.manifest.origin.as_ref());
    let kept = kept.filter(|(_, kept)| is_new_origin(origin, kept));
    kept.as_ref().map(|(_, kept)| kept).or(newest.as_ref()).map(fits).transpose()?;
    let start = match (kept, wanted) {
        (Some((source, mut kept)), Some(name)) => {
            import(&source, &mut kept.manifest, &epoch)?;
            kept.manifest.origin = Some(Origin { name: name.clone(), fingerprint: kept.manifest.fingerprint() });
            let superseded = Box::new(newest.unwrap_or_default());
            kept.manifest.epoch_offset = kept.manifest.sink_epoch.max(superseded.manifest.epoch_offset);
            Start::FromKept { kept, superseded }
        }
        _ => newest.map_or(Start::Fresh, Start::Resumed),
    };
    Ok((epoch, start))
}

fn is_new_origin(origin: Option<&Origin>, kept: &Checkpoint) -> bool {
    origin.is_none_or(|origin| origin.fingerprint != kept.manifest.fingerprint())
}

fn check_job(store: &Store, manifest: &Manifest, options: &Options) -> Result<()> {
    if manifest.job == options.job {
        return Ok(());
    }
    Err(Error::lasting(format_args!(
        "{store} holds checkpoints of the job `{}`, not of `{}`; give each job a location of its own",
        manifest.job, options.job
    )))
}

fn find_kept(store: &Store, address: &str, options: &Options) -> Result<(Store, Checkpoint)> {
    let kept = match address.rsplit_once('#') {
        Some((location, name)) => Kept::at(&Store::open(location, IfAbsent::Fail)?, name)?,
        None => Kept::at(store, address)?,
    };
    let checkpoint = kept.require()?;
    check_job(&kept.store, &checkpoint.manifest, options)?;
    Ok((kept.store, checkpoint))
}

/// Copies a kept checkpoint's objects into the location, so that it can be forgotten while the run goes on.
fn import(source: &Store, manifest: &mut Manifest, epoch: &Epoch) -> Result<()> {
    // Damage must show now, before this checkpoint supersedes a sound one.
    manifest.blocks().try_for_each(|block| block.read(source).map(drop))?;
    let write = epoch.next_write();
    let mut copies = BTreeMap::new();
    for (part, object) in (0..).zip(manifest.objects()) {
        let (name, copy) = (object.to_string(), DataId { write, part });
        let bytes = source.read(&name)?.ok_or_else(|| source.missing(&name))?;
        epoch.store.create(&copy.to_string(), &[bytes])?;
        copies.insert(object, copy);
    }
    let runs = manifest.steps.values_mut().flat_map(|step| step.tables.values_mut()).flat_map(|table| &mut table.runs);
    runs.flat_map(|run| &mut run.blocks).for_each(|block| block.object = copies[&block.object]);
    Ok(())
}
