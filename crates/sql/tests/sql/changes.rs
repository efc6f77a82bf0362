//! Updating queries against slow models, after every row of their input.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sluiceway::Job;
use sluiceway_sql::{Op, Session};

use crate::{Changes, apply, settings};

/// A key, and a value that may be null.
type Input = (i64, Option<i64>);

const LATEST: &str = "CREATE VIEW latest AS SELECT k, v FROM (
    SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY now DESC) AS n FROM t) WHERE n = 1;";

fn changes(query: &str, input: &[Input], workers: usize) -> Changes {
    let (job, mut sql) = (Job::new("changes", settings(workers)), Session::new());
    let records = job.iter(input.to_vec()).map(|(k, v)| json!({"k": k, "v": v}));
    sql.table("t", "k INT, v INT, now AS PROCTIME()", records).unwrap();
    let changes = sql.changes(&job, &format!("{LATEST} {query}")).unwrap().collect();
    job.run().unwrap();
    changes.take()
}

/// `model` gives the query's rows from each key's latest value. They must be the final ones, and every row that the
/// query ever adds must be among those for some start of the input.
#[track_caller]
fn check(query: &str, model: impl Fn(&[Input]) -> Vec<Value>) {
    let spelled = |rows: Vec<Value>| {
        let mut rows = Vec::from_iter(rows.iter().map(Value::to_string));
        rows.sort();
        rows
    };
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut input: Vec<_> = (0..130).map(|_| (rng.i64(0..12), Some(rng.i64(-1..8)).filter(|&v| v >= 0))).collect();
        // The same value again is an update only if the clock has moved meanwhile.
        let mut latest = BTreeMap::new();
        input.retain(|&(k, v)| latest.insert(k, v) != Some(v));
        let after = |rows: usize| spelled(model(&Vec::from_iter(BTreeMap::from_iter(input[..rows].iter().copied()))));
        let found = changes(query, &input, 3);
        assert_eq!(spelled(apply(&found)), after(input.len()));
        let once_true: BTreeSet<_> = (1..=input.len()).flat_map(after).collect();
        found.iter().for_each(|(op, row)| assert!(once_true.contains(&row.to_string()), "{op:?} {row} was never true"));
        assert_eq!(found, changes(query, &input, 1));
    }
}

#[test]
fn an_aggregate_of_updates() {
    check(
        "SELECT k % 3 AS g, COUNT(*) AS n, SUM(v) AS s, MAX(v) AS m, COUNT(DISTINCT v) AS d FROM latest GROUP BY k % 3",
        |rows| {
            let group = |g| {
                let members = Vec::from_iter(rows.iter().filter(|(k, _)| k % 3 == g));
                let values = || members.iter().filter_map(|(_, v)| *v);
                let (s, d) = (values().reduce(|a, b| a + b), BTreeSet::from_iter(values()).len());
                (!members.is_empty()).then(|| json!({"g": g, "n": members.len(), "s": s, "m": values().max(), "d": d}))
            };
            (0..3).filter_map(group).collect()
        },
    );
}

#[test]
fn a_top_of_updates() {
    let top = |rows: &[Input]| {
        let mut rows = rows.to_vec();
        rows.sort_by_key(|&(k, v)| (std::cmp::Reverse(v), k));
        rows.into_iter().take(4)
    };
    let numbered = "SELECT * FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY v DESC, k) AS n FROM latest) WHERE n <= 4";
    check(numbered, |rows| top(rows).zip(1..).map(|((k, v), n)| json!({"k": k, "v": v, "n": n})).collect());
    check("SELECT * FROM latest ORDER BY v DESC, k LIMIT 4", |rows| {
        top(rows).map(|(k, v)| json!({"k": k, "v": v})).collect()
    });
}

#[test]
fn outer_joins_of_a_table_with_itself() {
    let pairs = |a: &Input, b: &Input| a.1.is_some() && a.1 == b.1 && a.0 <= b.0 && (a.0 + b.0) % 3 > 0;
    for (kind, keeps) in
        [("", [false, false]), ("LEFT", [true, false]), ("RIGHT", [false, true]), ("FULL", [true, true])]
    {
        let condition = "a.v = b.v AND a.k <= b.k AND (a.k + b.k) % 3 > 0";
        check(&format!("SELECT a.k AS a, b.k AS b FROM latest a {kind} JOIN latest b ON {condition}"), |rows| {
            let both =
                rows.iter().flat_map(|a| rows.iter().filter(move |b| pairs(a, b)).map(move |b| (Some(a.0), Some(b.0))));
            let left = rows.iter().filter(|a| keeps[0] && !rows.iter().any(|b| pairs(a, b))).map(|a| (Some(a.0), None));
            let right =
                rows.iter().filter(|b| keeps[1] && !rows.iter().any(|a| pairs(a, b))).map(|b| (None, Some(b.0)));
            both.chain(left).chain(right).map(|(a, b)| json!({"a": a, "b": b})).collect()
        });
    }
}

#[test]
fn in_and_not_in_with_nulls() {
    let values = |rows: &[Input]| Vec::from_iter(rows.iter().filter(|(k, _)| *k < 3).map(|(_, v)| *v));
    check("SELECT k FROM latest WHERE v IN (SELECT v FROM latest WHERE k < 3)", |rows| {
        rows.iter().filter(|(_, v)| v.is_some() && values(rows).contains(v)).map(|(k, _)| json!({"k": k})).collect()
    });
    check("SELECT k FROM latest WHERE v NOT IN (SELECT v FROM latest WHERE k < 3)", |rows| {
        let differs = |v: &Option<i64>| values(rows).iter().all(|other| v.is_some() && other.is_some() && other != v);
        rows.iter().filter(|(_, v)| differs(v)).map(|(k, _)| json!({"k": k})).collect()
    });
}

#[test]
fn the_rows_of_one_record_count_together() {
    let found = changes("SELECT COUNT(*) AS n FROM t, UNNEST(ARRAY[k, v, 7]) AS e (x)", &[(1, None), (2, None)], 2);
    assert_eq!(
        found,
        [(Op::Insert, json!({"n": 3})), (Op::UpdateBefore, json!({"n": 3})), (Op::UpdateAfter, json!({"n": 6}))]
    );
}
