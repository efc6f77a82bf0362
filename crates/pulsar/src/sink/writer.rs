use std::time::Duration;

use sluiceway_connector::{Output, Result, SinkContext, Writer};

use super::Target;
use super::outlet::Outlet;

/// A write waits while more than this is unconfirmed.
const BUFFER_BYTES: usize = 32 << 20;

/// Sends each write as it comes, with no timer to fill a batch.
pub(super) struct TopicWriter {
    outlet: Outlet,
    written: u64,
    patience: Duration,
}

impl TopicWriter {
    pub(super) fn open(target: &Target, cx: &SinkContext) -> Result<Self> {
        // Its count starts again from zero, so under an earlier name the broker would drop its messages as repeats.
        let name = crate::unique_name(&format!("sluiceway-{}", cx.slot));
        let outlet = Outlet::open(target, name, None).map_err(|error| error.at(&target.topic))?;
        Ok(Self { outlet, written: 0, patience: target.send_timeout })
    }

    fn send(&mut self, output: &Output) -> Result<()> {
        self.outlet.wait(BUFFER_BYTES, self.patience)?;
        let partitions = self.outlet.open_new_partitions()?;
        self.outlet.send(output, self.written, partitions, |_| {});
        self.written += output.len() as u64;
        Ok(())
    }
}

impl Writer for TopicWriter {
    fn write(&mut self, output: &Output) -> Result<()> {
        self.send(output).map_err(|error| error.at(self.outlet.topic()))
    }

    fn flush(&mut self) -> Result<()> {
        self.outlet.wait(0, self.patience).map_err(|error| error.at(self.outlet.topic()))
    }
}
