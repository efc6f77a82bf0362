//! Putting a stream in the order of its times.

use sluiceway_connector::Timestamp;

use crate::runtime::batch::Batch;
use crate::runtime::exchange::Throttle;
use crate::runtime::graph::{Interleaving, Role};
use crate::runtime::stamp::{NO_TIME, separate_siblings};
use crate::state::time_queue::TimeQueue;
use crate::{Data, Stream};

pub(crate) const TIMELESS: &str = "it has no time";

impl<T: Data> Stream<T> {
    /// Holds each record until the watermark has passed it, so that later steps see time only go forwards.
    ///
    /// Records with equal times keep their input order, by source and then by split, and come before the timers of
    /// that time. A record at or below its split's watermark is late, and is left out.
    pub fn in_time_order(self) -> Self {
        self.require_time("`in_time_order`");
        let role = Role::stateful("in_time_order", "records waiting for their time", Interleaving::Erased);
        // No shuffle is needed: each worker sorts what it has, and the next shuffle merges.
        let sorted = self.then(role, async |site, input, output| {
            let mut queue = TimeQueue::new(site.restore_value()?.unwrap_or(Timestamp::MIN));
            site.restore_table(&mut queue)?;
            let mut throttle = Throttle::new(&site, queue.released());
            loop {
                let Batch { header, mut records } = input.next().await;
                let turn = &header.turn;
                separate_siblings(&mut records);
                records.retain(|(stamp, record)| {
                    let watermark = stamp.order.watermark.max(queue.released());
                    match stamp.time {
                        time if time > watermark => return true,
                        NO_TIME => turn.reject(stamp, TIMELESS, serde_json::to_vec(record).ok()),
                        _ => turn.report().late.push((*stamp, watermark)),
                    }
                    false
                });
                queue.push(records);

                let watermark = throttle.advance(&header, |target, budget| queue.affordable(target, budget)).await;
                let records = queue.release(watermark)?;
                site.wake_for(turn, queue.earliest());
                site.save_value(turn, &watermark)?;
                site.save_table(turn, &mut queue, watermark)?;
                output.send(header.reached(watermark).with(records));
            }
        });
        sorted.regrouped()
    }
}
