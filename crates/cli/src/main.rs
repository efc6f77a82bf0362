//! The `sluiceway` command.

mod checkpoints;
mod positions;
mod run;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const EXAMPLES: &str = "Examples:
  sluiceway run -c \"SELECT behavior, COUNT(*) FROM 'actions.jsonl' GROUP BY behavior\"
  sluiceway run job.sql --checkpoints state/ --web
  sluiceway checkpoints state/
  sluiceway completions bash > ~/.local/share/bash-completion/completions/sluiceway";

/// Sluiceway, a stream processor
#[derive(Parser)]
#[command(name = "sluiceway", version, after_help = EXAMPLES)]
enum Command {
    Run(Box<run::Args>),
    Checkpoints(checkpoints::Args),
    /// Prints the script with which a shell completes this command
    Completions {
        /// Which shell it is for
        shell: Shell,
    },
}

fn complete(shell: Shell) -> Result<ExitCode> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "sluiceway", &mut script);
    Ok(io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)?)
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(args) => run::run(*args),
        Command::Checkpoints(args) => checkpoints::run(&args, &mut io::stdout().lock()).map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => complete(shell),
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
