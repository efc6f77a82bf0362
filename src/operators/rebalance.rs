//! Spreading records evenly over the workers.

use crate::runtime::batch::Batch;
use crate::runtime::exchange::{Arrival, shuffle};
use crate::runtime::graph::Role;
use crate::runtime::pipe::both;
use crate::runtime::stamp::{merge, separate_siblings};
use crate::state::key::spread;
use crate::{Data, Stream};

impl<T: Data> Stream<T> {
    /// Deals the records out evenly among the workers, which changes no result and no order.
    ///
    /// Sources spread their records already. This is for costly work after a step that leaves most of them on one
    /// worker, as a hot key does.
    pub fn rebalance(self) -> Self {
        let dealt = self.then(Role::stateless("rebalance"), async |site, input, output| {
            let (mut scatter, mut gather) = shuffle(&site);
            let deal = async {
                let mut dealt = site.worker() as u64;
                loop {
                    let Batch { header, mut records } = input.next().await;
                    separate_siblings(&mut records);
                    scatter.expect(records.len());
                    for (stamp, record) in records {
                        dealt += 1;
                        scatter.push(spread(dealt), stamp, record);
                    }
                    scatter.send(header);
                }
            };
            let pick_up = async {
                loop {
                    let Arrival { header, parts, .. } = gather.next().await;
                    output.send(header.with(merge(parts)));
                }
            };
            both(deal, pick_up).await
        });
        dealt.regrouped()
    }
}
