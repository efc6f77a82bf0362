//! `sluiceway run`.

use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;
use sluiceway::Settings;
use sluiceway_sql::{Output, Place, Session};

use crate::Result;

const EXAMPLES: &str = "Examples:
  sluiceway run -c \"SELECT behavior, COUNT(*) FROM 'actions.jsonl' GROUP BY behavior\"
  sluiceway run job.sql --checkpoints state/ --rejects rejects.jsonl --web
  sluiceway run tables.sql -c 'EXPLAIN SELECT COUNT(*) FROM orders'";

/// Runs a script of Flink SQL
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("follow", |flag| flag.hide(true)))]
pub(crate) struct Args {
    /// The script's file. Without its extension, it names the job
    #[arg(required_unless_present = "command", value_hint = ValueHint::FilePath)]
    script: Option<PathBuf>,

    /// The script itself, or what follows the file's. In it, a file's name in single quotes is a table
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Option<String>,

    /// Print each change to a SELECT's rows, as {"op":"+I","row":{…}} with +I, -U, +U or -D
    #[arg(long)]
    changelog: bool,

    #[command(flatten)]
    settings: Settings,
}

pub(crate) fn run(Args { script, command, changelog, mut settings }: Args) -> Result<ExitCode> {
    if settings.out_of_orderness.is_some() {
        return Err("a script states its disorder with WATERMARK, not --out-of-orderness".into());
    } else if settings.follow {
        return Err("a script follows files with the option 'source.monitor-interval', not --follow".into());
    }
    let read = |path: &PathBuf| std::fs::read_to_string(path).map_err(|cause| format!("{}: {cause}", path.display()));
    let (file, mut session) = (script.as_ref().map(read).transpose()?, Session::new());
    let texts = Vec::from_iter(file.iter().chain(&command));
    for text in &texts {
        session.execute(text).map_err(|error| pointing_at(&error, text))?;
    }
    stdout().write_all(session.explanations().as_bytes())?;
    if !session.has_queries() {
        let has_explained = !session.explanations().is_empty();
        return if has_explained { Ok(ExitCode::SUCCESS) } else { Err("the script has no SELECT or INSERT".into()) };
    }
    let output = match changelog {
        true => Output::Changelog,
        // A table could not show the rows from before a checkpoint.
        false if stdout().is_terminal() && settings.checkpoints.is_none() => Output::Table,
        false => Output::Rows,
    };
    settings.no_progress |= output == Output::Table && session.has_select();
    let name = script.as_deref().and_then(|path| path.file_stem()?.to_str()).unwrap_or("sql");
    let job = session.job(name, settings);
    let only_text = if let [text] = texts[..] { text } else { "" };
    let _screen = session.add_to(&job, output).map_err(|error| pointing_at(&error, only_text))?;
    Ok(job.main())
}

/// The error, above its line with a mark under the place. Text in quotes is blanked out, as it may be a password.
fn pointing_at(error: &sluiceway_sql::Error, script: &str) -> String {
    let Some(Place { line, column }) = error.place() else { return error.to_string() };
    let mut quoted = false;
    let Some(text) = script.lines().nth(line as usize - 1).filter(|text| text.matches('\'').count() % 2 == 0) else {
        return error.to_string();
    };
    let blanked = text.chars().map(|c| {
        quoted ^= c == '\'';
        match c {
            _ if c.is_control() => ' ',
            _ if quoted && c != '\'' => '.',
            _ => c,
        }
    });
    let skipped = (column as usize).saturating_sub(60);
    let shown: String = blanked.skip(skipped).take(100).collect();
    format!("{error}\n  {shown}\n  {:>1$}", "^", column as usize - skipped)
}
