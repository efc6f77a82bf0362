//! The model job, and the judgement of what it leaves.
//!
//! Its state is a function of its position, so every restore can be checked. Its output is not: each record names the
//! process that made it and hashes all those before it, so output from two histories cannot pass for one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sluiceway_connector::{Destination, Error, ErrorKind, Output, Result, codec};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::sinks::{Kind, ModelSink};
use super::store;
use super::world::{Process, lock};
use crate::kept;
use crate::manifest::Checkpoint;
use crate::store::Object;
use crate::{Checkpoints, Entry, Location, Options, Restored, Segment, Snapshot, StepSnapshot, TableChanges};

const RECORDS: u64 = 40;
const STEP: &str = "step";
const TABLES: [&str; 3] = ["updated", "expiring", "growing"];

/// What one input record does to one table.
struct Change {
    key: [u8; 1],
    expires: i64,
    value: Option<Vec<u8>>,
}

impl Change {
    fn new(seed: u64, table: &str, position: u64) -> Self {
        let random = xxh3_64_with_seed(format!("{table}{position}").as_bytes(), seed);
        let key = [if table == "growing" { position } else { random % 12 } as u8];
        let expires = if table == "expiring" { (position + u64::from(key[0])) as i64 } else { i64::MAX };
        let deletes = table != "growing" && (random >> 8).is_multiple_of(3);
        Self { key, expires, value: (!deletes).then(|| vec![position as u8; (random >> 16) as usize % 20]) }
    }

    fn entry(&self) -> Entry<'_> {
        // Few hashes, so that keys collide.
        let hash = xxh3_64(&self.key) & 0xe0 << 56;
        Entry { hash, expires: self.expires, key: &self.key, value: self.value.as_deref() }
    }
}

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

fn apply(contents: &mut Contents, entry: Entry<'_>) {
    match entry.value {
        Some(value) => contents.insert(entry.key.to_vec(), value.to_vec()),
        None => contents.remove(entry.key),
    };
}

fn contents_at(seed: u64, table: &str, position: u64) -> Contents {
    let mut contents = Contents::new();
    let changes = (0..position).map(|earlier| Change::new(seed, table, earlier));
    changes.filter(|change| change.expires > position as i64).for_each(|change| apply(&mut contents, change.entry()));
    contents
}

/// One start of the job. Returns whether it saw the job to its end.
pub(super) fn run(process: &Arc<Process>) -> Result<bool> {
    let options = Options { job: "model".into(), ..Options::default() };
    let mut checkpoints = Checkpoints::open_on(store::open(process), &options, &Default::default(), process.clone())?;
    for kind in Kind::ALL {
        checkpoints.attach(&kind.name(), Arc::new(ModelSink::new(process, kind)), true, kind != Kind::Log)?;
    }
    loop {
        match work(process, &mut checkpoints) {
            Ok(finished) => return checkpoints.close(None).map(|()| finished),
            Err(error) if error.kind() == ErrorKind::Passing && process.world.one_in(2) => {}
            Err(error) => return checkpoints.close(None).map_or(Err(error.clone()), |()| Err(error)),
        }
    }
}

fn work(process: &Arc<Process>, checkpoints: &mut Checkpoints) -> Result<bool> {
    let world = &process.world;
    let give_up = &|| world.one_in(2);
    checkpoints.recover(give_up)?;
    let (mut position, mut chain) = match checkpoints.restored() {
        Some(restored) if restored.finished() => return Ok(true),
        Some(restored) => restore(process, &restored)?,
        None => checkpoints.commit(snapshot(process, 0, 0, 0)?, give_up).map(|_| (0, 0))?,
    };
    let mut log = ModelSink::new(process, Kind::Log).writer(&checkpoints.sink_context(&Kind::Log.name(), true))?;
    while position < RECORDS {
        if world.one_in(20) {
            return Ok(false);
        }
        let start = position;
        position = RECORDS.min(position + world.below(7));
        let mut output = Output::default();
        for index in start..position {
            let record = codec::encode(&(index, process.id, chain))?;
            chain = xxh3_64(&record);
            output.push(b"", &record);
        }
        log.write(&output)?;
        let outputs = [Kind::Table, Kind::File].map(|kind| (kind.name(), output.clone())).into();
        checkpoints.commit(Snapshot { outputs, ..snapshot(process, start, position, chain)? }, give_up)?;
    }
    Ok(true)
}

fn snapshot(process: &Process, start: u64, end: u64, chain: u64) -> Result<Snapshot> {
    let seed = process.world.seed;
    let tables = TABLES.map(|table| {
        let mut segments = [(); 2].map(|()| Segment::default());
        for change in (start..end).map(|position| Change::new(seed, table, position)) {
            segments[(change.entry().hash >> 63) as usize].push(change.entry());
        }
        // The estimate may be far off.
        let live = contents_at(seed, table, end).len() as u64 * process.world.below(3);
        (table.to_owned(), TableChanges { segments: segments.into(), live, expired_through: end as i64 })
    });
    let step = StepSnapshot { shape: String::new(), value: codec::encode(&(end, chain))?, tables: tables.into() };
    Ok(Snapshot { steps: [(STEP.to_owned(), step)].into(), outputs: BTreeMap::new(), finished: end == RECORDS })
}

fn restore(process: &Process, restored: &Restored) -> Result<(u64, u64)> {
    let (position, chain) = codec::decode(&restored.step(STEP).expect("the step is stored").value)?;
    let border = process.world.below(u64::MAX);
    for table in TABLES {
        let mut contents = Contents::new();
        for hashes in [0..=border, border + 1..=u64::MAX] {
            restored.replay(STEP, table, hashes, &mut |entry| {
                apply(&mut contents, entry);
                Ok(())
            })?;
        }
        if contents != contents_at(process.world.seed, table, position) {
            return Err(Error::lasting(format_args!("`{table}` is wrong at {position}")));
        }
    }
    Ok((position, chain))
}

/// What `sluiceway checkpoints` does beside a running job.
pub(super) fn keep_from_outside(process: &Arc<Process>) -> Result<bool> {
    let location = Location { store: store::open(process) };
    let name = process.id.to_string();
    match location.keep(&name) {
        Err(error) if error == kept::no_checkpoint(&location.store) => {}
        kept => drop(kept.and_then(|_| location.verify_kept(&name))?),
    }
    Ok(false)
}

/// Runs the finished job once more, and checks the destinations and the store.
pub(super) fn judge(process: &Arc<Process>) -> Result<bool> {
    let ensure = |holds: bool, what: &str| if holds { Ok(()) } else { Err(Error::lasting(what)) };
    let store = store::open(process);
    while let Err(error) = Checkpoint::newest(&store) {
        ensure(store::remove_torn(&process.world, &error.to_string()), &error.to_string())?;
    }
    while !run(process)? {}

    let destinations = lock(&process.world.destinations);
    for kind in [Kind::Table, Kind::File] {
        let mut chain = 0;
        for (index, record) in (0..).zip(destinations.records(kind)) {
            let (found, _, before): (u64, u64, u64) = codec::decode(record)?;
            ensure((found, before) == (index, chain), &format!("{kind:?} is wrong at {index}, with record {found}"))?;
            chain = xxh3_64(record);
        }
        ensure(
            destinations.records(kind).len() as u64 == RECORDS,
            &format!("{kind:?} has too few or too many records"),
        )?;
    }
    let logged = destinations.records(Kind::Log).iter().map(|record| Ok(codec::decode::<(u64, u64, u64)>(record)?.0));
    ensure(logged.collect::<Result<BTreeSet<_>>>()? == (0..RECORDS).collect(), "the log has lost records")?;

    let left = store.list()?.iter().filter_map(|name| Object::parse(name)).count();
    ensure(left == 1, "more than the last manifest is left").map(|()| true)
}
