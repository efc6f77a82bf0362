//! A user's function with state and timers for each key.

mod context;
mod machine;
mod timers;

use std::sync::Arc;

use sluiceway_connector::{Cause, Result, Timestamp};

pub use self::context::Context;
pub(crate) use self::machine::{Clock, Machine};
use super::per_worker::{Shared, set_up};
use crate::runtime::batch::Batch;
use crate::runtime::exchange::{Arrival, Throttle, shuffle};
use crate::runtime::graph::{Interleaving, Role};
use crate::runtime::pipe::both;
use crate::runtime::stamp::{Merged, separate_siblings};
use crate::runtime::worker::Site;
use crate::state::key;
use crate::state::map::LOOKAHEAD;
use crate::state::outline::outline;
use crate::stream::{KeyOf, Port};
use crate::{Data, Key, KeyedStream, Stream};

/// A function with state and timers for each key. See [`KeyedStream::process`].
///
/// The calls for one key never overlap. Before each record, the timers that its watermark has passed fire, in order.
pub trait Process<K, T>: 'static {
    /// What is kept for each key: any serde type.
    ///
    /// A new key starts with the default, and a key whose state is the default again and that has no timer takes no
    /// room. A field that is added later needs `Option` or `#[serde(default)]`.
    type State: Data + Default;
    /// What it emits.
    type Out: Send + 'static;

    /// Takes a record.
    fn record(&self, record: T, state: &mut Self::State, cx: &mut Context<'_, K, Self::Out>);

    /// Takes a timer set by [`Context::timer_at`], once the watermark has reached it or the input has ended.
    fn timer(&self, _at: Timestamp, _state: &mut Self::State, _cx: &mut Context<'_, K, Self::Out>) {}

    /// Takes a timer set by [`Context::wall_timer_at`], once the wall clock has reached it or the input has ended.
    fn wall_timer(&self, at: Timestamp, state: &mut Self::State, cx: &mut Context<'_, K, Self::Out>) {
        self.timer(at, state, cx);
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Runs a function with state and timers for each key.
    ///
    /// Records come in input order, late ones too. For the order of their times, call
    /// [`in_time_order`](Stream::in_time_order) first.
    pub fn process<P: Process<K, T> + Send + Sync>(self, function: P) -> Stream<P::Out> {
        let function = Arc::new(function);
        self.process_with(move || Ok(Shared(Arc::clone(&function))))
    }

    /// [`process`](Self::process) with a function for each worker, which may hold a resource and need not be `Sync`.
    ///
    /// Each is made when the job starts or restarts, and dropped when it ends. No checkpoint holds its fields.
    pub fn process_with<P: Process<K, T>>(
        self,
        make: impl Fn() -> Result<P, Cause> + Send + Sync + 'static,
    ) -> Stream<P::Out> {
        self.add_process("state", make, |_: &mut Machine<K, T, P>| Ok(()))
    }

    /// Each worker has its own clone of `after_round`.
    pub(crate) fn add_process<P: Process<K, T>>(
        self,
        holds: &str,
        make: impl Fn() -> Result<P, Cause> + Send + Sync + 'static,
        after_round: impl FnMut(&mut Machine<K, T, P>) -> Result<()> + Clone + Send + Sync + 'static,
    ) -> Stream<P::Out> {
        let Self { stream, key } = self;
        let role = Role::stateful("process", format!("{holds} keyed by {}", outline::<K>()), Interleaving::Matters);
        let results = stream.then(role, async move |site, input, output| {
            run(&site, set_up(&site, &make)?, after_round.clone(), &key, input, output).await
        });
        results.regrouped()
    }
}

async fn run<K: Key, T: Data, P: Process<K, T>>(
    site: &Site,
    function: P,
    mut after_round: impl FnMut(&mut Machine<K, T, P>) -> Result<()>,
    key_of: &KeyOf<K, T>,
    input: Port<T>,
    output: Port<P::Out>,
) -> Result<()> {
    let (mut scatter, mut gather) = shuffle(site);
    let mut machine = Machine::new(function, site.step, site.restore_value()?.unwrap_or(Timestamp::MIN));
    site.restore_table(&mut machine)?;
    let mut throttle = Throttle::new(site, machine.watermark());
    let route = async {
        loop {
            let Batch { header, mut records } = input.next().await;
            separate_siblings(&mut records);
            scatter.expect(records.len());
            records.into_iter().for_each(|(stamp, record)| {
                let hash = key::hash(&*key_of(&record));
                scatter.push(hash, stamp, (hash, record));
            });
            scatter.send(header);
        }
    };
    let process = async {
        loop {
            let Arrival { header, parts, all_empty } = gather.next().await;
            let (turn, progress) = (&header.turn, header.progress);
            let hashes = parts.iter().flatten().map(|&(_, (hash, _))| hash);
            machine.recall(hashes, [if all_empty { Timestamp::MIN } else { progress.watermark }, turn.round.now])?;
            machine.start_round(turn.round.now, parts.iter().map(Vec::len).sum());
            let records = Merged::new(parts);
            let mut upcoming = records.preview(|&(hash, _)| hash).into_iter().skip(LOOKAHEAD);
            records.for_each(|(stamp, (hash, record))| {
                upcoming.next().inspect(|&soon| machine.table().map().prefetch(soon));
                machine.advance(progress.before(&stamp));
                let position = machine.table().locate(hash, key_of(&record));
                machine.record(stamp, position, record);
            });
            // Records have already taken some workers' timers up to the watermark, so those rounds cannot stop short.
            let watermark = match all_empty {
                true => throttle.advance(&header, |target, budget| machine.affordable(target, budget)).await,
                false => throttle.keep_up(&header),
            };
            let wall_limit = if watermark == Timestamp::MAX { watermark } else { Timestamp::MIN };
            machine.recall(std::iter::empty(), [watermark, wall_limit])?;
            let records = machine.end_round(watermark, progress.has_ended());
            after_round(&mut machine)?;
            machine.table().tend()?;
            turn.report().counts.counters += &machine.take_counters();
            for (stamp, cause) in machine.take_rejects() {
                turn.reject(&stamp, cause, None);
            }
            machine.check_ending().map_err(|error| error.at(format_args!("`{}`", site.name())))?;

            let (next_timer, next_wall_timer) = machine.next_timers();
            site.wake_for(turn, next_timer);
            next_wall_timer.into_iter().for_each(|time| turn.wake_at(time));
            site.save_value(turn, &watermark)?;
            site.save_table(turn, &mut machine, Timestamp::MIN)?;
            output.send(header.reached(watermark).with(records));
        }
    };
    both(route, process).await
}
