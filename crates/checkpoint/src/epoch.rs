//! Fencing: each run claims the next epoch, and owns the location until a later one is claimed.

use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use sluiceway_connector::{Error, ErrorKind, Result};

use crate::store::{Store, WriteId};

const FOLDER: &str = "epochs";

/// A run's claim on a location.
pub(crate) struct Epoch {
    pub(crate) store: Store,
    pub(crate) number: u64,
    claims: Store,
    /// Tells this claim from another run's claim to the same number.
    pub(crate) token: Bytes,
    writes: AtomicU64,
}

impl Epoch {
    /// Claims the first free epoch after all that are claimed, and after `seen`.
    pub(crate) fn claim(store: Store, seen: u64, token: u64) -> Result<Self> {
        let claims = store.child(FOLDER);
        let token = Bytes::from(format!("{token:016x}\n"));
        let claimed = claims.list()?.into_iter().filter_map(|name| name.strip_prefix('e')?.parse::<u32>().ok());
        let mut number = claimed.map(u64::from).fold(seen, u64::max) + 1;
        while !claims.try_create(&name(number), std::slice::from_ref(&token))? {
            number += 1;
        }
        Ok(Self { store, number, claims, token, writes: AtomicU64::new(0) })
    }

    /// Another process's claim, to read under.
    pub(crate) fn held_elsewhere(store: Store, number: u64, token: Bytes) -> Result<Self> {
        let claims = store.child(FOLDER);
        if claims.read(&name(number))?.as_ref() != Some(&token) {
            return Err(Error::lasting("it does not hold the job's checkpoints").at(store));
        }
        Ok(Self { store, number, claims, token, writes: AtomicU64::new(0) })
    }

    pub(crate) fn next_write(&self) -> WriteId {
        WriteId { epoch: self.number, serial: self.writes.fetch_add(1, Ordering::Relaxed) + 1 }
    }

    /// Succeeds only if every later run will see all that this one has written so far.
    pub(crate) fn check(&self) -> Result<()> {
        let cause = if self.claims.read(&name(self.number + 1))?.is_some() {
            "a newer run of this job has taken over"
        } else if self.claims.read(&name(self.number))?.as_ref() != Some(&self.token) {
            "the checkpoints were deleted while this run was using them"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Fenced, cause).at(&self.store))
    }

    /// Blames a failure on a newer run if there is one, as that run deletes objects and moves sinks on.
    pub(crate) fn explain(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Lasting {
            return error;
        }
        match self.check() {
            Ok(()) => error,
            Err(unsure) if unsure.kind() == ErrorKind::Lasting => {
                Error::lasting(format_args!("{error} (and {unsure})"))
            }
            Err(fenced_or_away) => fenced_or_away,
        }
    }
}

fn name(number: u64) -> String {
    format!("e{number:06}")
}
