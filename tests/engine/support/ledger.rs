use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway::Result;
use sluiceway::connector::{Cause, Commit, Destination, Encoder, Output, Publisher, SinkContext, Support, Writer};

use super::Fuse;

/// An exactly-once sink in memory. Clones share the records.
#[derive(Clone, Default)]
pub(crate) struct Ledger {
    records: Arc<Mutex<Vec<Vec<u8>>>>,
    fuse: Fuse,
}

impl Ledger {
    /// One that can fail halfway through a commit, and after it.
    pub(crate) fn flaky(fuse: Fuse) -> Self {
        Self { fuse, ..Self::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.records.lock().len()
    }

    pub(crate) fn records<T: DeserializeOwned>(&self) -> Vec<T> {
        self.records.lock().iter().map(|record| serde_json::from_slice(record).unwrap()).collect()
    }

    fn append(&self, output: &Output, skip: usize) -> Result<()> {
        for (nth, record) in output.iter().enumerate().skip(skip) {
            if nth == output.len() / 2 {
                self.fuse.pass()?;
            }
            self.records.lock().push(record.value.to_vec());
        }
        if output.is_empty() { Ok(()) } else { self.fuse.pass() }
    }
}

impl<T: Serialize> Encoder<T> for Ledger {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(serde_json::to_writer(out, record)?)
    }
}

impl Destination for Ledger {
    fn name(&self) -> String {
        "the ledger".to_owned()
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
        self.append(output, 0)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Publisher for Ledger {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        self.append(commit.output, commit.already_published(Some(self.len() as u64))?).map(|()| 0)
    }
}
