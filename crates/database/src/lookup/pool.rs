//! Connections, each with a thread, that take turns at a queue of keys.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use sluiceway_connector::{Error, ErrorKind, Result};
use tokio::sync::oneshot;

use super::bad;
use crate::Database;
use crate::session::{Failure, Session};

const CONNECTIONS: usize = 8;

type Question = (Vec<String>, oneshot::Sender<Result<Option<String>>>);

/// Dropping it ends the threads.
pub(super) struct Pool(Sender<Question>);

impl Pool {
    pub(super) fn start(database: &Database, sql: &str) -> Result<Self> {
        let (sender, questions) = channel::<Question>();
        let questions = Arc::new(Mutex::new(questions));
        for _ in 0..CONNECTIONS {
            let mut line = Line { database: database.clone(), sql: sql.to_owned(), session: None };
            let questions = Arc::clone(&questions);
            let next = move || questions.lock().ok()?.recv().ok();
            let serve = move || {
                for (key, reply) in std::iter::from_fn(next).filter(|(_, reply)| !reply.is_closed()) {
                    // Whoever asked may have timed out meanwhile.
                    let _ = reply.send(line.ask(&key));
                }
            };
            std::thread::Builder::new().name("lookup".to_owned()).spawn(serve).map_err(Error::lasting)?;
        }
        Ok(Self(sender))
    }

    pub(super) async fn ask(&self, key: Vec<String>) -> Result<Option<String>> {
        let (reply, answer) = oneshot::channel();
        // If no thread is left, the reply is dropped.
        let _ = self.0.send((key, reply));
        answer.await.map_err(|_| Error::lasting("the thread of its connection has failed"))?
    }
}

struct Line {
    database: Database,
    sql: String,
    session: Option<Box<dyn Session>>,
}

impl Line {
    fn ask(&mut self, key: &[String]) -> Result<Option<String>> {
        let was_open = self.session.is_some();
        match self.ask_once(key) {
            // The server may have closed a connection that was idle.
            Err(error) if was_open && error.kind() == ErrorKind::Passing => self.ask_once(key),
            answer => answer,
        }
    }

    fn ask_once(&mut self, key: &[String]) -> Result<Option<String>> {
        let mut session = self.session.take().map_or_else(|| self.database.connect(), Ok)?;
        let answer = match session.query_text(&self.sql, &Vec::from_iter(key.iter().map(String::as_str))) {
            Ok(row) => Ok(row),
            Err(Failure::Refused(cause)) => Err(bad(cause)),
            Err(Failure::Other(error)) => return Err(error),
        };
        self.session = Some(session);
        answer
    }
}
