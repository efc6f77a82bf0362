//! A small stream, such as rules, that every worker sees whole.

use std::sync::Arc;

use crate::runtime::batch::Batch;
use crate::runtime::graph::{Interleaving, Role};
use crate::runtime::pipe::{both, pipe};
use crate::runtime::stamp::{Merged, Stamp, Stamped, separate_siblings};
use crate::{Data, Stream};

/// A stream whose records build up a state of type `S`, of which every worker has a copy. See [`Stream::broadcast`].
#[must_use = "a broadcast does nothing until a stream uses it"]
pub struct Broadcast<R, S> {
    updates: Stream<R>,
    apply: Apply<R, S>,
}

type Apply<R, S> = Arc<dyn Fn(&mut S, R) + Send + Sync>;

/// Where a function puts its results for one record.
pub struct Emitter<'a, U> {
    stamp: Stamp,
    out: &'a mut Vec<Stamped<U>>,
}

impl<U> Emitter<'_, U> {
    /// Adds a result, with the time of the record.
    #[inline]
    pub fn emit(&mut self, result: U) {
        self.out.push((self.stamp, result));
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Folds this stream into a state, starting from its default, for [`with_broadcast`](Self::with_broadcast).
    ///
    /// What its sources hold when the job starts is read before any other input. It never holds back event time.
    pub fn broadcast<S>(self, apply: impl Fn(&mut S, T) + Send + Sync + 'static) -> Broadcast<T, S> {
        Broadcast { updates: self, apply: Arc::new(apply) }
    }

    /// Turns each record into any number of others, given the broadcast state as it stands. No record is shuffled.
    pub fn with_broadcast<R, S, U>(
        self,
        broadcast: Broadcast<R, S>,
        each: impl Fn(T, &S, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> Stream<U>
    where
        R: Data + Clone,
        S: Data + Default,
        U: Send + 'static,
    {
        let Broadcast { updates, apply } = broadcast;
        let role = Role { preloads: true, ..Role::stateful("broadcast", "a broadcast state", Interleaving::PassedOn) };
        let edge = self.description();
        self.then_with(updates, role, edge, async move |site, (input, updates), output| {
            let ((mut outbox, mut inbox), (sent, turns)) = (site.channel(), pipe());
            let mut state: S = site.restore_value::<(S,)>()?.unwrap_or_default().0;
            let share = async {
                loop {
                    let Batch { header, mut records } = updates.next().await;
                    separate_siblings(&mut records);
                    outbox.send_all(records);
                    sent.send(header);
                }
            };
            let consult = async {
                loop {
                    let mut updates = Merged::new(inbox.next().await).peekable();
                    let (_, Batch { header, records }) = (turns.next().await, input.next().await);
                    let (mut out, mut barren) = (Vec::new(), 0);
                    records.into_iter().for_each(|(stamp, record)| {
                        while let Some((_, update)) = updates.next_if(|(update, _)| update.order <= stamp.order) {
                            apply(&mut state, update);
                        }
                        let before = out.len();
                        each(record, &state, &mut Emitter { stamp, out: &mut out });
                        barren += u64::from(out.len() == before);
                    });
                    updates.for_each(|(_, update)| apply(&mut state, update));
                    header.turn.report().counts.filtered += barren;
                    site.save_value(&header.turn, &(&state,))?;
                    output.send(header.with(out));
                }
            };
            both(share, consult).await
        })
    }
}
