//! Scripts with the rows that Flink gave for them. See `cases/README.md`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sluiceway::testing::Crashes;
use sluiceway_sql::Op;

use crate::{apply, describe, run, settings};

/// Gives `check` the folder and the script of each case.
fn each_case(check: impl Fn(&Path, &str) -> Result<(), String> + Sync) {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql/cases");
    let folders = fs::read_dir(&cases).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|folder| folder.join("query.sql").exists()).collect();
    assert!(folders.len() > 80);
    let failure = |folder: &PathBuf| {
        let script =
            fs::read_to_string(folder.join("query.sql")).unwrap().replace("'../", &format!("'{}/", cases.display()));
        check(folder, &script).err().map(|why| format!("{}: {why}\n", folder.file_name().unwrap().display()))
    };
    // Checkpoints mostly wait for the disk.
    let failures: String = std::thread::scope(|threads| {
        let share = |some| threads.spawn(move || <[_]>::iter(some).filter_map(failure).collect::<String>());
        Vec::from_iter(folders.chunks(12).map(share)).into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn each_gives_what_flink_gave() {
    each_case(|folder, script| match (fs::read_to_string(folder.join("error")), run(script, settings(3))) {
        (Ok(word), Err(error)) if error.to_string().contains(word.trim()) => Ok(()),
        (Ok(word), _) => Err(format!("expected an error with {word}")),
        (_, changes) => compare(folder, &changes.map_err(|error| error.to_string())?),
    });
}

#[test]
fn crashes_rescales_and_spills_change_no_change() {
    each_case(|folder, script| {
        if folder.join("error").exists() {
            return Ok(());
        }
        let crashes = Crashes::seeded(script.len() as u64).runs(1);
        compare(folder, &crashes.check(|job| describe(job, script).unwrap()).map_err(|error| error.to_string())?)
    });
}

fn compare(folder: &Path, changes: &[(Op, Value)]) -> Result<(), String> {
    if !folder.join("updating").exists() && changes.iter().any(|(op, _)| *op != Op::Insert) {
        return Err("it must only insert".to_owned());
    }
    let expected = fs::read_to_string(folder.join("expected.jsonl")).unwrap();
    let [found, expected] =
        [apply(changes), expected.lines().map(|line| line.parse().unwrap()).collect()].map(|mut rows: Vec<Value>| {
            rows.sort_by_cached_key(|row| rounded(row).to_string());
            rows
        });
    match found.iter().zip(&expected).find(|(found, expected)| !agree(found, expected)) {
        Some((found, expected)) => Err(format!("found {found} in place of {expected}")),
        None if found.len() != expected.len() => Err(format!("{} rows in place of {}", found.len(), expected.len())),
        None => Ok(()),
    }
}

/// So that rows which agree sort alike.
fn rounded(value: &Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => format!("{:.6e}", number.as_f64().unwrap() + 0.0).into(),
        Value::Array(parts) => parts.iter().map(rounded).collect(),
        Value::Object(members) => {
            Value::Object(members.iter().map(|(name, part)| (name.clone(), rounded(part))).collect())
        }
        _ => value.clone(),
    }
}

fn agree(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Number(a), Value::Number(b)) if b.is_f64() => {
            let (a, b) = (a.as_f64().unwrap(), b.as_f64().unwrap());
            (a - b).abs() <= 1e-9 * b.abs().max(1.0)
        }
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agree(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| agree(a, b))
        }
        _ => found == expected,
    }
}
