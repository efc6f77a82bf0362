//! Sessions, an interval join, timers and async calls, written as the examples are.

mod calls;
mod jobs;

use std::process::ExitCode;

use clap::Parser;
use sluiceway::{JobArgs, Location, Settings};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(rename_all = "snake_case")]
enum Command {
    Sessions(JobArgs),
    Timers(JobArgs),
    IntervalJoin {
        #[arg(long)]
        left: Location,
        #[arg(long)]
        right: Location,
        #[command(flatten)]
        settings: Settings,
    },
    Calls(calls::Args),
}

fn main() -> sluiceway::Result<ExitCode> {
    let job = match Command::parse() {
        Command::Sessions(args) => jobs::sessions(args),
        Command::Timers(args) => jobs::timers(args),
        Command::IntervalJoin { left, right, settings } => jobs::interval_join(left, right, settings),
        Command::Calls(args) => return calls::compare(args).map(|()| ExitCode::SUCCESS),
    };
    Ok(job.main())
}
