//! Showing what a job does: on its page, to Prometheus, and on a terminal.
//!
//! A thread reads the job's [`Board`] twice a second, and makes a [`Status`] of the last few readings. All three show
//! that status, so they cannot disagree, and no request ever touches the job.

mod diagnosis;
mod history;
mod line;
mod metrics;
mod readings;
mod status;
mod web;

use std::io::{IsTerminal, stdin};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use parking_lot::Mutex;
use sluiceway_connector::{Error, Result};

use self::history::History;
use self::readings::Readings;
use self::status::Status;
pub(crate) use self::web::parse_address;
use crate::runtime::graph::Graph;
use crate::runtime::run::Run;
use crate::runtime::watch::Board;
use crate::{Settings, Stopper, Summary, terminal};

const TICK: Duration = Duration::from_millis(500);

/// What the page is given.
#[derive(serde::Serialize)]
struct Shown {
    status: Status,
    history: History,
}

/// Runs a job, and meanwhile shows it wherever its settings ask.
pub(crate) fn run_in_view(job: String, graph: Graph, settings: Settings, stopper: Stopper) -> Result<Summary> {
    let has_line = wants_line(&graph, &settings);
    let board = Arc::new(Board::new(&graph, has_line || settings.web.is_some()));
    let run = Run { job, graph: Arc::new(graph), settings: Arc::new(settings), stopper, board };
    if !run.board.is_watched {
        return run.execute();
    }
    let mut readings = Readings::new(&run);
    let shown = Arc::new(Mutex::new(Shown { status: Status::of(&readings), history: History::default() }));
    let _server = run.settings.web.as_deref().map(|address| web::serve(address, Arc::clone(&shown))).transpose()?;
    std::thread::scope(|threads| {
        let (_running, ended) = channel::<()>();
        let watch = move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                readings.take_another();
                let status = Status::of(&readings);
                if has_line {
                    terminal::show(&line::of(&status));
                }
                let mut shown = shown.lock();
                shown.history.add(&status);
                shown.status = status;
            }
            if has_line {
                terminal::show("");
            }
        };
        let thread = std::thread::Builder::new().name("monitor".to_owned()).spawn_scoped(threads, watch);
        thread.map_err(|cause| Error::lasting(cause).at("cannot start a thread"))?;
        run.execute()
    })
}

fn wants_line(graph: &Graph, settings: &Settings) -> bool {
    // It would write over what is being typed.
    let is_typed_at = || stdin().is_terminal() && graph.sources.iter().any(|it| it.source.info().identity == "-");
    settings.is_program && !settings.no_progress && terminal::is_ours() && !is_typed_at()
}
