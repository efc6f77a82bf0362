//! One stream into two.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Stream;
use crate::runtime::batch::Batch;
use crate::runtime::graph::Role;
use crate::runtime::stamp::Stamped;
use crate::stream::add_step;

/// A record of one of two streams.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Either<L, R> {
    /// Of the first.
    Left(L),
    /// Of the second.
    Right(R),
}

impl<T: Send + 'static> Stream<T> {
    /// Gives every record to two streams.
    pub fn fork(self) -> (Self, Self)
    where
        T: Clone,
    {
        self.divide("fork", |records| (records.clone(), records))
    }

    /// Gives each record to one of two streams.
    ///
    /// This is how a step has a side output: it emits an enum, and `split` sorts the cases.
    pub fn split<L, R>(self, sort: impl Fn(T) -> Either<L, R> + Send + Sync + 'static) -> (Stream<L>, Stream<R>)
    where
        L: Send + 'static,
        R: Send + 'static,
    {
        self.divide("split", move |records| {
            let (mut left, mut right) = (Vec::new(), Vec::new());
            for (stamp, record) in records {
                match sort(record) {
                    Either::Left(record) => left.push((stamp, record)),
                    Either::Right(record) => right.push((stamp, record)),
                }
            }
            (left, right)
        })
    }

    fn divide<L: 'static, R: 'static>(
        self,
        kind: &str,
        divide: impl Fn(Vec<Stamped<T>>) -> (Vec<Stamped<L>>, Vec<Stamped<R>>) + Send + Sync + 'static,
    ) -> (Stream<L>, Stream<R>) {
        let (divide, edges) = (Arc::new(divide), vec![self.description(); 2]);
        let step = add_step(&self.graph, Role::stateless(kind), vec![self.edge], edges, move |site| {
            let (divide, input, outputs) = (Arc::clone(&divide), site.input(0), (site.output(0), site.output(1)));
            Box::pin(async move {
                loop {
                    let Batch { header, records } = input.next().await;
                    let (left, right) = divide(records);
                    outputs.0.send(header.clone().with(left));
                    outputs.1.send(header.with(right));
                }
            })
        });
        (Stream::of(&self.graph, step, 0), Stream::of(&self.graph, step, 1))
    }
}
