//! Another time for records that already have one.

use std::time::Duration;

use sluiceway_connector::Timestamp;

use crate::Stream;
use crate::runtime::batch::Batch;
use crate::runtime::graph::Role;
use crate::runtime::stamp::NO_TIME;

impl<T: Send + 'static> Stream<T> {
    /// Replaces each record's time with one that is at most `earlier` before it, and holds the watermark back by as
    /// much. Use it to window a join's results by the time of one side.
    pub fn retime(self, earlier: Duration, time: impl Fn(&T) -> Option<Timestamp> + Send + Sync + 'static) -> Self {
        self.require_time("`retime`");
        let held = move |watermark| if watermark == Timestamp::MAX { watermark } else { watermark - earlier };
        self.then(Role::stateless("retime"), async move |_, input, output| {
            loop {
                let Batch { mut header, mut records } = input.next().await;
                for (stamp, record) in &mut records {
                    (stamp.time, stamp.order.watermark) =
                        (time(record).unwrap_or(NO_TIME), held(stamp.order.watermark));
                }
                header.progress.watermark = held(header.progress.watermark);
                output.send(header.with(records));
            }
        })
    }
}
