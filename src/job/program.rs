//! A job as a whole program: its log, its signals and its exit status.

use std::fmt;
use std::io::{self, Write, stderr};
use std::process::ExitCode;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use sluiceway_connector::{Error, Result};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::terminal::{making_way, printable};
use crate::{Job, Outcome, Stopper};

impl Job {
    /// Runs the job as the whole program. Return its result from `main`.
    ///
    /// The log, and a closing summary or a one-line error, go to standard error; `SLUICEWAY_LOG` sets the level, unless
    /// the program has its own `tracing` subscriber. A terminal also gets a progress bar or a status line. Ctrl-C or
    /// SIGTERM stops the job cleanly, and a second one at once.
    pub fn main(mut self) -> ExitCode {
        self.settings.is_program = true;
        let level = std::env::var("SLUICEWAY_LOG").ok().and_then(|level| level.parse().ok());
        let log = tracing_subscriber::fmt().with_max_level(level.unwrap_or(LevelFilter::INFO)).with_writer(|| Log);
        let _ = log.log_internal_errors(false).event_format(Plain).try_init();

        let name = self.name.clone();
        let (line, status) = match stop_on_signal(self.stopper()).and_then(|()| self.run()) {
            Ok(summary) if summary.outcome == Outcome::OutputClosed => return ExitCode::SUCCESS,
            Ok(summary) => (format!("{name} {summary}"), ExitCode::SUCCESS),
            Err(error) => (format!("error: {error}"), ExitCode::FAILURE),
        };
        // Unlike `eprintln`, this does not panic if standard error has been closed.
        let _ = writeln!(stderr(), "{}", printable(&line));
        status
    }
}

fn stop_on_signal(stopper: Stopper) -> Result<()> {
    let failed = |cause| Error::lasting(format_args!("cannot handle signals: {cause}"));
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(failed)?;
    let listen = move || {
        let mut signals = signals.forever();
        signals.next();
        stopper.stop();
        tracing::info!("stopping; a second signal ends the job at once");
        if let Some(signal) = signals.next() {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new().name("signals".to_owned()).spawn(listen).map(drop).map_err(failed)
}

/// Standard error, clear of the status line.
struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        making_way(|| stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes `warning: message`, for our own events only: a client library's may hold its secrets.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, cx: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        if !event.metadata().target().starts_with("sluiceway") {
            return Ok(());
        }
        let label = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "note",
            _ => "debug",
        };
        let mut message = String::new();
        cx.format_fields(Writer::new(&mut message), event)?;
        writeln!(writer, "{label}: {}", printable(&message))
    }
}
