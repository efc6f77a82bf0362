//! `peer-loop JOB FILE [RIGHT_FILE]`: each job by hand on two threads, with its default flags, into owned serde structs.
//!
//! There is no framework, no checkpoint and no late record: it assumes the generator's inputs.

mod dedup;
mod hot_items;
mod io;
mod iot_alarms;
mod matchmaking;
mod threads;
mod unique_visitors;

use crate::io::Input;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let mut args = std::env::args().skip(1);
    let job = args.next().unwrap_or_default();
    let inputs: Vec<Input> = args.map(|path| Input::open(&path)).collect();
    match (job.as_str(), &inputs[..]) {
        ("hot_items", [input]) => hot_items::run(input),
        ("unique_visitors", [input]) => unique_visitors::run(input),
        ("dedup", [input]) => dedup::run(input),
        ("iot_alarms", [input]) => iot_alarms::run(input),
        ("matchmaking", [left, right]) => matchmaking::run([left, right]),
        _ => panic!("usage: peer-loop JOB FILE [RIGHT_FILE]"),
    }
}
