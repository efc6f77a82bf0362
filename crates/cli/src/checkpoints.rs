//! `sluiceway checkpoints`.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use bytesize::ByteSize;
use clap::Subcommand;
use sluiceway::inspect::State;
use sluiceway_checkpoint::{Location, Summary};

use crate::{Result, positions};

const EXAMPLES: &str = "Examples:
  sluiceway checkpoints state/
  sluiceway checkpoints s3://jobs/clicks verify
  sluiceway checkpoints state/ keep before-upgrade
  sluiceway checkpoints state/ state dedup --kept before-upgrade";

/// Lists, verifies, prints or keeps a job's checkpoints, without disturbing it if it is running
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The job's checkpoint location: a folder, or s3://BUCKET/PATH.
    #[arg(value_name = "URI")]
    location: String,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the newest checkpoint and the kept ones, with their steps, source positions and sinks (the default).
    List,
    /// Read them all through, and check every checksum.
    Verify,
    /// Print a step's state as JSON Lines, with an object for each key.
    State {
        /// The step's name, as `list` shows it.
        step: String,
        /// Read this kept checkpoint, in place of the newest.
        #[arg(long, value_name = "NAME")]
        kept: Option<String>,
    },
    /// Keep the newest checkpoint under a name, safe from clean-up.
    Keep {
        /// Up to 64 letters, digits, dots, hyphens and underscores.
        name: String,
    },
    /// Delete a kept checkpoint.
    Forget {
        /// The name that it was kept under.
        name: String,
    },
}

pub(crate) fn run(args: &Args, out: &mut dyn Write) -> Result {
    let location = Location::open(&args.location)?;
    match args.action.as_ref().unwrap_or(&Action::List) {
        Action::List => {
            let newest = location.newest().transpose();
            report(&args.location, newest, location.kept()?, out, describe)
        }
        Action::Verify => {
            let newest = location.newest().transpose().map(|_| location.verify());
            let kept = location.kept()?.into_iter().map(|(name, _)| (name.clone(), location.verify_kept(&name)));
            report(&args.location, newest, kept, out, |summary, out| {
                writeln!(out, "checkpoint {} is sound ({} of state)", summary.number, state_size(summary))
            })
        }
        Action::State { step, kept } => print_state(&args.location, kept.as_deref(), step, out),
        Action::Keep { name } => {
            let number = location.keep(name)?.number;
            Ok(writeln!(out, "kept checkpoint {number} as {}#{name}", args.location)?)
        }
        Action::Forget { name } => {
            location.forget(name)?;
            Ok(writeln!(out, "forgot {}#{name}", args.location)?)
        }
    }
}

fn print_state(location: &str, kept: Option<&str>, step: &str, out: &mut dyn Write) -> Result {
    let (mut out, mut failure) = (BufWriter::new(out), None);
    let printed = State { location, kept, step, spell: &sluiceway_sql::stored_row }
        .each(&mut |line| writeln!(out, "{line}").map_err(|cause| sluiceway::Error::lasting(failure.insert(cause))));
    // A closed pipe must be told from other failures.
    failure.map_or(Ok(()), Err)?;
    printed?;
    Ok(out.flush()?)
}

/// Shows every checkpoint before it fails for any, since a sound one is the way out of a damaged one.
fn report<E: Display>(
    location: &str,
    newest: Option<std::result::Result<Summary, E>>,
    kept: impl IntoIterator<Item = (String, std::result::Result<Summary, E>)>,
    out: &mut dyn Write,
    show: impl Fn(&Summary, &mut dyn Write) -> io::Result<()>,
) -> Result {
    let newest = newest.map(|newest| ("newest".to_owned(), newest));
    let kept = kept.into_iter().map(|(name, kept)| (format!("kept as {name}"), kept));
    let (mut all, mut failed) = (0, 0);
    for (title, checkpoint) in newest.into_iter().chain(kept) {
        all += 1;
        match checkpoint {
            Ok(summary) => write!(out, "{title}: ").and_then(|()| show(&summary, out))?,
            Err(error) => {
                failed += 1;
                writeln!(io::stderr(), "{title}: {error}")?;
            }
        }
    }
    match (all, failed) {
        (0, _) => Err(format!("{location} holds no checkpoint").into()),
        (_, 0) => Ok(()),
        _ => Err(format!("{failed} of {all} checkpoints cannot be read").into()),
    }
}

fn describe(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let Summary { job, number, steps, sinks, .. } = summary;
    write!(out, "checkpoint {number} of {job}, {} of state", state_size(summary))?;
    if let Some(origin) = &summary.started_from {
        write!(out, ", started from {origin}")?;
    }
    writeln!(out, "{}", if summary.finished { ", finished" } else { "" })?;

    let names = steps.iter().map(|step| &step.name).chain(sinks.iter().map(|sink| &sink.name));
    let width = names.map(|name| name.chars().count()).max().unwrap_or(0);
    for step in steps {
        writeln!(
            out,
            "  step {:width$}  {:>10} entries  {:>10}  {}",
            step.name,
            step.entries,
            ByteSize(step.bytes).to_string(),
            step.shape
        )?;
        if step.shape.starts_with("reading ") {
            positions::describe(&step.value).iter().try_for_each(|line| writeln!(out, "       {line}"))?;
        }
    }
    for sink in sinks {
        let progress = match sink.published {
            Some(published) => format!("{published} records published, {} pending", sink.pending),
            None => "written at least once".to_owned(),
        };
        writeln!(out, "  sink {:width$}  {}: {progress}", sink.name, sink.destination)?;
    }
    Ok(())
}

fn state_size(summary: &Summary) -> ByteSize {
    ByteSize(summary.steps.iter().map(|step| step.bytes).sum())
}
