//! The `sluiceway` command.

mod checkpoints;
mod run;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Sluiceway, a stream processor.
#[derive(Parser)]
#[command(name = "sluiceway", version)]
enum Command {
    Run(Box<run::Args>),
    Checkpoints(checkpoints::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(args) => run::run(*args),
        Command::Checkpoints(args) => checkpoints::run(&args, &mut io::stdout().lock()).map(|()| ExitCode::SUCCESS),
    };
    match result {
        Ok(status) => status,
        // Whoever read the output has seen enough, as `head` does.
        Err(error) if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            writeln!(io::stderr(), "error: {error}").ok();
            ExitCode::FAILURE
        }
    }
}
