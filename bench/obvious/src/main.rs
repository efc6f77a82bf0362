//! Sluiceway as a first-time user would write it: `String` fields, every field decoded, and the system allocator.

mod jobs;
mod matchmaking;
mod state;

use std::process::ExitCode;

use clap::Parser;
use sluiceway::{JobArgs, Location, Settings};

#[derive(Parser)]
#[command(rename_all = "snake_case")]
enum Command {
    HotItems(JobArgs),
    UniqueVisitors(JobArgs),
    Dedup(JobArgs),
    IotAlarms {
        #[arg(long, value_name = "NAME=X", value_parser = limit)]
        above: (String, f64),
        #[command(flatten)]
        job: JobArgs,
    },
    Matchmaking {
        #[arg(long)]
        left: Location,
        #[arg(long)]
        right: Location,
        #[command(flatten)]
        settings: Settings,
    },
    BuildState(state::Args),
    RestoreState(state::Args),
}

fn main() -> sluiceway::Result<ExitCode> {
    let job = match Command::parse() {
        Command::HotItems(args) => jobs::hot_items(args),
        Command::UniqueVisitors(args) => jobs::unique_visitors(args),
        Command::Dedup(args) => jobs::dedup(args),
        Command::IotAlarms { above, job } => jobs::iot_alarms(job, above),
        Command::Matchmaking { left, right, settings } => matchmaking::job(left, right, settings),
        Command::BuildState(args) => return state::build(args).map(|()| ExitCode::SUCCESS),
        Command::RestoreState(args) => return state::restore(args).map(|()| ExitCode::SUCCESS),
    };
    Ok(job.main())
}

fn limit(text: &str) -> Result<(String, f64), &'static str> {
    text.split_once('=').and_then(|(name, limit)| Some((name.to_owned(), limit.parse().ok()?))).ok_or("expected NAME=X")
}
