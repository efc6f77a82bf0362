//! Runs a model job on the real protocol while its store and sinks fail, and checks that nothing is lost or doubled.
//!
//! `SLUICEWAY_SEEDS=10000` runs that many seeds, and `SLUICEWAY_SEED=17` replays one and prints its steps.

mod job;
mod sinks;
mod store;
mod world;

use std::collections::BTreeSet;

use self::world::{Bug, Fault, Plan, Report, World};

const QUICK_SEEDS: u64 = 300;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

#[track_caller]
fn passes(seed: u64, plan: Plan) -> Report {
    let report = World::run(seed, plan, None);
    if let Some(violation) = &report.violation {
        panic!("{}\nseed {seed}, {plan:?}: {violation}", report.trace.join("\n"));
    }
    report
}

#[test]
fn each_fault_at_each_step_loses_and_doubles_nothing() {
    let steps = passes(0, Plan::Calm).steps;
    assert!(steps > 50, "only {steps} steps");
    for (step, fault) in (0..steps).flat_map(|step| Fault::ALL.map(|fault| (step, fault))) {
        assert_eq!(passes(0, Plan::Once(step, fault)).faults.len(), 1);
    }
    println!("{steps} steps");
}

#[test]
fn storms_of_faults_lose_and_double_nothing() {
    if let Some(seed) = variable("SLUICEWAY_SEED") {
        return println!("{}", passes(seed, Plan::Storm).trace.join("\n"));
    }
    let seeds = variable("SLUICEWAY_SEEDS").unwrap_or(QUICK_SEEDS).max(QUICK_SEEDS);
    let faults: Vec<_> = (0..seeds).flat_map(|seed| passes(seed, Plan::Storm).faults).collect();
    println!("{seeds} seeds, {} faults", faults.len());

    let met: BTreeSet<_> = faults.into_iter().collect();
    let steps = ["list", "read claim", "write claim", "read manifest", "write manifest", "delete manifest"];
    let more = ["read state", "write state", "delete state", "open", "publish", "append"];
    for (step, fault) in steps.iter().chain(&more).flat_map(|step| Fault::ALL.map(|fault| (step, fault))) {
        assert!(met.contains(&(step.to_string(), fault)), "no seed met {fault:?} at `{step}`");
    }
}

#[test]
fn a_seed_replays_step_for_step() {
    for seed in 0..10 {
        assert_eq!(passes(seed, Plan::Storm).trace, passes(seed, Plan::Storm).trace);
    }
}

#[test]
fn planted_bugs_are_caught() {
    for bug in Bug::ALL {
        let caught =
            (0..QUICK_SEEDS).find_map(|seed| Some((seed, World::run(seed, Plan::Storm, Some(bug)).violation?)));
        let (seed, violation) = caught.unwrap_or_else(|| panic!("{bug:?} went unnoticed"));
        println!("{bug:?}, seed {seed}: {violation}");
    }
}
