//! An exactly-once sink in memory, which outlives the jobs that write to it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use sluiceway_connector::{
    Cause, Commit, Destination, Encoder, Output, Publisher, Result, SinkContext, Support, Writer, codec,
};

#[derive(Clone, Default)]
pub(super) struct Ledger(Arc<Mutex<Vec<Vec<u8>>>>);

impl Ledger {
    /// The records, as [`codec`] encodes them.
    pub(super) fn take(&self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.0.lock())
    }

    fn append(&self, output: &Output, skip: usize) {
        self.0.lock().extend(output.iter().skip(skip).map(|record| record.value.to_vec()));
    }
}

impl<T: Serialize> Encoder<T> for Ledger {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(codec::encode_into(record, out)?)
    }
}

impl Destination for Ledger {
    fn name(&self) -> String {
        "the test's output".to_owned()
    }

    fn prepare(&self, _: &SinkContext) -> Result<Support> {
        Ok(Support::ExactlyOnce)
    }

    fn writer(&self, _: &SinkContext) -> Result<Box<dyn Writer>> {
        Ok(Box::new(self.clone()))
    }

    fn publisher(&self, _: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(self.clone()))
    }
}

impl Writer for Ledger {
    fn write(&mut self, output: &Output) -> Result<()> {
        self.append(output, 0);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Publisher for Ledger {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        let stored = self.0.lock().len() as u64;
        self.append(commit.output, commit.already_published(Some(stored))?);
        Ok(0)
    }
}
