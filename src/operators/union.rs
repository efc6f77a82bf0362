//! Two streams into one.

use std::rc::Rc;
use std::sync::Arc;

use sluiceway_connector::{Result, Timestamp};

use crate::Stream;
use crate::runtime::batch::{Batch, Header};
use crate::runtime::graph::{Edge, Role, Time};
use crate::runtime::stamp::{Stamped, merge};
use crate::runtime::worker::Site;
use crate::stream::{Port, add_step};

impl<T: Send + 'static> Stream<T> {
    /// The records of both streams. Event time goes as far as the slower of the two.
    ///
    /// Finite files count as read one after another, in the order in which the job named their sources.
    pub fn union(self, other: Self) -> Self {
        let times = [self.description().time, other.description().time];
        if times[0] != times[1] {
            self.refuse("a union needs the same kind of time on both streams; assign it to each, or after the union");
        }
        self.merge(other, "union")
    }

    /// A union in which one stream may have no time, and then does not hold back the other's.
    pub(crate) fn merge(self, other: Self, kind: &str) -> Self {
        let (first, second) = (self.description(), other.description());
        if [first.time, second.time].contains(&Time::Event) && [first.time, second.time].contains(&Time::Processing) {
            self.refuse(format_args!("`{kind}` cannot merge event time with processing time"));
        }
        let related = !first.sources().is_disjoint(&second.sources());
        let edge = Edge {
            time: first.time.max(second.time),
            origins: &first.origins | &second.origins,
            regrouped: first.regrouped || second.regrouped,
        };
        self.then_with(other, Role::stateless(kind), edge, async move |_, inputs, output| {
            let mut watermark = Timestamp::MIN;
            loop {
                let (mut first, mut second) = (inputs.0.next().await, inputs.1.next().await);
                if related {
                    mark_input(&mut first.records, false);
                    mark_input(&mut second.records, true);
                }
                let mut progress = first.header.progress.and(second.header.progress);
                watermark = watermark.max(progress.watermark);
                progress.watermark = watermark;
                let records = merge(vec![first.records, second.records]);
                output.send(Batch { header: Header { progress, ..first.header }, records });
            }
        })
    }

    /// Adds a step with two inputs and one output.
    pub(crate) fn then_with<S: 'static, U: 'static>(
        self,
        second: Stream<S>,
        role: Role,
        edge: Edge,
        run: impl AsyncFn(Site, (Port<T>, Port<S>), Port<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Stream<U> {
        let (run, mut inputs) = (Arc::new(run), vec![self.edge, second.edge]);
        if !Rc::ptr_eq(&self.graph, &second.graph) {
            self.refuse("streams of different jobs cannot be merged");
            inputs[1] = self.edge;
        }
        let step = add_step(&self.graph, role, inputs, vec![edge], move |site| {
            let (run, inputs, output) = (Arc::clone(&run), (site.input(0), site.input(1)), site.output(0));
            Box::pin(async move { run(site, inputs, output).await })
        });
        Stream::of(&self.graph, step, 0)
    }
}

fn mark_input<T>(records: &mut [Stamped<T>], second: bool) {
    records.iter_mut().for_each(|(stamp, _)| stamp.mark_input(second));
}
