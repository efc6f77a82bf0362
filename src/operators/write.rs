//! The end of a stream: encoding for a sink, or handing records to the host program.

use std::any::Any;
use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter, Serializer};
use sluiceway_connector::{Cause, Error, Result, Sink};

use crate::runtime::batch::Batch;
use crate::runtime::coordinator::{Encoded, Outlet};
use crate::runtime::graph::{Graph, Interleaving, OutletStep, Role};
use crate::runtime::round::Turn;
use crate::runtime::snapshot::BOOKKEEPING;
use crate::runtime::stamp::{Merged, Order, Stamped};
use crate::stream::add_step;
use crate::{Key, KeyedStream, Location, Stream};

/// The last step of a stream, which can still be named.
pub struct Written {
    graph: Rc<RefCell<Graph>>,
    step: usize,
}

impl Written {
    /// Names the step. A job with checkpoints and several outputs must tell them apart.
    pub fn name(self, name: impl Into<String>) {
        self.graph.borrow_mut().steps[self.step].role.name = name.into();
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Writes the records to a file, a folder, standard output or a connector's URI, in the same order at any
    /// parallelism. A record that the output cannot take is a bad record.
    pub fn write(self, location: impl Into<Location>) -> Written
    where
        T: Serialize,
    {
        self.write_keyed(location.into().sink(), |_, _| Ok(()))
    }

    /// [`write`](Self::write) to a sink.
    pub fn write_to(self, sink: impl Sink<T>) -> Written
    where
        T: Serialize,
    {
        self.write_keyed(Ok(Arc::new(sink)), |_, _| Ok(()))
    }

    /// Hands the records to a function, in order, on one thread. While it blocks, the job waits.
    ///
    /// After a crash it is given the records since the last checkpoint again.
    pub fn for_each(self, mut take: impl FnMut(T) + Send + 'static) -> Written {
        self.try_for_each(move |record| {
            take(record);
            Ok(())
        })
    }

    /// [`for_each`](Self::for_each) with a function whose error ends the job.
    pub fn try_for_each(self, mut take: impl FnMut(T) -> Result<()> + Send + 'static) -> Written {
        let callback = move |parts: Vec<Box<dyn Any + Send>>, stop_at: Option<&Order>| {
            let parts = parts.into_iter().map(|part| *part.downcast().expect("an outlet has one record type"));
            Merged::<T>::new(parts.collect())
                .filter(|(stamp, _)| stop_at.is_none_or(|bad| stamp.order.precedes(bad)))
                .try_fold(0, |taken, (_, record)| take(record).map(|()| taken + 1))
        };
        let role = Role { interleaving: Interleaving::Matters, ..Role::stateless("for_each") };
        self.end(role, Outlet::Callback(Arc::new(Mutex::new(callback))), |_, records| Ok(records))
    }

    fn write_keyed(
        self,
        sink: Result<Arc<dyn Sink<T>>>,
        write_key: impl Fn(&T, &mut Vec<u8>) -> Result<(), Cause> + Send + Sync + 'static,
    ) -> Written
    where
        T: Serialize,
    {
        let role = Role::stateful("write", BOOKKEEPING, Interleaving::Matters);
        match sink {
            Ok(sink) => self.end(role, Outlet::Sink(Arc::clone(&sink) as _), move |turn, records| {
                encode(&*sink, &write_key, turn, records)
            }),
            Err(error) => {
                self.refuse(error);
                self.for_each(drop)
            }
        }
    }

    fn end<P: Send + 'static>(
        self,
        role: Role,
        outlet: Outlet,
        pack: impl Fn(&Turn, Vec<Stamped<T>>) -> Result<P> + Send + Sync + 'static,
    ) -> Written {
        let (number, pack) = (self.graph.borrow().outlets.len(), Arc::new(pack));
        let step = add_step(&self.graph, role, vec![self.edge], Vec::new(), move |site| {
            let (pack, input) = (Arc::clone(&pack), site.input::<T>(0));
            Box::pin(async move {
                loop {
                    let Batch { header, records } = input.next().await;
                    if !records.is_empty() {
                        let part = Box::new(pack(&header.turn, records)?);
                        header.turn.report().deliveries.push((number, part));
                    }
                }
            })
        });
        self.graph.borrow_mut().outlets.push(OutletStep { step, outlet });
        Written { graph: self.graph, step }
    }
}

impl<K: Key, T: Serialize + Send + 'static> KeyedStream<K, T> {
    /// Writes the records with their keys, by which a broker keeps each key's records in order.
    ///
    /// A key that is text or bytes is sent as it is. Any other, and empty text, is sent as JSON.
    pub fn write(self, location: impl Into<Location>) -> Written {
        self.write_keyed(location.into().sink())
    }

    /// [`write`](Self::write) to a sink.
    pub fn write_to(self, sink: impl Sink<T>) -> Written {
        self.write_keyed(Ok(Arc::new(sink)))
    }

    fn write_keyed(self, sink: Result<Arc<dyn Sink<T>>>) -> Written {
        let Self { stream, key } = self;
        stream.write_keyed(sink, move |record, out| key_text(&*key(record), out))
    }
}

fn key_text(key: &impl Serialize, out: &mut Vec<u8>) -> Result<(), Cause> {
    let mut is_bytes = false;
    key.serialize(&mut Serializer::with_formatter(&mut *out, BareBytes(Some(&mut is_bytes))))?;
    // To a sink no bytes are no key, and such records have no order.
    if !is_bytes && out.starts_with(b"\"") && out != b"\"\"" {
        if out.contains(&b'\\') {
            *out = serde_json::from_slice::<String>(out)?.into_bytes();
        } else {
            out.pop();
            out.remove(0);
        }
    }
    Ok(())
}

/// Writes JSON, except that a value which is nothing but bytes stays so, and sets the flag.
struct BareBytes<'a>(Option<&'a mut bool>);

impl Formatter for BareBytes<'_> {
    fn begin_array<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.0 = None;
        CompactFormatter.begin_array(out)
    }

    fn begin_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.0 = None;
        CompactFormatter.begin_object(out)
    }

    fn write_byte_array<W: ?Sized + Write>(&mut self, out: &mut W, bytes: &[u8]) -> io::Result<()> {
        let Some(is_bytes) = self.0.take() else { return CompactFormatter.write_byte_array(out, bytes) };
        *is_bytes = true;
        out.write_all(bytes)
    }
}

fn encode<T: Serialize + 'static>(
    sink: &dyn Sink<T>,
    write_key: impl Fn(&T, &mut Vec<u8>) -> Result<(), Cause>,
    turn: &Turn,
    records: Vec<Stamped<T>>,
) -> Result<Encoded> {
    let (mut encoded, mut key, count) = (Encoded::default(), Vec::new(), records.len());
    encoded.orders.reserve(count);
    for (nth, (stamp, record)) in records.iter().enumerate() {
        key.clear();
        if let Err(cause) = write_key(record, &mut key).and_then(|()| encoded.push(sink, &key, record, stamp.order)) {
            // An encoder gives one of our own errors for what would fail every record, such as a missing column.
            match cause.downcast::<Error>() {
                Ok(error) => return Err(*error),
                Err(cause) => {
                    turn.reject(stamp, format_args!("{}: {cause}", sink.name()), serde_json::to_vec(record).ok())
                }
            }
        }
        if nth == 0 {
            encoded.output.reserve(count, (count * encoded.output.size() * 5 / 4).min(1 << 20));
        }
    }
    Ok(encoded)
}
