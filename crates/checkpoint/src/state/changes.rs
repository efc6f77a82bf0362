use std::collections::BTreeMap;
use std::mem;

use sluiceway_connector::Result;

use super::{Buffer, Packer, Run, Segment, Table};
use crate::manifest::Manifest;
use crate::{StepSnapshot, StoredStep, TableChanges};

/// Stores a snapshot's changes as one new run per table, and makes `manifest` describe the result.
pub(crate) fn apply(
    manifest: &mut Manifest,
    steps: BTreeMap<String, StepSnapshot>,
    packer: &mut Packer<'_>,
    small_bytes: usize,
) -> Result<()> {
    let mut previous = mem::take(&mut manifest.steps);
    let mut changes = Vec::new();
    for (name, StepSnapshot { shape, value, tables }) in steps {
        let mut stored =
            previous.remove(&name).filter(|step| step.shape == shape).map(|step| step.tables).unwrap_or_default();
        stored.retain(|table, _| tables.contains_key(table));
        for table in tables.keys() {
            stored.entry(table.clone()).or_default();
        }
        changes.extend(tables.into_values());
        manifest.steps.insert(name, StoredStep { shape, value, tables: stored });
    }

    // Both are in order of step and then of table.
    let tables = manifest.steps.values_mut().flat_map(|step| step.tables.values_mut());
    let size = |changes: &TableChanges| changes.segments.iter().map(Segment::size).sum::<usize>();
    let (small, large): (Vec<_>, Vec<_>) = tables.zip(changes).partition(|(_, changes)| size(changes) < small_bytes);
    // Small changes share an object, to save writes. Large ones do not, or a quiet table would keep them from deletion.
    for (table, changes) in large {
        add_run(table, changes, manifest.number, packer, small_bytes)?;
        packer.flush()?;
    }
    for (table, changes) in small {
        add_run(table, changes, manifest.number, packer, small_bytes)?;
    }
    packer.flush()
}

fn add_run(
    table: &mut Table,
    changes: TableChanges,
    number: u64,
    packer: &mut Packer<'_>,
    small_bytes: usize,
) -> Result<()> {
    let TableChanges { segments, live, expired_through } = changes;
    let (mut blocks, mut waiting) = (Vec::new(), None::<Buffer>);
    for buffer in segments.into_iter().flat_map(Segment::into_buffers) {
        let buffer = buffer?;
        match &mut waiting {
            _ if buffer.contents.expires <= expired_through => {}
            // Joining small neighbours keeps the manifest from growing with the number of workers.
            Some(joined) if joined.bytes.len() + buffer.bytes.len() < small_bytes => joined.append(&buffer),
            _ => blocks.extend(waiting.replace(buffer).map(|buffer| packer.add(buffer)).transpose()?),
        }
    }
    blocks.extend(waiting.map(|buffer| packer.add(buffer)).transpose()?);
    table.runs.push(Run { number, sorted: false, expired_through, blocks });
    table.live = live;
    table.expire(expired_through);
    Ok(())
}
