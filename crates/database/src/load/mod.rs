//! Rows into the table, a transaction at a time.

mod plan;
mod progress;

use std::sync::Arc;
use std::thread::sleep;
use std::time::Instant;

use sluiceway_connector::{Backoff, Commit, Error, ErrorKind, Output, Publisher, Result, SinkContext, Writer};

pub(crate) use self::plan::Batch;
use self::progress::Progress;
use crate::Database;
use crate::encode::RowEncoder;
use crate::session::{Failure, Session};
use crate::table::Table;

/// An open table. As a [`Writer`] it commits each output as it comes.
pub(crate) struct Loader {
    /// Names the table in messages.
    place: String,
    database: Database,
    /// `None` if the table is missing. The first record then ends the job, saying how to create it.
    encoder: Option<Arc<RowEncoder>>,
    session: Option<Box<dyn Session>>,
}

/// Given the open transaction, says how many of the output's rows to pass over.
type Skip<'a> = &'a dyn Fn(&mut dyn Session) -> Result<usize, Failure>;

impl Loader {
    pub(crate) fn open(place: String, database: Database, encoder: Option<Arc<RowEncoder>>) -> Result<Self> {
        let session = Some(database.connect().map_err(|error| error.at(&place))?);
        Ok(Self { place, database, encoder, session })
    }

    fn load(&mut self, output: &Output, skip: Skip<'_>) -> Result<()> {
        let table = &self.encoder.as_ref().ok_or_else(|| Error::lasting("it does not exist"))?.table;
        // A connection that has lain idle may have been dropped, which is no reason to report a fault.
        let mut idle = self.session.take();
        loop {
            let was_idle = idle.is_some();
            let mut session = idle.take().map_or_else(|| self.database.connect(), Ok)?;
            match load_or_blame(&mut *session, table, output, skip) {
                Ok(()) => {
                    self.session = Some(session);
                    return Ok(());
                }
                Err(error) if was_idle && error.kind() == ErrorKind::Passing => {
                    tracing::debug!("{}: {error}; connecting again", self.place);
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// Commits the rows in bulk. If the server refuses one, goes through them again to find out which.
fn load_or_blame(session: &mut dyn Session, table: &Table, output: &Output, skip: Skip<'_>) -> Result<()> {
    let transact = |session: &mut dyn Session, careful: bool| {
        session.execute(table.dialect.either("START TRANSACTION", "BEGIN ISOLATION LEVEL READ COMMITTED"))?;
        if careful && let Some(undefer) = table.dialect.either(None, Some("SET CONSTRAINTS ALL IMMEDIATE")) {
            session.execute(undefer)?;
        }
        let skip = skip(session)?;
        plan::for_each_batch(table, output, skip, careful, |batch| {
            if careful { apply_by_halves(session, table, batch) } else { session.apply(table, batch) }
        })?;
        session.execute("COMMIT")
    };
    let outcome = match transact(session, false) {
        Err(Failure::Refused(_)) => session.execute("ROLLBACK").and_then(|()| transact(session, true)),
        outcome => outcome,
    };
    Ok(outcome?)
}

fn apply_by_halves(session: &mut dyn Session, table: &Table, batch: Batch<'_>) -> Result<(), Failure> {
    session.execute("SAVEPOINT batch")?;
    match session.apply(table, batch) {
        Err(Failure::Refused(cause)) if batch.len() == 1 => Err(Failure::Other(Error::lasting(format_args!(
            "the server refused the row ({}): {cause}; change the table or its contents to admit it, and run again",
            batch.show(table)
        )))),
        Err(Failure::Refused(_)) => {
            session.execute("ROLLBACK TO SAVEPOINT batch")?;
            let (head, tail) = batch.split_at(batch.len() / 2);
            apply_by_halves(session, table, head)?;
            apply_by_halves(session, table, tail)
        }
        applied => applied.and_then(|()| session.execute("RELEASE SAVEPOINT batch")),
    }
}

impl Writer for Loader {
    /// Waits out a restart of the server, as a job with no checkpoints could not recover from an error.
    fn write(&mut self, output: &Output) -> Result<()> {
        if output.is_empty() {
            return Ok(());
        }
        let (mut backoff, mut away_since) = (Backoff::default(), None);
        loop {
            let Err(error) = self.load(output, &|_| Ok(0)) else { return Ok(()) };
            let away_since = away_since.get_or_insert_with(|| {
                if error.kind() == ErrorKind::Passing {
                    tracing::warn!("{}: {error}; trying again for {:?}", self.place, self.database.timeout);
                }
                Instant::now()
            });
            if error.kind() != ErrorKind::Passing || away_since.elapsed() >= self.database.timeout {
                return Err(error.at(&self.place));
            }
            sleep(backoff.next_pause());
        }
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Commits each checkpoint's rows together with their count.
pub(crate) struct CountingLoader {
    loader: Loader,
    cx: SinkContext,
    /// `None` if the table is missing.
    progress: Option<Progress>,
    /// Whether the stored count has been compared with a commit.
    checked: bool,
}

impl CountingLoader {
    pub(crate) fn open(mut loader: Loader, cx: &SinkContext) -> Result<Self> {
        let progress = (loader.session.as_deref_mut().zip(loader.encoder.as_ref()))
            .map(|(session, encoder)| Progress::open(session, &encoder.table, &cx.slot))
            .transpose()
            .map_err(|error| error.at(&loader.place))?;
        Ok(Self { loader, cx: cx.clone(), progress, checked: false })
    }
}

impl Publisher for CountingLoader {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        let published = match &self.progress {
            Some(_) if self.checked && commit.output.is_empty() => Ok(()),
            Some(progress) => self.loader.load(commit.output, &|session| progress.advance(session, commit)),
            None if commit.end() == 0 => Ok(()),
            None => Err(Error::lasting("it no longer exists, but the checkpoint says that it has had rows")),
        };
        if let Err(error) = published {
            // A count beyond this commit is no fault if a newer run put it there.
            (self.cx.still_owner)()?;
            return Err(error.at(&self.loader.place));
        }
        self.checked = true;
        Ok(0)
    }
}
