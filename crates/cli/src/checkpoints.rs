//! `sluiceway checkpoints`.

use std::fmt::Display;
use std::io::{self, Write};

use clap::Subcommand;
use sluiceway_checkpoint::{Location, Summary};

use crate::Result;

/// List, verify or keep a job's checkpoints, without disturbing it if it is running.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The job's checkpoint location: a folder, or s3://BUCKET/PATH.
    #[arg(value_name = "URI")]
    location: String,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the newest checkpoint and the kept ones, with their steps and sinks (the default).
    List,
    /// Read them all through, and check every checksum.
    Verify,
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
                writeln!(out, "checkpoint {} is sound ({} of state)", summary.number, size(state_bytes(summary)))
            })
        }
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
    write!(out, "checkpoint {number} of {job}, {} of state", size(state_bytes(summary)))?;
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
            size(step.bytes),
            step.shape
        )?;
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

fn state_bytes(summary: &Summary) -> u64 {
    summary.steps.iter().map(|step| step.bytes).sum()
}

fn size(bytes: u64) -> String {
    match bytes.max(1).ilog(1024).min(4) {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}",
            bytes as f64 / 1024_f64.powi(power as i32),
            ["KiB", "MiB", "GiB", "TiB"][power as usize - 1]
        ),
    }
}
