//! Functions that each worker sets up for itself, because they hold a resource.

use std::sync::Arc;

use sluiceway_connector::{Cause, Error, Result, Timestamp};

use crate::runtime::batch::Batch;
use crate::runtime::graph::Role;
use crate::runtime::worker::Site;
use crate::{Context, Process, Stream};

impl<T: Send + 'static> Stream<T> {
    /// [`map`](Self::map) with a resource for each worker, such as a model or a buffer, which need not be `Send`.
    ///
    /// Each is made when the job starts or restarts, and dropped when it ends. No checkpoint holds it, and any worker
    /// may get any record, so results should not depend on what it has seen.
    pub fn map_with<R: 'static, U: Send + 'static>(
        self,
        make: impl Fn() -> Result<R, Cause> + Send + Sync + 'static,
        map: impl Fn(&mut R, T) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.then(Role::stateless("map_with"), async move |site, input, output| {
            let mut resource = set_up(&site, &make)?;
            loop {
                let Batch { header, records } = input.next().await;
                let records = records.into_iter().map(|(stamp, record)| (stamp, map(&mut resource, record)));
                output.send(header.with(records.collect()));
            }
        })
    }
}

/// One of our own errors keeps its kind, so that a passing one restarts the job.
pub(super) fn set_up<R>(site: &Site, make: impl Fn() -> Result<R, Cause>) -> Result<R> {
    make().map_err(|cause| {
        let error = cause.downcast().map_or_else(Error::lasting, |error: Box<Error>| *error);
        error.at(format_args!("`{}` cannot be set up", site.name()))
    })
}

/// One function for all workers.
pub(super) struct Shared<P>(pub(super) Arc<P>);

impl<K, T, P: Process<K, T>> Process<K, T> for Shared<P> {
    type State = P::State;
    type Out = P::Out;

    #[inline]
    fn record(&self, record: T, state: &mut P::State, cx: &mut Context<'_, K, P::Out>) {
        self.0.record(record, state, cx);
    }

    #[inline]
    fn timer(&self, at: Timestamp, state: &mut P::State, cx: &mut Context<'_, K, P::Out>) {
        self.0.timer(at, state, cx);
    }

    fn wall_timer(&self, at: Timestamp, state: &mut P::State, cx: &mut Context<'_, K, P::Out>) {
        self.0.wall_timer(at, state, cx);
    }
}
