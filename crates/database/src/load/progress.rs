//! The table that counts each slot's records, in the transactions that write them.

use sluiceway_connector::{Commit, Error, Result};

use crate::dialect::TableName;
use crate::session::{Failure, Session};
use crate::table::Table;

/// One slot's row.
pub(super) struct Progress {
    slot: String,
    target: String,
    insert: String,
    select: String,
    update: String,
}

impl Progress {
    /// Creates the progress table beside `table` if need be. MySQL would commit a transaction that did so.
    pub(super) fn open(session: &mut dyn Session, table: &Table, slot: &str) -> Result<Self> {
        let dialect = table.dialect;
        let name = TableName { schema: table.name.schema.clone(), name: "sluiceway_progress".to_owned() };
        let quoted = dialect.quote_table(&name);
        let exists = |session: &mut dyn Session| match session.describe(&name) {
            Ok(found) => Ok(found.is_some()),
            Err(failure) => Err(Error::from(failure).at(&name)),
        };
        // Asking first lets a user who may not create tables use one that was made for them.
        if !exists(session)? {
            let create = format!(
                "CREATE TABLE {quoted} (slot {} PRIMARY KEY, target TEXT NOT NULL, records BIGINT NOT NULL){}",
                dialect.either("VARBINARY(64)", "TEXT"),
                dialect.either(" ENGINE=InnoDB", "")
            );
            if let Err(failure) = session.execute(&create)
                && !exists(session)?
            {
                let error = Error::from(failure);
                return Err(Error::new(error.kind(), format_args!("{error}; exactly-once output needs: {create};")));
            }
        }
        let [first, second, third] = [1, 2, 3].map(|number| dialect.parameter(number));
        Ok(Self {
            slot: slot.to_owned(),
            target: table.name.name.clone(),
            insert: format!(
                "INSERT INTO {quoted} (slot, target, records) VALUES ({first}, {second}, CAST({third} AS DECIMAL(20))) {}",
                dialect.either("ON DUPLICATE KEY UPDATE slot = slot", "ON CONFLICT DO NOTHING")
            ),
            select: format!("SELECT records FROM {quoted} WHERE slot = {first} FOR UPDATE"),
            update: format!("UPDATE {quoted} SET records = CAST({first} AS DECIMAL(20)) WHERE slot = {second}"),
        })
    }

    /// Moves the count to the commit's end, and returns how many of its records had arrived before.
    ///
    /// The row stays locked until the transaction ends, so two processes with the same commit take turns.
    pub(super) fn advance(&self, session: &mut dyn Session, commit: &Commit<'_>) -> Result<usize, Failure> {
        if commit.already_published(None).is_ok() {
            session.query(&self.insert, &[&self.slot, &self.target, &commit.first.to_string()])?;
        }
        let stored = session.query(&self.select, &[&self.slot])?;
        let arrived = commit.already_published(stored.map(i64::cast_unsigned))?;
        if arrived < commit.output.len() {
            session.query(&self.update, &[&commit.end().to_string(), &self.slot])?;
        }
        Ok(arrived)
    }
}
