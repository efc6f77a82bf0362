//! Scripts, run in this process.

mod cases;
mod changes;
mod checkpoints;
mod connectors;
#[cfg(feature = "parquet")]
mod parquet;
mod refusals;
mod rust;

use std::path::Path;

use serde_json::Value;
use sluiceway::{Job, Settings, Stream};
use sluiceway_sql::{Op, Session};

type Changes = Vec<(Op, Value)>;

fn settings(workers: usize) -> Settings {
    let mut settings = Settings::default();
    settings.parallelism = workers.try_into().ok();
    settings
}

/// The changes of a script's `SELECT`.
fn run(script: &str, settings: Settings) -> sluiceway::Result<Changes> {
    let job = Job::new("test", settings);
    let changes = describe(&job, script)?.collect();
    job.run().map(|_| changes.take())
}

fn describe(job: &Job, script: &str) -> sluiceway_sql::Result<Stream<(Op, Value)>> {
    Session::new().changes(job, script)
}

/// The rows that are left after the changes, in no order.
#[track_caller]
fn apply(changes: &[(Op, Value)]) -> Vec<Value> {
    let mut rows = Vec::new();
    for (op, row) in changes {
        if op.adds() {
            rows.push(row.clone());
        } else {
            rows.swap_remove(
                rows.iter().rposition(|kept| kept == row).unwrap_or_else(|| panic!("{row} was never sent")),
            );
        }
    }
    rows
}

/// The final rows of a script's `SELECT`, as sorted lines of JSON with sorted keys.
#[track_caller]
fn rows(script: &str) -> Vec<String> {
    let mut rows = Vec::from_iter(apply(&run(script, settings(2)).unwrap()).iter().map(Value::to_string));
    rows.sort();
    rows
}

/// `CREATE TABLE t`, for a new file in the folder.
fn table(folder: &Path, columns: &str, options: &str, contents: &str) -> String {
    let path = folder.join("t");
    std::fs::write(&path, contents).unwrap();
    format!("CREATE TABLE t ({columns}) WITH ('connector' = 'filesystem', 'path' = '{}', {options});\n", path.display())
}
